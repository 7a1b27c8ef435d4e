"""The members of DCE-IVI's ensemble: the user's own, or some chosen without labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.cluster.adapter import configure, fit_partition, is_estimator
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, Candidates, one_cluster, read_partitions
from gpucvi.data.sampling import make_seed, nearest_rows
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.parallel.runner import Runner
from gpucvi.selection.describe import describe
from gpucvi.selection.finish import Answer, finish, one_cluster_entry
from gpucvi.selection.model import load_model
from gpucvi.selection.options import read_options
from gpucvi.selection.pool import Entry, Pool, fit_pool
from gpucvi.selection.prepare import prepare
from gpucvi.selection.rank import leader, rank

_LEAST_AGREEMENT = 0.8  # of a member to the leader, as a share of the closest member's
_REACH, _REACH_NEIGHBOR = 1.5, 10  # a row reaches 1.5 times as far as its tenth neighbour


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
    """
    options, model = (
        read_options("agreement", None, None, None, data.metric, scale, None),
        load_model(),
    )
    with Runner(get_backend(backend if data.backend.name == "cuda" else "cpu")) as runner:
        sample = prepare(data, options, make_seed(random_state), runner.backend)
        pool = fit_pool(sample, options, runner, report)
    figures = describe(pool)
    ranking, winner = rank(figures, options, model), one_cluster_entry(pool)
    if ranking.has_groups:
        winner = pool.entries[leader(ranking.score[figures.row_of], ranking.merit[figures.row_of])]
    answer = finish(pool, winner, data, options, None)
    records = _tuned_members(pool, winner, answer) if ranking.has_groups else [one_cluster(data)]
    if answer.n_small:  # the sample missed these, so every member is given them
        labels, xp = answer.partition.labels, data.xp
        is_small = xp.argsort(xp.argsort(xp.bincount(labels), kind="stable")) < answer.n_small
        records = [
            _with_clusters(data, each, xp.where(is_small[labels], labels, -1)) for each in records
        ]
    sample_size = len(sample.rows) if len(sample.rows) < data.n_rows else None
    smallest = int(data.xp.bincount(answer.partition.labels).min())
    return Members(tuple(records), answer.view.name, sample_size, smallest // 2)


def _tuned_members(pool: Pool, winner: Entry, answer: Answer) -> list[Candidate]:
    """Return the settings most like the winner in its view, as partitions of all rows."""
    cpu, arrays = get_backend("cpu"), answer.seen.backend.arrays
    points, entries = pool.datasets[winner.view].on(cpu), _closest_settings(pool, winner)
    k = min(_REACH_NEIGHBOR, points.n_rows - 1)
    reaches = _REACH**2 * points.by_row(points.neighbors(k).costs[-1])  # reduced, hence squared
    grown = points.run_tasks(lambda entry: _grow(points, entry.found, reaches), entries)
    agreement = adjusted_rand_matrix(cpu, grown, [winner.filled])[:, 0].round(9)

    donors, distances = pool.sample.nearest(answer.seen, answer.view)
    far = distances > arrays.take(arrays.asarray(reaches), donors)

    def spread(number: int) -> Candidate:
        labels = arrays.take(arrays.asarray(grown[number].labels), donors)
        labels[far] = -1
        return replace(entries[number].record, labels=labels)

    kept = np.flatnonzero(agreement >= min(_LEAST_AGREEMENT * agreement.max(), agreement.max()))
    return arrays.run_tasks(spread, kept)


def _with_clusters(data: Dataset, member: Candidate, small: Array) -> Candidate:
    """Give a cluster of its own to each small group; other rows have a negative number."""
    labels: Array = member.labels
    return replace(member, labels=data.xp.where(small < 0, labels, small + labels.max() + 1))


def _closest_settings(pool: Pool, winner: Entry) -> list[Entry]:
    """Return, for each algorithm and min_samples, the entry of the winner's view most like it."""
    entries = [entry for entry in pool.entries if entry.view == winner.view]
    # The winner has no noise, so an entry pays for the rows that it discards.
    found = [entry.found for entry in entries]
    agreement = adjusted_rand_matrix(get_backend("cpu"), found, [winner.filled])[:, 0].round(9)
    families: dict[tuple[str, int], list[int]] = {}
    for number, entry in enumerate(entries):
        family = entry.record.algorithm, entry.record.params.get("min_samples", 0)
        families.setdefault(family, []).append(number)
    return [entries[each[agreement[each].argmax()]] for _, each in sorted(families.items())]


def _grow(data: Dataset, partition: Partition, reaches: Array) -> Partition:
    """Give each noise row the cluster of the nearest clustered row, if that reaches it.

    To part clusters that touch, a density method must call their fringes noise too.
    """
    xp, labels = data.xp, partition.labels.copy()
    noise, clustered = xp.flatnonzero(labels < 0), xp.flatnonzero(labels >= 0)
    if len(noise):
        nearest, distances = nearest_rows(data.subset(clustered), data.subset(noise))
        donors = clustered[nearest]
        labels[noise] = xp.where(distances <= reaches[donors], labels[donors], -1)
    return Partition(labels, partition.n_clusters)
