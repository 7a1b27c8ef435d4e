"""Clustering the graph of shared neighbours."""

import numpy as np

from gpucvi.backend.types import BackendName
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import check_enough_rows, number_clusters
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.validation import check_integer
from gpucvi.geometry.communities import communities
from gpucvi.geometry.neighbor_graph import label_nodes


class GraphLinkage(NeighborClusterer):
    """Merge the communities of the neighbour graph until `n_clusters` are left.

    An edge joins each row to each of its neighbours, weighted by the share of neighbours that the
    two have in common. The groups with the most weight between them, relative to the product of
    their total weights, merge first. Last, rows at a border move to the side that pulls hardest,
    which can empty a tiny cluster. It suits many dimensions, where densities say little.
    If some row has `n_neighbors` copies or more, equal rows count as one, and stay together.
    A precomputed distance of 0 makes no copy.

    Parameters
    ----------
    n_clusters : int, default=2
    n_neighbors : int, default=15
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Attributes
    ----------
    labels_, n_clusters_
        No row is noise.
    neighbors_ : {"exact", "approximate"}
        The search that was used.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_neighbors: int = 15,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: BackendName = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters)
        check_integer("n_neighbors", self.n_neighbors)

    def _partition(self, data: Dataset) -> Partition:
        check_enough_rows(data, "n_clusters", self.n_clusters)
        if self.n_clusters == 1:
            return number_clusters(data, data.xp.zeros(data.n_rows, np.int32))
        return number_clusters(data, label_nodes(data, int(self.n_neighbors), self._cut))

    def _cut(self, points: Dataset, n_neighbors: int) -> np.ndarray:
        return communities(points, n_neighbors).cut(min(int(self.n_clusters), points.n_rows))
