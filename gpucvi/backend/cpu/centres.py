"""Rows against a few centres: distances, the nearest centre, and sums by cluster.

`X` is a C-contiguous (n, d) matrix, `centres` is (k, d) float64, and `weights` is (n,) float64 or
None. A *cost* is a squared distance, computed in the type of `X` to the centre rounded to that
type, from coordinate differences by fused multiply-add. Columns are added in order. From WIDE
columns they are dealt 16 at a time to 16 sums, which are then added by halves; a short last deal
goes to the last sums. Sums by cluster are float64, and add the rows of each `sum_block` in order,
then the blocks in order.
"""

from typing import Any

import numpy as np

from gpucvi.backend.assignment import SEED_BLOCK, WIDE, Assignment, sum_block
from gpucvi.backend.cpu import _centre_tree
from gpucvi.backend.cpu.jit import inline, kernel
from gpucvi.backend.cpu.lanes import (
    WIDTH,
    convert,
    fma,
    item,
    least,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
    where,
)
from gpucvi.backend.cpu.operands import present
from gpucvi.backend.cpu.threads import run_ranges
from gpucvi.backend.types import Array

_BATCH = 4 * WIDTH  # rows measured at a time; it divides SEED_BLOCK
_LANES = np.arange(WIDTH)
_TASK = 1 << 23  # multiplications that are worth a thread


def distances(X: Array, centres: Array) -> Array:
    """Return the cost of each centre to each row: (k, n), in the type of `X`."""
    return try_seeds(X, None, centres, None)[0]


