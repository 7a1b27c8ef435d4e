"""The Leiden algorithm (Traag, Waltman and van Eck, 2019), on the host and on one thread.

With `scale` as the resolution over the sum of all volumes, a lone node raises the modularity in
proportion to `weight - scale * volume * total` when it joins a community. `weight` is that of its
edges into the community, `volume` is its own, and `total` is the sum of the members' volumes.
All three are integers, so they do not drift as nodes come and go.

Labels are unsigned, which spares each look-up the test for a negative index.
"""

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, item, prefetch
from gpucvi.backend.types import Array
from gpucvi.geometry.neighbor_graph import BLOCK, Graph

_LEAST_GAIN = 1e-9  # of a node's volume: rounding must not move a node to and fro for ever
_AHEAD = 6  # nodes


def leiden(
    graph: Graph, resolution: float, n_iterations: int, random: np.random.Generator
) -> np.ndarray:
    """Return each node's community as int32. Every community is connected.

    It stops after `n_iterations`, unless that is -1, or after an iteration that moves no node.
    """
    # From a scale of 2 on, every node stays alone. The cap keeps the products finite.
    scale = min(resolution / float(graph.volumes.sum()), 2.0)
    labels, moved = np.arange(len(graph.volumes), dtype=np.uint32), True
    while moved and n_iterations != 0:
        labels, moved = _iterate(graph, scale, labels, random)
        n_iterations -= 1
    return labels.view(np.int32)


