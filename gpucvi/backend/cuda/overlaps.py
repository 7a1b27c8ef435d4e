"""Co-association between all pairs of sets of rows, as products of dense tiles.

The factors are integers, so the products are exact up to 2**24 in float32 and 2**53 in float64.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend.cuda.memory import free_bytes
from gpucvi.backend.profiles import RANK_BLOCK, Profiles
from gpucvi.backend.types import Array

_SIDE = 4096  # sets along a tile
_MOST_VALUES = 1 << 25  # of a dense factor
_PAIR_BYTES = 128  # with the temporaries of sorting every pair of a tile


def strongest(profiles: Profiles, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each set's k most similar others, best first: (sets, k) int32 and float64."""
    tiles, n = _Tiles(profiles), len(profiles.held)
    neighbors, similarities = np.empty((n, k), np.int32), np.empty((n, k))
    for block in tiles.blocks:
        own = cupy.arange(block.start, block.stop)[:, None]
        origins, lines = own - own % RANK_BLOCK, cupy.arange(len(own))
        best, ranks = cupy.zeros((len(own), k)), cupy.zeros((len(own), k), np.int64)
        for others, joined, held in tiles.sums(block, tiles.blocks):
            shares = joined.astype(np.float64) / cupy.maximum(held, 1)
            # Only what reaches a list's weakest entry is sorted with the lists.
            passes = (shares > 0) & (shares >= best[:, -1:]) & (others != own)
            line, column = cupy.nonzero(passes)
            values = cupy.concatenate([best.ravel(), shares[line, column]])
            places = cupy.concatenate([ranks.ravel(), (others[column] - origins[line, 0]) % n])
            owners = cupy.concatenate([cupy.repeat(lines, k), line])
            order = cupy.lexsort(cupy.stack([places, -values, owners]))
            kept = order[cupy.searchsorted(owners[order], lines)[:, None] + cupy.arange(k)]
            best, ranks = values[kept], places[kept]
        neighbors[block] = cupy.where(best > 0, (ranks + origins) % n, -1).get()
        similarities[block] = best.get()
    return neighbors, similarities


def count_pairs(profiles: Profiles, sizes: np.ndarray) -> np.ndarray:
    """Count the pairs of rows by [held, joined] in a square int64 table."""
    tiles, side = _Tiles(profiles), profiles.largest_sum() + 1
    pairs, rows = cupy.zeros(side * side, np.int64), cupy.asarray(sizes, np.float64)
    for number, block in enumerate(tiles.blocks):
        own, size = cupy.arange(block.start, block.stop)[:, None], rows[block, None]
        for others, joined, held in tiles.sums(block, tiles.blocks[number:]):
            counts = size * cupy.where(others == own, (size - 1) / 2, rows[others] * (others > own))
            cells = held.astype(np.int64) * side + joined.astype(np.int64)
            pairs += cupy.bincount(cells.ravel(), counts.ravel(), side * side).astype(np.int64)
    return pairs.get().reshape(side, side)


class _Tiles:
    """Profiles on the device, made dense a block at a time."""

    def __init__(self, profiles: Profiles) -> None:
        n, n_clusters = len(profiles.held), len(profiles.weights)
        most = min(_SIDE, _MOST_VALUES // n_clusters, n)
        each = _PAIR_BYTES * most + 3 * 8 * n_clusters  # a set's pairs, and its dense factors
        step = fit_tile(free_bytes, 1, most, each, "tile of the co-association")
        self.blocks = [slice(start, min(start + step, n)) for start in range(0, n, step)]
        self.dtype: Any = np.float32 if profiles.largest_sum() <= 2**24 else np.float64
        self.offsets, self.scale = profiles.offsets, profiles.scale
        self.owners = cupy.asarray(np.repeat(np.arange(n, dtype=np.int32), np.diff(self.offsets)))
        self.clusters = cupy.asarray(profiles.clusters)
        self.counts, self.held, self.weights = (
            cupy.asarray(array, self.dtype)
            for array in (profiles.counts, profiles.held, profiles.weights)
        )

    def sums(self, block: slice, others: list[slice]) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each other block's sets, and their joined and held sums with those of `block`."""
        votes, held = self._dense(block) * self.weights, self.held[block] * self.scale
        for other in others:
            sets = cupy.arange(other.start, other.stop)
            yield sets, votes @ self._dense(other).T, held @ self.held[other].T

    def _dense(self, block: slice) -> Array:
        entries = slice(int(self.offsets[block.start]), int(self.offsets[block.stop]))
        dense = cupy.zeros((block.stop - block.start, len(self.weights)), self.dtype)
        counts = self.counts[entries] if len(self.counts) else 1
        dense[self.owners[entries] - block.start, self.clusters[entries]] = counts
        return dense
