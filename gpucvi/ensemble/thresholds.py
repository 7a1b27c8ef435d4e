"""Average linkage of a thresholded co-association, at many thresholds, without the matrix."""

import math
from collections.abc import Sequence

import numpy as np

from gpucvi._runtime.errors import TooLargeError
from gpucvi._runtime.simd import WIDTH
from gpucvi._runtime.threads import run_each
from gpucvi.data.labels import Partition
from gpucvi.ensemble._chain import link
from gpucvi.ensemble._sums import Leaves
from gpucvi.ensemble.components import majority_components
from gpucvi.ensemble.groups import Groups

_PERCENTS = range(1, 51)  # the paper's thresholds
_MOST_COMPARISONS = 2e12  # of votes, between all groups
_GROUP_COST = 24  # what a pair of groups costs beyond its votes, in comparisons
_MOST_ENTRIES = 16_000_000  # in the lists of neighbours, at 16 bytes each
_KEPT_SUMS = 25_000_000  # between the largest leaves, at 8 bytes each
_BATCH = 2048  # groups: small components are linked together, about this many at a time
_AT_ONCE = 4  # batches or thresholds, each with its own lists


def threshold_partitions(
    groups: Groups, min_size: int, percents: Sequence[int] = _PERCENTS
) -> dict[float, Partition]:
    """Return each distinct consensus under the lowest threshold that gives it.

    Co-associations at or under a threshold become 0; `percents` ascend to at most 50. Clusters then
    merge by average linkage while their similarity is above 0.5, and those of at most `min_size`
    rows become noise. So do rows that at least half the members call noise, which merge with none.

    Ties: rows that every member treats alike merge first. After that, of equally similar pairs of
    clusters, the one with the lowest first row merges, and then the one with the lowest other.
    """
    votes = groups.votes.of_groups(groups.votes.clustered)
    cuts = [percent * len(votes.labels) // 100 for percent in percents]
    distinct_cuts = sorted(set(cuts))
    linked = link_groups(votes.labels, votes.sizes, distinct_cuts)
    results, seen = {}, set()
    for cut, lowest in zip(distinct_cuts, linked, strict=True):
        clusters = votes.without_small(lowest, min_size)
        if (content := clusters.tobytes()) not in seen:
            seen.add(content)
            results[percents[cuts.index(cut)] / 100] = groups.label_rows(clusters)
    return results


def link_groups(votes: np.ndarray, weights: np.ndarray, cuts: Sequence[int]) -> np.ndarray:
    """Return the lowest group of each group's cluster, in one line for each ascending cut."""
    _check_size(votes, weights)
    lowest = np.empty((len(cuts), len(weights)), np.int32)

    def fill(batch: np.ndarray) -> None:
        at_once = -(-_AT_ONCE * len(batch) // max(len(weights), 1))
        linked = _link_batch(votes.take(batch, axis=1), weights[batch], cuts, at_once)
        for line, firsts in zip(lowest, linked, strict=True):
            line[batch] = batch[firsts]

    run_each(fill, _batches(votes), at_once=_AT_ONCE)
    return lowest


def _batches(votes: np.ndarray) -> list[np.ndarray]:
    """Split the groups into ascending sets that no cluster crosses, the largest first."""
    if votes.shape[1] <= 2 * _BATCH:
        return [np.arange(votes.shape[1])]
    components = majority_components(votes)
    batch_of = (np.cumsum(np.bincount(components)) // _BATCH)[components]
    batches = (np.flatnonzero(batch_of == number) for number in np.unique(batch_of))
    return sorted(batches, key=len, reverse=True)


def _link_batch(
    votes: np.ndarray, weights: np.ndarray, cuts: Sequence[int], at_once: int
) -> list[np.ndarray]:
    """Make once the merges that no cut can change. Their clusters are the leaves for each cut."""
    n_members, n_groups = votes.shape
    by_group = np.zeros((n_groups, -(-n_members // WIDTH) * WIDTH), votes.dtype)
    by_group[:, :n_members] = votes.T
    levels, none = np.array(cuts, np.int64), np.empty(0, np.int64)
    singles = _make_leaves(by_group, weights, np.arange(n_groups), levels)
    shared, edges = link(singles, votes, none, none, 0, len(cuts) - 1, _MOST_ENTRIES)
    if len(shared) < n_groups:
        raise _too_large(votes, f"over {_MOST_ENTRIES:,} pairs of their clusters may still merge")
    if len(edges) == 0:
        return [shared] * len(cuts)
    firsts, leaf_of = np.unique(shared, return_inverse=True)
    offsets = np.searchsorted(leaf_of[edges[:, 0]], np.arange(len(firsts) + 1))
    neighbors = leaf_of[edges[:, 1]]
    del edges
    leaves = _make_leaves(by_group, weights, leaf_of, levels)

    def finish(level: int) -> np.ndarray:
        lowest, _ = link(leaves, votes, offsets, neighbors, level, level, _MOST_ENTRIES)
        return firsts[lowest][leaf_of]

    return run_each(finish, range(len(cuts)), at_once=at_once)


def _make_leaves(
    by_group: np.ndarray, weights: np.ndarray, leaf_of: np.ndarray, cuts: np.ndarray
) -> Leaves:
    order, lengths = np.argsort(leaf_of, kind="stable"), np.bincount(leaf_of)
    n_slots = min(len(lengths), math.isqrt(2 * _KEPT_SUMS // len(cuts)))
    if len(lengths) == len(leaf_of):  # single groups are compared as fast as they are looked up
        n_slots = 0
    slots = np.full(len(lengths), -1, np.int64)
    slots[np.argsort(-lengths)[:n_slots]] = np.arange(n_slots)
    kept = np.zeros((len(cuts), n_slots * (n_slots - 1) // 2), np.int64)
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
        f"The {len(votes):,} members split rows into {votes.shape[1]:,} groups of like rows, "
        f"and {reason}. Use fewer members, members with fewer clusters, or a sample of the rows."
    )
