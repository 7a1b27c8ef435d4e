"""The members of DCE-IVI's ensemble: the user's own, or some chosen without labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.cluster.adapter import configure, fit_partition, is_estimator
from gpucvi.data.dataset import Dataset
from gpucvi.data.partitions import Candidate, Candidates, one_cluster, read_partitions
from gpucvi.data.rows import Rows
from gpucvi.data.sampling import make_seed
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.parallel.runner import Runner
from gpucvi.selection.finish import extend, finish
from gpucvi.selection.model import load_model
from gpucvi.selection.options import read_options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.rank import leader
from gpucvi.selection.select import run_stages

_LEAST_AGREEMENT = 0.8  # of a member to the leader, as a share of the closest member's


class Members(NamedTuple):
    """The members, and what they were fitted to."""

    records: tuple[Candidate, ...]
    scale: str = "raw"
    sample_size: int | None = None
    fragment: int = 0  # a merged group of at most this many rows is only what members dispute


def given_members(data: Dataset, members: Any, columns: list[str]) -> Members:
    """Read the user's members, fitting those that are estimators."""

    def fit(member: Any) -> Any:
        if not is_estimator(member):
            return member
        model = configure(member, {})
        labels = fit_partition(data, model, columns).labels
        return Candidates(
            [Candidate(repr(member), labels, type(model).__name__, model.get_params())]
        )

    if isinstance(members, list | tuple):
        members = [fit(member) for member in members]
    elif isinstance(members, Mapping) and not isinstance(members, Candidates):
        members = {name: fit(member) for name, member in members.items()}
    return Members(tuple(r for r in read_partitions(members, "members") if r.labels is not None))


def chosen_members(
    data: Dataset, scale: Any, backend: str, random_state: Any, report: Report
) -> Members:
    """Return about ten partitions from `select`'s pool, tuned without labels.

    The paper tunes each member to the true labels. In their place stands the partition
    that `select` chooses, so that the members describe one structure. An
    algorithm that cannot describe it gives no member, since it would only outvote those that can.
    Every member calls noise the rows that `select` does.
    """
    neighbors, model = "approximate" if data.approximate else "exact", load_model()
    options = read_options("agreement", None, None, None, data.metric, scale, None, neighbors)
    rows = Rows(data.backend, data.X, data.metric)
    with Runner(get_backend(backend if data.backend.name == "cuda" else "cpu")) as runner:
        pool, figures, ranking = run_stages(
            rows, options, make_seed(random_state), runner, report, model
        )
    sample_size = (
        None if pool.graph or len(pool.sample.rows) == data.n_rows else len(pool.sample.rows)
    )
    if not ranking.has_groups:
        return Members((one_cluster(data),), pool.sample.views[0].name, sample_size)
    winner = pool.entries[leader(ranking.score[figures.row_of], ranking.merit[figures.row_of])]
    answer, entries = finish(pool, winner, rows, model), _closest_settings(pool, winner)
    filled = [entry.filled for entry in entries]
    agreement = adjusted_rand_matrix(get_backend("cpu"), filled, [winner.filled])[:, 0].round(9)

    def as_member(number: int) -> Candidate:
        labels = extend(pool, entries[number], rows, answer.donors).labels
        return replace(entries[number].record, labels=data.xp.where(answer.noise, -1, labels))

    members = map(
        as_member, np.flatnonzero(agreement >= _LEAST_AGREEMENT * agreement.max()).tolist()
    )
    smallest = int(data.xp.bincount(answer.partition.labels).min())
    return Members(tuple(members), answer.view.name, sample_size, smallest // 2)


def _closest_settings(pool: Pool, winner: Entry) -> list[Entry]:
    """Return, for each algorithm and min_samples, the entry of the winner's view most like it."""
    entries = [entry for entry in pool.entries if entry.view == winner.view]
    found = [entry.filled for entry in entries]
    agreement = adjusted_rand_matrix(get_backend("cpu"), found, [winner.filled])[:, 0].round(9)
    families: dict[tuple[str, int], list[int]] = {}
    for number, entry in enumerate(entries):
        family = entry.record.algorithm, entry.record.params.get("min_samples", 0)
        families.setdefault(family, []).append(number)
    return [entries[each[agreement[each].argmax()]] for _, each in sorted(families.items())]
