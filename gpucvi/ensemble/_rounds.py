"""One round of exact average linkage, from short lists of neighbours.

Each cluster has a list, and a *bound* on its similarity to every cluster that the list does not
reach. A union's similarity lies between those of its parts, so bounds survive merges. A chain of
nearest neighbours merges the pairs that lists and bounds prove to be each other's nearest, and
leaves the others to the next round, which has new lists.

Where one cluster takes in all others one by one, its list would last a few merges each round. So
a round may *scan*: a cluster that has used up its list by merging is compared with all others.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.profiles import Profiles
from gpucvi.ensemble._sums import find_node

# The rows of the table of clusters.
_PARENT, _START, _LENGTH, _ROOM = 0, 1, 2, 3  # the last three place its counts in the store
_LISTED, _CHANGED, _CHECKED = 4, 5, 6  # its list's length; the merges at which it and that date
_BUSY, _SEEN = 7, 8  # in the chain or stuck; the last visit that met it
_TAKEN = 9  # its merges since it was last compared with all
_WORTH_A_SCAN = 3  # such merges
_GROWTH = 4  # the store's size over that of the first profiles


@kernel
def merge_round(
    profiles: Profiles, neighbors: np.ndarray, similarities: np.ndarray, scans: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Profiles]:
    """Return the merged pairs, their similarities, the sets that remain, and their profiles.

    A union goes by the number of one of its parts. The lists and `held` are overwritten.
    """
    offsets, first_clusters, first_counts, held, weights, scale = profiles
    (n, k), used = neighbors.shape, len(first_clusters)
    clusters, counts = np.empty(_GROWTH * used, np.int32), np.empty(_GROWTH * used, np.int64)
    for entry in range(used):
        clusters[entry], counts[entry] = first_clusters[entry], first_counts[entry]
    nodes, bounds = np.zeros((10, n), np.int64), np.empty(n)
    for a in range(n):
        nodes[_PARENT, a], nodes[_START, a], bounds[a] = a, offsets[a], similarities[a, k - 1]
        nodes[_LENGTH, a] = nodes[_ROOM, a] = offsets[a + 1] - offsets[a]
        for place in range(k):
            nodes[_LISTED, a] += neighbors[a, place] >= 0
    store = clusters, counts, held, weights, np.zeros(len(weights), np.int64)
    lists = neighbors, similarities, bounds, np.empty(k + 1, np.int32), np.empty(k + 1)
    pairs, heights = np.empty((n, 2), np.int64), np.empty(n)
    chain, links = np.empty(n + 1, np.int64), np.empty(n + 1)
    n_merges, start, depth, visit = np.int64(0), 0, 0, np.int64(0)
    while start < n:
        if depth == 0:
            chain[0], links[0], depth = find_node(nodes, start), -1.0, 1
            if nodes[_BUSY, chain[0]]:
                start, depth = start + 1, 0
                continue
        a, visit = chain[depth - 1], visit + 1
        _relist(nodes, store, scale, lists, a, a, n_merges, visit)
        if scans and nodes[_LISTED, a] == 0 and nodes[_TAKEN, a] >= _WORTH_A_SCAN:
            visit, bounds[a], nodes[_TAKEN, a], nodes[_BUSY, a] = visit + 1, 0, 0, 0
            _relist(nodes, store, scale, lists, a, np.int64(-1), n_merges, visit)
        best = similarities[a, 0] if nodes[_LISTED, a] else bounds[a]
        if best > links[depth - 1]:
            stuck = nodes[_BUSY, a] == 2 or nodes[_LISTED, a] == 0 or depth == n
            if stuck:  # and so is each cluster that waits for this one
                for place in range(depth):
                    nodes[_BUSY, chain[place]] = 2
                depth = 0
            else:
                nodes[_BUSY, a], chain[depth], links[depth] = 1, neighbors[a, 0], best
                depth += 1
            continue
        b = chain[depth - 2]
        if nodes[_LENGTH, a] < nodes[_LENGTH, b]:
            a, b = b, a
        if used + 2 * (nodes[_LENGTH, a] + nodes[_LENGTH, b]) > len(clusters):
            break
        pairs[n_merges, 0], pairs[n_merges, 1], heights[n_merges] = a, b, links[depth - 1]
        n_merges, depth, visit = n_merges + 1, depth - 2, visit + 1
        low, high = min(bounds[a], bounds[b]), max(bounds[a], bounds[b])
        if held.shape[1] == 1:  # the parts' shares are then the same towards every other cluster
            mean = (bounds[a] * held[a, 0] + bounds[b] * held[b, 0]) / (held[a, 0] + held[b, 0])
            high = max(min(mean, high), low)
        bounds[a], used = high, _merge_into(nodes, store, a, b, used)
        nodes[_PARENT, b], nodes[_CHANGED, a], nodes[_BUSY, a] = a, n_merges, 0
        nodes[_TAKEN, a] += nodes[_TAKEN, b] + 1
        _relist(nodes, store, scale, lists, a, b, n_merges, visit)

    left, offsets, n_left = (
        np.empty(n - n_merges, np.int64),
        np.zeros(n - n_merges + 1, np.int64),
        0,
    )
    for a in range(n):
        if nodes[_PARENT, a] == a:
            left[n_left], offsets[n_left + 1] = a, offsets[n_left] + nodes[_LENGTH, a]
            n_left += 1
    last_clusters, last_counts = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int64)
    for i in range(n_left):
        for entry in range(offsets[i], offsets[i + 1]):
            source = nodes[_START, left[i]] + entry - offsets[i]
            last_clusters[entry], last_counts[entry] = clusters[source], counts[source]
        for member in range(held.shape[1]):
            held[i, member] = held[left[i], member]
    remaining = Profiles(offsets, last_clusters, last_counts, held[:n_left], weights, scale)
    return pairs[:n_merges], heights[:n_merges], left, remaining


@kernel
def _merge_into(nodes: np.ndarray, store: tuple, a: int, b: int, used: int) -> int:
    """Add b's counts to a's, moving those if they lack room; return how much store is used."""
    clusters, counts, held, _, places = store
    start, length = nodes[_START, a], nodes[_LENGTH, a]
    if length + nodes[_LENGTH, b] > nodes[_ROOM, a]:
        for i in range(length):
            clusters[used + i], counts[used + i] = clusters[start + i], counts[start + i]
        start, nodes[_ROOM, a] = used, 3 * (length + nodes[_LENGTH, b]) // 2
        used += nodes[_ROOM, a]
    for entry in range(start, start + length):
        places[clusters[entry]] = entry + 1
    for entry in range(nodes[_START, b], nodes[_START, b] + nodes[_LENGTH, b]):
        if places[clusters[entry]]:
            counts[places[clusters[entry]] - 1] += counts[entry]
        else:
            clusters[start + length], counts[start + length] = clusters[entry], counts[entry]
            length += 1
    for entry in range(start, start + length):
        places[clusters[entry]] = 0
    for member in range(held.shape[1]):
        held[a, member] += held[b, member]
    nodes[_START, a], nodes[_LENGTH, a] = start, length
    return used


@kernel
def _relist(
    nodes: np.ndarray, store: tuple, scale: int, lists: tuple, a: int, b: int, now: int, visit: int
) -> None:
    """Restate the lists of a and b, which may be one, as a's: today's clusters, best first.

    With b = -1, consider every cluster.
    """
    clusters, counts, held, weights, own = store
    neighbors, similarities, bounds, found, shares = lists
    entries = range(nodes[_START, a], nodes[_START, a] + nodes[_LENGTH, a])
    n_found, spread, k = 0, False, neighbors.shape[1]
    nodes[_SEEN, a] = visit
    for side in range(2 if 0 <= b != a else 1):
        part = b if side else a
        for place in range(len(bounds) if b < 0 else nodes[_LISTED, part]):
            other = place if b < 0 else find_node(nodes, np.int64(neighbors[part, place]))
            if nodes[_SEEN, other] == visit or nodes[_PARENT, other] != other:
                continue
            nodes[_SEEN, other] = visit
            if b == a and max(nodes[_CHANGED, a], nodes[_CHANGED, other]) <= nodes[_CHECKED, a]:
                share = similarities[a, place]
            else:
                if not spread:
                    for entry in entries:
                        own[clusters[entry]] = counts[entry] * weights[clusters[entry]]
                    spread = True
                joined, both, start = 0, 0, nodes[_START, other]
                for entry in range(start, start + nodes[_LENGTH, other]):
                    joined += item(own, item(clusters, entry)) * item(counts, entry)
                for member in range(held.shape[1]):
                    both += held[a, member] * held[other, member]
                share = joined / (scale * both)
            # The bound speaks for what is under it, and entry k + 1 for what follows that.
            if share >= bounds[a] and share > (shares[k] if n_found > k else 0):
                at = min(n_found, k)
                while at and shares[at - 1] < share:
                    found[at], shares[at] = found[at - 1], shares[at - 1]
                    at -= 1
                found[at], shares[at] = other, share
                n_found += 1
    if spread:
        for entry in entries:
            own[clusters[entry]] = 0
    if n_found > k:
        n_found, bounds[a] = k, shares[k]
    for place in range(n_found):
        neighbors[a, place], similarities[a, place] = found[place], shares[place]
    nodes[_LISTED, a], nodes[_CHECKED, a] = n_found, now
