"""Checking the data and the options that users give."""

import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array
from gpucvi.data.frames import frame_numbers, name_cell, parse_numbers, read_frame

_WIDEST = 1e140  # squared differences, and sums of them, must stay inside float64


def is_sparse(X: Any) -> bool:
    """Tell whether `X` is a SciPy or CuPy sparse matrix."""
    return hasattr(type(X), "tocsr")


class ZeroRowError(ValueError):
    """A row of zeros met the cosine metric."""


def zero_row_error(row: int) -> ValueError:
    """Return the complaint about a row that has no direction."""
    return ZeroRowError(
        f"Row {row} of X is all zeros, so it has no cosine distance. "
        "Drop such rows, or use metric='euclidean'."
    )


def read_points(backend: Backend, X: Any, name: str = "X") -> Array:
    """Return `X` as a C-contiguous matrix of finite float32 or float64 values on `backend`."""
    return read_and_measure(backend, X, name)[0]


def read_and_measure(backend: Backend, X: Any, name: str = "X") -> tuple[Array, float]:
    """Do as `read_points`, and also return the largest absolute value."""
    given, columns = read_as_given(X, name)
    points = widen(backend, given, computing_type(given.dtype))
    width = points.shape[1]
    return points, check_values(
        backend.xp,
        points.reshape(-1),
        lambda at: name_cell(at // width, at % width, columns),
        name,
    )


def read_as_given(X: Any, name: str = "X") -> tuple[Array, Any]:
    """Return a matrix of real numbers where it lives, in its own type, and its columns' names."""
    if is_sparse(X):
        raise TypeError(
            f"{name} is sparse, and this needs dense data. For features, use {name}.toarray(). "
            "For distances, give those of all pairs: toarray() would put absent pairs at 0."
        )
    frame = read_frame(X)
    columns, values = (None, X) if frame is None else (frame.names, frame_numbers(frame, name))
    there = on_device(values)
    points = get_backend("cuda").arrays.asarray(values) if there else host_numbers(values, name)
    if points.ndim != 2:
        fix = _reshaping(X, name) if points.ndim == 1 else ""
        raise ValueError(f"{name} must have shape (rows, columns), not {points.shape}{fix}.")
    if 0 in points.shape or len(points) >= 2**31 - 1:
        raise ValueError(
            f"{name} has shape {points.shape}; it needs 1 column or more, and 1 to 2**31 - 2 rows."
        )
    if points.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {points.dtype}.")
    return points, columns


def computing_type(dtype: np.dtype) -> type:
    """Return float32 for floats of up to that size, and float64 for all other real numbers."""
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def widen(backend: Backend, given: Array, dtype: type) -> Array:
    """Return a matrix as a C-contiguous one of `dtype` on `backend`, copied only if need be."""
    given = backend.arrays.asarray(given)
    if given.dtype == dtype and given.flags.c_contiguous:
        return given
    points = backend.xp.empty(given.shape, dtype)
    backend.scans.copy(given, points)
    return points


def host_numbers(X: Any, name: str) -> np.ndarray:
    """Convert host data to an array, naming the first cell that is not a number."""
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = get_backend("cpu").arrays.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length: {error}") from None
    is_text = array.dtype.kind in "OUS" and array.ndim == 2
    return parse_numbers(array, None, name) if is_text else array


def _reshaping(X: Any, name: str) -> str:
    """Say how to make a matrix of this kind of vector."""
    if hasattr(X, "to_frame"):
        return f"; for a single column use {name}.to_frame()"
    array = name if hasattr(X, "reshape") else f"np.asarray({name})"
    return f"; use {array}.reshape(-1, 1) for a single column, or (1, -1) for a single row"


def check_values(xp: Any, values: Array, name_at: Callable[[int], str], name: str) -> float:
    """Require flat values to be finite, with squares that float64 holds; return the largest."""
    largest = get_backend("cpu" if xp is np else "cuda").scans.largest_magnitude(values)
    if 1 / _WIDEST <= largest <= _WIDEST or largest == 0:
        return largest
    worst = int(xp.argmax(xp.nan_to_num(xp.abs(values), nan=np.finfo(values.dtype).max)))
    cell, value = name_at(worst), float(values[worst])
    if not math.isfinite(value):
        found = "NaN" if math.isnan(value) else "infinity"
        raise ValueError(
            f"{name} holds {found} in {cell}. Drop or fill such values first; "
            "a row that you drop must also go from any labels."
        )
    raise ValueError(
        f"The largest value of {name}, {value:g} in {cell}, is outside {1 / _WIDEST:g} to "
        f"{_WIDEST:g}, where squared distances fit float64. Rescale the data."
    )


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require an option to be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        from difflib import get_close_matches

        listed, close = ", ".join(map(repr, choices)), get_close_matches(str(value), choices, 1)
        hint = f" Did you mean {close[0]!r}?" if close and len(choices) > 5 else ""
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.{hint}")


def check_integer(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    """Require an option to be an integer from `least` to `most`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= value <= most):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {allowed}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    """Require an option to be a number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a number above 0, not {value!r}.")


def check_range(name: str, value: Any, most: float = np.inf) -> None:
    """Require an option to be a number from 0 to `most`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and 0 <= value <= most):
        allowed = "of at least 0" if most == np.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number {allowed}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Require an option to be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def make_random(random_state: Any) -> np.random.Generator:
    """Return a host generator for a seed, None, or a NumPy generator of either kind."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, 0)
    return np.random.default_rng(random_state)
