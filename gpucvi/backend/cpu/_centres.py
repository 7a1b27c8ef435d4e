"""The kernels of `centres`, which states how costs and sums are added up."""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    LANE_NUMBERS,
    WIDTH,
    bits,
    convert,
    fit_registers,
    fma,
    item,
    least,
    load,
    load_register,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    register_lanes,
    room,
    splat,
    splat_register,
    sqrt,
    store,
    total,
    totals,
    transpose,
    transpose_four,
    where,
)
from gpucvi.backend.assignment import SEED_BLOCK, WIDE
from gpucvi.backend.cpu._pairs import add_squares
from gpucvi.backend.cpu._top_k import shortfall
from gpucvi.backend.types import Array

BATCH = 4 * WIDTH  # rows measured at a time; it divides SEED_BLOCK
_AHEAD = 2 * WIDTH  # rows that are fetched early


@kernel
def fills_registers(X: Array) -> bool:
    return fit_registers(X)


@inline
def _four_starts(first: int, k: int, d: int) -> Any:
    """Return the offsets of four of k centres; those past the last repeat it."""
    last = k - 1
    return first * d, min(first + 1, last) * d, min(first + 2, last) * d, min(first + 3, last) * d


@inline
def _load_four(values: Array, starts: Any, c: int) -> Any:
    a, b = load(values, starts[0] + c), load(values, starts[1] + c)
    return a, b, load(values, starts[2] + c), load(values, starts[3] + c)


@inline
def _load_registers(values: Array, starts: Any, c: int) -> Any:
    a, b = load_register(values, starts[0] + c), load_register(values, starts[1] + c)
    return a, b, load_register(values, starts[2] + c), load_register(values, starts[3] + c)


