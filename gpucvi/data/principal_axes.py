"""Principal axes, on the host."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.threads import run_ranges
from gpucvi.data.dataset import Dataset

_BATCH = 64  # axes that are found together, which costs little more than finding one
_NEGLIGIBLE = 1e-13  # a share of the largest variance that rounding alone can produce
_TASK = 1 << 27  # multiplications that are worth a thread
_MOST_TASKS = 4  # each holds a Gram matrix of its own
_blas_lock = threading.Lock()


class Projection(NamedTuple):
    """Rows in the coordinates of their principal axes. All arrays are float64, on the host."""

    mean: np.ndarray  # (n_features,)
    axes: np.ndarray  # (n_features, n_axes): orthonormal columns, the widest first
    spreads: np.ndarray  # (n_axes,): the standard deviation along each axis
    rows: np.ndarray  # (n_rows, n_axes): (X - mean) @ axes


def principal_axes(data: Dataset, n_axes: int) -> Projection:
    """Project dense rows on up to `n_axes` principal axes, as `find_axes` gives them.

    The result is kept for reuse, and does not depend on what was asked for before.
    """
    count = -(-n_axes // _BATCH) * _BATCH

    def project() -> Projection:
        mean, centred = centre_rows(data)
        spreads, axes = find_axes(centred, count)
        with _one_blas_thread():
            return Projection(mean, axes, spreads, centred @ axes)

    def first_axes() -> Projection:
        mean, *others = data.shared(("batch of principal axes", count), project)
        return Projection(mean, *(np.ascontiguousarray(each[..., :n_axes]) for each in others))

    return data.shared(("principal axes", n_axes), first_axes)


def centre_rows(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and a new array of the rows less it: float64, on the host.

    Subtracting the first row first keeps the precision wherever the origin is, and makes a
    constant column exactly 0.
    """
    X = data.backend.arrays.to_host(data.X)
    centred = np.subtract(X, X[0], dtype=np.float64)
    offset = centred.mean(axis=0)
    centred -= offset
    return X[0] + offset, centred


def find_axes(X: np.ndarray, n_axes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the root mean square along each main axis, largest first, and the axes as columns.

    The axes pass through the origin, so centre `X` first for principal components. Those along
    which the rows do not vary are left out, so there may be fewer than `n_axes`, but there is
    always one. Each axis has its largest entry positive.
    """
    X = np.asarray(X, np.float64)
    is_wide = X.shape[1] > len(X)
    with _one_blas_thread():
        squares, axes = _largest_eigenpairs(_gram(X.T if is_wide else X), n_axes)
        if not squares[0] > 0:
            return np.zeros(1), np.eye(X.shape[1], 1)
        varies = squares > _NEGLIGIBLE * squares[0]
        squares, axes = squares[varies], axes[:, varies]
        if is_wide:
            axes = X.T @ (axes / np.sqrt(squares))
    sizes = np.abs(axes)
    leading = (sizes >= sizes.max(axis=0) * (1 - 1e-6)).argmax(axis=0)  # rounding breaks no tie
    signs = np.sign(axes[leading, np.arange(len(squares))])
    return np.sqrt(squares / len(X)), np.ascontiguousarray(axes * signs)


def _gram(X: np.ndarray) -> np.ndarray:
    """Return `X.T @ X`, added up over blocks of rows that depend on the shape alone."""
    n, d = X.shape
    step = max(-(-n // _MOST_TASKS), _TASK // d**2)
    gram, *others = run_ranges(lambda start, stop: X[start:stop].T @ X[start:stop], n, step)
    for part in others:
        gram += part
    return gram


def _largest_eigenpairs(gram: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    size = len(gram)
    if count is None or 4 * count > size:
        values, vectors = np.linalg.eigh(gram)
    else:
        from scipy.linalg import eigh

        wanted = size - count, size - 1
        values, vectors = eigh(gram.T, subset_by_index=wanted, check_finite=False)
        if len(values) < count:  # LAPACK's bisection can miss eigenvalues that are all equal
            values, vectors = np.linalg.eigh(gram)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads, whose number would change its rounding."""
    with _blas_lock, _blas().limit(limits=1):  # the setting belongs to the whole process
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, which must be loaded to be set
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
