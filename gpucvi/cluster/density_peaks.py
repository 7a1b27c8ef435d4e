"""Clustering by density peaks (Rodriguez and Laio, 2014)."""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.errors import TooFewRowsError
from gpucvi.backend.types import Array, BackendName, Rule
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import check_enough_rows, number_clusters
from gpucvi.data.dataset import EUCLIDEAN_SEARCH_METRICS, Dataset
from gpucvi.data.distinct import collapse
from gpucvi.data.labels import Partition
from gpucvi.data.radii import reduced_radius
from gpucvi.data.validation import check_choice, check_integer, check_positive
from gpucvi.geometry.peaks import as_parents, nearest_denser, neighbor_density

_PEAKS = 64  # centres ranked at once; one pass over the forest serves any number up to this
_CUTOFF_SHARE, _CUTOFF_ROWS, _CUTOFF_PROBES = 0.02, 100, 2048
_GAUSSIAN_REACH = 37.0  # exp(-37) is below float64's rounding of 1


class _Forest(NamedTuple):
    """Each position's density, nearest denser position and distance to it."""

    density: Array
    parents: Array
    distances: Array
    cutoff: float | None


class _Peaks(NamedTuple):
    """The best centres, best first, and the clusters that they make together."""

    centres: Array  # positions
    scores: np.ndarray
    above: Array  # for each centre, the cluster that it joins when it is no centre
    labels: Array  # by row


class DensityPeaks(NeighborClusterer):
    """Take dense rows far from any denser row as centres; the rest follow their nearest denser row.

    Parameters
    ----------
    n_clusters : int, optional
        How many centres to take, by density times distance. By default, the number from 2 to 63
        after which that product falls by the largest factor, up to half the distinct rows.
    density : {"gaussian", "cutoff", "neighbors"}, default="gaussian"
        The sum of exp(-(d / cutoff)²) over the other rows; the number of other rows nearer than
        `cutoff`; or CVIBI's density over `n_neighbors`, which is the fastest. Under the cosine
        and correlation metrics the Gaussian weight is exp(-d / cutoff). Under haversine it takes
        the chords of d and of the cutoff.
    cutoff : float, optional
        By default the radius in which the median row has 2% of the distinct rows, at most 100.
    n_neighbors : int, default=12
    metric : {"euclidean", "cosine", "correlation", "haversine"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Attributes
    ----------
    labels_, n_clusters_
        No row is noise.
    center_indices_ : array of shape (n_clusters,)
        The row at the centre of each cluster.
    density_, distance_ : arrays of shape (n_rows,)
        The decision graph. The densest row takes the largest distance of any other.
    cutoff_ : float or None
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Notes
    -----
    The default number of clusters suits groups that lie clearly apart. Otherwise, look at
    `plot_decision_graph` and set `n_clusters`, or let `select` choose.
    """

    metrics = EUCLIDEAN_SEARCH_METRICS

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        density: str = "gaussian",
        cutoff: float | None = None,
        n_neighbors: int = 12,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: BackendName = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.density = density
        self.cutoff = cutoff
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend

    def _check_parameters(self) -> None:
        check_choice("density", self.density, ("gaussian", "cutoff", "neighbors"))
        check_integer("n_neighbors", self.n_neighbors)
        if self.n_clusters is not None:
            check_integer("n_clusters", self.n_clusters)
        if self.cutoff is not None:
            check_positive("cutoff", self.cutoff)

    def _partition(self, data: Dataset) -> Partition:
        peaks, k = self._choose_peaks(data)
        numbers = data.xp.arange(len(peaks.centres), dtype=data.xp.int32)
        merged = data.backend.forests.find_roots(data.xp.where(numbers < k, numbers, peaks.above))
        return number_clusters(data, data.backend.arrays.take(merged, peaks.labels))

    def _fit(self, data: Dataset) -> Partition:
        found, forest, (peaks, k) = (
            self._partition(data),
            self._forest(data),
            self._choose_peaks(data),
        )
        centres = data.rows[peaks.centres[:k]]
        self.center_indices_ = data.export(centres[data.xp.argsort(found.labels[centres])])
        self.density_ = data.export(data.by_row(forest.density))
        self.distance_ = data.export(data.by_row(forest.distances))
        self.cutoff_ = forest.cutoff
        return self._remember(data, found)

    @property
    def _key(self) -> tuple[object, ...]:
        return (
            "peaks",
            self.density,
            self.n_neighbors if self.density == "neighbors" else self.cutoff,
        )

    def _choose_peaks(self, data: Dataset) -> tuple[_Peaks, int]:
        check_enough_rows(data, "n_clusters", self.n_clusters or 1)
        count = max(_PEAKS, 1 << (int(self.n_clusters or 1) - 1).bit_length())
        peaks = data.shared((*self._key, count), lambda: _rank(data, self._forest(data), count))
        if self.n_clusters is None:
            n_distinct = int(data.xp.count_nonzero(self._forest(data).distances))
            return peaks, _count_centres(peaks.scores, n_distinct)
        if self.n_clusters > len(peaks.centres):
            raise TooFewRowsError(
                f"n_clusters={self.n_clusters}, but X has only {len(peaks.centres)} distinct rows. "
                "Lower n_clusters."
            )
        return peaks, self.n_clusters

    def _forest(self, data: Dataset) -> _Forest:
        def grow() -> _Forest:
            density, cutoff = self._density(data)
            denser = nearest_denser(data, density, data.known_neighbors or data.neighbors(1))
            distances = data.distances(data.xp.where(denser.positions < 0, 0.0, denser.costs))
            distances[denser.positions < 0] = distances.max()
            distances = self._separation(distances, cutoff)
            return _Forest(density, as_parents(data, denser), distances, cutoff)

        return data.shared(self._key, grow)

    def _separation(self, distances: Array, cutoff: float | None) -> Array:
        """Return the distances to denser rows as peaks are ranked by them; a subclass's hook."""
        return distances

    def _density(self, data: Dataset) -> tuple[Array, float | None]:
        """Return each position's density, and the cutoff; a subclass's hook."""
        if self.density == "neighbors":
            return _neighbor_density(data, min(self.n_neighbors, max(data.n_rows - 1, 1))), None
        cutoff = self.cutoff or _usual_cutoff(data)
        if self.density == "cutoff":
            return _sum_within(data, reduced_radius(data, cutoff, inclusive=False)), cutoff
        reduced = data.reduce(cutoff)
        return _sum_within(data, _GAUSSIAN_REACH * reduced, reduced), cutoff


