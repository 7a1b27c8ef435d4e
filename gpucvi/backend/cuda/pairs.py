"""Reductions over all pairs of points on the GPU; the CPU module states what each does."""

from typing import Any

import cupy

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend.cuda.digits import open_digits
from gpucvi.backend.cuda.launch import BLOCK, REALS, Kernel
from gpucvi.backend.cuda.memory import free_bytes
from gpucvi.backend.pair_types import LEAST, SPAN, Groups, Packed, Windows, whole_spans
from gpucvi.backend.types import Array

_QUERIES = 8192  # of a tile
_MEMORY_SHARE = 16  # a table takes at most this part of the device's memory
_MOST_QUERIES = 1 << 21  # enough to fill any device many times over
_SHORTEST_PART = 128  # points
_PART_VALUES = 1 << 25  # in a layer of all parts' tables
_UPDATE_COST = 160  # instructions that a device runs in the time it takes to update a table entry

_BOTH = (False, True)
_FOLDS: dict[str, Any] = {"fast": True, "REAL": REALS, "MANHATTAN": _BOTH, "EXTREMES": _BOTH}
_fold = Kernel("pairs.cu", "fold", **_FOLDS)
_join_parts = Kernel("pairs.cu", "join_parts", **_FOLDS)
_distances = Kernel("pair_tiles.cu", "distances", fast=True, REAL=REALS)
_fold_tile = Kernel("pair_tiles.cu", "fold_tile", fast=True, REAL=REALS)
_fill_bins = Kernel("pair_tiles.cu", "fill_bins", fast=True, REAL=REALS)


def shape() -> tuple[int, int]:
    each = _QUERIES * SPAN * 4 * 8  # with the temporaries of masking a tile
    return _QUERIES, SPAN * fit_tile(free_bytes, 1, 2048 // SPAN, each, "tile of distances")


def table_width(n: int, height: int) -> int:
    memory = cupy.cuda.Device(cupy.cuda.runtime.getDevice()).mem_info[1]
    return max(min(memory // (_MEMORY_SHARE * 8 * height), _MOST_QUERIES) // SPAN, 1) * SPAN


def worth_sharing(atom_size: float, n_features: int) -> bool:
    # Each atom costs an update in global memory, while a distance needs only registers.
    return atom_size * (2 * n_features + 12) >= _UPDATE_COST


def empty(shape: tuple[int, ...], dtype: type) -> Array:
    return cupy.empty(shape, dtype)


def distances(points: Packed, first: int, last: int, start: int, stop: int) -> Array:
    values, metric = points
    tile = cupy.empty((last - first, stop - start), values.dtype)
    kind = metric == "manhattan", metric == "euclidean"
    _distances(tile.size, *tile.shape, first, start, values.shape[1], values, *kind, tile)
    return tile


def fold(points: Packed, groups: Groups, start: int, stop: int, table: Array) -> None:
    (values, metric), n, extremes = points, len(groups.atoms), len(table) > 1
    if digits := open_digits(points, n):
        for tile, first, low in digits.tiles(start, stop):
            fold_tile(tile, first, groups, table, low - start)
            del tile  # so that the next one can take its memory
        return None
    macros = {"REAL": values.dtype, "MANHATTAN": metric == "manhattan", "EXTREMES": extremes}
    blocks = -(-(stop - start) * values.itemsize // (16 * BLOCK))
    length = _part_length(n, table.shape[1])

    def launch(offset: int, n_parts: int, tables: Array) -> None:
        sizes = n, values.shape[1], start, stop, offset, length
        inputs = values, metric == "euclidean", *_fields(groups, tables)
        _fold.launch((n_parts, blocks), BLOCK, *sizes, *inputs, **macros)

    if length >= n:
        return launch(0, 1, table)
    offsets, size = range(0, n, length), table[0].size
    step = fit_tile(free_bytes, 1, len(offsets), table.nbytes, "table of distances to clusters")
    for first in range(0, len(offsets), step):
        parts = cupy.zeros((len(offsets[first : first + step]), *table.shape))
        if extremes:
            parts[:, LEAST] = cupy.inf
        launch(offsets[first], len(parts), parts)
        _join_parts(size, size, len(parts), parts, table, **macros)


def _part_length(n: int, n_slots: int) -> int:
    """Return how many points a block passes: few queries fill a device only if they split them.

    The parts decide how sums round, so they depend neither on the queries nor on the device.
    """
    n_parts = min(_MOST_QUERIES // n, n // _SHORTEST_PART, _PART_VALUES // (n * n_slots))
    return whole_spans(-(-n // max(n_parts, 1)))


def fold_tile(tile: Array, first: int, groups: Groups, table: Array, column: int) -> None:
    inputs = *tile.shape, first, column, cupy.ascontiguousarray(tile), len(table) > 1
    _fold_tile(tile.shape[1], *inputs, *_fields(groups, table))


def tally(values: Array, windows: Windows, bins: Array, repeats: Array | None = None) -> None:
    values = cupy.ascontiguousarray(values)
    _fill_bins(values.size, values.size, values, repeats, *bins.shape[:2], *windows, bins)


def _fields(groups: Groups, table: Array) -> tuple[Array | int, ...]:
    return groups.atoms, *groups.slots.shape, groups.slots, *table.shape[-2:], table
