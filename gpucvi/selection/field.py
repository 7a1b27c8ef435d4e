"""The candidates that may win, and their ranking."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import fill_noise, require_clusters, require_company
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.data.sampling import relabel
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal.cvibi import choose_by_cvibi
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection.agreement import Rating, rate
from gpucvi.selection.hearing import Hearing
from gpucvi.selection.options import Wishes

_OUT_OF_TIME = "Skipped: the time budget ran out."


class Field(NamedTuple):
    """Candidates that are partitions of `data`. Those in `filled` can be judged, and are rated."""

    data: Dataset
    records: Sequence[Candidate]  # each with the reason why it cannot win, if there is one
    found: Sequence[Partition]
    filled: dict[int, Partition]  # by number, with noise assigned
    rating: Rating  # in the order of `filled`

    def by_number(self, values: np.ndarray) -> np.ndarray:
        """Spread one value a rated candidate over all candidates, with NaN for the rest."""
        spread = np.full(len(self.records), np.nan)
        spread[list(self.filled)] = values
        return spread


def pool_field(data: Dataset, hearing: Hearing, wishes: Wishes) -> Field:
    """Let the pool's own partitions compete."""
    records, followers = [], None
    if wishes.min_cluster_size:  # a size is that among all rows, which the sample only estimates
        followers = data.xp.bincount(hearing.nearest(data)[0], minlength=len(hearing.rows))
    for setting, as_found, whole in hearing.pool:
        reason = _objection(data, whole, wishes, followers)
        if setting.kind.__name__ not in wishes.algorithms:
            reason = "It only votes: algorithms leaves it out."
        records.append(setting.record(as_found, reason))
    records += [setting.record(reason=_OUT_OF_TIME) for setting in hearing.skipped]
    nothing = Partition(hearing.sample.xp.full(1, -1), 0)
    found = [entry.found for entry in hearing.pool] + [nothing] * len(hearing.skipped)
    filled = {number: entry.filled for number, entry in enumerate(hearing.pool)}
    return Field(hearing.sample, Candidates(records).records, found, filled, hearing.rating)


def given_field(
    data: Dataset,
    hearing: Hearing,
    wishes: Wishes,
    records: Sequence[Candidate],
    found: Sequence[Partition],
) -> Field:
    """Let the user's partitions of all rows compete, with the pool voting."""

    def admit(number: int) -> tuple[Partition | None, str]:
        try:
            require_clusters(found[number])
            whole = fill_noise(data, found[number])
            require_company(data, whole)
        except UndefinedScoreError as error:
            return None, records[number].reason or str(error)
        return whole, _objection(data, whole, wishes)

    outcomes = data.run_tasks(admit, range(len(records)))
    records = [
        replace(record, reason=why) for record, (_, why) in zip(records, outcomes, strict=True)
    ]
    filled = {number: whole for number, (whole, _) in enumerate(outcomes) if whole}
    guests = [relabel(data, whole, hearing.rows) for whole in filled.values()]
    return Field(data, records, found, filled, rate(hearing.arena, hearing.pool, guests))


def rank(field: Field, criterion: str) -> tuple[pd.DataFrame, list[int]]:
    """Return the table of candidates, and the numbers of those that may win; both best first."""
    reasons = [record.reason for record in field.records]
    eligible = [number for number in field.filled if not reasons[number]]
    merit = field.by_number(field.rating.merit)
    scores, standing = np.full((2, len(reasons)), np.nan)
    if criterion == "agreement" or not eligible:
        scores[eligible] = standing[eligible] = merit[eligible]
    elif criterion == "cvibi":
        records = [replace(field.records[at], labels=field.filled[at].labels) for at in eligible]
        result = choose_by_cvibi(field.data, records)
        scores[eligible] = result.candidates.score
        standing[eligible] = np.where(result.candidates.index == result.name, 1.0, np.nan)
    else:
        index, batch = INTERNAL[criterion], Batch(field.data, [field.filled[at] for at in eligible])
        values = index.compute(batch)
        scores[eligible] = numbers = as_numbers(values)
        standing[eligible] = index.rate(batch, numbers)
        for number, value in zip(eligible, values, strict=True):
            reasons[number] = str(value) if isinstance(value, Exception) else ""

    figures = {name: field.by_number(getattr(field.rating, name)) for name in ("support", "merit")}
    table = tabulate(field.records, field.found).assign(**figures, score=scores, reason=reasons)
    order = np.lexsort([-np.where(np.isnan(scores), np.nan, merit), -standing])
    return table.iloc[order], order[~np.isnan(standing[order])].tolist()


def tabulate(records: Sequence[Candidate], found: Sequence[Partition]) -> pd.DataFrame:
    """Describe candidates, one a row."""
    columns = {
        "algorithm": [record.algorithm for record in records],
        "params": [record.params for record in records],
        "n_clusters": [each.n_clusters for each in found],
        "noise": [
            np.nan if record.labels is None else float((each.labels < 0).mean())
            for record, each in zip(records, found, strict=True)
        ],
    }
    return pd.DataFrame(columns, index=pd.Index([record.name for record in records], name="name"))


def _objection(data: Dataset, partition: Partition, wishes: Wishes, weights: Any = None) -> str:
    least = wishes.min_cluster_size
    if not wishes.allows(partition.n_clusters):
        return "Its number of clusters is outside n_clusters."
    if least and data.xp.bincount(partition.labels, weights).min() < least:
        return "It has a cluster under min_cluster_size."
    return ""
