"""What every consensus method works on: the members' votes on weighted groups of like rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.profiles import Profiles
from gpucvi.ensemble.groups import Groups, group_members
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.members import Members, read_members
from gpucvi.geometry.partitions import Candidate, Candidates, read_partitions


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

    def clustered(self) -> np.ndarray:
        """Mark the groups that more than half of the members that hold them put in a cluster."""
        n_held = len(self.labels) if self.holds is None else self.holds.sum(axis=0)
        return 2 * np.count_nonzero(self.labels, axis=0) > n_held


class Ensemble(NamedTuple):
    """The user's members, checked."""

    members: Members  # where one leaves rows out, they are its partition's last cluster
    groups: Groups
    votes: Votes
    failed: list[str]  # the names of members without labels


def read_ensemble(members: Any, backend: str) -> Ensemble:
    """Check and group members, which may leave rows out by NaN, None or a mask."""
    split = [_split_gaps(record) for record in read_partitions(members, "members")]
    found = read_members(Candidates(record for record, _ in split), backend)
    device, partitions = found.backend, found.partitions
    n_clusters = np.array([partition.n_clusters for partition in partitions], np.int64)
    gaps = [mask for record, mask in split if record.labels is not None]
    for number, mask in enumerate(gaps):
        if mask is not None:
            partitions[number] = _mark_gaps(device, partitions[number], mask)
    groups = group_members(device, partitions)
    labels, holds = groups.votes, None
    if any(mask is not None for mask in gaps):
        holds = labels <= n_clusters[:, None]
        labels = labels * holds
    failed = [record.name for record in found.records if record.labels is None]
    return Ensemble(found, groups, Votes(labels, holds, groups.weights, n_clusters), failed)


def _mark_gaps(backend: Backend, partition: Partition, gaps: Any) -> Partition:
    labels, last = partition
    mask = backend.arrays.asarray(gaps).reshape(-1)
    return Partition(backend.xp.where(mask, np.int32(last), labels), last + 1)


def _split_gaps(record: Candidate) -> tuple[Candidate, Any]:
    """Return the member with noise in its gaps, and the mask of those; None if it has none."""
    labels: Any = record.labels
    dtype = getattr(labels, "dtype", None)
    whole = isinstance(dtype, np.dtype) and dtype.kind in "biu"
    if labels is None or (whole and not np.ma.isMaskedArray(labels) and not _has_nulls(labels)):
        return record, None
    labels, gaps = _find_gaps(labels)
    if gaps is None or not gaps.any():
        return record, None
    if on_device(labels):
        return replace(record, labels=get_backend("cuda").xp.where(gaps, -1, labels)), gaps
    filled = labels.copy() if labels.dtype.kind in "if" else labels.astype(object)
    filled[gaps] = -1
    return replace(record, labels=filled), gaps


def _has_nulls(labels: Any) -> bool:
    """Tell a cuDF column with gaps, whose type is NumPy's all the same."""
    return getattr(labels, "has_nulls", False) is True


def _find_gaps(labels: Any) -> tuple[Any, Any]:
    import pandas as pd

    if hasattr(labels, "to_pandas"):
        labels = labels.to_pandas()
    if on_device(labels):
        array = get_backend("cuda").arrays.asarray(labels)
        return array, array != array
    if np.ma.isMaskedArray(labels):
        return labels.data, np.ma.getmaskarray(labels) | pd.isna(labels.data)
    if not hasattr(labels, "__len__"):
        return labels, None
    # As objects, since NumPy would round huge integers beside a gap, or spell it "nan".
    plain = isinstance(getattr(labels, "dtype", None), np.dtype)
    array = np.asarray(labels) if plain else np.asarray(labels, dtype=object)
    return array, pd.isna(array) if array.ndim else None
