"""What becomes of the rows that a partition calls noise."""

from typing import Any, Literal, TypeAlias, get_args

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import Array, BackendName, NeighborSearch, Rule
from gpucvi.data.dataset import ALL_METRICS, Dataset, read_dataset
from gpucvi.data.labels import Partition, label_values, read_labels
from gpucvi.data.nearest import no_matches, update_matches
from gpucvi.data.pair_sources import sparse_donors
from gpucvi.data.rows import Rows
from gpucvi.data.validation import check_choice

Noise: TypeAlias = Literal["exclude", "assign", "cluster"]
NOISE_RULES = get_args(Noise)


def assign_noise(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> Array:
    """Give each noise row the label of the nearest clustered row, the lowest row on ties.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        For "precomputed", the dense (n_rows, n_rows) distances.
    labels : array-like of shape (n_rows,)
        Negative labels are noise.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}

    Returns
    -------
    array of shape (n_rows,)
        The clustered rows keep the labels that they had.

    Raises
    ------
    UndefinedScoreError
        If every row is noise.

    Examples
    --------
    >>> assign_noise([[0], [1], [4], [9], [10]], [7, 7, -1, 3, 3]).tolist()
    [7, 7, 7, 3, 3]
    """
    data = read_dataset(X, metric, backend, ALL_METRICS, sparse=True, neighbors=neighbors)
    donors = _donors(data, read_labels(data.backend, labels, data.n_rows))
    labels = label_values(labels)
    if on_device(labels):
        given = labels.reshape(-1)
        return given[get_backend("cuda").arrays.asarray(donors)]
    filled = get_backend("cpu").arrays.asarray(labels).take(data.backend.arrays.to_host(donors))
    numeric = filled.dtype.kind in "biuf"
    return data.export(data.backend.arrays.asarray(filled)) if numeric else filled


def fill_noise(data: Dataset, partition: Partition) -> Partition:
    """Return the partition with each noise row in the cluster of the nearest clustered row."""
    if partition.labels.min() >= 0:
        return partition
    filled = data.backend.arrays.take(partition.labels, _donors(data, partition))
    return Partition(*data.backend.tables.renumber(filled))


def treat_noise(data: Dataset, partition: Partition, noise: Noise) -> tuple[Dataset, Partition]:
    """Apply a `noise=` option, returning the rows to score and their noise-free partition."""
    check_choice("noise", noise, NOISE_RULES)
    labels = partition.labels
    if labels.min() >= 0:
        return data, partition
    if noise == "assign":
        return data, fill_noise(data, partition)
    if noise == "cluster":
        return data, Partition(*data.backend.tables.renumber(labels + 1))
    _require_a_cluster(partition)
    kept = data.xp.flatnonzero(labels >= 0)
    return data.subset(kept), Partition(labels[kept], partition.n_clusters)


def require_clusters(partition: Partition) -> None:
    """Require the two clusters that a comparison between clusters needs."""
    _require_a_cluster(partition)
    if partition.n_clusters == 1:
        raise UndefinedScoreError(
            "There is only one cluster, noise aside, and this needs at least two. "
            "Recluster more finely."
        )


def require_a_pair(partition: Partition) -> None:
    """Require that two rows of a noise-free partition share a cluster."""
    if partition.n_clusters == len(partition.labels):
        raise UndefinedScoreError(
            f"Each of the {partition.n_clusters:,} rows is a cluster of its own, so there is no "
            "distance within a cluster. Recluster more coarsely."
        )


def require_company(data: Dataset | Rows, partition: Partition) -> None:
    """Require that at least half the rows of a noise-free partition share their cluster."""
    n_rows = len(partition.labels)
    if 2 * partition.n_clusters > n_rows > 1:
        alone = int((data.xp.bincount(partition.labels) == 1).sum())
        if 2 * alone > n_rows:
            raise UndefinedScoreError(
                f"{alone} of {n_rows} rows are alone in their cluster. Recluster more coarsely."
            )


def _require_a_cluster(partition: Partition) -> None:
    if partition.n_clusters == 0:
        raise UndefinedScoreError(
            "Every row is noise, so there is no cluster. Recluster with a looser setting."
        )


def _donors(data: Dataset, partition: Partition) -> Array:
    """Return, for each row, itself if it is clustered and else the nearest clustered row."""
    _require_a_cluster(partition)
    if data.is_sparse:
        return sparse_donors(data, partition.labels < 0)
    xp = data.xp
    is_noise = data.by_position(partition.labels) < 0
    queries = xp.flatnonzero(is_noise).astype(xp.int32)
    rule = Rule(components=is_noise.astype(xp.int32))
    if (lists := data.known_neighbors) is None:
        nearest = data.index.search(1, rule, queries).positions[0]
    else:
        nearest = update_matches(data, rule, lists, no_matches(data, is_noise)).positions[queries]
    donors = xp.arange(data.n_rows, dtype=xp.int32)
    donors[data.rows[queries]] = data.rows[nearest]
    return donors
