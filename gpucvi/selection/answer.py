"""From the winning candidate to labels for every row."""

from dataclasses import replace
from typing import NamedTuple

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.partitions import Candidate, one_cluster
from gpucvi.data.sampling import relabel
from gpucvi.selection.doubt import row_certainty
from gpucvi.selection.field import Field
from gpucvi.selection.hearing import Hearing
from gpucvi.selection.options import Wishes
from gpucvi.selection.small_clusters import add_islands, least_island


class Answer(NamedTuple):
    """A candidate as a partition of all rows."""

    record: Candidate
    partition: Partition
    noise: Array
    certainty: Array
    landmarks: Array  # the rows whose nearest neighbours reproduce it
    n_islands: int = 0


class Labeller:
    """Carries a field's candidates to all rows of `data`, which is in the hearing's view."""

    def __init__(self, data: Dataset, hearing: Hearing, field: Field, given: bool) -> None:
        self.data, self.hearing, self.field, self.given = data, hearing, field, given
        self.nearest = hearing.nearest(data)

    def extend(self, partition: Partition) -> Partition:
        """Return one of the field's partitions as a partition of all rows."""
        return partition if self.given else relabel(self.data, partition, self.nearest[0])

    def answer(self, winner: int | None, wishes: Wishes) -> Answer:
        """Return the answer that a candidate gives, or for None that of one cluster."""
        data, field, rows = self.data, self.field, self.hearing.rows
        if winner is None:
            record = one_cluster(field.data)
            found = filled = Partition(record.labels, 1)
        else:
            record, found, filled = field.records[winner], field.found[winner], field.filled[winner]
        certainty = row_certainty(
            self.hearing, relabel(data, filled, rows) if self.given else filled
        )
        answer = Answer(
            record,
            self.extend(filled),
            self.extend(found).labels < 0,
            data.backend.arrays.take(certainty, self.nearest[0]),
            data.xp.arange(data.n_rows) if self.given else rows,
        )
        if (
            self.given
            or wishes.criterion != "agreement"
            or not wishes.allows(filled.n_clusters + 1)
        ):
            return answer
        least = wishes.min_cluster_size or least_island(data.n_rows)
        sample, arena = self.hearing.sample, self.hearing.arena
        islands = add_islands(data, rows, sample, arena, self.nearest, filled, least)
        if not islands.n_found or not wishes.allows(filled.n_clusters + islands.n_found):
            return answer
        if wishes.min_cluster_size and data.xp.bincount(islands.labels).min() < least:
            return answer  # the islands would leave too little of a cluster
        on_land = islands.labels < filled.n_clusters
        return Answer(
            replace(record, name=f"{record.name} + {islands.n_found} small"),
            Partition(*data.backend.tables.renumber(islands.labels)),
            answer.noise & on_land,
            data.xp.where(on_land, answer.certainty, 1.0),
            islands.landmarks,
            islands.n_found,
        )
