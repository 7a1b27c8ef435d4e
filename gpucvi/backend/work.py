"""Kinds of work, and the sizes from which "auto" sends host data to a GPU for each.

`python -m benchmarks.switch` measures them; that of SELECTION is an estimate.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple


class Work(NamedTuple):
    """The fewest rows, and the fewest values, at which the GPU repays the transfer."""

    rows: float
    values: float

    def gains(self, data: Any) -> bool:
        """Tell whether an array, a dataframe or a series is that large. Lists never are."""
        is_arrow = hasattr(type(data), "to_pylist")  # its arrays have a length, but no shape
        shape = getattr(data, "shape", None) or (len(data) if is_arrow else 0,)
        if not all(isinstance(length, int) for length in shape):  # a lazy frame
            return False
        size = data.nnz if hasattr(type(data), "tocsr") else math.prod(shape)
        return size >= self.values and shape[0] >= self.rows


ONE_PASS = Work(math.inf, math.inf)  # the CPU reads the values faster than it can send them
CENTRES = Work(10_000, 1_000_000)  # each row against many centres
LABELINGS = Work(500_000, 0)  # many of them, grouped or compared
NEIGHBORS = Work(5_000, 200_000)
PAIRS = Work(10_000, 0)
SELECTION = Work(100_000, 5_000_000)  # most of it is done on a small sample


def together(kinds: Iterable[Work]) -> Work:
    """Return the sizes from which any of several kinds of work on the same data gains."""
    rows, values = zip(ONE_PASS, *kinds, strict=True)
    return Work(min(rows), min(values))
