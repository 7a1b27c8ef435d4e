"""Collapsing equal rows into points with counts."""

import math
from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.row_hashes import hash_rows

_MANY_ROWS = 1 << 11  # among fewer, no work is long enough to repay looking for copies


class Distinct(NamedTuple):
    """The distinct points of a dataset, in order of first row."""

    points: Dataset
    first_rows: Array  # (points,)
    point_of: Array  # (n,) int32: each row's point
    counts: Array  # (points,)


def equal_rows(data: Dataset) -> Partition | None:
    """Number the distinct rows by first row, without a search; None if few rows are copies."""

    def number() -> Partition | None:
        n, arrays = data.n_rows, data.backend.arrays
        if n < _MANY_ROWS or data.is_sparse or data.metric == "precomputed":
            return None
        # If half of the rows are copies, this sample is expected to hold 32 equal pairs or more.
        sample = np.random.default_rng(0).choice(n, min(8 * math.isqrt(n), n), replace=False)
        if len(sample) - len(np.unique(hash_rows(data.X[arrays.asarray(sample)]))) < 8:
            return None
        hashes = hash_rows(data.X).view(np.int64) & (2**63 - 1)
        points = Partition(*data.backend.tables.renumber(arrays.asarray(hashes)))
        examples = data.xp.empty(points.n_clusters, np.int32)
        examples[points.labels] = data.xp.arange(n, dtype=np.int32)

        def agree(rows: slice) -> bool:
            return bool((data.X[rows] == data.X[examples[points.labels[rows]]]).all())

        return points if all(arrays.run_blocks(agree, *data.X.shape)) else None

    return data.shared("distinct rows", number)


def collapse(data: Dataset, k: int) -> Distinct | None:
    """Collapse equal rows, or return None if there are none.

    It reads that from the k nearest neighbours, which the caller then finds already searched.
    """
    nearest, reduced = (part[0] for part in data.neighbors(k))
    return data.shared("distinct", lambda: _collapse(data, nearest, reduced))


def _collapse(data: Dataset, nearest: Array, reduced: Array) -> Distinct | None:
    xp = data.xp
    if reduced.min() > 0:
        return None
    # Ties go to the lowest row, so a repeated row's nearest is the first of its kind.
    first = xp.where(reduced == 0, xp.minimum(data.rows[nearest], data.rows), data.rows)
    first = data.backend.forests.find_roots(data.by_row(first))
    is_first = first == xp.arange(data.n_rows)
    point_of = (xp.cumsum(is_first, dtype=xp.int32) - 1)[first]
    first_rows = xp.flatnonzero(is_first)
    return Distinct(data.subset(first_rows), first_rows, point_of, xp.bincount(point_of))
