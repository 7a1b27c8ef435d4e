"""Stage 5 of `select`: from the winning candidate to the labels and noise of every row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data import sampling
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.measures import view_geometry
from gpucvi.selection.model import Model
from gpucvi.selection.noise import describe_rows
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.small_clusters import add_small_clusters, least_small_cluster
from gpucvi.selection.views import View

_WITNESSES = 4  # of each algorithm
_NOISE_PROBABILITY = 1 / 3  # a flag costs little, since the row keeps its label
_FEWEST_FOR_NOISE = 20  # rows


class Answer(NamedTuple):
    """A candidate as a partition of all rows."""

    record: Candidate
    view: View
    seen: Dataset  # all rows in that view
    partition: Partition
    noise: Array
    donors: Array  # each row's nearest in the sample
    landmarks: Array  # the rows whose nearest neighbours reproduce the partition
    n_small: int = 0

    def extend(self, entry: Entry) -> Partition:
        """Return another entry's partition of all rows."""
        return _extend(entry.filled, self.seen, self.donors)


def one_cluster_entry(pool: Pool) -> Entry:
    """Return the entry that puts all rows in one cluster."""
    whole = Partition(np.zeros(len(pool.sample.rows), np.int32), 1)
    return Entry(Candidate("one cluster", whole.labels, "none"), 0, whole, whole, whole)


def finish(
    pool: Pool,
    winner: Entry,
    data: Dataset,
    options: Options,
    model: Model | None,
    least_small: int | None = None,
) -> Answer:
    """Label all rows, mark the noise, and look for small clusters that the sample missed.

    Without a `model`, no row is noise.
    """
    sample, arrays, xp = pool.sample, data.backend.arrays, data.xp
    view = sample.views[winner.view]
    is_whole = len(sample.rows) == data.n_rows and sample.jittered is sample.points
    seen = pool.datasets[winner.view] if is_whole else view.apply(data)
    if (seen.backend, seen.metric, seen.device_output) != (
        data.backend,
        "euclidean",
        data.device_output,
    ):
        X = arrays.asarray(seen.X)
        seen = Dataset(data.backend, X, "euclidean", data.device_output, None, data.approximate)
    nearest, rows = sample.nearest(seen, view), arrays.asarray(sample.rows)
    given = winner.setting is None and winner.filled.n_clusters > 1
    if given and winner.found.labels.min() < 0:  # the user has said which rows are noise
        noise = arrays.asarray(winner.found.labels < 0)
    else:
        noise = _find_noise(pool, winner, seen, nearest, model)
    partition = _extend(winner.filled, seen, nearest[0])
    landmarks = xp.arange(data.n_rows) if given else rows
    answer = Answer(winner.record, view, seen, partition, noise, nearest[0], landmarks)

    k = partition.n_clusters
    if given or data.n_rows <= sampling.SAMPLE_SIZE or options.criterion != "agreement":
        return answer
    least = least_small or options.min_cluster_size or least_small_cluster(data.n_rows)
    points = view.apply(sample.points).on(data.backend)
    jittered = (
        points if sample.jittered is sample.points else pool.datasets[winner.view].on(data.backend)
    )
    filled = winner.filled._replace(labels=arrays.asarray(winner.filled.labels))
    small = add_small_clusters(seen, rows, points, jittered, nearest, filled, least)
    if not small.n_found or not options.allows(k + small.n_found):
        return answer
    if options.min_cluster_size and xp.bincount(small.labels).min() < least:
        return answer  # the small clusters would leave too little of another
    return answer._replace(
        record=replace(winner.record, name=f"{winner.record.name} + {small.n_found} small"),
        partition=Partition(*data.backend.tables.renumber(small.labels)),
        noise=noise & (small.labels < k),
        landmarks=small.landmarks,
        n_small=small.n_found,
    )


def row_certainty(pool: Pool, answer: Answer) -> Array:
    """Return how far the voters most like the answer keep each row with its cluster.

    A voter gives the overlap of the row's two clusters, as a share of the smaller, so a coarser
    or finer partition casts no doubt. It gives half of that if it calls the row noise.
    """
    arrays, cpu = answer.seen.backend.arrays, get_backend("cpu")
    labels = arrays.to_host(answer.partition.labels[arrays.asarray(pool.sample.rows)])
    own, voters = (
        Partition(*cpu.tables.renumber(labels)),
        [each for each in pool.entries if each.setting],
    )
    if not voters:
        return answer.seen.xp.ones(answer.seen.n_rows)
    scores = adjusted_rand_matrix(cpu, [own], [each.filled for each in voters])[0].round(9)
    total, sizes, weights = np.zeros(len(labels)), np.bincount(own.labels), 0.0
    asked: list[str] = []
    for number in np.argsort(-scores, kind="stable").tolist():
        voter = voters[number]
        if asked.count(voter.record.algorithm) < _WITNESSES:  # so that none speaks for all
            asked.append(voter.record.algorithm)
            theirs, count = voter.filled
            cells = own.labels.astype(np.int64) * count + theirs
            smaller = np.minimum(sizes[own.labels], np.bincount(theirs)[theirs])
            weight = max(float(scores[number]), 0.01) ** 2
            total += (
                weight
                * np.where(voter.found.labels < 0, 0.5, 1)
                * np.bincount(cells)[cells]
                / smaller
            )
            weights += weight
    return arrays.take(arrays.asarray(np.minimum(total / weights, 1.0)), answer.donors)


def _extend(partition: Partition, seen: Dataset, donors: Array) -> Partition:
    """Return a partition of the sample, or of all rows already, as one of all rows."""
    on_backend = partition._replace(labels=seen.backend.arrays.asarray(partition.labels))
    return (
        on_backend
        if len(partition.labels) == seen.n_rows
        else sampling.relabel(seen, on_backend, donors)
    )


def _find_noise(
    pool: Pool, winner: Entry, seen: Dataset, nearest: tuple[Array, Array], model: Model | None
) -> Array:
    """Judge each row as its nearest sampled row, or by its own distance if that is larger."""
    arrays, labels, (donors, reduced) = seen.backend.arrays, winner.sampled.labels, nearest
    if model is None or len(labels) < _FEWEST_FOR_NOISE:
        return seen.xp.zeros(seen.n_rows, bool)
    is_noise = _is_noise(model, describe_rows(pool, winner.view, labels))
    noise = arrays.take(arrays.asarray(is_noise), donors)
    reach = np.exp(2 * view_geometry(pool.datasets[winner.view]).distances[:, :3].mean(axis=1))
    beyond = seen.xp.flatnonzero(~noise & (reduced > arrays.take(arrays.asarray(reach), donors)))
    for start in range(0, len(beyond), 50_000):
        rows = beyond[start : start + 50_000]
        own = arrays.to_host(donors[rows]), np.log(arrays.to_host(reduced[rows])) / 2
        noise[rows] = arrays.asarray(
            _is_noise(model, describe_rows(pool, winner.view, labels, *own))
        )
    return noise


def _is_noise(model: Model, columns: dict[str, np.ndarray]) -> np.ndarray:
    return model.noise.probability(columns).round(6) > _NOISE_PROBABILITY
