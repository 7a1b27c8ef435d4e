"""What the `pairs` primitives of both backends take and return.

A *table* is (1 or 3, slots, width) float64. Entry [SUM, s, i] sums the distances from query i to
the points in slot s; a table of three layers also has their LEAST and their GREATEST.
"""

from typing import NamedTuple

from gpucvi.backend.types import Array

SPAN = 64  # ranges of points and of queries start at multiples of this
PANEL = 16
SMALL_TABLE = 1 << 21  # values in a table of which every thread may hold one
SUM, LEAST, GREATEST, COUNT = range(4)


class Packed(NamedTuple):
    """Points in panels: `values[p, c, i]` is column c of the point at position PANEL * p + i.

    Distances come from coordinate differences, in the type of `values`, so they do not depend on
    the origin, and a pair has the same distance from either side. In many columns, a GPU's
    `fold` takes them from products instead, for the pairs where a bound shows those to be accurate.
    """

    values: Array  # float32 or float64, padded with zeros to a multiple of SPAN points
    metric: str  # "euclidean", "manhattan", or "cosine": half the squared distance


class Groups(NamedTuple):
    """Several partitions of the points. A *slot* is one cluster of one partition.

    An *atom* is a range of positions that every partition treats alike. Its distances are reduced
    once, however many partitions there are.
    """

    atoms: Array  # (n,) int32, ascending: each position's atom
    slots: Array  # (partitions, atoms) int32: each atom's slots


class Windows(NamedTuple):
    """Ascending, disjoint ranges of distances, each cut into bins. All are (windows,) int64.

    A distance's *key* is its float64 bits, which order as it does. A key from `lows` to `highs`
    falls in bin `(key - origins) >> shifts`, or in the nearest bin if there is no such bin.
    """

    lows: Array
    highs: Array
    origins: Array
    shifts: Array


def whole_spans(count: int) -> int:
    """Round up to a multiple of SPAN."""
    return -(-count // SPAN) * SPAN
