"""Average linkage of a thresholded co-association, at many thresholds, without the matrix."""

import math
from collections.abc import Sequence

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.cpu.lanes import WIDTH
from gpucvi.backend.cpu.threads import run_each
from gpucvi.ensemble._chain import Leaves, link
from gpucvi.ensemble.groups import group_members, label_rows
from gpucvi.errors import TooLargeError
from gpucvi.geometry.labels import Partition

_MOST_COMPARISONS = 2e12  # of votes, between all groups
_GROUP_COST = 24  # what a pair of groups costs beyond its votes, in comparisons
_MOST_ENTRIES = 16_000_000  # in the lists of neighbours, at 16 bytes each
_KEPT_SUMS = 25_000_000  # between the largest leaves, at 8 bytes each
_LARGE_LEAF = 4  # groups
_AT_ONCE = 4  # thresholds, each with its own lists


def threshold_partitions(
    backend: Backend, members: Sequence[Partition], thresholds: Sequence[float], min_size: int
) -> list[Partition]:
    """Return the consensus at each threshold, from 0 to 0.5; equal results are one object.

    Co-associations at or under the threshold become 0. Clusters then merge by average linkage
    while their similarity is above 0.5, and those of at most `min_size` rows become noise. So do
    rows that at least half the members call noise, which can merge with nobody.

    Ties: rows that every member treats alike merge first. After that, of equally similar pairs of
    clusters, the one with the lowest first row merges, and then the one with the lowest other.
    """
    cuts = [_largest_count(threshold, len(members)) for threshold in thresholds]
    if not cuts:
        return []
    groups = group_members(backend, members)
    voted = np.flatnonzero(2 * np.count_nonzero(groups.votes, axis=0) > len(members))
    weights, distinct_cuts = groups.weights[voted], sorted(set(cuts))
    linked = link_groups(groups.votes.take(voted, axis=1), weights, distinct_cuts)
    by_cut, by_content = {}, {}
    for cut, lowest in zip(distinct_cuts, linked, strict=True):
        clusters = np.full(len(groups.weights), -1, np.int32)
        clusters[voted] = np.where(np.bincount(lowest, weights)[lowest] > min_size, lowest, -1)
        if (content := clusters.tobytes()) not in by_content:
            by_content[content] = label_rows(backend, groups, clusters)
        by_cut[cut] = by_content[content]
    return [by_cut[cut] for cut in cuts]


def link_groups(votes: np.ndarray, weights: np.ndarray, cuts: Sequence[int]) -> list[np.ndarray]:
    """Return the lowest group of each group's cluster, for each ascending cut of the counts.

    Merges that no cut can change are made once. Their clusters are the leaves for each cut.
    """
    _check_size(votes, weights)
    n_members, n_groups = votes.shape
    by_group = np.zeros((n_groups, -(-n_members // WIDTH) * WIDTH), votes.dtype)
    by_group[:, :n_members] = votes.T
    levels, none = np.array(cuts, np.int64), np.empty(0, np.int64)

    def run(
        leaves: Leaves, offsets: np.ndarray, neighbors: np.ndarray, first: int, last: int
    ) -> tuple[np.ndarray, np.ndarray]:
        lowest, edges = link(leaves, votes, offsets, neighbors, first, last, _MOST_ENTRIES)
        if len(lowest) < len(leaves.slots):
            raise _too_large(
                votes, f"over {_MOST_ENTRIES:,} pairs of their clusters may still merge"
            )
        return lowest, edges

    singles = _make_leaves(by_group, weights, np.arange(n_groups), levels)
    shared, edges = run(singles, none, none, 0, len(cuts) - 1)
    if len(edges) == 0:
        return [shared] * len(cuts)
    firsts, leaf_of = np.unique(shared, return_inverse=True)
    offsets = np.searchsorted(leaf_of[edges[:, 0]], np.arange(len(firsts) + 1))
    neighbors = leaf_of[edges[:, 1]]
    del edges
    leaves = _make_leaves(by_group, weights, leaf_of, levels)
    return run_each(
        lambda level: firsts[run(leaves, offsets, neighbors, level, level)[0]][leaf_of],
        range(len(cuts)),
        at_once=_AT_ONCE,
    )


def _largest_count(threshold: float, n_members: int) -> int:
    """Return the most members whose share is at or under `threshold`."""
    if not 0 <= threshold <= 0.5 + 1e-12:
        raise ValueError(f"A threshold must be from 0 to 0.5, not {threshold!r}.")
    # The margin undoes the threshold's own rounding: 0.29 * 100 is 28.999999999999996.
    return math.floor(float(str(threshold)) * n_members + 1e-9)


def _make_leaves(
    by_group: np.ndarray, weights: np.ndarray, leaf_of: np.ndarray, cuts: np.ndarray
) -> Leaves:
    order, lengths = np.argsort(leaf_of, kind="stable"), np.bincount(leaf_of)
    n_slots = min(int((lengths >= _LARGE_LEAF).sum()), math.isqrt(2 * _KEPT_SUMS // len(cuts)))
    slots = np.full(len(lengths), -1, np.int64)
    slots[np.argsort(-lengths)[:n_slots]] = np.arange(n_slots)
    kept = np.zeros((n_slots * (n_slots - 1) // 2, len(cuts)), np.int64)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return Leaves(by_group[order], weights[order], starts, cuts, slots, kept)


def _check_size(votes: np.ndarray, weights: np.ndarray) -> None:
    n_members, n_groups = votes.shape
    most = math.isqrt(int(_MOST_COMPARISONS / (n_members * votes.itemsize + _GROUP_COST)))
    if n_groups > most:
        raise _too_large(votes, f"exact linkage takes at most {most:,}")
    if n_members * int(weights.sum()) ** 2 >= 2**64:
        raise _too_large(votes, f"sums over the pairs of {weights.sum():,} rows would overflow")


def _too_large(votes: np.ndarray, reason: str) -> TooLargeError:
    return TooLargeError(
        f"The {len(votes):,} members split the rows into {votes.shape[1]:,} groups of like rows, "
        f"and {reason}. Use fewer members, members with fewer clusters, or a sample of the rows."
    )
