"""Forests given as one parent a point, and the edge that each component leaves by."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.types import Array, Neighbors


def find_roots(parents: Array) -> Array:
    """Return the root above each point, as int32. A root is its own parent."""
    roots = np.full(len(parents), -1, np.int32)
    _climb(parents, np.empty(0), roots, np.empty(0))
    return roots


def longest_steps(parents: Array, steps: Array) -> Array:
    """Return the largest of `steps` (float64) on each point's way up; a root's own step is 0."""
    longest = np.empty(len(parents))
    _climb(parents, steps, np.full(len(parents), -1, np.int32), longest)
    return longest


def cheapest_exits(best: Neighbors, rows: Array, components: Array, n_components: int) -> Array:
    """Return the position in each component whose match is cheapest, or -1; int32.

    Edges are ordered by (cost, lower row, higher row), which is the same from both ends.
    """
    exits = np.full(n_components, -1, np.int32)
    _cheapest_exits(*best, rows, components, exits, np.full(n_components, np.inf))
    return exits


@kernel
def _climb(parents: Array, steps: Array, roots: Array, longest: Array) -> None:
    path = np.empty(len(parents), np.int32)
    for start in range(len(parents)):
        point, depth = start, 0
        while item(roots, point) < 0 and item(parents, point) != point:
            path[depth] = point
            point, depth = item(parents, point), depth + 1
        if item(roots, point) < 0:
            roots[point] = point
            if len(steps):
                longest[point] = 0.0
        root = item(roots, point)
        step = item(longest, point) if len(steps) else 0.0
        for level in range(depth - 1, -1, -1):
            point = item(path, level)
            roots[point] = root
            if len(steps):
                step = max(step, item(steps, point))
                longest[point] = step


@kernel
def _cheapest_exits(
    matches: Array, costs: Array, rows: Array, components: Array, exits: Array, lowest: Array
) -> None:
    def ends(q: int) -> tuple[int, int]:
        a, b = item(rows, q), item(rows, item(matches, q))
        return min(a, b), max(a, b)

    for q in range(len(matches)):
        component, cost = item(components, q), item(costs, q)
        if (item(matches, q) >= 0) & (cost <= item(lowest, component)) and (
            cost < item(lowest, component) or ends(q) < ends(item(exits, component))
        ):
            exits[component], lowest[component] = q, cost
