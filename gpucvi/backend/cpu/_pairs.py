"""The kernels of `pairs`. Lanes run across queries, so no sum ever crosses lanes."""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    SQUARE,
    WIDTH,
    absolute,
    convert,
    fma,
    item,
    load,
    load_register,
    maximum,
    minimum,
    register_lanes,
    splat_register,
    sqrt,
    store,
    swap_transposed,
)
from gpucvi.backend.pair_types import COUNT, GREATEST, LEAST, SPAN, SUM
from gpucvi.backend.types import Array

_EUCLIDEAN, _COSINE, _MANHATTAN = range(3)
METRICS = {"euclidean": _EUCLIDEAN, "cosine": _COSINE, "manhattan": _MANHATTAN}

_COLUMNS = 32  # of a tile's points that stay in cache together
_MARKS = 1 << 16
_MARK_SHIFT = 40


@inline
def add_squares(sums: Any, x: Any, others: Any) -> Any:
    """Add the squared differences between x and each of four others."""
    a, b, c, d = x - others[0], x - others[1], x - others[2], x - others[3]
    return fma(a, a, sums[0]), fma(b, b, sums[1]), fma(c, c, sums[2]), fma(d, d, sums[3])


@inline
def _add_sides(sums: Any, x: Any, others: Any) -> Any:
    """Do as `add_squares` with absolute differences."""
    a, b = sums[0] + absolute(x - others[0]), sums[1] + absolute(x - others[1])
    return a, b, sums[2] + absolute(x - others[2]), sums[3] + absolute(x - others[3])


@inline
def _four(points: Array, at: int) -> Any:
    return item(points, at), item(points, at + 1), item(points, at + 2), item(points, at + 3)


@inline
def _load_rows(tile: Array, at: int, width: int) -> Any:
    a, b = load_register(tile, at), load_register(tile, at + width)
    return a, b, load_register(tile, at + 2 * width), load_register(tile, at + 3 * width)


@kernel
def measure(
    points: Array, metric: int, first: int, start: int, height: int, width: int, tile: Array
) -> None:
    """Fill a tile, 4 points by two registers of queries at a time, and some columns at a time."""
    d, step, zero = points.shape[1], register_lanes(points), splat_register(points.dtype.type(0))
    for low in range(0, d, _COLUMNS):
        high = min(low + _COLUMNS, d)
        for q in range(0, width, 2 * step):
            own = (start + (q & -WIDTH)) * d + q % WIDTH
            beside = own + (step if step < WIDTH else WIDTH * d)
            for j in range(0, height, 4):
                other, at = (first + (j & -WIDTH)) * d + j % WIDTH, j * width + q
                left = right = zero, zero, zero, zero
                if low:
                    left, right = _load_rows(tile, at, width), _load_rows(tile, at + step, width)
                for c in range(low * WIDTH, high * WIDTH if metric == _MANHATTAN else 0, WIDTH):
                    others = _four(points, other + c)
                    left = _add_sides(left, load_register(points, own + c), others)
                    right = _add_sides(right, load_register(points, beside + c), others)
                for c in range(low * WIDTH, 0 if metric == _MANHATTAN else high * WIDTH, WIDTH):
                    others = _four(points, other + c)
                    left = add_squares(left, load_register(points, own + c), others)
                    right = add_squares(right, load_register(points, beside + c), others)
                for i in range(4):
                    one, two = left[i], right[i]
                    if high == d and metric == _EUCLIDEAN:
                        one, two = sqrt(one), sqrt(two)
                    elif high == d and metric == _COSINE:
                        one, two = one * 0.5, two * 0.5
                    store(tile, at + i * width, one)
                    store(tile, at + i * width + step, two)


