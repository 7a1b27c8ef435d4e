"""Exact searches over a set of points, by whichever engine suits them."""

from typing import Any

from gpucvi.backend import Backend
from gpucvi.backend.engines import check_engine, choose_engine
from gpucvi.backend.faiss_search import MOST_NEIGHBORS, FaissSearch
from gpucvi.backend.tiled import TiledSearch
from gpucvi.backend.types import Array, Neighbors, Norm, Rule, Tree

_NARROW = 32  # float32 points of up to this many columns are widened, and share float64's kernels


class Index:
    """Points arranged for search. Every engine gives the same answers.

    Under the "precomputed" norm, `X` holds the reduced distance from each query (a row) to each
    point (a column); infinity means no edge, and a point's distance to itself is ignored.
    `engine` forces one of `engines.usable_engines`.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        norm: Norm,
        groups: Array | None = None,
        *,
        engine: str = "auto",
    ) -> None:
        check_engine(backend, engine, norm, X.shape[1])
        self.backend, xp = backend, backend.xp
        if norm == "precomputed":
            no_boxes, rows = xp.empty((0, 0), X.dtype), xp.arange(len(X), dtype=xp.int32)
            self.tree = Tree(X, rows, no_boxes, no_boxes, rows[:0], norm)
        else:
            points = X.astype(xp.float64, copy=False) if X.shape[1] <= _NARROW else X
            self.tree = backend.trees.build(points, norm, groups)
        self._engine = engine
        self._searchers: dict[type, Any] = {}

    @property
    def engine(self) -> str:
        """Name what answers the searches: "tree", "tiles", or "faiss" with tiles behind it."""
        if self._engine == "auto":
            self._engine = choose_engine(self.backend, self.tree)
        return self._engine

    def search(
        self,
        k: int,
        rule: Rule,
        queries: Array | None = None,
        bounds: Array | None = None,
        source: "Index | None" = None,
    ) -> Neighbors:
        """Search as `trees.search` does; the queries default to every position."""
        xp, origin = self.backend.xp, source and source.tree
        if queries is None:
            queries = xp.arange(len((source or self).tree.rows), dtype=xp.int32)
        if self.engine == "tree":
            return self.backend.trees.search(self.tree, k, rule, queries, bounds, origin)
        if self.engine == "tiles" or k > MOST_NEIGHBORS or any(v is not None for v in rule[:4]):
            return self._searcher(TiledSearch).search(k, rule, queries, bounds, origin)
        found, unsettled = self._searcher(FaissSearch).search(k, queries, origin)
        if len(redo := xp.flatnonzero(unsettled)):
            exact = self._searcher(TiledSearch).search(k, rule, queries[redo], None, origin)
            found.positions[:, redo], found.costs[:, redo] = exact
        return found

    def sum_within(self, radius: float, width: float | None = None) -> Array:
        """Count or weigh the points near each position, as `trees.sum_within` does.

        A precomputed distance d is weighed as a Manhattan one is, by exp(-d² / width).
        """
        if self.engine == "tree":
            return self.backend.trees.sum_within(self.tree, radius, width)
        return self._searcher(TiledSearch).sum_within(radius, width)

    def _searcher(self, kind: type) -> Any:
        """Prepare an engine on first use. Threads that race here prepare equal ones."""
        if kind not in self._searchers:
            self._searchers[kind] = kind(self.backend, self.tree)
        return self._searchers[kind]
