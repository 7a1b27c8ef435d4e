"""Minimum spanning trees and forests, by Borůvka's algorithm."""

import math
from typing import NamedTuple

from gpucvi.backend.types import Array, Neighbors, Rule
from gpucvi.data.dataset import Dataset
from gpucvi.data.nearest import no_matches, update_matches

LONGEST_LIST = 64  # the largest min_samples that is read from lists, which are then kept
_LIST_CELLS = 1 << 25  # longer lists give their last entry and are not kept
_FEW_TREES = 1024  # sorting the exits of so few costs less than a search


class Forest(NamedTuple):
    """Edges between positions, in no particular order, and the trees that they make."""

    tails: Array  # (edges,) int32
    heads: Array
    costs: Array  # (edges,) float64, as the rule prices them
    components: Array  # (n,) int32: each position's tree, from 0


def list_length(data: Dataset, min_samples: int = 1) -> int:
    """Return how many neighbours settle most edges of a spanning tree without a search."""
    spare = 6 if data.n_features <= 3 else 8
    if min_samples > LONGEST_LIST:
        return spare
    return max(min(min_samples + spare, _LIST_CELLS // data.n_rows), spare)


def core_distances(data: Dataset, min_samples: int) -> Array:
    """Return each position's reduced distance to its `min_samples`-th nearest row, itself first.

    It is infinite when there are fewer rows than that.
    """
    xp, k = data.xp, min_samples - 1
    if k == 0 or k >= data.n_rows:
        return xp.full(data.n_rows, xp.inf if k else 0.0)
    if k <= (length := list_length(data, min_samples)):
        return data.neighbors(length).costs[k - 1]
    return data.shared(("core distances", min_samples), lambda: data.index.kth_costs(k))


def spanning_tree(data: Dataset, min_samples: int = 1) -> Forest:
    """Return the minimum spanning tree under max(distance, both core distances), kept for reuse."""

    def grow() -> Forest:
        cores = core_distances(data, min_samples) if min_samples > 1 else None
        lists = data.neighbors(list_length(data, min_samples))
        return spanning_forest(data, Rule(weights=cores), lists)

    return data.shared(("spanning tree", min_samples), grow)


def spanning_forest(
    data: Dataset, rule: Rule, lists: Neighbors, limit: float = math.inf, *, minimum: bool = True
) -> Forest:
    """Return the minimum spanning forest of the edges that `rule` admits at a cost up to `limit`.

    Edges are ordered by (cost, lower row, higher row), so the forest is unique. An edge of
    infinite cost does not exist. `lists` is as for `lists.scan`. Without `minimum`, the components
    are the same, but the edges are any that connect them.
    """
    backend, xp, take = data.backend, data.xp, data.backend.arrays.take
    components, sizes = xp.arange(data.n_rows, dtype=xp.int32), xp.ones(data.n_rows)
    best, owners, rounds = no_matches(data), rule.groups, []
    copies, originals = _find_copies(data, rule, lists)
    while True:
        if len(copies):  # once joined to its original, a copy holds no exit
            idle = take(components, copies) == take(components, originals)
            best.positions[copies[idle]], best.costs[copies[idle]] = -1, xp.inf
            copies, originals = copies[~idle], originals[~idle]
        # Each component but the largest of its group finds its cheapest exit. The largest has the
        # costliest search, in vain if it is the last, and is reached from the other side.
        bounds = xp.full(len(sizes), limit, xp.float64)
        largest = _largest(data, sizes, owners)
        bounds[largest] = -1
        enough = limit if not minimum and len(sizes) <= _FEW_TREES else None
        update_matches(data, rule._replace(components=components), lists, best, bounds, enough)
        exits = backend.forests.cheapest_exits(best, data.rows, components, len(sizes))
        exits[largest] = -1
        heads, costs = take(best.positions, exits), take(best.costs, exits)
        if data.approximate or enough is not None:
            _share_exits(data, components, exits, heads, costs)

        numbers = xp.arange(len(sizes), dtype=xp.int32)
        parents = xp.where((exits >= 0) & (costs <= limit), take(components, heads), numbers)
        is_root = (take(parents, parents) == numbers) & (
            numbers <= parents
        )  # alone, or a pair's first
        joined = xp.flatnonzero(~is_root)
        rounds.append((take(exits, joined), take(heads, joined), take(costs, joined)))
        if len(joined):
            roots = backend.forests.find_roots(xp.where(is_root, numbers, parents))
            merged = take(xp.cumsum(is_root, dtype=xp.int32) - 1, roots)
            components, sizes = take(merged, components), xp.bincount(merged, sizes)
            owners = None if owners is None else owners[is_root]
        if len(joined) == 0 or len(sizes) == 1:
            tails, heads, costs = (xp.concatenate(part) for part in zip(*rounds, strict=True))
            return Forest(tails, heads, costs, components)


def _find_copies(data: Dataset, rule: Rule, lists: Neighbors) -> tuple[Array, Array]:
    """Return the positions that repeat a lower row, and that row's: its edges cost the same."""
    xp, points = data.xp, data.index.tree.points
    copies = xp.flatnonzero(lists.costs[0] == 0)
    if len(copies) == 0 or data.metric == "precomputed":
        return copies[:0], copies[:0]
    originals = lists.positions[0, copies]
    alike = data.rows[originals] < data.rows[copies]
    if rule.weights is not None:
        alike &= rule.weights[originals] == rule.weights[copies]

    def compare(block: slice) -> None:  # a tiny distance may have vanished when squared
        alike[block] &= (points[copies[block]] == points[originals[block]]).all(axis=1)

    data.backend.arrays.run_blocks(compare, len(copies), data.n_features)
    return copies[alike], originals[alike]


def _share_exits(
    data: Dataset, components: Array, tails: Array, heads: Array, costs: Array
) -> None:
    """Let a component leave by an edge that arrives at it, if that is cheaper than its own exit.

    Lists and approximate searches may see an edge from one end only. After this, edges get no
    costlier along a chain of exits, so the only cycles are pairs that share an edge. The arrays are
    changed.
    """
    xp = data.xp
    leavers = xp.flatnonzero(tails >= 0)
    ends = data.rows[tails[leavers]], data.rows[heads[leavers]]
    keys = [xp.maximum(*ends), xp.minimum(*ends), costs[leavers]]
    leavers = leavers[xp.lexsort(xp.stack([key.astype(xp.float64) for key in keys]))]
    order = xp.arange(len(leavers), dtype=xp.int32)
    first_arrivals = xp.full(len(tails), len(leavers), xp.int32)
    data.backend.arrays.lower_at(first_arrivals, components[heads[leavers]], order)
    takers = leavers[first_arrivals[leavers] < order]
    givers = leavers[first_arrivals[takers]]
    tails[takers], heads[takers], costs[takers] = heads[givers], tails[givers], costs[givers]


def _largest(data: Dataset, sizes: Array, owners: Array | None) -> Array:
    """Index the largest component of each group, given each component's group."""
    if owners is None:
        return sizes.argmax()
    xp = data.xp
    keys = sizes + xp.arange(len(sizes)) / len(sizes)  # all different
    most = xp.zeros(int(owners.max()) + 1)
    data.backend.arrays.raise_at(most, owners, keys)
    return xp.flatnonzero(keys == most[owners])
