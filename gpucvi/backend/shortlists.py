"""Every point's nearest neighbours at once, on the CPU, with one product for each pair of points.

The points are gathered round pivots into runs, and two runs are compared unless their balls lie
too far apart. Their tile serves both: each point keeps a shortlist of its lowest bounds. Only those
are measured, and a point is settled unless its last match comes after the last bound on its list,
by (distance, row). Between whole numbers, bounds round up to the distances, so ties settle too.
Threads may change a list, but not a settled answer.
"""

import threading
from itertools import pairwise

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.budget import fit_tile
from gpucvi.backend.cpu import _absorb
from gpucvi.backend.cpu._shortlists import EMPTY, ROW, sift
from gpucvi.backend.suppliers import Products, new_block, padded
from gpucvi.backend.tile_types import FAR, NO_KEY, UNDERFLOW
from gpucvi.backend.types import NO_ROW, Array, Neighbors, Tree

MOST_LISTED = 128  # neighbours; the cost of an entry grows with the list

_MOST_PIVOTS = 128
_CANDIDATES = 8  # sampled points for each pivot
_CHECKED = 1 << 17  # values at a time
_TRIALS = 64  # points that show whether shortlists can settle this data


def search_all(backend: Backend, tree: Tree, k: int) -> tuple[Neighbors, Array]:
    """Return the k nearest points of every position, and a mask of answers that may be wrong."""
    n, tiles = len(tree.rows), backend.tiles
    found = Neighbors(np.full((k, n), -1, np.int32), np.full((k, n), np.inf))
    unsettled = np.ones(n, bool)
    span, memory = tiles.span(), backend.memory
    n_bytes = 8 * (span + 2 * tree.points.shape[1]) * memory.tiles_at_once()
    if fit_tile(memory.free_bytes, 1, span, n_bytes, "tile of the search") < span:
        return found, unsettled  # the tiled search can make its tiles smaller
    lists = _Shortlists(backend, tree, k)
    tiles.run(lists.compare_within, len(lists.runs), 1)
    # Neighbours that float32 cannot tell apart would waste the other products.
    if lists.settle(slice(None, None, -(-n // _TRIALS)))[-1].mean() > 0.5:
        return found, unsettled
    tiles.run(lists.compare_with_later, len(lists.runs), 1)

    def settle(start: int, stop: int) -> None:
        own = lists.order[start:stop]
        positions, costs, unsettled[own] = lists.settle(slice(start, stop))
        found.positions[:, own], found.costs[:, own] = positions.T, costs.T

    tiles.run(settle, n, span)
    return found, unsettled


class _Shortlists:
    """The lists of a tree's points, which are numbered along `order`."""

    def __init__(self, backend: Backend, tree: Tree, k: int) -> None:
        n, d = tree.points.shape
        self.backend, self.tree, self.k = backend, tree, k
        self.order, starts = _gather(backend, tree)
        self.runs = [slice(*ends) for ends in pairwise([*starts, n])]
        self.locks = [threading.RLock() for _ in starts]
        self.supplier = Products(backend, tree, starts, self.order)
        self.centres, self.radii = self.supplier.balls()
        # Bounds loosen with the columns, so more of them come between the true neighbours'.
        self.lists = np.full((n, 1 + padded(k + 3 + k // 8 + min(d // 256, 32))), EMPTY)
        self.lists[:, 0] = 0
        self.limits = np.full(padded(n) + padded(1), EMPTY)
        self.rows = np.resize(tree.rows[self.order].astype(np.int64), len(self.limits))
        self.first_rows = np.minimum.reduceat(self.rows[:n], starts)
        self.positions = np.empty(n, np.int64)  # of each row
        self.positions[tree.rows] = np.arange(n)
        self.grain = self.supplier.scale**2 if _are_whole(tree.points) else 0.0

    def compare_within(self, run: int, _: int) -> None:
        self._compare(run, [run], np.zeros(len(self.runs), np.int64))

    def compare_with_later(self, run: int, following: int) -> None:
        everyone, supplier, tiles = np.arange(len(self.runs)), self.supplier, self.backend.tiles
        _, norms, _ = tiles.pack(self.centres, everyone, self.centres[run], supplier.scale)
        gaps = np.maximum(np.sqrt(np.maximum(norms, 0)) - self.radii - self.radii[run], 0)
        later = following + np.argsort(norms[following:])
        floors = np.maximum(gaps**2 * (1 - supplier.error) - UNDERFLOW, 0)
        self._compare(run, later.tolist(), floors.view(np.int64) & ~ROW)

    def _compare(self, run: int, others: list[int], floors: Array) -> None:
        """Enter the pairs of `run` and each of `others`; no entry is below that run's `floors`."""
        own, limits, block = self.runs[run], self.limits, None
        queries = self.order[own]
        members = np.arange(len(queries))
        for other in others:
            theirs = self.runs[other]
            lowest = floors[other] | self.first_rows[[other, run]]
            if lowest[0] >= limits[own].max() and lowest[1] >= limits[theirs].max():
                continue
            block = block or new_block(np, self.supplier, self.tree, None, queries, 0, FAR)
            tile = self.supplier.tile(self.tree, queries, block, members, theirs.start)
            ends = own.start, theirs.start, theirs.stop
            with self.locks[run], self.locks[other]:  # in ascending order, so never in a ring
                sift(tile.values, tile.offsets, *ends, self.grain, self.rows, self.lists, limits)
            del tile  # so that the next one can take its memory

    def settle(self, numbers: slice) -> tuple[Array, Array, Array]:
        """Return the positions and costs of some points' matches, and whether each is in doubt."""
        entries, queries = self.lists[numbers, 1:], np.ascontiguousarray(self.order[numbers])
        floors = (entries & ~ROW).view(np.float64) * self.supplier.scale**-2
        listed = self.positions[entries & ROW]
        shape = len(queries), self.k
        costs, keys = np.full(shape, np.inf), np.full(shape, NO_KEY)
        _absorb.rank(queries, listed, floors, self.tree.points, self.tree.rows, costs, keys)
        cost, floor, last = costs[:, -1], floors[:, -1], entries[:, -1]
        sure = np.where(keys[:, -1] >> 32 <= last & ROW, cost <= floor, cost < floor)
        return keys & NO_ROW, costs, (last == EMPTY) | ~sure


def _are_whole(points: Array) -> bool:
    """Tell whether all values are integers. Most data shows that it is not in its first block."""
    blocks = np.array_split(points, -(-points.size // _CHECKED))
    return all((block == np.rint(block)).all() for block in blocks)


def _gather(backend: Backend, tree: Tree) -> tuple[Array, list[int]]:
    """Order the positions by their nearest pivot; return them, and where each run starts."""
    n, span = len(tree.rows), backend.tiles.span()

    def bounds(supplier: Products, queries: Array) -> tuple[Array, Array]:
        block = new_block(np, supplier, tree, None, queries, 0, FAR)
        tile = supplier.tile(tree, queries, block, np.arange(len(queries)), 0)
        return tile.values[:, : tile.stop], tile.offsets

    def among(positions: Array) -> Products:
        return Products(backend, tree._replace(points=tree.points[positions]), [0])

    # Each pivot is the farthest from those before, so that every distinct cluster gets one.
    count = min(-(-2 * n // span), _MOST_PIVOTS)
    sample = np.arange(0, n, -(-n // (_CANDIDATES * count)))
    ((values, offsets),) = backend.tiles.run(lambda *_: bounds(among(sample), sample), 1, 1)
    pivots, gaps = [], np.full(len(sample), np.inf)
    for _ in range(count):
        pivots.append(gaps.argmax())
        gaps = np.minimum(gaps, offsets + values[:, pivots[-1]])
    supplier = among(sample[pivots])
    nearest = backend.tiles.run(
        lambda *ends: bounds(supplier, np.arange(*ends))[0].argmin(axis=1), n, span // 4
    )
    cells = np.concatenate(nearest).astype(np.int16)
    starts = []
    for start, stop in pairwise([0, *np.bincount(cells).cumsum().tolist()]):
        parts = -(-(stop - start) // span)
        starts += [start + (stop - start) * part // parts for part in range(parts)]
    return np.argsort(cells, kind="stable"), starts
