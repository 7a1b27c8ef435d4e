"""Distances between float32 rows of many columns, from int8 products on tensor cores.

Each row, less a common centre, is rounded to whole multiples of a step of its own, and those are
split into three int8 digits. Products of digits are exact, so a distance depends neither on the
order of addition nor on the tile. Its square S errs for two reasons, both known for each row:

- Rounding moved the rows by r and r', which changes S by about 2 (r + r') √S at most.
- The product of the two lowest digits is omitted. It is at most the sum of their squared lengths.
  Rounding in float64 adds less than 2**-43 of the rows' squared lengths.

A row's *floor* is such that, where S exceeds the sum of two floors, the first is within 90% of
TOLERANCE times S and the second within 5%. Nearer pairs are measured from differences.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cupy
import numpy as np

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend.cuda import tensor_cores
from gpucvi.backend.cuda.launch import BLOCK, WARP, Kernel
from gpucvi.backend.cuda.memory import free_bytes
from gpucvi.backend.pair_types import PANEL, SPAN, Packed, whole_spans
from gpucvi.backend.types import Array

TOLERANCE = 2.0**-18  # of a squared distance, so that a ratio of two is within 1e-5

_COLUMNS = range(512, 4097)  # with fewer, writing four products outweighs taking differences
_HEIGHT = 512  # points of a tile; it decides how sums round, so it does not follow the memory
_MOST_QUERIES = 1 << 17
_CENTRE_ROWS, _PROBED_WARPS, _PROBED_POINTS = 64, 16, 64
_MOST_MEASURED = 1 / 16  # the share of warps that may have a pair to measure

_split = Kernel("digits.cu", "split_digits", REAL=(np.float32,))
_join = Kernel("digits.cu", "join_digits", REAL=(np.float32,))


class _Rows(NamedTuple):
    digits: Array  # (m, 3 width) int8: a point's highest digits come first, and a query's last
    steps: Array  # (m,) float64, as are the others
    norms: Array
    floors: Array


class Digits:
    """The distances between n packed points."""

    def __init__(self, points: Packed, n: int) -> None:
        self.values, self.root, self.n = points.values, points.metric == "euclidean", n
        self.width = whole_spans(self.values.shape[1])
        sample = self.values[: -(-n // PANEL) : -(-n // (PANEL * _CENTRE_ROWS)), :, 0]
        self.centre = cupy.ascontiguousarray(cupy.median(sample.astype(np.float64), axis=0))

    def measured_share(self) -> float:
        """Estimate the share of warps in which some pair is too near for the products."""
        starts = np.arange(_PROBED_WARPS) * (self.n // WARP) // _PROBED_WARPS * WARP
        queries = cupy.asarray((starts[:, None] + np.arange(WARP)).ravel(), np.int64)
        points = cupy.arange(_PROBED_POINTS, dtype=np.int64) * self.n // _PROBED_POINTS
        tile = self._join(self._split(points, False), self._split(queries, True), 0, 0, None)
        return float((tile.reshape(-1, WARP).min(axis=1) < 0).mean())

    def tiles(self, start: int, stop: int) -> Iterator[tuple[Array, int, int]]:
        """Yield the tiles of queries `start:stop`, each with its first point and first query.

        The queries are padded to a multiple of SPAN, and each meets the points in order.
        """
        stop, each = whole_spans(stop), SPAN * (20 * _HEIGHT + 3 * self.width + 32)
        most = min(stop - start, _MOST_QUERIES) // SPAN
        step = SPAN * fit_tile(free_bytes, 1, most, each, "tile of distances")
        for low in range(start, stop, step):
            queries = self._split(cupy.arange(low, min(low + step, stop), dtype=np.int64), True)
            for first in range(0, self.n, _HEIGHT):
                last = min(first + _HEIGHT, self.n)
                points = self._split(cupy.arange(first, whole_spans(last), dtype=np.int64), False)
                yield (
                    self._join(points, queries, first, low, self.values)[: last - first],
                    first,
                    low,
                )

    def _split(self, positions: Array, as_queries: bool) -> _Rows:
        m, d = len(positions), self.values.shape[1]
        rows = _Rows(cupy.empty((m, 3 * self.width), np.int8), *(cupy.empty(m) for _ in range(3)))
        inputs = self.values, positions, self.centre, TOLERANCE, as_queries
        _split(WARP * m, m, d, self.width, *inputs, *rows)
        return rows

    def _join(self, points: _Rows, queries: _Rows, first: int, start: int, values: Array) -> Array:
        shape, width = (len(points.steps), len(queries.steps)), self.width
        products, tile = cupy.empty((4, *shape), np.int32), cupy.empty(shape, np.float32)
        # As the digits run in opposite orders, one product adds all the pairs of the same place.
        for place, (low, high) in enumerate([(0, 1), (0, 2), (0, 3), (1, 3)]):
            left = points.digits[:, low * width : high * width]
            right = queries.digits[:, (low + 2 - place) * width : (high + 2 - place) * width]
            tensor_cores.multiply(left, right, products[place])
        inputs = *points[1:], *queries[1:], first, start, self.values.shape[1], values, self.root
        _join.launch((-(-shape[1] // BLOCK), shape[0]), BLOCK, *shape, products, *inputs, tile)
        return tile


def open_digits(points: Packed, n: int) -> Digits | None:
    """Return the products for a pass over the pairs of n points; None if they do not serve.

    The choice rests on the points alone, so that it is the same for every range of queries.
    """
    values, metric = points
    suits = values.dtype == np.float32 and metric != "manhattan" and values.shape[1] in _COLUMNS
    if not suits or n < _HEIGHT or not tensor_cores.usable():
        return None
    digits = Digits(points, n)
    return digits if digits.measured_share() <= _MOST_MEASURED else None
