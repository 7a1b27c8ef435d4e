"""Building k-d trees and searching them."""

import numpy as np

from gpucvi._runtime.threads import run_each, run_ranges
from gpucvi.backend.cpu import _build, _radius, _walk
from gpucvi.backend.cpu._matches import SHORT
from gpucvi.backend.cpu.arrays import take
from gpucvi.backend.cpu.operands import present, rule_arrays
from gpucvi.backend.types import LEAF_SIZE, Array, Neighbors, Norm, Rule, Tree, node_sums

_SUBTREE = 1 << 19  # values that one thread splits down to leaves, counting 28 more for each row
_WIDE_BATCH = 256  # queries that are worth a thread, where each is costly


def build(X: Array, norm: Norm, groups: Array | None = None) -> Tree:
    """Build a tree on C-contiguous rows, splitting by `groups` (int32) first where given.

    Backends may order the points differently: no answer depends on the order.
    """
    n_leaves = 1 << (-(-len(X) // LEAF_SIZE) - 1).bit_length()
    keys = np.arange(len(X), dtype=np.int64)
    labels = present(groups, np.int32)
    span = n_leaves * LEAF_SIZE
    while span > LEAF_SIZE and span * (X.shape[1] + 28) > _SUBTREE:
        run_ranges(_build.split, len(X), span, span, span // 2, X, labels, keys)
        span //= 2
    run_ranges(_build.split, len(X), span, span, LEAF_SIZE, X, labels, keys)
    rows = keys.astype(np.int32)
    points = take(X, rows)
    (lower, upper), (first_rows, _) = run_each(
        lambda values: _build.node_ranges(values, n_leaves), [points, rows]
    )
    return Tree(points, rows, lower, upper, first_rows, norm)


def search(
    tree: Tree,
    k: int,
    rule: Rule,
    queries: Array,
    bounds: Array | None = None,
    source: Tree | None = None,
) -> Neighbors:
    """Find the k cheapest matches that `rule` admits for each of `queries`.

    Parameters
    ----------
    queries : int32 array
        Ascending positions.
    bounds : float64 array, optional
        For k = 1 and a rule with components: one cost for each component, which the search lowers
        in place as it finds cheaper matches. A query may come back empty, but only if its match
        costs more than its component's final bound.
    source : Tree, optional
        The tree that `queries` refer to, if not the one searched. The rule is then empty.
    """
    return _search(tree, k, rule, queries, bounds, source, k)


def kth_costs(tree: Tree, k: int, queries: Array) -> Array:
    """Return the reduced distance to each query's k-th nearest other point, which must exist."""
    return _search(tree, k, Rule(), queries, None, None, 1).costs[0]


def _search(
    tree: Tree,
    k: int,
    rule: Rule,
    queries: Array,
    bounds: Array | None,
    source: Tree | None,
    n_kept: int,
) -> Neighbors:
    """Search, and keep the last `n_kept` matches of each query: all k, or one."""
    found = Neighbors(np.empty((n_kept, len(queries)), np.int32), np.empty((n_kept, len(queries))))
    n_leaves = len(tree.first_rows) // 2
    arrays = rule_arrays(rule)
    ranges = [_build.node_ranges(values, n_leaves if len(values) else 0) for values in arrays]
    rows, *arrays = (
        np.resize(values, LEAF_SIZE) if 0 < len(values) < LEAF_SIZE else values
        for values in (tree.rows, *arrays)
    )
    run_ranges(
        _walk.walk,
        len(queries),
        _WIDE_BATCH if k > SHORT else _batch(tree),
        tree.points,
        rows,
        *tree[2:5],
        tree.norm == "manhattan",
        (source or tree).points,
        source is None,
        queries,
        *arrays,
        rule.additive,
        *ranges[0],
        *ranges[1],
        ranges[2][0],
        ranges[3][0],
        present(bounds, np.float64),
        k,
        *found,
    )
    return found


def sum_within(
    tree: Tree, radius: float, width: float | None = None, weights: Array | None = None
) -> Array:
    """Count, for each position, the other points at a reduced distance d of at most `radius`.

    With `width`, each counts as exp(-d / width), or exp(-d² / width) under the Manhattan norm.
    With `weights` (float64, by position), that is multiplied by its own. The result is float64.
    """
    sums = np.empty(len(tree.rows))
    manhattan = tree.norm == "manhattan"
    boxes = tree.points, tree.lower, tree.upper
    totals = None if weights is None else node_sums(np, weights, len(tree.first_rows) // 2)
    weighing = width or 0.0, *(present(values, np.float64) for values in (weights, totals))
    run_ranges(
        _radius.sum_within, len(sums), _batch(tree), *boxes, manhattan, radius, *weighing, sums
    )
    return sums


def _batch(tree: Tree) -> int:
    """Return how many queries a thread takes at a time: fewer where each costs more."""
    return 4096 if tree.points.shape[1] <= 3 else _WIDE_BATCH
