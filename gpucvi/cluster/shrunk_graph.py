"""Many cheap partitions of all rows, from their neighbour graph shrunk to micro-clusters."""

import numpy as np

from gpucvi.backend import Backend, get_backend
from gpucvi.backend.types import Array
from gpucvi.cluster._leiden import coarsen, leiden
from gpucvi.data.dataset import Memo
from gpucvi.data.rows import Rows
from gpucvi.geometry.communities import Communities, link_nodes
from gpucvi.geometry.list_graph import ListGraph, weigh_lists
from gpucvi.geometry.neighbor_graph import Graph

_MARGIN = 256  # Leiden takes merges as given that are this many times stronger than it demands


class ShrunkGraph(Memo):
    """Micro-clusters of the rows, and the graph of shared neighbours between them.

    Partitions are labels of the micro-clusters: int32, on the host, numbered by first row.

    Attributes
    ----------
    groups : array of shape (n_rows,)
        Each row's micro-cluster, on the backend. Equal rows share one.
    n_groups : int
    sizes : ndarray of shape (n_groups,)
        The rows in each micro-cluster.
    graph : Graph
        The weights between micro-clusters. A volume includes the edges within, from both ends.
    """

    def __init__(self, lists: ListGraph) -> None:
        super().__init__()
        self.lists, self.backend = lists, lists.backend
        self.groups, self.n_groups = lists.micro_clusters()
        self.graph = lists.contract(self.groups, self.n_groups)
        self.sizes = self.backend.arrays.to_host(self.backend.xp.bincount(self.groups))

    @property
    def _linkage(self) -> Communities:
        return self.shared("linkage", lambda: link_nodes(self.graph))

    @property
    def strengths(self) -> np.ndarray:
        """The strength of each merge, descending. `strengths[-k]` turns k + 1 clusters into k."""
        return self._linkage.strengths

    @property
    def n_components(self) -> int:
        """The number of connected components. Merges of these have strength 0."""
        return self.n_groups - int(np.count_nonzero(self.strengths))

    def linkage_cut(self, n_clusters: int) -> np.ndarray:
        """Cut the average linkage into `n_clusters`, or into all micro-clusters if that is less.

        With fewer clusters than components, the smallest components join the largest.
        """
        if n_clusters < 1:
            raise ValueError(f"n_clusters must be at least 1, not {n_clusters}.")
        n_components = self.n_components
        count = min(max(int(n_clusters), n_components), self.n_groups)
        labels = _number(self._linkage.cut(count, n_passes=0))
        if n_clusters < n_components:
            ranks = np.argsort(np.argsort(-np.bincount(labels, self.sizes), kind="stable"))
            labels = _number(np.where(ranks < n_clusters, ranks, 0)[labels])
        return labels

    def leiden(self, resolution: float, seed: int = 0, n_iterations: int = 1) -> np.ndarray:
        """Return Leiden's communities, at a resolution of the modularity of all rows.

        A merge raises the modularity if its strength exceeds the resolution over the total volume.
        The search starts after the far stronger merges, so its time follows the number of clusters.
        """
        least = _MARGIN * resolution / float(self.graph.volumes.sum())
        n_nodes = self.n_groups - int(np.count_nonzero(self.strengths > least))
        n_nodes = 1 << (n_nodes - 1).bit_length()  # so that resolutions share their graphs
        nodes, graph = self.shared(("coarse", n_nodes), lambda: self._coarsen(n_nodes))
        return _number(leiden(graph, resolution, n_iterations, np.random.default_rng(seed))[nodes])

    def _coarsen(self, n_nodes: int) -> tuple[np.ndarray, Graph]:
        nodes = self.linkage_cut(n_nodes).view(np.uint32)
        graph = coarsen(self.graph, nodes, nodes, min(n_nodes, self.n_groups))[0]
        used = slice(graph.starts[-1])
        return nodes, graph._replace(
            ends=graph.ends[used].copy(), weights=graph.weights[used].copy()
        )

    def by_row(self, labels: np.ndarray) -> Array:
        """Turn labels of the micro-clusters into labels of the rows, on the backend."""
        return self.backend.arrays.take(self.backend.arrays.asarray(labels), self.groups)

    def refine(self, labels: Array, n_passes: int = 3) -> Array:
        """Move the rows at a border to the side that pulls hardest, as `ListGraph.refine` does."""
        return self.lists.refine(labels, n_passes)


def shrink(
    backend: Backend,
    near: Array,
    costs: Array,
    order: Array | None = None,
    rows: Rows | None = None,
    neighbors: str = "auto",
) -> ShrunkGraph:
    """Shrink the (n, k) neighbour lists of all rows to a graph of micro-clusters.

    The arguments are those of `weigh_lists`.
    """
    return ShrunkGraph(weigh_lists(backend, near, costs, order, rows, neighbors))


def _number(labels: np.ndarray) -> np.ndarray:
    return get_backend("cpu").tables.renumber(labels)[0]
