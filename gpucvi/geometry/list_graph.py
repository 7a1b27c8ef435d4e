"""The neighbour lists of all rows as a weighted graph, which stays on the backend.

`near` is (n, k) int32, nearest first, and `costs` is (n, k) float32: the reduced distances. The
lists may be approximate. No row is named twice in a list, and one that is short is filled up with
-1 or with its own row.
"""

from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.geometry.neighbor_graph import Graph, jaccard_weights

_LEAST_PERCENT = 70  # of a point's heaviest edge: a lighter one does not tie it to a micro-cluster
_SCRAMBLE = 2654435761  # Knuth's multiplier: it breaks ties without favouring neighbouring rows


class ListGraph(NamedTuple):
    """Edges from each distinct point to its neighbours, weighed by the overlap of their lists."""

    backend: Backend
    near: Array  # (points, k) int32; a point's own number is no edge
    weights: Array  # (points, k) uint16
    first_rows: Array | None  # each point's first row; None if the points are the rows
    point_of: Array | None  # each row's point

    def by_row(self, values: Array) -> Array:
        """Turn one value a point into one value a row."""
        return values if self.point_of is None else self.backend.arrays.take(values, self.point_of)

    def micro_clusters(self) -> tuple[Array, int]:
        """Return each point's micro-cluster, numbered by first point, and their number.

        A point follows its heaviest edge to a point with more weight in all, as in quick shift.
        It follows no edge that is much lighter than its heaviest, and so none across a gap.
        """
        backend, xp = self.backend, self.backend.xp
        room = np.iinfo(np.int32).max // (self.near.shape[1] * int(self.weights.max()) + 1)
        draws = (xp.arange(len(self.near), dtype=xp.int64) * _SCRAMBLE & 0xFFFFFFFF) * room >> 32
        heights = (self.weights.sum(axis=1, dtype=xp.int32) * room + draws).astype(xp.int32)
        parents = backend.graphs.higher_neighbors(self.near, self.weights, heights, _LEAST_PERCENT)
        return backend.tables.renumber(backend.forests.find_roots(parents))

    def contract(self, groups: Array, n_groups: int) -> Graph:
        """Return the graph whose nodes are groups of points, on the host.

        An edge within a group counts towards its volume only. No volume is under 1.
        """
        from scipy.sparse import csr_array

        found = self.backend.graphs.sum_between(self.near, self.weights, groups, n_groups)
        tails, heads, sums = map(self.backend.arrays.to_host, found)
        volumes = np.bincount(tails, sums, n_groups) + np.bincount(heads, sums, n_groups)
        directed = csr_array((sums * (tails != heads), (tails, heads)), (n_groups, n_groups))
        graph = directed + directed.T  # which drops the zeros
        graph.sort_indices()
        starts, ends = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
        return Graph(starts, ends, graph.data, np.maximum(volumes, 1).astype(np.int64))

    def refine(self, labels: Array, n_passes: int) -> Array:
        """Move all rows at once to the label with the most weight in their lists, several times.

        Labels are integers from -1, which is a label like any other. They keep their numbers, and
        one may lose all its rows. Copies of a row follow the first.
        """
        labels = self.backend.arrays.asarray(labels).astype(np.int32) + 1
        if self.first_rows is not None:
            labels = self.backend.arrays.take(labels, self.first_rows)
        n_labels = int(labels.max()) + 1
        for _ in range(n_passes):
            before = labels
            labels = self.backend.graphs.heaviest_labels(self.near, self.weights, before, n_labels)
            if (labels == before).all():
                break
        return self.by_row(labels - 1)


def weigh_lists(backend: Backend, near: Array, costs: Array) -> ListGraph:
    """Weigh each edge by the Jaccard overlap of its ends' lists. Equal rows become one point."""
    xp = backend.xp
    near, costs = read_lists(backend, near, costs)
    first_rows = point_of = None
    if (originals := _find_originals(backend, near, costs)) is not None:
        is_first = originals == xp.arange(len(near))
        first_rows = xp.flatnonzero(is_first)
        point_of = backend.arrays.take(is_first.cumsum(dtype=xp.int32) - 1, originals)
        near = _list_points(backend, near, first_rows, point_of)
    table = backend.arrays.asarray(jaccard_weights(near.shape[1]))
    return ListGraph(backend, near, backend.graphs.weigh_shared(near, table), first_rows, point_of)


def read_lists(backend: Backend, near: Array, costs: Array) -> tuple[Array, Array]:
    """Return the lists as the primitives take them: contiguous, with a row's own number for -1."""
    xp = backend.xp
    near = xp.ascontiguousarray(backend.arrays.asarray(near), xp.int32)
    costs = xp.ascontiguousarray(backend.arrays.asarray(costs), xp.float32)
    if near.ndim != 2 or near.shape != costs.shape or near.size == 0:
        raise ValueError(
            "Neighbours and their costs must have the same shape, with at least one row and one "
            f"column, but they have {near.shape} and {costs.shape}."
        )
    if near[:, -1].min() < 0:
        near = xp.where(near < 0, xp.arange(len(near), dtype=xp.int32)[:, None], near)
    return near, costs


def _find_originals(backend: Backend, near: Array, costs: Array) -> Array | None:
    """Return the lowest row that edges of no length join each row to; None without such edges."""
    xp, take = backend.xp, backend.arrays.take
    rows = xp.flatnonzero(costs[:, 0] == 0)
    if len(rows) == 0:
        return None
    which, slots = xp.nonzero(take(costs, rows) == 0)
    tails = take(rows, which).astype(xp.int32)
    heads, originals = near[tails, slots], xp.arange(len(near), dtype=xp.int32)
    while len(tails):
        backend.arrays.lower_at(originals, xp.maximum(tails, heads), xp.minimum(tails, heads))
        originals = backend.forests.find_roots(originals)
        tails, heads = take(originals, tails), take(originals, heads)
        tails, heads = tails[tails != heads], heads[tails != heads]
    return originals


def _list_points(backend: Backend, near: Array, first_rows: Array, point_of: Array) -> Array:
    """Return the lists of the first rows in terms of points, each of which is named once."""
    xp, k = backend.xp, near.shape[1]
    listed = xp.empty((len(first_rows), k), xp.int32)
    has_copies = xp.bincount(point_of) > 1

    def translate(block: slice) -> None:
        lists = point_of.take(near.take(first_rows[block], axis=0))
        crowded = xp.flatnonzero(has_copies.take(lists).sum(axis=1) > 1)
        slots = xp.ascontiguousarray(lists[crowded].T)
        for slot in range(1, k):
            is_repeat = (slots[:slot] == slots[slot]).any(axis=0)
            slots[slot] = xp.where(is_repeat, block.start + crowded, slots[slot])
        lists[crowded] = slots.T
        listed[block] = lists

    backend.arrays.run_blocks(translate, len(first_rows), k)
    return listed
