"""DCE-IVI's internal index: how strongly clusters are linked, against how firmly they hold.

The similarity s(i, j) w(i) w(j) is handled as its negative logarithm times 2σ², an edge cost
d² + a(i) + a(j). Maximum spanning trees become minimum ones, and nothing underflows.
"""

import math
from typing import Any, Literal

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import Array, BackendName, Neighbors, NeighborSearch, Rule
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.nearest import no_matches, update_matches
from gpucvi.data.noise import Noise, require_clusters, treat_noise
from gpucvi.data.pair_matrix import read_pair_matrix
from gpucvi.data.validation import check_choice, check_integer, check_positive, read_points
from gpucvi.geometry.centroids import summarise_whole
from gpucvi.geometry.spanning import list_length, spanning_forest
from gpucvi.geometry.within import regroup, search_border
from gpucvi.indices.base import Batch, InternalIndex, Score, as_numbers


def dce_ivi_score(
    X: Any,
    labels: Any,
    *,
    n_neighbors: int = 3,
    sigma: float | None = None,
    affinity: Literal["rbf", "precomputed"] = "rbf",
    log: bool = False,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> float:
    """Compute DCE-IVI's index, from 0 up: lower is better.

    Rows have similarity s = exp(-d² / 2σ²). Within a set, a row's weight w is the sum of its
    `n_neighbors` largest similarities, over the largest such sum, and an edge weighs
    s(i, j) w(i) w(j). The index is the sum over clusters of the heaviest edge that leaves the
    cluster, over the lightest edge in the cluster's own maximum spanning tree.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Or a symmetric matrix of similarities, none negative, with `affinity="precomputed"`.
    labels : array-like of shape (n_rows,)
    n_neighbors : int, default=3
        A cluster of at most this many rows makes the index infinite.
    sigma : float, optional
        By default a quarter of the root mean square distance to the mean.
    affinity : {"rbf", "precomputed"}
    log : bool, default=False
        Return the index's logarithm, which neither underflows nor overflows.
    metric : {"euclidean", "cosine", "correlation"}
        Under "cosine", d is the Euclidean distance between the rows scaled to length 1.
    noise : {"exclude", "assign", "cluster"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Raises
    ------
    UndefinedScoreError
        If there are fewer than two clusters, or all rows are equal and `sigma` is not given.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13]]
    >>> round(dce_ivi_score(X, [0, 0, 0, 0, 1, 1, 1, 1], log=True), 2)
    -14.41
    """
    check_choice("affinity", affinity, ("rbf", "precomputed"))
    check_options(n_neighbors, sigma)
    if affinity == "rbf":
        data = read_dataset(X, metric, backend, DCE_IVI.metrics, neighbors=neighbors)
    elif neighbors != "exact":
        raise ValueError(f"affinity='precomputed' needs neighbors='exact', not {neighbors!r}.")
    elif sigma is None:
        data, sigma = _read_similarities(X, backend), math.sqrt(0.5)
    else:
        raise ValueError("sigma has no meaning with affinity='precomputed'; leave it out.")
    data, partition = treat_noise(data, read_labels(data.backend, labels, data.n_rows), noise)
    value = log_dce_ivi(data, partition, n_neighbors, sigma)
    return value if log else exponential(value)


def check_options(n_neighbors: int, sigma: float | None) -> None:
    """Check the index's two options."""
    check_integer("n_neighbors", n_neighbors)
    if sigma is not None:
        check_positive("sigma", sigma)
        if not 1e-140 < sigma < 1e140:
            raise ValueError(f"sigma must lie between 1e-140 and 1e140, not {sigma!r}.")


def exponential(log_score: float) -> float:
    """Turn the index's logarithm into the index, which may be infinite."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_score))


def log_dce_ivi(
    data: Dataset, partition: Partition, n_neighbors: int = 3, sigma: float | None = None
) -> float:
    """Return the logarithm of the index for a partition without noise."""
    require_clusters(partition)
    width = 2 * sigma**2 if sigma else _default_width(data)
    if width == 0:
        raise UndefinedScoreError("All rows are equal, so the default sigma is 0.")
    if data.xp.bincount(partition.labels).min() <= n_neighbors:
        return math.inf
    lists, penalties = _weigh_lists(data, n_neighbors, width)
    groups = data.by_position(partition.labels)
    holds = _weakest_links(data, partition, groups, lists, penalties, n_neighbors, width)
    if np.isinf(holds).any():
        return math.inf
    leaves = _strongest_exits(data, groups, partition.n_clusters, lists, penalties)
    return float(np.logaddexp.reduce((holds - leaves) / width))


def log_index_bound(data: Dataset, partition: Partition, n_neighbors: int = 3) -> float:
    """Return a lower bound on `log_dce_ivi` at the default sigma, from the neighbour lists alone.

    A cluster's cheapest exit costs at most what any listed exit does. Its own tree reaches every
    point, by an edge no cheaper than the point's cheapest of all, since penalties only rise when
    taken within the cluster. They stay as they are for a point whose nearest are all inside.
    """
    xp, arrays, width = data.xp, data.backend.arrays, _default_width(data)
    if width == 0 or data.n_rows <= _list_length(data, n_neighbors):
        return -math.inf
    lists, penalties = _weigh_lists(data, n_neighbors, width)

    def price_lists() -> tuple[Array, Array]:
        edges = lists.costs + penalties + penalties[lists.positions]
        return edges, xp.minimum(edges.min(axis=0), lists.costs[-1] + penalties + penalties.min())

    edges, cheapest = data.shared(("listed edges", n_neighbors), price_lists)
    groups = data.by_position(partition.labels)
    foreign = groups[lists.positions] != groups
    exits, lightest = xp.full((2, partition.n_clusters), xp.inf)
    costliest = xp.zeros(partition.n_clusters)
    arrays.lower_at(exits, groups, xp.where(foreign, edges, xp.inf).min(axis=0))
    arrays.lower_at(
        lightest, groups, xp.where(foreign[:n_neighbors].any(axis=0), xp.inf, penalties)
    )
    arrays.raise_at(costliest, groups, cheapest)
    terms = xp.maximum(costliest - 2 * lightest, 0) - (exits - 2 * penalties.min())
    return float(np.logaddexp.reduce(arrays.to_host(terms) / width))


def _compute(batch: Batch, n_neighbors: int = 3, sigma: float | None = None) -> list[Score]:
    check_options(n_neighbors, sigma)
    data, partitions = batch.data, batch.partitions
    logs: list[Score] = batch.shared("dce_ivi logs", list)  # for rating: scores may underflow
    logs[:] = batch.each(lambda number: log_dce_ivi(data, partitions[number], n_neighbors, sigma))
    return [exponential(value) if isinstance(value, float) else value for value in logs]


DCE_IVI = InternalIndex(
    "dce_ivi",
    _compute,
    better="lower",
    range="0 to ∞",
    cost="a spanning tree for each partition",
    misleads="Favours two far-apart groups over finer structure; one outlier can decide it.",
    merit=lambda batch, _: -as_numbers(batch.shared("dce_ivi logs", list)),
)
INDICES = [DCE_IVI]


def _default_width(data: Dataset) -> float:
    """Return 2σ², for a σ of a quarter of the root mean square distance to the mean."""
    return summarise_whole(data).within / data.n_rows / 8


def _list_length(data: Dataset, n_neighbors: int) -> int:
    return max(n_neighbors, list_length(data, 3))


def _weigh_lists(data: Dataset, n_neighbors: int, width: float) -> tuple[Neighbors, Array]:
    """Return the whole data's neighbour lists and penalties, kept for reuse."""
    lists, key = data.neighbors(_list_length(data, n_neighbors)), ("penalties", n_neighbors, width)
    return lists, data.shared(key, lambda: _penalties(data, lists.costs[:n_neighbors], width))


def _penalties(data: Dataset, reduced: Array, width: float) -> Array:
    """Return -2σ² log of the mean similarity in each list, which is never negative."""
    xp = data.xp
    penalties = xp.empty(reduced.shape[1])

    def fill(block: slice) -> None:
        nearest = reduced[0, block]
        beyond = reduced[:, block] - xp.where(xp.isinf(nearest), 0.0, nearest)
        with np.errstate(divide="ignore"):
            penalties[block] = nearest - width * xp.log1p(xp.expm1(beyond / -width).mean(axis=0))

    data.backend.arrays.run_blocks(fill, len(penalties), len(reduced))
    return penalties


def _strongest_exits(
    data: Dataset, groups: Array, n_clusters: int, lists: Neighbors, penalties: Array
) -> np.ndarray:
    """Return the cost of each cluster's cheapest exit, which is an edge of the spanning tree."""
    xp = data.xp
    rule = Rule(components=groups, weights=penalties, additive=True)
    best = update_matches(data, rule, lists, no_matches(data), xp.full(n_clusters, xp.inf))
    exits = data.backend.forests.cheapest_exits(best, data.rows, groups, n_clusters)
    costs = xp.where(exits < 0, xp.inf, best.costs[exits] - 2 * penalties.min())
    return data.backend.arrays.to_host(costs)


def _weakest_links(
    data: Dataset,
    partition: Partition,
    groups: Array,
    lists: Neighbors,
    penalties: Array,
    n_neighbors: int,
    width: float,
) -> np.ndarray:
    """Return the costliest edge of each cluster's own tree, with weights taken in the cluster."""
    xp, n_clusters = data.xp, partition.n_clusters
    if border := search_border(data, groups, n_neighbors):
        penalties = penalties.copy()
        penalties[border.positions] = _penalties(data, border.lists.costs, width)
    else:
        everything = xp.arange(data.n_rows)
        data, groups, lists = regroup(data, everything, partition.labels, len(lists.costs))
        penalties = _penalties(data, lists.costs[:n_neighbors], width)
    forest = spanning_forest(data, Rule(groups=groups, weights=penalties, additive=True), lists)
    if len(forest.costs) < data.n_rows - n_clusters:  # similarities of 0 split a cluster
        return np.full(n_clusters, np.inf)
    costliest, lightest = xp.zeros(n_clusters), xp.full(n_clusters, xp.inf)
    data.backend.arrays.raise_at(costliest, groups[forest.tails], forest.costs)
    data.backend.arrays.lower_at(lightest, groups, penalties)
    return data.backend.arrays.to_host(costliest - 2 * lightest)


def _read_similarities(matrix: Any, backend: BackendName) -> Dataset:
    """Return the dataset whose reduced distances, at 2σ² = 1, give these similarities."""
    chosen = get_backend(backend, matrix)
    xp, similarities = chosen.xp, read_points(chosen, matrix)
    similarities, _ = read_pair_matrix(chosen, similarities, "similarities")
    with np.errstate(divide="ignore"):
        logs = xp.log(similarities.astype(xp.float64))
    # The index is a ratio, so dividing all similarities by the largest changes nothing.
    reduced = max(float(logs.max()), 0.0) - xp.maximum(logs, logs.T)
    return Dataset(chosen, xp.ascontiguousarray(reduced), "precomputed", on_device(matrix))
