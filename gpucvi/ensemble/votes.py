"""What every consensus method works on: the members' votes on weighted groups of like rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpucvi.backend.profiles import Profiles


@dataclass(frozen=True)
class Votes:
    """Host arrays. The clusters of all members are numbered in one run, member after member."""

    labels: np.ndarray  # (members, groups): the member's cluster + 1; 0 for noise or left out
    holds: np.ndarray | None  # (members, groups) bool; None when no member leaves a row out
    sizes: np.ndarray  # (groups,) int64 rows
    n_clusters: np.ndarray  # (members,) int64

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each member's first cluster, and last the number of all clusters."""
        return np.concatenate([[0], np.cumsum(self.n_clusters)])

    @cached_property
    def owners(self) -> np.ndarray:
        """The member of each cluster."""
        return np.repeat(np.arange(len(self.labels)), self.n_clusters)

    @cached_property
    def clustered(self) -> np.ndarray:
        """Marks the groups that more than half of the members that hold them put in a cluster."""
        n_held = len(self.labels) if self.holds is None else self.holds.sum(axis=0)
        return 2 * np.count_nonzero(self.labels, axis=0) > n_held

    @cached_property
    def profiles(self) -> Profiles:
        """One row of each group. The similarity of two profiles is their co-association."""
        by_group = np.ascontiguousarray(self.labels.T)
        voted = by_group != 0
        offsets = np.concatenate([[0], np.cumsum(voted.sum(axis=1))])
        clusters = (by_group + (self.starts[:-1] - 1).astype(np.int32))[voted]
        if self.holds is None:
            held, scale = np.ones((self.n_groups, 1), np.int64), len(self.labels)
        else:
            held, scale = np.ascontiguousarray(self.holds.T, np.int64), 1
        weights = np.ones(self.starts[-1], np.int64)
        return Profiles(offsets, clusters, np.empty(0, np.int64), held, weights, scale)

    @cached_property
    def incidence(self) -> Any:
        """The sparse 0/1 matrix of groups against clusters."""
        from scipy.sparse import csr_array

        offsets, clusters = self.profiles[:2]
        shape = self.n_groups, self.starts[-1]
        return csr_array((np.ones(len(clusters)), clusters, offsets), shape)

    def of_groups(self, kept: np.ndarray) -> "Votes":
        """Return the votes on the groups that a mask keeps."""
        if kept.all():
            return self
        holds = None if self.holds is None else self.holds.compress(kept, axis=1)
        return Votes(self.labels.compress(kept, axis=1), holds, self.sizes[kept], self.n_clusters)

    def of_members(self, kept: np.ndarray) -> "Votes":
        """Return the votes of the members with these numbers."""
        holds = None if self.holds is None else self.holds[kept]
        return Votes(self.labels[kept], holds, self.sizes, self.n_clusters[kept])

    def without_small(self, clusters: np.ndarray, n_rows: int) -> np.ndarray:
        """Make noise of the groups whose cluster has at most `n_rows` rows."""
        return np.where(np.bincount(clusters, self.sizes)[clusters] > n_rows, clusters, -1)
