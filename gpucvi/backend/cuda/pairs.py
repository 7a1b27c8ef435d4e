"""Reductions over all pairs of points on the GPU; the CPU module states what each does."""

import cupy

from gpucvi.backend.budget import fit_tile
from gpucvi.backend.cuda.launch import REALS, Kernel
from gpucvi.backend.cuda.memory import free_bytes
from gpucvi.backend.pair_types import SPAN, Groups, Packed, Windows
from gpucvi.backend.types import Array

_QUERIES = 8192  # of a tile
_MEMORY_SHARE = 16  # a table takes at most this part of the device's memory
_MOST_QUERIES = 1 << 21  # enough to fill any device many times over
_UPDATE_COST = 160  # instructions that a device runs in the time it takes to update a table entry

_BOTH = (False, True)
_fold = Kernel("pairs.cu", "fold", fma=True, REAL=REALS, MANHATTAN=_BOTH, EXTREMES=_BOTH)
_distances = Kernel("pair_tiles.cu", "distances", fma=True, REAL=REALS)
_fold_tile = Kernel("pair_tiles.cu", "fold_tile", fma=True, REAL=REALS)
_tally = Kernel("pair_tiles.cu", "tally", fma=True, REAL=REALS)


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
    values, metric = points
    sizes = len(groups.atoms), values.shape[1], start, stop
    _fold(
        -(-(stop - start) * values.itemsize // 16),
        *sizes, values, metric == "euclidean", *_fields(groups, table),
        MANHATTAN=metric == "manhattan", EXTREMES=len(table) > 1,
    )  # fmt: skip


def fold_tile(tile: Array, first: int, groups: Groups, table: Array, column: int) -> None:
    inputs = *tile.shape, first, column, cupy.ascontiguousarray(tile), len(table) > 1
    _fold_tile(tile.shape[1], *inputs, *_fields(groups, table))


def tally(values: Array, windows: Windows, bins: Array) -> None:
    values = cupy.ascontiguousarray(values)
    _tally(values.size, values.size, values, *bins.shape[:2], *windows, bins)


def _fields(groups: Groups, table: Array) -> tuple[Array | int, ...]:
    return groups.atoms, *groups.slots.shape, groups.slots, *table.shape[1:], table
