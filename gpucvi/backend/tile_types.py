"""What the `tiles` primitives of both backends take and return."""

import sys
from typing import NamedTuple

from gpucvi.backend.types import NO_ROW, Array

FAR = sys.float_info.max  # the highest cost that a match may have
NO_KEY = NO_ROW << 32  # a key holds a match's row above its position
CLIP = 2.0**50  # scaled coordinates stop here, so that sums of their squares fit float32
UNDERFLOW = 2.0**-100  # more than such a sum can lose to numbers too small for float32
SHORTEST = 2.0**-80  # added to lengths, to cover a product of a huge number and a vanished one
WIDEST = 1 << 20  # the most columns for which these three hold


class Block(NamedTuple):
    """The m queries that are searched together, and their matches so far."""

    coordinates: Array  # (m, d) float64; d is 0 where tiles are exact
    positions: Array  # (m,) int32, or -1 for a query that is not among the points
    costs: Array  # (k, m) float64, in order of (cost, key)
    keys: Array  # (k, m) int64; NO_KEY in a free slot, whose cost is the most that is accepted


class Tile(NamedTuple):
    """Bounds on the reduced distances from some of a block's queries to a range of positions.

    Query `members[i]` is at least `unit * (offsets[i] + values[i, j])` from position `start + j`.
    With a = `query_lengths[i]`, b = `lengths[j]` and e = `error`, that is too low by at most
    `unit * (2e (b + e a) (2a + b) + 8 UNDERFLOW)`. Without offsets, the values are the distances;
    or, on the CPU, exceed by at most `error` the lesser of a matrix's two values for the pair.
    """

    members: Array  # int64: the queries' places in the block
    start: int
    stop: int
    values: Array  # (members, stop - start rounded up to LEAF_SIZE) float32 or float64
    unit: float = 1.0  # a power of two
    error: float = 0.0
    offsets: Array | None = None  # float64, as are the lengths
    query_lengths: Array | None = None
    lengths: Array | None = None
