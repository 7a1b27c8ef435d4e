"""An ensemble as weighted groups of the rows that every member treats alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.geometry.labels import Partition, group_like_rows


class Groups(NamedTuple):
    """Groups in order of first row. Only `of_rows` is as long as the data, and on the backend."""

    of_rows: Array  # (n,) int32: each row's group
    votes: np.ndarray  # (members, groups): the member's cluster + 1, and 0 for noise
    weights: np.ndarray  # (groups,) int64: how many rows


def group_members(backend: Backend, members: Sequence[Partition]) -> Groups:
    """Collapse the rows. Votes are bytes if labels and counts of members fit one, else int32."""
    xp, to_host = backend.xp, backend.arrays.to_host
    groups, rows = group_like_rows(backend, members)
    largest = max(len(members), *(member.n_clusters for member in members))
    dtype = np.uint8 if largest < 256 else np.int32
    votes = xp.stack([(member.labels.take(rows) + 1).astype(dtype) for member in members])
    weights = to_host(xp.bincount(groups.labels)).astype(np.int64, copy=False)
    return Groups(groups.labels, to_host(votes), weights)


def label_rows(backend: Backend, groups: Groups, clusters: np.ndarray) -> Partition:
    """Give each row its group's cluster. `clusters` is on the host, with -1 for noise."""
    # Groups go by first row, so numbering them numbers the rows.
    codes, n_clusters = backend.tables.renumber(backend.arrays.asarray(clusters))
    return Partition(backend.arrays.take(codes, groups.of_rows), n_clusters)
