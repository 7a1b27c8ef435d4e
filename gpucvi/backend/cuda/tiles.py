"""The steps of a search by tiles on the GPU; the CPU module states what each does."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np

from gpucvi._runtime.threads import Result
from gpucvi.backend.cuda.launch import REALS, WARP, Kernel
from gpucvi.backend.tile_types import CLIP, SHORTEST, UNDERFLOW, Block, Tile
from gpucvi.backend.types import Array, Rule

_SPAN = 4096
_MEMORY_SHARE = 32  # a float32 tile takes at most this part of the device's memory

_pack = Kernel("tiles.cu", "pack", REAL=REALS)
_gaps = Kernel("tiles.cu", "gaps", REAL=REALS)
_measure = Kernel("top_k.cu", "measure", REAL=REALS, VALUE=REALS)
_update_top_k = Kernel("top_k.cu", "update_top_k", REAL=REALS, VALUE=REALS)
_tally = Kernel("top_k.cu", "tally", REAL=REALS, VALUE=REALS)


def span() -> int:
    return _SPAN


def height(n_queries: int) -> int:
    return _height(cupy.cuda.runtime.getDevice())


@cache
def _height(device: int) -> int:
    """Return as many queries as fit: each tile makes the host wait, so few are best."""
    memory = cupy.cuda.Device(device).mem_info[1]
    return min(memory // (_MEMORY_SHARE * _SPAN * 4), 1 << 17)


def product_error(n_features: int) -> float:
    # CUPY_TF32 lets cuBLAS cut both factors to 10 bits after the point.
    return 0.0 if os.environ.get("CUPY_TF32", "0") in ("", "0") else 2.0**-8


def run(
    work: Callable[[int, int], Result], n: int, step: int, columns: int | None = None
) -> list[Result]:
    return [work(start, min(start + step, n)) for start in range(0, n, step)]


def pack(
    coordinates: Array, members: Array, centre: Array, scale: float
) -> tuple[Array, Array, Array]:
    m, d = len(members), coordinates.shape[1]
    packed = cupy.empty((m, d + 2), np.float32), cupy.empty(m), cupy.empty(m)
    _pack(WARP * m, m, d, coordinates, members, centre, scale, CLIP, SHORTEST, UNDERFLOW, *packed)
    return packed


def condense(points: Array) -> Array:
    return points


def multiply(queries: Array, points: Array) -> Array:
    return queries.dot(points.T)


def gaps(columns: Array, lower: Array, upper: Array) -> Array:
    d, m = columns.shape
    found = cupy.empty((len(lower), m), np.float64)
    _gaps(found.size, m, d, len(lower), columns, lower, upper, found, REAL=np.float64)
    return found


def measure(coordinates: Array, points: Array, positions: Array) -> Array:
    distances = cupy.empty(positions.shape, np.float64)
    sizes = *positions.shape, points.shape[1]
    _measure(positions.size, *sizes, coordinates, points, positions, distances, VALUE=np.float32)
    return distances


def update_top_k(block: Block, tile: Tile, points: Array, rows: Array, rule: Rule) -> None:
    matches = len(block.costs), block.costs, block.keys
    _update_top_k(WARP * len(tile.members), *_fields(block, tile), points, *matches, rows, *rule)


def tally(
    block: Block,
    tile: Tile,
    points: Array,
    radius: float,
    width: float,
    weights: Array | None,
    sums: Array,
) -> None:
    _tally(WARP * len(tile.members), *_fields(block, tile), points, radius, width, weights, sums)


def _fields(block: Block, tile: Tile) -> tuple[Any, ...]:
    queries = *block.coordinates.shape, block.coordinates, block.positions
    return *queries, *tile.values.shape, *tile, UNDERFLOW
