"""Lower bounds that serve a pair of points from either end, and may be kept for later searches.

In many columns a product costs far more than reading its bound again. So where the rows are few for
their width, the tiles between pivot blocks are kept, in a few times the memory of the rows.
"""

from collections.abc import Iterable

import numpy as np

from gpucvi._runtime.budget import current
from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import LANE_NUMBERS, WIDTH, item, load, maximum, store, transpose
from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import Products, padded
from gpucvi.backend.tile_types import CLIP, Tile
from gpucvi.backend.types import LEAF_SIZE, Array
from gpucvi.neighbors._shortlists import ROUNDING

_FEWEST_COLUMNS = 256
_ROWS_PER_COLUMN = 8
_MOST_BYTES = 1 << 29


class PairBounds:
    """Bounds among the points of some pivot blocks, by number and in the units of the tiles.

    Take the distances of two points from their pivot blocks' centres, and that between the centres.
    Whichever end their tile was made from, a bound falls short by a share of the square of the sum
    of these three. `radii` and `spacings` hold them, scaled to be the lengths of a `Tile` whose
    error is 1. `is_kept[a, b]` tells whether the bounds between two pivot blocks are at hand.
    """

    def __init__(self, backend: Backend, products: Products, spacings: Array, width: int) -> None:
        n, error = products.n, products.error
        factor = (error * (1 + error) + 2 * ROUNDING) ** 0.5
        self.radii, self.spacings = (
            np.where(lengths < CLIP / 2, factor * lengths, np.inf)
            for lengths in (np.append(products.radii(), np.zeros(LEAF_SIZE)), spacings)
        )
        self.unit, self.is_kept = products.scale**-2, np.zeros(spacings.shape, bool)
        self.keeps = width >= _FEWEST_COLUMNS and n <= _ROWS_PER_COLUMN * width
        if self.keeps:
            allowed = min(_MOST_BYTES, current.get().n_bytes, backend.memory.free_bytes() / 4)
            self.keeps = 4 * n * n <= allowed
        self._lows = np.zeros((n * self.keeps, n + LEAF_SIZE), np.float32)

    def keep(self, tile: Tile) -> None:
        """Keep a tile whose members are consecutive numbers, and its mirror image."""
        if self.keeps:
            first, ends = int(tile.members[0]), (tile.start, tile.stop)
            _write(tile.values, tile.offsets, self._lows, first, *ends, True)

    def rows(self, numbers: slice) -> Array:
        """Return the kept bounds from some points to all."""
        return self._lows[numbers, : len(self._lows)]

    def tile(self, members: Array, numbers: Array, theirs: slice, spacings: Array) -> Tile:
        """Return the kept tile of some `members`, given their numbers and centres' spacings."""
        wide = slice(theirs.start, theirs.start + padded(theirs.stop - theirs.start))
        values, lengths = self._lows[numbers, wide], self.radii[numbers] + spacings
        ends, offsets = (theirs.start, theirs.stop), np.zeros(len(members))
        return Tile(members, *ends, values, self.unit, 1.0, offsets, lengths, self.radii[wide])


def lower_bounds(tiles: Iterable[Tile], height: int, n: int) -> Array:
    """Return the (height, n) bounds that some tiles of the same members hold between them."""
    lows = np.empty((height, n), np.float32)
    for tile in tiles:
        _write(tile.values, tile.offsets, lows, 0, tile.start, tile.stop, False)
    return lows


@kernel
def _write(
    values: Array, offsets: Array, lows: Array, first: int, start: int, stop: int, mirror: bool
) -> None:
    """Write a tile's bounds, without offsets and rounded down, to the rows from `first` on.

    Nothing is written beside them, where another thread may be at work.
    """
    (height, width), stride = values.shape, lows.shape[1]
    rows, columns = np.zeros(WIDTH * WIDTH, np.float32), np.empty(WIDTH * WIDTH, np.float32)
    for top in range(0, height, WIDTH):
        n_rows = min(height - top, WIDTH)
        for j in range(0, stop - start, WIDTH):
            n_columns = min(stop - start - j, WIDTH)
            for i in range(n_rows):
                offset = item(offsets, top + i) - abs(item(offsets, top + i)) * ROUNDING
                some = (load(values, (top + i) * width + j) + offset) * (1 - ROUNDING)
                store(rows, i * WIDTH, maximum(some, 0))
                _copy(rows, i * WIDTH, lows, (first + top + i) * stride + start + j, n_columns)
            if mirror:
                transpose(columns, 0, rows, load(LANE_NUMBERS, 0) * WIDTH, 0)
                for i in range(n_columns):
                    _copy(columns, i * WIDTH, lows, (start + j + i) * stride + first + top, n_rows)


@inline
def _copy(source: Array, at: int, target: Array, to: int, count: int) -> None:
    if count == WIDTH:
        store(target, to, load(source, at))
    else:
        for i in range(count):
            target[to // target.shape[1], to % target.shape[1] + i] = item(source, at + i)
