"""DBCV's spanning trees. Ties decide their shape, so they are grown by Prim's rule, on the host."""

from itertools import pairwise

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    WIDTH,
    absolute,
    convert,
    item,
    least,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from gpucvi._runtime.threads import run_each
from gpucvi.backend.types import NO_ROW, Array, Norm

_TASK = 1 << 22  # columns of distances that a thread takes at a time, unless one cluster is more


def prim_trees(
    X: np.ndarray, norm: Norm, members: np.ndarray, sizes: np.ndarray, cores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's parent (a member) and the cost of that edge; a root is its own parent.

    `members` lists each cluster's rows in ascending order, one cluster after another. An edge costs
    max(reduced distance, both cores). A tree starts at its first row and adds the cheapest outside
    point, the lowest row on ties, by the earliest of its cheapest edges.
    """
    parents, costs = np.arange(len(members), dtype=np.int32), np.zeros(len(members))
    order = np.argsort(-sizes)  # the largest first, so that threads finish together
    starts, sizes = (sizes.cumsum() - sizes)[order], sizes[order]
    work = (sizes + 64.0) * sizes * (1 if norm == "precomputed" else X.shape[1])
    tasks = (work.cumsum() - work) // _TASK
    cuts = [0, *(np.flatnonzero(np.diff(tasks)) + 1), len(sizes)]
    shared = X, norm == "manhattan", norm == "precomputed", members, cores, parents, costs
    run_each(lambda task: _grow(starts[slice(*task)], sizes[slice(*task)], *shared), pairwise(cuts))
    return parents, costs


@kernel
def _grow(
    starts: Array,
    sizes: Array,
    X: Array,
    manhattan: bool,
    precomputed: bool,
    members: Array,
    cores: Array,
    parents: Array,
    costs: Array,
) -> None:
    """Grow the trees of some clusters, of which the first is the largest.

    The outside points lie in slots, in row order. A slot whose point has joined the tree has an
    infinite core and cost, until enough of them are worth closing up.
    """
    d, room = X.shape[1], (sizes[0] + WIDTH - 1) // WIDTH * WIDTH
    panels = np.zeros((room // WIDTH, 0 if precomputed else d, WIDTH), X.dtype)
    outside, sources = np.empty(room, np.int64), np.empty(room, np.int64)
    own_cores, best = np.empty(room), np.empty(room)
    lanes, gathered = np.empty(WIDTH, np.int64), np.empty(WIDTH)
    for lane in range(WIDTH):
        lanes[lane] = lane

    for cluster in range(len(starts)):
        newest, n_slots = starts[cluster], sizes[cluster] - 1
        for slot in range(n_slots):
            outside[slot], best[slot] = newest + 1 + slot, np.inf
            own_cores[slot] = cores[newest + 1 + slot]
        for remaining in range(n_slots, 0, -1):
            if remaining == sizes[cluster] - 1 or n_slots - remaining >= max(n_slots // 16, WIDTH):
                filled = 0
                for slot in range(n_slots):
                    if own_cores[slot] < np.inf:
                        outside[filled], sources[filled] = outside[slot], sources[slot]
                        own_cores[filled], best[filled] = own_cores[slot], best[slot]
                        offset = members[outside[slot]] * d
                        for c in range(panels.shape[1]):
                            panels[filled // WIDTH, c, filled % WIDTH] = item(X, offset + c)
                        filled += 1
                n_slots = filled
                for slot in range(n_slots, min(n_slots + WIDTH, room)):
                    outside[slot], own_cores[slot], best[slot] = newest, np.inf, np.inf

            offset, core = members[newest] * d, cores[newest]
            lowest, places = splat(np.inf), splat(0)
            for first in range(0, n_slots, WIDTH):
                distance = splat(0.0)
                if precomputed:
                    for lane in range(WIDTH):
                        other = item(members, item(outside, first + lane))
                        gathered[lane] = item(X, offset + other)
                    distance = load(gathered, 0)
                for c in range(panels.shape[1]):
                    column = convert(load(panels, first * d + c * WIDTH), np.float64)
                    side = column - item(X, offset + c)
                    distance += absolute(side) if manhattan else side * side
                offer = maximum(maximum(distance, load(own_cores, first)), core)
                held = load(best, first)
                store(sources, first, where(offer < held, newest, load(sources, first)))
                held = minimum(offer, held)
                store(best, first, held)
                places = where(held < lowest, first, places)
                lowest = minimum(held, lowest)

            cost = least(lowest)
            slot = least(where(lowest == cost, places + load(lanes, 0), NO_ROW))
            newest = outside[slot]
            parents[newest], costs[newest] = sources[slot], cost
            own_cores[slot] = best[slot] = np.inf
