"""Neighbours within each point's own cluster.

A point whose neighbours all lie in its own cluster keeps its list, so a partition needs new
searches only near its borders.
"""

from typing import NamedTuple

from gpucvi.backend.types import Array, Neighbors, Rule
from gpucvi.data.dataset import Dataset

_VISITS = 100  # points visited a row, beyond which a new index costs less than the shared one


class Border(NamedTuple):
    """The points whose nearest neighbours reach into another cluster."""

    positions: Array  # ascending, int32
    lists: Neighbors  # their nearest within their own cluster


def search_border(data: Dataset, groups: Array, k: int) -> Border | None:
    """Search again for the points whose k nearest are not all in their group (by position).

    Returns None when the groups are too many or too mingled for the shared index: use `regroup`.
    """
    xp = data.xp
    foreign = data.backend.lists.count(data.neighbors(k).positions, groups, groups, greater=False)
    border = xp.flatnonzero(foreign > 0).astype(xp.int32)
    if len(border) > _VISITS:
        # At worst a group is spread evenly, and its points pass all others to meet k of their own.
        shares = xp.minimum(k / xp.bincount(groups)[groups[border]], 1.0)
        if shares.sum() > _VISITS:
            return None
    return Border(border, data.index.search(k, Rule(groups=groups), border))


def regroup(data: Dataset, rows: Array, labels: Array, k: int) -> tuple[Dataset, Array, Neighbors]:
    """Index some rows cluster by cluster, given their labels.

    Returns their dataset, its labels by position, and each position's k nearest in its cluster.
    """
    grouped = data.subset(rows, labels)
    groups = grouped.by_position(labels)
    return grouped, groups, grouped.index.search(k, Rule(groups=groups))
