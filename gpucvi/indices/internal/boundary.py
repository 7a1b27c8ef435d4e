"""CVIBI's two measures of a partition: how well boundaries match, and how long chains are."""

from collections.abc import Callable
from typing import Any

from gpucvi.backend.types import Array, BackendName, NeighborSearch
from gpucvi.data.dataset import EUCLIDEAN_SEARCH_METRICS, read_dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise
from gpucvi.indices.base import Batch, InternalIndex, Score
from gpucvi.indices.internal.densities import Densities, shared_densities


def boundary_points(
    X: Any,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> Array:
    """Mark the rows of which at least half the nearest neighbours are strictly denser.

    Equal rows count as one point. A point's density is the number of rows at it and at its
    neighbours, over the sum of the distances to them.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    n_neighbors : int, optional
        By default 6 for one column and 12 for more.
    metric : {"euclidean", "cosine", "correlation", "haversine"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Returns
    -------
    bool array of shape (n_rows,)

    Examples
    --------
    >>> boundary_points([[0], [4], [5], [6], [10]], n_neighbors=2).tolist()
    [True, True, False, True, True]
    """
    data = read_dataset(X, metric, backend, EUCLIDEAN_SEARCH_METRICS, neighbors=neighbors)
    return data.export(shared_densities(data, n_neighbors).boundary_rows())


def boundary_matching_score(
    X: Any,
    labels: Any,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> float:
    """Compute CVIBI's `bou`, from 0 to 1: it is 1 when no cluster border cuts through dense data.

    With BX the boundary rows of the whole data and BC those of a cluster on its own, it is the sum
    over clusters of |BX ∩ BC| / |BX ∪ BC|. Merging clusters never costs anything, so choose among
    partitions with `cvibi`. Options are as for `boundary_points`, and `noise` is "exclude",
    "assign" or "cluster".

    Raises
    ------
    UndefinedScoreError
        If the data has no boundary point, or most rows are alone in their cluster.
    """
    return BOUNDARY_MATCHING.score(
        X, labels, metric, noise, backend, neighbors, n_neighbors=n_neighbors
    )


def chain_connectivity_score(
    X: Any,
    labels: Any,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> float:
    """Compute CVIBI's `con`, above 0: it is high when no cluster spans a gap.

    From each row, step to the nearest denser point of its cluster until the densest is reached.
    The score is 1 over the sum of every row's longest step. It depends on the data's units and
    tends to grow with the number of clusters, so choose among partitions with `cvibi`. Options
    are as for `boundary_matching_score`.

    Raises
    ------
    UndefinedScoreError
        If every chain has length 0, or most rows are alone in their cluster.
    """
    return CHAIN_CONNECTIVITY.score(
        X, labels, metric, noise, backend, neighbors, n_neighbors=n_neighbors
    )


def _scorer(measure: Callable[[Densities, Partition], float]) -> Callable[..., list[Score]]:
    def compute(batch: Batch, n_neighbors: int | None = None) -> list[Score]:
        densities = shared_densities(batch.data, n_neighbors)
        return batch.each(lambda number: measure(densities, batch.partitions[number]))

    return compute


BOUNDARY_MATCHING = InternalIndex(
    "boundary_matching",
    _scorer(Densities.boundary_matching),
    better="higher",
    range="0 to 1",
    cost="one neighbour search",
    misleads="Merging clusters costs nothing, so every coarse split scores 1.",
    metrics=EUCLIDEAN_SEARCH_METRICS,
)
CHAIN_CONNECTIVITY = InternalIndex(
    "chain_connectivity",
    _scorer(Densities.chain_connectivity),
    better="higher",
    range="0 to ∞",
    cost="one neighbour search",
    misleads="Tends to grow with the number of clusters, and depends on the units.",
    metrics=EUCLIDEAN_SEARCH_METRICS,
)
INDICES = [BOUNDARY_MATCHING, CHAIN_CONNECTIVITY]
