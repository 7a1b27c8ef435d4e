"""The graph of shared neighbours, on the host and by row.

Weights are integers, so no sum depends on its order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.distinct import collapse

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


def neighbor_graph(data: Dataset, n_neighbors: int) -> Graph:
    """Link each row to its neighbours by the Jaccard overlap of their neighbourhoods."""

    def build() -> Graph:
        from scipy.sparse import csr_array

        n, k = data.n_rows, n_neighbors
        by_position = data.backend.arrays.take(data.rows, data.neighbors(k).positions)
        near = data.backend.arrays.to_host(data.by_row(data.xp.ascontiguousarray(by_position.T)))
        overlaps = get_backend("cpu").graphs.weigh_shared(near, jaccard_weights(k))
        # Narrow types until the end, since the time goes into moving memory.
        offsets = np.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**31 else np.int64)
        directed = csr_array((overlaps.ravel(), near.ravel(), offsets), (n, n))
        graph = directed.maximum(directed.T).tocsr()
        starts, ends = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
        weights = graph.data.astype(np.int64)
        return Graph(starts, ends, weights, np.add.reduceat(weights, starts[:-1]))

    return data.shared(("neighbor graph", n_neighbors), build)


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
    return data.backend.arrays.asarray(label(data, k))