def _iterate(
    graph: Graph, scale: float, labels: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Move, refine and aggregate until each community is one node; tell whether any node moved."""
    levels, any_moved = [], False
    while True:
        n = len(labels)
        order, parts = np.arange(n), np.empty(n, np.uint32)
        for first in range(0, n, BLOCK):  # a shuffle of all nodes would leave the cache
            random.shuffle(order[first : first + BLOCK])
        moved = _move(*graph, scale, order, labels)
        n_parts = _refine(*graph, scale, order, labels, parts)
        if n_parts == n and not moved:
            break
        graph, labels = coarsen(graph, labels, parts, n_parts)
        levels.append(parts)
        any_moved |= moved
    # A node of the last graph grew along edges only, so the rows in it are connected.
    for finer in reversed(levels):
        parts = parts.take(finer)
    return parts, any_moved


def coarsen(
    graph: Graph, labels: np.ndarray, parts: np.ndarray, n_parts: int
) -> tuple[Graph, np.ndarray]:
    """Return the graph whose nodes are the parts, and the community of each."""
    coarse = Graph(
        np.zeros(n_parts + 1, np.int64),
        np.empty(graph.starts[-1], np.int32),  # only the first edges of these are written and read
        np.empty(graph.starts[-1], np.int64),
        np.zeros(n_parts, np.int64),
    )
    coarse_labels = np.empty(n_parts, np.uint32)
    _aggregate(*graph, labels, parts, *coarse, coarse_labels)
    return coarse, coarse_labels


@inline
def _fetch_edges(starts: Array, ends: Array, weights: Array, soon: int, later: int) -> None:
    """Start to read the edges of a node that comes soon. In random order, each would be a wait."""
    prefetch(starts, later)
    first = item(starts, soon)
    for at in first, first + WIDTH:
        prefetch(ends, at)
        prefetch(weights, at)


@kernel
def _move(
    starts: Array,
    ends: Array,
    weights: Array,
    volumes: Array,
    scale: float,
    order: Array,
    labels: Array,
) -> bool:
    """Move each node to its best community, and revisit the neighbours of those that moved."""
    n = len(labels)
    totals, pulls = np.zeros(n, np.int64), np.zeros(n, np.int64)
    touched, unused = np.zeros(n + 1, np.int64), np.zeros(n, np.int64)
    queue, settled = np.zeros(n + 1, np.int64), np.zeros(n, np.int64)
    for node in range(n):
        totals[labels[node]] += volumes[node]
        queue[node] = order[node]
    n_unused = 0
    for spare in range(n):
        unused[n_unused] = spare
        n_unused += totals[spare] == 0

    head, tail, moved = 0, n, False  # the queue is a ring, with one slot to spare
    while head != tail:
        node = item(queue, head)
        head = head + 1 if head < n else 0
        soon, later = item(queue, min(head + _AHEAD, n)), item(queue, min(head + 2 * _AHEAD, n))
        _fetch_edges(starts, ends, weights, soon, later)
        own, volume, n_touched = item(labels, node), item(volumes, node), 0
        first, last = item(starts, node), item(starts, node + 1)
        for at in range(first, last):
            label = item(labels, item(ends, at))
            touched[np.uint32(n_touched)] = label
            n_touched += pulls[label] == 0
            pulls[label] += item(weights, at)

        totals[own] -= volume
        price = scale * volume
        best, most = own, pulls[own] - price * totals[own] + _LEAST_GAIN * volume
        if most < 0:  # it is better off alone. It has company, so some label is unused
            best, most = np.uint32(unused[n_unused - 1]), 0.0
        for slot in range(n_touched):
            label = np.uint32(item(touched, slot))
            gain = pulls[label] - price * totals[label]
            pulls[label] = 0
            best = label if gain > most else best
            most = gain if gain > most else most
        settled[node] = 1
        if best != own:
            n_unused -= totals[best] == 0
            unused[n_unused] = own
            n_unused += totals[own] == 0
            labels[node], moved = best, True
            for at in range(first, last):
                other = np.uint32(item(ends, at))
                due = settled[other] & (labels[other] != best)
                queue[np.uint32(tail)] = other
                settled[other] -= due
                tail = tail + due if tail + due <= n else 0
        totals[best] += volume
    return moved


@kernel
def _refine(
    starts: Array,
    ends: Array,
    weights: Array,
    volumes: Array,
    scale: float,
    order: Array,
    labels: Array,
    parts: Array,
) -> int:
    """Split each community into connected parts; number them from 0 and return their count.

    A node that is still alone joins the part of its community with the largest gain, if that is
    not negative. Both must be well connected: neither would gain by leaving the community.
    """
    n = len(labels)
    totals, part_totals = np.zeros(n, np.int64), np.zeros(n, np.int64)
    pulls, touched = np.zeros(n, np.int64), np.zeros(n + 1, np.int64)
    cuts = np.zeros(n, np.int64)  # the weight from each part to the rest of its community
    for node in range(n):
        own, cut = labels[node], 0
        for at in range(starts[node], starts[node + 1]):
            cut += item(weights, at) * (item(labels, item(ends, at)) == own)
        totals[own] += volumes[node]
        parts[node], part_totals[node], cuts[node] = node, volumes[node], cut

    for turn in range(n):
        mover = np.uint32(order[turn])
        soon, later = order[min(turn + _AHEAD, n - 1)], order[min(turn + 2 * _AHEAD, n - 1)]
        _fetch_edges(starts, ends, weights, soon, later)
        own, volume, n_touched = labels[mover], volumes[mover], 0
        price, total = scale * volume, totals[own]
        if part_totals[mover] != volume or cuts[mover] < price * (total - volume):
            continue
        for at in range(starts[mover], starts[mover + 1]):
            part = item(parts, item(ends, at))
            touched[np.uint32(n_touched)] = part
            n_touched += pulls[part] == 0
            pulls[part] += item(weights, at)
        best, most, best_pull = mover, 0.0, 0
        for slot in range(n_touched):
            part = np.uint32(item(touched, slot))  # a part is named after one of its nodes
            pull, size = pulls[part], part_totals[part]
            pulls[part], gain = 0, pull - price * size
            is_better = (gain >= most) & (labels[part] == own)
            if is_better & (cuts[part] >= scale * size * (total - size)):
                best, most, best_pull = part, gain, pull
        if best != mover:
            parts[mover], part_totals[mover] = best, 0
            part_totals[best] += volume
            cuts[best] += cuts[mover] - 2 * best_pull

    numbers, n_parts = touched, 0
    for node in range(n):
        numbers[node] = n_parts
        n_parts += part_totals[node] != 0
    for node in range(n):
        parts[node] = numbers[parts[node]]
    return n_parts


@kernel
def _aggregate(
    starts: Array,
    ends: Array,
    weights: Array,
    volumes: Array,
    labels: Array,
    parts: Array,
    new_starts: Array,
    new_ends: Array,
    new_weights: Array,
    new_volumes: Array,
    new_labels: Array,
) -> None:
    """Add up the edges between parts. An edge within a part counts towards its volume only."""
    n, n_parts = len(labels), len(new_labels)
    pulls, touched = np.zeros(n_parts, np.int64), np.zeros(n_parts + 1, np.int64)
    # Each part's nodes form a linked list. These three count from 1, so that 0 is none.
    heads, following = np.zeros(n_parts, np.int64), np.zeros(n, np.int64)
    numbers, n_labels = np.zeros(n, np.int64), 0
    for node in range(n):
        part, label = parts[node], labels[node]
        following[node], heads[part] = heads[part], node + 1
        if numbers[label] == 0:
            n_labels += 1
            numbers[label] = n_labels
        new_labels[part] = numbers[label] - 1
        new_volumes[part] += volumes[node]

    n_edges = 0
    for own in range(n_parts):
        member, n_touched = heads[own] - 1, 0
        soon = max(heads[min(own + _AHEAD, n_parts - 1)] - 1, 0)
        _fetch_edges(starts, ends, weights, soon, heads[min(own + 2 * _AHEAD, n_parts - 1)])
        pulls[own] = 1  # so that it is never listed
        while member >= 0:
            soon = max(item(following, member) - 1, 0)
            _fetch_edges(starts, ends, weights, soon, item(following, soon))
            for at in range(item(starts, member), item(starts, member + 1)):
                other = item(parts, item(ends, at))
                touched[np.uint32(n_touched)] = other
                n_touched += pulls[other] == 0
                pulls[other] += item(weights, at)
            member = item(following, member) - 1
        for slot in range(n_touched):
            other = np.uint32(item(touched, slot))
            new_ends[n_edges + slot], new_weights[n_edges + slot] = other, pulls[other]
            pulls[other] = 0
        n_edges += n_touched
        pulls[own], new_starts[own + 1] = 0, n_edges
