"""The product of two float32 matrices.

It is as fast as OpenBLAS, which would start threads inside ours unless held for the whole process.
"""

from typing import Any

import numpy as np

from gpucvi.backend.cpu.jit import inline, kernel
from gpucvi.backend.cpu.lanes import WIDTH, fit_registers, fma, item, load, splat, store, transpose
from gpucvi.backend.cpu.operands import aligned
from gpucvi.backend.types import Array

_QUERIES = 6  # whose sums with one panel of WIDTH points fill the registers of AVX2 or NEON
_LANES = np.arange(WIDTH)
_CACHED = 1 << 15  # values of the points that are transposed at a time


def multiply(queries: Array, points: Array) -> Array:
    """Return `queries @ points.T` for C-contiguous matrices; the points are a multiple of WIDTH."""
    n, d = points.shape
    panels = aligned((2 * max(_CACHED // (2 * WIDTH * d), 1), d, WIDTH), np.float32)
    products = aligned((len(queries), n), np.float32)
    _multiply(queries, points, panels, products)
    return products


@inline
def _add(sums: Any, column: Any, queries: Array, starts: Any, c: int) -> Any:
    return (
        fma(column, item(queries, starts[0] + c), sums[0]),
        fma(column, item(queries, starts[1] + c), sums[1]),
        fma(column, item(queries, starts[2] + c), sums[2]),
        fma(column, item(queries, starts[3] + c), sums[3]),
        fma(column, item(queries, starts[4] + c), sums[4]),
        fma(column, item(queries, starts[5] + c), sums[5]),
    )


@inline
def _starts(first: int, last: int, width: int) -> Any:
    """Return the offsets of _QUERIES rows from `first`; those past `last` repeat it."""
    return (
        first * width,
        min(first + 1, last) * width,
        min(first + 2, last) * width,
        min(first + 3, last) * width,
        min(first + 4, last) * width,
        min(first + 5, last) * width,
    )


@kernel
def _multiply(queries: Array, points: Array, panels: Array, products: Array) -> None:
    (m, d), n = queries.shape, len(points)
    zero, paired = splat(np.float32(0)), fit_registers(points)
    for first in range(0, n, len(panels) * WIDTH):
        count = min(len(panels), (n - first) // WIDTH)
        for panel in range(count):
            own = load(_LANES, 0) + (first + panel * WIDTH)
            for c in range(0, d - WIDTH + 1, WIDTH):
                transpose(panels, (panel * d + c) * WIDTH, points, own * d, c)
            for c in range(d - d % WIDTH, d):
                for lane in range(WIDTH):
                    panels[panel, c, lane] = item(points, (first + panel * WIDTH + lane) * d + c)
        for q in range(0, m, _QUERIES):
            starts, rows = _starts(q, m - 1, d), _starts(q, m - 1, n)
            for panel in range(0, count, 1 + paired):
                at, j = panel * d * WIDTH, first + panel * WIDTH
                left = right = zero, zero, zero, zero, zero, zero
                if paired and panel + 1 < count:
                    for c in range(d):
                        left = _add(left, load(panels, at + c * WIDTH), queries, starts, c)
                        right = _add(right, load(panels, at + (d + c) * WIDTH), queries, starts, c)
                    for i in range(_QUERIES):
                        store(products, rows[i] + j + WIDTH, right[i])
                else:
                    for c in range(d):
                        left = _add(left, load(panels, at + c * WIDTH), queries, starts, c)
                for i in range(_QUERIES):
                    store(products, rows[i] + j, left[i])
