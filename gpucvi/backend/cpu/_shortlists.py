"""Kernels that keep each point's lowest bounds, from tiles that serve their rows and columns.

An entry is a float64 bound whose lowest 32 bits are replaced by the number of the other point.
Bounds are not negative, so entries sort as integers do. A list ascends from its second slot; the
first holds 0.
"""

import numpy as np

from gpucvi.backend.cpu.jit import kernel
from gpucvi.backend.cpu.lanes import WIDTH, bits, convert, item, load, maximum, minimum, store, view
from gpucvi.backend.types import Array

NUMBER = 0xFFFFFFFF
EMPTY = int(np.float64(np.inf).view(np.int64))

# The first 36 powers of two leave different remainders by 37, which so name the bit that is set.
_BIT = np.zeros(37, np.int64)
_BIT[2 ** np.arange(2 * WIDTH, dtype=np.int64) % 37] = np.arange(2 * WIDTH)


@kernel
def sift(
    values: Array, offsets: Array, first: int, start: int, stop: int, lists: Array, limits: Array
) -> None:
    """Enter the bounds between the points from `first` on and those from `start` to `stop`.

    `limits` holds the bits of each list's last bound, with WIDTH to spare. Where the two runs are
    one, only the values above the diagonal are read.
    """
    width, slots = values.shape[1], lists.shape[1]
    entries = np.empty(WIDTH, np.int64)
    ceilings = limits.view(np.float64)
    for i in range(len(values)):
        q, offset = first + i, item(offsets, i)
        opening = i + 1 if first == start else 0
        for j in range(opening & -WIDTH, stop - start, WIDTH):
            lows = maximum(convert(load(values, i * width + j), np.float64) + offset, 0.0)
            if not bits(lows < maximum(load(ceilings, start + j), item(ceilings, q))):
                continue
            store(entries, 0, view(lows, np.int64))
            inside = (1 << min(stop - start - j, WIDTH)) - (1 << max(opening - j, 0))
            hits = bits(lows < item(ceilings, q)) & inside
            hits |= (bits(lows < load(ceilings, start + j)) & inside) << WIDTH
            while hits:
                bit = _BIT[np.uint32(hits & -hits) % np.uint32(37)]
                hits &= hits - 1
                r = start + j + bit % WIDTH
                owner = q if bit < WIDTH else r
                entry = item(entries, bit % WIDTH) & ~NUMBER | q + r - owner
                # Each slot takes the median of itself, the one before and the entry: no branches.
                for at in range((owner + 1) * slots - WIDTH, owner * slots, -WIDTH):
                    store(lists, at, minimum(maximum(load(lists, at - 1), entry), load(lists, at)))
                limits[owner] = item(lists, (owner + 1) * slots - 1) & ~NUMBER
