"""Where the distances between all pairs come from: coordinates, a matrix, or sparse rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.pair_types import PANEL, SPAN, Groups, Packed, whole_spans
from gpucvi.backend.types import Array
from gpucvi.data import _sparse_pairs
from gpucvi.data.dataset import Dataset
from gpucvi.data.distinct import equal_rows
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition, group_like_rows
from gpucvi.data.pair_matrix import check_diagonal
from gpucvi.data.spheres import arcs

Tiles: TypeAlias = Callable[[int, int], Array]

# Between these sizes the squares of float32 differences, and sums of this many, stay accurate.
_SINGLE_SIZES = 2.0**-39, 2.0**50
_SINGLE_COLUMNS = 4096
_PACKED_AS = {"correlation": "cosine", "haversine": "euclidean"}
_COMMON = 1 / 8  # a sparse column that this share of rows use is faster as a dense one
_MOST_COMMON = 2048  # such columns, whose panel stays in cache
_REPEATS = 4  # rows a point, from which its slower, weighted tiles beat those of all rows


class Source:
    """Distances from queries to points. Point j is row `order[j]`, and query i `queries[i]`."""

    def __init__(self, data: Dataset, order: Array) -> None:
        self.data, self.order, self.queries = data, order, order

    def against(self, start: int, stop: int) -> Tiles:
        """Return the function that gives the tile from points `first:last` to these queries."""
        raise NotImplementedError

    def fold(self, groups: Groups, start: int, stop: int, table: Array) -> None:
        """Do as `pairs.fold` does."""
        self.fold_tiles(groups, start, stop, table)

    def fold_tiles(
        self, groups: Groups, start: int, stop: int, table: Array, counts: Array | None = None
    ) -> None:
        """Fold a tile at a time, after multiplying the distances to each point by any `counts`."""
        backend, n = self.data.backend, self.data.n_rows
        width, height = backend.pairs.shape()

        def fold_block(low: int, high: int) -> None:
            tiles = self.against(start + low, start + high)
            for first in range(0, n, height):
                tile = tiles(first, min(first + height, n))
                if counts is not None:
                    tile = tile * counts[first : first + height, None]
                backend.pairs.fold_tile(tile, first, groups, table, low)

        backend.tiles.run(fold_block, stop - start, width)


class Copies(NamedTuple):
    """Points that stand for all the rows that equal them."""

    points: Dataset
    rows: Array  # (points,): a row of each
    point_of: Array  # (n,) int32
    counts: Array  # (points,) float64


def merge_copies(data: Dataset, partitions: Sequence[Partition] = ()) -> Copies | None:
    """Merge the equal rows that no partition parts, if that speeds up work on all pairs."""
    if (points := equal_rows(data)) is None:
        return None
    (point_of, n_points), rows = group_like_rows(data.backend, [points, *partitions])
    if _REPEATS * n_points > data.n_rows:
        return None
    return Copies(data.subset(rows), rows, point_of, data.xp.bincount(point_of).astype(np.float64))


def open_source(data: Dataset, order: Array | None = None) -> Source:
    """Prepare the distances of a dataset, and warn if going through them would take hours."""
    n = data.n_rows
    announce_work(
        f"This index compares all pairs of {n:,} rows",
        n * n * (count_columns(data) / 2 + 4),
        "Use a sample of the rows (the silhouette takes sample_size=), or a centroid index.",
        data.backend,
    )
    dense: dict[str, type[Source]] = {"precomputed": Matrix, "haversine": GreatCircles}
    kind = Sparse if data.is_sparse else dense.get(data.metric, Coordinates)
    return kind(data, data.xp.arange(n) if order is None else order)


def count_columns(data: Dataset) -> int:
    """Return the number of dense columns that would make a distance cost as much."""
    if data.is_sparse:
        return 32 + data.X.nnz // data.n_rows
    return 32 if data.metric in ("precomputed", "haversine") else data.n_features


class Coordinates(Source):
    """Dense rows, whose distances the backend reduces without storing them."""

    def __init__(self, data: Dataset, order: Array) -> None:
        super().__init__(data, order)
        backend, (n, d) = data.backend, data.X.shape
        dtype = np.float32 if _suits_single(data) else np.float64
        values = backend.pairs.empty((whole_spans(n) // PANEL, d, PANEL), dtype)

        def pack(panels: slice) -> None:
            rows = data.xp.zeros(((panels.stop - panels.start) * PANEL, d), dtype)
            chosen = order[panels.start * PANEL : panels.stop * PANEL]
            rows[: len(chosen)] = data.X[chosen]
            values[panels] = rows.reshape(-1, PANEL, d).transpose(0, 2, 1)

        backend.arrays.run_blocks(pack, len(values), d * PANEL)
        self._points = Packed(values, _PACKED_AS.get(data.metric, data.metric))

    def against(self, start: int, stop: int) -> Tiles:
        distances = self.data.backend.pairs.distances
        return lambda first, last: distances(self._points, first, last, start, stop)

    def fold(self, groups: Groups, start: int, stop: int, table: Array) -> None:
        self.data.backend.pairs.fold(self._points, groups, start, stop, table)


class GreatCircles(Coordinates):
    """Places on the unit sphere, whose chords are turned into arcs a tile at a time."""

    def against(self, start: int, stop: int) -> Tiles:
        chords = super().against(start, stop)
        return lambda first, last: arcs(self.data.xp, chords(first, last))

    def fold(self, groups: Groups, start: int, stop: int, table: Array) -> None:
        self.fold_tiles(groups, start, stop, table)


def _suits_single(data: Dataset) -> bool:
    def check(block: slice) -> bool:
        sizes, (least, most) = data.xp.abs(data.X[block]), _SINGLE_SIZES
        return not ((sizes > most) | ((sizes < least) & (sizes > 0))).any()

    if data.X.dtype != np.float32 or data.n_features > _SINGLE_COLUMNS:
        return False
    return all(data.backend.arrays.run_blocks(check, data.n_rows, data.n_features))


class Matrix(Source):
    """Precomputed distances. The queries keep the rows' order, so a tile is read in whole runs."""

    def __init__(self, data: Dataset, order: Array) -> None:
        super().__init__(data, order)
        self.queries = data.xp.arange(data.n_rows)
        check_diagonal(data.X, data.largest_value)

    def against(self, start: int, stop: int) -> Tiles:
        def cut(first: int, last: int) -> Array:
            xp, rows = self.data.xp, self.order[first:last]
            tile = self.data.X[:, start:stop][rows]
            own = xp.flatnonzero((rows >= start) & (rows < stop))
            tile[own, rows[own] - start] = 0
            return tile

        return cut


