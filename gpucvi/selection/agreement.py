"""Rating partitions by agreement: real structure is found again by other algorithms."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.errors import TooFewRowsError
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import fill_noise
from gpucvi.evaluation.sweep import shared_work
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.indices.internal.separation import DAVIES_BOULDIN
from gpucvi.parallel.runner import Runner
from gpucvi.selection.conductance import SEALED, measure_cuts
from gpucvi.selection.settings import Setting, graph_neighbors

_SHARPNESS = 10  # an ARI of 0.93 is half a vote, and one of 0.8 a tenth
_FEW = 6  # a setting that is told more clusters than this has less than a whole vote
_ALWAYS_HEARD = 14  # settings that run even when time is up: each algorithm's first two
_LEAKY = 0.4  # a cut that leaks this much follows no valley
_BALANCED = 0.4  # about the modularity of a clean split in two to one

LEAST_GROUP = 20  # rows; fewer are outliers


class Entry(NamedTuple):
    """A setting, the partition that it found, and that partition with its noise assigned."""

    setting: Setting
    found: Partition
    filled: Partition


class Rating(NamedTuple):
    """The judge's figures, one entry a partition. `merit` is the product of the four factors."""

    support: np.ndarray
    modularity: np.ndarray
    finality: np.ndarray
    shape: np.ndarray
    merit: np.ndarray
    leak: np.ndarray


def fit_pool(
    runner: Runner, data: Dataset, settings: Sequence[Setting], least: int, deadline: float
) -> tuple[list[Entry], list[Setting]]:
    """Return the entries that have two clusters or more, and the settings that time ran out for.

    Clusters under `least` rows become noise.
    """

    def group(task: tuple[Setting, int]) -> Any:
        # Against the clock, the algorithms must keep taking turns.
        return shared_work(task[0].kind(**task[0].params)) if math.isinf(deadline) else None

    outcomes = runner.run(
        _hear_setting,
        (data,),
        [(setting, least) for setting in settings],
        group=group,
        admit=lambda number: number < _ALWAYS_HEARD or time.monotonic() <= deadline,
    )
    skipped = [each for each, outcome in zip(settings, outcomes, strict=True) if outcome is None]
    return _list_entries(settings, outcomes), skipped


def _hear_setting(data: Dataset, task: tuple[Setting, int]) -> tuple[Partition, ...]:
    """Return a setting's partition as found and with its noise assigned, or nothing."""
    setting, least = task
    data.neighbors(graph_neighbors(data))  # on a worker too, one search serves every setting
    try:
        found = without_specks(data, setting.partition(data), least)
    except TooFewRowsError:
        return ()
    if not 2 <= found.n_clusters <= setting.params.get("n_clusters", data.n_rows):
        return ()
    return found, fill_noise(data, found)


def _list_entries(settings: Sequence[Setting], outcomes: Sequence[Any]) -> list[Entry]:
    return [
        Entry(setting, Partition(*outcome[0]), Partition(*outcome[1]))
        for setting, outcome in zip(settings, outcomes, strict=True)
        if outcome
    ]


def rate(data: Dataset, pool: Sequence[Entry], guests: Sequence[Partition] | None = None) -> Rating:
    """Rate the pool's own partitions, or else noise-free `guests`, which do not vote."""
    voters = [entry.filled for entry in pool]
    rated = voters if guests is None else guests
    if not rated:
        return Rating(*np.empty((len(Rating._fields), 0)))
    agreement = np.zeros((len(rated), 0))
    if voters:
        agreement = adjusted_rand_matrix(data.backend, rated, None if guests is None else voters)
    # When an algorithm is told a large k, the next k gives nearly the same, structure or not.
    weights = [min(_FEW / entry.setting.params.get("n_clusters", 1), 1) for entry in pool]
    votes = np.maximum(agreement, 0) ** _SHARPNESS * weights
    kinds = np.array([entry.setting.kind.__name__ for entry in pool])
    support = np.zeros(len(rated))
    for kind in np.unique(kinds):  # an algorithm that repeats itself gains ever less
        support += np.cbrt(votes[:, kinds == kind].sum(axis=1))

    known = [*rated, *(() if guests is None else voters)]
    leaks, modularity, smallest = measure_cuts(data, known)
    counts = np.array([partition.n_clusters for partition in known])
    # Leaks under the slack count as none. It is less on curves, where any cut leaks little.
    slack = max(min(0.2 * float(np.median(leaks[-len(voters) :])), 0.03), 1 / data.n_rows)
    finality = _finality(leaks, slack, counts)[: len(rated)]

    # Slices of one blob have a Davies-Bouldin index of about 0.5 to 1. Groups far apart lie well
    # under that, and shapes that no centroid describes well over it: neither comes by chance.
    likeness = np.fmin(as_numbers(DAVIES_BOULDIN.compute(Batch(data, rated))), 5.0)
    # In many columns slices lie over it too, so the excess counts only as far as the cut is clean.
    likeness -= np.maximum(likeness - 1, 0) * np.minimum(leaks[: len(rated)] / _LEAKY, 1)
    shape = np.maximum(likeness, 0.25 / np.maximum(likeness, 0.125)) + 0.2
    # Far outliers raise the index of slices too, but the algorithms do not agree on those.
    shape = np.minimum(shape, np.maximum(support, 2))
    modularity = np.maximum(modularity[: len(rated)], 0.01)
    if (support * modularity * finality * shape).max() <= chance_merit(data.n_rows):
        # A rare group beside a large one has little modularity too, but no better split to hide.
        modularity = np.maximum(modularity, _BALANCED * (smallest[: len(rated)] >= LEAST_GROUP))
    factors = support, modularity, finality, shape
    # Rounded, so that equal partitions tie exactly, on every backend, and the first of them wins.
    return Rating(*factors, np.prod(factors, axis=0).round(9), leaks[: len(rated)])


def chance_merit(n_rows: int) -> float:
    """Return a merit that data without clusters seldom exceeds; fewer rows leave wider gaps."""
    return min(2.5 + 50 / math.sqrt(n_rows), 6.5)


def _finality(leaks: np.ndarray, slack: float, counts: np.ndarray) -> np.ndarray:
    """Compare each partition's leak with the least of those that have more clusters."""
    finer = np.where(counts[:, None] < counts, leaks, np.inf).min(axis=1)
    ratios = np.where(np.isinf(finer), 1.0, (finer + slack) / (leaks + slack))
    # A cleaner, finer partition counts in full against it; one wide gap must not hide all the rest.
    finality = np.minimum(ratios, np.sqrt(ratios))
    return np.where(finer < SEALED, 0.7 * finality, finality)  # a cluster still spans a gap


def without_specks(data: Dataset, partition: Partition, least: int) -> Partition:
    """Make noise of the clusters under `least` rows."""
    sizes = data.xp.bincount(partition.labels + 1)
    if partition.n_clusters == 0 or sizes[1:].min() >= least:
        return partition
    labels = data.xp.where(sizes[partition.labels + 1] < least, -1, partition.labels)
    return Partition(*data.backend.tables.renumber(labels))
