"""The settings that are tried in each view."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucvi.cluster.base import Clusterer
from gpucvi.cluster.dbscan import DBSCAN
from gpucvi.cluster.density_peaks import DensityPeaks
from gpucvi.cluster.graph_linkage import GraphLinkage
from gpucvi.cluster.hdbscan import HDBSCAN
from gpucvi.cluster.kmeans import KMeans
from gpucvi.cluster.leiden import Leiden
from gpucvi.cluster.mixture import GaussianMixture
from gpucvi.cluster.tree_cut import TreeCut
from gpucvi.cluster.ward import Ward
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, name_setting
from gpucvi.geometry.communities import communities
from gpucvi.geometry.hierarchy import hierarchy

_RESOLUTIONS = 0.03, 0.07, 0.15, 0.25, 0.4, 0.6, 1.0, 1.6, 2.5, 4.0, 7.0, 12.0, 24.0
_KMEANS_WORK = 3200  # centres x columns; beyond it, k-means is left to the projected views
_UNSHOWN = "random_state", "n_iterations", "n_axes", "max_leaves", "shrinkage", "max_iter"


class Setting(NamedTuple):
    """An estimator class and its parameters."""

    kind: type[Clusterer]
    params: dict[str, Any]

    def partition(self, data: Dataset) -> Partition:
        """Cluster a dataset."""
        return self.kind(**self.params).partition(data)

    def reseeded(self, seed: int) -> "Setting":
        """Return this setting with another seed, if it has one."""
        seeds = {"random_state": seed} if "random_state" in self.params else {}
        return self._replace(params=self.params | seeds)

    def bic_gain(self, data: Dataset) -> float:
        """Return a mixture's lead in BIC over a single Gaussian, for each row; else NaN."""
        if self.kind is not GaussianMixture:
            return math.nan
        single = GaussianMixture(**self.params).set_params(n_clusters=1, covariance_type="tied")
        return (single.bic(data) - GaussianMixture(**self.params).bic(data)) / data.n_rows

    def record(self, partition: Partition | None, suffix: str) -> Candidate:
        """Name what this setting made; `suffix` tells the views apart."""
        algorithm, labels = self.kind.__name__, partition and partition.labels
        shown = {key: value for key, value in self.params.items() if key not in _UNSHOWN}
        return Candidate(name_setting(algorithm, shown) + suffix, labels, algorithm, self.params)


