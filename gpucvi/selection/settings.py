"""The settings that are tried when the user gives none."""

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
from gpucvi.cluster.tree_cut import TreeCut
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, name_setting
from gpucvi.geometry.hierarchy import hierarchy

_EVERY_COUNT = 30  # past this, the numbers of clusters tried grow by a tenth at a time
_CHANCE_NOISE = 0.08  # HDBSCAN's small clusters leave out more than this where they are chance


class Setting(NamedTuple):
    """An estimator class and its parameters."""

    kind: type[Clusterer]
    params: dict[str, Any]

    def partition(self, data: Dataset) -> Partition:
        """Cluster a dataset."""
        return self.kind(**self.params).partition(data)

    def record(self, partition: Partition | None = None, reason: str = "") -> Candidate:
        """Name a partition that this setting made, or the reason that it made none."""
        algorithm, labels = self.kind.__name__, partition and partition.labels
        shown = {key: value for key, value in self.params.items() if key != "random_state"}
        return Candidate(name_setting(algorithm, shown), labels, algorithm, self.params, reason)


def graph_neighbors(data: Dataset) -> int:
    """Return the length of the neighbour lists that the pool is built and judged on."""
    return max(min(max(math.isqrt(data.n_rows), 10), 30, data.n_rows // 4), 1)


def default_settings(data: Dataset, seed: int, wanted_counts: Iterable[int] = ()) -> list[Setting]:
    """List the default pool, the algorithms taking turns so that a short run tries them all."""
    if data.n_rows < 3:
        return []
    data.neighbors(max(graph_neighbors(data), 28))  # one search serves every setting
    n_dense = _count_micro_clusters(data)
    extra_counts = (k for k in (n_dense, *wanted_counts) if 1 < k <= data.n_rows)
    counts = sorted({*_cluster_counts(data), *extra_counts})
    smallest = max(5, data.n_rows / max(200, 4 * n_dense))
    min_samples = min(5, max(data.n_rows // 4, 1))
    families = [
        [Setting(KMeans, {"n_clusters": k, "random_state": seed}) for k in counts],
        *(
            [Setting(GraphLinkage, {"n_clusters": k, "n_neighbors": length}) for k in counts]
            for length in _graph_lengths(data)
        ),
        _hdbscan_settings(data, smallest),
        [Setting(TreeCut, {"n_clusters": k, "min_samples": min_samples}) for k in counts],
        [Setting(DensityPeaks, {"n_clusters": k, "density": "neighbors"}) for k in counts],
        _dbscan_settings(data, int(smallest)),
    ]
    return [each for turn in itertools.zip_longest(*families) for each in turn if each]


def _count_micro_clusters(data: Dataset) -> int:
    """Return the number of small, dense groups if they hold nearly all rows, and else 0.

    Hundreds of clusters lie beyond the usual counts and sizes, or between two of the counts.
    """
    if data.n_rows <= 5:
        return 0
    labels, n_clusters = HDBSCAN(min_cluster_size=5, min_samples=5).partition(data)
    return n_clusters if float((labels < 0).mean()) < _CHANCE_NOISE else 0


def _cluster_counts(data: Dataset) -> list[int]:
    """List the numbers of clusters to try."""
    most = int(1.5 * math.sqrt(data.n_rows))
    counts = list(range(2, min(most, _EVERY_COUNT) + 1))
    while counts and (following := round(1.1 * counts[-1])) <= most and following > _EVERY_COUNT:
        counts.append(following)
    return counts


def _dbscan_settings(data: Dataset, smallest: int) -> Iterator[Setting]:
    """Yield DBSCAN at 20 values of eps, from the 30% quantile of the tree's edges to the top."""
    sizes = [size for size in (5, 10) if size < data.n_rows]
    trees = data.run_tasks(lambda size: hierarchy(data, size), sizes)
    for min_samples, tree in zip(sizes, trees, strict=True):
        costs = tree.costs[int((tree.costs == 0).sum()) :]
        if len(costs):
            low, high = (float(data.distances(costs[at])) for at in (int(0.3 * len(costs)), -1))
            shared = {"min_samples": min_samples, "min_cluster_size": smallest}
            for eps in np.geomspace(high, low, 20).tolist():  # on a tie, the first and firmest wins
                yield Setting(DBSCAN, {"eps": eps, **shared})


def _hdbscan_settings(data: Dataset, smallest: float) -> Iterator[Setting]:
    """Yield both kinds of HDBSCAN cut at 8 cluster sizes."""
    for min_samples in (size for size in (5, 10, 3, 20) if size < data.n_rows):
        for size in _cluster_sizes(data, smallest):
            for method in "eom", "leaf":
                params = {"min_cluster_size": size, "min_samples": min_samples}
                yield Setting(HDBSCAN, {**params, "cluster_selection_method": method})


def _cluster_sizes(data: Dataset, smallest: float) -> list[int]:
    smallest = min(smallest, max(data.n_rows // 3, 2))
    sizes = np.geomspace(smallest, max(data.n_rows / 5, smallest), 8)
    return sizes.round().astype(int).tolist()


def _graph_lengths(data: Dataset) -> list[int]:
    return sorted({min(10, graph_neighbors(data)), min(30, max(data.n_rows // 4, 1))}, reverse=True)
