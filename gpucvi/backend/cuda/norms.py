"""Scaling rows, in an order of operations that gives the same bits on every backend."""

import cupy
import numpy as np

from gpucvi.backend.cuda.arrays import run_blocks
from gpucvi.backend.types import Array


def unit_rows(X: Array) -> tuple[Array, Array]:
    """Return the rows of a C-contiguous matrix at length 1, and each one's largest magnitude."""
    scaled, largest = cupy.empty_like(X), cupy.empty(len(X), X.dtype)

    def scale(block: slice) -> None:
        largest[block] = cupy.abs(X[block]).max(axis=1)
        is_zero = largest[block, None] == 0
        rows = X[block].astype(np.float64) / (largest[block, None] + is_zero)
        squares, width = rows * rows, X.shape[1]
        while width > 1:  # by halves, because sum() adds in an order that depends on the device
            half = width // 2
            squares[:, :half] += squares[:, width - half : width]
            width -= half
        scaled[block] = rows / cupy.sqrt(squares[:, :1] + is_zero)

    run_blocks(scale, len(X), X.shape[1])
    return scaled, largest
