"""Ward's linkage of weighted points by a chain of nearest neighbours (Murtagh, 1983), on the host.

Merging two clusters costs their centroids' squared distance over the sum of their inverse sizes.
A search bounds costs from below in float32, and measures in float64 only the clusters that those
bounds leave. A cluster is named by its first point. Clusters lie in the *slots* of float32 panels,
in the order of a k-d tree, under a binary tree of boxes round their first WIDTH columns.
"""

from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    WIDTH,
    aligned,
    bits,
    borrow,
    fma,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    total,
)
from gpucvi.backend import get_backend
from gpucvi.cluster._micro_clusters import squared_distance

_PANEL = 4 * WIDTH  # slots that are measured together
_CALL = 1 << 30  # operations in one call of the kernel, so that an interrupt is soon seen
_HOLES = 4  # the slots are laid out anew when one in this many is empty
_FEW = 200  # but not before this many are
_STRIDE = 13  # slots between the starts of chains


class WardTree(NamedTuple):
    """For each point but the first, the merge in which the cluster that it names is absorbed."""

    parents: np.ndarray  # (n,) int64: the earlier point that names the other cluster
    ranks: np.ndarray  # (n,) int64: the merge's place from the top; the first point has 0

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return each point's cluster, numbered by first point; int32."""
        labels = np.empty(len(self.parents), np.int32)
        _cut(self.parents, self.ranks, n_clusters, labels)
        return labels


class _Clusters(NamedTuple):
    """By slot, so that clusters near each other are also near in memory."""

    names: np.ndarray  # -1 for an empty slot
    centroids: np.ndarray
    sizes: np.ndarray
    heights: np.ndarray  # the cost of each cluster's last merge


class _Slots(NamedTuple):
    panels: np.ndarray  # (slots / _PANEL, d, _PANEL) float32: the centroids
    inverse_sizes: np.ndarray  # float32
    hidden: np.ndarray  # float32: infinite for a slot that is empty or on the chain, else 0
    lower: np.ndarray  # (nodes, WIDTH) float32; node 1 is the root
    upper: np.ndarray
    lightest: np.ndarray  # (nodes,) float32: no inverse size in the node is larger; 0 if empty
    leaf_size: int  # slots, in whole panels


