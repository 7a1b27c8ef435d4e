"""cuML's KMeans and DBSCAN, called so that they give the answers of our own kernels."""

import math
from importlib import import_module
from typing import Any

import cupy
import numpy as np

from gpucvi._runtime import budget
from gpucvi.backend.cuda.allocator import keeping_allocator, make_room
from gpucvi.backend.types import Array

_FEW_COLUMNS = 8
_KMEANS_BATCH = 1 << 15  # rows that cuML measures against all centres at once
_LARGEST = 1e300  # in radii: a larger coordinate might overflow when the rows are rescaled
_LEAST_BATCH = 64  # bytes a row, which hold the arrays of linear size and a few rows of distances


def problem() -> str | None:
    """Say why cuML cannot be used, and the fix; None when it can."""
    try:
        _cluster()
    except ValueError as error:  # it sets the allocator, which CuPy forbids in `using_allocator`
        return f"cuML does not load ({error}); import it at the start of the program"
    except (ImportError, OSError, RuntimeError) as error:
        return f"cuML does not load ({error}); install gpucvi with its rapids extra"
    return None


def advance_centres(
    X: Array, weights: Array | None, centres: np.ndarray, max_iter: int, tolerance: float
) -> tuple[np.ndarray, int]:
    """Run Lloyd's iterations until the squared moves add up to under `tolerance`.

    Return the centres, on the host, and the number of iterations. cuML measures by a matrix
    product, so it gets the rows about their mean.
    """
    origin = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
    model = _cluster().KMeans(
        n_clusters=len(centres),
        init=(cupy.asarray(centres) - origin).astype(X.dtype),
        n_init=1,
        max_iter=max_iter,
        tol=max(tolerance, np.finfo(np.float64).tiny),
        random_state=0,
        output_type="cupy",
    )
    rows = X - origin
    make_room(2 * X.nbytes + _KMEANS_BATCH * len(centres) * X.itemsize)
    _fit(model, rows, weights)
    moved = model.cluster_centers_.astype(np.float64) + origin
    return moved.get(), min(int(model.n_iter_), max_iter)


def dbscan_problem(X: Array, eps: float) -> str | None:
    """Say why cuML would not find the neighbours within a Euclidean distance; None if it would."""
    radii = max(float(X.max()), -float(X.min())) / eps
    if radii > _LARGEST:
        return f"the data reach {radii:.3g} times eps, which is too large for its distances"
    return None


def gains_on_dbscan(X: Array) -> bool:
    """Tell whether to prefer cuML, whose work is quadratic, to a search of the tree."""
    return X.shape[1] > _FEW_COLUMNS or len(X) <= 100_000


def dbscan_cores(
    X: Array, weights: Array | None, eps: float, min_samples: int
) -> tuple[Array, Array]:
    """Return the mask of core rows and their clusters (int32), under the Euclidean distance.

    The labels of other rows mean nothing: cuML gives a border point to any core point in reach.
    """
    # cuML holds eps as a float32. A power of two brings it in range without rounding the rows, and
    # rounding it up keeps the pairs that lie at exactly eps.
    fraction, exponent = math.frexp(eps)
    radius = np.float32(fraction)
    if float(radius) < fraction:
        radius = np.nextafter(radius, np.float32(2))
    rows = X.astype(np.float64)
    rows *= 2.0**-exponent

    # Left alone, cuML sizes its batches by the total memory, however much of it is in use.
    make_room(math.inf)
    allowed = max(budget.current.get().n_bytes, _LEAST_BATCH * len(X))
    batch_bytes = min(cupy.cuda.runtime.memGetInfo()[0] / 2, allowed)
    model = _cluster().DBSCAN(
        eps=float(radius),
        min_samples=min_samples,
        metric="euclidean",
        # This subtracts coordinates. "rbc" prunes by float32 matrix products, and loses pairs.
        algorithm="brute",
        max_mbytes_per_batch=math.ceil(batch_bytes / 1e6),
        calc_core_sample_indices=True,
        output_type="cupy",
    )
    _fit(model, rows, weights, out_dtype="int64")
    is_core = cupy.zeros(len(X), bool)
    is_core[model.core_sample_indices_] = True
    return is_core, model.labels_.astype(np.int32)


def _cluster() -> Any:
    with keeping_allocator():
        return import_module("cuml.cluster")


def _fit(model: Any, X: Array, weights: Array | None, **options: Any) -> None:
    weights = None if weights is None else weights.astype(X.dtype)
    cupy.cuda.get_current_stream().synchronize()  # cuML works on a stream of its own
    model.fit(X, sample_weight=weights, **options)
