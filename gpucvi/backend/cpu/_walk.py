"""The tree search. The queries of one leaf walk the tree together, one in each vector lane."""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    WIDTH,
    absolute,
    before,
    bits,
    convert,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    room,
    splat,
    store,
    view,
    where,
)
from gpucvi.backend.cpu._build import select
from gpucvi.backend.tile_types import FAR, NO_KEY
from gpucvi.backend.types import LEAF_SIZE, Array


@inline
def _price(distance: Any, own: Any, other: float, additive: bool) -> Any:
    return distance + (own + other) if additive else maximum(maximum(own, other), distance)


@inline
def _cheaper(cost: Any, key: int, other_cost: Any, other_key: Any) -> Any:
    """Do as `before` in one comparison: costs are not negative, so they order as their bits."""
    return view(cost, np.int64) + ((key - other_key) >> 63) < view(other_cost, np.int64)


@kernel
def _keep_least(pool: Array, count: int) -> float:
    """Move the `count` least of some costs' bits to the front, and return the greatest of those."""
    select(pool, count)
    greatest = 0
    for i in range(count):
        greatest = max(greatest, item(pool, i))
    return np.int64(greatest).view(np.float64)


@kernel
def walk(
    start: int,
    stop: int,
    points: Array,
    rows: Array,
    lower: Array,
    upper: Array,
    first_rows: Array,
    manhattan: bool,
    source: Array,
    skip_self: bool,
    queries: Array,
    groups: Array,
    components: Array,
    ranks: Array,
    weights: Array,
    additive: bool,
    least_group: Array,
    last_group: Array,
    least_component: Array,
    last_component: Array,
    least_rank: Array,
    least_weight: Array,
    bounds: Array,
    positions: Array,
    costs: Array,
    rank: int | None,
) -> None:
    """Fill columns start to stop of `positions` and `costs`, as `trees.search` describes.

    With `rank`, the one row of `costs` gets that of the rank-th match, and no list is kept sorted:
    each lane pools its costs, and lowers its limit whenever the pool is full.
    """
    n, d = points.shape
    k, n_leaves = len(positions), len(first_rows) // 2
    last = (k - 1) * WIDTH
    coordinates = room(d * WIDTH, np.float64)
    integers = np.zeros((4, WIDTH), np.int32)  # each lane's position, row, group and component
    reals = np.zeros((2, WIDTH))  # each lane's rank and weight
    best_costs, best_keys = room(k * WIDTH, np.float64), room(k * WIDTH, np.int64)
    stack, height = np.empty(32, np.int64), 0
    while 1 << height < n_leaves:
        height += 1

    if rank is not None:
        pools, pooled = np.empty((WIDTH, 2 * rank), np.int64), np.zeros(WIDTH, np.int64)
        offers = np.empty(WIDTH, np.int64)

    def appraise(node: int) -> Any:
        """Return each lane's gap to the node, or infinity if the node cannot serve that lane.

        Rounding is monotone, so no point in the box comes out nearer than the box does.
        """
        gap = splat(0.0)
        for c in range(d):
            x = load(coordinates, c * WIDTH)
            side = maximum(item(lower, node * d + c) - x, x - item(upper, node * d + c))
            side = maximum(side, 0.0)
            gap += side if manhattan else side * side
        cost = gap
        if len(weights):
            cost = _price(gap, load(reals, WIDTH), item(least_weight, node), additive)
        row = item(first_rows, node)
        useful = _cheaper(cost, np.int64(row) << 32, load(best_costs, last), load(best_keys, last))
        if len(groups):
            own = load(integers, 2 * WIDTH)
            useful &= (own >= item(least_group, node)) & (own <= item(last_group, node))
        if len(components):
            own = load(integers, 3 * WIDTH)
            useful &= (own != item(least_component, node)) | (own != item(last_component, node))
        if len(ranks):
            useful &= before(item(least_rank, node), row, load(reals, 0), load(integers, WIDTH))
        return where(useful, gap, np.inf)

    def visit(r: int) -> None:
        """Offer point r to every lane."""
        cost = splat(0.0)
        for c in range(d):
            side = load(coordinates, c * WIDTH) - item(points, r * d + c)
            cost += absolute(side) if manhattan else side * side
        if len(weights):
            cost = _price(cost, load(reals, WIDTH), item(weights, r), additive)
        key = np.int64(item(rows, r)) << 32 | r
        held_cost, held_key = load(best_costs, last), load(best_keys, last)
        taken = _cheaper(cost, key, held_cost, held_key) & (load(integers, 0) != r)
        if len(groups):
            taken &= load(integers, 2 * WIDTH) == item(groups, r)
        if len(components):
            taken &= load(integers, 3 * WIDTH) != item(components, r)
        if len(ranks):
            taken &= before(item(ranks, r), item(rows, r), load(reals, 0), load(integers, WIDTH))
        if rank is not None:
            store(offers, 0, view(cost, np.int64))
            waiting = bits(taken)
            while waiting:
                lane, waiting = np.uint64(lowest_bit(waiting)), waiting & (waiting - 1)
                pools[lane, np.uint64(pooled[lane])] = offers[lane]
                pooled[lane] += 1
                if pooled[lane] == 2 * rank:
                    best_costs[lane], best_keys[lane] = _keep_least(pools[lane], rank), 0
                    pooled[lane] = rank
        elif bits(taken):
            # From the back, each slot that the point beats takes the slot before it, or the point.
            cost = where(taken, cost, np.inf)
            for offset in range(last, 0, -WIDTH):
                prior_cost, prior_key = (
                    load(best_costs, offset - WIDTH),
                    load(best_keys, offset - WIDTH),
                )
                shifts = _cheaper(cost, key, prior_cost, prior_key)
                store(best_costs, offset, where(shifts, prior_cost, where(taken, cost, held_cost)))
                store(best_keys, offset, where(shifts, prior_key, where(taken, key, held_key)))
                taken, held_cost, held_key = shifts, prior_cost, prior_key
            store(best_costs, 0, where(taken, cost, held_cost))
            store(best_keys, 0, where(taken, key, held_key))

    while start < stop:
        size = 1
        while start + size < stop and queries[start + size] // WIDTH == queries[start] // WIDTH:
            size += 1
        for slot in range(k):
            store(best_costs, slot * WIDTH, FAR)
            store(best_keys, slot * WIDTH, NO_KEY)
        for lane in range(WIDTH):  # spare lanes repeat the last query
            q = item(queries, start + min(lane, size - 1))
            for c in range(d):
                coordinates[np.uint64(c * WIDTH + lane)] = item(source, q * d + c)
            integers[0, lane] = q if skip_self else -1
            if len(groups):
                integers[2, lane] = groups[q]
            if len(components):
                integers[3, lane] = components[q]
            if len(ranks):
                integers[1, lane], reals[0, lane] = rows[q], ranks[q]
            if len(weights):
                reals[1, lane] = weights[q]
            if len(bounds):
                best_costs[lane] = min(bounds[components[q]], FAR)

        # A query of this tree starts in its own leaf, and widens through the siblings above it.
        home = n_leaves + queries[start] // LEAF_SIZE if skip_self else 1
        depth = height if skip_self else 0
        for level in range(depth):
            stack[depth - 1 - level] = (home >> level) ^ 1
        stack[depth], depth = home, depth + 1
        while depth:
            depth -= 1
            node = item(stack, depth)
            if not bits(appraise(node) < np.inf):
                continue
            while 0 < node < n_leaves:
                left_gap, right_gap = least(appraise(2 * node)), least(appraise(2 * node + 1))
                right = right_gap < left_gap or (
                    right_gap == left_gap and first_rows[2 * node + 1] < first_rows[2 * node]
                )
                stack[depth] = 2 * node + 1 - right
                depth += max(left_gap, right_gap) < np.inf
                node = 2 * node + right if min(left_gap, right_gap) < np.inf else 0
            first = (node - n_leaves) * LEAF_SIZE
            for r in range(first, min(first + LEAF_SIZE, n) if node else first):
                visit(r)

        if rank is not None:
            for lane in range(size):
                costs[0, start + lane] = _keep_least(pools[lane, : pooled[lane]], rank)
            pooled[:], start = 0, start + size
            continue
        for slot in range(k):
            keys = load(best_keys, slot * WIDTH)
            store(integers, 0, convert(where(keys == NO_KEY, -1, keys), np.int32))
            cost = where(keys == NO_KEY, np.inf, load(best_costs, slot * WIDTH))
            if size == WIDTH:
                store(positions, slot * len(queries) + start, load(integers, 0))
                store(costs, slot * len(queries) + start, cost)
            else:
                store(best_costs, slot * WIDTH, cost)
                for lane in range(size):
                    positions[slot, start + lane] = integers[0, lane]
                    costs[slot, start + lane] = best_costs[slot * WIDTH + lane]
        # Threads may overwrite each other here, but only with the cost of another real match.
        for lane in range(size if len(bounds) else 0):
            if costs[0, start + lane] < bounds[integers[3, lane]]:
                bounds[integers[3, lane]] = costs[0, start + lane]
        start += size
