"""The table of the candidates that compete, in the order of the criterion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal.cvibi import choose_by_cvibi
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry
from gpucvi.selection.view_choice import RankedPool

_OUT_OF_TIME = "Skipped: the time budget ran out."


def order_candidates(
    ranked: RankedPool, data: Dataset, options: Options
) -> tuple[pd.DataFrame, list[int], list[Candidate]]:
    """Return the table and the numbers of the entries that may win, both best first.

    The third result names the competing entries, each with the reason why it cannot win, if any.
    These are the user's candidates if there are any, and else the pool's own.
    """
    pool = ranked.pool
    given = [entry for entry in pool.entries if not entry.setting]
    entries, judged = given or pool.entries, data if given else pool.points
    weights = None
    if options.min_cluster_size and not given:  # the sample only estimates a size among all rows
        weights = data.xp.bincount(pool.nearest(data)[0], minlength=len(pool.rows))
    records = [replace(e.record, reason=_objection(data, e, options, weights)) for e in entries]
    if not given:
        records += [setting.record(reason=_OUT_OF_TIME) for setting in pool.skipped]
    records = list(Candidates(records).records)
    counts = [entry.found.n_clusters for entry in entries] + [0] * (len(records) - len(entries))
    noise = [float((entry.found.labels < 0).mean()) for entry in entries]

    support, merit, scores, standing = np.full((4, len(records)), np.nan)
    competes = ranked.figures.numbers < len(entries)
    for column, values in (support, ranked.ranking.support), (merit, ranked.ranking.merit):
        column[ranked.figures.numbers[competes]] = values[competes]
    reasons = [record.reason for record in records]
    filled = {at: e.filled for at, e in enumerate(entries) if e.filled and not reasons[at]}
    eligible = list(filled)
    if options.criterion == "agreement" or not eligible:
        scores[eligible] = standing[eligible] = merit[eligible]
    elif options.criterion == "cvibi":
        result = choose_by_cvibi(
            judged, [replace(records[at], labels=filled[at].labels) for at in filled]
        )
        scores[eligible] = result.candidates.score
        standing[eligible] = np.where(result.candidates.index == result.name, 1.0, np.nan)
    else:
        index, batch = INTERNAL[options.criterion], Batch(judged, list(filled.values()))
        values = index.compute(batch)
        scores[eligible] = numbers = as_numbers(values)
        standing[eligible] = index.rate(batch, numbers)
        for number, value in zip(eligible, values, strict=True):
            reasons[number] = str(value) if isinstance(value, Exception) else ""

    table = _tabulate(records, counts, noise)
    table = table.assign(support=support, merit=merit, score=scores, reason=reasons)
    order = np.lexsort([-np.where(np.isnan(scores), np.nan, merit), -standing])
    return table.iloc[order], order[~np.isnan(standing[order])].tolist(), records


def head_table(
    table: pd.DataFrame, record: Candidate, answer: Partition, noise: float
) -> pd.DataFrame:
    """Put the answer first. It need not be one of the candidates."""
    if record.name in table.index:
        return table.iloc[(table.index != record.name).argsort(kind="stable")]
    row = _tabulate([record], [answer.n_clusters], [noise])
    row = row.assign(reason="").reindex(columns=table.columns)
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


def _tabulate(records: Sequence[Candidate], counts: list[int], noise: list[float]) -> pd.DataFrame:
    columns = {
        "algorithm": [record.algorithm for record in records],
        "params": [record.params for record in records],
        "n_clusters": counts,
        "noise": [np.nan if each.labels is None else noise[at] for at, each in enumerate(records)],
    }
    return pd.DataFrame(columns, index=pd.Index([record.name for record in records], name="name"))


def _objection(data: Dataset, entry: Entry, options: Options, weights: object) -> str:
    least = options.min_cluster_size
    if entry.filled is None:
        return entry.record.reason
    if entry.setting and entry.record.algorithm not in options.algorithms:
        return "It only votes: algorithms leaves it out."
    if not options.allows(entry.filled.n_clusters):
        return "Its number of clusters is outside n_clusters."
    if least and data.xp.bincount(entry.filled.labels, weights).min() < least:
        return "It has a cluster under min_cluster_size."
    return ""
