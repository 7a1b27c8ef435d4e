"""CVIBI: choosing among partitions by where its two curves bend."""

import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.notebook import Shown
from gpucvi.backend.types import Array, BackendName, NeighborSearch
from gpucvi.data.dataset import EUCLIDEAN_SEARCH_METRICS, Dataset, read_dataset
from gpucvi.data.labels import Partition
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.noise import fill_noise
from gpucvi.data.partitions import Candidate, one_cluster, read_candidate, read_partitions
from gpucvi.indices.base import Batch, InternalIndex, Score
from gpucvi.indices.internal.densities import shared_densities

_DECIMALS = 12
_NO_F = (
    "F belongs to the best partition for each number of clusters but the least and the greatest."
)


@dataclass(frozen=True, eq=False)
class CVIBIResult(Shown):
    """CVIBI's choice, and the evidence for it.

    Attributes
    ----------
    n_clusters, labels
        The chosen partition, with its noise assigned.
    name, algorithm, params
        Where it came from; "one cluster" if nothing better was found.
    eps_interval : (float, float) or None
        For a sweep over `eps`: the run of swept values, around the chosen one, that give this
        number of clusters.
    suggestions : dict
        The number of clusters that each algorithm's own curve suggests.
    table : DataFrame
        The curves. For each algorithm and number of clusters, the best partition: `algorithm`,
        `n_clusters`, `bou`, `chain_sum` and `score` (F), indexed by name.
    candidates : DataFrame
        The same for every partition given, with the `reason` where it is undefined.
    backend, engine
        What computed it.
    neighbors : {"exact", "approximate"}
        The search that was used.
    metric : {"euclidean", "cosine", "correlation", "haversine"}
        The metric by which the partitions were judged.
    """

    n_clusters: int
    labels: Array = field(repr=False)
    name: str
    algorithm: str
    params: dict[str, Any]
    eps_interval: tuple[float, float] | None
    suggestions: dict[str, int]
    table: pd.DataFrame = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)
    backend: str
    engine: str
    neighbors: str
    metric: str


def cvibi(
    X: Any,
    partitions: Any,
    *,
    n_neighbors: int | None = None,
    metric: str | None = None,
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
) -> CVIBIResult:
    """Choose the number of clusters, a parameter or an algorithm by CVIBI.

    At the right number of clusters, `boundary_matching_score` starts to fall and the sum of the
    chains stops falling. F is the product of the two curvatures, and the largest F wins. Among
    several algorithms the winner is the finest partition whose boundaries match perfectly.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    partitions : list, dict, DataFrame or the result of `sweep`
        Label arrays, or `{algorithm: label arrays}`. Noise is assigned first. The largest number
        of clusters has no F, so go past the one that you expect.
    metric : {"euclidean", "cosine", "correlation", "haversine"}, optional
        By default the metric of the sweep's estimator, and "euclidean" for plain labels.
    n_neighbors, neighbors, backend
        As for `boundary_points`.

    Returns
    -------
    CVIBIResult

    Examples
    --------
    >>> import gpucvi
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    >>> cvibi(X, gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 9))).n_clusters
    3
    """
    records = read_partitions(partitions)
    metric = resolve_metric(metric, X, records, EUCLIDEAN_SEARCH_METRICS)
    data = read_dataset(X, metric, backend, EUCLIDEAN_SEARCH_METRICS, neighbors=neighbors)
    return choose_by_cvibi(data, records, n_neighbors)


def choose_by_cvibi(
    data: Dataset, records: Sequence[Candidate], n_neighbors: int | None = None
) -> CVIBIResult:
    """Do the work of `cvibi` on a checked dataset."""
    records = [one_cluster(data), *records]
    measured = _measure(data, records, n_neighbors)
    algorithms = measured.algorithm[1:].unique()
    curves = {algorithm: _curve(measured, algorithm) for algorithm in algorithms}
    table = pd.concat(curves.values())
    measured["score"] = table.score.dropna()

    suggested = {algorithm: _suggest(curve) for algorithm, curve in curves.items()}
    number = _finest_match(table) if len(curves) > 1 else 0
    if number == 0:
        offers = [suggested[algorithm] for algorithm, curve in curves.items() if len(curve) > 1]
        number = _best_first(measured.loc[offers or [0]]).index[0]

    winner = records[number]
    partition = fill_noise(data, read_candidate(data, winner))
    return CVIBIResult(
        n_clusters=partition.n_clusters,
        labels=data.export(partition.labels),
        name=winner.name,
        algorithm=winner.algorithm,
        params=winner.params,
        eps_interval=eps_interval(records, measured.n_clusters.tolist(), number),
        suggestions={key: int(measured.n_clusters[row]) for key, row in suggested.items()},
        table=table.drop(columns="reason").set_index("name"),
        candidates=measured[1:].set_index("name"),
        backend=data.backend.name,
        engine=data.index.engine,
        neighbors=data.search,
        metric=data.metric,
    )


