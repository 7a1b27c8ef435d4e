"""DBSCAN: a cut of the shared hierarchy in a sweep, and a forest of the core points on its own."""

import math
from typing import Any, Self

from gpucvi.backend.types import NO_ROW, Array, Neighbors, Rule
from gpucvi.cluster._engine import ENGINES, find_cuml
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster.base import number_clusters, read_weights
from gpucvi.data.dataset import EUCLIDEAN_SEARCH_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.nearest import no_matches
from gpucvi.data.radii import equal_distances, reduced_radius
from gpucvi.data.validation import check_choice, check_integer, check_positive, read_points
from gpucvi.geometry.distance_graph import density_clusters
from gpucvi.geometry.hierarchy import cut, hierarchy
from gpucvi.geometry.spanning import LONGEST_LIST, core_distances, list_length, spanning_forest


class DBSCAN(NeighborClusterer):
    """Join the rows that have many others nearby (Ester et al., 1996).

    Core points, their clusters and noise are scikit-learn's. A border point joins its nearest core
    point, so the clusters do not depend on the order of the rows. Memory is linear in rows at any
    `eps`. `predict` treats a new row as a border point: it is noise unless a core point lies
    within `eps`.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, inclusive.
    min_samples : int, default=5
        The rows (or weight) that a core point has in its neighbourhood, itself included.
    min_cluster_size : int, default=1
        Clusters of fewer rows, border points included, become noise.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
        With "precomputed", `X` may be a sparse graph of distances, in which an absent pair is far
        apart. A graph is clustered on the CPU.
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}, default="auto"
    engine : {"auto", "native", "cuml"}, default="auto"
        On a GPU, "auto" lets cuML find the core points of `fit` when it is installed and suits.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row; -1 is noise.
    core_sample_indices_ : array of shape (n_core_samples,)
    components_ : array of shape (n_core_samples, n_features)
        The core points' rows of `X`; scaled to length 1 under cosine, and centred first under
        correlation.
    n_clusters_ : int
    backend_, engine_ : str
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Notes
    -----
    In a sparse graph, a row counts as its own neighbour even if the diagonal is not stored. If the
    graph is not symmetric, a row's neighbours are those in its own row, as in scikit-learn, and the
    order of the rows can matter.

    Examples
    --------
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [6], [20]]).tolist()
    [0, 0, 1, 1, -1]
    """

    takes_graphs = True

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        min_cluster_size: int = 1,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: str = "auto",
        engine: str = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend
        self.engine = engine

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`; each counts as its `sample_weight` towards `min_samples`."""
        self._check_parameters()
        data = self._read(X, in_place=True)
        weights = read_weights(data, sample_weight, negative=True)
        if data.is_graph:
            is_core, found = self._cluster_graph(data, weights)
            self.core_sample_indices_ = data.xp.flatnonzero(is_core)
            self.components_ = data.X[self.core_sample_indices_]
            return self._record(data, self._remember(data, found))
        by_cuml = self._connect_by_cuml(data, weights)
        is_core, components, lists = by_cuml or self._connect(data, weights)
        cores = data.xp.flatnonzero(data.by_row(is_core))
        self.core_sample_indices_ = data.export(cores)
        rows = read_points(data.backend, X) if data.metric == "haversine" else data.X
        self.components_ = data.export(data.backend.arrays.take(rows, cores))
        reaches = data.xp.full(data.n_rows, -1.0)
        reaches[cores] = equal_distances(data, self.eps)[1]
        found = self._remember(data, self._label(data, is_core, components, lists), reaches)
        return self._record(data, found, "cuml" if by_cuml else "native")

    def _check_parameters(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_positive("eps", self.eps)
        check_integer("min_samples", self.min_samples)
        check_integer("min_cluster_size", self.min_cluster_size)

    def _radius(self, data: Dataset) -> float:
        return reduced_radius(data, self.eps)

    def _partition(self, data: Dataset) -> Partition:
        if data.is_graph:
            return self._cluster_graph(data)[1]
        min_samples, radius = int(self.min_samples), self._radius(data)
        if self.engine == "cuml" and (by_cuml := self._connect_by_cuml(data, None)):
            return self._label(data, *by_cuml)
        if min_samples > min(LONGEST_LIST, data.n_rows):
            return self._label(data, *self._connect(data))
        components = cut(data, hierarchy(data, min_samples), radius)
        lists = data.neighbors(list_length(data, min_samples))
        return self._label(data, core_distances(data, min_samples) <= radius, components, lists)

    def _cluster_graph(self, data: Dataset, weights: Array = None) -> tuple[Array, Partition]:
        """Return the mask of core points and the clusters of a sparse graph of distances."""
        if self.engine == "cuml":
            raise ValueError("engine='cuml' cannot be used on a sparse graph; use engine='native'.")
        is_core, labels = density_clusters(data, self._radius(data), self.min_samples, weights)
        return is_core, self._drop_small(data, number_clusters(data, labels))

    def _connect(self, data: Dataset, weights: Array = None) -> tuple[Array, Array, Neighbors]:
        """Return the mask of core points and their components, by position, and the lists used."""
        min_samples, radius = int(self.min_samples), self._radius(data)
        listed = weights is None and min_samples <= LONGEST_LIST
        lists = data.neighbors(list_length(data, min_samples if listed else 1))
        if listed:
            is_core = core_distances(data, min_samples) <= radius
        elif weights is None:
            is_core = data.index.sum_within(radius) + 1 >= min_samples
        else:
            own = data.by_position(weights)
            is_core = data.index.sum_within(radius, weights=own) + own >= min_samples
        rule = Rule(weights=data.xp.where(is_core, 0.0, data.xp.inf))
        # An approximate search finds more edges if it is always made.
        forest = spanning_forest(data, rule, lists, radius, minimum=data.approximate)
        return is_core, forest.components, lists

    def _connect_by_cuml(
        self, data: Dataset, weights: Array | None
    ) -> tuple[Array, Array, Neighbors] | None:
        """Do as `_connect`, or return None. Rows on the unit sphere are compared by chords."""
        eps = math.sqrt(max(self._radius(data), 1e-300))

        def obstacle(cuml: Any) -> str | None:
            if data.metric not in EUCLIDEAN_SEARCH_METRICS:
                return f"it is not used for metric={data.metric!r}"
            if data.approximate:
                return "it has no approximate search"
            if self.engine == "auto" and not cuml.gains_on_dbscan(data.X):
                return "the tree is faster"
            return cuml.dbscan_problem(data.X, eps)

        if not (cuml := find_cuml(data, self.engine, obstacle)):
            return None
        found = cuml.dbscan_cores(data.X, weights, eps, min(int(self.min_samples), NO_ROW))
        is_core, components = map(data.by_position, found)
        return is_core, components, data.neighbors(1)

    def _label(
        self, data: Dataset, is_core: Array, components: Array, lists: Neighbors
    ) -> Partition:
        xp, take = data.xp, data.backend.arrays.take
        labels = xp.where(is_core, components, xp.int32(-1))
        borders, cores = _nearest_cores(data, is_core, lists, self._radius(data))
        labels[borders] = take(labels, cores)
        return self._drop_small(data, number_clusters(data, data.by_row(labels)))

    def _drop_small(self, data: Dataset, found: Partition) -> Partition:
        xp, take = data.xp, data.backend.arrays.take
        if self.min_cluster_size == 1 or found.n_clusters == 0:
            return found
        kept = xp.bincount(found.labels + 1) >= self.min_cluster_size
        kept[0] = False
        numbers = xp.where(kept, kept.cumsum(dtype=xp.int32) - 1, xp.int32(-1))
        return Partition(take(numbers, found.labels + 1), int(kept.sum()))


def _nearest_cores(
    data: Dataset, is_core: Array, lists: Neighbors, radius: float
) -> tuple[Array, Array]:
    """Return the positions of the border points, and of the nearest core point of each."""
    xp = data.xp
    rule = Rule(components=is_core.astype(xp.int32))
    best = no_matches(data, ~is_core & (lists.costs[0] <= radius))
    queries = data.backend.lists.scan(lists, data.rows, rule, best)
    queries = queries[best.costs[queries] <= radius]  # their lists end inside the radius
    if len(queries):
        positions, costs = data.index.search(1, rule, queries)
        best.positions[queries], best.costs[queries] = positions[0], costs[0]
    borders = xp.flatnonzero(best.costs <= radius)
    return borders, best.positions[borders]
