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
_STRIDE = 13  # slots


class WardTree(NamedTuple):
    """For each point but the first, the merge in which the cluster that it names is absorbed."""

    parents: np.ndarray  # (n,) int64: the earlier point that names the other cluster
    ranks: np.ndarray  # (n,) int64: the merge's place from the top; the first point has 0

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return each point's cluster, numbered by first point; int32."""
        labels = np.empty(len(self.parents), np.int32)
        _cut(self.parents, self.ranks, n_clusters, labels)
        return labels


class _Slots(NamedTuple):
    panels: np.ndarray  # (slots / _PANEL, d, _PANEL) float32: the centroids
    inverse_sizes: np.ndarray  # float32
    hidden: np.ndarray  # float32: infinite for a slot that is empty or on the chain, else 0
    clusters: np.ndarray  # the cluster in each slot, or -1
    places: np.ndarray  # the slot of each cluster
    lower: np.ndarray  # (nodes, WIDTH) float32; node 1 is the root
    upper: np.ndarray
    lightest: np.ndarray  # (nodes,) float32: no inverse size in the node is larger; 0 if empty
    leaf_size: int  # slots, in whole panels


def link(points: np.ndarray, sizes: np.ndarray) -> WardTree:
    """Link float64 points that lie about the origin, each of which stands for `sizes` rows."""
    n, d = points.shape
    # A power of two rounds nothing, and brings the squares into the range of float32.
    centroids = np.ldexp(points, -np.frexp(max(points.max(), -points.min()))[1])
    sizes, clusters, (chain, parents, absorbed) = sizes.copy(), np.arange(n), np.zeros((3, n), int)
    heights, places, depth, left = np.zeros(n), np.empty(n, int), 0, n
    while left > 1:
        slots = _lay_out(centroids, sizes, clusters[clusters >= 0], places)
        slots.hidden[places[chain[:depth]]], clusters = np.inf, slots.clusters
        enough, step = max(left - max(left // _HOLES, _FEW), 1), max(_CALL // (left * d), 1)
        while left > enough:
            goal = max(left - step, enough)
            depth = _merge(
                centroids, sizes, slots, chain, depth, left, goal, parents, absorbed, heights
            )
            left = goal

    # `absorbed` lists the last merge first, so among equal heights a parent precedes its children.
    heights[0], ranks = np.inf, np.empty(n, np.int64)
    ranks[absorbed[np.argsort(-heights[absorbed], kind="stable")]] = np.arange(n)
    return WardTree(parents, ranks)


def _lay_out(
    centroids: np.ndarray, sizes: np.ndarray, clusters: np.ndarray, places: np.ndarray
) -> _Slots:
    """Put clusters in slots. In more columns boxes rule out less, so the leaves are larger."""
    n, d = len(clusters), centroids.shape[1]
    leaf_size, n_slots = _PANEL << min(d // 2, 5), -(-n // _PANEL) * _PANEL
    n_leaves = 1 << ((n - 1) // leaf_size).bit_length()
    if n_leaves > 1:
        tree = get_backend("cpu").trees.build(centroids[clusters, :WIDTH], "euclidean")
        clusters = clusters[tree.rows]
    places[clusters] = np.arange(n)
    panels = aligned((n_slots // _PANEL, d, _PANEL), np.float32)
    inverse_sizes, hidden = np.ones((2, n_slots), np.float32)
    lower, upper = np.zeros((2, 2 * n_leaves, WIDTH), np.float32)
    panels[-1], hidden[n:], lower[:, :d], upper[:, :d] = 0, np.inf, np.inf, -np.inf
    boxes = lower, upper, np.zeros(2 * n_leaves, np.float32)
    slots = _Slots(panels, inverse_sizes, hidden, clusters, places, *boxes, leaf_size)
    _enter(centroids, sizes, slots, 0, n)
    return slots


@kernel
def _enter(centroids: np.ndarray, sizes: np.ndarray, slots: _Slots, start: int, stop: int) -> None:
    """Write some slots' clusters to their panels, and widen the boxes above them."""
    panels, inverse_sizes, hidden, clusters, _, lower, upper, lightest, leaf_size = slots
    d, point = centroids.shape[1], np.zeros(WIDTH, np.float32)
    for slot in range(start, stop):
        inverse_sizes[slot], hidden[slot] = 1 / sizes[clusters[slot]], 0
        at = slot // _PANEL * d * _PANEL + slot % _PANEL
        for column in range(d):
            panels[slot // _PANEL, column, slot % _PANEL] = centroids[clusters[slot], column]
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
    centroids: np.ndarray,
    sizes: np.ndarray,
    slots: _Slots,
    tip: int,
    best: float,
    nodes: np.ndarray,
    floors: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, float]:
    """Return the first cluster that `tip` joins most cheaply, under `best`, or -1; and the cost.

    `nodes` and `floors` are room for a stack, and `bounds` for a leaf's.
    """
    panels, inverse_sizes, hidden, clusters, places, lower, upper, lightest, leaf_size = slots
    d, own, nearest, length = panels.shape[1], places[tip], -1, np.float32(0)
    query, weight = own // _PANEL * d * _PANEL + own % _PANEL, inverse_sizes[own]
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
                        other, bounds[at] = clusters[start + at], np.inf
                        cost = squared_distance(centroids, tip, centroids, other)
                        cost /= 1 / sizes[tip] + 1 / sizes[other]
                        if cost < best or (cost == best and other < nearest):
                            nearest, best = other, cost
            limit = np.float32(best)
    return nearest, best


@kernel
def _merge(
    centroids: np.ndarray,
    sizes: np.ndarray,
    slots: _Slots,
    chain: np.ndarray,
    depth: int,
    n_left: int,
    goal: int,
    parents: np.ndarray,
    absorbed: np.ndarray,
    heights: np.ndarray,
) -> int:
    """Merge until `goal` clusters are left, and return the depth of the chain."""
    hidden, clusters, places = slots.hidden, slots.clusters, slots.places
    nodes, floors = np.empty(_PANEL, np.int64), np.empty(_PANEL, np.float32)
    bounds, origin = np.empty(slots.leaf_size, np.float32), (len(clusters) - n_left) * _STRIDE
    while n_left > goal:
        # Chains begin far apart. Otherwise a few clusters grow early, and their searches are wide.
        origin += _STRIDE * (depth == 0)
        while depth == 0:
            origin = (origin + 1) % len(clusters)
            chain[0], depth = clusters[origin], int(clusters[origin] >= 0)
        tip = chain[depth - 1]
        hidden[places[tip]] = np.inf
        # The link before wins a tie, so the chain ends. No earlier link can be nearer than it.
        previous, best = -1, np.float64(np.inf)
        if depth > 1:
            previous = chain[depth - 2]
            best = squared_distance(centroids, tip, centroids, previous)
            best /= 1 / sizes[tip] + 1 / sizes[previous]
        nearest, best = _find_nearest(centroids, sizes, slots, tip, best, nodes, floors, bounds)
        if nearest >= 0:
            chain[depth], depth = nearest, depth + 1
            continue

        kept, gone = min(tip, previous), max(tip, previous)
        depth, n_left = depth - 2, n_left - 1
        parents[gone], absorbed[n_left] = kept, gone
        # Rounding must not put a merge below those that it joins.
        heights[kept] = heights[gone] = max(best, heights[kept], heights[gone])
        sizes[kept] += sizes[gone]
        share, clusters[places[gone]] = sizes[gone] / sizes[kept], -1
        for column in range(centroids.shape[1]):
            centroids[kept, column] += share * (centroids[gone, column] - centroids[kept, column])
        _enter(centroids, sizes, slots, places[kept], places[kept] + 1)
    return depth


@kernel
def _cut(parents: np.ndarray, ranks: np.ndarray, n_clusters: int, labels: np.ndarray) -> None:
    count = 0
    for point in range(len(labels)):
        if ranks[point] < n_clusters:
            labels[point], count = count, count + 1
        else:
            labels[point] = item(labels, parents[point])
