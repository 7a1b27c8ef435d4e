"""Every point's nearest neighbours at once, on the CPU, with one product for each pair of points.

Two runs are compared unless they are known to lie too far apart. Their tile serves both: each point
keeps a shortlist of its lowest bounds. Only those are measured, and a point is settled unless its
last match comes after the last bound on its list, by (distance, row). Between whole numbers, bounds
round up to the distances, so ties settle too.
Threads may change a list, but not a settled answer.
"""

import threading

import numpy as np

from gpucvi.backend.cpu import _top_k
from gpucvi.backend.cpu.operands import aligned
from gpucvi.backend.tile_sources import padded
from gpucvi.backend.tile_types import Tile
from gpucvi.backend.types import NO_ROW, Array, Neighbors
from gpucvi.neighbors._shortlists import EMPTY, ROW, sift
from gpucvi.neighbors.pivot_blocks import Runs

MOST_LISTED = 256  # neighbours; the cost of an entry grows with the list

_STRIP = 192  # rows: whole leaves, and enough to repay laying out the columns
_CHECKED = 1 << 17  # values at a time
_MEASURED = 1 << 21  # columns of exact distances that are worth a task
_TRIALS = 64  # points that show whether shortlists can settle this data


def search_all(runs: Runs, k: int) -> tuple[Neighbors, Array]:
    """Return the k nearest points of every position, and a mask of answers that may be wrong."""
    n, tiles = len(runs.order), runs.backend.tiles
    found = Neighbors(np.full((k, n), -1, np.int32), np.full((k, n), np.inf))
    unsettled = np.ones(n, bool)
    lists = _Shortlists(runs, k)
    tiles.run(lists.compare_within, len(runs.runs), 1)
    # Neighbours that float32 cannot tell apart would waste the other products.
    if lists.settle(slice(None, None, -(-n // _TRIALS)))[-1].mean() > 0.5:
        return found, unsettled
    tiles.run(lists.compare_with_later, len(runs.runs), 1)

    def settle(start: int, stop: int) -> None:
        own = runs.order[start:stop]
        positions, costs, unsettled[own] = lists.settle(slice(start, stop))
        found.positions[:, own], found.costs[:, own] = positions.T, costs.T

    tiles.run(settle, n, -(-_MEASURED // (lists.lists.shape[1] * runs.tree.points.shape[1])))
    return found, unsettled


class _Shortlists:
    """The lists of the runs' points, by number."""

    def __init__(self, runs: Runs, k: int) -> None:
        self.runs, self.tree, self.k = runs, runs.tree, k
        n, d = self.tree.points.shape
        self.locks = [threading.Lock() for _ in runs.runs]
        # Bounds loosen with the columns, so more of them come between the true neighbours'.
        self.lists = aligned((n, padded(k + 3 + k // 8 + min(d // 256, 32))), np.int64)
        self.lists[:] = EMPTY
        self.limits = np.full(padded(n) + padded(1), EMPTY)
        self.rows = np.resize(self.tree.rows.astype(np.int64), len(self.limits))
        self.numbers = np.empty(n, np.int64)  # of each row
        self.numbers[self.tree.rows] = np.arange(n)
        self.grain = runs.tile_source.scale**2 if _are_whole(self.tree.points) else 0.0

    def compare_within(self, run: int, _: int) -> None:
        """Enter a run's own pairs, in strips that begin at the diagonal."""
        own, tile_source = self.runs.runs[run], self.runs.tile_source
        for first in range(own.start, own.stop, _STRIP):
            members = np.arange(first, min(first + _STRIP, own.stop))
            self._sift(
                tile_source.bound(self.tree.points, members, own.start, skip=first - own.start)
            )

    def compare_with_later(self, run: int, following: int) -> None:
        """Enter the pairs of a run and each later one that is near enough, the nearest first."""
        runs, limits = self.runs, self.limits
        own, floors = runs.runs[run], (runs.gaps[run].view(np.int64) & ~ROW).tolist()
        for other in (following + runs.spacings[run, following:].argsort()).tolist():
            if (
                floors[other] | runs.first_rows[other] < limits[own].max()
                or floors[other] | runs.first_rows[run] < limits[runs.runs[other]].max()
            ):
                tile = runs.compare(run, other)
                with self.locks[run], self.locks[other]:  # in ascending order, so never in a ring
                    self._sift(tile)
                del tile  # so that the next one can take its memory

    def _sift(self, tile: Tile) -> None:
        ends = int(tile.members[0]), tile.start, tile.stop
        sift(tile.values, tile.offsets, *ends, self.grain, self.rows, self.lists, self.limits)

    def settle(self, numbers: slice) -> tuple[Array, Array, Array]:
        """Return the positions and costs of some points' matches, and whether each is in doubt."""
        queries, unit = (
            np.arange(*numbers.indices(len(self.lists))),
            self.runs.tile_source.scale**-2,
        )
        costs, keys = np.empty((len(queries), self.k)), np.empty((len(queries), self.k), np.int64)
        _top_k.rank(queries, self.lists, unit, self.numbers, self.tree.points, costs, keys)
        cost, last = costs[:, -1], self.lists[numbers, -1]
        floor = (last & ~ROW).view(np.float64) * unit
        sure = np.where(keys[:, -1] >> 32 <= last & ROW, cost <= floor, cost < floor)
        return self.runs.order.take(keys & NO_ROW, mode="clip"), costs, (last == EMPTY) | ~sure


def _are_whole(points: Array) -> bool:
    """Tell whether all values are integers. Most data shows that it is not in its first block."""
    blocks = np.array_split(points, -(-points.size // _CHECKED))
    return all((block == np.rint(block)).all() for block in blocks)
