"""Lower bounds that serve a pair of points from either end, and may be kept for later searches.

In many columns a product costs far more than reading its bound again. So where the rows are few for
their width, the tiles between pivot blocks are kept, in up to 16 times the memory of the rows.
"""

import numpy as np

from gpucvi._runtime.budget import current
from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import Products, padded
from gpucvi.backend.tile_types import CLIP, Tile
from gpucvi.backend.types import LEAF_SIZE, Array
from gpucvi.neighbors._shortlists import ROUNDING

_FEWEST_COLUMNS = 128
_ROWS_PER_COLUMN = 16
_MOST_BYTES = 1 << 29


class PairBounds:
    """Bounds among the points of some pivot blocks, by number and in the units of the tiles.

    Take the distances of two points from their pivot blocks' centres, and that between the centres.
    Whichever end their tile was made from, a bound falls short by a share of the square of the sum
    of these three. `radii` and `spacings` hold them, scaled to be the lengths of a `Tile` whose
    error is 1. `is_kept[a, b]` tells whether the bounds between two pivot blocks are at hand.
    Keeping them repays its cost only if all pairs are compared anyway, which `may_keep` tells.
    """

    def __init__(
        self, backend: Backend, products: Products, spacings: Array, width: int, may_keep: bool
    ) -> None:
        n, error = products.n, products.error
        factor = (error * (1 + error) + 2 * ROUNDING) ** 0.5
        self.radii, self.spacings = (
            np.where(lengths < CLIP / 2, factor * lengths, np.inf)
            for lengths in (np.append(products.radii(), np.zeros(LEAF_SIZE)), spacings)
        )
        self.unit, self.is_kept = products.scale**-2, np.zeros(spacings.shape, bool)
        self.keeps = may_keep and width >= _FEWEST_COLUMNS and n <= _ROWS_PER_COLUMN * width
        if self.keeps:
            allowed = min(_MOST_BYTES, current.get().n_bytes, backend.memory.free_bytes() / 4)
            self.keeps = 4 * n * n <= allowed
        self._lows = np.zeros((n * self.keeps, n + LEAF_SIZE), np.float32)

    def keep(self, tile: Tile) -> None:
        """Keep a tile whose members are consecutive numbers, and its mirror image."""
        if self.keeps:
            own, theirs = slice(tile.members[0], tile.members[-1] + 1), slice(tile.start, tile.stop)
            self._lows[own, theirs] = lows = lower_bounds(tile)
            self._lows[theirs, own] = lows.T

    def rows(self, numbers: slice) -> Array:
        """Return a copy of the kept bounds from some points to all."""
        return self._lows[numbers, : len(self._lows)].copy()

    def tile(self, members: Array, numbers: Array, theirs: slice, spacings: Array) -> Tile:
        """Return the kept tile of some `members`, given their numbers and centres' spacings."""
        wide = slice(theirs.start, theirs.start + padded(theirs.stop - theirs.start))
        values, lengths = self._lows[numbers, wide], self.radii[numbers] + spacings
        ends, offsets = (theirs.start, theirs.stop), np.zeros(len(members))
        return Tile(members, *ends, values, self.unit, 1.0, offsets, lengths, self.radii[wide])


def lower_bounds(tile: Tile) -> Array:
    """Return a tile's bounds without its offsets and padding, rounded down to float32."""
    assert tile.offsets is not None
    offsets = (tile.offsets - np.abs(tile.offsets) * ROUNDING).astype(np.float32)
    lows = tile.values[:, : tile.stop - tile.start] + offsets[:, None]
    lows *= np.float32(1 - ROUNDING)
    return np.maximum(lows, 0, out=lows)
