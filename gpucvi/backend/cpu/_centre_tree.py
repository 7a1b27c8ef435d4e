"""The nearest of many centres, by a k-d tree over them that is walked four levels at a time.

A box is measured with the same operations as a centre, so rounding never puts it farther than one
that it holds, and the answer is exactly that of measuring every centre.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    bits,
    fma,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.cpu import trees
from gpucvi.backend.types import NO_ROW, Array

_FEWEST_ROWS = 512  # that repay building the tree
_STACK = 9 * WIDTH  # the children of one node on each level, for 2**31 centres
_TASK = 2048  # rows


def is_worthwhile(X: Array, centres: Array) -> bool:
    """Tell whether the centres are enough for boxes to rule most of them out."""
    k, d = centres.shape
    # About where it draws level on one normal cloud. Clustered rows favour it more.
    return len(X) >= _FEWEST_ROWS and k >= max(512, 256 * d, 4 << d)


def assign(
    X: Array, centres: Array, travel: Array, slack: float, labels: Array, values: Array
) -> None:
    """Set `labels` to the nearest centres. `values` gets costs or, with `travel`, holds margins."""
    rounded = centres.astype(X.dtype)
    tree = trees.build(rounded, "euclidean")
    n_leaves = len(tree.first_rows) // 2
    # The descendants four levels below node i are 16i to 16i + 15. Node 0 stands above the level
    # from which such steps end at the leaves, so the other nodes under 16 are emptied.
    top = 1 << (n_leaves.bit_length() - 1) % 4
    tree.lower[:top] = tree.lower[2 * top : WIDTH] = np.inf
    boxes = _in_lanes(tree.lower, np.inf), _in_lanes(tree.upper, -np.inf)
    leaves = _in_lanes(tree.points, np.inf), _in_lanes(tree.rows[:, None], NO_ROW)
    outputs = travel, slack, labels, values
    run_ranges(_search, len(X), _TASK, X, rounded, n_leaves, *boxes, *leaves, *outputs)


def _in_lanes(rows: Array, filler: float) -> Array:
    """Return blocks of WIDTH rows, each transposed."""
    n, d = rows.shape
    padded = np.concatenate([rows, np.full((-n % WIDTH, d), filler, rows.dtype)])
    return padded.reshape(-1, WIDTH, d).transpose(0, 2, 1).ravel()


@kernel
def _search(
    start: int,
    stop: int,
    X: Array,
    centres: Array,
    n_leaves: int,
    lower: Array,
    upper: Array,
    points: Array,
    numbers: Array,
    travel: Array,
    slack: float,
    labels: Array,
    values: Array,
) -> None:
    d, tracked = X.shape[1], len(travel) > 0
    zero, never = splat(X.dtype.type(0)), X.dtype.type(np.inf)
    nodes, bounds = np.empty(_STACK, np.int64), np.empty(_STACK, X.dtype)
    children = np.empty(WIDTH, X.dtype)
    for row in range(start, stop):
        old = item(labels, row) if tracked else -1
        best, winner = never, np.int32(0)
        if old >= 0:
            if item(values, row) > item(travel, old):
                continue
            costs = zero
            for c in range(d):
                side = splat(item(X, row * d + c) - item(centres, old * d + c))
                costs = fma(side, side, costs)
            best, winner = least(costs), np.int32(old)
        others = splat(never)  # no other centre costs less than the least of these
        nodes[0], bounds[0], size = 0, 0, 1
        while size:
            size -= 1
            node, bound, costs = item(nodes, size), item(bounds, size), zero
            if bound > best:
                others = minimum(others, bound)
            elif node >= n_leaves:
                for c in range(d):
                    side = item(X, row * d + c) - load(points, ((node - n_leaves) * d + c) * WIDTH)
                    costs = fma(side, side, costs)
                here, cost = load(numbers, (node - n_leaves) * WIDTH), least(costs)
                if cost <= best:
                    first = least(where(costs == cost, here, NO_ROW))
                    if cost < best or first < winner:
                        others, best, winner = minimum(others, best), cost, first
                others = minimum(others, where(here == winner, never, costs))
            else:
                for c in range(d):
                    x, at = item(X, row * d + c), (node * d + c) * WIDTH
                    side = maximum(maximum(load(lower, at) - x, x - load(upper, at)), zero)
                    costs = fma(side, side, costs)
                others = minimum(others, where(costs > best, costs, never))
                store(children, 0, costs)
                # The closest children go on top, as they are the likeliest to rule out the rest.
                waiting, closest = bits((costs <= best) & (costs < never)), least(costs)
                while waiting:
                    farther = waiting & bits(costs > closest)
                    lane = lowest_bit(farther or waiting)
                    nodes[np.uint64(size)] = node * WIDTH + lane
                    bounds[np.uint64(size)] = item(children, lane)
                    waiting, size = waiting ^ 1 << lane, size + 1
        near, far = np.float64(best), np.float64(least(others))
        labels[row], values[row] = winner, near
        if tracked:
            values[row] = far**0.5 * (1 - slack) - near**0.5 * (1 + slack) + item(travel, winner)
