"""Searches over a set of points, by whichever engine suits them."""

import threading
from collections.abc import Callable
from typing import Any

from gpucvi.backend import Backend
from gpucvi.backend.types import Array, Neighbors, Norm, Rule, Tree
from gpucvi.neighbors.approximate import IVFSearch
from gpucvi.neighbors.engines import check_engine, choose_engine, query_work
from gpucvi.neighbors.faiss_search import MOST_NEIGHBORS, FaissSearch
from gpucvi.neighbors.ivf import PROBES, InvertedFile, train_centres
from gpucvi.neighbors.pivot_blocks import PivotBlocks, pivot_blocks_fit
from gpucvi.neighbors.shortlists import MOST_LISTED, search_all
from gpucvi.neighbors.tiled import TiledSearch

_NARROW = 32  # float32 points of up to this many columns are widened, and share float64's kernels
_BATCH = 1 << 23  # entries of lists that are searched only for their last
_ROWS_PER_NEIGHBOR = 32
_LARGE = 1e12  # a search of fewer columns of distances than this is never long


class SearchIndex:
    """Points arranged for search. Every exact engine gives the same answers.

    Under the "precomputed" norm, `X` holds the reduced distance from each query (a row) to each
    point (a column); infinity means no edge, and a point's distance to itself is ignored.
    On the CPU, its two halves may differ by a `skew`; a pair then costs the lesser of its values.
    `engine` forces one of those in `engines`. `approximate` holds the searches to an inverted
    file instead, which may be given as `ivf`. `announce` is called once, with the estimated work
    of an exact search that may be long.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        norm: Norm,
        groups: Array | None = None,
        *,
        engine: str = "auto",
        approximate: bool = False,
        ivf: InvertedFile | None = None,
        skew: float = 0.0,
        announce: Callable[[float], None] | None = None,
    ) -> None:
        check_engine(backend, engine, norm, X.shape[1])
        self.backend, xp = backend, backend.xp
        if norm == "precomputed":
            no_boxes, rows = xp.empty((0, 0), X.dtype), xp.arange(len(X), dtype=xp.int32)
            self.tree = Tree(X, rows, no_boxes, no_boxes, rows[:0], norm, skew)
        else:
            points = X.astype(xp.float64, copy=False) if X.shape[1] <= _NARROW else X
            self.tree = backend.trees.build(points, norm, groups)
        self._engine = "cells" if approximate else engine
        self._X, self._ivf, self._announce = X if approximate else None, ivf, announce
        self._lock = threading.RLock()
        self._searchers: dict[type, Any] = {}

    @property
    def engine(self) -> str:
        """Name what answers the searches: an exact engine, or the approximate "cells"."""
        if self._engine == "auto":
            self._engine = choose_engine(self.backend, self.tree)
        return self._engine

    def search(
        self,
        k: int,
        rule: Rule,
        queries: Array | None = None,
        bounds: Array | None = None,
        source: "SearchIndex | None" = None,
    ) -> Neighbors:
        """Search as `trees.search` does; the queries default to every position."""
        xp, origin = self.backend.xp, source.tree if source else None
        if queries is None:
            queries = xp.arange(len((source or self).tree.rows), dtype=xp.int32)
        if self.engine == "cells":
            if source is None:
                return self._ivf_search().search(k, rule, queries, bounds)
            probes = self._quantiser(self.ivf.centres)._nearest_rows(PROBES, source, queries)
            return self._ivf_search().search_from(k, source.tree, queries, probes)
        if bounds is None and rule.groups is None:  # these may rule out most points
            self._announce_once(len(queries))
        if self.engine == "tree":
            return self.backend.trees.search(self.tree, k, rule, queries, bounds, origin)
        plain = all(values is None for values in rule[:4])
        mutual = plain and source is None and len(queries) == len(self.tree.rows)
        listed = self.engine == "shortlists" and mutual and k <= MOST_LISTED
        if listed and pivot_blocks_fit(self.backend, self.tree):
            found, unsettled = search_all(self._searcher(PivotBlocks), k)
        elif self.engine == "faiss" and plain and k <= MOST_NEIGHBORS:
            found, unsettled = self._searcher(FaissSearch).search(k, queries, origin)
        else:
            return self._search_tiles(k, rule, queries, bounds, origin)
        if len(redo := xp.flatnonzero(unsettled)):
            exact = self._search_tiles(k, rule, queries[redo], None, origin)
            found.positions[:, redo], found.costs[:, redo] = exact
        return found

    def kth_costs(self, k: int) -> Array:
        """Return each position's reduced distance to its k-th nearest other point; k is large."""
        xp, n = self.backend.xp, len(self.tree.rows)
        is_matrix = self.tree.norm == "precomputed"
        assert not self.tree.skew
        self._announce_once(n)
        # Lists measure each of k neighbours. Among few rows, bounding all pairs costs less.
        by_products = self.backend.name == "cpu" and self.engine in ("tiles", "shortlists")
        if by_products and not is_matrix and n <= _ROWS_PER_NEIGHBOR * k:
            return self._searcher(PivotBlocks, may_keep=True).kth_costs(k)

        def measure(queries: Array) -> Array:
            if is_matrix:
                distances = self.tree.points[queries]
                distances[xp.arange(len(queries)), queries] = 0
                return xp.partition(distances, k, axis=1)[:, k].astype(xp.float64)
            if self.engine == "tree":
                return self.backend.trees.kth_costs(self.tree, k, queries)
            return self.search(k, Rule(), queries).costs[-1].copy()

        queries, step = xp.arange(n, dtype=xp.int32), max(_BATCH // (n if is_matrix else k), 1)
        if self.engine == "shortlists" and k <= MOST_LISTED and n <= 4 * step:
            step = n  # they serve only all queries at once
        return xp.concatenate([measure(queries[at : at + step]) for at in range(0, n, step)])

    def sum_within(
        self, radius: float, width: float | None = None, weights: Array | None = None
    ) -> Array:
        """Count or weigh the points near each position, as `trees.sum_within` does.

        A precomputed distance d is weighed as a Manhattan one is, by exp(-d² / width).
        """
        if self.engine == "cells":
            return self._ivf_search().sum_within(radius, width, weights)
        self._announce_once(len(self.tree.rows))
        if self.engine == "tree":
            return self.backend.trees.sum_within(self.tree, radius, width, weights)
        # Threads may change the order of pivot blocks, which only a count does not show.
        if width is None and weights is None and (blocks := self._known_blocks()):
            return blocks.count_within(radius)
        return self._searcher(TiledSearch).sum_within(radius, width, weights)

    @property
    def ivf(self) -> InvertedFile:
        """The inverted file of an approximate index, made on first use."""
        with self._lock:
            if self._ivf is None:
                centres = train_centres(self.backend, self._X)
                by_position = self._quantiser(centres)._nearest_rows(PROBES, self)
                self._ivf = InvertedFile(centres, self.backend.xp.empty_like(by_position))
                self._ivf.probes[self.tree.rows] = by_position
            return self._ivf

    def _search_tiles(
        self, k: int, rule: Rule, queries: Array, bounds: Array | None, source: Tree | None
    ) -> Neighbors:
        # The tree's own tiles keep groups together, and pivot blocks know only their own points.
        if source is None and rule.groups is None and (blocks := self._known_blocks()):
            return blocks.find(k, rule, queries, bounds)
        return self._searcher(TiledSearch).search(k, rule, queries, bounds, source)

    def _known_blocks(self) -> PivotBlocks | None:
        """Return the pivot blocks that shortlists have left, if there is memory to search them."""
        blocks = self._searchers.get(PivotBlocks)
        return blocks if blocks and pivot_blocks_fit(self.backend, self.tree) else None

    def _quantiser(self, centres: Array) -> "SearchIndex":
        return SearchIndex(self.backend, centres, "euclidean", engine="tiles")

    def _nearest_rows(self, k: int, source: "SearchIndex", queries: Array | None = None) -> Array:
        """Return up to k nearest rows to each query, as a (queries, k) array."""
        found = self.search(min(k, len(self.tree.rows)), Rule(), queries, source=source)
        return self.backend.xp.ascontiguousarray(self.tree.rows[found.positions].T)

    def _ivf_search(self) -> IVFSearch:
        with self._lock:
            if IVFSearch not in self._searchers:
                self._searchers[IVFSearch] = IVFSearch(self.backend, self.tree, self.ivf)
            return self._searchers[IVFSearch]

    def _announce_once(self, n_queries: int) -> None:
        if n_queries * self.tree.points.size > _LARGE and (announce := self._announce):
            self._announce = None
            announce(n_queries * query_work(self.backend, self.tree))

    def _searcher(self, kind: type, **options: Any) -> Any:
        """Prepare an engine on first use. Threads that race here prepare equally good ones."""
        if kind not in self._searchers:
            self._searchers[kind] = kind(self.backend, self.tree, **options)
        return self._searchers[kind]
