"""The table of the candidates that compete, in the order of the criterion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.data.rows import Rows
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal.cvibi import choose_by_cvibi
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection.describe import Figures
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.rank import Ranking

_OUT_OF_TIME = "Skipped: the time budget ran out."


class Contender(NamedTuple):
    """An entry that may win, under its name in the table, and its row of the figures."""

    entry: Entry
    row: int


def order_candidates(
    pool: Pool, figures: Figures, ranking: Ranking, data: Rows, options: Options, given: bool
) -> tuple[pd.DataFrame, list[Contender]]:
    """Return the table, and the candidates that may win; both best first.

    The user's compete if they were `given`, each in its best view, and otherwise the pool's own.
    """
    rows = figures.row_of
    numbers = [at for at, entry in enumerate(pool.entries) if (entry.setting is None) == given]
    if given and numbers:
        by_view = np.reshape(numbers, (-1, len(pool.datasets)))
        numbers = by_view[
            np.arange(len(by_view)), ranking.score[rows[by_view]].argmax(axis=1)
        ].tolist()
    entries, rows = [pool.entries[at] for at in numbers], rows[numbers]
    weights = None
    if options.min_cluster_size and not given:  # the sample only estimates a size among all rows
        donors = data.backend.arrays.to_host(pool.donors(data, pool.sample.views[0]))
        weights = np.bincount(donors, minlength=len(pool.sample.rows))
    others = (
        pool.refused
        if given
        else [(replace(each, reason=_OUT_OF_TIME), None) for each in pool.skipped]
    )
    records = Candidates(
        [*(each.record for each in entries), *(each for each, _ in others)]
    ).records
    reasons = [_objection(entry, options, weights) for entry in entries] + [
        each.reason for each, _ in others
    ]

    def padded(values: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.r_[values, np.full(len(others), np.nan)]

    merit, view_score = padded(ranking.merit[rows]), padded(ranking.score[rows])
    eligible = [at for at in range(len(entries)) if not reasons[at]]
    scores, standing = np.full((2, len(records)), np.nan)
    scores[eligible] = standing[eligible] = merit[eligible]
    if options.criterion != "agreement" and eligible:
        named = [entries[at]._replace(record=records[at]) for at in eligible]
        scores[eligible], standing[eligible], causes = _score_by_index(
            pool, named, data, options, given
        )
        for at, cause in zip(eligible, causes, strict=True):
            reasons[at] = cause

    table = _tabulate(records, [each.found for each in entries] + [found for _, found in others])
    table = table.assign(
        view=[pool.view_of(each).name for each in entries] + [""] * len(others),
        support=padded(np.exp(figures.columns["support"][rows]) - 0.3 if entries else [])
        .round(4)
        .clip(0),
        merit=merit,
        confidence=padded(ranking.confidence[rows]).round(4),
        score=scores,
        reason=reasons,
    )
    order = np.lexsort([-view_score, -np.where(np.isnan(scores), np.nan, merit), -standing])
    ranked = order[~np.isnan(standing[order])].tolist()
    return table.iloc[order], [
        Contender(entries[at]._replace(record=records[at]), rows[at]) for at in ranked
    ]


def head_table(
    table: pd.DataFrame, record: Candidate, answer: Partition, confidence: float
) -> pd.DataFrame:
    """Put the answer first. It need not be one of the candidates."""
    if record.name in table.index:
        return table.iloc[(table.index != record.name).argsort(kind="stable")]
    row = _tabulate([record], [answer]).assign(view="", confidence=round(confidence, 4), reason="")
    row = row.reindex(columns=table.columns)
    return pd.concat([row, table]) if len(table) else row


def explain_no_winner(table: pd.DataFrame, options: Options, given: bool) -> UndefinedScoreError:
    """Say why none of the table's candidates can be chosen."""
    if not given:
        table = table[table.algorithm.isin(options.algorithms)]
    counts = table.n_clusters
    if not len(table) and options.min_cluster_size:
        cause = "No setting finds two clusters of min_cluster_size rows. Lower it."
    elif not len(table):
        cause = "No setting finds two clusters: X may have too few distinct rows."
    elif counts.max() > 1 and not any(map(options.allows, counts)):
        cause = (
            f"None has a number of clusters that n_clusters allows; they have {counts.min()} to "
            f"{counts.max()}. Change n_clusters"
        )
        cause += "." if given else "; X may have too few distinct rows, or other options forbid it."
    else:
        at = int(counts.map(options.allows).argmax())  # one whose reason is not its count
        cause = f"For {table.index[at]}: {table.reason.iloc[at]}"
    return UndefinedScoreError(f"No candidate can be chosen. {cause}")


def _score_by_index(
    pool: Pool, entries: list[Entry], data: Rows, options: Options, given: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return an index's scores, its ratings of them, and the reason for each that it lacks."""
    asarray = data.backend.arrays.asarray
    view = pool.sample.views[0]
    view = (
        replace(view, unit_after=True) if data.metric == "cosine" and view.name != "raw" else view
    )
    X = view.apply(data.whole() if given else data.take(pool.sample.rows)).X
    seen = Dataset(data.backend, X, data.metric, approximate=options.neighbors == "approximate")
    partitions = [each.filled._replace(labels=asarray(each.filled.labels)) for each in entries]
    if options.criterion == "cvibi":
        records = [
            replace(e.record, labels=p.labels) for e, p in zip(entries, partitions, strict=True)
        ]
        result = choose_by_cvibi(seen, records)
        chosen = np.where(result.candidates.index == result.name, 1.0, np.nan)
        return result.candidates.score.to_numpy(), chosen, [""] * len(entries)
    index, batch = INTERNAL[options.criterion], Batch(seen, partitions)
    values = index.compute(batch)
    causes = [str(value) if isinstance(value, Exception) else "" for value in values]
    return (numbers := as_numbers(values)), index.rate(batch, numbers), causes


def _tabulate(records: Sequence[Candidate], found: Sequence[Partition | None]) -> pd.DataFrame:
    columns = {
        "algorithm": [record.algorithm for record in records],
        "params": [record.params for record in records],
        "n_clusters": np.array([each.n_clusters if each else 0 for each in found], int),
        "noise": [
            np.nan
            if each is None or record.labels is None
            else int((each.labels < 0).sum()) / len(each.labels)
            for record, each in zip(records, found, strict=True)
        ],
    }
    return pd.DataFrame(columns, index=pd.Index([record.name for record in records], name="name"))


def _objection(entry: Entry, options: Options, weights: np.ndarray | None) -> str:
    least = options.min_cluster_size
    if entry.setting and entry.record.algorithm not in options.algorithms:
        return "It only votes: algorithms leaves it out."
    if not options.allows(entry.filled.n_clusters):
        return "Its number of clusters is outside n_clusters."
    if least and np.bincount(entry.filled.labels, weights).min() < least:
        return "It has a cluster under min_cluster_size."
    return ""
