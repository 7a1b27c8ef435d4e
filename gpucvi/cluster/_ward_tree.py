"""Ward's linkage of weighted points by a chain of nearest neighbours (Murtagh, 1983), on the host.

Merging two clusters costs their centroids' squared distance over the sum of their inverse sizes.
A search bounds every cost from below in float32, and measures in float64 only the clusters that
those bounds leave. A cluster is named by its first point. Those that are left fill the first
*slots* of the float32 panels.
"""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    aligned,
    bits,
    fma,
    item,
    least,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
)
from gpucvi.cluster._micro_clusters import squared_distance

_PANEL = 4 * WIDTH  # slots that are measured together
_CALL = 1 << 30  # operations in one call of the kernel, so that an interrupt is soon seen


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
    bounds: np.ndarray  # float32: the latest search's lower bounds
    clusters: np.ndarray  # the cluster in each slot
    places: np.ndarray  # the slot of each cluster


def link(points: np.ndarray, sizes: np.ndarray) -> WardTree:
    """Link float64 points that lie about the origin, each of which stands for `sizes` rows."""
    n, d = points.shape
    # A power of two rounds nothing, and brings the squares into the range of float32.
    centroids = np.ldexp(points, -np.frexp(max(points.max(), -points.min()))[1])
    sizes, n_slots = sizes.copy(), -(-n // _PANEL) * _PANEL
    panels = aligned((n_slots // _PANEL, d, _PANEL), np.float32)
    panels[-1] = 0
    panels[np.arange(n) // _PANEL, :, np.arange(n) % _PANEL] = centroids
    inverse_sizes, hidden, bounds = np.ones((3, n_slots), np.float32)
    inverse_sizes[:n], hidden[:n], hidden[n:] = 1 / sizes, 0, np.inf
    slots = _Slots(panels, inverse_sizes, hidden, bounds, np.arange(n), np.arange(n))

    chain, parents, absorbed = np.zeros((3, n), np.int64)
    heights, depth, step = np.zeros(n), 0, max(_CALL // (n * d), 1)
    for left in range(n, 1, -step):
        goal = max(left - step, 1)
        depth = _merge(
            centroids, sizes, slots, chain, depth, left, goal, parents, absorbed, heights
        )

    # `absorbed` lists the last merge first, so among equal heights a parent precedes its children.
    heights[0], ranks = np.inf, np.empty(n, np.int64)
    ranks[absorbed[np.argsort(-heights[absorbed], kind="stable")]] = np.arange(n)
    return WardTree(parents, ranks)


@kernel
def _bound_costs(slots: _Slots, own: int, n_left: int) -> float:
    """Bound from below the cost from slot `own` to each slot, and return the least bound."""
    panels, inverse_sizes, hidden, bounds = slots[:4]
    d = panels.shape[1]
    query = own // _PANEL * d * _PANEL + own % _PANEL
    length = np.float32(0)
    for column in range(d):
        length += item(panels, query + column * _PANEL) ** 2
    # Rounding the coordinates changes a distance x by at most e = 6e-8 * (2 * |query| + x), and
    # (x - e)^2 >= (1 - 1e-3) * x^2 - 1e3 * e^2. The rest allows for the sum, and for underflow.
    share, slack = np.float32(max(0.998 - 1e-7 * d, 0.0)), np.float32(-2e-11 * length - 1e-30)
    lowest = splat(np.float32(np.inf))
    for first in range(0, n_left, _PANEL):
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
        at = first
        for squares in (a, b, c, e):
            divisors = load(inverse_sizes, at) + item(inverse_sizes, own)
            costs = fma(squares, share, slack) / divisors + load(hidden, at)
            store(bounds, at, costs)
            lowest, at = minimum(lowest, costs), at + WIDTH
    return least(lowest)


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
    panels, inverse_sizes, hidden, bounds, clusters, places = slots
    while n_left > goal:
        if depth == 0:
            chain[0], depth = clusters[0], 1
        tip = chain[depth - 1]
        hidden[places[tip]] = np.inf
        # The link before wins a tie, so the chain ends. No earlier link can be nearer than it.
        previous, best = -1, np.inf
        if depth > 1:
            previous = chain[depth - 2]
            best = squared_distance(centroids, tip, centroids, previous)
            best /= 1 / sizes[tip] + 1 / sizes[previous]
        nearest = previous
        limit = np.float32(_bound_costs(slots, places[tip], n_left) if best > 0 else np.inf)
        for _ in range(2 if limit < best else 0):  # the likeliest first, which rules out most
            for first in range(0, n_left, WIDTH):
                open_lanes = bits(load(bounds, first) <= limit)
                while open_lanes and best > 0:
                    slot = first + lowest_bit(open_lanes)
                    open_lanes &= open_lanes - 1
                    if bounds[slot] < best:
                        other, bounds[slot] = clusters[slot], np.inf
                        cost = squared_distance(centroids, tip, centroids, other)
                        cost /= 1 / sizes[tip] + 1 / sizes[other]
                        if cost < best:
                            nearest, best = other, cost
            limit = np.float32(best)
        if nearest != previous:
            chain[depth], depth = nearest, depth + 1
            continue

        kept, gone = min(tip, nearest), max(tip, nearest)
        depth, n_left = depth - 2, n_left - 1
        parents[gone], absorbed[n_left] = kept, gone
        # Rounding must not put a merge below those that it joins.
        heights[kept] = heights[gone] = max(best, heights[kept], heights[gone])
        sizes[kept] += sizes[gone]
        own, free, share = places[kept], places[gone], sizes[gone] / sizes[kept]
        inverse_sizes[own], hidden[own] = 1 / sizes[kept], 0
        for column in range(centroids.shape[1]):
            centroids[kept, column] += share * (centroids[gone, column] - centroids[kept, column])
            panels[own // _PANEL, column, own % _PANEL] = centroids[kept, column]
            last = panels[n_left // _PANEL, column, n_left % _PANEL]
            panels[free // _PANEL, column, free % _PANEL] = last
        inverse_sizes[free], hidden[free] = inverse_sizes[n_left], hidden[n_left]
        clusters[free], places[clusters[n_left]] = clusters[n_left], free
        hidden[n_left] = np.inf
    return depth


@kernel
def _cut(parents: np.ndarray, ranks: np.ndarray, n_clusters: int, labels: np.ndarray) -> None:
    count = 0
    for point in range(len(labels)):
        if ranks[point] < n_clusters:
            labels[point], count = count, count + 1
        else:
            labels[point] = item(labels, parents[point])
