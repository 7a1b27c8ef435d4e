"""Building a k-d tree one level at a time, each by one radix sort of all rows."""

import cupy
import numpy as np

from gpucvi.backend.cuda.launch import BLOCK, REALS, Kernel
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array

_choose_columns = Kernel("split.cu", "choose_columns", REAL=REALS)
_make_keys = Kernel("split.cu", "make_keys", REAL=REALS)
_fill_ranges = Kernel("ranges.cu", "fill_ranges", VALUE=(*REALS, np.int32))


def order_rows(X: Array, groups: Array | None, n_leaves: int) -> Array:
    """Return the row at each position. Sorts are stable, which leaves equal points in row order."""
    n, d = X.shape
    rows, group_starts = cupy.arange(n, dtype=np.int32), None
    if groups is not None:
        rows = groups.argsort().astype(np.int32)
        ordered = groups.take(rows)
        group_starts = cupy.searchsorted(ordered, ordered)
    keys = cupy.empty(n, np.uint64)
    span = n_leaves * LEAF_SIZE
    while span > LEAF_SIZE:
        widest = cupy.zeros(-(-n // span), np.uint64)
        _choose_columns(len(widest) * d, n, d, X, rows, span, widest)
        _make_keys(n, n, d, X, rows, span, widest, group_starts, keys)
        rows = rows.take(keys.argsort())
        span //= 2
    return rows


def node_ranges(values: Array | None, n_leaves: int) -> tuple[Array, Array]:
    """Return the least and greatest of `values` (by position) in each node, column by column."""
    if values is None:
        return None, None
    shape = (2 * n_leaves, *values.shape[1:])
    lower, upper = cupy.empty(shape, values.dtype), cupy.empty(shape, values.dtype)
    empty = np.inf if values.dtype.kind == "f" else NO_ROW
    n, d, width = len(values), values.size // len(values), n_leaves
    while width:
        grid = -(-width // BLOCK), min(-(-d // 4), 1024)
        _fill_ranges.launch(grid, BLOCK, n, d, values, n_leaves, width, empty, lower, upper)
        width //= 2 * BLOCK
    return lower, upper
