"""Sums of inverse powers of distances, from each row to the rest of its cluster."""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    absolute,
    convert,
    item,
    load,
    maximum,
    minimum,
    splat,
    store,
    view,
    where,
)
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.cpu.operands import present
from gpucvi.backend.types import Array, Norm

# Adding one of these rounds a number to a multiple of 2**-31, or of 2**-62, in its low bits.
_COARSE, _FINE = 2.0**21, 1.5 * 2.0**-10
_TASK = 1 << 24  # columns of distances that a thread takes at a time


def inverse_sums(
    X: Array,
    norm: Norm,
    members: Array,
    starts: Array,
    stops: Array,
    power: int,
    counts: Array | None = None,
) -> tuple[Array, Array]:
    """Return each member's least positive reduced distance r, and its sum of (r / d) ** power.

    Member i is row `members[i]` of X, and d runs over its positive reduced distances to the other
    members from `starts[i]` up to `stops[i]`, a run that holds i. All three are int32. Without
    such a distance, r is infinite and the sum 0. With int32 `counts`, a member stands for that many
    rows in the others' sums.

    No term exceeds 1, so no power overflows. Terms are rounded to multiples of 2**-62 and added as
    integers: the same distances give the same bits in any order, and on every backend.
    """
    nearest, sums = np.empty(len(members)), np.empty(len(members))
    width = 1 if norm == "precomputed" else X.shape[1]
    longest = int((stops - starts).max())
    # Distances are needed twice. Over a few columns, they are cheaper to recompute than to keep.
    kept = min(longest, 128 if width <= 3 else 1 << 15)
    step = WIDTH * max(_TASK // (WIDTH * longest * (width + 4)), 1)
    cluster = X, norm == "manhattan", norm == "precomputed", members, starts, stops
    repeats = present(counts, np.int32)
    floor = 2.0 ** (-70 / power)  # lower ratios count as 0 too, but their powers are slow denormals
    run_ranges(_sum, len(members), step, *cluster, repeats, int(power), floor, kept, nearest, sums)
    return nearest, sums


@kernel
def _sum(
    start: int,
    stop: int,
    X: Array,
    manhattan: bool,
    precomputed: bool,
    members: Array,
    starts: Array,
    stops: Array,
    counts: Array,
    power: int,
    floor: float,
    kept: int,
    nearest: Array,
    sums: Array,
) -> None:
    """Take the members of one cluster at a time, one in each lane."""
    d = X.shape[1]
    rows, results = np.empty(WIDTH, np.int64), np.empty((2, WIDTH))
    coordinates = np.empty((0 if precomputed else d, WIDTH))
    distances = np.empty((kept + 3, WIDTH))
    top_bit = 1
    while 2 * top_bit <= power:
        top_bit *= 2

    def gap(own: Any, offset: int) -> Any:
        side = own - item(X, offset)
        return absolute(side) if manhattan else side * side

    while start < stop:
        first, last = starts[start], stops[start]
        size = min(WIDTH, stop - start, last - start)
        for lane in range(WIDTH):  # spare lanes repeat the last member
            rows[lane] = members[start + min(lane, size - 1)]
            for c in range(len(coordinates)):
                coordinates[c, lane] = item(X, rows[lane] * d + c)

        least, coarse, fine = splat(np.inf), splat(0), splat(0)
        for sweep in range(2):
            for begin in range(first, last, kept):
                count = min(kept, last - begin)
                if sweep == 1 and last - first <= kept:
                    pass
                elif precomputed:
                    for j in range(count):
                        other = item(members, begin + j)
                        for lane in range(WIDTH):
                            row = item(rows, lane)
                            distances[j, lane] = item(X, row * d + other) * (row != other)
                else:
                    for j in range(0, count, 4):  # four sums, so that no addition waits
                        at0 = item(members, begin + j) * d
                        at1 = item(members, min(begin + j + 1, last - 1)) * d
                        at2 = item(members, min(begin + j + 2, last - 1)) * d
                        at3 = item(members, min(begin + j + 3, last - 1)) * d
                        to0 = to1 = to2 = to3 = splat(0.0)
                        for c in range(d):
                            own = load(coordinates, c * WIDTH)
                            to0, to1 = to0 + gap(own, at0 + c), to1 + gap(own, at1 + c)
                            to2, to3 = to2 + gap(own, at2 + c), to3 + gap(own, at3 + c)
                        store(distances, j * WIDTH, to0)
                        store(distances, (j + 1) * WIDTH, to1)
                        store(distances, (j + 2) * WIDTH, to2)
                        store(distances, (j + 3) * WIDTH, to3)

                for j in range(count if sweep == 0 else 0):
                    distance = load(distances, j * WIDTH)
                    least = minimum(least, where(distance > 0.0, distance, np.inf))
                for j in range(count if sweep == 1 else 0):
                    distance = load(distances, j * WIDTH)
                    term = ratio = maximum(where(distance > 0.0, least / distance, 0.0), floor)
                    bit = top_bit >> 1
                    while bit:
                        term = term * term * ratio if power & bit else term * term
                        bit >>= 1
                    rounded = term + _COARSE
                    rest = term - (rounded - _COARSE) + _FINE
                    high = view(rounded, np.int64) - view(splat(_COARSE), np.int64)
                    low = view(rest, np.int64) - view(splat(_FINE), np.int64)
                    if len(counts):
                        high, low = high * item(counts, begin + j), low * item(counts, begin + j)
                    coarse, fine = coarse + high, fine + low

        total = convert(coarse, np.float64) * 2.0**-31 + convert(fine, np.float64) * 2.0**-62
        store(results, 0, least)
        store(results, WIDTH, total)
        for lane in range(size):
            nearest[start + lane], sums[start + lane] = results[0, lane], results[1, lane]
        start += size
