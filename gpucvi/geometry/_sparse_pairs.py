"""Distances between the rows of a CSR array, on the host."""

import math

from gpucvi.backend.cpu.jit import kernel
from gpucvi.backend.types import Array

_CLOSE = 1e-4  # under this share of two rows' norms, their overlap has cancelled too many digits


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
    manhattan: bool,
    root: bool,
    tile: Array,
) -> None:
    """Fill a zeroed tile: rows from `first` on, against those from `start` on, given also as CSC.

    `norms` sums each row's absolute values under `manhattan`, and else their squares. A distance
    is two norms less what the shared columns save, and for a close pair is summed afresh.
    """
    for j in range(len(tile)):
        row, found = first + j, tile[j]
        for at in range(row_starts[row], row_starts[row + 1]):
            x = values[at]
            for entry in range(column_starts[columns[at]], column_starts[columns[at] + 1]):
                y = query_values[entry]
                if not manhattan:
                    found[queries[entry]] += x * y
                elif (x > 0) == (y > 0):
                    found[queries[entry]] += min(abs(x), abs(y))
        for q in range(len(found)):
            both = norms[row] + norms[start + q]
            found[q] = both - 2 * found[q]
            if found[q] >= _CLOSE * both:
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
        if not manhattan:
            for q in range(len(found)):
                found[q] = math.sqrt(found[q]) if root else found[q] / 2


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
