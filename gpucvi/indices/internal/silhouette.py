"""The silhouette: how much nearer each row is to its own cluster than to the next."""

from typing import Any

import numpy as np

from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import PAIRS
from gpucvi.data.dataset import ALL_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise, treat_noise
from gpucvi.data.validation import check_integer
from gpucvi.geometry.pair_pass import NEAREST_MEAN, OWN_SUM
from gpucvi.indices.base import Batch, InternalIndex, Score, contrast
from gpucvi.indices.internal.cluster_distances import cluster_distances
from gpucvi.indices.internal.pairwise import cluster_sizes


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = 0,
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the mean silhouette, from -1 to 1: higher is better.

    A row's silhouette is (b - a) / max(a, b), where a is its mean distance to the rest of its
    cluster and b its smallest mean distance to another cluster (Rousseeuw, 1987). It is 0 for a row
    that is alone in its cluster, and where a and b are both 0. Memory is linear in rows; time is
    quadratic, or linear for the cosine metric. Dense rows that repeat often count once.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        For "precomputed", the dense (n_rows, n_rows) distances.
    labels : array-like of shape (n_rows,)
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
        "l2", "l1" and "cityblock" are also understood.
    sample_size : int, optional
        Score only this many random rows, among themselves. They are the rows that scikit-learn
        draws for the same `random_state`, and may include noise.
    random_state : int, NumPy generator or None
    noise : {"exclude", "assign", "cluster"}
    backend : {"auto", "cpu", "cuda"}

    Raises
    ------
    UndefinedScoreError
        If there are fewer than two clusters, or one for every row.

    Examples
    --------
    >>> silhouette_score([[0], [1], [2], [10]], [0, 0, 1, 3])
    0.125
    """
    if sample_size is not None:
        check_integer("sample_size", sample_size)
    data, partition = SILHOUETTE.read(X, labels, metric, backend)
    if sample_size is not None:
        if noise == "assign":  # to the nearest of all rows, not of those drawn
            data, partition = treat_noise(data, partition, noise)
        data, partition = _draw(data, partition, sample_size, random_state)
    data, partition = treat_noise(data, partition, noise)
    return float(_widths(Batch(data, [partition]), 0).mean())


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> Array:
    """Compute each row's silhouette, as `silhouette_score` defines it and with its options.

    Returns
    -------
    float64 array of shape (n_rows,)
        NaN for the noise rows that `noise="exclude"` leaves out.

    Examples
    --------
    >>> silhouette_samples([[0], [1], [2], [10], [50]], [0, 0, 1, 3, -1]).tolist()
    [0.5, 0.0, 0.0, 0.0, nan]
    """
    data, partition = SILHOUETTE.read(X, labels, metric, backend)
    kept, treated = treat_noise(data, partition, noise)
    widths = _widths(Batch(kept, [treated]), 0)
    if kept.n_rows == data.n_rows:
        return data.export(widths)
    padded = data.xp.full(data.n_rows, np.nan)
    padded[partition.labels >= 0] = widths
    return data.export(padded)


def _draw(
    data: Dataset, partition: Partition, size: int, random_state: Any
) -> tuple[Dataset, Partition]:
    rows = data.backend.arrays.asarray(draw_rows(data.n_rows, size, random_state))
    return data.subset(rows), Partition(*data.backend.tables.renumber(partition.labels[rows]))


def draw_rows(n_rows: int, size: int, random_state: Any) -> np.ndarray:
    """Return the sample of rows that scikit-learn's silhouette draws for this `random_state`."""
    if random_state is None:
        random_state = np.random
    elif not isinstance(random_state, np.random.RandomState | np.random.Generator):
        check_integer("random_state", random_state, 0)
        random_state = np.random.RandomState(random_state)
    return random_state.permutation(n_rows)[:size]


def _widths(batch: Batch, number: int) -> Array:
    xp, rows = batch.data.xp, cluster_distances(batch, number)
    others = cluster_sizes(batch, number)[batch.partitions[number].labels] - 1
    own, nearest = rows[OWN_SUM] / xp.maximum(others, 1), rows[NEAREST_MEAN]
    return xp.where(others > 0, contrast(nearest, own, xp), 0.0)


def _compute(batch: Batch) -> list[Score]:
    return batch.each(lambda number: float(_widths(batch, number).mean()))


SILHOUETTE = InternalIndex(
    "silhouette",
    _compute,
    better="higher",
    range="-1 to 1",
    cost="one pass over all pairs; rows × clusters for cosine",
    misleads="Favours round, equally spread clusters, and merges groups that lie near each other.",
    metrics=ALL_METRICS,
    sparse=True,
    work=PAIRS,
)
INDICES = [SILHOUETTE]
