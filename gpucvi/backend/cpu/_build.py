"""Kernels that build a k-d tree."""

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array

_ROW = 0xFFFFFFFF  # a key holds a coarse coordinate above, and the row in these bits
_PROBES = 16  # rows that choose a node's widest column
_TIE_BREAKS = 64  # columns that may decide one split


@kernel
def split(
    start: int, stop: int, span: int, smallest: int, X: Array, groups: Array, keys: Array
) -> None:
    """Halve the node of capacity `span` at keys[start:stop], down to nodes of `smallest`.

    Coordinates are rounded to 24 bits, which can loosen a box but not change an answer. Keys
    differ, so selection stays linear among equal points, and leaves them in row order.
    """
    while span > smallest:
        for first in range(start, stop - span // 2, span):
            low, middle, high = first, first + span // 2, min(first + span, stop)
            # Rows that tie across the middle are ordered by their own widest column, and so on.
            # Otherwise a category of one-hot columns, say, would be dealt to both sides at random.
            for _ in range(_TIE_BREAKS):
                node = keys[low:high]
                varies = _make_keys(X, groups, node)
                select(node, middle - low)
                if not varies:
                    break
                before, after = _gather_ties(node, middle - low)
                if before == 0 or before + after == len(node):  # all tie only by rounding
                    break
                low, high = middle - before, middle + after
        span //= 2


@kernel
def _make_keys(X: Array, groups: Array, node: Array) -> bool:
    """Key the rows by group, or by their widest column; tell whether they were seen to differ."""
    mixed = False
    for i in range(len(node) if len(groups) else 0):
        mixed |= item(groups, node[i] & _ROW) != item(groups, node[0] & _ROW)
    if mixed:
        for i in range(len(node)):
            row = node[i] & _ROW
            node[i] = np.int64(item(groups, row)) << 32 | row
        return True
    d, (column, width) = X.shape[1], _widest(X, node)
    origin = np.float64(item(X, (node[len(node) // 2] & _ROW) * d + column))
    scale = 1 / width if width > 0 else 1.0
    for i in range(len(node)):
        row = node[i] & _ROW
        ordered = np.int64(np.float32((item(X, row * d + column) - origin) * scale).view(np.int32))
        node[i] = (ordered ^ (ordered >> 31 & 0x7FFFFFFF)) << 32 | row
    return width > 0


@kernel
def _gather_ties(node: Array, count: int) -> tuple[int, int]:
    """Move the keys that tie across place `count` next to it; count those before and after."""
    last, following = item(node, 0), item(node, count)
    for i in range(count):
        last = max(last, item(node, i))
    for i in range(count, len(node)):
        following = min(following, item(node, i))
    if last >> 32 != following >> 32:
        return 0, 0
    first = _partition(node, 0, count, last & ~_ROW)
    return count - first, _partition(node, count, len(node), last | _ROW) - count


@inline
def _partition(keys: Array, low: int, high: int, pivot: int) -> int:
    """Move the keys under `pivot` to the front of a range, without branching; return their end."""
    front = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        key = keys[i]
        keys[i] = keys[front]
        keys[front] = key
        front += np.uint64(key < pivot)
    return int(np.int64(front))


@kernel
def _widest(X: Array, node: Array) -> tuple[int, float]:
    """Return the column in which some of the node's rows spread most, and that spread."""
    d = X.shape[1]
    step = max(len(node) // (_PROBES if len(node) < 1024 else 8 * _PROBES), 1)
    column, width = 0, 0.0
    for c in range(d):
        low, high = np.inf, -np.inf
        for i in range(0, len(node), step):
            value = np.float64(item(X, (item(node, i) & _ROW) * d + c))
            low, high = min(low, value), max(high, value)
        if high - low > width:
            column, width = c, high - low
    return column, width


@kernel
def select(keys: Array, count: int) -> None:
    """Move the `count` lowest keys to the front."""
    low, high, seed = 0, len(keys), 1
    while low < count < high:
        size = high - low
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        third = (seed * size >> 31) // 3
        a, b, c = item(keys, low + third), item(keys, low + size // 2), item(keys, high - 1 - third)
        pivot = max(min(a, b), min(max(a, b), c))
        pivot += pivot == min(a, b, c)  # so that the lower side is never empty
        front = _partition(keys, low, high, pivot)
        if front == high:  # keys repeat, and none is above the old pivot
            front = _partition(keys, low, high, pivot - 1)
            if front <= count:
                return
        low, high = (front, high) if front <= count else (low, front)


def node_ranges(values: Array, n_leaves: int) -> tuple[Array, Array]:
    """Return the least and greatest of `values` (by position) in each node, column by column."""
    shape = (2 * n_leaves, *values.shape[1:])
    empty = np.inf if values.dtype.kind == "f" else NO_ROW
    lower, upper = np.full(shape, empty, values.dtype), np.full(shape, -empty, values.dtype)
    if n_leaves:
        _fill_ranges(*(array.reshape(len(array), -1) for array in (values, lower, upper)))
    return lower, upper


@kernel
def _fill_ranges(values: Array, lower: Array, upper: Array) -> None:
    n, d = values.shape
    n_leaves = len(lower) // 2
    for leaf in range(-(-n // LEAF_SIZE)):
        first = leaf * LEAF_SIZE
        for c in range(d):
            low = high = item(values, first * d + c)
            for i in range(LEAF_SIZE):
                value = item(values, min(first + i, n - 1) * d + c)
                low, high = min(low, value), max(high, value)
            lower[n_leaves + leaf, c], upper[n_leaves + leaf, c] = low, high
    for node in range(n_leaves - 1, 0, -1):
        for c in range(d):
            lower[node, c] = min(lower[2 * node, c], lower[2 * node + 1, c])
            upper[node, c] = max(upper[2 * node, c], upper[2 * node + 1, c])
