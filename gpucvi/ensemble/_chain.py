"""Average linkage of co-associations down to one half, by a chain of nearest neighbours.

No matrix is kept. A union is more than half similar to a cluster only if one of its parts is, so
each cluster lists only such neighbours, each with its sum (see `_sums`). A sum that no list holds
is counted when a merge calls for it. Sums are integers, so every comparison is exact.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, bits, borrow, item, load
from gpucvi.ensemble._sums import (
    HEAD,
    LISTED,
    LOWEST,
    NEXT,
    OPEN,
    PARENT,
    SEEN,
    SIZE,
    STOPPED,
    SUM,
    TAIL,
    Leaves,
    add_up,
    collect,
    find_node,
)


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
    nodes[[PARENT, LOWEST, HEAD, TAIL], :n] = np.arange(n)
    nodes[SIZE, :n] = np.add.reduceat(leaves.weights, leaves.starts[:-1])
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
        borrow(votes),
        borrow(weights),
        borrow(starts),
        borrow(cuts),
        borrow(slots),
        borrow(kept),
    )
    nodes, scratch, n_leaves = borrow(nodes), borrow(scratch), len(slots)
    nothing = np.empty((0, 2), np.int64)
    lists = [nothing for _ in range(2 * n_leaves)]
    chain, pair = np.empty(n_leaves, np.int64), np.empty((1, 2), np.int64)

    def refresh(node: int) -> int:
        before = len(lists[node])
        if not nodes[OPEN, node]:
            lists[node] = _open(leaves, by_member, offsets, neighbors, level, nodes, node, scratch)
        lists[node] = _update(leaves, level, len(by_member), nodes, node, lists[node], scratch)
        return len(lists[node]) - before

    n_nodes, n_entries, depth, start = n_leaves, 0, 0, 0
    while start < n_leaves:
        if depth == 0:
            chain[0] = find_node(nodes, start)
            if nodes[STOPPED, chain[0]]:
                start += 1
                continue
            depth = 1
        if n_entries > budget:  # drop the lists of small clusters, which are cheap to make again
            small = 1
            while n_entries > budget // 2:
                for node in range(n_nodes):
                    if len(lists[node]) and collect(nodes, node, scratch[0]) <= small:
                        n_entries -= len(lists[node])
                        lists[node], nodes[OPEN, node] = nothing, 0
                small *= 2
        a = chain[depth - 1]
        n_entries += refresh(a)
        b, shared = _nearest(nodes, lists[a])
        stop = b < 0 or nodes[STOPPED, b] != 0
        if not stop and (depth == 1 or b != chain[depth - 2]):
            chain[depth] = b
            depth += 1
            continue
        # A higher cut only lowers sums. If it spares this one, the two stay each other's nearest.
        if not stop and last_level != level:
            pair[0, 0], pair[0, 1] = b, 0
            add_up(leaves, last_level, nodes, a, pair, scratch)
            stop = pair[0, 1] != shared
        if stop:
            nodes[STOPPED, a] = 1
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
        node = find_node(nodes, leaf)
        lowest[leaf] = nodes[LOWEST, node]
        if lowest[leaf] == leaf and last_level != level:
            refresh(node)
            if n_edges + len(lists[node]) > room:
                return lowest[:0], edges[:0]
            for other in lists[node][:, 0]:
                edges[n_edges, 0], edges[n_edges, 1] = leaf, nodes[LOWEST, other]
                n_edges += 1
            lists[node] = nothing
    return lowest, edges[:n_edges]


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
    own, found, n_found = scratch[0, : collect(nodes, node, scratch[0])], scratch[1], 0
    seen, counts = nodes[SEEN], np.empty(0, by_member.dtype)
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
        add_up(leaves, level, nodes, node, entries, scratch)
    nodes[OPEN, node] = 1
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
    parents, sizes, sums = nodes[PARENT], nodes[SIZE], nodes[SUM]
    roots, heads, n_roots, n_heads, n_same = scratch[2], scratch[3], 0, 0, 0
    for i in range(len(entries)):
        part, shared = entries[i, 0], entries[i, 1]
        if item(parents, part) == part:
            entries[np.uint64(n_same), 0], entries[np.uint64(n_same), 1] = part, shared
            n_same += 1
            continue
        root = find_node(nodes, part)
        if not nodes[SEEN, root]:
            roots[n_roots], nodes[SEEN, root] = root, 1
            n_roots += 1
        sums[root] += shared
        heads[n_heads] = nodes[HEAD, part]
        nodes[LISTED, heads[n_heads]] = part + 1
        n_heads += 1
    grown = entries[n_same : n_same + n_roots]
    for i in range(n_roots):
        grown[i, 0], grown[i, 1] = roots[i], sums[roots[i]]
        nodes[SEEN, roots[i]], sums[roots[i]] = 0, 0
    add_up(leaves, level, nodes, node, grown, scratch)
    for i in range(n_heads):
        nodes[LISTED, heads[i]] = 0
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
    best, best_sum, best_key, sizes = -1, 0, (-1, 0, 1), nodes[SIZE]
    for i in range(len(entries)):
        node, shared = entries[i, 0], entries[i, 1]
        size = item(sizes, node)
        if shared < best_key[0] * size:
            continue
        # Whole parts first: the cross products of the sums themselves could overflow.
        whole, rest = shared // size, shared % size
        lead = whole - best_key[0] or rest * best_key[2] - best_key[1] * size
        if lead > 0 or (lead == 0 and nodes[LOWEST, node] < nodes[LOWEST, best]):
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
    sums, seen = nodes[SUM], nodes[SEEN]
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
            add_up(leaves, level, nodes, b if kind == 1 else a, entries[first:count], scratch)
    nodes[PARENT, a] = nodes[PARENT, b] = nodes[PARENT, union] = union
    nodes[SIZE, union] = nodes[SIZE, a] + nodes[SIZE, b]
    nodes[LOWEST, union] = min(nodes[LOWEST, a], nodes[LOWEST, b])
    nodes[HEAD, union], nodes[TAIL, union] = nodes[HEAD, a], nodes[TAIL, b]
    nodes[NEXT, nodes[TAIL, a]] = nodes[HEAD, b]
    nodes[OPEN, union] = 1
    return entries
