"""Sums over the points within a radius. The points of one leaf walk the tree together."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    absolute,
    bits,
    exp,
    item,
    load,
    maximum,
    room,
    splat,
    store,
    where,
)
from gpucvi.backend.types import LEAF_SIZE, Array


@kernel
def sum_within(
    start: int,
    stop: int,
    points: Array,
    lower: Array,
    upper: Array,
    manhattan: bool,
    radius: float,
    width: float,
    weights: Array,
    totals: Array,
    sums: Array,
) -> None:
    """Fill sums[start:stop] as `trees.sum_within` describes; a width of 0 counts.

    `totals` holds each node's sum of `weights`; both may be empty.
    """
    n, d = points.shape
    n_leaves = len(lower) // 2
    coordinates, scratch = room(d * WIDTH, np.float64), np.empty(WIDTH)
    stack, reaches = np.empty((33, 2), np.int64), np.empty((33, WIDTH))  # a lane that is done: -1
    rate = -1 / width if width else 0.0
    for begin in range(start, stop, WIDTH):
        for lane in range(WIDTH):
            scratch[lane] = q = min(begin + lane, stop - 1)
            for c in range(d):
                coordinates[np.uint64(c * WIDTH + lane)] = points[q, c]
        queries, total, depth = load(scratch, 0), splat(0.0), 1
        stack[0, 0], stack[0, 1] = 1, n_leaves
        store(reaches, 0, radius)
        while depth:
            depth -= 1
            node, span, reach = stack[depth, 0], stack[depth, 1], load(reaches, depth * WIDTH)
            first = (node * span - n_leaves) * LEAF_SIZE
            end = min(first + span * LEAF_SIZE, n)
            if first >= n:
                continue
            near, far = splat(0.0), splat(0.0)
            for c in range(d):
                x = load(coordinates, c * WIDTH)
                below, above = item(lower, node * d + c) - x, x - item(upper, node * d + c)
                gap, side = maximum(maximum(below, above), 0.0), maximum(0.0 - below, 0.0 - above)
                near += gap if manhattan else gap * gap
                far += side if manhattan else side * side
            # A node is taken whole by the lanes for which all its points count the same.
            whole = (far <= reach) & (far <= (near if width else reach))
            inside = (queries >= first) & (queries < end)
            if len(weights):  # taking a query's own weight from a total could cancel the others'
                whole = whole & ((queries < first) | (queries >= end))
            if bits(whole):
                size = where(inside, splat(-1.0), 0.0)
                size += item(totals, node) if len(weights) else float(end - first)
                if width:
                    size *= exp((near * near if manhattan else near) * rate)
                total += where(whole, size, 0.0)
                reach = where(whole, -1.0, reach)
            if not bits(near <= reach):
                continue
            if span > 1:
                for child in range(2 * node, 2 * node + 2):
                    stack[depth, 0], stack[depth, 1] = child, span // 2
                    store(reaches, depth * WIDTH, reach)
                    depth += 1
                continue
            for r in range(first, end):
                distance = splat(0.0)
                for c in range(d):
                    side = load(coordinates, c * WIDTH) - item(points, r * d + c)
                    distance += absolute(side) if manhattan else side * side
                weight = splat(item(weights, r) if len(weights) else 1.0)
                if width:
                    weight *= exp((distance * distance if manhattan else distance) * rate)
                total += where((distance <= reach) & (queries != r), weight, 0.0)
        store(scratch, 0, total)
        for lane in range(min(WIDTH, stop - begin)):
            sums[begin + lane] = scratch[lane]
