"""Collapsing equal rows into points with counts."""

from typing import NamedTuple

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset


class Distinct(NamedTuple):
    """The distinct points of a dataset, in order of first row."""

    points: Dataset
    first_rows: Array  # (points,)
    point_of: Array  # (n,) int32: each row's point
    counts: Array  # (points,)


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
