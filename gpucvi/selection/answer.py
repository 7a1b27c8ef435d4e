"""From the winning candidate to labels for every row."""

from typing import NamedTuple

from gpucvi.backend.types import Array
from gpucvi.candidates.sample import nearest_rows, relabel
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.labels import Partition
from gpucvi.selection.hearing import Hearing
from gpucvi.selection.islands import find_islands
from gpucvi.selection.wishes import Wishes


class Answer(NamedTuple):
    """A partition of all rows."""

    partition: Partition
    noise: Array
    landmarks: Array  # the rows whose nearest neighbours reproduce it
    on_island: Array | None = None
    n_islands: int = 0


def find_donors(data: Dataset, hearing: Hearing) -> tuple[Array, Array]:
    """Return each row's nearest in the sample, and the reduced distance to it."""
    if hearing.arena.n_rows == data.n_rows and hearing.arena is hearing.sample:
        return hearing.rows, data.xp.zeros(data.n_rows)
    return nearest_rows(hearing.sample, data)


def extend(
    data: Dataset,
    hearing: Hearing,
    nearest: tuple[Array, Array],
    found: Partition,
    filled: Partition,
    wishes: Wishes,
) -> Answer:
    """Carry a partition of the sample to all rows, and give each island a cluster of its own."""
    xp, take, donors = data.xp, data.backend.arrays.take, nearest[0]
    answer = Answer(relabel(data, filled, donors), take(found.labels < 0, donors), hearing.rows)
    if wishes.criterion != "agreement" or not wishes.allows(filled.n_clusters + 1):
        return answer
    least = wishes.min_cluster_size
    islands = find_islands(data, hearing.rows, hearing.sample, nearest, filled.labels, least)
    if not islands:
        return answer
    labels = answer.partition.labels.copy()
    for number, rows in enumerate(islands, filled.n_clusters):
        labels[rows] = number
    landmarks = xp.unique(xp.concatenate([hearing.rows, *islands]))
    labels = labels[landmarks][nearest_rows(data.subset(landmarks), data)[0]]
    partition = Partition(*data.backend.tables.renumber(labels))
    if not wishes.allows(partition.n_clusters):
        return answer
    on_island = labels >= filled.n_clusters
    return Answer(partition, answer.noise & ~on_island, landmarks, on_island, len(islands))
