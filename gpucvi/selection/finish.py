"""Stage 5 of `select`: from the winning candidate to labels for every row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, one_cluster
from gpucvi.data.sampling import relabel
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.rank import DIFFERENT
from gpucvi.selection.small_clusters import add_small_clusters, least_small_cluster

_MOST_ALTERNATIVES = 3
_WITNESSES = 40


class Answer(NamedTuple):
    """A candidate as a partition of all rows."""

    record: Candidate
    partition: Partition
    noise: Array
    certainty: Array
    landmarks: Array  # the rows whose nearest neighbours reproduce it
    n_small: int = 0


def one_cluster_entry(data: Dataset) -> Entry:
    """Return the entry that puts all these rows in one cluster."""
    record = one_cluster(data)
    whole = Partition(record.labels, 1)
    return Entry(record, whole, whole, None)


def extend(pool: Pool, partition: Any, data: Dataset, given: bool) -> Partition:
    """Return an entry's partition as one of all rows, which `data` holds in the pool's view."""
    return partition if given else relabel(data, partition, pool.nearest(data)[0])


def finish(pool: Pool, winner: Entry, data: Dataset, options: Options, given: bool) -> Answer:
    """Label all rows, which `data` holds in the pool's view."""
    nearest, filled = pool.nearest(data), winner.filled
    assert filled is not None
    certainty = _row_certainty(pool, relabel(data, filled, pool.rows) if given else filled)
    answer = Answer(
        winner.record,
        extend(pool, filled, data, given),
        extend(pool, winner.found, data, given).labels < 0,
        data.backend.arrays.take(certainty, nearest[0]),
        data.xp.arange(data.n_rows) if given else pool.rows,
    )
    if given or options.criterion != "agreement" or not options.allows(filled.n_clusters + 1):
        return answer
    least = options.min_cluster_size or least_small_cluster(data.n_rows)
    small = add_small_clusters(data, pool.rows, pool.points, pool.jittered, nearest, filled, least)
    if not small.n_found or not options.allows(filled.n_clusters + small.n_found):
        return answer
    if options.min_cluster_size and data.xp.bincount(small.labels).min() < least:
        return answer  # the small clusters would leave too little of another
    is_unchanged = small.labels < filled.n_clusters
    return Answer(
        replace(winner.record, name=f"{winner.record.name} + {small.n_found} small"),
        Partition(*data.backend.tables.renumber(small.labels)),
        answer.noise & is_unchanged,
        data.xp.where(is_unchanged, answer.certainty, 1.0),
        small.landmarks,
        small.n_found,
    )


def distinct_alternatives(pool: Pool, winner: int, numbers: list[int]) -> list[int]:
    """Keep the first few of these entries that differ from the winner and from each other."""
    chosen, entries = [winner], [entry.filled for entry in pool.entries]
    while numbers and len(chosen) <= _MOST_ALTERNATIVES:
        latest: Any = [entries[chosen[-1]]]
        others: Any = [entries[at] for at in numbers]
        scores = adjusted_rand_matrix(pool.points.backend, latest, others)[0]
        if numbers := [at for at, ari in zip(numbers, scores, strict=True) if ari < DIFFERENT]:
            chosen.append(numbers.pop(0))
    return chosen[1:]


def _row_certainty(pool: Pool, answer: Partition) -> Array:
    """Return how far the voters most like the answer keep each sampled row with its cluster.

    A voter gives the overlap of the row's two clusters, as a share of the smaller, so a coarser
    or finer partition casts no doubt. It gives half of that if it calls the row noise.
    """
    data, xp, voters = pool.jittered, pool.jittered.xp, pool.voters
    if not voters:
        return xp.ones(data.n_rows)
    scores = adjusted_rand_matrix(data.backend, [answer], [each.filled for each in voters])[0]
    total, sizes, weights = xp.zeros(data.n_rows), xp.bincount(answer.labels), 0.0
    for number in _closest_of_each_algorithm(voters, scores):
        found, filled = voters[number].found, voters[number].filled
        cells = answer.labels.astype(xp.int64) * filled.n_clusters + filled.labels
        smaller = xp.minimum(sizes[answer.labels], xp.bincount(filled.labels)[filled.labels])
        weight = max(float(scores[number]), 0.01) ** 2
        total += weight * xp.where(found.labels < 0, 0.5, 1.0) * xp.bincount(cells)[cells] / smaller
        weights += weight
    return xp.minimum(total / weights, 1.0)


def _closest_of_each_algorithm(voters: Sequence[Entry], scores: np.ndarray) -> Sequence[int]:
    by_name: dict[str, list[int]] = {}
    for number in np.argsort(-scores, kind="stable").tolist():
        by_name.setdefault(voters[number].record.algorithm, []).append(number)
    return [number for each in by_name.values() for number in each[: _WITNESSES // len(by_name)]]