@kernel
def _deal(values: Array, row: int, dealt: Array, slot: int, width: int) -> None:
    """Copy a wide row to `width` aligned values: the first register of each vector, and so on."""
    d, step = values.shape[1], register_lanes(values)
    count, spare = width // WIDTH, width - d
    for lane in range(0, WIDTH, step):
        at = slot + lane * count
        for vector in range(d // WIDTH):
            store(dealt, at + vector * step, load_register(values, row * d + vector * WIDTH + lane))
        if spare:  # the last vector overlaps the one before it
            last = at + (count - 1) * step
            store(dealt, last, load_register(values, (row + 1) * d - WIDTH + lane))
            for repeated in range(min(spare - lane, step)):
                dealt[np.uint64(last + repeated)] = 0


@kernel
def _workspace(centres: Array) -> Array:
    """Return the room that `_measure` needs; if wide, for four rows, the centres and their sums."""
    k, d = centres.shape
    width = -(-d // WIDTH) * WIDTH
    size = (4 + k) * width + (k + 3) * 4 * WIDTH if d >= WIDE else 2 * WIDE * WIDTH
    dealt = room(size, centres.dtype)
    for j in range(k if d >= WIDE else 0):
        _deal(centres, j, dealt, (4 + j) * width, width)
    return dealt


@kernel
def _measure_wide(X: Array, rows: Array, size: int, k: int, dealt: Array, out: Array) -> None:
    """Do as `_measure` with columns in the lanes, for four rows and two centres at a time."""
    d, step, zero = X.shape[1], register_lanes(X), splat_register(X.dtype.type(0))
    width, found = -(-d // WIDTH) * WIDTH, np.empty(WIDTH, X.dtype)
    count, first_sum = width // WIDTH, (4 + k) * width
    starts, apart = (0, width, 2 * width, 3 * width), (0, WIDTH, 2 * WIDTH, 3 * WIDTH)
    for i in range(0, size, 4):
        for row in range(4):
            _deal(X, item(rows, i + row), dealt, row * width, width)
        turn = 0
        for lane in range(0, WIDTH, step):
            for j in range(0, k, 2):
                one, other = (4 + j) * width, (4 + min(j + 1, k - 1)) * width
                left = right = zero, zero, zero, zero
                ahead, turn = item(rows, i + 4 + min(turn, 3)) * d, turn + 1  # a row to come
                for vector in range(count):
                    prefetch(X, ahead + vector * WIDTH)
                    c = lane * count + vector * step
                    x = _load_registers(dealt, starts, c)
                    left = add_squares(left, load_register(dealt, one + c), x)
                    right = add_squares(right, load_register(dealt, other + c), x)
                for row in range(4):
                    store(dealt, first_sum + (4 * j + row) * WIDTH + lane, left[row])
                    store(dealt, first_sum + (4 * j + 4 + row) * WIDTH + lane, right[row])
        for j in range(k):
            store(found, 0, totals(_load_four(dealt, apart, first_sum + 4 * j * WIDTH)))
            for row in range(4):
                out[np.uint64(j), np.uint64(i + row)] = item(found, row)


@kernel
def _measure(X: Array, rows: Array, size: int, centres: Array, columns: Array, out: Array) -> None:
    """Fill out[j, i] for centre j and the ascending rows[i], i < size. One row is in each lane."""
    (k, d), zero = centres.shape, splat_register(X.dtype.type(0))
    # Where most rows are measured, those after the last are a good guess at the next batch.
    is_dense = size > 0 and item(rows, size - 1) - item(rows, 0) < 2 * size
    for i in range(size, len(rows) if size else 0):
        rows[i] = min(item(rows, size - 1) + is_dense * (i - size), len(X) - 1)
    if d >= WIDE:
        _measure_wide(X, rows, size, k, columns, out)
        return
    for first in range(0, size, 2 * WIDTH):
        for part in range(2):
            at, starts = part * WIDE * WIDTH, load(rows, first + part * WIDTH) * d
            if d >= WIDTH:
                for counted in range(0, d, WIDTH):
                    c = min(counted, d - WIDTH)
                    transpose(columns, at + c * WIDTH, X, starts, c)
                    for lane in range(WIDTH):
                        prefetch(X, item(rows, first + part * WIDTH + lane + _AHEAD) * d + counted)
            # Rows of few columns are read past their ends, unless that would leave the array.
            elif d >= 4 or item(rows, first + part * WIDTH + WIDTH - 1) * d + 4 <= X.size:
                for counted in range(0, d, 4):
                    c = max(min(counted, d - 4), 0)
                    transpose_four(columns, at + c * WIDTH, X, starts, c)
                for lane in range(WIDTH if d >= WIDTH // 2 else 0):
                    prefetch(X, item(rows, first + part * WIDTH + lane + _AHEAD) * d)
            else:
                for lane in range(WIDTH):
                    offset = item(rows, first + part * WIDTH + lane) * d
                    for c in range(d):
                        columns[np.uint64(at + c * WIDTH + lane)] = item(X, offset + c)
        # It takes eight registers of sums to hide the latency of each.
        for lane in range(0, WIDTH, register_lanes(X)):
            for j in range(0, k, 4):
                a, b, e, f = _four_starts(j, k, d)
                left = right = zero, zero, zero, zero
                for c in range(d):
                    some = item(centres, a + c), item(centres, b + c)
                    others = some[0], some[1], item(centres, e + c), item(centres, f + c)
                    left = add_squares(left, load_register(columns, c * WIDTH + lane), others)
                    x = load_register(columns, (WIDE + c) * WIDTH + lane)
                    right = add_squares(right, x, others)
                for i in range(4):
                    store(out, min(j + i, k - 1) * BATCH + first + lane, left[i])
                    store(out, min(j + i, k - 1) * BATCH + first + lane + WIDTH, right[i])


@inline
def _cost(X: Array, row: int, centres: Array, j: int) -> Any:
    """Do as `_measure` for one pair."""
    d, zero = X.shape[1], splat(X.dtype.type(0))
    lanes = zero
    if d < WIDE:
        for c in range(d):
            side = splat(item(X, row * d + c) - item(centres, j * d + c))
            lanes = fma(side, side, lanes)
        return least(lanes)
    for counted in range(0, d, WIDTH):
        c = min(counted, d - WIDTH)
        side = load(X, row * d + c) - load(centres, j * d + c)
        if c < counted:
            side = where(load(LANE_NUMBERS, 0) >= counted - c, side, zero)
        lanes = fma(side, side, lanes)
    return total(lanes)


@kernel
def own_costs(start: int, stop: int, X: Array, centres: Array, labels: Array, costs: Array) -> None:
    for row in range(start, stop):
        costs[row] = _cost(X, row, centres, item(labels, row))


@kernel
def settle(
    X: Array,
    centres: Array,
    vanishing: float,
    least_lead: float,
    rows: Array,
    values: Array,
    unit: float,
    error: float,
    offsets: Array,
    row_lengths: Array,
    lengths: Array,
    labels: Array,
    margins: Array,
    travel: Array,
    slack: float,
) -> None:
    """Update an `Assignment` from a `Tile` of bounds from some rows to all centres.

    A row is left as it was if it has a tie, unless `least_lead` gives it a margin.
    `vanishing` is what a cost can lose to underflow.
    """
    (k, d), width, never = centres.shape, values.shape[1], np.float32(np.inf)
    listed = np.empty(width, np.int64)
    most = k if d >= WIDE else 2 + k // 16  # narrow pairs are slow one at a time
    for i in range(len(rows)):
        for j in range(k, width):
            values[i, j] = never
        lows, seconds, places = splat(never), splat(never), splat(np.int32(0))
        for first in range(0, width, WIDTH):
            some = load(values, i * width + first)
            places = where(some < lows, first, places)
            lows, seconds = minimum(lows, some), minimum(seconds, maximum(lows, some))
        low = least(lows)
        lane = lowest_bit(bits(lows == low))
        winner = least(where(load(LANE_NUMBERS, 0) == lane, places, k)) + lane
        other = least(where(load(LANE_NUMBERS, 0) == lane, seconds, lows))

        a, b = row_lengths[i], lengths[winner]
        ceiling = offsets[i] + low + shortfall(error, a, b)
        # No centre beyond this can beat the winner so far, however both costs round.
        limit = np.float32(ceiling * (1 + 8 * slack) + 2 * vanishing / unit - offsets[i])
        near, far = ceiling * unit + vanishing, np.inf
        if not limit < never:
            continue
        if other <= limit:
            count, others, near = 0, splat(never), np.inf
            for first in range(0, width, WIDTH):
                some = load(values, i * width + first)
                others = minimum(others, where(some <= limit, never, some))
                waiting = bits(some <= limit)
                while waiting:
                    listed[np.uint64(count)] = first + lowest_bit(waiting)
                    waiting, count = waiting & (waiting - 1), count + 1
            if count > most:
                continue
            for j in listed[:count]:
                cost = _cost(X, rows[i], centres, j)
                winner = j if cost < near else winner
                near, far = min(near, cost), min(far, max(near, cost))
            other = least(others)
        far = min(far, max((offsets[i] + other) * unit - vanishing, 0.0))
        lead = max(np.sqrt(far) * (1 - slack) - np.sqrt(near) * (1 + slack), least_lead)
        if lead > 0:
            labels[rows[i]], margins[rows[i]] = winner, lead + travel[winner]


@kernel
def try_seeds(
    start: int,
    stop: int,
    X: Array,
    weights: Array,
    centres: Array,
    closest: Array,
    capped: Array,
    sums: Array,
) -> None:
    n, k = len(X), len(centres)
    rows, columns = np.empty(BATCH + _AHEAD, np.int64), _workspace(centres)
    out = room(k * BATCH, X.dtype).reshape(k, BATCH)
    for first in range(start, stop, BATCH):
        size = min(BATCH, stop - first)
        for i in range(size):
            rows[i] = first + i
        _measure(X, rows, size, centres, columns, out)
        whole = size - size % WIDTH
        for j in range(k):
            lanes = splat(0.0)
            for i in range(0, whole, WIDTH):
                costs = load(out, j * BATCH + i)
                if len(closest):
                    costs = minimum(costs, load(closest, first + i))
                store(capped, j * n + first + i, costs)
                wide = convert(costs, np.float64)
                lanes += wide * load(weights, first + i) if len(weights) else wide
            added = total(lanes)
            for i in range(whole, size):
                cost = min(out[j, i], closest[first + i]) if len(closest) else out[j, i]
                capped[j, first + i] = cost
                added += cost * (weights[first + i] if len(weights) else 1.0)
            sums[j, first // SEED_BLOCK] += added


@inline
def _add(
    X: Array, row: int, weight: float, origins: Array, label: int, part: Array, at: int
) -> None:
    """Add a row to its cluster's sums, in the block that starts at offset `at`."""
    d = X.shape[1]
    at += label * (d + 2)
    for c in range(d):
        part[np.uint64(at + c)] += weight * (item(X, row * d + c) - item(origins, label * d + c))
    part[at + d] += weight
    part[at + d + 1] += (weight > 0) - (weight < 0)


@kernel
def sums(
    start: int,
    stop: int,
    X: Array,
    weights: Array,
    before: Array,
    labels: Array,
    origins: Array,
    parts: Array,
    block: int,
) -> None:
    k, d = origins.shape
    for first in range(start, stop, block):
        at = first // block * k * (d + 2)
        for row in range(first, min(first + block, stop)):
            old, new = item(before, row) if len(before) else -1, item(labels, row)
            if new >= 0 and new != old:
                weight = item(weights, row) if len(weights) else 1.0
                if old >= 0:
                    _add(X, row, -weight, origins, old, parts, at)
                _add(X, row, weight, origins, new, parts, at)


@kernel
def assign(
    start: int,
    stop: int,
    X: Array,
    weights: Array,
    rounded: Array,
    centres: Array,
    travel: Array,
    slack: float,
    labels: Array,
    values: Array,
    parts: Array,
    block: int,
) -> None:
    """Find nearest centres. With `travel`, `values` holds the margins; without, it is not used.

    `parts`, unless empty, gets the change in each block's sums.
    """
    k, d = centres.shape
    rows, columns = np.empty(BATCH + _AHEAD, np.int64), _workspace(rounded)
    out, found = room(k * BATCH, X.dtype).reshape(k, BATCH), np.empty((2, WIDTH))
    tracked = len(travel) > 0
    while start < stop:
        size = 0
        while start < stop and size < BATCH:
            rows[np.uint64(size)] = start
            size += not tracked or item(values, start) <= item(travel, max(item(labels, start), 0))
            start += 1
        _measure(X, rows, size, rounded, columns, out)
        for first in range(0, size, WIDTH):
            best, second = load(out, first), splat(X.dtype.type(np.inf))
            winner = splat(np.int32(0))
            for j in range(1, k):
                cost = load(out, j * BATCH + first)
                winner = where(cost < best, j, winner)
                best, second = minimum(best, cost), minimum(second, maximum(best, cost))
            if not tracked and first + WIDTH <= size:
                store(labels, item(rows, first), winner)
                continue
            near, far = convert(best, np.float64), convert(second, np.float64)
            store(found, 0, convert(winner, np.float64))
            store(found, WIDTH, sqrt(far) * (1 - slack) - sqrt(near) * (1 + slack))
            for lane in range(min(WIDTH, size - first)):
                row, new = item(rows, first + lane), int(item(found, lane))
                old, labels[row] = item(labels, row), new
                if tracked:
                    values[row] = item(found, WIDTH + lane) + item(travel, new)
                if len(parts) and new != old:
                    weight = item(weights, row) if len(weights) else 1.0
                    at = row // block * k * (d + 2)
                    if old >= 0:
                        _add(X, row, -weight, centres, old, parts, at)
                    _add(X, row, weight, centres, new, parts, at)