class Sparse(Source):
    """Sparse rows, which are measured on the host."""

    def __init__(self, data: Dataset, order: Array) -> None:
        super().__init__(data, order)
        X = data.X[data.backend.arrays.to_host(order)]
        # Hashed columns are mostly empty. The rest are numbered from the most common on.
        _, columns, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
        columns = np.argsort(np.argsort(-counts, kind="stable"))[columns]
        self._X = X = type(X)((X.data, columns, X.indptr), shape=(data.n_rows, max(len(counts), 1)))
        X.sort_indices()
        self._n_common = min(int(np.count_nonzero(counts > _COMMON * data.n_rows)), _MOST_COMMON)
        terms = np.abs(X.data) if data.metric == "manhattan" else X.data**2
        rows = np.repeat(np.arange(data.n_rows), np.diff(X.indptr))
        self._rows = *_arrays(X), np.bincount(rows, terms, data.n_rows).astype(np.float64)

    def against(self, start: int, stop: int) -> Tiles:
        tiles = self.on_host(start, stop)
        return lambda first, last: self.data.backend.arrays.asarray(tiles(first, last))

    def on_host(self, start: int, stop: int) -> Tiles:
        """Do as `against` does, with NumPy arrays for tiles."""
        starts, rows, values = _arrays(self._X[start:stop].tocsc())
        count, width, empty = self._n_common, stop - start, get_backend("cpu").pairs.empty
        panels = empty((whole_spans(width) // SPAN, count, SPAN), np.float64)
        panels[:], common = 0, slice(starts[count])
        columns = np.repeat(np.arange(count), np.diff(starts[: count + 1]))
        panels[rows[common] // SPAN, columns, rows[common] % SPAN] = values[common]
        queries = np.maximum(starts, starts[count]), rows, values
        kind = self.data.metric == "manhattan", self.data.metric == "euclidean"

        def measure(first: int, last: int) -> np.ndarray:
            tile = empty((last - first, whole_spans(width)), np.float64)
            _sparse_pairs.add_common(*self._rows[:3], panels, first, kind[0], tile)
            _sparse_pairs.measure(*self._rows, *queries, first, start, width, *kind, tile)
            return np.ascontiguousarray(tile[:, :width])

        return measure


def _arrays(matrix: Any) -> tuple[np.ndarray, ...]:
    starts, places = (part.astype(np.int64, copy=False) for part in (matrix.indptr, matrix.indices))
    return starts, places, matrix.data


def sparse_neighbors(data: Dataset, k: int) -> Array:
    """Return the (k, n) nearest other rows of sparse data, in order of (distance, row)."""
    return _search(open_source(data), k, data.n_rows, 0)


def sparse_donors(data: Dataset, is_noise: Array) -> Array:
    """Return, for each sparse row, itself or if it is noise the nearest row that is not."""
    xp = data.xp
    noise = xp.flatnonzero(is_noise)
    order = xp.concatenate([noise, xp.flatnonzero(~is_noise)])
    donors = xp.arange(data.n_rows, dtype=np.int32)
    if len(noise):
        donors[noise] = order[_search(Sparse(data, order), 1, len(noise), len(noise))[0]]
    return donors


def _search(source: Source, k: int, n_queries: int, first_point: int) -> Array:
    assert isinstance(source, Sparse)
    host, n = get_backend("cpu"), source.data.n_rows
    width, height = host.pairs.shape()

    def search(start: int, stop: int) -> np.ndarray:
        tiles = source.on_host(start, stop)
        costs, found = np.full((k, stop - start), np.inf), np.zeros((k, stop - start), np.int32)
        for first in range(first_point, n, height):
            tile = tiles(first, min(first + height, n))
            _sparse_pairs.keep_nearest(tile, first, start, costs, found)
        return found

    found = np.concatenate(host.tiles.run(search, n_queries, width), axis=1)
    return source.data.backend.arrays.asarray(found)
