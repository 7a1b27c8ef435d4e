"""The products of the factors that `tiles.pack` makes.

In float32 this is as fast as OpenBLAS, which would start threads inside ours unless held for the
whole process. Where the processor multiplies int16 at twice that rate, many columns are rounded to
those: the products only give bounds, which allow for it.
"""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.lanes import cpu_has
from gpucvi._runtime.simd import (
    LANE_NUMBERS,
    WIDTH,
    add_products,
    aligned,
    convert,
    fit_registers,
    fma,
    item,
    load,
    splat,
    store,
    total,
    transpose,
    view,
    where,
)
from gpucvi.backend.tile_types import SHORTEST
from gpucvi.backend.types import Array

_QUERIES = 6  # whose sums with one panel of WIDTH points fill the registers of AVX2 or NEON
_CACHED = 1 << 15  # values of the points that are transposed at a time
_ROUNDED = range(96, 4097) if cpu_has("avx512vnni") else range(0)  # columns
_LENGTH = 32_000  # of a rounded row, so that its entries fit int16 and its products int32
_VANISHING = 2.0**-50  # a length whose float32 squares may have underflowed
_WHOLE = np.float32(1.5 * 2**23)  # adding it leaves a number, rounded, in the low bits


def rounding_error(n_features: int) -> float:
    """Bound what rounding to int16 does to a product, as a share of its two lengths' product."""
    if n_features not in _ROUNDED:
        return 0.0
    share = 0.501 * n_features**0.5 / _LENGTH
    return share * (2 + share)


def condense(factors: Array) -> Array:
    """Return factors as they are, or as int32 rows: pairs of int16, then three float32.

    Those are the unit of the row's whole numbers, and its last two columns, which are not rounded.
    """
    if not rounding_error(factors.shape[1] - 2):
        return factors
    condensed = np.empty((len(factors), (factors.shape[1] - 1) // 2 + 3), np.int32)
    _round(factors, condensed.view(np.int16), condensed.view(np.float32))
    return condensed


def multiply(queries: Array, points: Array) -> Array:
    """Return `queries @ points.T`; the points are from `condense`, and a multiple of WIDTH."""
    n, d = points.shape
    panels = aligned((2 * max(_CACHED // (2 * WIDTH * d), 1), d, WIDTH), points.dtype)
    products = aligned((len(queries), n), points.dtype)
    if points.dtype == np.int32:
        left = np.empty((len(queries), d), np.int32)
        forms = left, left.view(np.int16), left.view(np.float32)
        _multiply_rounded(queries, *forms, points, panels, products)
        return products.view(np.float32)
    _multiply(queries, points, panels, products)
    return products


@kernel
def _round(factors: Array, whole: Array, reals: Array) -> None:
    width, d = factors.shape[1], factors.shape[1] - 2
    fresh = load(LANE_NUMBERS, 0) >= WIDTH - d % WIDTH  # the last load overlaps the one before it
    for i in range(len(factors)):
        last = where(fresh, load(factors, i * width + d - WIDTH), 0)
        squares = last * last
        for c in range(0, d - WIDTH + 1, WIDTH):
            x = load(factors, i * width + c)
            squares = fma(x, x, squares)
        length = np.sqrt(np.float64(total(squares)))
        if length < _VANISHING:
            length = 0.0
            for c in range(d):
                length += np.float64(factors[i, c]) ** 2
            length **= 0.5
        reals[i, -3] = unit = np.float32((length + SHORTEST) / _LENGTH)
        reals[i, -2], reals[i, -1] = factors[i, -2], factors[i, -1]
        scale, whole[i, d - 1 | 1] = np.float32(1) / unit, 0
        for c in range(0, d, WIDTH):
            at = min(c, d - WIDTH)
            x = fma(load(factors, i * width + at), scale, _WHOLE)
            store(whole, i * whole.shape[1] + at, convert(view(x, np.int32), np.int16))


@kernel
def _multiply_rounded(
    queries: Array,
    left: Array,
    whole: Array,
    reals: Array,
    points: Array,
    panels: Array,
    products: Array,
) -> None:
    """Round, multiply and scale back, in one call: each return to Python may wait for the GIL.

    `left`, `whole` and `reals` are three views of the room for the condensed queries.
    """
    (m, n), d = products.shape, points.shape[1]
    own, theirs = np.empty((m, 3), np.float32), np.empty((3, n), np.float32)
    _round(queries, whole, reals)
    for c in range(3):
        for i in range(m):
            own[i, c], left[i, d - 3 + c] = reals[i, d - 3 + c], 0
        for j in range(n):
            theirs[c, j] = np.int32(points[j, d - 3 + c]).view(np.float32)
    _multiply(left, points, panels, products)
    for i in range(m):
        unit, first, second = own[i, 0], own[i, 1], own[i, 2]
        for j in range(0, n, WIDTH):
            value = convert(load(products, i * n + j), np.float32) * unit * load(theirs, j)
            value = fma(load(theirs, n + j), first, value)
            store(products, i * n + j, view(fma(load(theirs, 2 * n + j), second, value), np.int32))


@inline
def _add(sums: Any, column: Any, queries: Array, starts: Any, c: int) -> Any:
    return (
        add_products(column, item(queries, starts[0] + c), sums[0]),
        add_products(column, item(queries, starts[1] + c), sums[1]),
        add_products(column, item(queries, starts[2] + c), sums[2]),
        add_products(column, item(queries, starts[3] + c), sums[3]),
        add_products(column, item(queries, starts[4] + c), sums[4]),
        add_products(column, item(queries, starts[5] + c), sums[5]),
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
    zero, paired = splat(points.dtype.type(0)), fit_registers(points)
    for first in range(0, n, len(panels) * WIDTH):
        count = min(len(panels), (n - first) // WIDTH)
        for panel in range(count):
            own = load(LANE_NUMBERS, 0) + (first + panel * WIDTH)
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
