"""Building k-d trees and searching them."""

from typing import Any

import cupy
import numpy as np

from gpucvi.backend.cuda._build import node_ranges, order_rows
from gpucvi.backend.cuda.launch import REALS, Kernel
from gpucvi.backend.types import LEAF_SIZE, Array, Neighbors, Norm, Rule, Tree, node_sums

_COLUMNS = (3, 16)  # how many of a query's coordinates a thread can hold in registers
_SLOTS = (1, 8, 16)  # and how many matches; longer lists are heaps in memory, as SLOTS=0

_METRICS: dict[str, Any] = {"REAL": REALS, "MANHATTAN": (False, True), "COLUMNS": _COLUMNS}
_search = Kernel("search.cu", "search", **_METRICS, SLOTS=(0, *_SLOTS), RULED=(False, True))
_sum_within = Kernel("radius.cu", "sum_within", **_METRICS)


def build(X: Array, norm: Norm, groups: Array | None = None) -> Tree:
    """Build a tree on C-contiguous rows, splitting by `groups` (int32) first where given."""
    n_leaves = 1 << (-(-len(X) // LEAF_SIZE) - 1).bit_length()
    rows = order_rows(X, groups, n_leaves)
    points = X.take(rows, axis=0)
    return Tree(points, rows, *node_ranges(points, n_leaves), node_ranges(rows, n_leaves)[0], norm)


def search(
    tree: Tree,
    k: int,
    rule: Rule,
    queries: Array,
    bounds: Array | None = None,
    source: Tree | None = None,
) -> Neighbors:
    """Find the k cheapest matches that `rule` admits for each of `queries`."""
    shape = k, len(queries)
    found = Neighbors(cupy.empty(shape, np.int32), cupy.empty(shape))
    if 0 in shape:
        return found
    n_leaves = len(tree.first_rows) // 2
    ranges = [node_ranges(values, n_leaves) for values in rule[:4]]
    reals = tree.points, tree.lower, tree.upper, (source or tree).points
    dtype = np.promote_types(reals[0].dtype, reals[-1].dtype)
    points, lower, upper, origins = (values.astype(dtype, copy=False) for values in reals)
    _search(
        len(queries),
        *points.shape,
        n_leaves,
        points,
        tree.rows,
        lower,
        upper,
        tree.first_rows,
        origins,
        source is None,
        len(queries),
        cupy.ascontiguousarray(queries),
        *rule,
        *ranges[0],
        *ranges[1],
        ranges[2][0],
        ranges[3][0],
        bounds,
        k,
        *found,
        **_metric(tree),
        SLOTS=next((slots for slots in _SLOTS if k <= slots), 0),
        RULED=any(values is not None for values in rule[:4]),
    )
    return found


def kth_costs(tree: Tree, k: int, queries: Array) -> Array:
    """Return the reduced distance to each query's k-th nearest other point."""
    return search(tree, k, Rule(), queries).costs[-1].copy()


def sum_within(
    tree: Tree, radius: float, width: float | None = None, weights: Array | None = None
) -> Array:
    """Count or weigh, for each position, the other points within the reduced distance `radius`."""
    n, d = tree.points.shape
    sums = cupy.empty(n)
    boxes = len(tree.first_rows) // 2, tree.points, tree.lower, tree.upper
    rate = -1 / width if width else 0.0
    totals = None if weights is None else node_sums(cupy, weights, boxes[0])
    _sum_within(n, n, d, *boxes, radius, bool(width), rate, weights, totals, sums, **_metric(tree))
    return sums


def _metric(tree: Tree) -> dict[str, int]:
    few, many = _COLUMNS
    columns = few if tree.points.shape[1] <= few else many
    return {"MANHATTAN": tree.norm == "manhattan", "COLUMNS": columns}
