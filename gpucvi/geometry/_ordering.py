"""The kernel of the OPTICS ordering, which `reachability` describes."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, absolute, item, least, load, maximum, splat, store
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array


@kernel
def _rise(costs: Array, keys: Array, slots: Array, slot: int, cost: float, key: int) -> None:
    """Put an entry at or above `slot` of a 4-ary heap ordered by (cost, key).

    A key holds a row above a position, and `slots` tracks where each position's entry is.
    """
    while slot:
        up = (slot - 1) >> 2
        if item(costs, up) < cost or (item(costs, up) == cost and item(keys, up) < key):
            break
        costs[slot], keys[slot] = item(costs, up), item(keys, up)
        if len(slots):
            slots[item(keys, up) & NO_ROW] = slot
        slot = up
    costs[slot], keys[slot] = cost, key
    if len(slots):
        slots[key & NO_ROW] = slot


@kernel
def _pop(costs: Array, keys: Array, slots: Array, size: int) -> int:
    """Remove the first entry of a heap that is left with `size`, and return its position."""
    position, slot = keys[0] & NO_ROW, 0
    while 4 * slot + 1 < size:
        child = 4 * slot + 1
        cost, key = item(costs, child), item(keys, child)
        for other in range(child + 1, min(child + 4, size)):
            if item(costs, other) < cost or (
                item(costs, other) == cost and item(keys, other) < key
            ):
                child, cost, key = other, item(costs, other), item(keys, other)
        costs[slot], keys[slot] = cost, key
        if len(slots):
            slots[key & NO_ROW] = slot
        slot = child
    _rise(costs, keys, slots, slot, costs[size], keys[size])
    return position


@kernel
def _search(
    points: Array,
    lower: Array,
    upper: Array,
    manhattan: bool,
    stack: Array,
    keys: Array,
    least_keys: Array,
    cores: Array,
    p: int,
    core: float,
    bound: float,
) -> tuple[int, float]:
    """Return the point that comes first by (cost, key), and its cost, if that is at most `bound`.

    Otherwise return -1 and a lower bound on the cost. A point costs the largest of its distance to
    p, `core`, and its entry in any `cores`. One whose key is NO_ROW is left out.
    """
    n, d = points.shape
    n_leaves = len(least_keys) // 2
    best, best_cost, best_key, beyond = -1, bound, NO_ROW, np.inf

    def appraise(node: int) -> float:
        gap = 0.0
        for c in range(d):
            x = np.float64(item(points, p * d + c))
            side = max(item(lower, node * d + c) - x, x - item(upper, node * d + c), 0.0)
            gap += side if manhattan else side * side
        return max(gap, core) if item(least_keys, node) != NO_ROW else np.inf

    stack[0, 0], stack[0, 1], depth = 1, core, 1
    while depth:
        depth -= 1
        node, cost = int(stack[depth, 0]), stack[depth, 1]
        if cost > best_cost or (cost == best_cost and item(least_keys, node) >= best_key):
            beyond = min(beyond, cost)
        elif node < n_leaves:
            left, right = appraise(2 * node), appraise(2 * node + 1)
            side = right < left or (
                right == left and item(least_keys, 2 * node + 1) < item(least_keys, 2 * node)
            )
            stack[depth, 0], stack[depth, 1] = 2 * node + 1 - side, max(left, right)
            stack[depth + 1, 0], stack[depth + 1, 1] = 2 * node + side, min(left, right)
            depth += 2
        else:
            first = (node - n_leaves) * LEAF_SIZE
            for q in range(first, min(first + LEAF_SIZE, n)):
                if item(keys, q) != NO_ROW:
                    cost = 0.0
                    for c in range(d):
                        gap = np.float64(item(points, p * d + c)) - item(points, q * d + c)
                        cost += abs(gap) if manhattan else gap * gap
                    cost = max(cost, item(cores, q) if len(cores) else core)
                    beyond = min(beyond, cost)
                    if cost < best_cost or (cost == best_cost and item(keys, q) < best_key):
                        best, best_cost, best_key = q, cost, item(keys, q)
    return best, best_cost if best >= 0 else beyond


@kernel
def order_points(
    points: Array,
    rows: Array,
    positions: Array,
    lower: Array,
    upper: Array,
    first_rows: Array,
    manhattan: bool,
    precomputed: bool,
    neighbors: Array,
    distances: Array,
    cores: Array,
    limit: float,
    taken: Array,
    reaches: Array,
    sources: Array,
) -> None:
    """Fill `taken` with the position of each step, and `reaches` and `sources` by position.

    With `first_rows`, which is kept to each node's lowest waiting row, a parked point searches the
    tree for its next offer. Far outliers would send every parked point on search after search, so
    once the searches outnumber the waiting points, each of those finds its own best offer instead.
    Without `first_rows`, parked points make all their offers, one in each vector lane.
    """
    n, d = points.shape
    n_leaves, k = len(first_rows) // 2, len(neighbors)
    steps, slots = np.full(n, NO_ROW, np.int32), np.empty(n, np.int32)
    waiting_rows, first_steps = rows.copy(), np.full(2 * n_leaves, NO_ROW, np.int32)
    costs, keys = np.empty(n), np.empty(n, np.int64)  # the heap of points with an offer
    parked_costs, parked_keys, untracked = np.empty(n), np.empty(n, np.int64), slots[:0]
    sizes = np.zeros(2, np.int64)  # of the two heaps
    stack, batch = np.empty((64, 2)), np.empty(WIDTH, np.int64)
    columns, lanes = np.empty((d, WIDTH)), np.empty((2, WIDTH))
    waiting, n_waiting, next_row = np.arange(n), n, 0
    tree, n_searches = (points, lower, upper, manhattan, stack), 0

    def offer(p: int, q: int, cost: float) -> None:
        if cost <= limit and cost < item(reaches, q):
            slot = item(slots, q) if item(sources, q) >= 0 else sizes[0]
            sizes[0] += item(sources, q) < 0
            reaches[q], sources[q] = cost, item(steps, p)
            _rise(costs, keys, slots, slot, cost, np.int64(item(rows, q)) << 32 | q)
        elif cost == item(reaches, q):
            sources[q] = min(item(sources, q), item(steps, p))

    def park(p: int, cost: float, row: int) -> None:
        if cost <= limit:
            _rise(parked_costs, parked_keys, untracked, sizes[1], cost, np.int64(row) << 32 | p)
            sizes[1] += 1

    def drop_taken(listed: int) -> int:
        count = 0
        for i in range(listed):
            waiting[np.uint64(count)] = q = item(waiting, i)
            count += item(steps, q) == NO_ROW
        return count

    def is_due() -> bool:
        """Tell whether the first parked point could match or beat the best offer."""
        if sizes[1] == 0 or sizes[0] == 0:
            return sizes[1] > 0
        if parked_costs[0] == costs[0]:
            return parked_keys[0] >> 32 <= keys[0] >> 32
        return parked_costs[0] < costs[0]

    for step in range(n):
        while n_leaves and is_due():
            if n_searches > n - step:
                n_waiting, n_searches, sizes[1] = drop_taken(n_waiting), 0, 0
                for i in range(n_waiting):
                    q = item(waiting, i)
                    bound = min(item(reaches, q), limit)
                    p, cost = _search(*tree, steps, first_steps, cores, q, np.float64(0), bound)
                    if p >= 0:
                        offer(p, q, cost)
                break
            sizes[1], n_searches = sizes[1] - 1, n_searches + 1
            p = _pop(parked_costs, parked_keys, untracked, sizes[1])
            # Looking well past the best offer keeps the point from being due again soon.
            bound = min(4 * costs[0], limit) if sizes[0] else limit
            q, cost = _search(*tree, waiting_rows, first_rows, cores[:0], p, cores[p], bound)
            if q >= 0:
                offer(p, q, cost)
            park(p, cost, rows[q] + 1 if q >= 0 else 0)

        while is_due():
            for lane in range(WIDTH):  # spare lanes repeat the last point
                if sizes[1]:
                    sizes[1] -= 1
                    batch[lane] = _pop(parked_costs, parked_keys, untracked, sizes[1])
                else:
                    batch[lane] = batch[lane - 1]
                lanes[0, lane] = cores[batch[lane]]
                for c in range(0 if precomputed else d):
                    columns[c, lane] = points[batch[lane], c]
            n_waiting = drop_taken(n_waiting)
            for i in range(n_waiting):
                q, offers = item(waiting, i), splat(0.0)
                if precomputed:
                    for lane in range(WIDTH):
                        lanes[1, lane] = points[batch[lane], q]
                    offers = load(lanes, WIDTH)
                for c in range(0 if precomputed else d):
                    side = load(columns, c * WIDTH) - item(points, q * d + c)
                    offers += absolute(side) if manhattan else side * side
                offers = maximum(offers, load(lanes, 0))
                cheapest = least(offers)
                if cheapest <= min(item(reaches, q), limit):
                    store(lanes, WIDTH, offers)
                    for lane in range(WIDTH):
                        if lanes[1, lane] == cheapest:
                            offer(batch[lane], q, cheapest)

        if sizes[0]:
            sizes[0] -= 1
            p = _pop(costs, keys, slots, sizes[0])
        else:
            while steps[positions[next_row]] != NO_ROW:
                next_row += 1
            p = positions[next_row]
        steps[p], waiting_rows[p], taken[step] = step, NO_ROW, p

        node = n_leaves + p // LEAF_SIZE if n_leaves else 0
        while node and first_steps[node] == NO_ROW:
            first_steps[node], node = step, node >> 1
        if n_leaves and rows[p] == first_rows[n_leaves + p // LEAF_SIZE]:
            node, first, row = n_leaves + p // LEAF_SIZE, p - p % LEAF_SIZE, NO_ROW
            for q in range(first, min(first + LEAF_SIZE, n)):
                row = min(row, item(waiting_rows, q))
            while node and first_rows[node] != row:
                first_rows[node] = row
                node, row = node >> 1, min(row, first_rows[node ^ 1])

        # A copy of a point already taken has nothing new to offer.
        if precomputed or distances[0, p] > 0 or steps[neighbors[0, p]] == NO_ROW:
            for slot in range(k):
                q = neighbors[slot, p]
                if q >= 0 and item(steps, q) == NO_ROW:
                    offer(p, q, max(distances[slot, p], cores[p]))
            park(p, max(distances[k - 1, p], cores[p]), 0)
