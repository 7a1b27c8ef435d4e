"""DISCO: the silhouette under the density-connectivity distance, with a score for noise too."""

from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, BackendName, NeighborSearch
from gpucvi.data.dataset import ALL_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.validation import check_integer
from gpucvi.geometry.hierarchy import hierarchy
from gpucvi.geometry.spanning import core_distances
from gpucvi.indices.base import Batch, InternalIndex, Score, contrast
from gpucvi.indices.internal._minimax import mean_distances


def disco_score(
    X: Any,
    labels: Any,
    *,
    min_samples: int = 5,
    metric: str = "euclidean",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> float:
    """Compute DISCO (Beer et al. 2025), from -1 to 1: higher is better.

    It is the mean of `disco_samples`, which gives the definition and the options. All noise scores
    -1, and one cluster without noise 0.

    Examples
    --------
    >>> X = [[0], [1], [3], [6], [10], [30], [32], [35], [39], [44], [100]]
    >>> round(disco_score(X, [0] * 5 + [1] * 5 + [-1], min_samples=3), 4)
    0.7275
    """
    return DISCO.score(X, labels, metric, "exclude", backend, neighbors, min_samples=min_samples)


def disco_samples(
    X: Any,
    labels: Any,
    *,
    min_samples: int = 5,
    metric: str = "euclidean",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> Array:
    """Compute each row's DISCO value (Beer et al. 2025), from -1 to 1: higher is better.

    A step between two rows costs the largest of their distance and their core distances. Their
    density-connectivity distance is the costliest step on the best path between them, through
    any rows, noise included. A row scores (b - a) / max(a, b), or 0 if both are 0:

    - In a cluster, a is its mean such distance to the rest of the cluster and b the least mean to
      another cluster; with only one cluster, b is the distance to the nearest noise. A row alone
      in its cluster scores 0.
    - For noise, b is its core distance and a the largest core distance of a clustered row.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Or a symmetric matrix of distances, with `metric="precomputed"`.
    labels : array-like of shape (n_rows,)
        -1 is noise. If all rows are noise, each scores -1; in one cluster without noise, 0.
    min_samples : int, default=5
        A row's core distance is to this nearest row, counting itself as the first.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Returns
    -------
    float64 array of shape (n_rows,)

    Raises
    ------
    UndefinedScoreError
        If there are fewer than `min_samples` rows.

    Notes
    -----
    The cost is that of one minimum spanning tree, in linear memory. The published rule for noise
    also takes the row's density-connectivity distance to each cluster for b. That is never below
    its core distance, so it never decides.

    Examples
    --------
    >>> disco_samples([[0], [1], [5], [6], [16]], [0, 0, 1, 1, -1], min_samples=2).tolist()
    [0.75, 0.75, 0.75, 0.75, 0.9]
    """
    check_integer("min_samples", min_samples)
    data, partition = DISCO.read(X, labels, metric, backend, neighbors)
    values, rows = _values(data, partition, min_samples)
    by_row = np.empty(data.n_rows)
    by_row[rows] = values
    return data.export(data.backend.arrays.asarray(by_row))


def _compute(batch: Batch, min_samples: int = 5) -> list[Score]:
    check_integer("min_samples", min_samples)

    def score(number: int) -> float:
        return float(_values(batch.data, batch.partitions[number], min_samples)[0].mean())

    return batch.each(score)


DISCO = InternalIndex(
    "disco",
    _compute,
    better="higher",
    range="-1 to 1",
    cost="one spanning tree for all partitions",
    misleads=(
        "Clusters that touch score near 0, and it favours merging them. One sparse row in any "
        "cluster makes all denser noise count against the partition."
    ),
    metrics=ALL_METRICS,
    own_noise=True,
)
INDICES = [DISCO]


class _Layout(NamedTuple):
    """What all partitions share, on the host and in the metric's own distances."""

    rows: np.ndarray  # the row at each place of the hierarchy
    cores: np.ndarray  # by place
    heights: np.ndarray
    larger: np.ndarray


def _lay_out(data: Dataset, min_samples: int) -> _Layout:
    xp, arrays, tree = data.xp, data.backend.arrays, hierarchy(data, min_samples)
    rows, cores = xp.empty_like(data.rows), xp.empty(data.n_rows)
    rows[tree.places] = data.rows
    cores[tree.places] = data.distances(core_distances(data, min_samples))
    heights = data.distances(arrays.asarray(tree.heights))
    return _Layout(
        arrays.to_host(rows), arrays.to_host(cores), arrays.to_host(heights), tree.larger
    )


def _values(
    data: Dataset, partition: Partition, min_samples: int
) -> tuple[np.ndarray, np.ndarray | slice]:
    """Return all rows' values, and the rows that they belong to."""
    labels = data.backend.arrays.to_host(partition.labels)
    if partition.n_clusters == 0:
        return np.full(data.n_rows, -1.0), slice(None)
    if partition.n_clusters == 1 and labels.min() == 0:
        return np.zeros(data.n_rows), slice(None)
    if min_samples > data.n_rows:
        raise UndefinedScoreError(
            f"min_samples={min_samples} exceeds the {data.n_rows} rows of X. Lower it."
        )
    layout = data.shared(("disco", min_samples), lambda: _lay_out(data, min_samples))
    labels = labels.take(layout.rows)
    is_noise, sizes = labels < 0, np.bincount(labels + 1)[1:]
    sums, outer = mean_distances(labels, sizes, layout.heights, layout.larger)
    company = (sizes - 1).take(labels)
    inner = np.where(is_noise, layout.cores[~is_noise].max(), sums / np.maximum(company, 1))
    outer = np.where(is_noise, layout.cores, np.where(company > 0, outer, 0.0))
    return contrast(outer, inner), layout.rows
