"""Kernels that turn tiles of distance bounds into exact answers.

The sum that defines a distance is slow, because each addition waits for the last. So a pair meets
three tests: the tile's bounds; where those are loose, a float64 sum in vector order; and only
then the defining sum, with a pair in each lane.
"""

import math
from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    LANE_NUMBERS,
    WIDTH,
    before,
    bits,
    borrow,
    convert,
    count_bits,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    room,
    splat,
    store,
    total,
    transpose,
    view,
    where,
)
from gpucvi.backend.cpu._matches import (
    SHORT,
    keep_cheapest,
    kth_least,
    list_room,
    offer,
    sort_matches,
)
from gpucvi.backend.tile_types import NO_KEY, UNDERFLOW
from gpucvi.backend.types import NO_ROW, Array

_LOOSE = 1.02  # bounds further apart than this ratio are worth narrowing


@inline
def shortfall(error: float, a: float, b: Any) -> Any:
    """Return how far a tile's bound may fall short, for a query and a point of these lengths."""
    return 2 * error * (b + error * a) * (2 * a + b) + 8 * UNDERFLOW


@kernel
def _rough(coordinates: Array, q: int, points: Array, r: int) -> float:
    """Return a reduced distance that differs from the defined one only by the order of its sum."""
    d = points.shape[1]
    sums, rest = splat(0.0), 0.0
    for c in range(0, d - WIDTH + 1, WIDTH):
        sides = load(coordinates, q * d + c) - convert(load(points, r * d + c), np.float64)
        sums += sides * sides
    for c in range(d - d % WIDTH, d):
        side = item(coordinates, q * d + c) - item(points, r * d + c)
        rest += side * side
    return total(sums) + rest


@kernel
def _measure(
    coordinates: Array,
    q: int,
    points: Array,
    listed: Array,
    start: int,
    stop: int,
    columns: Array,
    distances: Array,
) -> None:
    """Write the reduced distances from query q to the positions `listed[start:stop]`, one a lane.

    `listed` is int64; it and `distances` have WIDTH to spare. `columns` is room for a square.
    """
    d = points.shape[1]
    for j in range(start, stop, WIDTH):
        starts = where(load(LANE_NUMBERS, 0) < stop - j, load(listed, j), item(listed, j)) * d
        sums = splat(0.0)
        for counted in range(0, d, WIDTH):
            c = max(min(counted, d - WIDTH), 0)  # the last square overlaps the one before it
            if d >= WIDTH:
                transpose(columns, 0, points, starts, c)
            else:
                for lane in range(WIDTH):
                    r = item(listed, min(j + lane, stop - 1))
                    for at in range(d):
                        columns[np.uint64(at * WIDTH + lane)] = item(points, r * d + at)
            for at in range(counted - c, min(d, WIDTH)):
                x = np.float64(item(coordinates, q * d + c + at))
                sides = x - convert(load(columns, at * WIDTH), np.float64)
                sums += sides * sides
        store(distances, j, sums)


@kernel
def measure(coordinates: Array, points: Array, positions: Array, distances: Array) -> None:
    """Fill `distances` as `tiles.measure` describes."""
    count, columns = positions.shape[1], room(WIDTH * WIDTH, points.dtype)
    listed, found = np.empty(count + WIDTH, np.int64), np.empty(count + WIDTH)
    for q in range(len(positions)):
        for j in range(count):
            listed[j] = positions[q, j]
        _measure(coordinates, q, points, listed, np.int64(0), count, columns, found)
        for j in range(count):
            distances[q, j] = found[j]


@inline
def _insert(costs: Array, keys: Array, slot: int, cost: float, key: int) -> None:
    """Put a match into the sorted list that ends at `slot`, if it beats the one there."""
    if before(cost, key, item(costs, slot), item(keys, slot)):
        while slot and before(cost, key, item(costs, slot - 1), item(keys, slot - 1)):
            costs[slot], keys[slot] = item(costs, slot - 1), item(keys, slot - 1)
            slot -= 1
        costs[slot], keys[slot] = cost, key


@kernel
def rank(
    queries: Array,
    lists: Array,
    unit: float,
    numbers: Array,
    points: Array,
    costs: Array,
    keys: Array,
) -> None:
    """Fill each query's row of matches from its shortlist, while that may improve them.

    `numbers` gives the position of each row.
    """
    slots, k, columns = lists.shape[1], costs.shape[1], room(WIDTH * WIDTH, points.dtype)
    listed, distances = np.empty(slots, np.int64), np.empty(slots)
    best_costs, best_keys = np.empty(k), np.empty(k, np.int64)
    for i in range(len(queries)):
        q = item(queries, i)
        best_costs[:], best_keys[:] = np.inf, NO_KEY
        for first in range(0, slots, WIDTH):
            floors = view(load(lists, q * slots + first) & ~NO_ROW, np.float64) * unit
            if least(floors) > item(best_costs, k - 1):
                break
            for j in range(first, first + WIDTH):
                listed[j] = item(numbers, item(lists, q * slots + j) & NO_ROW)
            _measure(points, q, points, listed, first, first + WIDTH, columns, distances)
            for j in range(first, first + WIDTH):
                key = (item(lists, q * slots + j) & NO_ROW) << 32 | item(listed, j)
                _insert(best_costs, best_keys, min(j, k - 1), item(distances, j), key)
        for slot in range(k):
            costs[i, slot], keys[i, slot] = best_costs[slot], best_keys[slot]


