"""The settings that are tried when the user gives none."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucvi.cluster.base import Clusterer
from gpucvi.cluster.dbscan import DBSCAN
from gpucvi.cluster.density_peaks import DensityPeaks
from gpucvi.cluster.hdbscan import HDBSCAN
from gpucvi.cluster.kmeans import KMeans
from gpucvi.cluster.optics import OPTICS
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.hierarchy import hierarchy
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.partitions import Candidate, name_setting

_PEAK_CELLS = 10_000_000  # the longest neighbour lists, in all, that a density is taken over


class Setting(NamedTuple):
    """An estimator class and its parameters."""

    kind: type[Clusterer]
    params: dict[str, Any]

    def partition(self, data: Dataset) -> Partition:
        """Cluster a dataset."""
        return self.kind(**self.params).partition(data)

    def record(self, partition: Partition) -> Candidate:
        """Name a partition that this setting made."""
        algorithm = self.kind.__name__
        shown = {key: value for key, value in self.params.items() if key != "random_state"}
        return Candidate(name_setting(algorithm, shown), partition.labels, algorithm, self.params)


def default_settings(data: Dataset, seed: int) -> list[Setting]:
    """List the default pool. The first setting has the longest neighbour lists, which serve all."""
    if data.n_rows < 3:
        return []
    data.neighbors(max(_peak_neighbors(data)))
    return [
        *kmeans_settings(data, seed),
        *peak_settings(data),
        *dbscan_settings(data),
        *hdbscan_settings(data),
    ]


def kmeans_settings(data: Dataset, seed: int) -> Iterator[Setting]:
    """Yield k-means for every number of clusters."""
    for k in _cluster_counts(data):
        yield Setting(KMeans, {"n_clusters": k, "random_state": seed})


def peak_settings(data: Dataset) -> Iterator[Setting]:
    """Yield density peaks for every number of clusters, under a local and a broad density."""
    for n_neighbors in _peak_neighbors(data):
        for k in _cluster_counts(data):
            params = {"n_clusters": k, "density": "neighbors", "n_neighbors": n_neighbors}
            yield Setting(DensityPeaks, params)


def dbscan_settings(data: Dataset) -> Iterator[Setting]:
    """Yield DBSCAN at 20 values of eps, from the 30% quantile of the tree's edges to the longest."""
    sizes = [size for size in (5, 10) if size < data.n_rows]
    trees = data.backend.arrays.run_tasks(lambda size: hierarchy(data, size), sizes)
    for min_samples, tree in zip(sizes, trees, strict=True):
        costs = tree.costs[int(np.searchsorted(tree.costs, 0, "right")) :]
        if len(costs):
            ends = data.distances(data.xp.asarray(costs[[int(0.3 * len(costs)), -1]])).tolist()
            for eps in np.geomspace(*ends, 20).tolist():
                least = max(5, data.n_rows // 200)
                yield Setting(
                    DBSCAN, {"eps": eps, "min_samples": min_samples, "min_cluster_size": least}
                )


def hdbscan_settings(data: Dataset) -> Iterator[Setting]:
    """Yield both kinds of HDBSCAN cut at 8 cluster sizes."""
    for min_samples in (size for size in (3, 5, 10, 20) if size < data.n_rows):
        for size in _cluster_sizes(data, 8):
            for method in "eom", "leaf":
                params = {"min_cluster_size": size, "min_samples": min_samples}
                yield Setting(HDBSCAN, {**params, "cluster_selection_method": method})


def optics_settings(data: Dataset) -> Iterator[Setting]:
    """Yield OPTICS's steep-area clusters, for several degrees of steepness and cluster sizes."""
    for min_samples in (size for size in (5, 10) if size < data.n_rows):
        for size in _cluster_sizes(data, 8):
            for xi in 0.01, 0.03, 0.1, 0.3:
                yield Setting(
                    OPTICS, {"min_samples": min_samples, "xi": xi, "min_cluster_size": size}
                )


def _cluster_counts(data: Dataset) -> range:
    return range(2, min(50, int(1.5 * math.sqrt(data.n_rows))) + 1)


def _cluster_sizes(data: Dataset, count: int) -> list[int]:
    smallest = min(max(5, data.n_rows / 200), max(data.n_rows // 3, 2))
    sizes = np.geomspace(smallest, max(data.n_rows / 5, smallest), count)
    return sizes.round().astype(int).tolist()


def _peak_neighbors(data: Dataset) -> list[int]:
    broad = max(data.n_rows // 50, 5)
    return [12, broad] if broad * data.n_rows <= _PEAK_CELLS and broad != 12 else [12]
