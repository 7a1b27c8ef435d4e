"""Reductions over all pairs of points, a tile at a time.

A query's sums take the points in order, so they do not depend on which other queries are computed
with it, nor on the number of threads.
"""

import math

import numpy as np

from gpucvi._runtime.simd import aligned
from gpucvi._runtime.threads import run_each, run_ranges, thread_count
from gpucvi.backend.cpu import _pairs
from gpucvi.backend.cpu.operands import present
from gpucvi.backend.pair_types import SMALL_TABLE, SPAN, Groups, Packed, Windows, whole_spans
from gpucvi.backend.types import Array

_TABLE = 1 << 25  # values in the largest table
_CACHED = 1 << 20  # and in one that stays in cache
_TASK = 1 << 24  # columns of distances that are worth a task


def shape() -> tuple[int, int]:
    """Return the most queries and points in a tile of distances; both are multiples of SPAN."""
    return 1024, 128


def table_width(n: int, height: int) -> int:
    """Return how many of n queries a table should hold, at `height` values for each."""
    most = _TABLE // height
    if 4 * most < n:  # too few of the pairs would lie among the queries, and be measured once
        narrow = SPAN if SPAN * height <= SMALL_TABLE else SPAN * thread_count()
        most = min(most, max(_CACHED // height, narrow))
    return max(most // SPAN, 1) * SPAN


def worth_sharing(atom_size: float, n_features: int) -> bool:
    """Tell whether partitions with atoms of this mean size are faster in one pass than in two."""
    return True


def empty(shape: tuple[int, ...], dtype: type) -> Array:
    """Return an array that starts on a cache line, as tables and packed points should."""
    return aligned(shape, dtype)


def distances(points: Packed, first: int, last: int, start: int, stop: int) -> Array:
    """Return the tile of distances from positions `first:last` (its rows) to `start:stop`."""
    tile = empty((whole_spans(last - first), whole_spans(stop - start)), points.values.dtype)
    _pairs.measure(points.values, _pairs.METRICS[points.metric], first, start, *tile.shape, tile)
    return tile[: last - first, : stop - start]


def fold(points: Packed, groups: Groups, start: int, stop: int, table: Array) -> None:
    """Reduce into `table` the distances from queries `start:stop` to all points.

    The table's width is a multiple of SPAN, and its spare columns receive junk.
    """
    n, stop = len(groups.atoms), whole_spans(stop)
    inputs = points.values, _pairs.METRICS[points.metric], *groups, table, start

    def rectangle(low: int, high: int, first: int, last: int, mirror: bool = False) -> None:
        tile, by_atom = empty((SPAN, SPAN), points.values.dtype), empty((SPAN, SPAN), np.float64)
        _pairs.fold(start + low, start + high, first, last, mirror, *inputs, tile, by_atom)

    def against(first: int, last: int) -> None:
        if first < last:
            step = whole_spans(_TASK // ((last - first) * (points.values.shape[1] + 16)) + 1)
            run_ranges(rectangle, stop - start, step, first, last)

    against(0, start)
    # Pairs among the queries serve both ends. The squares on an antidiagonal share no query, and
    # taking antidiagonals in turn brings each query its points in order.
    worthwhile = math.isqrt(_TASK // (points.values.shape[1] + 16))  # the side of one task's work
    side = max((stop - start) // (16 * thread_count()), 2 * worthwhile // 3, 1)
    side = min(whole_spans(side), 32 * SPAN)
    if stop - start <= worthwhile:
        side = stop - start
    count = -(-(stop - start) // side)

    def square(corner: tuple[int, int]) -> None:
        low, first = corner[0] * side, start + corner[1] * side
        rectangle(low, min(low + side, stop - start), first, min(first + side, stop), True)

    for wave in range(2 * count - 1):
        run_each(square, [(wave - j, j) for j in range(max(wave - count + 1, 0), wave // 2 + 1)])
    against(stop, n)


def fold_tile(tile: Array, first: int, groups: Groups, table: Array, column: int) -> None:
    """Reduce a tile of distances, from the points at `first` on, into `table` from `column` on."""
    spare = -tile.shape[1] % SPAN
    tile = np.ascontiguousarray(np.pad(tile, ((0, 0), (0, spare))) if spare else tile, np.float64)
    _pairs.fold_tile(tile, first, *groups, table, column, empty((SPAN, SPAN), np.float64))


def tally(values: Array, windows: Windows, bins: Array, repeats: Array | None = None) -> None:
    """Add distances, in an array of any shape, to (windows, bins, 4) float64 `bins`.

    A bin holds its distances' COUNT, LEAST and GREATEST, and the SUM of their excess over its
    lower edge, which rounds far less than their own sum would. `repeats` (float64, positive and
    C-contiguous) tells how often each distance counts, if not once.
    """
    flat = np.ascontiguousarray(values, np.float64).reshape(-1)
    _pairs.tally(flat, flat.view(np.int64), present(repeats, np.float64).ravel(), *windows, bins)
