"""The kernels that keep each point's lowest bounds, from tiles that serve rows and columns alike.

An entry is a float64 bound whose lowest 32 bits are replaced by the row of the other point. Bounds
are not negative, so entries sort as integers do, by (bound, row). Lists ascend.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    bits,
    ceil,
    convert,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    shift,
    splat,
    store,
    view,
)
from gpucvi.backend.tile_types import UNDERFLOW
from gpucvi.backend.types import Array

ROW = 0xFFFFFFFF
EMPTY = int(np.float64(np.inf).view(np.int64))

ROUNDING = 2.0**-22  # more than two roundings to float32


@kernel
def least_bounds(values: Array, offsets: Array, by_row: Array, by_column: Array) -> float:
    """Return the least bound in a float32 tile, rounded down.

    `by_row` and `by_column`, which may be empty, get the least of each row and each column.
    """
    height, width = values.shape
    columns, overall = np.empty(width, np.float32), np.float32(np.inf)
    for j in range(0, width, WIDTH):
        store(columns, j, np.inf)
    for i in range(height):
        offset = item(offsets, i) - abs(item(offsets, i)) * ROUNDING
        lowest = load(values, i * width) + offset
        for j in range(0, width, WIDTH):
            lows = load(values, i * width + j) + offset
            lowest = minimum(lowest, lows)
            store(columns, j, minimum(load(columns, j), lows))
        bound = np.float32(least(lowest) * (1 - ROUNDING))
        overall = min(overall, bound)
        if len(by_row):
            by_row[i] = bound
    for j in range(len(by_column)):
        by_column[j] = columns[j] * (1 - ROUNDING)
    return float(overall)


@kernel
def sift(
    values: Array,
    offsets: Array,
    first: int,
    start: int,
    stop: int,
    grain: float,
    rows: Array,
    lists: Array,
    limits: Array,
    ceilings: Array,
) -> None:
    """Enter the bounds between the points from `first` on and those from `start` to `stop`.

    Unless it is 0, `grain` is a power of two that divides every distance, and bounds are rounded up
    to it. `limits` holds each list's last entry; it and `rows` are int64, with WIDTH to spare.
    `ceilings` holds the bounds of `limits`, rounded up to float32, which rule most values out.
    Where `first` is `start`, only the values above the diagonal are read.
    """
    width, slots = values.shape[1], lists.shape[1]
    entries = np.empty(2 * WIDTH, np.int64)
    for i in range(len(values)):
        q, offset = first + i, item(offsets, i)
        opening = i + 1 if first == start else 0
        lesser = np.float32(offset - abs(offset) * ROUNDING)
        for j in range(opening & -WIDTH, stop - start, WIDTH):
            some = load(values, i * width + j)
            if not bits(some + lesser <= maximum(load(ceilings, start + j), item(ceilings, q))):
                continue
            lows = maximum(convert(some, np.float64) + offset, 0.0)
            floors = view(ceil(lows * (1 / grain)) * grain if grain else lows, np.int64) & ~ROW
            mine, theirs = floors | load(rows, start + j), floors | item(rows, q)
            store(entries, 0, mine)
            store(entries, WIDTH, theirs)
            inside = (1 << min(stop - start - j, WIDTH)) - (1 << max(opening - j, 0))
            hits = bits(mine < item(limits, q)) & inside
            hits |= (bits(theirs < load(limits, start + j)) & inside) << WIDTH
            while hits:
                bit = lowest_bit(hits)
                hits &= hits - 1
                owner, entry = q if bit < WIDTH else start + j + bit - WIDTH, item(entries, bit)
                # Each slot takes the median of itself, the one before and the entry: no branches.
                previous = splat(0)
                for at in range(owner * slots, (owner + 1) * slots, WIDTH):
                    held = load(lists, at)
                    store(lists, at, minimum(maximum(shift(previous, held), entry), held))
                    previous = held
                limits[np.uint64(owner)] = last = item(lists, (owner + 1) * slots - 1)
                bound = np.int64(last).view(np.float64) + UNDERFLOW
                ceilings[np.uint64(owner)] = bound * (1 + 8 * ROUNDING)  # entries keep 20 bits
