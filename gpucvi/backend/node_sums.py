"""Sums over the nodes of a tree, for either array module."""

from typing import Any

from gpucvi.backend.types import LEAF_SIZE, Array


def node_sums(xp: Any, values: Array, n_leaves: int) -> Array:
    """Return the float64 sum of `values` (by position) in each node, added by halves."""
    level, levels = xp.zeros(n_leaves * LEAF_SIZE), []
    level[: len(values)] = values
    while len(level) > 1:
        level = level[::2] + level[1::2]
        if len(level) <= n_leaves:
            levels.append(level)
    return xp.concatenate([xp.zeros(1), *levels[::-1]])
