"""Answers read from neighbour lists that are already known, which spare most searches."""

import cupy
import numpy as np

from gpucvi.backend.cuda.launch import Kernel
from gpucvi.backend.types import Array, Neighbors, Rule

_VALUES = (np.int32, np.int64, np.float64)

_count = Kernel("count.cu", "count", VALUE=_VALUES)
_scan = Kernel("scan.cu", "scan")
_mark_open = Kernel("scan.cu", "mark_open")


def count(positions: Array, values: Array, own: Array, *, greater: bool) -> Array:
    """Count the entries of each list i whose value differs from, or is greater than, `own[i]`."""
    counts = cupy.empty(len(own), np.int32)
    dtype = np.result_type(values.dtype, own.dtype, np.int32)
    compared = (cupy.ascontiguousarray(array, dtype) for array in (values, own))
    lists = cupy.ascontiguousarray(positions)
    _count(len(own), *lists.shape, lists, *compared, greater, counts)
    return counts


def scan(
    lists: Neighbors, rows: Array, rule: Rule, best: Neighbors, bounds: Array | None = None
) -> Array:
    """Bring each position's cheapest match under `rule` up to date, as far as its list can tell."""
    k, n = lists.positions.shape
    lightest = rule.weights.min() if rule.additive and rule.weights is not None else None
    _scan(n, k, n, *lists, rows, *rule, lightest, bounds, *best)
    is_open = cupy.empty(n, np.bool_)
    _mark_open(n, n, rule.components, bounds, *best, is_open)
    return cupy.flatnonzero(is_open).astype(np.int32)
