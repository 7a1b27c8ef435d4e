"""Forests given as one parent a point, and the edge that each component leaves by."""

import cupy
import numpy as np

from gpucvi.backend.cuda.launch import Kernel
from gpucvi.backend.types import Array, Neighbors

_HOPS = 16  # each launch divides a forest's depth by this

_climb = Kernel("forests.cu", "climb")
_narrow_exits = Kernel("forests.cu", "narrow_exits")


def find_roots(parents: Array) -> Array:
    """Return the root above each point, as int32. A root is its own parent."""
    return _flatten(parents, None)[0]


def longest_steps(parents: Array, steps: Array) -> Array:
    """Return the largest of `steps` (float64) on each point's way up; a root's own step is 0."""
    return _flatten(parents, cupy.ascontiguousarray(steps))[1]


def cheapest_exits(best: Neighbors, rows: Array, components: Array, n_components: int) -> Array:
    """Return the position in each component whose match is cheapest, or -1; int32."""
    lowest = cupy.full(n_components, np.inf)
    first_ends = cupy.full(n_components, 2**63 - 1, np.int64)
    exits = cupy.full(n_components, -1, np.int32)
    found = lowest, first_ends, exits.view(np.uint32)  # unsigned, -1 is above every position
    for part in range(3):
        _narrow_exits(len(rows), part, len(rows), *best, rows, components, *found)
    return exits


def _flatten(parents: Array, steps: Array | None) -> tuple[Array, Array]:
    """Climb as often as the deepest possible forest needs, and so never wait for the device."""
    n, depth = len(parents), 1
    parents = cupy.ascontiguousarray(parents, np.int32)
    while depth <= max(n, 1):
        ancestors, longest = cupy.empty(n, np.int32), None if steps is None else cupy.empty(n)
        _climb(n, n, _HOPS, parents, steps, ancestors, longest)
        parents, steps, depth = ancestors, longest, depth * _HOPS
    return parents, steps
