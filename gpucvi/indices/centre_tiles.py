"""Squared distances from points to centres, a tile at a time, so that memory is linear in both.

Points and centres are both dense arrays of the backend, or both CSR arrays under the CPU backend.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.geometry.inputs import is_sparse
from gpucvi.indices import _sparse_centroids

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
    xp, (k, d), sparse = backend.xp, centres.shape, is_sparse(points)
    spans = [slice(start, min(start + SPAN, k)) for start in range(0, k, SPAN)]
    prepare = _sparse_centroids.measure_from if sparse else partial(_measure_from, backend)
    measures = [prepare(centres[span]) for span in spans]

    def tiles(block: slice) -> Tiles:
        rows = points[block].astype(np.float64, copy=False)
        for span, measure in zip(spans, measures, strict=True):
            squares = measure(rows)
            if skip is not None:
                own = skip[block]
                inside = xp.flatnonzero((own >= span.start) & (own < span.stop))
                squares[own[inside] - span.start, inside] = np.inf
            yield span, squares

    width = max(min(k, SPAN), points.nnz // points.shape[0] if sparse else d, 8) // 2
    return backend.arrays.run_blocks(
        lambda block: work(block, tiles(block)), points.shape[0], width
    )


def _measure_from(backend: Backend, centres: Array) -> Callable[[Array], Array]:
    return lambda rows: backend.centres.distances(rows, centres)
