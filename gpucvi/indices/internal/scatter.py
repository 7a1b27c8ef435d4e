"""Indices of the squared error about the centroids: Calinski-Harabasz and the Gaussian BIC."""

import math
from typing import Any

import numpy as np

from gpucvi.backend.types import BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.data.dataset import Dataset
from gpucvi.data.noise import Noise
from gpucvi.geometry.centroids import Centroids
from gpucvi.geometry.sparse_centroids import measure_from
from gpucvi.indices.base import InternalIndex
from gpucvi.indices.internal.centroids import from_centroids, require_scatter


def calinski_harabasz_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Calinski-Harabasz index, from 0 up: higher is better.

    It is B (n - k) / (W (k - 1)) for n rows in k clusters, where W sums the rows' squared distances
    to their centroid, and B those of each row's centroid to the overall mean (Calinski and
    Harabasz, 1974). Time is linear in the size of `X`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    labels : array-like of shape (n_rows,)
        Negative labels are noise.
    metric : {"euclidean", "cosine", "correlation"}
        "cosine" scales each row to length 1, and then measures Euclidean distances.
    noise : {"exclude", "assign", "cluster"}
        Leave noise out, give it to the nearest cluster, or score it as one more cluster.
    backend : {"auto", "cpu", "cuda"}
        Sparse data is always summed on the CPU.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or W is 0 (where scikit-learn returns 1).

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    return CALINSKI_HARABASZ.score(X, labels, metric, noise, backend)


def bic_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Bayesian information criterion of the partition: lower is better.

    Each cluster is a spherical Gaussian, and all share one variance. For n rows of p columns in k
    clusters with squared error W, it is k (p + 1) ln n - 2 L (Schwarz, 1978), where

        L = sum over clusters of size ln(size / n) - (n p / 2) (ln(2 pi W / (n p)) + 1).

    One cluster has a score too. Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If W is 0.

    Examples
    --------
    >>> round(bic_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 4)
    22.4419
    """
    return BIC.score(X, labels, metric, noise, backend)


def _calinski_harabasz(centroids: Centroids, data: Dataset) -> float:
    require_scatter(centroids)
    n, k = centroids.n_rows, centroids.n_clusters
    return _between(centroids, data) / centroids.within * (n - k) / (k - 1)


def _between(centroids: Centroids, data: Dataset) -> float:
    if centroids.is_sparse:
        mean = type(data.X)(centroids.sizes[None] / data.n_rows) @ centroids.centres
        return float((measure_from(mean)(centroids.centres) * centroids.sizes).sum())
    sizes = centroids.backend.arrays.asarray(centroids.sizes)[:, None]
    offsets = centroids.centres - centroids.centres[:1]
    offsets -= (offsets * sizes).sum(axis=0) / centroids.n_rows
    return float((offsets * offsets * sizes).sum())


def _bic(centroids: Centroids, data: Dataset) -> float:
    require_scatter(centroids)
    n, p, sizes = centroids.n_rows, centroids.n_features, centroids.sizes
    log_variance = math.log(centroids.within) - math.log(n * p)
    likelihood = (sizes * np.log(sizes / n)).sum()
    likelihood -= n * p / 2 * (math.log(2 * math.pi) + log_variance + 1)
    return centroids.n_clusters * (p + 1) * math.log(n) - 2 * likelihood


CALINSKI_HARABASZ = InternalIndex(
    "calinski_harabasz",
    from_centroids(_calinski_harabasz),
    better="higher",
    range="0 to ∞",
    cost="linear in rows",
    misleads="Favours round clusters of like size, as k-means makes them, and grows with the rows.",
    sparse=True,
    work=ONE_PASS,
)
BIC = InternalIndex(
    "bic",
    from_centroids(_bic, one_cluster=True),
    better="lower",
    range="-∞ to ∞",
    cost="linear in rows",
    misleads="Splits clusters that are not round Gaussians of one variance, more so in big data.",
    sparse=True,
    work=ONE_PASS,
)
INDICES = [CALINSKI_HARABASZ, BIC]
