"""HDBSCAN, read from the shared hierarchy."""

from typing import Any

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import check_enough_rows, number_clusters
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.radii import equal_distances
from gpucvi.data.validation import check_choice, check_flag, check_integer, check_range
from gpucvi.geometry.condensed import Condensed, condensed_tree, leaving_levels, select_clusters
from gpucvi.geometry.hierarchy import hierarchy, label_runs


class HDBSCAN(NeighborClusterer):
    """Find the clusters that persist over a range of densities (Campello et al., 2013).

    `predict` gives a new row the cluster of the nearest clustered row. It is noise if the distance
    to that row, or its own core distance, exceeds the distance at which the cluster split off.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows in a cluster; at least 2.
    min_samples : int, optional
        A row's density is read from its distance to this many rows, itself included. The default
        is `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at a smaller distance stay together.
    max_cluster_size : int, optional
        The most rows in a cluster that "eom" selects.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
        With "precomputed", `X` may be a sparse graph of distances, in which an absent pair is far
        apart. A graph is clustered on the CPU.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The most stable clusters (excess of mass), or the finest.
    allow_single_cluster : bool, default=False
        Whether the whole data may be the one cluster.
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row; -1 is noise.
    probabilities_ : array of shape (n_samples,)
        How long each row stays in its cluster, from 0 (noise) to 1 (until the end).
    n_clusters_ : int
    backend_, engine_ : str
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Notes
    -----
    In a sparse graph, `min_samples` counts stored entries, as in scikit-learn, so without a
    diagonal it reaches one neighbour further than in a dense matrix. A pair that is stored either
    way is an edge, and if the two ways differ, the greater distance counts. Separate parts of the
    graph join at an infinite distance. A row with too few entries is noise, and it is an error if
    every row has too few.

    Examples
    --------
    >>> HDBSCAN(min_cluster_size=3).fit_predict([[0], [1], [2], [10], [11], [12], [40]]).tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """

    takes_graphs = True

    def __init__(
        self,
        min_cluster_size: int = 5,
        *,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        neighbors: str = "exact",
        backend: str = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.neighbors = neighbors
        self.backend = backend

    def _check_parameters(self) -> None:
        check_integer("min_cluster_size", self.min_cluster_size, 2)
        for name in "min_samples", "max_cluster_size":
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        check_range("cluster_selection_epsilon", self.cluster_selection_epsilon)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_flag("allow_single_cluster", self.allow_single_cluster)

    @property
    def _sizes(self) -> tuple[int, int]:
        return int(self.min_samples or self.min_cluster_size), int(self.min_cluster_size)

    def _partition(self, data: Dataset) -> Partition:
        return number_clusters(data, self._by_row(data, self._select(data)[2]))

    def _fit(self, data: Dataset) -> Partition:
        tree, chosen, labels, bounds = self._select(data)
        levels = leaving_levels(data, *self._sizes)
        deaths = np.append(tree.deaths[chosen], np.nan)[data.backend.arrays.to_host(labels)]
        shares = np.divide(levels, deaths, out=1.0 - np.isnan(deaths), where=levels < deaths)
        self.probabilities_ = data.export(self._by_row(data, data.backend.arrays.asarray(shares)))
        arrays, by_row = data.backend.arrays, self._by_row(data, labels)
        with np.errstate(divide="ignore"):
            reaches = arrays.take(arrays.asarray(np.append(1 / bounds, -1.0)), by_row)
        return self._remember(data, number_clusters(data, by_row), reaches, self._sizes[0])

    def _select(self, data: Dataset) -> tuple[Condensed, np.ndarray, Array, np.ndarray]:
        """Return the condensed tree, the clusters chosen, and which of those holds each place.

        Last comes, for each of those clusters, the least level at which a row belongs to it.
        """
        name = "min_cluster_size" if self.min_samples is None else "min_samples"
        check_enough_rows(data, name, self._sizes[0])
        if data.n_rows == 1:
            raise ValueError("HDBSCAN needs at least 2 rows, but X has n_samples=1.")
        tree, epsilon = condensed_tree(data, *self._sizes), float(self.cluster_selection_epsilon)
        level = tree.deaths[0]
        if epsilon:
            # Levels are inverse distances, and inverting twice need not give a distance back.
            least, greatest = equal_distances(data, epsilon)
            level = 1 / greatest
            ties = (level <= tree.births) & (tree.births <= 1 / least)
            tree = tree._replace(births=np.where(ties, level, tree.births))
            epsilon = 1 / level if level else np.inf
        leaves, largest = self.cluster_selection_method == "leaf", self.max_cluster_size
        chosen = select_clusters(
            tree, leaves, epsilon, largest or data.n_rows, self.allow_single_cluster
        )
        starts = tree.starts[chosen]
        labels = label_runs(data, starts, starts + tree.sizes[chosen])
        if len(chosen) == 1 and chosen[0] == 0:  # the root holds every row: keep those that last
            levels = leaving_levels(data, *self._sizes)  # 0 for a row that a graph cuts off
            labels[data.backend.arrays.asarray((levels < level) | (levels == 0))] = -1
        return tree, chosen, labels, np.where(chosen == 0, level, tree.births[chosen])

    def _by_row(self, data: Dataset, by_place: Any) -> Array:
        min_samples = self._sizes[0]
        places = data.shared(
            ("places by row", min_samples), lambda: data.by_row(hierarchy(data, min_samples).places)
        )
        return data.backend.arrays.take(by_place, places)
