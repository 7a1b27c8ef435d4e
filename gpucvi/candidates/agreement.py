"""Judging partitions by agreement: real structure is found again by other algorithms and settings."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpucvi.backend.types import Array, Rule
from gpucvi.candidates.pool import Setting, default_settings
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.inputs import make_random
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.noise import fill_noise
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.progress import Report

SAMPLE_SIZE = 20_000
_MOST_CLUSTERS = 100
_SHARPNESS = 10  # an ARI of 0.93 is half a vote, and one of 0.8 a tenth


class Jury:
    """The default pool, fitted to the data or to a seeded sample of it.

    `settings`, `found` and `filled` run in step: what was tried, its partition of the sample, and
    that partition with its noise assigned. Only partitions of 2 to 100 clusters take part.
    """

    def __init__(self, data: Dataset, random_state: int | None, report: Report) -> None:
        self.data = self.sample = data
        self.rows: Array | None = None
        random = make_random(random_state)
        if data.n_rows > SAMPLE_SIZE:
            self.rows = data.xp.asarray(np.sort(random.choice(data.n_rows, SAMPLE_SIZE, False)))
            self.sample = data.subset(self.rows)
        seed = random_state if isinstance(random_state, int) else int(random.integers(2**31))
        report(f"Finding the neighbours of {self.sample.n_rows:,} rows")
        settings = default_settings(self.sample, seed)
        report(f"Trying {len(settings)} settings")
        self.settings, self.found, self.filled = self.hear(settings, self.sample)

    @property
    def sample_size(self) -> int | None:
        """The number of rows voted on, or None if that is all of them."""
        return None if self.rows is None else self.sample.n_rows

    def hear(
        self, settings: Iterable[Setting], data: Dataset
    ) -> tuple[list[Setting], list[Partition], list[Partition]]:
        """Fit settings to the whole data or the sample, and keep those that can take part."""

        def fit(setting: Setting) -> tuple[Setting, Partition, Partition] | None:
            try:
                found = setting.partition(data)
            except ValueError:  # more clusters than there are distinct rows
                return None
            found = found if data is self.sample else self.restrict(found)
            if not 2 <= found.n_clusters <= _MOST_CLUSTERS:
                return None
            return setting, found, fill_noise(self.sample, found)

        kept = [entry for entry in data.backend.arrays.run_tasks(fit, settings) if entry]
        return (
            [entry[0] for entry in kept],
            [entry[1] for entry in kept],
            [entry[2] for entry in kept],
        )

    def restrict(self, partition: Partition) -> Partition:
        """Return the sample's part of a partition of all rows."""
        if self.rows is None:
            return partition
        return Partition(*self.data.backend.tables.renumber(partition.labels[self.rows]))

    def extend(self, partition: Partition) -> Partition:
        """Give every row the label of the nearest row of the sample."""
        if self.rows is None:
            return partition
        data, sample = self.data, self.sample

        def nearest() -> Array:
            found = sample.index.search(1, Rule(), source=data.index)
            donors = data.by_row(data.backend.arrays.take(sample.rows, found.positions[0]))
            donors[self.rows] = data.xp.arange(sample.n_rows)
            return donors

        labels = data.backend.arrays.take(partition.labels, sample.shared("donors", nearest))
        return Partition(*data.backend.tables.renumber(labels))

    def support(self, guests: Sequence[Partition] | None = None) -> np.ndarray:
        """Return the sum of max(ARI, 0)^10 over the pool, for the pool's own partitions.

        Given noise-free partitions of the sample, return theirs instead; they then vote too.
        """
        backend = self.data.backend
        if guests is None:
            return _votes(adjusted_rand_matrix(backend, self.filled))
        support = _votes(adjusted_rand_matrix(backend, guests))
        if self.filled:
            support += _votes(adjusted_rand_matrix(backend, guests, self.filled))
        return support


def _votes(agreement: np.ndarray) -> np.ndarray:
    # Rounded, so that equal partitions tie exactly and the first of them wins.
    return (np.maximum(agreement, 0) ** _SHARPNESS).sum(axis=1).round(9)
