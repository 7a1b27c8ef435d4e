"""Leiden clustering of the graph of shared neighbours."""

from typing import Any

import numpy as np

from gpucvi.backend.types import BackendName
from gpucvi.cluster._leiden import leiden
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import number_clusters
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.validation import check_integer, check_range, make_random
from gpucvi.geometry.neighbor_graph import label_nodes, neighbor_graph


class Leiden(NeighborClusterer):
    """Find the communities of the neighbour graph with the Leiden algorithm.

    An edge joins each row to each of its neighbours, weighted by the share of neighbours that the
    two have in common. The algorithm looks for the partition with the highest modularity, and
    every cluster that it returns is connected in the graph. It suits embeddings and single cells.
    If some row has `n_neighbors` copies or more, equal rows count as one, and stay together.
    A precomputed distance of 0 makes no copy.

    Parameters
    ----------
    resolution : float, default=1.0
        A higher value gives more and smaller clusters; 0 gives the graph's connected components.
    n_neighbors : int, default=15
    n_iterations : int, default=2
        The most times that the algorithm runs, each time from its last result. It stops when an
        iteration changes nothing, and -1 sets no other limit.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}
        Where the neighbours are searched. The communities are found on the host.
    random_state : int, NumPy generator or None, default=0
        Sets the order in which the rows are visited.

    Attributes
    ----------
    labels_, n_clusters_
        No row is noise.
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Notes
    -----
    Let w(i, j) be the edge weights, k(i) their sum for row i, and W their sum over all rows. The
    modularity is the sum of (w(i, j) - resolution · k(i) k(j) / W) / W over all i and j that share
    a cluster.

    The algorithm is that of Traag, Waltman and van Eck (2019), except that refinement takes the
    best merge where theirs draws one of the best. Modularity also divides data that have no
    clusters, and divides large clusters. After the search, time is about linear in the edges.

    Scanpy weighs the edges as UMAP does, so the same resolution can give other clusters there.

    Examples
    --------
    >>> import gpucvi
    >>> gpucvi.Leiden(n_neighbors=2).fit_predict([[0], [1], [2], [10], [11], [12]]).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        resolution: float = 1.0,
        *,
        n_neighbors: int = 15,
        n_iterations: int = 2,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: BackendName = "auto",
        random_state: Any = 0,
    ) -> None:
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.n_iterations = n_iterations
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_range("resolution", self.resolution)
        check_integer("n_neighbors", self.n_neighbors)
        check_integer("n_iterations", self.n_iterations, least=-1)
        if self.n_iterations == 0:
            raise ValueError("n_iterations must be at least 1, or -1 for no limit, not 0.")

    def _partition(self, data: Dataset) -> Partition:
        random = make_random(self.random_state)

        def label(points: Dataset, n_neighbors: int) -> np.ndarray:
            graph, _ = neighbor_graph(points, n_neighbors)
            return leiden(graph, float(self.resolution), int(self.n_iterations), random)

        return number_clusters(data, label_nodes(data, int(self.n_neighbors), label))
