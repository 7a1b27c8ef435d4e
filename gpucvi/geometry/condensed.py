"""HDBSCAN's condensed tree: the clusters of a hierarchy that reach a least size."""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.hierarchy import hierarchy


class Condensed(NamedTuple):
    """One entry a cluster, on the host: the root first, and each parent before its children.

    A *level* is 1 / distance. A cluster is born when its parent splits in two large parts, loses
    points as the level rises, and dies when it splits itself or no large part is left.
    """

    parents: np.ndarray  # int32; -1 for the root
    starts: np.ndarray  # int32: the first of its places in the hierarchy
    sizes: np.ndarray  # int32, at birth
    births: np.ndarray  # float64 levels
    deaths: np.ndarray
    stabilities: np.ndarray  # the sum over its points of the levels that they stay for


def condensed_tree(data: Dataset, min_samples: int, min_cluster_size: int) -> Condensed:
    """Return the condensed tree of two or more rows, kept for reuse; `min_cluster_size` >= 2."""
    key = "condensed tree", min_samples, min_cluster_size
    return data.shared(key, lambda: _condense(data, min_samples, min_cluster_size, np.empty(0)))


def leaving_levels(data: Dataset, min_samples: int, min_cluster_size: int) -> np.ndarray:
    """Return the level at which the point in each place leaves its last cluster, on the host."""
    levels = np.empty(data.n_rows)
    _condense(data, min_samples, min_cluster_size, levels)
    return levels


def select_clusters(
    tree: Condensed, leaves: bool, epsilon: float, largest: int, allow_root: bool
) -> np.ndarray:
    """Return disjoint clusters: the leaves, or the most stable of at most `largest` points.

    One that is born at a distance under `epsilon` gives way to its first ancestor born above it.
    """
    chosen = np.zeros(len(tree.parents), bool)
    arrays = tree.parents, tree.sizes, tree.births, tree.stabilities
    _select(*arrays, bool(leaves), float(epsilon), int(largest), bool(allow_root), chosen)
    return np.flatnonzero(chosen)


def _condense(data: Dataset, min_samples: int, least: int, levels: np.ndarray) -> Condensed:
    tree = hierarchy(data, min_samples)

    def merge_levels() -> np.ndarray:
        arrays = data.backend.arrays
        with np.errstate(divide="ignore"):
            return 1 / arrays.to_host(data.distances(arrays.asarray(tree.heights)))

    room = 2 * (data.n_rows // least) + 1
    integers, reals = np.zeros((4, room), np.int32), np.zeros((3, room))
    merges = data.shared(("merge levels", min_samples), merge_levels), tree.larger
    count = _descend(*merges, int(least), *integers, *reals, levels)
    return Condensed(*integers[:3, :count].copy(), *reals[:, :count].copy())


@kernel
def _descend(
    merge_levels: Array,
    larger: Array,
    least: int,
    parents: Array,
    starts: Array,
    sizes: Array,
    merges: Array,
    births: Array,
    deaths: Array,
    stabilities: Array,
    levels: Array,
) -> int:
    """Follow each cluster down its larger children; the small subtrees are never entered."""
    parents[0], sizes[0] = -1, len(larger) + 1
    cluster, count = 0, 1
    while cluster < count:
        merge, start, size = merges[cluster], starts[cluster], sizes[cluster]
        birth, stability, level, splits = births[cluster], 0.0, 0.0, False
        while size:
            level, kept = merge_levels[merge], larger[merge]
            splits = size - kept >= least
            if splits:
                for side in range(2):
                    parents[count], births[count] = cluster, level
                    starts[count], sizes[count] = start + side * kept, size - kept if side else kept
                    merges[count] = merge + (kept if side else 1)
                    count += 1
            if splits or kept < least:
                kept = 0
            if level > birth:  # equal rows have an infinite level, which must not meet another
                stability += (level - birth) * (size - kept)
            if len(levels) and not splits:
                for place in range(start + kept, start + size):
                    levels[place] = level
            merge, size = merge + 1, kept
        deaths[cluster], stabilities[cluster] = level, stability
        cluster += 1
    return count


@kernel
def _select(
    parents: Array,
    sizes: Array,
    births: Array,
    stabilities: Array,
    leaves: bool,
    epsilon: float,
    largest: int,
    allow_root: bool,
    chosen: Array,
) -> None:
    count = len(parents)
    below = np.zeros(count)  # the best that a cluster's descendants offer, or their number
    covered = np.zeros(count, np.bool_)

    def keep_highest() -> None:
        for cluster in range(1, count):
            covered[cluster] = covered[parents[cluster]] or chosen[parents[cluster]]
            chosen[cluster] &= not covered[cluster]

    for cluster in range(count - 1, 0, -1):
        if leaves:
            chosen[cluster] = below[cluster] == 0
            below[parents[cluster]] += 1
        else:
            chosen[cluster] = stabilities[cluster] >= below[cluster] and sizes[cluster] <= largest
            below[parents[cluster]] += stabilities[cluster] if chosen[cluster] else below[cluster]
    if allow_root and not leaves:
        # As in scikit-learn, the root's size is that of its two children, or 0 without them.
        size = sizes[1] + sizes[2] if count > 1 else 0
        chosen[0] = stabilities[0] >= below[0] and size <= largest
    keep_highest()

    if epsilon > 0:
        for cluster in range(count - 1, 0, -1):
            # No ancestor of a chosen cluster is covered, so the flag can mark those risen to.
            born = 1 / births[cluster]
            rises = born <= epsilon if covered[cluster] else born < epsilon
            if chosen[cluster] and rises and (parents[cluster] > 0 or allow_root):
                chosen[parents[cluster]] = covered[parents[cluster]] = True
        covered[0] = False
        keep_highest()
