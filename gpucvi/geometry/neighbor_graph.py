"""The graph of shared neighbours, on the host.

Weights are integers, so no sum depends on its order. The nodes come in blocks of rows that lie near
each other, so that work on one block stays in the cache. Within a block they are in row order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.distinct import collapse

BLOCK = 1 << 14  # nodes
_UNIT = 1024  # the weight of an edge whose ends have the same neighbours


class Graph(NamedTuple):
    """A symmetric graph in compressed sparse rows. Those who share it must not write to it."""

    starts: np.ndarray  # (n + 1,) int64: where each node's edges start
    ends: np.ndarray  # int32: the node that each edge leads to
    weights: np.ndarray  # int64, above 0
    volumes: np.ndarray  # (n,) int64: the total weight of each node's edges


def jaccard_weights(k: int) -> np.ndarray:
    """Return the weight of an edge between lists of k, by the number of rows that they share."""
    shared = np.arange(k + 2)
    return (-(-_UNIT * shared // (2 * (k + 1) - shared))).astype(np.uint16)


def neighbor_graph(data: Dataset, n_neighbors: int) -> tuple[Graph, np.ndarray]:
    """Link each row to its neighbours by the Jaccard overlap of their neighbourhoods.

    Return the graph, and each row's node in it.
    """

    def build() -> tuple[Graph, np.ndarray]:
        from scipy.sparse import csr_array

        n, k = data.n_rows, n_neighbors
        near, nodes = _lists_by_node(data, k)
        overlaps = get_backend("cpu").graphs.weigh_shared(near, jaccard_weights(k))
        # Narrow types until the end, since the time goes into moving memory.
        offsets = np.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**31 else np.int64)
        directed = csr_array((overlaps.ravel(), near.ravel(), offsets), (n, n))
        graph = directed.maximum(directed.T).tocsr()
        starts, ends = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
        weights = graph.data.astype(np.int64)
        return Graph(starts, ends, weights, np.add.reduceat(weights, starts[:-1])), nodes

    return data.shared(("neighbor graph", n_neighbors), build)


def _lists_by_node(data: Dataset, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, k) nodes nearest to each node, and each row's node.

    The lists alone decide the numbers. The order of the index, which differs by backend, does not.
    """
    to_host, take = data.backend.arrays.to_host, get_backend("cpu").arrays.take
    near = to_host(data.xp.ascontiguousarray(data.neighbors(k).positions.T))
    positions = to_host(data.positions)
    node_at, position_of = np.empty((2, data.n_rows), np.int32)
    _number_nodes(near, positions, BLOCK, node_at, position_of)
    return take(take(node_at, near), position_of), take(node_at, positions)


@kernel
def _number_nodes(
    near: Array, positions: Array, size: int, node_at: Array, position_of: Array
) -> None:
    """Fill each block but the last by a breadth-first search, which starts afresh in each."""
    n, last = len(positions), (len(positions) - 1) // size
    blocks, queue = np.full(n, last, np.int32), np.empty(n + near.shape[1], np.int32)
    head = tail = origin = 0
    while tail < last * size:
        if head == tail:
            while blocks[positions[origin]] < last:
                origin += 1
            queue[tail], blocks[positions[origin]] = positions[origin], tail // size
            tail += 1
        position, head = queue[head], head + 1
        for rank in range(near.shape[1]):
            other = near[position, rank]
            if item(blocks, other) == last:
                queue[tail], blocks[other] = other, min(tail // size, last)
                head = tail if tail % size == 0 else head
                tail += 1
    following = np.arange(0, n, size)
    for position in positions:
        node = following[blocks[position]]
        node_at[position], position_of[node], following[blocks[position]] = node, position, node + 1


def label_nodes(
    data: Dataset, n_neighbors: int, label: Callable[[Dataset, int], np.ndarray]
) -> Array:
    """Return each row's label, given a function that labels the nodes of a neighbour graph.

    `label(points, k)` gets at least two points, and a number of neighbours that they can supply.
    The points are the rows, or the distinct rows if some row has `n_neighbors` copies or more.
    """
    if data.n_rows == 1:
        return data.xp.zeros(1, np.int32)
    k = min(n_neighbors, data.n_rows - 1)
    # Copies that fill a list would have no link to any other row.
    is_full = data.metric != "precomputed" and data.neighbors(k).costs[-1].min() == 0
    if is_full and (distinct := collapse(data, k)):
        return label_nodes(distinct.points, n_neighbors, label)[distinct.point_of]
    _, nodes = neighbor_graph(data, k)
    return data.backend.arrays.asarray(label(data, k)[nodes])
