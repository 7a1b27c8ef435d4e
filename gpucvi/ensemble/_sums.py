"""The clusters of `_chain`, and the *sum* between two of them, counted from the votes.

That is the number of members that join two rows, added over all pairs of rows between the two.
"""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, item, load, total, where


class Leaves(NamedTuple):
    """The clusters that linkage starts from, in order of first row; each is a run of groups."""

    votes: np.ndarray  # (groups, members padded to a multiple of WIDTH), 0 for noise
    weights: np.ndarray  # (groups,) int64, as are all that follow
    starts: np.ndarray  # (leaves + 1,)
    cuts: np.ndarray  # ascending: at level i, counts up to cuts[i] are taken as 0
    slots: np.ndarray  # (leaves,): a number for each leaf whose sums are worth keeping, else -1
    kept: np.ndarray  # (levels, pairs of slots): sum + 1, or 0 until some thread has counted it


# Nodes are the leaves, then one for each merge. These are the rows of the table that holds them.
PARENT, SIZE, LOWEST = 0, 1, 2  # size in rows; lowest leaf
HEAD, TAIL, NEXT = 3, 4, 5  # a node's leaves are a stretch of one linked list
STOPPED, OPEN = 6, 7  # whether it is done merging here, and whether its list is at hand
SUM, SEEN, LISTED = 8, 9, 10  # scratch, left at 0


@inline
def find_node(nodes: np.ndarray, node: int) -> int:
    """Return the node that `node` is now part of, in any table whose first row is PARENT."""
    while nodes[PARENT, node] != node:
        nodes[PARENT, node] = nodes[PARENT, nodes[PARENT, node]]
        node = nodes[PARENT, node]
    return node


@inline
def collect(nodes: np.ndarray, node: int, found: np.ndarray) -> int:
    """Write the leaves of `node` that no listed node holds; return their number."""
    leaf, count = nodes[HEAD, node], 0
    while True:
        if nodes[LISTED, leaf]:
            leaf = nodes[TAIL, nodes[LISTED, leaf] - 1]
        else:
            found[count] = leaf
            count += 1
        if leaf == nodes[TAIL, node]:
            return count
        leaf = nodes[NEXT, leaf]


@inline
def _count_members(votes: np.ndarray, first: int, second: int) -> np.int64:
    width = votes.shape[1]
    counts = load(votes, 0) * 0
    for member in range(0, width, WIDTH):
        own = load(votes, first * width + member)
        joined = (own == load(votes, second * width + member)) & (own != 0)
        counts = where(joined, counts + 1, counts)
    return np.int64(total(counts))


@kernel
def add_up(
    leaves: Leaves,
    level: int,
    nodes: np.ndarray,
    node: int,
    entries: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to each (other node, sum) row the sum between `node` and the other's unlisted leaves."""
    votes, weights, starts, cuts, slots, kept = leaves
    own, theirs, cut = scratch[0], scratch[1], cuts[level]
    n_own = collect(nodes, node, own)
    for entry in range(len(entries)):
        result = np.int64(0)
        for j in range(collect(nodes, entries[entry, 0], theirs)):
            b = item(theirs, j)
            if len(slots) == len(weights):  # each leaf is one group
                for i in range(n_own):
                    result += _weigh(votes, weights, cut, item(own, i), b)
                continue
            for i in range(n_own):
                a = item(own, i)
                low, high = min(item(slots, a), item(slots, b)), max(item(slots, a), item(slots, b))
                if low < 0:
                    for g in range(item(starts, a), item(starts, a + 1)):
                        for h in range(item(starts, b), item(starts, b + 1)):
                            result += _weigh(votes, weights, cut, g, h)
                    continue
                pair = high * (high - 1) // 2 + low
                if kept[level, pair] == 0:
                    _keep_sums(leaves, a, b, pair)
                result += kept[level, pair] - 1
        entries[entry, 1] += result


@inline
def _weigh(votes: np.ndarray, weights: np.ndarray, cut: int, first: int, second: int) -> np.int64:
    count = _count_members(votes, first, second)
    return item(weights, first) * item(weights, second) * count * (count > cut)


@kernel
def _keep_sums(leaves: Leaves, a: int, b: int, pair: int) -> None:
    """Store two leaves' sum at every level. Threads that race here write the same values."""
    votes, weights, starts, cuts, _, kept = leaves
    pairs = np.zeros(votes.shape[1] + 1, np.int64)
    for g in range(starts[a], starts[a + 1]):
        for h in range(starts[b], starts[b + 1]):
            pairs[_count_members(votes, g, h)] += item(weights, g) * item(weights, h)
    count, above = len(pairs) - 1, 0
    for level in range(len(cuts) - 1, -1, -1):
        while count > cuts[level]:
            above += count * pairs[count]
            count -= 1
        kept[level, pair] = above + 1
