"""Choosing one clustering from many."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucvi.backend.types import BackendName
from gpucvi.candidates.agreement import Jury
from gpucvi.errors import UndefinedScoreError
from gpucvi.geometry.dataset import Dataset, read_dataset
from gpucvi.geometry.inputs import check_choice
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.noise import fill_noise, require_clusters, require_company
from gpucvi.geometry.partitions import (
    Candidate,
    Candidates,
    one_cluster,
    read_candidate,
    read_partitions,
)
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.cvibi import choose_by_cvibi
from gpucvi.indices.registry import INTERNAL
from gpucvi.progress import Report, reporter
from gpucvi.selection.result import Selection


class _Field(NamedTuple):
    """The candidates that may win, all partitions of `data`."""

    data: Dataset
    records: Sequence[Candidate]
    found: Sequence[Partition]
    filled: dict[int, Partition]  # by number, with noise assigned: those that can be judged
    reasons: list[str]
    support: np.ndarray


def select(
    X: Any,
    *,
    candidates: Any = None,
    criterion: str = "agreement",
    metric: str = "euclidean",
    backend: BackendName = "auto",
    random_state: int | None = 0,
    progress: bool | Report = False,
) -> Selection:
    """Choose a clustering of the data, with no parameters needed.

    About 250 settings of k-means, density peaks, DBSCAN and HDBSCAN are tried, and the partition
    that most of the others agree with wins. Above 20,000 rows they are tried on a seeded sample,
    and every other row joins the cluster of its nearest sampled row.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    candidates : list, dict, DataFrame or the result of `sweep`, optional
        Label arrays to choose from. The default pool still votes, but only these can win.
    criterion : str, default="agreement"
        Or the name of an index, such as "cvibi" or "dce_ivi". Noise is assigned before judging.
    metric : {"euclidean", "cosine"}
    backend : {"auto", "cpu", "cuda"}
    random_state : int, default=0
    progress : bool or callable
        Print each stage, or pass it to this function.

    Returns
    -------
    Selection

    Raises
    ------
    UndefinedScoreError
        If none of the given candidates can be judged.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    >>> select(X).n_clusters
    3
    """
    check_choice("criterion", criterion, ["agreement", *INTERNAL])
    if criterion != "agreement":
        INTERNAL[criterion].check_input(metric)
    report, data = reporter(progress), read_dataset(X, metric, backend)
    if candidates is None:
        jury = Jury(data, random_state, report)
        field = _pool_field(jury)
    else:
        records = read_partitions(candidates, "candidates")
        found = [read_candidate(data, record) for record in records]
        jury = Jury(data, random_state, report)
        field = _given_field(jury, records, found)

    report(f"Judging {len(field.records)} candidates by {criterion}")
    table, winner = _judge(field, criterion)
    if winner is None and candidates is not None and criterion != "cvibi":
        raise UndefinedScoreError(
            f"None of the candidates can be judged. For {table.index[0]}: {table.reason.iloc[0]}"
        )
    if winner is None:
        record = one_cluster(data)
        found_all = filled = Partition(record.labels, 1)
        table = pd.concat([_tabulate([record], [filled]).assign(reason=""), table])
    else:
        record, found_all, filled = field.records[winner], field.found[winner], field.filled[winner]
        if field.data is not data:
            report(f"Labelling all {data.n_rows:,} rows")
            found_all, filled = jury.extend(found_all), jury.extend(filled)
    return Selection(
        labels=data.export(filled.labels),
        noise=data.export(found_all.labels < 0),
        n_clusters=filled.n_clusters,
        name=record.name,
        algorithm=record.algorithm,
        params=record.params,
        confidence=0.0 if winner is None else 1 - math.exp((1 - field.support[winner]) / 10),
        criterion=criterion,
        table=table,
        sample_size=jury.sample_size,
        backend=data.backend.name,
        engine=jury.sample.index.engine,
    )


def _pool_field(jury: Jury) -> _Field:
    named = Candidates(s.record(found) for s, found in zip(jury.settings, jury.found, strict=True))
    support = jury.support() if jury.filled else np.empty(0)
    filled = dict(enumerate(jury.filled))
    return _Field(jury.sample, named.records, jury.found, filled, [""] * len(filled), support)


def _given_field(jury: Jury, records: Sequence[Candidate], found: Sequence[Partition]) -> _Field:
    filled, reasons = {}, [record.reason for record in records]
    for number, partition in enumerate(found):
        try:
            require_clusters(partition)
            whole = fill_noise(jury.data, partition)
            require_company(jury.data, whole)
            filled[number] = whole
        except UndefinedScoreError as error:
            reasons[number] = reasons[number] or str(error)
    support = np.full(len(records), np.nan)
    if filled:
        support[list(filled)] = jury.support([jury.restrict(each) for each in filled.values()])
    return _Field(jury.data, records, found, filled, reasons, support)


def _judge(field: _Field, criterion: str) -> tuple[pd.DataFrame, int | None]:
    """Return the table of candidates, best first, and the winner's number if there is one."""
    judged, reasons = list(field.filled), list(field.reasons)
    scores, merits = field.support.copy(), field.support.copy()
    if criterion == "cvibi" and judged:
        records = [replace(field.records[i], labels=field.filled[i].labels) for i in judged]
        result = choose_by_cvibi(field.data, records)
        scores[judged] = result.candidates.score
        merits[judged] = np.where(result.candidates.index == result.name, np.inf, np.nan)
    elif criterion != "agreement" and judged:
        index, batch = INTERNAL[criterion], Batch(field.data, list(field.filled.values()))
        values = index.compute(batch)
        scores[judged] = numbers = as_numbers(values)
        sign = 1 if index.better == "higher" else -1
        merits[judged] = index.merit(batch, numbers) if index.merit else sign * numbers
        for number, value in zip(judged, values, strict=True):
            reasons[number] = str(value) if isinstance(value, Exception) else ""
    order = np.lexsort([-field.support, -merits])
    table = _tabulate(field.records, field.found).assign(
        support=field.support, score=scores, reason=reasons
    )
    return table.iloc[order], None if np.isnan(merits).all() else int(order[0])


def _tabulate(records: Sequence[Candidate], found: Sequence[Partition]) -> pd.DataFrame:
    columns = {
        "algorithm": [record.algorithm for record in records],
        "params": [record.params for record in records],
        "n_clusters": [partition.n_clusters for partition in found],
        "noise": [float((partition.labels < 0).mean()) for partition in found],
    }
    return pd.DataFrame(columns, index=pd.Index([record.name for record in records], name="name"))
