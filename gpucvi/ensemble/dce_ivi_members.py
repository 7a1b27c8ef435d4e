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
from gpucvi.selection.options import read_options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.prepare import prepare
from gpucvi.selection.small_clusters import add_small_clusters, least_small_cluster
from gpucvi.selection.view_choice import RankedPool, rank_best_view

_BY_DENSITY = "DBSCAN", "HDBSCAN", "DensityPeaks", "TreeCut"
_HANDICAP = 2  # the factor by which another algorithm must beat those, to lead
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
    """Return up to ten partitions from `select`'s pool, tuned without labels.

    The paper tunes each member to the true labels. In their place stands the *leader*, the
    partition that `select`'s judge rates highest, so that the members describe one structure. An
    algorithm that cannot describe it gives no member, since it would only outvote those that can.
    """
    options = read_options("agreement", None, None, None, data.metric, scale, None)
    with Runner(get_backend(backend if data.backend.name == "cuda" else "cpu")) as runner:
        sample = prepare(data, options, make_seed(random_state), runner.backend)
        ranked = rank_best_view(sample, options, runner, report)
    pool = ranked.pool.on(data.backend)
    sampled = len(pool.rows) < data.n_rows
    seen = pool.see(data)
    if ranked.has_structure:
        leader = _leader(pool, ranked)
        records = _tuned_members(seen, pool, leader)
    else:
        leader, records = Partition(one_cluster(pool.points).labels, 1), [one_cluster(data)]
    smallest = int(data.xp.bincount(leader.labels).min()) * data.n_rows // len(pool.rows)

    # Small, well-separated groups are missed by a sample and a vote, so every member is given them.
    least = least_small_cluster(data.n_rows)
    found = add_small_clusters(
        seen, pool.rows, pool.points, pool.jittered, pool.nearest(seen), leader, least
    )
    if found.n_found:
        small, smallest = found.labels - leader.n_clusters, min(smallest, least)
        records = [_with_small_clusters(data, record, small) for record in records]
    sample_size = len(pool.rows) if sampled else None
    return Members(tuple(records), pool.view.name, sample_size, smallest // 2)


def _tuned_members(data: Dataset, pool: Pool, leader: Partition) -> list[Candidate]:
    """Return the settings most like the leader, as partitions of all rows in the pool's view."""
    jittered, arrays = pool.jittered, data.backend.arrays
    entries = _closest_settings(pool, leader)
    k = min(_REACH_NEIGHBOR, jittered.n_rows - 1)
    reaches = _REACH**2 * jittered.by_row(jittered.neighbors(k).costs[-1])  # reduced, hence squared
    grown = arrays.run_tasks(lambda entry: _grow(jittered, entry.found, reaches), entries)
    agreement = adjusted_rand_matrix(data.backend, grown, [leader])[:, 0].round(9)

    donors, distances = pool.nearest(data)
    far = distances > arrays.take(reaches, donors)

    def spread(number: int) -> Candidate:
        labels = arrays.take(grown[number].labels, donors)
        labels[far] = -1
        return replace(entries[number].record, labels=labels)

    kept = np.flatnonzero(agreement >= min(_LEAST_AGREEMENT * agreement.max(), agreement.max()))
    return arrays.run_tasks(spread, kept)


def _with_small_clusters(data: Dataset, member: Candidate, small: Array) -> Candidate:
    """Give a cluster of its own to each small group; other rows have a negative number."""
    labels: Array = member.labels
    return replace(member, labels=data.xp.where(small < 0, labels, small + labels.max() + 1))


def _leader(pool: Pool, ranked: RankedPool) -> Partition:
    by_density = [entry.setting.kind.__name__ in _BY_DENSITY for entry in pool.voters]
    return pool.voters[(ranked.ranking.merit * np.where(by_density, _HANDICAP, 1)).argmax()].filled


def _closest_settings(pool: Pool, leader: Partition) -> list[Entry]:
    """Return, for each algorithm and min_samples, the entry most like the leader."""
    # The leader has no noise, so an entry pays for the rows that it discards.
    found = [entry.found for entry in pool.voters]
    agreement = adjusted_rand_matrix(pool.jittered.backend, found, [leader])[:, 0].round(9)
    families: dict[tuple[str, int], list[int]] = {}
    for number, entry in enumerate(pool.voters):
        family = entry.setting.kind.__name__, entry.setting.params.get("min_samples", 0)
        families.setdefault(family, []).append(number)
    return [pool.voters[each[agreement[each].argmax()]] for _, each in sorted(families.items())]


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
