"""S_Dbw: the scatter within clusters, plus the density between them."""

import math
import threading
from itertools import combinations
from typing import Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import CENTRES
from gpucvi.data.dataset import Dataset
from gpucvi.data.noise import Noise
from gpucvi.geometry.centre_tiles import Tiles, announce_tiles, map_tiles, split_centres
from gpucvi.geometry.centroids import Centroids, summarise_whole
from gpucvi.geometry.sparse_centroids import SparseCentroids
from gpucvi.indices.base import InternalIndex
from gpucvi.indices.internal.centroids import from_centroids

_VALUES = 1 << 20  # squared deviations held at a time


def s_dbw_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute S_Dbw, from 0 up: lower is better.

    Let v be the length of a set's vector of column variances, and r = sqrt(sum of the clusters' v)
    / k. For a pair of clusters, N(point) counts their rows that are closer to the point than r. The
    index is the mean over clusters of v / v(X), plus the mean over pairs of N(midpoint of the
    centroids) / max(N(centroid), N(other centroid)) (Halkidi and Vazirgiannis, 2001).

    A pair with no row near either centroid adds 0. R's clusterCrit sums over the pairs where this
    takes their mean. Time grows as rows times clusters. Parameters are as for
    `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If there is one cluster, or one for each row, or all rows are equal.

    Examples
    --------
    >>> round(s_dbw_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 4)
    0.0385
    """
    return S_DBW.score(X, labels, metric, noise, backend)


def _s_dbw(centroids: Centroids, data: Dataset) -> float:
    whole = data.shared("variance norm", lambda: _variance_norms(summarise_whole(data))[0])
    if whole == 0:
        raise UndefinedScoreError(
            "All rows are equal, so there is no variance to compare the clusters' with."
        )
    k, spread = centroids.n_clusters, _variance_norms(centroids).sum()
    density = _sum_densities(centroids, float(spread) / k**2) if spread else 0
    return spread / k / whole + density / math.comb(k, 2)


def _variance_norms(centroids: Centroids) -> np.ndarray:
    """Return the length of each cluster's vector of column variances."""
    backend, centres = centroids.backend, centroids.centres
    X, labels = centroids.X, centroids.labels
    if centroids.is_sparse:
        return SparseCentroids(X, labels, centroids.sizes).variance_norms()
    zeros, sums = backend.xp.zeros(centres.shape), backend.xp.zeros(centres.shape)
    step = max(_VALUES // X.shape[1], 2 * len(centres))
    for start in range(0, len(X), step):
        own = labels[start : start + step]
        sides = centres.take(own, axis=0)
        sides -= X[start : start + step]
        sides *= sides
        sums += backend.centres.sums(sides, None, own, zeros)[:, :-2]
    variances = backend.arrays.to_host(sums) / centroids.sizes[:, None]
    unit = variances.max() or 1.0  # fourth powers of the data could overflow
    return unit * np.linalg.norm(variances / unit, axis=1)


def _sum_densities(centroids: Centroids, squared_radius: float) -> float:
    """Sum the density ratios of all pairs, holding the counts of only two spans of clusters."""
    xp, spans = centroids.backend.xp, split_centres(centroids.n_clusters)
    if len(spans) > 1:
        announce_tiles(centroids.backend, centroids.X, centroids.n_clusters)
    counter = _Counter(centroids, squared_radius)
    at_home, total = xp.empty(centroids.n_clusters, np.int32), 0.0

    def add_ratios(one: slice, other: slice, forth: Array, back: Array) -> Array:
        peaks = xp.maximum(at_home[one, None] + back[0].T, at_home[other] + forth[0])
        return (forth[1] + back[1].T) * (peaks > 0) / xp.maximum(peaks, 1)

    for span in spans:
        counts, diagonal = counter.count(span, span), xp.arange(span.stop - span.start)
        at_home[span] = counts[0, diagonal, diagonal]
        counts[1, diagonal, diagonal] = 0
        total += float(add_ratios(span, span, counts, counts).sum()) / 2
    for one, other in combinations(spans, 2):
        forth, back = counter.count(one, other), counter.count(other, one)
        total += float(add_ratios(one, other, forth, back).sum())
    return total


class _Counter:
    """Counts the rows of some clusters that lie near centroids and near midpoints."""

    def __init__(self, centroids: Centroids, squared_radius: float) -> None:
        self._centroids, self._squared_radius = centroids, squared_radius
        self._own = centroids.backend.xp.empty(centroids.n_rows)  # squared, to the own centroid

    def count(self, home: slice, away: slice) -> Array:
        """Return (2, home, away) counts: near the away centroid, and near the midpoint.

        A span must be counted against itself before any other.
        """
        centroids, limit = self._centroids, self._squared_radius
        backend, xp, centres = centroids.backend, centroids.backend.xp, centroids.centres
        rows = xp.flatnonzero((centroids.labels >= home.start) & (centroids.labels < home.stop))
        X = centroids.X if len(rows) == centroids.n_rows else centroids.X[rows]
        labels = centroids.labels[rows] - home.start
        gaps = map_tiles(backend, centres[home], centres[away], lambda _, tiles: next(tiles)[1])
        # Apollonius: the square to a midpoint is half those to the ends, less a quarter of theirs.
        reach = xp.concatenate(gaps, axis=1) / 2 + 2 * limit
        counts, lock = xp.zeros((2, *reach.shape[::-1]), np.int32), threading.Lock()

        def scan(block: slice, tiles: Tiles) -> None:
            (_, squares), own = next(tiles), labels[block]
            if home == away:
                self._own[rows[block]] = squares[own, xp.arange(len(own))]
            near_centroid = squares < limit
            squares += self._own[rows[block]]
            for kind, near in enumerate((near_centroid, squares < reach.take(own, axis=1))):
                found = xp.flatnonzero(near)
                cells = own[found % len(own)] * len(reach) + found // len(own)
                with lock:
                    xp.add.at(counts[kind].reshape(-1), cells, np.int32(1))

        map_tiles(backend, X, centres[away], scan)
        return counts


S_DBW = InternalIndex(
    "s_dbw",
    from_centroids(_s_dbw),
    better="lower",
    range="0 to ∞",
    cost="rows × clusters",
    misleads="In many columns no row is near a centroid, and it just falls with more clusters.",
    sparse=True,
    work=CENTRES,
)
INDICES = [S_DBW]