@kernel
def kth_costs(
    first: int,
    lows: Array,
    floors: Array,
    own: Array,
    lengths: Array,
    k: int,
    points: Array,
    costs: Array,
) -> None:
    """Fill `costs` with the k-th least distance, from 0, of each point from `first` on.

    `lows` bounds their distances to all points, as a tile of error 1 with these lengths does, and
    `floors` holds the k-th of each row. Only the points whose bounds span the answer are measured.
    """
    n, columns = len(points), room(WIDTH * WIDTH, points.dtype)
    listed, distances = np.empty(n + WIDTH, np.int64), np.empty(n + WIDTH)
    for i in range(len(lows)):
        floor, ceiling, n_nearer, count = floors[i], 0.0, 0, np.int64(0)
        for j in range(n):
            high = lows[i, j] + shortfall(1.0, own[i], lengths[j])
            distances[j], n_nearer = high, n_nearer + (high < floor)
            ceiling = max(ceiling, high if lows[i, j] <= floor else 0.0)
        for j in range(n):
            listed[np.uint64(count)] = j
            count += (lows[i, j] <= ceiling) & (distances[j] >= floor)
        _measure(points, first + i, points, listed, np.int64(0), count, columns, distances)
        kth = kth_least(distances.view(np.int64), np.int64(0), count, k + 1 - n_nearer)
        costs[first + i] = np.int64(kth).view(np.float64)


@kernel
def update_top_k(
    coordinates: Array,
    positions: Array,
    costs: Array,
    keys: Array,
    members: Array,
    start: int,
    stop: int,
    values: Array,
    unit: float,
    error: float,
    offsets: Array,
    query_lengths: Array,
    lengths: Array,
    points: Array,
    rows: Array,
    groups: Array,
    components: Array,
    ranks: Array,
    weights: Array,
    additive: bool,
) -> None:
    """Merge a tile into the block's matches, as `tiles.update_top_k` describes."""
    k, width = len(costs), values.shape[1]
    reorder = points.shape[1] * 2.0**-50  # the relative effect of a sum's order, at most
    best_bits, best_keys = room(list_room(k), np.int64), room(list_room(k), np.int64)
    best_costs = best_bits.view(np.float64)
    listed, floors = np.empty(width + WIDTH, np.int64), np.empty(width + WIDTH)
    lanes, columns = np.empty(WIDTH), room(WIDTH * WIDTH, points.dtype)

    def price(distance: float, own: float, r: int) -> float:
        if len(weights) == 0:
            return distance
        other = item(weights, r)
        return distance + (own + other) if additive else max(distance, own, other)

    def enter(size: int, cost: float, key: int) -> int:
        as_bits = np.float64(cost + 0.0).view(np.int64)  # a matrix may hold -0.0
        return offer(borrow(best_bits), borrow(best_keys), np.int64(0), k, size, as_bits, key)

    for i in range(len(members)):
        q = item(members, i)
        me = item(positions, q)
        own = item(weights, me) if len(weights) else 0.0
        limit, last_key = costs[k - 1, q], keys[k - 1, q]
        offset = item(offsets, i) if len(offsets) else -error
        reach, count, size = limit / unit - offset, 0, k

        # List the points that may be matches. Their upper bounds stand in for their costs.
        # A query's nearest points lie around its own position, so starting there rules most out.
        opening = max(me - start - WIDTH, 0) & -WIDTH if me < stop else 0
        for step in range(opening, opening + width, WIDTH):
            j = step if step < width else step - width
            # Rounding is monotone: a value within reach is also within the rounded reach.
            if not bits(load(values, i * width + j) <= reach):
                continue
            first = start + j
            lows = convert(load(values, i * width + j), np.float64) + offset
            lows = maximum(lows * unit, 0.0)
            store(lanes, 0, lows)
            if len(weights):
                others = load(weights, first)
                lows = lows + (own + others) if additive else maximum(maximum(others, own), lows)
            their_rows = load(rows, first)
            hits = bits(before(lows, their_rows, limit, last_key >> 32))
            if len(groups):
                hits &= bits(load(groups, first) == item(groups, me))
            if len(components):
                hits &= bits(load(components, first) != item(components, me))
            if len(ranks):
                hits &= bits(
                    before(load(ranks, first), their_rows, item(ranks, me), item(rows, me))
                )
            hits &= (1 << min(stop - first, WIDTH)) - 1
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                r = first + lane
                low = high = item(lanes, lane)
                key = np.int64(item(rows, r)) << 32 | r
                if r == me or not before(price(low, own, r), key, limit, last_key):
                    continue
                if len(offsets):
                    high += unit * shortfall(error, item(query_lengths, i), item(lengths, j + lane))
                    if high > min(_LOOSE * low, limit):
                        middle = _rough(coordinates, q, points, r)
                        low, high = middle - middle * reorder, middle + middle * reorder
                else:
                    high = np.float64(item(values, i * width + j + lane))
                if count == 0:
                    for slot in range(k):
                        best_costs[slot], best_keys[slot] = costs[slot, q] + 0.0, keys[slot, q]
                listed[count], floors[count] = r, price(low, own, r)
                count += 1
                size = enter(size, price(high, own, r), key)
                limit, last_key = item(best_costs, k - 1), item(best_keys, k - 1)
                reach = limit / unit - offset
        if count == 0:
            continue

        if k > SHORT:
            keep_cheapest(best_bits, best_keys, np.int64(0), k, size)
            limit, last_key, size = item(best_costs, k - 1), item(best_keys, k - 1), k

        # Measure those that the final limit leaves, and merge them afresh.
        if len(offsets) or error:
            kept = 0
            for j in range(count):
                r = item(listed, j)
                listed[kept] = r
                kept += not before(limit, last_key >> 32, item(floors, j), item(rows, r))
            if len(offsets):
                _measure(coordinates, q, points, listed, np.int64(0), kept, columns, floors)
            else:
                for j in range(kept):
                    r = item(listed, j)
                    floors[j] = min(item(values, i * width + r - start), points[r, me])
            for slot in range(k):
                best_costs[slot], best_keys[slot] = costs[slot, q] + 0.0, keys[slot, q]
            for j in range(kept):
                r = item(listed, j)
                key = np.int64(item(rows, r)) << 32 | r
                size = enter(size, price(item(floors, j), own, r), key)
        if k > SHORT:
            keep_cheapest(best_bits, best_keys, np.int64(0), k, size)
            sort_matches(best_bits, best_keys, np.int64(0), k)
        for slot in range(k):
            costs[slot, q], keys[slot, q] = best_costs[slot], best_keys[slot]


