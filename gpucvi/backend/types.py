"""What the primitives of both backends take and return.

A *row* is an index into the user's data. A *position* is an index into a tree's order, in which
near points lie close together in memory. Searches take and give positions, and break ties by row.

A *reduced distance* orders pairs as the metric does and is cheaper: the sum of squared coordinate
differences for "euclidean", and the distance itself otherwise. It is summed in float64, first
column first and without fused multiply-add, so that every backend gets the same bits.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A NumPy or CuPy array, whichever the backend in use holds."""

BackendName: TypeAlias = Literal["auto", "cpu", "cuda"]
NeighborSearch: TypeAlias = Literal["exact", "approximate"]
Norm: TypeAlias = Literal["euclidean", "manhattan", "precomputed"]

LEAF_SIZE = 16
NO_ROW = 2**31 - 1


class Tree(NamedTuple):
    """A k-d tree, stored as a heap over a power of two of leaves.

    Node 1 is the root and node i has children 2i and 2i + 1. With L = len(first_rows) // 2 leaves,
    node L + j holds positions 16j to 16j + 15. Nodes past the last point are empty: their boxes
    run from +inf to -inf. For a "precomputed" norm, `points` is the matrix of reduced distances,
    positions are rows, and there are no nodes.
    """

    points: Array  # (n, d) float64 or float32, by position
    rows: Array  # (n,) int32: the row at each position
    lower: Array  # (2L, d), typed as points: each node's tight box
    upper: Array
    first_rows: Array  # (2L,) int32: each node's lowest row, NO_ROW when empty
    norm: Norm
    skew: float = 0.0  # the most by which a matrix differs from its transpose


def node_sums(xp: Any, values: Array, n_leaves: int) -> Array:
    """Return the float64 sum of `values` (by position) in each node, added by halves."""
    level, levels = xp.zeros(n_leaves * LEAF_SIZE), []
    level[: len(values)] = values
    while len(level) > 1:
        level = level[::2] + level[1::2]
        if len(level) <= n_leaves:
            levels.append(level)
    return xp.concatenate([xp.zeros(1), *levels[::-1]])


class Rule(NamedTuple):
    """Which points r a query q may be matched with, and at what cost. Arrays go by position.

    A point is never matched with itself. The cost is the reduced distance d; with weights it is
    max(d, w[q], w[r]), or d + (w[q] + w[r]) when `additive`.
    """

    groups: Array | None = None  # int32: r is in q's group
    components: Array | None = None  # int32, from 0: r is not in q's component
    ranks: Array | None = None  # float64: (rank, row) of r is lower than that of q
    weights: Array | None = None  # float64, not negative
    additive: bool = False


class Neighbors(NamedTuple):
    """Matches in order of (cost, row): entry [j, i] is the j-th of query i.

    Where matches run out, the position is -1 and the cost infinite. With one match a query, as in
    `lists.scan`, the first axis is left out.
    """

    positions: Array  # (k, queries) int32
    costs: Array  # (k, queries) float64
