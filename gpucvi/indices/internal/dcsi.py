"""DCSI: how far apart the dense cores of clusters lie, against the widest gap inside them."""

from typing import Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, BackendName, Rule
from gpucvi.data.dataset import ALL_METRICS, Dataset
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise, require_clusters
from gpucvi.data.validation import check_integer
from gpucvi.geometry.spanning import list_length, spanning_forest
from gpucvi.geometry.within import regroup
from gpucvi.indices.base import Batch, InternalIndex, Score

_LIST_CELLS = 1 << 23  # neighbours held at a time


def dcsi_score(
    X: Any,
    labels: Any,
    *,
    min_samples: int = 5,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute DCSI (Gauss, Scheipl and Herrmann 2023), from 0 to 1: higher is better.

    Within a cluster, take the median distance from a row to its (2 `min_samples`)-th neighbour.
    The core rows have their `min_samples`-th neighbour within that. For two clusters, sep is the
    least distance between their core rows, and conn the longest edge in the minimum spanning tree
    of either one's core rows. DCSI is the mean over pairs of clusters of sep / (sep + conn).

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Or a symmetric matrix of distances, with `metric="precomputed"`.
    labels : array-like of shape (n_rows,)
    min_samples : int, default=5
        The paper's MinPts. A row is not its own neighbour.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    noise : {"exclude", "assign", "cluster"}
    backend : {"auto", "cpu", "cuda"}

    Raises
    ------
    UndefinedScoreError
        If there are fewer than two clusters, a cluster has at most 2 `min_samples` rows, or the
        core rows of two clusters are all one point.

    Notes
    -----
    Each pair is scored as by the authors' routine for two classes; their routine for more classes
    doubles sep. Time grows with rows times clusters, and memory with rows.

    Examples
    --------
    >>> X = [[0], [1], [3], [6], [10], [30], [32], [35], [39], [44]]
    >>> dcsi_score(X, [0] * 5 + [1] * 5, min_samples=2)
    0.8
    """
    check_integer("min_samples", min_samples)
    return DCSI.score(X, labels, metric, noise, backend, min_samples=min_samples)


def _compute(batch: Batch, min_samples: int = 5) -> list[Score]:
    check_integer("min_samples", min_samples)
    return batch.each(lambda number: _score(batch.data, batch.partitions[number], int(min_samples)))


DCSI = InternalIndex(
    "dcsi",
    _compute,
    better="higher",
    range="0 to 1",
    cost="a spanning tree for each partition, and a search for each cluster",
    misleads=(
        "Most pairs of clusters are far apart, so it rises with their number. One small cluster "
        "makes it undefined, and rows outside the dense cores do not count."
    ),
    metrics=ALL_METRICS,
)
INDICES = [DCSI]


def _score(data: Dataset, partition: Partition, min_samples: int) -> float:
    require_clusters(partition)
    xp, n_clusters = data.xp, partition.n_clusters
    sizes = xp.bincount(partition.labels)
    if (smallest := int(sizes.min())) <= 2 * min_samples:
        raise UndefinedScoreError(
            f"The smallest cluster has {smallest} row(s), and DCSI needs more than 2 * min_samples "
            f"= {2 * min_samples} in each. Lower min_samples, or recluster more coarsely."
        )
    announce_work(
        f"DCSI searches each of {n_clusters:,} clusters from {data.n_rows:,} rows",
        8.0 * n_clusters * data.n_rows * (8 + (data.metric != "precomputed") * data.n_features),
        "Use DISCO, which needs only one spanning tree.",
        data.backend,
    )
    rows = _core_rows(data, partition.labels, sizes, min_samples)
    cores, groups, lists = regroup(data, rows, partition.labels[rows], list_length(data))
    forest = spanning_forest(cores, Rule(groups=groups), lists)
    longest = xp.zeros(n_clusters)
    data.backend.arrays.raise_at(longest, groups[forest.tails], forest.costs)
    connectedness = data.backend.arrays.to_host(data.distances(longest))

    def sum_pairs(cluster: int) -> float:
        separations = _separations(cores, groups, cluster)
        spans = separations + np.maximum(connectedness[:cluster], connectedness[cluster])
        if not spans.all():
            raise UndefinedScoreError(
                "The core rows of two clusters are all the same point, so DCSI is 0/0. "
                "Give equal rows the same label."
            )
        return float((separations / spans).sum())

    totals = data.run_tasks(sum_pairs, range(1, n_clusters))
    return sum(totals) / (n_clusters * (n_clusters - 1) // 2)


def _core_rows(data: Dataset, labels: Array, sizes: Array, min_samples: int) -> Array:
    """Return the core rows of all clusters, ascending."""
    xp, n = data.xp, data.n_rows
    grouped = Dataset(
        data.backend, data.X, data.metric, groups=labels, approximate=data.approximate
    )
    groups, reach = grouped.by_position(labels), xp.empty((2, n))
    step = max(_LIST_CELLS // (2 * min_samples), 1)
    for start in range(0, n, step):
        queries = xp.arange(start, min(start + step, n), dtype=xp.int32)
        costs = grouped.index.search(2 * min_samples, Rule(groups=groups), queries).costs
        reach[:, start : start + step] = costs[min_samples - 1 :: min_samples]
    near, far = data.distances(reach)

    # Sort by (cluster, distance) in two plain sorts, which are much faster than lexsort.
    order = xp.argsort(far)
    ranks = xp.sort(groups[order].astype(xp.int64) << 32 | xp.arange(n)) & 0xFFFFFFFF
    starts = sizes.cumsum() - sizes
    lower, upper = (far[order[ranks[starts + half]]] for half in ((sizes - 1) // 2, sizes // 2))
    return xp.flatnonzero(grouped.by_row(near <= ((lower + upper) / 2)[groups]))


def _separations(cores: Dataset, groups: Array, cluster: int) -> np.ndarray:
    """Return the least distance from a cluster to each one before it."""
    xp = cores.xp
    own = cores.rows[groups == cluster]
    queries = xp.flatnonzero(groups < cluster).astype(xp.int32)
    if cores.metric == "precomputed":
        costs = cores.X[own].min(axis=0)[queries].astype(xp.float64)
    else:
        costs = cores.subset(own).index.search(1, Rule(), queries, source=cores.index).costs[0]
    nearest = xp.full(cluster, xp.inf)
    cores.backend.arrays.lower_at(nearest, groups[queries], costs)
    return cores.backend.arrays.to_host(cores.distances(nearest))
