"""Squared distances from points to centres, a tile at a time, so that memory is linear in both.

Points and centres are both dense arrays of the backend, or both CSR arrays under the CPU backend.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.effort import announce_work
from gpucvi.data.validation import is_sparse
from gpucvi.geometry import sparse_centroids

Result = TypeVar("Result")
Tiles: TypeAlias = Iterator[tuple[slice, Array]]

SPAN = 512  # centres in a tile


def map_tiles(
    backend: Backend,
    points: Array,
    centres: Array,
    work: Callable[[slice, Tiles], Result],
    skip: Array | None = None,
) -> list[Result]:
    """Return `work(block, tiles)` for blocks of the points; blocks may run side by side.

    `tiles` yields a slice of the centres and their (centres, block) float64 squared distances,
    which `work` may overwrite. The distance from point i to centre `skip[i]` is given as infinite.
    """
    xp, k, sparse = backend.xp, centres.shape[0], is_sparse(points)
    spans = split_centres(k)
    announce_tiles(backend, points, k)
    prepare = sparse_centroids.measure_from if sparse else partial(_measure_from, backend)
    measures = [prepare(centres[span]) for span in spans]

    def tiles(block: slice) -> Tiles:
        rows = points[block].astype(np.float64, copy=False)
        for span, measure in zip(spans, measures, strict=True):
            squares = measure(rows)
            if skip is not None:
                squares[own_entries(xp, span, skip[block])] = np.inf
            yield span, squares

    width = max(min(k, SPAN), _row_values(points)) // 2
    return backend.arrays.run_blocks(
        lambda block: work(block, tiles(block)), points.shape[0], width
    )


def split_centres(n_centres: int) -> list[slice]:
    """Return the centres of each tile."""
    return [slice(start, min(start + SPAN, n_centres)) for start in range(0, n_centres, SPAN)]


def own_entries(xp: Any, span: slice, own: Array) -> tuple[Array, Array]:
    """Index the entries of a tile that pair its point i with centre `own[i]`."""
    inside = xp.flatnonzero((own >= span.start) & (own < span.stop))
    return own[inside] - span.start, inside


def announce_tiles(backend: Backend, points: Array, n_centres: int) -> None:
    """Warn if measuring from every point to every centre would take very long."""
    n = points.shape[0]
    announce_work(
        f"This index measures from {n:,} points to {n_centres:,} centres",
        n * n_centres * (_row_values(points) + 16),
        "The Calinski-Harabasz index needs no such pass.",
        backend,
    )


def _row_values(points: Array) -> int:
    n, d = points.shape
    return max(points.nnz // n if is_sparse(points) else d, 8)


def _measure_from(backend: Backend, centres: Array) -> Callable[[Array], Array]:
    return lambda rows: backend.centres.distances(rows, centres)
