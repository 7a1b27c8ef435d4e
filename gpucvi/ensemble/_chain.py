"""Average linkage of co-associations down to one half, by a chain of nearest neighbours.

No matrix is kept. A union is more than half similar to a cluster only if one of its parts is, so
each cluster lists only such neighbours, each with its *sum*: the number of members that join two
rows, added over all pairs of rows between the two. A sum that no list holds is counted from the
votes when a merge calls for it. Sums are integers, so every comparison is exact.

The chain and the counting share this file because numba's cache watches only a kernel's own.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from gpucvi.backend.cpu.jit import inline, kernel
from gpucvi.backend.cpu.lanes import WIDTH, bits, item, load, total, where


class Leaves(NamedTuple):
    """The clusters that linkage starts from, in order of first row; each is a run of groups."""

    votes: np.ndarray  # (groups, members padded to a multiple of WIDTH), 0 for noise
    weights: np.ndarray  # (groups,) int64, as are all that follow
    starts: np.ndarray  # (leaves + 1,)
    cuts: np.ndarray  # ascending: at level i, counts up to cuts[i] are taken as 0
    slots: np.ndarray  # (leaves,): a number for each leaf whose sums are worth keeping, else -1
    kept: np.ndarray  # (levels, pairs of slots): sum + 1, or 0 until some thread has counted it


# Nodes are the leaves, then one for each merge. These are the rows of the table that holds them.
_PARENT, _SIZE, _LOWEST = 0, 1, 2  # size in rows; lowest leaf
_HEAD, _TAIL, _NEXT = 3, 4, 5  # a node's leaves are a stretch of one linked list
_STOPPED, _OPEN = 6, 7  # whether it is done merging here, and whether its list is at hand
_SUM, _SEEN, _LISTED = 8, 9, 10  # scratch, left at 0

_intrinsic: Any = intrinsic


@_intrinsic
def _borrow(context: Any, array: Any) -> Any:
    """Return an array that the caller keeps alive, without the atomic count of its references."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), emit


