"""The average linkage of the graph of shared neighbours, on the host and by node."""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.neighbor_graph import Graph, neighbor_graph

_SMOOTHING_PASSES = 3


class Communities(NamedTuple):
    """A symmetric graph in compressed rows, and the merges of its linkage, strongest first."""

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    kept: np.ndarray  # the node that stands for each merged group
    absorbed: np.ndarray  # the node that stood for its other part
    strengths: np.ndarray  # 0 between parts that share no edge

    def cut(self, n_clusters: int, n_passes: int = _SMOOTHING_PASSES) -> np.ndarray:
        """Return each node's group, after nodes at a border have moved to their heaviest side."""
        n = len(self.starts) - 1
        labels = np.arange(n, dtype=np.int32)
        graph = self.starts, self.ends, self.weights
        _cut(*graph, self.kept, self.absorbed, n - n_clusters, n_passes, labels)
        return labels


def communities(data: Dataset, n_neighbors: int) -> Communities:
    """Return the linkage of the rows' neighbour graph, kept for reuse."""
    key = "communities", n_neighbors
    return data.shared(key, lambda: link_nodes(neighbor_graph(data, n_neighbors)[0]))


def link_nodes(graph: Graph) -> Communities:
    """Merge the nodes of a graph, the closest groups first.

    Two groups are as close as the weight between them over the product of their total weights.
    """
    arrays, n = (graph.starts, graph.ends, graph.weights), len(graph.volumes)
    pairs, strengths = np.empty((2, n - 1), np.int32), np.zeros(n - 1)
    _link(*arrays, graph.volumes.copy(), *pairs, strengths)
    order = np.argsort(-strengths, kind="stable")
    return Communities(*arrays, pairs[0][order], pairs[1][order], strengths[order])


@kernel
def _link(
    starts: Array,
    graph_ends: Array,
    graph_weights: Array,
    volumes: Array,
    kept: Array,
    absorbed: Array,
    strengths: Array,
) -> None:
    """Follow chains of nearest neighbours. A group's edges fill a linked list of row spans."""
    n = len(volumes)
    ends, weights, stops = graph_ends.copy(), graph_weights.copy(), starts[1:].copy()
    group, last, following = np.arange(n), np.arange(n), np.full(n, -1)
    sums, touched, chain = np.zeros(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    ceilings = np.full(n, np.inf)
    n_merges = 0
    for origin in range(n):
        chain[0], depth = origin, 1 if group[origin] == origin else 0
        while depth:
            a, n_touched = chain[depth - 1], 0
            span = a
            while span >= 0:
                for at in range(starts[span], stops[span]):
                    b = item(ends, at)
                    while item(group, b) != b:
                        group[b] = item(group, item(group, b))
                        b = item(group, b)
                    touched[n_touched] = b
                    n_touched += (b != a) & (item(sums, b) == 0)
                    sums[b] += item(weights, at)
                span = following[span]
            previous = chain[depth - 2] if depth > 1 else -1
            best, closest = previous, sums[previous] / volumes[previous] if depth > 1 else 0.0
            span, at, sums[a] = a, starts[a], 0
            for slot in range(n_touched):  # write the edges back, one a neighbouring group
                b = touched[slot]
                if at == starts[span + 1]:
                    stops[span], span = at, following[span]
                    at = starts[span]
                ends[at], weights[at] = b, sums[b]
                if sums[b] / volumes[b] > closest:
                    best, closest = b, sums[b] / volumes[b]
                sums[b], at = 0, at + 1
            stops[span], following[span], last[a] = at, -1, span
            if best < 0:
                depth = 0
            elif best != previous:
                chain[depth], depth = best, depth + 1
            else:
                low, high = min(a, best), max(a, best)
                # Rounding must not let a merge sort before those that it builds on.
                ceilings[low] = min(closest / volumes[a], ceilings[a], ceilings[best])
                kept[n_merges], absorbed[n_merges], strengths[n_merges] = low, high, ceilings[low]
                group[high], following[last[low]], last[low] = low, high, last[high]
                volumes[low] += volumes[high]
                n_merges, depth = n_merges + 1, depth - 2
                if depth == 0:
                    chain[0], depth = low, 1
    for row in range(1, n):
        if group[row] == row:
            kept[n_merges], absorbed[n_merges] = 0, row
            n_merges += 1


@kernel
def _cut(
    starts: Array,
    ends: Array,
    weights: Array,
    kept: Array,
    absorbed: Array,
    n_merges: int,
    n_passes: int,
    labels: Array,
) -> None:
    n = len(labels)
    for merge in range(n_merges):
        labels[absorbed[merge]] = kept[merge]
    for row in range(n):  # a group is named by its lowest row
        labels[row] = labels[labels[row]]

    pulls, due = np.zeros(n, np.int64), np.ones(n, np.bool_)
    for _ in range(n_passes):
        before, examined, due = labels.copy(), due, np.zeros(n, np.bool_)
        for row in range(n):
            own, foreign = before[row], 0
            if examined[row]:
                for at in range(starts[row], starts[row + 1]):
                    weight = item(weights, at)
                    foreign += weight if item(before, item(ends, at)) != own else -weight
            if foreign <= 0:  # most of its weight stays inside
                continue
            for at in range(starts[row], starts[row + 1]):
                pulls[before[ends[at]]] += weights[at]
            for at in range(starts[row], starts[row + 1]):
                if pulls[before[ends[at]]] > pulls[labels[row]]:
                    labels[row] = before[ends[at]]
            for at in range(starts[row], starts[row + 1]):
                pulls[before[ends[at]]] = 0
                due[ends[at]] |= labels[row] != own
