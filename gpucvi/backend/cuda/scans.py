"""Single passes over a whole input."""

import numpy as np

from gpucvi.backend.types import Array


def largest_magnitude(values: Array) -> float:
    """Return the largest absolute value in a vector; NaN if it holds one."""
    return float(np.abs([float(values.min()), float(values.max())]).max())


def copy(source: Array, target: Array) -> None:
    """Fill a C-contiguous matrix from one of any type and order."""
    target[...] = source