@kernel
def tally(
    coordinates: Array,
    positions: Array,
    members: Array,
    start: int,
    stop: int,
    values: Array,
    unit: float,
    error: float,
    offsets: Array,
    query_lengths: Array,
    lengths: Array,
    points: Array,
    radius: float,
    width: float,
    weights: Array,
    sums: Array,
) -> None:
    """Add a tile to `sums`, as `tiles.tally` describes."""
    reorder = points.shape[1] * 2.0**-50
    listed, distances = np.empty(stop - start + WIDTH, np.int64), np.empty(stop - start + WIDTH)
    columns = room(WIDTH * WIDTH, points.dtype)
    for i in range(len(members)):
        q, row = item(members, i), values[i]
        offset = item(offsets, i) if len(offsets) else -error
        reach, found, count = radius / unit - offset, 0.0, 0
        own = item(positions, q) - start
        for first in range(0, stop - start, WIDTH):
            hits = bits(load(row, first) <= reach) & (1 << min(stop - start - first, WIDTH)) - 1
            if hits and len(offsets) and not (width or len(weights) or 0 <= own - first < WIDTH):
                highs = convert(load(row, first), np.float64)
                highs += shortfall(error, query_lengths[i], load(lengths, first))
                inside = hits & bits(highs < reach)
                found, hits = found + count_bits(inside), hits ^ inside
            while hits:
                j, hits = first + lowest_bit(hits), hits & (hits - 1)
                value = np.float64(item(row, j))
                if value > reach or j == own:
                    continue
                weight = item(weights, start + j) if len(weights) else 1.0
                if len(offsets) == 0:
                    if error and (width or value > radius):
                        value = min(value, points[start + j, item(positions, q)])
                    if value <= radius:
                        found += weight * math.exp(-value * value / width) if width else weight
                elif not width and value + shortfall(error, query_lengths[i], lengths[j]) < reach:
                    found += weight
                else:
                    middle = _rough(coordinates, q, points, start + j)
                    if middle + middle * reorder <= radius:
                        found += weight * math.exp(-middle / width) if width else weight
                    elif middle - middle * reorder <= radius:
                        listed[count] = start + j
                        count += 1
        _measure(coordinates, q, points, listed, np.int64(0), count, columns, distances)
        for j in range(count):
            if distances[j] <= radius:
                weight = item(weights, listed[j]) if len(weights) else 1.0
                found += weight * math.exp(-distances[j] / width) if width else weight
        sums[q] += found
