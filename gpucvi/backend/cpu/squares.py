"""A C-contiguous square matrix of finite values against its transpose."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, greatest, item, least, load, maximum, minimum, splat
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.types import Array

_SIDE = 4 * WIDTH  # a square of this side and its mirror image stay in cache


def compare_halves(matrix: Array) -> tuple[float, float, float]:
    """Return the least value, the greatest, and the largest difference from the transpose."""
    lows, highs, gaps = zip(*run_ranges(_compare, len(matrix), _SIDE, matrix), strict=True)
    return min(lows), max(highs), max(gaps)


def lesser_half(matrix: Array) -> Array:
    """Return the minimum of the matrix and its transpose."""
    even = np.empty_like(matrix)
    run_ranges(_take_lesser, len(matrix), _SIDE, matrix, even)
    return even


@kernel
def _mirror(matrix: Array, start: int, stop: int, first: int, last: int, tile: Array) -> None:
    """Fill `tile` with the transpose's rows `start:stop` and columns `first:last`."""
    for column in range(first, last):
        for row in range(start, stop):
            at = np.uint64(row - start), np.uint64(column - first)
            tile[at] = item(matrix, column * len(matrix) + row)


@kernel
def _compare(start: int, stop: int, matrix: Array) -> tuple[float, float, float]:
    """Compare rows `start:stop` from the diagonal on."""
    n, tile = len(matrix), np.empty((_SIDE, _SIDE), matrix.dtype)
    low = high = splat(item(matrix, 0))
    gap = low - low
    for first in range(start, n, _SIDE):
        count = min(_SIDE, n - first)
        _mirror(matrix, start, stop, first, first + count, tile)
        for row in range(start, stop):
            own, other, c = row * n + first, (row - start) * _SIDE, 0
            while c < count:
                if c + WIDTH <= count:
                    x, y, c = load(matrix, own + c), load(tile, other + c), c + WIDTH
                else:
                    x, y, c = splat(item(matrix, own + c)), splat(item(tile, other + c)), c + 1
                lesser, greater = minimum(x, y), maximum(x, y)
                low, high = minimum(low, lesser), maximum(high, greater)
                gap = maximum(gap, greater - lesser)
    return least(low), greatest(high), greatest(gap)


@kernel
def _take_lesser(start: int, stop: int, matrix: Array, even: Array) -> None:
    """Fill rows `start:stop` from the diagonal on, and their mirror image."""
    n, tile = len(matrix), np.empty((_SIDE, _SIDE), matrix.dtype)
    for first in range(start, n, _SIDE):
        last = min(first + _SIDE, n)
        _mirror(matrix, start, stop, first, last, tile)
        for row in range(start, stop):
            own, other, out = matrix[row, first:last], tile[row - start], even[row, first:last]
            for c in range(last - first):
                out[c] = other[c] = min(own[c], other[c])
        for column in range(first, last):
            for row in range(start, stop):
                at = (row - start) * _SIDE + column - first
                even[np.uint64(column), np.uint64(row)] = item(tile, at)
