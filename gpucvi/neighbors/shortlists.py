"""Every point's nearest neighbours at once, on the CPU, with one product for each pair of points.

Two pivot blocks are compared unless they are known to lie too far apart. Their tile serves both:
each point keeps a shortlist of its lowest bounds. Only those are measured, and a point is settled
unless its last match comes after the last bound on its list, by (distance, row). Between whole
numbers, bounds round up to the distances, so ties settle too.
Threads may change a list, but not a settled answer.
"""

import threading

import numpy as np

from gpucvi._runtime.simd import aligned
from gpucvi.backend.cpu import _top_k
from gpucvi.backend.tile_sources import padded
from gpucvi.backend.tile_types import Tile
from gpucvi.backend.types import NO_ROW, Array, Neighbors
from gpucvi.neighbors._shortlists import EMPTY, ROW, sift
from gpucvi.neighbors.pivot_blocks import PivotBlocks

MOST_LISTED = 256  # neighbours; the cost of an entry grows with the list

_CHECKED = 1 << 17  # values at a time
_MEASURED = 1 << 21  # columns of exact distances that are worth a task
_TRIALS = 64  # points that show whether shortlists can settle this data


def search_all(blocks: PivotBlocks, k: int) -> tuple[Neighbors, Array]:
    """Return the k nearest points of every position, and a mask of answers that may be wrong."""
    n, tiles = len(blocks.order), blocks.backend.tiles
    found = Neighbors(np.full((k, n), -1, np.int32), np.full((k, n), np.inf))
    unsettled = np.ones(n, bool)
    lists = _Shortlists(blocks, k)
    blocks.run(lists.compare_within, len(blocks.slices), 1)
    # Neighbours that float32 cannot tell apart would waste the other products.
    if lists.settle(slice(None, None, -(-n // _TRIALS)))[-1].mean() > 0.5:
        return found, unsettled
    blocks.run(lists.compare_with_later, len(blocks.slices), 1)

    def settle(start: int, stop: int) -> None:
        own = blocks.order[start:stop]
        positions, costs, unsettled[own] = lists.settle(slice(start, stop))
        found.positions[:, own], found.costs[:, own] = positions.T, costs.T

    each = lists.lists.shape[1] * (blocks.tree.points.shape[1] + 48)  # with reading and ranking
    tiles.run(settle, n, -(-_MEASURED // each))
    return found, unsettled


class _Shortlists:
    """The lists of the pivot blocks' points, by number."""

    def __init__(self, blocks: PivotBlocks, k: int) -> None:
        self.blocks, self.tree, self.k = blocks, blocks.tree, k
        n, d = self.tree.points.shape
        self.locks = [threading.Lock() for _ in blocks.slices]
        # Bounds loosen with the columns, so more of them come between the true neighbours'.
        self.lists = aligned((n, padded(k + 3 + k // 8 + min(d // 256, 32))), np.int64)
        self.lists[:] = EMPTY
        self.limits = np.full(padded(n) + padded(1), EMPTY)
        self.ceilings = np.full(len(self.limits), np.inf, np.float32)
        self.rows = np.resize(self.tree.rows.astype(np.int64), len(self.limits))
        self.numbers = np.empty(n, np.int64)  # of each row
        self.numbers[self.tree.rows] = np.arange(n)
        self.grain = blocks.tile_source.scale**2 if _are_whole(self.tree.points) else 0.0

    def compare_within(self, block: int, _: int) -> None:
        """Enter a pivot block's own pairs."""
        for tile in self.blocks.compare_own(block):
            self._sift(tile)

    def compare_with_later(self, block: int, following: int) -> None:
        """Enter the pairs of a pivot block and each later one within reach, the nearest first."""
        blocks, limits = self.blocks, self.limits
        own, floors = blocks.slices[block], (blocks.gaps[block].view(np.int64) & ~ROW).tolist()
        for other in (following + blocks.spacings[block, following:].argsort()).tolist():
            floor = floors[other] | blocks.first_rows[other]
            if (
                floor < limits[own.start]  # which usually settles it
                or floor < limits[own].max()
                or floors[other] | blocks.first_rows[block] < limits[blocks.slices[other]].max()
            ):
                tile = blocks.compare(block, other)
                with self.locks[block], self.locks[other]:  # in ascending order, so never in a ring
                    self._sift(tile)
                del tile  # so that the next one can take its memory

    def _sift(self, tile: Tile) -> None:
        ends = int(tile.members[0]), tile.start, tile.stop
        lists = self.lists, self.limits, self.ceilings
        sift(tile.values, tile.offsets, *ends, self.grain, self.rows, *lists)

    def settle(self, numbers: slice) -> tuple[Array, Array, Array]:
        """Return the positions and costs of some points' matches, and whether each is in doubt."""
        queries, unit = (
            np.arange(*numbers.indices(len(self.lists))),
            self.blocks.tile_source.scale**-2,
        )
        costs, keys = np.empty((len(queries), self.k)), np.empty((len(queries), self.k), np.int64)
        _top_k.rank(queries, self.lists, unit, self.numbers, self.tree.points, costs, keys)
        cost, last = costs[:, -1], self.lists[numbers, -1]
        floor = (last & ~ROW).view(np.float64) * unit
        sure = np.where(keys[:, -1] >> 32 <= last & ROW, cost <= floor, cost < floor)
        return self.blocks.order.take(keys & NO_ROW, mode="clip"), costs, (last == EMPTY) | ~sure


def _are_whole(points: Array) -> bool:
    """Tell whether all values are integers. Most data shows that it is not in its first rows."""
    parts = np.array_split(points, -(-points.size // _CHECKED))
    return all((part == np.rint(part)).all() for part in parts)
