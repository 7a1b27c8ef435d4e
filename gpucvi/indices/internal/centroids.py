"""What the centroid indices share: one summary of each partition in a batch, and its checks."""

from collections.abc import Callable

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import Dataset
from gpucvi.data.noise import require_a_pair, require_clusters
from gpucvi.geometry.centroids import Centroids, Gaps
from gpucvi.indices.base import Batch, Score


def summarise(batch: Batch, number: int) -> Centroids:
    """Return the summary of one of a batch's partitions, which must have a cluster."""
    partition = batch.partitions[number]
    if partition.n_clusters == 0:
        require_clusters(partition)
    return batch.shared(("centroids", number), lambda: Centroids(batch.data, partition))


def summarise_scorable(batch: Batch, number: int, one_cluster: bool = False) -> Centroids:
    """Do as `summarise`, but refuse a cluster for every row and, unless allowed, one for all."""
    partition = batch.partitions[number]
    if not one_cluster:
        require_clusters(partition)
    require_a_pair(partition)
    return summarise(batch, number)


def from_centroids(
    measure: Callable[[Centroids, Dataset], float], one_cluster: bool = False
) -> Callable[[Batch], list[Score]]:
    """Make an index's `compute` from a function of one partition's summary."""
    return lambda batch: batch.each(
        lambda number: float(measure(summarise_scorable(batch, number, one_cluster), batch.data))
    )


def require_scatter(centroids: Centroids) -> None:
    """Require that some row lies away from its centroid."""
    if centroids.within == 0:
        raise UndefinedScoreError(
            f"In each of the {centroids.n_clusters:,} cluster(s) all rows are equal, and this "
            "index needs some scatter within clusters. Recluster more coarsely."
        )


def require_gap(gaps: Gaps) -> float:
    """Return the smallest squared distance between two centres, which must not be 0."""
    first = int(gaps.squares.argmin())
    if gaps.squares[first] == 0:
        raise UndefinedScoreError(
            f"Clusters {first} and {gaps.nearest[first]} (counted from 0 in order of appearance) "
            "have the same centre, and this index divides by the distance between them. Merge "
            "them, or use an index that does not rest on centres, such as the silhouette."
        )
    return float(gaps.squares[first])