def graph_neighbors(data: Dataset) -> int:
    """Return the length of the neighbour lists that the pool is built and judged on."""
    return max(min(max(math.isqrt(data.n_rows), 10), 30, data.n_rows // 4), 1)


def core_rank(data: Dataset) -> int:
    """Return the `min_samples` of the spanning tree that most settings and figures share."""
    return min(5, max(data.n_rows // 4, 1))


def default_settings(data: Dataset, seed: int, wanted_counts: Iterable[int] = ()) -> list[Setting]:
    """List one view's settings, the algorithms taking turns so that a short run tries them all."""
    n = data.n_rows
    if n < 3:
        return []
    data.neighbors(max(graph_neighbors(data), 28))  # one search serves every setting
    wanted = set(wanted_counts)
    likely = {k for k in (*_likely_counts(data), *wanted) if 1 < k <= n}
    short, long = min(10, graph_neighbors(data)), graph_neighbors(data)
    # The graph's cuts cost little, so they are tried at many more counts than the rest.
    many = sorted(
        {*cluster_counts(min(max(n // 12, math.isqrt(2 * n)), n // 2, 300), 1.25), *likely}
    )
    some = sorted({*cluster_counts(min(math.isqrt(2 * n), n // 2), 1.5), *likely})
    few = [k for k in some if k <= 6 or k in wanted or (k in likely and k <= min(n / 15, 30))]
    smallest = max(5, n / max(200, 4 * max(likely, default=0)))
    seeded = {"random_state": seed}
    mixture = {"n_axes": min(12, max(n // 15, 2)), "shrinkage": 3, "max_iter": 30, **seeded}
    leiden = {"n_neighbors": min(15, long), "n_iterations": 1, **seeded}

    def by_count(kind: type[Clusterer], counts: Iterable[int], **params: Any) -> list[Setting]:
        return [Setting(kind, {"n_clusters": k, **params}) for k in counts]

    affordable = (k for k in some if k * data.n_features <= _KMEANS_WORK or k in wanted or k == 2)
    families = [
        by_count(KMeans, affordable, **seeded),
        by_count(GraphLinkage, many, n_neighbors=long),
        by_count(GraphLinkage, some if short < long else (), n_neighbors=short),
        [Setting(Leiden, {"resolution": each, **leiden}) for each in _RESOLUTIONS],
        _hdbscan_settings(data, smallest),
        by_count(Ward, some, n_axes=48, max_leaves=max([1500, *some])),
        by_count(GaussianMixture, few, covariance_type="tied", **mixture),
        by_count(GaussianMixture, few, covariance_type="full", **mixture),
        by_count(TreeCut, some, min_samples=core_rank(data)),
        by_count(DensityPeaks, some, density="neighbors"),
        _dbscan_settings(data, int(smallest)),
    ]
    return [each for turn in itertools.zip_longest(*families) for each in turn if each]


def cluster_counts(most: int, growth: float) -> list[int]:
    """List every number of clusters from 2, and from about 10 in steps of a factor."""
    counts, last_step = [1], 8 if growth > 1.3 else 10
    while (k := counts[-1] + 1 if counts[-1] < last_step else round(growth * counts[-1])) <= most:
        counts.append(k)
    return counts[1:]


def counts_at_drops(strengths: np.ndarray, most: int, count: int) -> list[int]:
    """Return the numbers of clusters, up to `most`, at which a linkage's strengths drop most."""
    strengths = strengths[::-1][:most]  # the last merge first
    if not strengths.any():
        return []
    logs = np.log(strengths + 0.5 * strengths[strengths > 0].min())
    steps = np.diff(logs) * np.sqrt(np.arange(2, len(logs) + 1))
    return (np.argsort(-steps, kind="stable")[:count] + 2).tolist()


def _likely_counts(data: Dataset) -> Iterator[int]:
    """Yield numbers of clusters that the data itself suggests, however many those are.

    They are where the graph's linkage weakens most, and what HDBSCAN finds.
    """
    n = data.n_rows
    for length in {graph_neighbors(data), min(10, graph_neighbors(data))}:
        yield from counts_at_drops(communities(data, length).strengths, n // 4, 2)
    for size in (size for size in (5, 15) if size < n):
        yield HDBSCAN(min_cluster_size=size, min_samples=core_rank(data)).partition(data).n_clusters


def _dbscan_settings(data: Dataset, smallest: int) -> Iterator[Setting]:
    """Yield DBSCAN at 10 values of eps, from the 30% quantile of the tree's edges to the top."""
    costs = hierarchy(data, core_rank(data)).costs
    if len(costs := costs[int((costs == 0).sum()) :]):
        low, high = (float(data.distances(costs[at])) for at in (int(0.3 * len(costs)), -1))
        shared = {
            "min_samples": core_rank(data),
            "min_cluster_size": min(smallest, data.n_rows // 3),
        }
        for eps in np.geomspace(high, low, 10).tolist():
            yield Setting(DBSCAN, {"eps": eps, **shared})


def _hdbscan_settings(data: Dataset, smallest: float) -> Iterator[Setting]:
    """Yield both kinds of HDBSCAN cut at 6 cluster sizes."""
    smallest = min(smallest, max(data.n_rows // 3, 2))
    sizes = np.unique(np.geomspace(smallest, max(data.n_rows / 6, smallest), 6).round().astype(int))
    for min_samples in (
        rank for rank in dict.fromkeys([core_rank(data), 2]) if 2 * rank < data.n_rows
    ):
        for size, method in itertools.product(sizes.tolist(), ("eom", "leaf")):
            params = {"min_cluster_size": size, "min_samples": min_samples}
            yield Setting(HDBSCAN, {**params, "cluster_selection_method": method})