def try_seeds(
    X: Array, weights: Array | None, centres: Array, closest: Array | None
) -> tuple[Array, Array]:
    """Return `distances`, each capped by its row's `closest`, and their weighted sums.

    The sums are (k, blocks) float64, one for each SEED_BLOCK rows, added in any fixed order.
    """
    n, k = len(X), len(centres)
    capped, sums = np.empty((k, n), X.dtype), np.zeros((k, -(-n // SEED_BLOCK)))
    inputs = X, present(weights, np.float64), centres.astype(X.dtype), present(closest, X.dtype)
    run_ranges(_try_seeds, n, _step(centres, SEED_BLOCK), *inputs, capped, sums)
    return capped, sums


def nearest(X: Array, centres: Array) -> tuple[Array, Array]:
    """Return each row's nearest centre (int32, the first of equals) and its cost (float64)."""
    labels, costs = np.empty(len(X), np.int32), np.empty(len(X))
    if _centre_tree.is_worthwhile(X, centres):
        _centre_tree.assign(X, centres, np.empty(0), 0.0, labels, costs)
        return labels, costs
    inputs = X, np.empty(0), centres.astype(X.dtype), centres, np.empty(0), 0.0
    run_ranges(_assign, len(X), _step(centres, _BATCH), *inputs, labels, costs, np.empty(0), 1)
    return labels, costs


def nearest_costs(X: Array, centres: Array, labels: Array) -> Array:
    """Return the costs of `nearest`, when its `labels` are known."""
    costs, inputs = np.empty(len(X)), (X, centres.astype(X.dtype), labels)
    run_ranges(_own_costs, len(X), _step(centres[:1], _BATCH), *inputs, costs)
    return costs


def sums(X: Array, weights: Array | None, labels: Array, origins: Array) -> Array:
    """Sum each cluster's rows about its own origin; rows labelled -1 (of int32) are left out.

    The result is (k, d + 2): the sums of weight * (row - origin), the sum of the weights, and the
    number of rows that have weight.
    """
    return _change(X, weights, None, labels, origins)


def reassign(X: Array, weights: Array | None, centres: Array, state: Assignment) -> Array:
    """Set `state.labels` to the nearest centres, and return the change in `sums` about `centres`.

    A row that moves is taken from its old cluster, then added to its new one. A row whose margin
    exceeds its cluster's `state.travel` is known to stay, and a backend may skip it.
    """
    bounds = state.travel, state.slack, state.labels, state.margins
    if _centre_tree.is_worthwhile(X, centres):
        before = state.labels.copy()
        _centre_tree.assign(X, centres, *bounds)
        return _change(X, weights, before, state.labels, centres)
    block = sum_block(len(centres))
    parts = np.zeros((-(-len(X) // block), len(centres), X.shape[1] + 2))
    inputs = X, present(weights, np.float64), centres.astype(X.dtype), centres
    run_ranges(_assign, len(X), _step(centres, block), *inputs, *bounds, parts.ravel(), block)
    return parts.sum(axis=0)


def _change(
    X: Array, weights: Array | None, before: Array | None, labels: Array, origins: Array
) -> Array:
    """Return `sums` of `labels`, less those of `before`."""
    block = sum_block(len(origins))
    parts = np.zeros((-(-len(X) // block), len(origins), X.shape[1] + 2))
    inputs = X, present(weights, np.float64), present(before, np.int32), labels, origins
    run_ranges(_sums, len(X), _step(origins[:1], block), *inputs, parts.ravel(), block)
    return parts.sum(axis=0)


def _step(centres: Array, block: int) -> int:
    """Return the rows of one task, a multiple of `block`."""
    k, d = centres.shape
    return block * max(_TASK // (block * (k + 16) * (d + 2)), 1)


@inline
def _add_squares(sums: Any, x: Any, y: Any, centre: Any) -> Any:
    return fma(x - centre, x - centre, sums[0]), fma(y - centre, y - centre, sums[1])


@kernel
def _measure_wide(X: Array, rows: Array, size: int, centres: Array, out: Array) -> None:
    """Do as `_measure` with columns in the lanes, for two rows and four centres at a time."""
    k, d = centres.shape
    zero = splat(X.dtype.type(0))
    fresh = load(_LANES, 0) >= WIDTH - d % WIDTH  # the last load overlaps the one before it
    for j in range(0, k, 4):
        j1, j2, j3 = min(j + 1, k - 1), min(j + 2, k - 1), min(j + 3, k - 1)
        for i in range(0, size, 2):
            one, other = item(rows, i) * d, item(rows, min(i + 1, size - 1)) * d
            sums0 = sums1 = sums2 = sums3 = zero, zero
            for counted in range(0, d, WIDTH):
                c = min(counted, d - WIDTH)
                x, y = load(X, one + c), load(X, other + c)
                c0, c1 = load(centres, j * d + c), load(centres, j1 * d + c)
                c2, c3 = load(centres, j2 * d + c), load(centres, j3 * d + c)
                if c < counted:
                    x, y = where(fresh, x, zero), where(fresh, y, zero)
                    c0, c1 = where(fresh, c0, zero), where(fresh, c1, zero)
                    c2, c3 = where(fresh, c2, zero), where(fresh, c3, zero)
                sums0, sums1 = _add_squares(sums0, x, y, c0), _add_squares(sums1, x, y, c1)
                sums2, sums3 = _add_squares(sums2, x, y, c2), _add_squares(sums3, x, y, c3)
            out[j, i], out[j, i + 1] = total(sums0[0]), total(sums0[1])
            out[j1, i], out[j1, i + 1] = total(sums1[0]), total(sums1[1])
            out[j2, i], out[j2, i + 1] = total(sums2[0]), total(sums2[1])
            out[j3, i], out[j3, i + 1] = total(sums3[0]), total(sums3[1])


@kernel
def _measure(X: Array, rows: Array, size: int, centres: Array, columns: Array, out: Array) -> None:
    """Fill out[j, i] for centre j and rows[i], i < size. One row is in each lane."""
    k, d = centres.shape
    if d >= WIDE:
        _measure_wide(X, rows, size, centres, out)
        return
    for first in range(0, size, WIDTH):
        for lane in range(WIDTH):
            offset = item(rows, min(first + lane, size - 1)) * d
            for c in range(d):
                columns[np.uint64(c * WIDTH + lane)] = item(X, offset + c)
        for j in range(0, k, 4):  # four independent sums hide the latency of each
            j1, j2, j3 = min(j + 1, k - 1), min(j + 2, k - 1), min(j + 3, k - 1)
            sum0 = sum1 = sum2 = sum3 = splat(X.dtype.type(0))
            for c in range(d):
                x = load(columns, c * WIDTH)
                side0, side1 = x - item(centres, j * d + c), x - item(centres, j1 * d + c)
                side2, side3 = x - item(centres, j2 * d + c), x - item(centres, j3 * d + c)
                sum0, sum1 = fma(side0, side0, sum0), fma(side1, side1, sum1)
                sum2, sum3 = fma(side2, side2, sum2), fma(side3, side3, sum3)
            store(out, j * _BATCH + first, sum0)
            store(out, j1 * _BATCH + first, sum1)
            store(out, j2 * _BATCH + first, sum2)
            store(out, j3 * _BATCH + first, sum3)


@kernel
def _own_costs(
    start: int, stop: int, X: Array, centres: Array, labels: Array, costs: Array
) -> None:
    d, zero = X.shape[1], splat(X.dtype.type(0))
    for row in range(start, stop):
        at, lanes = item(labels, row) * d, zero
        if d < WIDE:
            for c in range(d):
                side = splat(item(X, row * d + c) - item(centres, at + c))
                lanes = fma(side, side, lanes)
        else:
            for counted in range(0, d, WIDTH):
                c = min(counted, d - WIDTH)
                side = load(X, row * d + c) - load(centres, at + c)
                if c < counted:
                    side = where(load(_LANES, 0) >= counted - c, side, zero)
                lanes = fma(side, side, lanes)
        costs[row] = least(lanes) if d < WIDE else total(lanes)


@kernel
def _try_seeds(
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
    rows, columns = np.empty(_BATCH, np.int64), np.empty(WIDE * WIDTH, X.dtype)
    out = np.empty((k, _BATCH), X.dtype)
    for first in range(start, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for i in range(size):
            rows[i] = first + i
        _measure(X, rows, size, centres, columns, out)
        whole = size - size % WIDTH
        for j in range(k):
            lanes = splat(0.0)
            for i in range(0, whole, WIDTH):
                costs = load(out, j * _BATCH + i)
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
def _sums(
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
def _assign(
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
    """Find nearest centres. `values` gets the costs or, with `travel`, holds the margins."""
    k, d = centres.shape
    rows, columns = np.empty(_BATCH, np.int64), np.empty(WIDE * WIDTH, X.dtype)
    out, found = np.empty((k, _BATCH), X.dtype), np.empty((2, WIDTH))
    tracked = len(travel) > 0
    while start < stop:
        size = 0
        while start < stop and size < _BATCH:
            rows[np.uint64(size)] = start
            size += not tracked or item(values, start) <= item(travel, max(item(labels, start), 0))
            start += 1
        _measure(X, rows, size, rounded, columns, out)
        for first in range(0, size, WIDTH):
            best, second = load(out, first), splat(X.dtype.type(np.inf))
            winner = splat(np.int32(0))
            for j in range(1, k):
                cost = load(out, j * _BATCH + first)
                winner = where(cost < best, j, winner)
                best, second = minimum(best, cost), minimum(second, maximum(best, cost))
            near, far = convert(best, np.float64), convert(second, np.float64)
            store(found, 0, convert(winner, np.float64))
            store(
                found,
                WIDTH,
                sqrt(far) * (1 - slack) - sqrt(near) * (1 + slack) if tracked else near,
            )
            for lane in range(min(WIDTH, size - first)):
                row, new = item(rows, first + lane), int(item(found, lane))
                old, value = item(labels, row), item(found, WIDTH + lane)
                labels[row], values[row] = new, value + item(travel, new) if tracked else value
                if tracked and new != old:
                    weight = item(weights, row) if len(weights) else 1.0
                    at = row // block * k * (d + 2)
                    if old >= 0:
                        _add(X, row, -weight, centres, old, parts, at)
                    _add(X, row, weight, centres, new, parts, at)
