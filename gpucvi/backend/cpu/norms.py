"""Scaling rows, in an order of operations that gives the same bits on every backend."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, absolute, convert, greatest, item, load, maximum, store
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.types import Array

_TASK = 1 << 19  # values that are worth a thread


def unit_rows(X: Array) -> tuple[Array, Array]:
    """Return the rows of a C-contiguous matrix at length 1, and each one's largest magnitude.

    In float64, a row is divided by that magnitude and then by the root of its sum of squares, which
    is added by folding the last half onto the first. A row of zeros gives unspecified values.
    """
    scaled, largest = np.empty_like(X), np.empty(len(X), X.dtype)
    run_ranges(_scale, len(X), -(-_TASK // X.shape[1]), X, scaled, largest)
    return scaled, largest


@kernel
def _scale(start: int, stop: int, X: Array, scaled: Array, largest: Array) -> None:
    d = X.shape[1]
    whole, values, squares = d - d % WIDTH, np.empty(d), np.empty(d)
    for row in range(start, stop):
        first, unit = row * d, 0.0
        if whole:
            most = absolute(load(X, first))
            for c in range(WIDTH, whole, WIDTH):
                most = maximum(most, absolute(load(X, first + c)))
            unit = greatest(most)
        for c in range(whole, d):
            unit = max(unit, abs(item(X, first + c)))
        largest[row] = unit

        for c in range(0, whole, WIDTH):
            lanes = convert(load(X, first + c), np.float64) / unit
            store(values, c, lanes)
            store(squares, c, lanes * lanes)
        for c in range(whole, d):
            value = item(X, first + c) / unit
            values[c], squares[c] = value, value * value

        width = d
        while width > 1:
            half = width // 2
            width -= half
            for c in range(0, half - half % WIDTH, WIDTH):
                store(squares, c, load(squares, c) + load(squares, width + c))
            for c in range(half - half % WIDTH, half):
                squares[c] += item(squares, width + c)

        length = np.sqrt(squares[0])
        for c in range(0, whole, WIDTH):
            store(scaled, first + c, convert(load(values, c) / length, scaled.dtype.type))
        for c in range(whole, d):
            scaled[row, c] = item(values, c) / length
