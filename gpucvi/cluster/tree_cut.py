"""Clustering by cutting the spanning tree into parts that are not too small."""

import math

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi.backend.types import Array, BackendName
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import check_enough_rows, number_clusters
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.validation import check_integer, check_range
from gpucvi.geometry.hierarchy import sorted_edges
from gpucvi.geometry.spanning import spanning_tree


class TreeCut(NeighborClusterer):
    """Cut the longest edges of HDBSCAN's spanning tree that leave enough rows on both sides.

    Outliers stay with the cluster that the tree ties them to. The idea is that of Gagolewski's
    Lumbermark. If too few edges qualify, there are fewer clusters.

    Parameters
    ----------
    n_clusters : int, default=2
    min_samples : int, default=5
        The rank of the neighbour that gives a row's core distance, the row itself being first.
    min_share : float, default=0.25
        The least size of a cluster, as a share of the mean size.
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
        min_samples: int = 5,
        min_share: float = 0.25,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: BackendName = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.min_share = min_share
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters)
        check_integer("min_samples", self.min_samples)
        check_range("min_share", self.min_share, 1)

    def _partition(self, data: Dataset) -> Partition:
        check_enough_rows(data, "n_clusters", self.n_clusters)
        check_enough_rows(data, "min_samples", self.min_samples)
        places, *tree = data.shared(
            ("rooted", self.min_samples), lambda: _root(data, self.min_samples)
        )
        labels = np.zeros(data.n_rows, np.int32)
        least = max(math.ceil(self.min_share * data.n_rows / self.n_clusters), 1)
        _cut(*tree, int(self.n_clusters), least, labels)
        return number_clusters(data, data.backend.arrays.asarray(labels[places]))


def _root(data: Dataset, min_samples: int) -> tuple[np.ndarray, ...]:
    """Number the rows depth first, so that every subtree is a run of places.

    Returns each row's place; each place's parent and subtree size; and the places under the edges
    of positive cost, longest first.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    n, to_host = data.n_rows, data.backend.arrays.to_host
    tails, heads, costs = sorted_edges(data, spanning_tree(data, min_samples))
    tails, heads = to_host(data.rows[tails]), to_host(data.rows[heads])
    graph = csr_array((np.ones(n - 1), (tails, heads)), (n, n))
    # SciPy's depth-first order takes quadratic time on a star, which equal rows make.
    order, above = breadth_first_order(graph, 0, directed=False)
    places, parents, sizes = np.zeros((3, n), np.int64)
    _lay_out(order, above, places, parents, sizes)
    lower_ends = np.maximum(places[tails], places[heads])[to_host(costs) > 0]
    return places, parents, sizes, lower_ends[::-1].copy()


@kernel
def _lay_out(order: Array, above: Array, places: Array, parents: Array, sizes: Array) -> None:
    """Fill the three zeroed arrays, from an order in which each row follows the one `above` it."""
    counts = np.ones(len(order), np.int64)
    for row in order[:0:-1]:
        places[row] = counts[above[row]]  # for now, counted from the parent's place
        counts[above[row]] += counts[row]
    sizes[0] = len(order)
    for row in order[1:]:
        places[row] += places[above[row]]
        parents[places[row]], sizes[places[row]] = places[above[row]], counts[row]


@kernel
def _cut(
    parents: Array, sizes: Array, edges: Array, n_clusters: int, least: int, labels: Array
) -> None:
    """Label each part by the place at its top."""
    held, count = sizes.copy(), 1  # the part of each subtree that is not yet cut off
    for place in edges:
        top = labels[place]
        if count == n_clusters:
            return
        if held[place] >= least and held[top] - held[place] >= least:
            above, count = place, count + 1
            while above != top:
                above = parents[above]
                held[above] -= held[place]
            for below in range(place, place + sizes[place]):
                labels[below] = place if labels[below] == top else labels[below]
