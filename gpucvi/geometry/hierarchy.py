"""The single-linkage hierarchy of a spanning tree, laid out so that every cluster is a run."""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.distance_graph import spanning_edges
from gpucvi.geometry.spanning import Forest, spanning_tree


class Hierarchy(NamedTuple):
    """A binary tree over the points, each of which has a *place* in the order of its leaves.

    A node's points fill consecutive places, its larger child's first. The n - 1 merges are listed
    from the root in that order too: merge m has children m + 1 and m + larger[m], where those hold
    more than one point. So a walk down the larger children reads memory in sequence.
    """

    costs: Array  # (n - 1,) float64: the edges' reduced costs, ascending
    places: Array  # (n,) int32: each position's place
    gaps: Array  # (n,) float64: the cost at which a place joins the one before it; 0 for the first
    heights: np.ndarray  # (n - 1,) float64, on the host: each merge's reduced cost
    larger: np.ndarray  # (n - 1,) int32, on the host: the size of each merge's larger child


def hierarchy(data: Dataset, min_samples: int = 1) -> Hierarchy:
    """Return the hierarchy of `spanning_tree(data, min_samples)`, kept for reuse.

    The data must have at least `min_samples` rows. Edges merge in order of (cost, lower row,
    higher row), so the result does not depend on the backend.
    """

    def build() -> Hierarchy:
        arrays, n = data.backend.arrays, data.n_rows
        if min_samples > n:
            raise ValueError(f"min_samples={min_samples} exceeds the {n} rows of X. Lower it.")
        if data.is_graph:
            tails, heads, costs = spanning_edges(data, min_samples)
        else:
            tails, heads, costs = sorted_edges(data, spanning_tree(data, min_samples))
        assert len(costs) == n - 1, "the kernels below check no bounds"
        children, larger = np.empty((n - 1, 2), np.int32), np.empty(n - 1, np.int32)
        _merge(arrays.to_host(tails), arrays.to_host(heads), children, larger)
        places, gaps = np.zeros(n, np.int32), np.zeros(n)
        listed = np.empty(n - 1), np.empty_like(larger)
        _lay_out(children, larger, arrays.to_host(costs), places, gaps, *listed)
        return Hierarchy(costs, arrays.asarray(places), arrays.asarray(gaps), *listed)

    return data.shared(("hierarchy", min_samples), build)


def cut(data: Dataset, tree: Hierarchy, cost: float) -> Array:
    """Return each position's component under the edges of at most `cost`; int32, from 0."""
    return data.backend.arrays.take((tree.gaps > cost).cumsum(dtype=data.xp.int32), tree.places)


def label_runs(data: Dataset, starts: np.ndarray, stops: np.ndarray) -> Array:
    """Return n labels: i from starts[i] up to stops[i], and -1 outside these disjoint runs."""
    xp, asarray = data.xp, data.backend.arrays.asarray
    steps = xp.zeros(data.n_rows + 1, xp.int32)
    numbers = xp.arange(1, len(starts) + 1, dtype=xp.int32)
    steps[asarray(starts)] = numbers
    steps[asarray(stops)] -= numbers
    steps[:1] -= 1
    return steps[:-1].cumsum(dtype=xp.int32)


def sorted_edges(data: Dataset, forest: Forest) -> tuple[Array, Array, Array]:
    """Sort by (cost, lower row, higher row), and put each edge's lower row first."""
    xp, take = data.xp, data.backend.arrays.take
    ends = take(data.rows, forest.tails), take(data.rows, forest.heads)
    order = xp.argsort(forest.costs)
    costs = take(forest.costs, order)

    # Only edges of equal cost need the other keys, and plain sorts are much faster than lexsort.
    repeats = xp.zeros(len(costs) + 1, bool)
    repeats[1:-1] = costs[1:] == costs[:-1]
    tied = xp.flatnonzero(repeats[:-1] | repeats[1:])
    if len(tied):
        edges, runs = order[tied], (~repeats[tied]).cumsum(dtype=xp.int64)
        by_rows = xp.argsort(
            take(xp.minimum(*ends).astype(xp.int64) << 32 | xp.maximum(*ends), edges)
        )
        keys = xp.sort(take(runs, by_rows) << 32 | xp.arange(len(tied)))
        order[tied] = take(edges, take(by_rows, keys & 0xFFFFFFFF))

    ascending = ends[0] < ends[1]
    tails = xp.where(ascending, forest.tails, forest.heads)
    heads = xp.where(ascending, forest.heads, forest.tails)
    return take(tails, order), take(heads, order), costs


@inline
def _find(sets: Array, point: int) -> int:
    while item(sets, 2 * point) >= 0:
        parent = item(sets, 2 * point)
        if item(sets, 2 * parent) >= 0:
            sets[point, 0] = item(sets, 2 * parent)
        point = parent
    return point


@kernel
def _merge(tails: Array, heads: Array, children: Array, larger: Array) -> None:
    """Join the edges in order. A child is a position, or n plus the number of an earlier merge."""
    n = len(tails) + 1
    sets = np.empty((n, 2), np.int32)  # the parent, or minus the size at a root; the root's node
    for point in range(n):
        sets[point, 0], sets[point, 1] = -1, point

    for edge in range(n - 1):
        big, small = _find(sets, item(tails, edge)), _find(sets, item(heads, edge))
        if item(sets, 2 * small) < item(sets, 2 * big):
            big, small = small, big
        children[edge, 0], children[edge, 1] = sets[big, 1], sets[small, 1]
        larger[edge] = -sets[big, 0]
        sets[big, 0] += sets[small, 0]
        sets[small, 0], sets[big, 1] = big, n + edge


@kernel
def _lay_out(
    children: Array,
    larger: Array,
    costs: Array,
    places: Array,
    gaps: Array,
    listed_costs: Array,
    listed_larger: Array,
) -> None:
    """Hand each merge's first place, and its slot in the list, down from the root."""
    n = len(places)
    handed = np.empty((n, 2), np.int32)
    handed[max(n - 2, 0), 0] = handed[max(n - 2, 0), 1] = 0
    for merge in range(n - 2, -1, -1):
        place, slot, size = handed[merge, 0], handed[merge, 1], larger[merge]
        listed_costs[slot], listed_larger[slot] = costs[merge], size
        gaps[place + size] = costs[merge]
        for side in range(2):
            child = children[merge, side]
            if child < n:
                places[child] = place + side * size
            else:
                handed[child - n, 0] = place + side * size
                handed[child - n, 1] = slot + (size if side else 1)
