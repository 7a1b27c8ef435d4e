"""Bounds on squared distances from float16 products, for searches on tensor cores.

Rows are centred on a tile's origin and scaled so that no point is longer than 2**14. Let A and B be
the lengths of a query q and a point r, each plus 32, and let u = 2**-11.

- Rounding moves q by at most u A and r by at most u B, also where small values become 0: those of
  4,096 columns together are shorter than 32 u. So 2 q·r moves by at most about 2u (2 A B).
- The column for |r|² moves by at most u B². If it becomes 0, it was below 1/2, which is u 32².
- Products of float16 are exact in float32, and their sum loses at most SUM_ERROR a term, as a share
  of the terms' sizes, which add up to about 2 A B + B².

So the product errs by less than e (2 A B + B²), for the e of `Halves.error`, whose last factor
covers the terms of second order and all rounding in float64. Two more columns subtract that much,
which gives the bounds that `Tile` describes.
"""

import math

import cupy
import numpy as np

from gpucvi.backend.cuda import tensor_cores
from gpucvi.backend.cuda.launch import REALS, WARP, Kernel
from gpucvi.backend.types import Array

_COLUMNS = range(128, 4097)  # with fewer, writing the tile outweighs the product
_FEWEST_POINTS = 256  # of a tile
_LONGEST, _MARGIN = 2.0**14, 32.0
_EXTENTS = 2.0**-400, 2.0**400  # between which squares stay well within float64's range
_PROBES = 16
_MOST_MEASURED = 32  # points of its own tile that a query may measure to find the nearest

_pack = Kernel("halves.cu", "pack_halves", REAL=REALS)


class Halves:
    """The float16 counterparts of `tiles.pack` and `tiles.multiply`, with their scale and error."""

    def __init__(self, n_features: int, extent: float) -> None:
        self.width = -(-(n_features + 2) // tensor_cores.ALIGNMENT) * tensor_cores.ALIGNMENT
        self.scale = _LONGEST * 2.0 ** -math.frexp(extent)[1]
        self.error = (2.0**-10 + self.width * tensor_cores.SUM_ERROR) * (1 + 2.0**-5)

    def prepare(self, points: Array, members: Array, centre: Array) -> tuple[Array, Array] | None:
        """Return the factors and lengths of a tile's points; None if float16 is too coarse.

        That is so where near points lie far from the origin, as in a tile of several tight groups.
        The bounds would hold, but leave many points to be measured.
        """
        n = len(points)
        if n < _FEWEST_POINTS:
            return None
        factors, _, lengths = self.pack(points, members, centre, self.scale, is_point=True)
        probes = cupy.arange(0, n, n // _PROBES, dtype=np.int64)
        own, _, own_lengths = self.pack(points, probes, centre, self.scale)
        lows = self.multiply(own, factors)
        lows[cupy.arange(len(probes)), probes] = np.inf
        lows, a, b = lows[:, :n], own_lengths[:, None], lengths[:n]
        nearest = (lows + 2 * self.error * b * (2 * a + b)).min(axis=1)
        measured = int(cupy.count_nonzero(lows <= nearest[:, None]))
        return (factors, lengths) if measured <= _MOST_MEASURED * len(probes) else None

    def pack(
        self,
        coordinates: Array,
        members: Array,
        centre: Array,
        scale: float,
        is_point: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Return some rows as factors, with their norms and their lengths plus the margin."""
        m, d = len(members), coordinates.shape[1]
        bits, norms, lengths = cupy.empty((m, self.width), np.uint16), cupy.empty(m), cupy.empty(m)
        rows = m, d, self.width, coordinates, members, centre, scale
        _pack(WARP * m, *rows, _LONGEST, _MARGIN, self.error, is_point, bits, norms, lengths)
        return bits.view(np.float16), norms, lengths

    def multiply(self, queries: Array, points: Array) -> Array:
        """Return `queries @ points.T` in float32."""
        values = cupy.empty((len(queries), len(points)), np.float32)
        tensor_cores.multiply(queries, points, values)
        return values


def open_halves(points: Array) -> Halves | None:
    """Return the float16 products for a search among `points`; None if they do not serve."""
    n, d = points.shape
    if d not in _COLUMNS or n < _FEWEST_POINTS or not tensor_cores.usable():
        return None
    # Each origin lies in the points' box, so its diagonal bounds every length. Only a query from
    # elsewhere can be clipped, which brings it no farther from any point.
    lower, upper = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    extent = math.dist(lower, upper)
    return Halves(d, extent) if _EXTENTS[0] < extent < _EXTENTS[1] else None
