"""The Xie-Beni index, of hard labels or of fuzzy memberships."""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend import Backend, get_backend
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.noise import NOISE_RULES, Noise
from gpucvi.data.validation import check_choice, read_points
from gpucvi.geometry.centre_tiles import Tiles, map_tiles
from gpucvi.geometry.centroids import find_gaps
from gpucvi.indices.internal.centroids import require_gap
from gpucvi.indices.internal.separation import RAY_TURI

_ROUNDING = 0.01  # by which a row's memberships may miss a total of 1


def xie_beni_score(
    X: Any,
    labels: Any,
    *,
    fuzziness: float = 2.0,
    centers: Any = None,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Xie-Beni index, from 0 up: lower is better.

    With u a row's membership of a cluster and d its distance to that cluster's centre, it is the
    sum of u^m d² over rows and clusters, over n times the smallest squared distance between two
    centres (Xie and Beni, 1991). For hard labels that is `ray_turi_score`. R's clusterCrit differs:
    it divides by the smallest distance between rows of different clusters.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    labels : array-like of shape (n_rows,) or (n_rows, n_clusters)
        Hard labels, or memberships that add up to 1 in each row.
    fuzziness : float, default=2
        The exponent m, at least 1.
    centers : array-like of shape (n_clusters, n_features), optional
        One for each column of memberships; by default the means of the rows, weighted by u^m.
        Under "cosine" they are taken as given, among the rows scaled to length 1.
    metric, noise, backend
        As for `calinski_harabasz_score`. Memberships have no noise.

    Raises
    ------
    UndefinedScoreError
        If two centres coincide, or a cluster has no weight to take a mean by; for hard labels also
        if there is one cluster, or one for each row.

    Examples
    --------
    >>> X = [[0], [2], [10], [12]]
    >>> xie_beni_score(X, [0, 0, 1, 1])
    0.01
    >>> memberships = [[1, 0], [0.5, 0.5], [0, 1], [0, 1]]
    >>> xie_beni_score(X, memberships, centers=[[0], [10]])
    0.0525
    """
    real = isinstance(fuzziness, numbers.Real) and not isinstance(fuzziness, bool)
    if not (real and 1 <= fuzziness < math.inf):
        raise ValueError(f"fuzziness must be a number of at least 1, not {fuzziness!r}.")
    if not _is_matrix(labels):
        if centers is not None:
            raise ValueError(
                "centers go with a matrix of memberships, one for each of its columns; "
                "hard labels use their centroids. Leave centers out."
            )
        return XIE_BENI.score(X, labels, metric, noise, backend)
    XIE_BENI.check_input(metric)
    check_choice("noise", noise, NOISE_RULES)
    data = read_dataset(X, metric, backend, XIE_BENI.metrics, sparse=True, work=ONE_PASS)
    return _fuzzy(data, labels, float(fuzziness), centers)


def _is_matrix(labels: Any) -> bool:
    if isinstance(labels, list | tuple):
        return bool(labels) and np.size(labels[0]) > 1
    shape: Any = getattr(labels, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _fuzzy(data: Dataset, memberships: Any, fuzziness: float, given: Any) -> float:
    backend = get_backend("cpu") if data.is_sparse else data.backend
    weights = _read_memberships(backend, memberships, data.n_rows) ** fuzziness
    shape = weights.shape[1], data.n_features
    if given is None:
        centres = _weighted_means(backend, data, weights)
    else:
        centres = read_points(backend, given, "centers").astype(np.float64)
        if centres.shape != shape:
            raise ValueError(
                f"centers has shape {centres.shape}, but the memberships and the columns of X "
                f"call for {shape}."
            )
    if data.is_sparse:
        centres = type(data.X)(centres)
    gap = require_gap(find_gaps(backend, centres))

    def add(block: slice, tiles: Tiles) -> float:
        return sum(float((squares * weights[block, span].T).sum()) for span, squares in tiles)

    return sum(map_tiles(backend, data.X, centres, add)) / data.n_rows / gap


def _read_memberships(backend: Backend, memberships: Any, n_rows: int) -> Array:
    shares = read_points(backend, memberships, "labels").astype(np.float64, copy=False)
    if len(shares) != n_rows:
        raise ValueError(
            f"The memberships have shape {shares.shape}, but there are {n_rows:,} rows; "
            "give (rows, clusters), transposing if need be."
        )
    if shares.min() < 0:
        row, column = divmod(int(shares.argmin()), shares.shape[1])
        raise ValueError(
            f"Row {row} has a membership of {float(shares[row, column]):g} in column {column}, "
            "but none can be negative."
        )
    totals = shares.sum(axis=1)
    row = int(backend.xp.abs(totals - 1).argmax())
    if abs(float(totals[row]) - 1) > _ROUNDING * (1 + 1e-6):
        raise ValueError(
            f"The memberships of row {row} add up to {float(totals[row]):g}, not 1. "
            "Divide each row by its sum."
        )
    return shares


def _weighted_means(backend: Backend, data: Dataset, weights: Array) -> Array:
    masses = weights.sum(axis=0)
    if not masses.all():
        raise UndefinedScoreError(
            f"Column {int(masses.argmin())} of the memberships has no weight, so its cluster has "
            "no centre. Drop that column, or give centers."
        )
    X = data.X
    # Summing about a row keeps the precision wherever the origin is, and equal rows exact.
    if data.is_sparse:
        X, is_full = X.copy(), np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
        origin = X[:1].toarray() * is_full
        X.data -= origin[0, X.indices]
        return origin + (X.T @ weights).T / masses[:, None]
    origin, sums = X[:1].astype(np.float64), backend.xp.zeros((len(masses), X.shape[1]))
    step = max((1 << 21) // X.shape[1], 1)
    for start in range(0, len(X), step):
        sums += weights[start : start + step].T @ (X[start : start + step] - origin)
    return origin + sums / masses[:, None]


XIE_BENI = replace(RAY_TURI, name="xie_beni")
INDICES = [XIE_BENI]
