"""The steps of a search by tiles: bounds from a matrix product, and exact answers from bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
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
from gpucvi._runtime.threads import Result, run_each
from gpucvi.backend.cpu import _products, _top_k
from gpucvi.backend.cpu.operands import present, rule_arrays
from gpucvi.backend.tile_types import CLIP, SHORTEST, UNDERFLOW, Block, Tile
from gpucvi.backend.types import Array, Rule


def span() -> int:
    """Return how many points a tile covers: a power of two of leaves."""
    return 1024


def height(n_queries: int) -> int:
    """Return how many of `n_queries` to search together.

    Few queries still make work for several threads. Above 500 values NumPy hands over the GIL in
    every operation, which takes longer than the operation does.
    """
    return min(max(n_queries // 16, 256), 496)


def product_error(n_features: int) -> float:
    """Return the error of `multiply` beyond that of float32, as a share of the lengths' product."""
    return _products.rounding_error(n_features)


def run(
    work: Callable[[int, int], Result], n: int, step: int, columns: int | None = None
) -> list[Result]:
    """Return `work(start, stop)` for each block of `step` in range(n), in order.

    Give `columns` where the work is a loop over tiles of products. It takes the GIL back several
    times a tile, so narrow tiles keep only a few threads busy, and more would slow them all.
    """
    at_once = None if columns is None else 4 + columns // 32
    return run_each(lambda at: work(at, min(at + step, n)), range(0, n, step), at_once=at_once)


def pack(
    coordinates: Array, members: Array, centre: Array, scale: float
) -> tuple[Array, Array, Array]:
    """Return some rows of `coordinates` as factors of a product, with norms and lengths.

    With x = (row - centre) * scale in float64, clipped to ±CLIP, a factor is (x, |x| + SHORTEST, 1)
    in float32. Its norm is |x|², less (d + 16) / 2**51 of that and UNDERFLOW, which allows for all
    rounding in float64. Its length is |x|, or infinite if x may have been clipped.
    """
    factors = np.empty((len(members), coordinates.shape[1] + 2), np.float32)
    norms, lengths = np.empty(len(members)), np.empty(len(members))
    _pack(coordinates, members, centre, scale, factors, norms, lengths)
    return factors, norms, lengths


def condense(points: Array) -> Array:
    """Return the factors of points, a row for each, in the form that `multiply` takes them."""
    return _products.condense(points)


def multiply(queries: Array, points: Array) -> Array:
    """Return `queries @ points.T`, to within float32's error and `product_error`.

    Both are C-contiguous factors, as from `pack`. `points` is from `condense`, and has a multiple
    of LEAF_SIZE rows.
    """
    return _products.multiply(queries, points)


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
    _top_k.measure(coordinates, points, positions, distances)
    return distances


def update_top_k(block: Block, tile: Tile, points: Array, rows: Array, rule: Rule) -> None:
    """Merge the tile's points that `rule` admits into the block's matches, at their exact costs.

    `rows` and the rule's arrays are padded to a multiple of LEAF_SIZE.
    """
    _top_k.update_top_k(*block, *_fields(tile), points, rows, *rule_arrays(rule), rule.additive)


def tally(
    block: Block,
    tile: Tile,
    points: Array,
    radius: float,
    width: float,
    weights: Array | None,
    sums: Array,
) -> None:
    """Add to each query's entry of `sums` the tile's other points within a finite `radius`.

    Unless `width` is 0, one at a reduced distance d counts as exp(-d / width), or as
    exp(-d² / width) in a tile without offsets. With `weights`, that is multiplied by its own.
    """
    _top_k.tally(
        *block[:2], *_fields(tile), points, radius, width, present(weights, np.float64), sums
    )


def _fields(tile: Tile) -> tuple[Any, ...]:
    return *tile[:6], *(present(values, np.float64) for values in tile[6:])


@kernel
def _pack(
    coordinates: Array,
    members: Array,
    centre: Array,
    scale: float,
    factors: Array,
    norms: Array,
    lengths: Array,
) -> None:
    d = coordinates.shape[1]
    for i in range(len(members)):
        first, squares, norm = item(members, i) * d, splat(0.0), 0.0
        for c in range(0, d - WIDTH + 1, WIDTH):
            xs = (convert(load(coordinates, first + c), np.float64) - load(centre, c)) * scale
            xs = minimum(maximum(xs, -CLIP), CLIP)
            store(factors, i * (d + 2) + c, convert(xs, np.float32))
            squares += xs * xs
        for c in range(d - d % WIDTH, d):
            x = min(max((item(coordinates, first + c) - item(centre, c)) * scale, -CLIP), CLIP)
            factors[i, c] = x
            norm += x * x
        norm += total(squares)
        length = np.sqrt(norm)
        factors[i, d], factors[i, d + 1] = length + SHORTEST, 1.0
        norms[i] = norm - (norm * (d + 16) * 2.0**-51 + UNDERFLOW)
        lengths[i] = length if length < CLIP else np.inf


@kernel
def _gaps(columns: Array, lower: Array, upper: Array, found: Array) -> None:
    for c in range(len(columns)):
        column = columns[c]
        for box in range(len(lower)):
            low, high, sums = lower[box, c], upper[box, c], found[box]
            for q in range(len(column)):
                side = max(max(low - column[q], column[q] - high), 0.0)
                sums[q] += side * side
