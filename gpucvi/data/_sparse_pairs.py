"""Distances between the rows of a CSR array, on the host."""

import math
from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, fma, item, load, maximum, minimum, splat, store
from gpucvi.backend.pair_types import SPAN
from gpucvi.backend.types import Array

_CLOSE = 1e-4  # under this share of two rows' norms, their overlap has cancelled too many digits


@inline
def _overlap(sums: Any, x: float, ys: Any, manhattan: bool) -> Any:
    """Add half of what it saves that two rows share a column."""
    if manhattan:
        return sums + maximum(minimum(ys * math.copysign(1.0, x), abs(x)), 0.0)
    return fma(ys, x, sums)


@kernel
def add_common(
    row_starts: Array,
    columns: Array,
    values: Array,
    panels: Array,
    first: int,
    manhattan: bool,
    tile: Array,
) -> None:
    """Fill a tile with the overlaps in the first columns, which the queries give as dense panels.

    `panels` is (spans, columns, SPAN), and the tile is as wide as those spans.
    """
    for panel in range(len(panels)):
        queries = panels[panel]
        for j in range(len(tile)):
            a = b = c = d = splat(0.0)
            for at in range(row_starts[first + j], row_starts[first + j + 1]):
                if item(columns, at) >= len(queries):
                    break
                x, line = item(values, at), item(columns, at) * SPAN
                a = _overlap(a, x, load(queries, line), manhattan)
                b = _overlap(b, x, load(queries, line + WIDTH), manhattan)
                c = _overlap(c, x, load(queries, line + 2 * WIDTH), manhattan)
                d = _overlap(d, x, load(queries, line + 3 * WIDTH), manhattan)
            for part, sums in enumerate((a, b, c, d)):
                store(tile, j * tile.shape[1] + panel * SPAN + part * WIDTH, sums)


@kernel
def measure(
    row_starts: Array,
    columns: Array,
    values: Array,
    norms: Array,
    column_starts: Array,
    queries: Array,
    query_values: Array,
    first: int,
    start: int,
    width: int,
    manhattan: bool,
    root: bool,
    tile: Array,
) -> None:
    """Finish a tile from `add_common`: rows from `first` on, against `width` from `start` on.

    Those are given also as CSC, in which the common columns are empty.

    `norms` sums each row's absolute values under `manhattan`, and else their squares. A distance
    is two norms less what the shared columns save, and for a close pair is summed afresh.
    """
    for j in range(len(tile)):
        row, found = first + j, tile[j, :width]
        for at in range(row_starts[row], row_starts[row + 1]):
            x, column = values[at], item(columns, at)
            for entry in range(item(column_starts, column), item(column_starts, column + 1)):
                y, query = item(query_values, entry), np.uint64(item(queries, entry))
                if not manhattan:
                    found[query] += x * y
                elif (x > 0) == (y > 0):
                    found[query] += min(abs(x), abs(y))
        norm, others, n_close = norms[row], norms[start:], 0
        for q in range(len(found)):
            found[q] = norm + others[q] - 2 * found[q]
            n_close += found[q] < _CLOSE * (norm + others[q])
        for q in range(len(found) if n_close else 0):
            if found[q] >= _CLOSE * (norm + others[q]):
                continue
            a, a_end = row_starts[row], row_starts[row + 1]
            b, b_end = row_starts[start + q], row_starts[start + q + 1]
            found[q] = 0.0
            while a < a_end or b < b_end:
                in_a = b == b_end or (a < a_end and columns[a] <= columns[b])
                in_b = a == a_end or (b < b_end and columns[b] <= columns[a])
                side = (values[a] if in_a else 0.0) - (values[b] if in_b else 0.0)
                found[q] += abs(side) if manhattan else side * side
                a, b = a + in_a, b + in_b
        if root:
            for q in range(len(found)):
                found[q] = math.sqrt(found[q])
        elif not manhattan:
            for q in range(len(found)):
                found[q] /= 2


@kernel
def keep_nearest(tile: Array, first: int, start: int, costs: Array, rows: Array) -> None:
    """Merge a tile into its queries' (k, queries) lists of other rows; earlier rows win ties."""
    for j in range(tile.shape[0]):
        for q in range(tile.shape[1]):
            place = len(costs) - 1
            if tile[j, q] < costs[place, q] and first + j != start + q:
                while place and tile[j, q] < costs[place - 1, q]:
                    costs[place, q], rows[place, q] = costs[place - 1, q], rows[place - 1, q]
                    place -= 1
                costs[place, q], rows[place, q] = tile[j, q], first + j
