"""Indices that set scatter against distances between centroids: Davies-Bouldin, Ray-Turi, PBM."""

import math
from typing import Any

from gpucvi.backend.types import BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.data.dataset import Dataset
from gpucvi.data.noise import Noise
from gpucvi.geometry.centre_tiles import Tiles, map_tiles
from gpucvi.geometry.centroids import Centroids, summarise_whole
from gpucvi.indices.base import InternalIndex
from gpucvi.indices.internal.centroids import from_centroids, require_gap, require_scatter


def davies_bouldin_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Davies-Bouldin index, from 0 up: lower is better.

    With s a cluster's mean distance to its centroid, two clusters are as alike as (s + s') over the
    distance between their centroids. The index is the mean, over clusters, of the likeness to the
    most alike (Davies and Bouldin, 1979). Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or two centroids coincide. scikit-learn takes
        such a pair to be perfectly separated.

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    return DAVIES_BOULDIN.score(X, labels, metric, noise, backend)


def ray_turi_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Ray-Turi index, from 0 up: lower is better.

    It is the rows' mean squared distance to their centroid, over the smallest squared distance
    between two centroids (Ray and Turi, 1999). Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or two centroids coincide.

    Examples
    --------
    >>> ray_turi_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.01
    """
    return RAY_TURI.score(X, labels, metric, noise, backend)


def pbm_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the PBM index, from 0 up: higher is better.

    It is (D T / (k E))², where D is the largest distance between two of the k centroids, and T and
    E sum the rows' distances to the overall mean and to their own centroid (Pakhira, Bandyopadhyay
    and Maulik, 2004). Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or E is 0.

    Examples
    --------
    >>> pbm_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    625.0
    """
    return PBM.score(X, labels, metric, noise, backend)


def _davies_bouldin(centroids: Centroids, data: Dataset) -> float:
    backend, k, xp = centroids.backend, centroids.n_clusters, centroids.backend.xp
    # With the widest clusters first, each tile's first scatter is a close bound on its others.
    means = centroids.distance_sums / centroids.sizes
    order = (-means).argsort(kind="stable")
    scatter = backend.arrays.asarray(means[order])
    centres = centroids.centres[backend.arrays.asarray(order)]

    def add_worst(block: slice, tiles: Tiles) -> float:
        own, worst = scatter[block], xp.zeros(block.stop - block.start)
        for span, squares in tiles:
            closest = squares.min(axis=0)
            if not closest.all():
                return math.nan
            rising = xp.flatnonzero((scatter[span.start] + own) / xp.sqrt(closest) > worst)
            if len(rising):
                likeness = scatter[span, None] + own[rising]
                likeness /= xp.sqrt(squares.take(rising, axis=1))
                worst[rising] = xp.maximum(worst[rising], likeness.max(axis=0))
        return float(worst.sum())

    total = sum(map_tiles(backend, centres, centres, add_worst, skip=xp.arange(k)))
    if math.isnan(total):
        require_gap(centroids.gaps)
    return total / k


def _ray_turi(centroids: Centroids, data: Dataset) -> float:
    return centroids.within / centroids.n_rows / require_gap(centroids.gaps)


def _pbm(centroids: Centroids, data: Dataset) -> float:
    require_scatter(centroids)
    gain = float(summarise_whole(data).distance_sums[0] / centroids.distance_sums.sum())
    return centroids.gaps.widest * gain * gain / centroids.n_clusters**2


DAVIES_BOULDIN = InternalIndex(
    "davies_bouldin",
    from_centroids(_davies_bouldin),
    better="lower",
    range="0 to ∞",
    cost="linear in rows, quadratic in clusters",
    misleads="Rewards an outlier as a cluster of its own, and punishes long or nested clusters.",
    sparse=True,
    work=ONE_PASS,
)
RAY_TURI = InternalIndex(
    "ray_turi",
    from_centroids(_ray_turi),
    better="lower",
    range="0 to ∞",
    cost="linear in rows, quadratic in clusters",
    misleads="The two closest centroids decide it, so it prefers few, distant clusters.",
    sparse=True,
    work=ONE_PASS,
)
PBM = InternalIndex(
    "pbm",
    from_centroids(_pbm),
    better="higher",
    range="0 to ∞",
    cost="linear in rows, quadratic in clusters",
    misleads="One distant outlier as a cluster inflates it, and it depends on the units.",
    sparse=True,
    work=ONE_PASS,
)
INDICES = [DAVIES_BOULDIN, RAY_TURI, PBM]