def link(
    leaves: Leaves,
    by_member: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    level: int,
    last_level: int,
    budget: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Make the merges that all levels from `level` to `last_level` would make.

    A leaf's possible neighbours are `neighbors[offsets[leaf]:offsets[leaf + 1]]`. Without offsets
    the leaves are single groups, compared through `by_member`, the (members, groups) votes.
    Return the lowest leaf of each leaf's cluster, and the ordered pairs of such leaves whose
    clusters are still more than half similar. Both are empty if those pairs exceed `budget`.
    """
    n = len(leaves.slots)
    nodes, scratch = np.zeros((11, 2 * n), np.int64), np.empty((4, n), np.int64)
    nodes[[_PARENT, _LOWEST, _HEAD, _TAIL], :n] = np.arange(n)
    nodes[_SIZE, :n] = np.add.reduceat(leaves.weights, leaves.starts[:-1])
    return _link(leaves, by_member, offsets, neighbors, level, last_level, budget, nodes, scratch)


@kernel
def _link(
    given: Leaves,
    by_member: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    level: int,
    last_level: int,
    budget: int,
    nodes: np.ndarray,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    votes, weights, starts, cuts, slots, kept = given
    leaves = Leaves(
        _borrow(votes),
        _borrow(weights),
        _borrow(starts),
        _borrow(cuts),
        _borrow(slots),
        _borrow(kept),
    )
    nodes, scratch, n_leaves = _borrow(nodes), _borrow(scratch), len(slots)
    nothing = np.empty((0, 2), np.int64)
    lists = [nothing for _ in range(2 * n_leaves)]
    chain, pair = np.empty(n_leaves, np.int64), np.empty((1, 2), np.int64)

    def refresh(node: int) -> int:
        before = len(lists[node])
        if not nodes[_OPEN, node]:
            lists[node] = _open(leaves, by_member, offsets, neighbors, level, nodes, node, scratch)
        lists[node] = _update(leaves, level, len(by_member), nodes, node, lists[node], scratch)
        return len(lists[node]) - before

    n_nodes, n_entries, depth, start = n_leaves, 0, 0, 0
    while start < n_leaves:
        if depth == 0:
            chain[0] = _find(nodes, start)
            if nodes[_STOPPED, chain[0]]:
                start += 1
                continue
            depth = 1
        if n_entries > budget:  # drop the lists of small clusters, which are cheap to make again
            small = 1
            while n_entries > budget // 2:
                for node in range(n_nodes):
                    if len(lists[node]) and _collect(nodes, node, scratch[0]) <= small:
                        n_entries -= len(lists[node])
                        lists[node], nodes[_OPEN, node] = nothing, 0
                small *= 2
        a = chain[depth - 1]
        n_entries += refresh(a)
        b, shared = _nearest(nodes, lists[a])
        stop = b < 0 or nodes[_STOPPED, b] != 0
        if not stop and (depth == 1 or b != chain[depth - 2]):
            chain[depth] = b
            depth += 1
            continue
        # A higher cut only lowers sums. If it spares this one, the two stay each other's nearest.
        if not stop and last_level != level:
            pair[0, 0], pair[0, 1] = b, 0
            _add_up(leaves, last_level, nodes, a, pair, scratch)
            stop = pair[0, 1] != shared
        if stop:
            nodes[_STOPPED, a] = 1
            depth -= 1
            continue
        n_entries += refresh(b)
        lists[n_nodes] = _merge(leaves, level, nodes, a, b, lists[a], lists[b], n_nodes, scratch)
        n_entries += len(lists[n_nodes]) - len(lists[a]) - len(lists[b])
        lists[a], lists[b] = nothing, nothing
        n_nodes, depth = n_nodes + 1, depth - 2

    room = min(budget, n_leaves**2) if last_level != level else 0
    lowest, edges, n_edges = np.empty(n_leaves, np.int64), np.empty((room, 2), np.int32), 0
    for leaf in range(n_leaves):
        node = _find(nodes, leaf)
        lowest[leaf] = nodes[_LOWEST, node]
        if lowest[leaf] == leaf and last_level != level:
            refresh(node)
            if n_edges + len(lists[node]) > room:
                return lowest[:0], edges[:0]
            for other in lists[node][:, 0]:
                edges[n_edges, 0], edges[n_edges, 1] = leaf, nodes[_LOWEST, other]
                n_edges += 1
            lists[node] = nothing
    return lowest, edges[:n_edges]


@inline
def _find(nodes: np.ndarray, node: int) -> int:
    while nodes[_PARENT, node] != node:
        nodes[_PARENT, node] = nodes[_PARENT, nodes[_PARENT, node]]
        node = nodes[_PARENT, node]
    return node


@inline
def _collect(nodes: np.ndarray, node: int, found: np.ndarray) -> int:
    """Write the leaves of `node` that no listed node holds; return their number."""
    leaf, count = nodes[_HEAD, node], 0
    while True:
        if nodes[_LISTED, leaf]:
            leaf = nodes[_TAIL, nodes[_LISTED, leaf] - 1]
        else:
            found[count] = leaf
            count += 1
        if leaf == nodes[_TAIL, node]:
            return count
        leaf = nodes[_NEXT, leaf]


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
def _add_up(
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
    n_own = _collect(nodes, node, own)
    for entry in range(len(entries)):
        result = np.int64(0)
        for j in range(_collect(nodes, entries[entry, 0], theirs)):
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


@kernel
def _open(
    leaves: Leaves,
    by_member: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    level: int,
    nodes: np.ndarray,
    node: int,
    scratch: np.ndarray,
) -> np.ndarray:
    """Return (leaf, sum) rows that include every leaf more than half similar to `node`."""
    own, found, n_found = scratch[0, : _collect(nodes, node, scratch[0])], scratch[1], 0
    seen, counts = nodes[_SEEN], np.empty(0, by_member.dtype)
    for leaf in own:
        seen[leaf] = 1
    for leaf in own:
        if len(offsets):
            near = neighbors[offsets[leaf] : offsets[leaf + 1]]
        else:
            counts, near = _compare(by_member, leaf, scratch[2])
        for other in near:
            if not item(seen, other):
                found[n_found], seen[other] = other, 1
                n_found += 1
    for leaf in own:
        seen[leaf] = 0
    entries, weights = np.empty((n_found, 2), np.int64), leaves.weights
    counted = len(own) == 1 and len(counts) > 0
    for i in range(n_found):
        other = entries[i, 0] = found[i]
        seen[other], entries[i, 1] = 0, 0
        if counted:
            entries[i, 1] = item(weights, node) * item(weights, other) * item(counts, other)
    if not counted:
        _add_up(leaves, level, nodes, node, entries, scratch)
    nodes[_OPEN, node] = 1
    return entries


@kernel
def _compare(by_member: np.ndarray, own: int, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many members join group `own` with each group, and the groups that most join."""
    n_members, n_groups = by_member.shape
    counts, n_near = np.zeros(n_groups + WIDTH, by_member.dtype), 0
    for member in range(n_members):
        votes, vote = by_member[member], by_member[member, own]
        if vote:
            for group in range(n_groups):
                counts[group] += votes[group] == vote
    for start in range(0, n_groups, WIDTH):
        # Lanes compare as signed, so a byte above 127 is negative.
        if bits((load(counts, start) > n_members // 2) | (load(counts, start) < 0)):
            for group in range(start, min(start + WIDTH, n_groups)):
                near[np.uint64(n_near)] = group
                n_near += item(counts, group) > n_members // 2
    return counts, near[:n_near]


@kernel
def _update(
    leaves: Leaves,
    level: int,
    n_members: int,
    nodes: np.ndarray,
    node: int,
    entries: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    """Restate a node's list in today's clusters, keeping those more than half similar to it."""
    parents, sizes, sums = nodes[_PARENT], nodes[_SIZE], nodes[_SUM]
    roots, heads, n_roots, n_heads, n_same = scratch[2], scratch[3], 0, 0, 0
    for i in range(len(entries)):
        part, shared = entries[i, 0], entries[i, 1]
        if item(parents, part) == part:
            entries[np.uint64(n_same), 0], entries[np.uint64(n_same), 1] = part, shared
            n_same += 1
            continue
        root = _find(nodes, part)
        if not nodes[_SEEN, root]:
            roots[n_roots], nodes[_SEEN, root] = root, 1
            n_roots += 1
        sums[root] += shared
        heads[n_heads] = nodes[_HEAD, part]
        nodes[_LISTED, heads[n_heads]] = part + 1
        n_heads += 1
    grown = entries[n_same : n_same + n_roots]
    for i in range(n_roots):
        grown[i, 0], grown[i, 1] = roots[i], sums[roots[i]]
        nodes[_SEEN, roots[i]], sums[roots[i]] = 0, 0
    _add_up(leaves, level, nodes, node, grown, scratch)
    for i in range(n_heads):
        nodes[_LISTED, heads[i]] = 0
    n_kept, whole = 0, n_members * sizes[node]
    for i in range(n_same + n_roots):
        other, shared = entries[i, 0], entries[i, 1]
        entries[np.uint64(n_kept), 0], entries[np.uint64(n_kept), 1] = other, shared
        n_kept += 2 * shared > whole * item(sizes, other)
    if n_kept == len(entries):
        return entries
    kept = np.empty((n_kept, 2), np.int64)  # a view would hold on to the memory of all rows
    for i in range(n_kept):
        kept[i, 0], kept[i, 1] = entries[i, 0], entries[i, 1]
    return kept


@kernel
def _nearest(nodes: np.ndarray, entries: np.ndarray) -> tuple[int, int]:
    """Return the listed node with the highest sum per row (then the lowest leaf), and its sum."""
    best, best_sum, best_key, sizes = -1, 0, (-1, 0, 1), nodes[_SIZE]
    for i in range(len(entries)):
        node, shared = entries[i, 0], entries[i, 1]
        size = item(sizes, node)
        if shared < best_key[0] * size:
            continue
        # Whole parts first: the cross products of the sums themselves could overflow.
        whole, rest = shared // size, shared % size
        lead = whole - best_key[0] or rest * best_key[2] - best_key[1] * size
        if lead > 0 or (lead == 0 and nodes[_LOWEST, node] < nodes[_LOWEST, best]):
            best, best_sum, best_key = node, shared, (whole, rest, size)
    return best, best_sum


@kernel
def _merge(
    leaves: Leaves,
    level: int,
    nodes: np.ndarray,
    a: int,
    b: int,
    of_a: np.ndarray,
    of_b: np.ndarray,
    union: int,
    scratch: np.ndarray,
) -> np.ndarray:
    """Make node `union` of two whose lists are up to date, and return its list."""
    sums, seen = nodes[_SUM], nodes[_SEEN]
    n_distinct = 0
    for side in range(2):
        listed = of_b if side else of_a
        for i in range(len(listed)):
            other = listed[i, 0]
            if other != a and other != b:
                n_distinct += seen[other] == 0
                seen[other] |= 1 << side
                sums[other] += listed[i, 1]
    # Those that only a lists lack their sum with b, and the reverse. Last come those both list.
    entries, count = np.empty((n_distinct, 2), np.int64), 0
    for kind in range(1, 4):
        listed, first = of_b if kind == 2 else of_a, count
        for i in range(len(listed)):
            other = listed[i, 0]
            if seen[other] == kind:
                entries[count, 0], entries[count, 1] = other, sums[other]
                seen[other], sums[other] = 0, 0
                count += 1
        if kind < 3:
            _add_up(leaves, level, nodes, b if kind == 1 else a, entries[first:count], scratch)
    nodes[_PARENT, a] = nodes[_PARENT, b] = nodes[_PARENT, union] = union
    nodes[_SIZE, union] = nodes[_SIZE, a] + nodes[_SIZE, b]
    nodes[_LOWEST, union] = min(nodes[_LOWEST, a], nodes[_LOWEST, b])
    nodes[_HEAD, union], nodes[_TAIL, union] = nodes[_HEAD, a], nodes[_TAIL, b]
    nodes[_NEXT, nodes[_TAIL, a]] = nodes[_HEAD, b]
    nodes[_OPEN, union] = 1
    return entries
