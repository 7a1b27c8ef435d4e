"""The kernels of `pairs`. Lanes run across queries, so no sum ever crosses lanes."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    SQUARE,
    WIDTH,
    absolute,
    convert,
    fma,
    item,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    swap_transposed,
)
from gpucvi.backend.pair_types import COUNT, GREATEST, LEAST, SPAN, SUM
from gpucvi.backend.types import Array

_EUCLIDEAN, _COSINE, _MANHATTAN = range(3)
METRICS = {"euclidean": _EUCLIDEAN, "cosine": _COSINE, "manhattan": _MANHATTAN}

_MARKS = 1 << 16
_MARK_SHIFT = 40


@kernel
def measure(
    points: Array, metric: int, first: int, start: int, height: int, width: int, tile: Array
) -> None:
    """Fill a tile, 8 points by WIDTH queries at a time, which the registers hold."""
    d = points.shape[1]
    for q in range(0, width, WIDTH):
        for j in range(0, height, 8):
            own, other = (start + q) * d, (first + j - j % WIDTH) * d + j % WIDTH
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(points, own) - load(points, own)
            if metric == _MANHATTAN:
                for c in range(d):
                    x, at = load(points, own + c * WIDTH), other + c * WIDTH
                    s0 += absolute(x - item(points, at))
                    s1 += absolute(x - item(points, at + 1))
                    s2 += absolute(x - item(points, at + 2))
                    s3 += absolute(x - item(points, at + 3))
                    s4 += absolute(x - item(points, at + 4))
                    s5 += absolute(x - item(points, at + 5))
                    s6 += absolute(x - item(points, at + 6))
                    s7 += absolute(x - item(points, at + 7))
            else:
                for c in range(d):
                    x, at = load(points, own + c * WIDTH), other + c * WIDTH
                    x0, x1 = x - item(points, at), x - item(points, at + 1)
                    s0, s1 = fma(x0, x0, s0), fma(x1, x1, s1)
                    x0, x1 = x - item(points, at + 2), x - item(points, at + 3)
                    s2, s3 = fma(x0, x0, s2), fma(x1, x1, s3)
                    x0, x1 = x - item(points, at + 4), x - item(points, at + 5)
                    s4, s5 = fma(x0, x0, s4), fma(x1, x1, s5)
                    x0, x1 = x - item(points, at + 6), x - item(points, at + 7)
                    s6, s7 = fma(x0, x0, s6), fma(x1, x1, s7)
            if metric == _EUCLIDEAN:
                s0, s1, s2, s3 = sqrt(s0), sqrt(s1), sqrt(s2), sqrt(s3)
                s4, s5, s6, s7 = sqrt(s4), sqrt(s5), sqrt(s6), sqrt(s7)
            elif metric == _COSINE:
                s0, s1, s2, s3 = s0 * 0.5, s1 * 0.5, s2 * 0.5, s3 * 0.5
                s4, s5, s6, s7 = s4 * 0.5, s5 * 0.5, s6 * 0.5, s7 * 0.5
            at = j * width + q
            store(tile, at, s0)
            store(tile, at + width, s1)
            store(tile, at + 2 * width, s2)
            store(tile, at + 3 * width, s3)
            store(tile, at + 4 * width, s4)
            store(tile, at + 5 * width, s5)
            store(tile, at + 6 * width, s6)
            store(tile, at + 7 * width, s7)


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
            bins[w, place, SUM] += value - np.int64(origin + (place << shift)).view(np.float64)
            bins[w, place, LEAST] = min(bins[w, place, LEAST], value)
            bins[w, place, GREATEST] = max(bins[w, place, GREATEST], value)
            bins[w, place, COUNT] += 1
