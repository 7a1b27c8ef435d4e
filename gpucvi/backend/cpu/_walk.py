"""The tree search.

The queries of one leaf walk the tree together, one in each vector lane. At a leaf its points take
the lanes, and only the queries that it may serve are measured against them.
"""

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    LANE_NUMBERS,
    WIDTH,
    absolute,
    before,
    bits,
    borrow,
    convert,
    count_bits,
    gather_columns,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    room,
    splat,
    store,
    view,
    where,
)
from gpucvi.backend.cpu._matches import (
    SHORT,
    cheaper,
    keep_cheapest,
    list_room,
    offer,
    sort_matches,
)
from gpucvi.backend.tile_types import FAR, NO_KEY
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array

_LEVELS = 32
_GROUP, _COMPONENT, _ROW = range(0, 3 * WIDTH, WIDTH)  # where a lane's integers lie
_RANK, _WEIGHT = range(0, 2 * WIDTH, WIDTH)  # and its reals


@inline
def _price(distance: Array, own: Array, other: Array, additive: bool) -> Array:
    return distance + (own + other) if additive else maximum(maximum(own, other), distance)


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
    k: int,
    positions: Array,
    costs: Array,
) -> None:
    """Fill columns start to stop of `positions` and `costs`, as `trees.search` describes.

    If those have one row, it gets the k-th match alone. `rows` and the arrays of the rule, where
    present, have at least WIDTH entries.
    """
    (n, d), n_leaves, slots = points.shape, len(first_rows) // 2, list_room(k)
    coordinates, columns = room(d * WIDTH, np.float64), room(d * WIDTH, points.dtype)
    own, starts = room(WIDTH, np.int64), room(WIDTH, np.int64)
    integers, reals = room(3 * WIDTH, np.int32), room(2 * WIDTH, np.float64)
    best_costs, best_keys = room(slots * WIDTH, np.int64), room(slots * WIDTH, np.int64)
    sizes, offers = room(WIDTH, np.int64), room(WIDTH, np.int64)
    limits, limit_rows = room(WIDTH, np.float64), room(WIDTH, np.int32)  # of each k-th match
    # A waiting node has a place among the `floors`: the least that it costs each lane.
    nodes, places = room(2 * _LEVELS, np.int64), room(2 * _LEVELS, np.int64)
    floors, height = room(2 * _LEVELS * WIDTH, np.float64), 0
    while 1 << height < n_leaves:
        height += 1

    while start < stop:
        size = 1
        while start + size < stop and queries[start + size] // WIDTH == queries[start] // WIDTH:
            size += 1
        for lane in range(WIDTH):  # spare lanes repeat the last query, and accept nothing
            own[lane] = q = item(queries, start + min(lane, size - 1))
            for c in range(d):
                coordinates[np.uint64(c * WIDTH + lane)] = item(source, q * d + c)
            if len(groups):
                integers[_GROUP + lane] = item(groups, q)
            if len(components):
                integers[_COMPONENT + lane] = item(components, q)
            if len(ranks):
                integers[_ROW + lane], reals[_RANK + lane] = item(rows, q), item(ranks, q)
            if len(weights):
                reals[_WEIGHT + lane] = item(weights, q)
            limit = min(item(bounds, item(components, q)), FAR) if len(bounds) else FAR
            limits[lane], limit_rows[lane], sizes[lane] = limit if lane < size else -1, NO_ROW, k
            for at in range(lane * slots, lane * slots + k, WIDTH):
                store(best_costs, at, view(splat(limit), np.int64))
                store(best_keys, at, NO_KEY)

        # A query of this tree starts in its own leaf, and widens through the siblings above it.
        home = n_leaves + item(own, 0) // LEAF_SIZE if skip_self else 1
        depth = height if skip_self else 0
        for level in range(depth):
            nodes[level], places[level] = (home >> depth - 1 - level) ^ 1, 2 * level
        nodes[depth], places[depth] = home, 2 * depth
        depth, n_fresh, are_empty = depth + 1, depth + 1, True
        while depth:
            # Rounding is monotone, so no point in a box comes out nearer than the box does.
            nearest = other_nearest = 0.0
            for at in range(depth - n_fresh, depth):
                node, cost = item(nodes, at), splat(0.0)
                for c in range(d):
                    x, low = load(coordinates, c * WIDTH), item(lower, node * d + c)
                    side = x - minimum(maximum(x, low), item(upper, node * d + c))
                    cost += absolute(side) if manhattan else side * side
                other_nearest, nearest = nearest, least(cost)
                if len(weights):
                    cost = _price(cost, load(reals, _WEIGHT), item(least_weight, node), additive)
                if len(groups):
                    mine = load(integers, _GROUP)
                    inside = (mine >= item(least_group, node)) & (mine <= item(last_group, node))
                    cost = where(inside, cost, np.inf)
                if len(components) and item(least_component, node) == item(last_component, node):
                    mine = load(integers, _COMPONENT)
                    cost = where(mine == item(least_component, node), np.inf, cost)
                if len(ranks):
                    rank, row = item(least_rank, node), item(first_rows, node)
                    admitted = before(rank, row, load(reals, _RANK), load(integers, _ROW))
                    cost = where(admitted, cost, np.inf)
                store(floors, item(places, at) * WIDTH, cost)
            depth -= 1
            node, place = item(nodes, depth), item(places, depth)
            if n_fresh == 2:  # the nearer child goes first
                other = item(nodes, depth - 1)
                if before(other_nearest, item(first_rows, other), nearest, item(first_rows, node)):
                    node, nodes[depth - 1] = other, node
                    place, places[depth - 1] = item(places, depth - 1), place
            cost, n_fresh = load(floors, place * WIDTH), 0
            served, tied = bits(cost <= load(limits, 0)), bits(cost == load(limits, 0))
            if tied:
                served &= ~tied | bits(load(limit_rows, 0) > item(first_rows, node))
            if not served:
                continue
            if node < n_leaves:
                for child in range(2):
                    nodes[np.uint64(depth + child)] = 2 * node + child
                    places[np.uint64(depth + child)] = (place | 1) + 1 + child
                depth, n_fresh = depth + 2, 2
                continue

            # The last leaf is read from its end, unless there are fewer points than lanes.
            first = max(min((node - n_leaves) * LEAF_SIZE, n - WIDTH), 0)
            present = (1 << min(n, WIDTH)) - (1 << (node - n_leaves) * LEAF_SIZE - first)
            store(starts, 0, minimum(load(LANE_NUMBERS, 0) + first, n - 1) * d)
            gather_columns(borrow(columns), borrow(points), borrow(starts), 0, d)
            while served:
                lane, served = lowest_bit(served), served & (served - 1)
                cost = splat(0.0)
                for c in range(0, d * WIDTH if manhattan else 0, WIDTH):
                    side = convert(load(columns, c), np.float64) - item(coordinates, c + lane)
                    cost += absolute(side)
                for c in range(0, 0 if manhattan else d * WIDTH, WIDTH):
                    side = convert(load(columns, c), np.float64) - item(coordinates, c + lane)
                    cost += side * side
                if len(weights):
                    weight = item(reals, _WEIGHT + lane)
                    cost = _price(cost, load(weights, first), weight, additive)
                hits = bits(cost <= item(limits, lane)) & present
                if not hits:
                    continue
                their_rows = load(rows, first)
                hits &= bits(cost < item(limits, lane)) | bits(their_rows < item(limit_rows, lane))
                if skip_self and node == home:
                    hits &= ~(1 << item(own, lane) - first)
                if len(groups):
                    hits &= bits(load(groups, first) == item(integers, _GROUP + lane))
                if len(components):
                    component = item(integers, _COMPONENT + lane)
                    hits &= bits(load(components, first) != component)
                if len(ranks):
                    rank, row = item(reals, _RANK + lane), item(integers, _ROW + lane)
                    hits &= bits(before(load(ranks, first), their_rows, rank, row))
                if k == 1 and hits & (hits - 1):
                    is_hit = (splat(hits) >> load(LANE_NUMBERS, 0)) & 1 != 0
                    hits &= bits(cost == least(where(is_hit, cost, np.inf)))
                store(offers, 0, view(cost, np.int64))
                at, count, left = lane * slots, item(sizes, lane), hits
                keys = convert(their_rows, np.int64) << 32 | load(LANE_NUMBERS, 0) + first
                while left:
                    hit, left = lowest_bit(left), left & (left - 1)
                    key = np.int64(item(rows, first + hit)) << 32 | first + hit
                    value = item(offers, hit)
                    if are_empty:  # each goes straight to its place, and none waits for another
                        ahead = bits(cheaper(view(cost, np.int64), keys, value, key)) & hits
                        to_slot = np.uint64(at + count_bits(ahead))
                        best_costs[to_slot], best_keys[to_slot] = value, key
                    else:
                        count = offer(
                            borrow(best_costs), borrow(best_keys), at, k, count, value, key
                        )
                sizes[np.uint64(lane)] = count
                limits[np.uint64(lane)] = np.int64(item(best_costs, at + k - 1)).view(np.float64)
                limit_rows[np.uint64(lane)] = item(best_keys, at + k - 1) >> 32
            are_empty = False

        for lane in range(size):
            if k > SHORT:
                keep_cheapest(best_costs, best_keys, lane * slots, k, item(sizes, lane))
                if len(costs) == k:
                    sort_matches(best_costs, best_keys, lane * slots, k)
        for slot in range(len(costs)):
            for lane in range(size):
                at = lane * slots + k - len(costs) + slot
                key, to = item(best_keys, at), (np.uint64(slot), np.uint64(start + lane))
                positions[to] = -1 if key == NO_KEY else key & NO_ROW
                found = np.int64(item(best_costs, at)).view(np.float64)
                costs[to] = np.inf if key == NO_KEY else found
        # Threads may overwrite each other here, but only with the cost of another real match.
        for lane in range(size if len(bounds) else 0):
            if costs[0, start + lane] < item(bounds, item(integers, _COMPONENT + lane)):
                bounds[item(integers, _COMPONENT + lane)] = costs[0, start + lane]
        start += size
