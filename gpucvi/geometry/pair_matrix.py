"""Checking a matrix of distances or similarities."""

from collections.abc import Callable
from typing import Any

from gpucvi.backend import Backend
from gpucvi.backend.types import Array

_TILE = 256  # a square of this side and its mirror image stay in cache


def check_pair_matrix(backend: Backend, matrix: Array, holds: str) -> bool:
    """Require one value a pair: square, never negative, and symmetric but for rounding.

    Return whether the symmetry is exact.
    """
    xp, n = backend.xp, len(matrix)
    if matrix.shape != (n, n):
        raise ValueError(f"A matrix of {holds} must be square, but X has shape {matrix.shape}.")

    def measure(rows: slice, columns: slice) -> tuple[float, float, float, int, int]:
        upper, lower = matrix[rows, columns], matrix[columns, rows]
        gaps = xp.abs(upper - lower.T)
        row, column = divmod(int(gaps.argmax()), gaps.shape[1])
        gap = float(gaps[row, column])
        least = min(float(upper.min()), float(lower.min()) if gap else 0.0)
        return least, float(upper.max()), gap, rows.start + row, columns.start + column

    found = _map_upper_tiles(backend, n, measure)
    if min(tile[0] for tile in found) < 0:
        row, column = divmod(int(matrix.argmin()), n)
        raise ValueError(
            f"X holds {float(matrix[row, column]):g} in row {row}, column {column}, "
            f"but {holds} cannot be negative."
        )
    gap, row, column = max(found, key=lambda tile: tile[2])[2:]
    if gap > 1e-5 * max(tile[1] for tile in found):
        raise ValueError(
            f"A matrix of {holds} must be symmetric, but X[{row}, {column}] differs from "
            f"X[{column}, {row}]. Use (X + X.T) / 2."
        )
    return gap == 0


def read_pair_matrix(backend: Backend, matrix: Array, holds: str) -> Array:
    """Check a matrix of pairs. Return it, or where its halves differ a copy with the lesser."""
    if check_pair_matrix(backend, matrix, holds):
        return matrix
    even = backend.xp.empty_like(matrix)

    def fill(rows: slice, columns: slice) -> None:
        tile = backend.xp.minimum(matrix[rows, columns], matrix[columns, rows].T)
        even[rows, columns], even[columns, rows] = tile, tile.T

    _map_upper_tiles(backend, len(matrix), fill)
    return even


def _map_upper_tiles(backend: Backend, n: int, work: Callable[[slice, slice], Any]) -> list[Any]:
    """Return `work(rows, columns)` for tiles that cover a square's diagonal and all above it."""

    def strip(rows: slice) -> list[Any]:
        return [work(rows, slice(first, first + _TILE)) for first in range(rows.start, n, _TILE)]

    return [value for values in backend.arrays.run_blocks(strip, n, _TILE) for value in values]
