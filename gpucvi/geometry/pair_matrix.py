"""Checking a matrix of distances or similarities."""

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array


def check_pair_matrix(backend: Backend, matrix: Array, holds: str) -> float:
    """Require one value a pair: square, never negative, and symmetric but for rounding.

    Return the largest difference from the transpose.
    """
    n = len(matrix)
    if matrix.shape != (n, n):
        raise ValueError(f"A matrix of {holds} must be square, but X has shape {matrix.shape}.")
    least, greatest, gap = backend.squares.compare_halves(matrix)
    if least < 0:
        row, column = divmod(int(matrix.argmin()), n)
        raise ValueError(
            f"X holds {least:g} in row {row}, column {column}, but {holds} cannot be negative."
        )
    if gap > 1e-5 * greatest:
        row = next(row for row in range(n) if abs(matrix[row] - matrix[:, row]).max() == gap)
        column = int(abs(matrix[row] - matrix[:, row]).argmax())
        raise ValueError(
            f"A matrix of {holds} must be symmetric, but X[{row}, {column}] differs from "
            f"X[{column}, {row}]. Use (X + X.T) / 2."
        )
    return gap


def check_diagonal(matrix: Array, most: float | None = None) -> None:
    """Require distances from rows to themselves of at most `most`, or else no similarities."""
    row = int(matrix.diagonal().argmax())
    own = float(matrix[row, row])
    if most is None:  # rounding leaves a little there, but similarities have their greatest
        most = float(matrix[row].mean()) + 100 * np.finfo(matrix.dtype).eps
    if own > most:
        raise ValueError(
            f"X[{row}, {row}] is {own:g}, but a row's distance to itself is 0. Give distances "
            "rather than similarities, or use np.fill_diagonal(X, 0)."
        )
