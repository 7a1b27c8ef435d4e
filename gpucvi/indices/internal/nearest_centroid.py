"""Indices that measure each row against other centres than its own.

They are the simplified silhouette, Wemmert-Gançarski and the dual-center index.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import BackendName
from gpucvi.backend.work import CENTRES
from gpucvi.data.dataset import Dataset
from gpucvi.data.noise import Noise
from gpucvi.geometry.centre_tiles import Tiles, map_tiles, own_entries
from gpucvi.geometry.centroids import Centroids
from gpucvi.indices.base import Batch, InternalIndex, Score, contrast
from gpucvi.indices.internal.centroids import from_centroids, summarise_scorable


def simplified_silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the silhouette with centroids in place of clusters, from -1 to 1: higher is better.

    It is the mean of (o - e) / max(o, e), where e is a row's distance to its own centroid and o to
    the nearest other (Hruschka and others, 2004). A row scores 0 if it is alone in its cluster, or
    both distances are 0. Time grows as rows times clusters. Parameters are as for
    `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row.

    Examples
    --------
    >>> round(simplified_silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 4)
    0.899
    """
    return SIMPLIFIED_SILHOUETTE.score(X, labels, metric, noise, backend)


def wemmert_gancarski_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Wemmert-Gançarski index, from 0 to 1: higher is better.

    With e a row's distance to its own centroid and o to the nearest other, a cluster scores 1 less
    its mean of e / o, but at least 0. The index is the mean of these, weighted by size. Time grows
    as rows times clusters. Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or e and o are both 0 for a row.

    Examples
    --------
    >>> round(wemmert_gancarski_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 4)
    0.899
    """
    return WEMMERT_GANCARSKI.score(X, labels, metric, noise, backend)


def dual_center_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the dual-center index, from 0 up: lower is better.

    A cluster's dual centre lies halfway from its centroid to the closest other one; of equals, that
    of the cluster that appears first. The index is the squared error about the centroids, over the
    squared error when each row goes to its nearest dual centre. Time grows as rows times clusters.
    Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or every row lies on a dual centre.

    Examples
    --------
    >>> round(dual_center_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 4)
    0.0385
    """
    return DUAL_CENTER.score(X, labels, metric, noise, backend)


class _Rivalry(NamedTuple):
    """What one pass over rows and centroids gives."""

    silhouette: float
    margin: float  # Wemmert and Gançarski's
    n_torn: int  # rows that lie on their own centroid and on another


def _compare(centroids: Centroids) -> _Rivalry:
    backend, labels, n = centroids.backend, centroids.labels, centroids.n_rows
    xp, has_company = backend.xp, backend.arrays.asarray(centroids.sizes > 1)
    ratios = xp.empty((n, 1))

    def scan(block: slice, tiles: Tiles) -> tuple[float, int]:
        own, other = xp.empty(block.stop - block.start), xp.full(block.stop - block.start, np.inf)
        for span, squares in tiles:
            entries = own_entries(xp, span, labels[block])
            own[entries[1]] = squares[entries]
            squares[entries] = np.inf
            other = xp.minimum(other, squares.min(axis=0))
        own, other = xp.sqrt(own), xp.sqrt(other)
        torn = own + other == 0
        # A ratio of n already takes its cluster's score to 0, so none need be infinite.
        ratios[block, 0] = own / (xp.maximum(other, own / n) + torn)
        widths = contrast(other, own, xp) * has_company.take(labels[block])
        return float(widths.sum()), int(xp.count_nonzero(torn))

    widths, torn = zip(*map_tiles(backend, centroids.X, centroids.centres, scan), strict=True)
    sums = backend.centres.sums(ratios, None, labels, xp.zeros((centroids.n_clusters, 1)))
    margins = np.maximum(centroids.sizes - backend.arrays.to_host(sums[:, 0]), 0)
    return _Rivalry(sum(widths) / n, float(margins.sum()) / n, sum(torn))


def _from_rivalry(read: Callable[[_Rivalry], float]) -> Callable[[Batch], list[Score]]:
    def rivalry(batch: Batch, number: int) -> _Rivalry:
        return batch.shared(("rivals", number), lambda: _compare(summarise_scorable(batch, number)))

    return lambda batch: batch.each(lambda number: read(rivalry(batch, number)))


def _wemmert_gancarski(rivalry: _Rivalry) -> float:
    if rivalry.n_torn:
        raise UndefinedScoreError(
            f"{rivalry.n_torn:,} row(s) lie on their own centroid and on another, so the ratio of "
            "the two distances is 0 / 0. Merge the clusters that have the same centre."
        )
    return rivalry.margin


def _dual_center(centroids: Centroids, data: Dataset) -> float:
    backend, centres = centroids.backend, centroids.centres
    duals = (centres + centres[backend.arrays.asarray(centroids.gaps.nearest)]) / 2

    def add_least(block: slice, tiles: Tiles) -> float:
        least = backend.xp.full(block.stop - block.start, np.inf)
        for _, squares in tiles:
            least = backend.xp.minimum(least, squares.min(axis=0))
        return float(least.sum())

    error = sum(map_tiles(backend, centroids.X, duals, add_least))
    if error == 0:
        raise UndefinedScoreError(
            "Every row lies on a dual centre, and this index divides by the squared error about "
            "those. Merge the clusters that have the same centre."
        )
    return centroids.within / error


SIMPLIFIED_SILHOUETTE = InternalIndex(
    "simplified_silhouette",
    _from_rivalry(lambda rivalry: rivalry.silhouette),
    better="higher",
    range="-1 to 1",
    cost="rows × clusters",
    misleads="Sees only centroids, so it punishes long or nested clusters and rewards tiny ones.",
    sparse=True,
    work=CENTRES,
)
WEMMERT_GANCARSKI = InternalIndex(
    "wemmert_gancarski",
    _from_rivalry(_wemmert_gancarski),
    better="higher",
    range="0 to 1",
    cost="rows × clusters",
    misleads="Favours round clusters, and approaches 1 as clusters shrink to single rows.",
    sparse=True,
    work=CENTRES,
)
DUAL_CENTER = InternalIndex(
    "dual_center",
    from_centroids(_dual_center),
    better="lower",
    range="0 to ∞",
    cost="rows × clusters",
    misleads="Favours round clusters, and rewards merging near ones when others lie far away.",
    sparse=True,
    work=CENTRES,
)
INDICES = [SIMPLIFIED_SILHOUETTE, WEMMERT_GANCARSKI, DUAL_CENTER]