def link(points: np.ndarray, sizes: np.ndarray) -> WardTree:
    """Link float64 points that lie about the origin, each of which stands for `sizes` rows."""
    n, d = points.shape
    # A power of two rounds nothing, and brings the squares into the range of float32.
    exponent = np.frexp(max(points.max(), -points.min()))[1]
    clusters = _Clusters(np.arange(n), np.ldexp(points, -exponent), sizes, np.zeros(n))
    (chain, kept, absorbed), heights, depth, left = np.zeros((3, n), int), np.zeros(n), 0, n
    while left > 1:
        clusters, slots = _lay_out(clusters, chain[:depth])
        enough, step = max(left - max(left // _HOLES, _FEW), 1), max(_CALL // (left * d), 1)
        while left > enough:
            goal = max(left - step, enough)
            depth = _merge(clusters, slots, chain, depth, left, goal, kept, absorbed, heights)
            left = goal

    # The last merge is listed first, so among equal heights a parent precedes its children.
    heights[0], (parents, ranks) = np.inf, np.empty((2, n), np.int64)
    parents[absorbed], ranks[absorbed[np.argsort(-heights, kind="stable")]] = kept, np.arange(n)
    return WardTree(parents, ranks)


def _lay_out(clusters: _Clusters, chain: np.ndarray) -> tuple[_Clusters, _Slots]:
    """Put the clusters in new slots, and let `chain` follow them.

    In more columns boxes rule out less, so the leaves are larger.
    """
    old, places = np.flatnonzero(clusters.names >= 0), np.empty_like(clusters.names)
    n, d = len(old), clusters.centroids.shape[1]
    leaf_size, n_slots = _PANEL << min(d // 2, 5), -(-n // _PANEL) * _PANEL
    n_leaves = 1 << ((n - 1) // leaf_size).bit_length()
    if n_leaves > 1:
        old = old[get_backend("cpu").trees.build(clusters.centroids[old, :WIDTH], "euclidean").rows]
    places[old] = np.arange(n)
    clusters, chain[:] = _Clusters(*(field.take(old, 0) for field in clusters)), places[chain]
    panels = aligned((n_slots // _PANEL, d, _PANEL), np.float32)
    inverse_sizes, hidden = np.ones((2, n_slots), np.float32)
    lower, upper = np.zeros((2, 2 * n_leaves, WIDTH), np.float32)
    panels[-1], hidden[n:], lower[:, :d], upper[:, :d] = 0, np.inf, np.inf, -np.inf
    boxes = lower, upper, np.zeros(2 * n_leaves, np.float32)
    slots = _Slots(panels, inverse_sizes, hidden, *boxes, leaf_size)
    _enter(clusters.centroids, clusters.sizes, slots, 0, n)
    hidden[chain] = np.inf
    return clusters, slots


@kernel
def _enter(centroids: np.ndarray, sizes: np.ndarray, slots: _Slots, start: int, stop: int) -> None:
    """Write some slots' clusters to their panels, and widen the boxes above them."""
    panels, inverse_sizes, hidden, lower, upper, lightest, leaf_size = slots
    d, point = centroids.shape[1], np.zeros(WIDTH, np.float32)
    for slot in range(start, stop):
        inverse_sizes[slot], hidden[slot] = 1 / sizes[slot], 0
        at = slot // _PANEL * d * _PANEL + slot % _PANEL
        for column in range(d):
            panels[slot // _PANEL, column, slot % _PANEL] = centroids[slot, column]
        for column in range(min(d, WIDTH)):
            point[column] = item(panels, at + column * _PANEL)
        node = len(lightest) // 2 + slot // leaf_size
        while node:
            store(lower, node * WIDTH, minimum(load(lower, node * WIDTH), load(point, 0)))
            store(upper, node * WIDTH, maximum(load(upper, node * WIDTH), load(point, 0)))
            lightest[node], node = max(lightest[node], inverse_sizes[slot]), node >> 1


@inline
def _squares(panels: np.ndarray, query: int, first: int) -> Any:
    """Return the float32 squared distances from the centroid at an offset to a panel's."""
    d = panels.shape[1]
    a = b = c = e = splat(np.float32(0))
    for column in range(d):
        x, at = item(panels, query + column * _PANEL), first * d + column * _PANEL
        gaps = load(panels, at) - x
        a = fma(gaps, gaps, a)
        gaps = load(panels, at + WIDTH) - x
        b = fma(gaps, gaps, b)
        gaps = load(panels, at + 2 * WIDTH) - x
        c = fma(gaps, gaps, c)
        gaps = load(panels, at + 3 * WIDTH) - x
        e = fma(gaps, gaps, e)
    return a, b, c, e


@kernel
def _find_nearest(
    clusters: _Clusters,
    slots: _Slots,
    tip: int,
    best: float,
    nodes: np.ndarray,
    floors: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, float]:
    """Return the slot that slot `tip` joins most cheaply, under `best`, or -1; and the cost.

    The lowest name wins a tie. `nodes` and `floors` are room for a stack, and `bounds` for the
    bounds of a leaf.
    """
    names, centroids, sizes, _ = clusters
    panels, inverse_sizes, hidden, lower, upper, lightest, leaf_size = slots
    d, nearest, length = panels.shape[1], -1, np.float32(0)
    query, weight = tip // _PANEL * d * _PANEL + tip % _PANEL, inverse_sizes[tip]
    store(bounds, 0, 0)
    for column in range(d):
        length += item(panels, query + column * _PANEL) ** 2
    for column in range(min(d, WIDTH)):
        bounds[column] = item(panels, query + column * _PANEL)
    # Rounding the coordinates changes a distance x by at most e = 6e-8 * (2 * |query| + x), and
    # (x - e)^2 >= (1 - 1e-3) * x^2 - 1e3 * e^2. The rest allows for the sum, and for underflow.
    share, slack = np.float32(max(0.998 - 1e-7 * d, 0.0)), np.float32(-2e-11 * length - 1e-30)
    point, nodes[0], floors[0], depth = load(bounds, 0), 1, 0, 1

    def appraise(node: int) -> Any:
        gaps = point - minimum(maximum(point, load(lower, node * WIDTH)), load(upper, node * WIDTH))
        cost = (total(gaps * gaps) * share + slack) / (item(lightest, node) + weight)
        return cost if item(lightest, node) else np.float32(np.inf)

    while depth and best > 0:
        depth -= 1
        node = item(nodes, depth)
        if item(floors, depth) >= best:
            continue
        if node < len(lightest) // 2:  # the nearer child goes first
            left, right = appraise(2 * node), appraise(2 * node + 1)
            nodes[depth], floors[depth] = 2 * node + (left <= right), max(left, right)
            nodes[depth + 1], floors[depth + 1] = 2 * node + (left > right), min(left, right)
            depth += 2
            continue
        start, lowest = (node - len(lightest) // 2) * leaf_size, splat(np.float32(np.inf))
        stop = min(start + leaf_size, len(hidden))
        for first in range(start, stop, _PANEL):
            at = first
            for squares in _squares(borrow(panels), query, first):
                costs = fma(squares, share, slack) / (load(inverse_sizes, at) + weight)
                costs += load(hidden, at)
                store(bounds, at - start, costs)
                lowest, at = minimum(lowest, costs), at + WIDTH
        limit = least(lowest)
        for _ in range(2 if limit < best else 0):  # the likeliest first, which rules out most
            for first in range(0, stop - start, WIDTH):
                open_lanes = bits(load(bounds, first) <= limit)
                while open_lanes and best > 0:
                    at, open_lanes = first + lowest_bit(open_lanes), open_lanes & (open_lanes - 1)
                    if bounds[at] < best:
                        other, bounds[at] = start + at, np.inf
                        cost = squared_distance(centroids, tip, centroids, other)
                        cost /= 1 / sizes[tip] + 1 / sizes[other]
                        wins_tie = cost == best and nearest >= 0 and names[other] < names[nearest]
                        if cost < best or wins_tie:
                            nearest, best = other, cost
            limit = np.float32(best)
    return nearest, best


@kernel
def _merge(
    clusters: _Clusters,
    slots: _Slots,
    chain: np.ndarray,
    depth: int,
    n_left: int,
    goal: int,
    parents: np.ndarray,
    absorbed: np.ndarray,
    costs: np.ndarray,
) -> int:
    """Merge until `goal` clusters are left, and return the depth of the chain of slots.

    A merge is listed in `parents`, `absorbed` and `costs` at the number of clusters that it leaves.
    """
    names, centroids, sizes, heights = clusters
    nodes, floors = np.empty(_PANEL, np.int64), np.empty(_PANEL, np.float32)
    bounds, origin = np.empty(slots.leaf_size, np.float32), (len(names) - n_left) * _STRIDE
    n_merges = 0
    while n_left > goal:
        # A chain that went on would make the clusters in one place grow early, and their searches
        # would be wide. So it is dropped once that wastes at most one search for each merge.
        if n_merges >= depth:
            for at in range(depth):
                slots.hidden[chain[at]] = 0
            depth = n_merges = 0
        origin += _STRIDE * (depth == 0)
        while depth == 0:
            origin = (origin + 1) % len(names)
            chain[0], depth = origin, int(names[origin] >= 0)
        tip = chain[depth - 1]
        slots.hidden[tip] = np.inf
        # The link before wins a tie, so the chain ends. No earlier link can be nearer than it.
        previous, best = -1, np.float64(np.inf)
        if depth > 1:
            previous = chain[depth - 2]
            best = squared_distance(centroids, tip, centroids, previous)
            best /= 1 / sizes[tip] + 1 / sizes[previous]
        nearest, best = _find_nearest(clusters, slots, tip, best, nodes, floors, bounds)
        if nearest >= 0:
            chain[depth], depth = nearest, depth + 1
            continue

        # The larger cluster keeps its slot, since its centroid moves less.
        kept, gone = (tip, previous) if sizes[tip] > sizes[previous] else (previous, tip)
        depth, n_left, n_merges = depth - 2, n_left - 1, n_merges + 1
        absorbed[n_left] = max(names[kept], names[gone])
        parents[n_left] = names[kept] = min(names[kept], names[gone])
        # Rounding must not put a merge below those that it joins.
        heights[kept] = costs[n_left] = max(best, heights[kept], heights[gone])
        sizes[kept] += sizes[gone]
        share, names[gone] = sizes[gone] / sizes[kept], -1
        for column in range(centroids.shape[1]):
            centroids[kept, column] += share * (centroids[gone, column] - centroids[kept, column])
        _enter(centroids, sizes, slots, kept, kept + 1)
    return depth


@kernel
def _cut(parents: np.ndarray, ranks: np.ndarray, n_clusters: int, labels: np.ndarray) -> None:
    count = 0
    for point in range(len(labels)):
        if ranks[point] < n_clusters:
            labels[point], count = count, count + 1
        else:
            labels[point] = item(labels, parents[point])
