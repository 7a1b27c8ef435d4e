"""CVNN: separation by nearest neighbours plus compactness, relative to the partitions compared."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, BackendName
from gpucvi.data.dataset import ALL_METRICS, Dataset, read_dataset
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.noise import treat_noise
from gpucvi.data.pair_sources import sparse_neighbors
from gpucvi.data.partitions import read_candidate, read_partitions
from gpucvi.data.validation import check_choice, check_integer
from gpucvi.indices.base import Batch, InternalIndex, Score, as_numbers
from gpucvi.indices.internal.cluster_distances import pairs_within
from gpucvi.indices.internal.pairwise import cluster_sizes, require_pairs

if TYPE_CHECKING:
    import pandas as pd


def cvnn(
    X: Any,
    partitions: Any,
    *,
    n_neighbors: int = 5,
    metric: str | None = None,
    noise: Literal["assign", "cluster"] = "assign",
    backend: BackendName = "auto",
) -> "pd.DataFrame":
    """Compare partitions by CVNN, from 0 to 2: lower is better.

    A partition's separation is the largest share, over its clusters, of the rows' nearest
    neighbours that lie in other clusters. Its compactness is the mean of all distances within
    clusters, where Liu and others (2013) sum each cluster's mean. The score adds the two, each
    divided by its largest value among the partitions (or counting 0 if that is 0), so it means
    nothing outside this comparison.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    partitions : list, dict or DataFrame of label arrays, or the result of `sweep`
    n_neighbors : int
        A row is not its own neighbour, and the lowest row wins a tie.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
        By default the metric of the sweep's estimator, and "euclidean" for plain labels.
        `attrs["metric"]` records what was used.
    noise : {"assign", "cluster"}
        Noise cannot be excluded, because all partitions must cover the same rows.
    backend : {"auto", "cpu", "cuda"}

    Returns
    -------
    DataFrame
        One row a partition: separation, compactness, score, and the reason if those are NaN.

    Examples
    --------
    >>> X = [[0], [1], [10], [11]]
    >>> cvnn(X, [[0, 0, 1, 1], [0, 1, 0, 1]], n_neighbors=1).score.tolist()
    [0.1, 2.0]
    """
    import pandas as pd

    check_choice("noise", noise, ("assign", "cluster"))
    records = read_partitions(partitions)
    data = read_dataset(X, resolve_metric(metric, X, records), backend, ALL_METRICS, sparse=True)
    given = [read_candidate(data, record) for record in records]
    batch = Batch(data, [treat_noise(data, p, noise)[1] if p.n_clusters else p for p in given])
    separation, compactness, scores = _terms(batch, n_neighbors)
    reasons = [
        record.reason or (str(score) if isinstance(score, Exception) else "")
        for record, score in zip(records, scores, strict=True)
    ]
    columns = separation, compactness, as_numbers(scores), reasons
    table = pd.DataFrame(
        dict(zip(("separation", "compactness", "score", "reason"), columns, strict=True)),
        index=pd.Index([record.name for record in records], name="name"),
    )
    table.attrs["metric"] = data.metric
    return table


def _terms(batch: Batch, n_neighbors: int) -> tuple[np.ndarray, np.ndarray, list[Score]]:
    """Return each partition's separation, compactness and score."""
    check_integer("n_neighbors", n_neighbors)
    data = batch.data

    def separate(number: int) -> float:
        require_pairs(batch, number)
        if n_neighbors >= data.n_rows:
            raise UndefinedScoreError(
                f"CVNN looks at {n_neighbors} neighbours of each row, but there are only "
                f"{data.n_rows} rows. Lower n_neighbors."
            )
        labels = batch.partitions[number].labels
        foreign = sum(labels[rows] != labels for rows in _neighbor_rows(data, n_neighbors))
        counts = data.xp.bincount(labels, data.xp.asarray(foreign, np.float64))
        return float((counts / cluster_sizes(batch, number)).max()) / n_neighbors

    def compact(number: int) -> float:
        if isinstance(reason := separations[number], UndefinedScoreError):
            raise reason
        pairs, sums = pairs_within(batch, number)
        return float(sums.sum() / pairs.sum())

    separations = batch.each(separate)
    terms = as_numbers(separations), as_numbers(batch.each(compact))
    totals = np.sum([term / (np.nanmax(np.append(term, 0)) or 1) for term in terms], axis=0)
    scores = [
        reason if isinstance(reason, Exception) else float(total)
        for reason, total in zip(separations, totals, strict=True)
    ]
    return *terms, scores


def _neighbor_rows(data: Dataset, k: int) -> Array:
    def search() -> Array:
        if data.is_sparse:
            return sparse_neighbors(data, k)
        return data.rows[data.neighbors(k).positions[:, data.positions]]

    return data.shared(("neighbor rows", k), search)


def _compute(batch: Batch, n_neighbors: int = 5) -> list[Score]:
    return _terms(batch, n_neighbors)[2]


CVNN = InternalIndex(
    "cvnn",
    _compute,
    better="lower",
    range="0 to 2",
    cost="one neighbour search, and one pass over all pairs except for cosine",
    misleads="Adding or removing a partition changes the others' scores, and may reorder them.",
    metrics=ALL_METRICS,
    sparse=True,
    relative=True,
)
INDICES = [CVNN]
