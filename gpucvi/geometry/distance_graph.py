"""DBSCAN's clusters and HDBSCAN's spanning tree on a sparse graph of distances, on the host.

A stored entry, even a zero, is a distance, and an absent pair is infinitely far apart.
"""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset

_ZERO = 5e-324  # stands for a distance of 0 where SciPy would drop the entry


def density_clusters(
    data: Dataset, radius: float, min_samples: int, weights: Array | None
) -> tuple[Array, Array]:
    """Return the mask of DBSCAN's core points, and each row's cluster or -1.

    A row's neighbours are the entries of its own row. If the graph is not symmetric, clusters grow
    along those entries from the lowest core point on, as in scikit-learn.
    """
    graph, n = data.X, data.n_rows
    is_core, labels = np.empty(n, bool), np.full(n, -1, np.int32)
    weights = np.ones(n) if weights is None else weights
    arrays = graph.indptr, graph.indices, graph.data
    _grow_clusters(*arrays, radius, float(min_samples), weights, is_core, labels)
    return is_core, labels


def spanning_edges(data: Dataset, min_samples: int) -> tuple[Array, Array, Array]:
    """Return the minimum spanning tree under max(distance, both core distances), in merging order.

    Parts that no finite edge joins are joined last, at an infinite cost and the largest first, so
    that small parts never add up to a cluster.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    if (most := int(np.diff(data.X.indptr).max())) < min_samples:
        raise ValueError(
            f"min_samples={min_samples} needs as many stored distances in a row of the graph, but "
            f"no row has more than {most}. Build the graph with more neighbours."
        )
    graph, tails, heads, distances = data.shared("undirected graph", lambda: _undirected(data.X))
    cores = np.empty(data.n_rows)
    _kth_smallest(graph.indptr, graph.data, min_samples, cores)
    costs = np.maximum(distances, np.maximum(cores[tails], cores[heads]))
    finite = costs < np.inf
    edges = csr_array((costs[finite], (tails[finite], heads[finite])), shape=graph.shape)
    forest = minimum_spanning_tree(edges, overwrite=True).tocoo()
    order = np.lexsort([forest.col, forest.row, forest.data])

    parts = connected_components(forest, directed=False)[1]
    _, firsts, sizes = np.unique(parts, return_index=True, return_counts=True)
    firsts = firsts[np.argsort(-sizes, kind="stable")]
    return (
        np.r_[forest.row[order], firsts[:-1]].astype(np.int32),
        np.r_[forest.col[order], firsts[1:]].astype(np.int32),
        np.r_[np.where(forest.data > _ZERO, forest.data, 0.0)[order], [np.inf] * (len(firsts) - 1)],
    )


def _undirected(given: Any) -> tuple[Any, Array, Array, Array]:
    """Return the graph with every pair stored both ways, and its edges, each listed once."""
    values = np.maximum(given.data, _ZERO, dtype=np.float64)
    graph = type(given)((values, given.indices, given.indptr), shape=given.shape)
    graph = graph.maximum(graph.T)
    entries = graph.tocoo(copy=False)
    upper = entries.row < entries.col
    tails, heads = (ends[upper].astype(np.int32, copy=False) for ends in (entries.row, entries.col))
    return graph, tails, heads, entries.data[upper]


@kernel
def _kth_smallest(starts: Array, values: Array, k: int, found: Array) -> None:
    for row in range(len(found)):
        own = values[starts[row] : starts[row + 1]]
        found[row] = np.partition(own, k - 1)[k - 1] if len(own) >= k else np.inf


@kernel
def _grow_clusters(
    starts: Array,
    columns: Array,
    distances: Array,
    radius: float,
    min_samples: float,
    weights: Array,
    is_core: Array,
    labels: Array,
) -> None:
    """Mark the core points and walk through them; a border point joins the nearest."""
    n = len(labels)
    for row in range(n):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            if distances[at] <= radius and columns[at] != row:
                total += weights[columns[at]]
        is_core[row] = total + weights[row] >= min_samples

    waiting, nearest, costs = np.empty(n, np.int32), np.full(n, -1, np.int32), np.full(n, np.inf)
    for seed in range(n):
        if not is_core[seed] or labels[seed] >= 0:
            continue
        labels[seed], waiting[0], count = seed, seed, 1
        while count:
            count -= 1
            row = waiting[count]
            for at in range(starts[row], starts[row + 1]):
                other, cost = columns[at], distances[at]
                if cost > radius:
                    continue
                if not is_core[other]:
                    if cost < costs[other] or (cost == costs[other] and row < nearest[other]):
                        nearest[other], costs[other], labels[other] = row, cost, seed
                elif labels[other] < 0:
                    labels[other], waiting[count] = seed, other
                    count += 1