@kernel
def _reduce(
    tile: Array,
    corner: int,
    first: int,
    atoms: Array,
    slots: Array,
    table: Array,
    column: int,
    by_atom: Array,
) -> None:
    """Reduce SPAN x SPAN distances, from offset `corner` of a tile: by atom, then into slots."""
    stride, width = tile.shape[1], table.shape[2]
    count, first_atom = min(SPAN, len(atoms) - first), item(atoms, first)
    for layer in range(len(table)):
        j = n_atoms = 0
        while j < count:
            at, atom = corner + j * stride, item(atoms, first + j)
            a, b = load(tile, at), load(tile, at + WIDTH)
            c, d = load(tile, at + 2 * WIDTH), load(tile, at + 3 * WIDTH)
            j += 1
            while j < count and item(atoms, first + j) == atom:
                at += stride
                e, f = load(tile, at), load(tile, at + WIDTH)
                g, h = load(tile, at + 2 * WIDTH), load(tile, at + 3 * WIDTH)
                if layer == SUM:
                    a, b, c, d = a + e, b + f, c + g, d + h
                elif layer == LEAST:
                    a, b, c, d = minimum(a, e), minimum(b, f), minimum(c, g), minimum(d, h)
                else:
                    a, b, c, d = maximum(a, e), maximum(b, f), maximum(c, g), maximum(d, h)
                j += 1
            store(by_atom, n_atoms * SPAN, convert(a, np.float64))
            store(by_atom, n_atoms * SPAN + WIDTH, convert(b, np.float64))
            store(by_atom, n_atoms * SPAN + 2 * WIDTH, convert(c, np.float64))
            store(by_atom, n_atoms * SPAN + 3 * WIDTH, convert(d, np.float64))
            n_atoms += 1
        base = layer * table.shape[1] * width + column
        for partition in range(len(slots)):
            for number in range(n_atoms):
                to = base + item(slots, partition * slots.shape[1] + first_atom + number) * width
                at = number * SPAN
                if layer == SUM:
                    for q in range(0, SPAN, WIDTH):
                        store(table, to + q, load(table, to + q) + load(by_atom, at + q))
                elif layer == LEAST:
                    for q in range(0, SPAN, WIDTH):
                        store(table, to + q, minimum(load(table, to + q), load(by_atom, at + q)))
                else:
                    for q in range(0, SPAN, WIDTH):
                        store(table, to + q, maximum(load(table, to + q), load(by_atom, at + q)))


@kernel
def fold(
    start: int,
    stop: int,
    first: int,
    last: int,
    mirror: bool,
    points: Array,
    metric: int,
    atoms: Array,
    slots: Array,
    table: Array,
    origin: int,
    tile: Array,
    by_atom: Array,
) -> None:
    """Reduce a rectangle of pairs; with `mirror`, those up to the diagonal, for both ends."""
    side, corner = len(tile), len(tile) - SPAN  # as variables, to compile each callee only once
    for q in range(start, stop, SPAN):
        for j in range(first, min(last, q + 1) if mirror else last, SPAN):
            measure(points, metric, j, q, side, side, tile)
            _reduce(tile, corner, j, atoms, slots, table, q - origin, by_atom)
            if mirror and j < q:
                for a in range(0, SPAN, SQUARE):
                    for b in range(0, a + 1, SQUARE):
                        swap_transposed(tile, a * SPAN + b, b * SPAN + a, SPAN)
                _reduce(tile, corner, q, atoms, slots, table, j - origin, by_atom)


@kernel
def fold_tile(
    tile: Array, first: int, atoms: Array, slots: Array, table: Array, column: int, by_atom: Array
) -> None:
    height, width = tile.shape
    for j in range(0, height, SPAN):
        for q in range(0, width, SPAN):
            _reduce(tile, j * width + q, first + j, atoms, slots, table, column + q, by_atom)


@kernel
def tally(
    values: Array,
    keys: Array,
    repeats: Array,
    lows: Array,
    highs: Array,
    origins: Array,
    shifts: Array,
    bins: Array,
) -> None:
    # Most distances lie in no window, which one look at some middle bits of the key shows.
    marks = np.zeros(_MARKS, np.bool_)
    for w in range(len(lows)):
        low = lows[w] >> _MARK_SHIFT
        for mark in range(low, min((highs[w] >> _MARK_SHIFT) + 1, low + _MARKS)):
            marks[mark & (_MARKS - 1)] = True
    for i in range(len(keys)):
        key = keys[i]
        if not marks[(key >> _MARK_SHIFT) & (_MARKS - 1)]:
            continue
        w, end = 0, len(lows)
        while end - w > 1:
            middle = (w + end) // 2
            w, end = (middle, end) if item(lows, middle) <= key else (w, middle)
        if item(lows, w) <= key <= item(highs, w):
            origin, shift, value = item(origins, w), item(shifts, w), values[i]
            place = min(max((key - origin) >> shift, 0), bins.shape[1] - 1)
            count = item(repeats, i) if len(repeats) else 1.0
            edge = np.int64(origin + (place << shift)).view(np.float64)
            bins[w, place, SUM] += count * (value - edge)
            bins[w, place, LEAST] = min(bins[w, place, LEAST], value)
            bins[w, place, GREATEST] = max(bins[w, place, GREATEST], value)
            bins[w, place, COUNT] += count