def _count_centres(scores: np.ndarray, n_distinct: int) -> int:
    """Return the number of centres after which the ranked scores fall by the largest factor.

    Only the better half of the distinct rows take part. The scores of the rest run down to those of
    the closest pairs and the most isolated rows, which are near 0, so that their ratios are huge.
    """
    scores = scores[1 : max(n_distinct // 2, 2) + 1]  # the densest row is always a centre
    scores = scores[scores > 0]
    drops = scores[:-1] / scores[1:]
    return 2 + int(drops.argmax()) if len(drops) else 1 + len(scores)


def _sum_within(data: Dataset, radius: float, width: float | None = None) -> Array:
    """Do as the index does, but once for all copies of a row where most rows are copies."""
    distinct = collapse(data, 4)
    if distinct is None or 2 * distinct.points.n_rows > data.n_rows:
        return data.index.sum_within(radius, width)
    points = distinct.points
    counts = points.by_position(distinct.counts).astype(np.float64)
    sums = points.index.sum_within(radius, width, counts) + (counts - 1)
    return data.by_position(points.by_row(sums)[distinct.point_of])


def _neighbor_density(data: Dataset, k: int) -> Array:
    distinct = collapse(data, k)
    if distinct is None:
        return neighbor_density(data, data.neighbors(k))
    points = distinct.points
    density = neighbor_density(points, points.neighbors(k), points.by_position(distinct.counts))
    return data.by_position(points.by_row(density)[distinct.point_of])


def _usual_cutoff(data: Dataset) -> float:
    """Return the median distance to the k-th nearest distinct row, over evenly spaced rows."""
    distinct = collapse(data, 4)
    points = distinct.points if distinct else data
    if points.n_rows == 1:
        return 1.0  # any value gives the same answer
    k = min(max(round(_CUTOFF_SHARE * points.n_rows), 1), _CUTOFF_ROWS)
    probes = data.xp.sort(points.positions[:: -(-points.n_rows // _CUTOFF_PROBES)])
    return float(data.xp.median(points.distances(points.index.search(k, Rule(), probes).costs[-1])))


def _rank(data: Dataset, forest: _Forest, count: int) -> _Peaks:
    """Take up to `count` centres by (density times distance descending, row), the root first."""
    xp, to_host = data.xp, data.backend.arrays.to_host
    with np.errstate(invalid="ignore"):
        scores = xp.where(forest.distances > 0, forest.density * forest.distances, -1.0)
    scores[forest.parents == xp.arange(data.n_rows)] = xp.inf
    place = max(data.n_rows - count, 0)
    best = xp.flatnonzero(scores >= max(float(xp.partition(scores, place)[place]), 0.0))
    order = np.lexsort([to_host(data.rows[best]), -to_host(scores[best])])[:count]
    centres = best[xp.asarray(order)]

    parents, numbers = forest.parents.copy(), xp.empty(data.n_rows, xp.int32)
    parents[centres], numbers[centres] = centres, xp.arange(len(centres))
    labels = data.backend.arrays.take(numbers, data.backend.forests.find_roots(parents))
    above = labels[forest.parents[centres]]
    return _Peaks(centres, to_host(scores[centres]), above, data.by_row(labels))
