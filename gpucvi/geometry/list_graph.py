"""The neighbour lists of all rows as a weighted graph, which stays on the backend.

`near` is (n, k) int32, nearest first, and `costs` is (n, k) float32: the reduced distances. The
lists may be approximate. No row is named twice in a list, and one that is short is filled up with
-1 or with its own row.

`order` may list all rows so that near ones follow each other, as `Dataset.rows` does. It changes no
result, but the work is then done in that order, which keeps neighbours in the cache.
"""

from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.rows import Rows
from gpucvi.geometry.crowded_lists import refill_lists
from gpucvi.geometry.neighbor_graph import Graph, jaccard_weights

_LEAST_PERCENT = 70  # of a point's heaviest edge: a lighter one does not tie it to a micro-cluster
_SCRAMBLE = 2654435761  # Knuth's multiplier: it breaks ties without favouring neighbouring rows


class ListGraph(NamedTuple):
    """Edges from each distinct point to its neighbours, weighed by the overlap of their lists."""

    backend: Backend
    near: Array  # (points, k) int32; a point's own number is no edge
    weights: Array  # (points, k) uint16
    first_rows: Array  # (points,) int32: each point's first row
    point_of: Array  # (n,) int32: each row's point

    def by_row(self, values: Array) -> Array:
        """Turn one value a point into one value a row."""
        return self.backend.arrays.take(values, self.point_of)

    def micro_clusters(self) -> tuple[Array, int]:
        """Return each row's micro-cluster, numbered by first row, and their number.

        A point follows its heaviest edge to a point with more weight in all, as in quick shift.
        It follows no edge that is much lighter than its heaviest, and so none across a gap.
        """
        backend, xp = self.backend, self.backend.xp
        room = np.iinfo(np.int32).max // (self.near.shape[1] * int(self.weights.max()) + 1)
        draws = (self.first_rows.astype(xp.int64) * _SCRAMBLE & 0xFFFFFFFF) * room >> 32
        heights = (self.weights.sum(axis=1, dtype=xp.int32) * room + draws).astype(xp.int32)
        parents = backend.graphs.higher_neighbors(self.near, self.weights, heights, _LEAST_PERCENT)
        numbers = (parents == xp.arange(len(parents))).cumsum(dtype=xp.int32) - 1
        groups = backend.arrays.take(numbers, backend.forests.find_roots(parents))
        return backend.tables.renumber(self.by_row(groups))

    def contract(self, groups: Array, n_groups: int) -> Graph:
        """Return the graph whose nodes are groups of rows, on the host; equal rows share a group.

        An edge within a group counts towards its volume only. No volume is under 1.
        """
        from scipy.sparse import csr_array

        groups = self.backend.arrays.take(groups, self.first_rows)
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
        labels = self.backend.arrays.take(labels, self.first_rows)
        n_labels = int(labels.max()) + 1
        for _ in range(n_passes):
            before = labels
            labels = self.backend.graphs.heaviest_labels(self.near, self.weights, before, n_labels)
            if (labels == before).all():
                break
        return self.by_row(labels - 1)


def weigh_lists(
    backend: Backend,
    near: Array,
    costs: Array,
    order: Array | None = None,
    rows: Rows | None = None,
    neighbors: str = "auto",
) -> ListGraph:
    """Weigh each edge by the Jaccard overlap of its ends' lists. Equal rows become one point.

    Copies can fill a list, and so cut its point off from all others. Given the `rows` that were
    searched, such points are searched again in the way that `neighbors` names.
    """
    near, costs = read_lists(backend, near, costs)
    originals = _find_originals(backend, near, costs)
    near, first_rows, point_of = list_points(backend, near, order, originals)
    if rows is not None and originals is not None:
        refill_lists(rows, neighbors, near, first_rows, point_of)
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


def list_points(
    backend: Backend, near: Array, order: Array | None, originals: Array | None = None
) -> tuple[Array, Array, Array]:
    """Number the rows in `order` as points; return their lists, their rows, and each row's point.

    A row whose entry in `originals` is another row belongs to that row's point.
    """
    xp, (n, k) = backend.xp, near.shape
    rows = xp.arange(n, dtype=xp.int32)
    if order is None and originals is None:
        return near, rows, rows
    if order is not None:
        rows = xp.ascontiguousarray(backend.arrays.asarray(order), xp.int32)
    if originals is not None:
        rows = rows[backend.arrays.take(originals, rows) == rows]
    point_of = xp.full(n, -1, xp.int32)
    point_of[rows] = xp.arange(len(rows), dtype=xp.int32)
    if originals is not None:
        point_of = backend.arrays.take(point_of, originals)
    assert point_of.min() == 0, "the order leaves out a row, and the primitives check no bounds"
    listed = backend.arrays.take(point_of, backend.arrays.take(near, rows).ravel()).reshape(-1, k)
    if originals is not None:
        _drop_repeats(backend, listed, xp.bincount(point_of) > 1)
    return listed, rows, point_of


def _drop_repeats(backend: Backend, near: Array, has_copies: Array) -> None:
    """Where a list names a point again, put the list's own point, which is no edge."""
    xp, k = backend.xp, near.shape[1]

    def drop(block: slice) -> None:
        crowded = block.start + xp.flatnonzero(has_copies.take(near[block]).sum(axis=1) > 1)
        slots = xp.ascontiguousarray(near[crowded].T)
        for slot in range(1, k):
            slots[slot] = xp.where((slots[:slot] == slots[slot]).any(axis=0), crowded, slots[slot])
        near[crowded] = slots.T

    backend.arrays.run_blocks(drop, len(near), k)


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
