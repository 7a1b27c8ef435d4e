"""Scoring many partitions by many indices, sharing what they have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from gpucvi.backend.types import BackendName
from gpucvi.errors import UndefinedScoreError
from gpucvi.geometry.dataset import ALL_METRICS, Dataset, read_dataset
from gpucvi.geometry.inputs import check_choice, is_sparse
from gpucvi.geometry.labels import Partition, read_labels
from gpucvi.geometry.noise import Noise, treat_noise
from gpucvi.geometry.partitions import read_candidate, read_partitions
from gpucvi.indices.base import Batch, InternalIndex, Score, as_numbers
from gpucvi.indices.external import count_table
from gpucvi.indices.registry import EXTERNAL, INTERNAL, ExternalIndex, find_index
from gpucvi.progress import Report, reporter

_USUAL = "silhouette", "calinski_harabasz", "davies_bouldin", "disco"
_USUAL_EXTERNAL = "adjusted_rand", "normalized_mutual_info", "purity"


def evaluate(
    X: Any,
    candidates: Any,
    *,
    indices: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    truth: Any = None,
    metric: str = "euclidean",
    noise: Noise = "assign",
    backend: BackendName = "auto",
    progress: bool | Report = False,
) -> pd.DataFrame:
    """Score every candidate by every index.

    Neighbours, trees and the pass over all pairs are computed once for all of them.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Sparse or precomputed, for the indices that serve such input.
    candidates : list, dict, DataFrame or the result of `sweep`
    indices : list of str, dict or "all", optional
        Names, or `{name: options}`. By default silhouette, Calinski-Harabasz, Davies-Bouldin and
        DISCO, as far as they serve the input, and with `truth` also ARI, NMI and purity.
    truth : array-like of shape (n_rows,), optional
        Reference labels, for the external indices. These treat -1 as a label, whatever `noise` is.
    metric : {"euclidean", "cosine", "manhattan", "precomputed"}
    noise : {"assign", "exclude", "cluster"}
        The default keeps a candidate from winning by discarding rows. Under the other two, DBCV
        and DISCO follow their own published rule.
    backend : {"auto", "cpu", "cuda"}
    progress : bool or callable
        Print each index's name, or pass it to this function.

    Returns
    -------
    DataFrame
        One row a candidate, indexed by name: `n_clusters`, one column an index, and the `reason`
        for any NaN.

    Examples
    --------
    >>> X = [[0], [1], [5], [6]]
    >>> table = evaluate(X, {"pairs": [0, 0, 1, 1], "one": [0, 0, 0, 0]}, indices=["dunn"])
    >>> table.dunn.tolist()
    [4.0, nan]
    """
    check_choice("noise", noise, ("assign", "exclude", "cluster"))
    check_choice("metric", metric, ALL_METRICS)
    wanted = _read_indices(indices, metric, is_sparse(X), truth is not None)
    report, data = reporter(progress), read_dataset(X, metric, backend, ALL_METRICS, sparse=True)
    records = read_partitions(candidates, "candidates")
    found = data.backend.arrays.run_tasks(lambda record: read_candidate(data, record), records)
    tables = []
    if truth is not None:
        reference = read_labels(data.backend, truth, data.n_rows, "truth").labels
        tables = [count_table(data.backend, reference, partition.labels) for partition in found]

    internal = [(index, options) for index, options in wanted if isinstance(index, InternalIndex)]
    scores = _score_internal(data, found, internal, noise, report)
    for index, options in wanted:
        if isinstance(index, ExternalIndex):
            scores[index.name] = [_attempt(index.compute, table, **options) for table in tables]

    table = pd.DataFrame(index=pd.Index([record.name for record in records], name="name"))
    table["n_clusters"] = [partition.n_clusters for partition in found]
    for index, _ in wanted:
        table[index.name] = as_numbers(scores[index.name])
    table.loc[[record.labels is None for record in records], list(scores)] = float("nan")
    table["reason"] = [record.reason or _explain(scores, at) for at, record in enumerate(records)]
    return table


def _read_indices(
    indices: Any, metric: str, sparse: bool, has_truth: bool
) -> list[tuple[InternalIndex | ExternalIndex, Mapping[str, Any]]]:
    """Return each wanted index with its options, having checked that it serves the input."""
    if indices is None or (isinstance(indices, str) and indices == "all"):
        internal, external = (INTERNAL, EXTERNAL) if indices else (_USUAL, _USUAL_EXTERNAL)
        served = [name for name in internal if INTERNAL[name].serves(metric, sparse)]
        indices = served + list(external if has_truth else ())
    if not isinstance(indices, Mapping):
        indices = dict.fromkeys([indices] if isinstance(indices, str) else indices, {})
    if not indices:
        raise ValueError("indices is empty; name at least one, or leave it out.")
    wanted = [(find_index(name), options or {}) for name, options in indices.items()]
    for index, _ in wanted:
        if isinstance(index, InternalIndex):
            index.check_input(metric, sparse)
        elif not has_truth:
            raise ValueError(f"The {index.name} index compares with reference labels; give truth.")
    return wanted


def _score_internal(
    data: Dataset,
    found: Sequence[Partition],
    wanted: Sequence[tuple[InternalIndex, Mapping[str, Any]]],
    noise: Noise,
    report: Report,
) -> dict[str, list[Score]]:
    """Score the partitions that keep every row in one batch, and each other one on its own rows."""
    own_rule = [pair for pair in wanted if pair[0].own_noise and noise != "assign"]
    treated = [pair for pair in wanted if pair not in own_rule]
    scores: dict[str, dict[int, Score]] = {index.name: {} for index, _ in wanted}

    def run(rows: Dataset, partitions: dict[int, Partition], indices: Sequence[Any]) -> None:
        batch = Batch(rows, list(partitions.values()))
        for index, options in indices if partitions else ():
            if index.relative and rows is not data:
                reason = "It compares partitions of the same rows; use noise='assign'."
                values = [UndefinedScoreError(reason)]
            else:
                report(f"Computing {index.name}")
                values = index.compute(batch, **options)
            scores[index.name].update(zip(partitions, values, strict=True))

    whole = {}
    for number, partition in enumerate(found if treated else ()):
        outcome = _attempt(treat_noise, data, partition, noise)
        if isinstance(outcome, UndefinedScoreError):
            for index, _ in treated:
                scores[index.name][number] = outcome
        elif outcome[0] is data:
            whole[number] = outcome[1]
        else:
            run(outcome[0], {number: outcome[1]}, treated)
    run(data, whole, treated)
    run(data, dict(enumerate(found)), own_rule)
    return {name: [column[at] for at in range(len(found))] for name, column in scores.items()}


def _attempt(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except UndefinedScoreError as error:
        return error


def _explain(scores: Mapping[str, Sequence[Score]], number: int) -> str:
    """Give each cause once, after the indices that it leaves undefined."""
    causes: dict[str, list[str]] = {}
    for name, column in scores.items():
        if isinstance(column[number], UndefinedScoreError):
            causes.setdefault(str(column[number]), []).append(name)
    return " ".join(f"{', '.join(names)}: {cause}" for cause, names in causes.items())
