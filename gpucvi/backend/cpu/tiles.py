"""The steps of a search by tiles: bounds from a matrix product, and exact answers from bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpucvi.backend.cpu import _absorb
from gpucvi.backend.cpu._walk import present, rule_arrays
from gpucvi.backend.cpu.blas import run_products
from gpucvi.backend.cpu.jit import kernel
from gpucvi.backend.cpu.lanes import (
    WIDTH,
    convert,
    item,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
)
from gpucvi.backend.cpu.threads import Result
from gpucvi.backend.tile_types import CLIP, UNDERFLOW, Block, Tile
from gpucvi.backend.types import Array, Rule


def shape() -> tuple[int, int]:
    """Return the most queries and points in a tile; the second is a power of two of leaves."""
    return 512, 1024


def product_error() -> float:
    """Return the relative error of each term of `multiply`, beyond that of float32."""
    return 0.0


def run(work: Callable[[int, int], Result], n: int, step: int) -> list[Result]:
    """Return `work(start, stop)` for each block of `step` in range(n); it may call `multiply`."""
    return run_products(work, n, step)


def pack(
    coordinates: Array, members: Array, centre: Array, scale: float, error: float
) -> tuple[Array, Array]:
    """Return some rows of float64 `coordinates` as factors of a product, and their slack.

    With x = (row - centre) * scale, clipped to ±CLIP, and e = error * |x|² + UNDERFLOW, a factor
    is (x, |x|² - e, 1) in float32. Its slack is 2e, or infinite if x may have been clipped.
    """
    factors = np.empty((len(members), coordinates.shape[1] + 2), np.float32)
    slack = np.empty(len(members))
    _pack(coordinates, members, centre, scale, error, factors, slack)
    return factors, slack


def multiply(queries: Array, points: Array) -> Array:
    """Return `queries @ points.T`, laid out as `absorb` reads it fastest."""
    return queries @ points.T


def gaps(columns: Array, lower: Array, upper: Array) -> Array:
    """Return the (boxes, m) reduced distances from float64 boxes to (d, m) points.

    Rounding is monotone, so no point in a box comes out nearer than the box does.
    """
    found = np.zeros((len(lower), columns.shape[1]))
    _gaps(columns, lower, upper, found)
    return found


def measure(coordinates: Array, points: Array, positions: Array) -> Array:
    """Return the reduced distance from each row i of `coordinates` to int64 `positions[i, :]`."""
    distances = np.empty(positions.shape)
    _absorb.measure(coordinates, points, positions, distances)
    return distances


def absorb(block: Block, tile: Tile, points: Array, rows: Array, rule: Rule) -> None:
    """Merge the tile's points that `rule` admits into the block's matches, at their exact costs.

    `rows` and the rule's arrays are padded to a multiple of LEAF_SIZE.
    """
    _absorb.absorb(*block, *_fields(tile), points, rows, *rule_arrays(rule), rule.additive)


def tally(
    block: Block, tile: Tile, points: Array, radius: float, width: float, sums: Array
) -> None:
    """Add to each query's entry of `sums` the tile's other points within a finite `radius`.

    Unless `width` is 0, one at a reduced distance d counts as exp(-d / width), or as
    exp(-d² / width) in a tile without slack.
    """
    _absorb.tally(*block[:2], *_fields(tile), points, radius, width, sums)


def _fields(tile: Tile) -> tuple[Any, ...]:
    return *tile[:5], present(tile.query_slack, np.float64), present(tile.slack, np.float64)


@kernel
def _pack(
    coordinates: Array,
    members: Array,
    centre: Array,
    scale: float,
    error: float,
    factors: Array,
    slack: Array,
) -> None:
    d = coordinates.shape[1]
    for i in range(len(members)):
        first, squares, norm = item(members, i) * d, splat(0.0), 0.0
        for c in range(0, d - WIDTH + 1, WIDTH):
            xs = (load(coordinates, first + c) - load(centre, c)) * scale
            xs = minimum(maximum(xs, -CLIP), CLIP)
            store(factors, i * (d + 2) + c, convert(xs, np.float32))
            squares += xs * xs
        for c in range(d - d % WIDTH, d):
            x = min(max((item(coordinates, first + c) - item(centre, c)) * scale, -CLIP), CLIP)
            factors[i, c] = x
            norm += x * x
        norm += total(squares)
        margin = error * norm + UNDERFLOW
        factors[i, d], factors[i, d + 1] = norm - margin, 1.0
        slack[i] = 2 * margin if norm < CLIP * CLIP else np.inf


@kernel
def _gaps(columns: Array, lower: Array, upper: Array, found: Array) -> None:
    for c in range(len(columns)):
        column = columns[c]
        for box in range(len(lower)):
            low, high, sums = lower[box, c], upper[box, c], found[box]
            for q in range(len(column)):
                side = max(max(low - column[q], column[q] - high), 0.0)
                sums[q] += side * side
