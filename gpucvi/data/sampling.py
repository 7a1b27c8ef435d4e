"""The rows that the default pool is fitted to, and the way back from them to all rows."""

import numbers
from typing import Any

import numpy as np

from gpucvi.backend.types import Array, Rule
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.rows import Rows
from gpucvi.data.validation import make_random

SAMPLE_SIZE = 10_000


def draw_sample(
    data: Dataset | Rows, random: np.random.Generator, size: int | None = None
) -> Array:
    """Return ascending row numbers: all of them, or a seeded choice of `size`."""
    size = size or SAMPLE_SIZE
    if data.n_rows <= size:
        return data.xp.arange(data.n_rows)
    return data.xp.asarray(np.sort(random.choice(data.n_rows, size, replace=False)))


def nearest_rows(known: Dataset, data: Dataset) -> tuple[Array, Array]:
    """Return, for each row of `data`, the nearest row of `known` and the reduced distance to it."""
    found = known.index.search(1, Rule(), source=data.index)
    rows = data.backend.arrays.take(known.rows, found.positions[0])
    return data.by_row(rows), data.by_row(found.costs[0])


def relabel(data: Dataset | Rows, partition: Partition, rows: Array) -> Partition:
    """Return the partition that gives each entry of `rows` that row's label."""
    return Partition(
        *data.backend.tables.renumber(data.backend.arrays.take(partition.labels, rows))
    )


def make_seed(random_state: Any) -> int:
    """Return a seed that repeats the run: the one given, or one drawn from a generator or None."""
    drawn = int(make_random(random_state).integers(2**31))
    return int(random_state) if isinstance(random_state, numbers.Integral) else drawn
