"""Stage 5 of `select`: from the winning candidate to the labels and noise of every row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data.frames import on_host
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate
from gpucvi.data.row_hashes import hash_rows
from gpucvi.data.rows import Rows
from gpucvi.data.sampling import relabel
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.measures import view_geometry
from gpucvi.selection.model import Model
from gpucvi.selection.noise import NEAREST, describe_rows, outlier_distances
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.views import View

_WITNESSES = 4  # of each algorithm
_NOISE_PROBABILITY = 1 / 3  # a flag costs little, since the row keeps its label
_SPARSE = 0.85  # rows that are among the densest such share of their cluster follow their donors
_BLOCK = 200_000  # rows
_FEWEST_FOR_NOISE = 20  # rows


class Answer(NamedTuple):
    """A candidate as a partition of all rows."""

    record: Candidate
    view: View
    seen: Rows  # all rows in that view
    partition: Partition
    noise: Array
    donors: Array  # the place in the sample of the row that each takes its label from


def one_cluster_entry(pool: Pool) -> Entry:
    """Return the entry that puts all rows in one cluster."""
    whole = Partition(np.zeros(len(pool.sample.rows), np.int32), 1)
    return Entry(Candidate("one cluster", whole.labels, "none"), 0, whole, whole, whole)


def finish(pool: Pool, winner: Entry, data: Rows, model: Model | None) -> Answer:
    """Label all rows, and mark the noise. Without a `model`, no row is noise."""
    view = pool.view_of(winner)
    donors = pool.donors(data, view)
    partition = extend(pool, winner, data, donors)
    if is_users(winner) and winner.found.labels.min() < 0:  # the user has said which rows are noise
        noise = data.backend.arrays.asarray(winner.found.labels < 0)
    elif model is None or len(pool.sample.rows) < _FEWEST_FOR_NOISE:
        noise = data.xp.zeros(data.n_rows, bool)
    else:
        noise = _find_noise(pool, winner, data, donors, model)
    return Answer(winner.record, view, data.mapped(view.apply), partition, noise, donors)


def is_users(entry: Entry) -> bool:
    """Tell whether the user brought an entry, whose labels then cover all rows."""
    return entry.setting is None and entry.filled.n_clusters > 1


def extend(pool: Pool, entry: Entry, data: Rows, donors: Array) -> Partition:
    """Return an entry's partition of all rows."""
    partition = entry.filled._replace(labels=data.backend.arrays.asarray(entry.filled.labels))
    if is_users(entry):
        return partition
    partition = relabel(data, partition, donors)
    if partition.n_clusters == 1:
        return partition
    partition = _refine(pool, partition, data) if pool.graph else partition
    return _join_equal_rows(partition, data) if pool.sample.steps.any() else partition


def _join_equal_rows(partition: Partition, data: Rows) -> Partition:
    """Give equal rows their commonest label: spreading rounded values may have parted them.

    They stay parted if the partition has more clusters than their values could make.
    """
    renumber, k = get_backend("cpu").tables.renumber, partition.n_clusters
    groups = data.shared(
        "equal rows", lambda: renumber(hash_rows(data.X).view(np.int64) & (2**63 - 1))[0]
    )
    cells, counts = np.unique(
        groups.astype(np.int64) * k + on_host(partition.labels), return_counts=True
    )
    cells = cells[np.lexsort([-counts, cells // k])]
    labels, count = renumber((cells % k)[np.unique(cells // k, return_index=True)[1]][groups])
    return Partition(data.backend.arrays.asarray(labels), k) if count == k else partition


def _refine(pool: Pool, partition: Partition, data: Rows) -> Partition:
    """Move the rows at a border to the side that pulls hardest, unless that leaves too few."""
    assert pool.graph is not None
    xp, labels = data.xp, pool.graph.shrunk.refine(partition.labels)
    for _ in range(3):  # the rows that one cluster takes back may leave another too small
        is_small = xp.bincount(labels, minlength=partition.n_clusters) < pool.sample.least
        if not is_small.any():
            return Partition(*data.backend.tables.renumber(labels))
        labels = xp.where(is_small[partition.labels], partition.labels, labels)
    return partition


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
            cells = cpu.tables.renumber(own.labels.astype(np.int64) * count + theirs)[0]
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


def _find_noise(pool: Pool, winner: Entry, data: Rows, donors: Array, model: Model) -> Array:
    """Judge the sampled rows. In large data, judge each sparse row by its own distances too.

    The network knows thin regions. A lone row beyond all that it has seen is noise by distance.
    """
    arrays, xp, labels = data.backend.arrays, data.xp, winner.sampled.labels
    geometry = view_geometry(pool.datasets[winner.view])
    nearest = geometry.distances[:, :NEAREST].mean(axis=1)
    limits = outlier_distances(geometry, labels, pool.graph.lists.unit if pool.graph else 1.0)
    is_noise = _is_noise(model, describe_rows(pool, winner.view, labels)) | (nearest > limits)
    noise = arrays.take(arrays.asarray(is_noise), donors)
    if pool.graph is None:
        return noise
    costs = pool.graph.lists.costs[:, :NEAREST].astype(xp.float64)
    reach = xp.log(costs + geometry.floor).mean(axis=1) / 2
    typical = pd.Series(nearest).groupby(labels).transform("quantile", _SPARSE).to_numpy()
    doubtful = xp.flatnonzero(noise | (reach > arrays.take(arrays.asarray(typical), donors)))
    for start in range(0, len(doubtful), _BLOCK):
        rows = doubtful[start : start + _BLOCK]
        places, own = arrays.to_host(donors[rows]), arrays.to_host(reach[rows])
        is_noise = _is_noise(model, describe_rows(pool, 0, labels, places, own))
        noise[rows] = arrays.asarray(is_noise | (own > limits[places]))
    return noise


def _is_noise(model: Model, columns: dict[str, np.ndarray]) -> np.ndarray:
    return model.noise.probability(columns).round(6) > _NOISE_PROBABILITY
