"""What the `codes` primitives of both backends take and return."""

from typing import NamedTuple

from gpucvi.backend.types import Array

LONGEST = 22_000  # of a code, so that the squared distance of two codes fits int32
WIDEST_ENTRY = 2.0**20
ROW_BITS = 32
NO_MATCH = 2**63 - 1


class Codes(NamedTuple):
    """Rows rounded to whole numbers, whose products are exact in any order and on any device."""

    values: Array  # (n, d) int16; a column of zeros makes d even
    norms: Array  # (n,) int32: the squared lengths


class Ragged(NamedTuple):
    """Sequences of numbers: the i-th is `entries[starts[i] : starts[i + 1]]`."""

    starts: Array  # int64
    entries: Array  # int32
