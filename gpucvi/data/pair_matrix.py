"""Checking a matrix of distances or similarities. Rounding error is no reason to refuse one."""

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array

_ROUNDING = 1e-5  # what a sum in float32 may lose, as a share of its terms
# The root of a difference of products loses half the digits where the distance is near 0.
_ROOT_ROUNDING = 3e-3
_IF_SIMILARITIES = (
    "If X holds similarities, give distances rather than similarities, such as 1 - X for cosines "
    "or correlations."
)


def _rounding_error(greatest: float, share: float = _ROOT_ROUNDING) -> float:
    """Return how far rounding may have moved an entry of a matrix with this greatest value."""
    # One minus a similarity has the error of numbers near 1, however small the distances are.
    return max(share * greatest, min(_ROUNDING, greatest / 10))


def check_sign(least: float, greatest: float, row: int, column: int, holds: str) -> None:
    """Require a matrix's least value, in this cell, to be negative by rounding at most."""
    if least < -min(_rounding_error(greatest, _ROUNDING), 0.5):  # -1 often marks a missing value
        raise ValueError(
            f"X holds {least:g} in row {row}, column {column}, but {holds} cannot be negative."
            + f" {_IF_SIMILARITIES}" * (holds == "distances")
        )


def read_pair_matrix(backend: Backend, matrix: Array, holds: str) -> tuple[Array, float]:
    """Require one value a pair: square, and but for rounding symmetric and never negative.

    Return the matrix, copied if negative values must become 0, and the largest difference from
    its transpose.
    """
    n = len(matrix)
    if matrix.shape != (n, n):
        raise ValueError(f"A matrix of {holds} must be square, but X has shape {matrix.shape}.")
    least, greatest, gap = backend.squares.compare_halves(matrix)
    if least < 0:
        check_sign(float(least), float(greatest), *divmod(int(matrix.argmin()), n), holds)
    if gap > _rounding_error(float(greatest)):
        row = next(row for row in range(n) if abs(matrix[row] - matrix[:, row]).max() == gap)
        column = int(abs(matrix[row] - matrix[:, row]).argmax())
        raise ValueError(
            f"A matrix of {holds} must be symmetric, but X[{row}, {column}] differs from "
            f"X[{column}, {row}]. {_symmetry_advice(matrix, row, column, holds)}"
        )
    return backend.xp.maximum(matrix, 0) if least < 0 else matrix, gap


def _symmetry_advice(matrix: Array, row: int, column: int, holds: str) -> str:
    if any(
        not any(half[at, :at].any() for at in range(1, len(half))) for half in (matrix, matrix.T)
    ):
        return "Only one triangle is filled; use np.maximum(X, X.T)."
    if holds == "distances" and (matrix[row, column] == 0 or matrix[column, row] == 0):
        return (
            "One of them is 0, which means that the rows are equal. If it stands for an absent "
            "pair, give all distances, or give DBSCAN or HDBSCAN a sparse matrix."
        )
    return "Use (X + X.T) / 2."


def check_diagonal(matrix: Array, greatest: float | None = None) -> None:
    """Refuse a diagonal above its row's mean or, if given, above a tenth of the `greatest`."""
    diagonal = matrix.diagonal()
    row = int(diagonal.argmax())
    own = float(diagonal[row])
    # Similarities have their greatest values there. Rounding leaves far less, and is ignored.
    most = float(matrix[row].mean()) if greatest is None else greatest / 10
    if own > most + 100 * np.finfo(matrix.dtype).eps:
        raise ValueError(
            f"X[{row}, {row}] is {own:g}, but a row's distance to itself is 0. {_IF_SIMILARITIES} "
            "If X does hold distances, use np.fill_diagonal(X, 0), or X.setdiag(0) if it is sparse."
        )