def _compute(batch: Batch, n_neighbors: int | None = None) -> list[Score]:
    """Return F, with all the partitions on one curve."""
    records = [Candidate(str(number), each.labels) for number, each in enumerate(batch.partitions)]
    table = choose_by_cvibi(batch.data, records, n_neighbors).candidates
    return [
        UndefinedScoreError(reason or _NO_F) if math.isnan(score) else score
        for score, reason in zip(table.score, table.reason, strict=True)
    ]


CVIBI = InternalIndex(
    "cvibi",
    _compute,
    better="higher",
    range="0 to ∞",
    cost="one neighbour search",
    misleads="Over-splits a single column, hardly ever answers 1, and cannot choose the largest k.",
    relative=True,
    metrics=EUCLIDEAN_SEARCH_METRICS,
)
INDICES = [CVIBI]


def eps_interval(
    records: Sequence[Candidate], n_clusters: Sequence[int], chosen: int
) -> tuple[float, float] | None:
    """Return the run of swept `eps` around the chosen record that gives as many clusters."""
    winner = records[chosen]
    if not isinstance(winner.params.get("eps"), numbers.Real):
        return None
    alike = sorted(
        (record.params["eps"], count)
        for record, count in zip(records, n_clusters, strict=True)
        if record.params.get("eps") is not None and _all_but_eps(record) == _all_but_eps(winner)
    )
    runs = ([eps for eps, _ in run] for _, run in itertools.groupby(alike, lambda pair: pair[1]))
    run = next(run for run in runs if winner.params["eps"] in run)
    return float(run[0]), float(run[-1])


def _all_but_eps(record: Candidate) -> str:
    """Describe the other settings, with those that the estimator had before the sweep."""
    settings = record.params if record.estimator is None else record.estimator.get_params()
    return str([record.algorithm, settings | {"eps": None}])


def _measure(data: Dataset, records: Sequence[Candidate], n_neighbors: int | None) -> pd.DataFrame:
    """Tabulate bou and the chain sum; the first record is the one-cluster partition."""
    partitions = data.run_tasks(lambda r: read_candidate(data, r), records)
    densities = shared_densities(data, n_neighbors)

    def measure(pair: tuple[Candidate, Partition]) -> tuple[Any, ...]:
        record, partition = pair
        values, reason = (math.nan, math.nan), record.reason
        try:
            if densities.points.n_rows == 1:
                raise UndefinedScoreError("All rows are equal, so every chain has length 0.")
            values = densities.measure(fill_noise(data, partition))
        except UndefinedScoreError as error:
            reason = reason or str(error)
        return record.name, record.algorithm, partition.n_clusters, *values, math.nan, reason

    rows = data.run_tasks(measure, zip(records, partitions, strict=True))
    columns = ["name", "algorithm", "n_clusters", "bou", "chain_sum", "score", "reason"]
    return pd.DataFrame(rows, columns=columns)


def _best_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.lexsort([table.chain_sum, -table.bou.round(_DECIMALS)])]


def _curve(measured: pd.DataFrame, algorithm: str) -> pd.DataFrame:
    """Return an algorithm's best partition for each number of clusters, from 1 up, with its F."""
    own = measured[(measured.algorithm == algorithm) & (measured.n_clusters > 1)]
    best = _best_first(own.dropna(subset="bou")).drop_duplicates("n_clusters")
    curve = pd.concat([measured[:1], best.sort_values("n_clusters")])
    counts, bou, chains = curve[["n_clusters", "bou", "chain_sum"]].to_numpy(float).T
    score = np.full(len(curve), np.nan)
    score[1:-1] = _curvature(counts, -bou) * _curvature(counts, chains / chains[0])
    return curve.assign(algorithm=algorithm, score=score)


def _curvature(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Measure the upward bend at each inner point of a curve."""
    slopes = np.diff(values) / np.diff(counts)
    left, right = slopes[:-1], slopes[1:]
    bend = np.where(right - left < 10.0**-_DECIMALS, 0.0, right - left)
    return bend**2 / (1 + (left + right) ** 2) ** 1.5


def _suggest(curve: pd.DataFrame) -> int:
    return curve.score.idxmax() if curve.score.max() > 0 else _finest_match(curve)


def _finest_match(table: pd.DataFrame) -> int:
    """Return the record with the most clusters whose boundaries match, or 0 for one cluster."""
    matches = table[table.bou.round(_DECIMALS) == 1]
    if matches.empty:
        return 0
    return _best_first(matches[matches.n_clusters == matches.n_clusters.max()]).index[0]
