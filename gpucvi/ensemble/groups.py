"""An ensemble as weighted groups of the rows that every member treats alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.labels import Partition, group_like_rows
from gpucvi.ensemble.votes import Votes


class Groups(NamedTuple):
    """Groups in order of first row. Only `of_rows` is as long as the data, and on the backend."""

    backend: Backend
    of_rows: Array  # (n,) int32: each row's group
    votes: Votes

    def label_rows(self, clusters: np.ndarray) -> Partition:
        """Give each row its group's cluster. `clusters` covers the groups that are not noise."""
        arrays, of_groups = self.backend.arrays, np.full(self.votes.n_groups, -1, np.int32)
        of_groups[self.votes.clustered] = clusters
        # Groups go by first row, so numbering them numbers the rows.
        codes, n_clusters = self.backend.tables.renumber(arrays.asarray(of_groups))
        return Partition(arrays.take(codes, self.of_rows), n_clusters)


def group_members(backend: Backend, members: Sequence[Partition]) -> Groups:
    """Collapse the rows. Votes are bytes if labels and counts of members fit one, else int32."""
    xp, to_host = backend.xp, backend.arrays.to_host
    groups, rows = group_like_rows(backend, members)
    n_clusters = np.array([member.n_clusters for member in members], np.int64)
    dtype = np.uint8 if max(len(members), n_clusters.max()) < 256 else np.int32
    labels = xp.stack([(member.labels.take(rows) + 1).astype(dtype) for member in members])
    sizes = to_host(xp.bincount(groups.labels)).astype(np.int64, copy=False)
    return Groups(backend, groups.labels, Votes(to_host(labels), None, sizes, n_clusters))
