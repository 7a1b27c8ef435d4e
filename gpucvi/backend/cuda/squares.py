"""A square matrix against its transpose; the CPU module states what each function does."""

import cupy

from gpucvi.backend.cuda.arrays import run_blocks
from gpucvi.backend.types import Array


def compare_halves(matrix: Array) -> tuple[float, float, float]:
    def compare(rows: slice) -> float:
        return float((matrix[rows] - matrix[:, rows].T).max())  # each pair comes with both signs

    gap = max(run_blocks(compare, len(matrix), len(matrix)))
    return float(matrix.min()), float(matrix.max()), gap


def lesser_half(matrix: Array) -> Array:
    return cupy.minimum(matrix, matrix.T, out=cupy.empty_like(matrix))
