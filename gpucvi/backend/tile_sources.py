"""Where tiles come from: matrix products of the points, or a matrix of distances.

Anything else that can give exact distances a tile at a time, such as a sparse matrix, needs only
the members of `TileSource`.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from gpucvi.backend import Backend
from gpucvi.backend.tile_types import NO_KEY, Block, Tile
from gpucvi.backend.types import LEAF_SIZE, Array, Tree

_CENTRE_ROWS = 15
_SCALE_ROWS = 64
_MOST_SCALE = 450  # a power of two that keeps float64's own underflow below UNDERFLOW


class TileSource(Protocol):
    """The source of a search's tiles, each of which covers `span` positions."""

    span: int

    def coordinates(self, source: Tree, queries: Array) -> Array:
        """Return the `coordinates` of a block of these positions of `source`."""

    def tile(self, source: Tree, queries: Array, block: Block, members: Array, start: int) -> Tile:
        """Return the tile from `start` on, for the `members` of the block of `queries`."""


def new_block(
    xp: Any,
    tile_source: TileSource,
    tree: Tree,
    source: Tree | None,
    queries: Array,
    k: int,
    limit: float,
) -> Block:
    """Return a block of positions of `source`, or else of `tree`, that accept up to `limit`."""
    m = len(queries)
    return Block(
        tile_source.coordinates(source or tree, queries),
        queries if source is None else xp.full(m, -1, xp.int32),
        xp.full((k, m), limit, xp.float64),
        xp.full((k, m), NO_KEY, xp.int64),
    )


def padded(count: int) -> int:
    """Round up to whole leaves."""
    return -(-count // LEAF_SIZE) * LEAF_SIZE


def middle(backend: Backend, points: Array, count: int = _CENTRE_ROWS) -> Array:
    """Return the float64 median of about `count` rows: a centre that outliers do not move."""
    columns = backend.xp.ascontiguousarray(points[:: -(-len(points) // count)].T)
    columns = backend.xp.sort(columns, axis=1)
    return columns[:, columns.shape[1] // 2].astype(backend.xp.float64)


def choose_scale(backend: Backend, points: Array) -> float:
    """Return the power of two that brings a typical point's offset from the middle near 1."""
    sample = points[:: -(-len(points) // _SCALE_ROWS)] - middle(backend, points, _SCALE_ROWS)
    offsets = backend.arrays.to_host(backend.xp.abs(sample).max(axis=1))
    offsets = sorted(offsets[offsets > 0]) or [1.0]
    return 2.0 ** min(-math.frexp(offsets[len(offsets) // 2])[1], _MOST_SCALE)


def product_error(backend: Backend, n_features: int) -> float:
    """Bound the error of a float32 sum of products and norms, as a share of its terms' sizes.

    In roundings: d + 2 terms lose d + 2 in any order, and twice that if sums are cut rather than
    rounded; norms summed in float32 lose d; and the rest covers rounding the coordinates, and the
    float64 sum that is being estimated.
    """
    return math.expm1((3 * n_features + 24) * 2.0**-24) + backend.tiles.product_error(n_features)


class Products:
    """Bounds from float32 products.

    Of |q|² + |r|² - 2 q·r, the first term stays in float64, so the error is a share of
    |r|² + 2|q||r|. Each tile has its own origin among its points, which keeps |r| small.
    Clipping moves no two points apart, so lower bounds hold for outliers too.
    Tiles begin at `starts`, which by default are a `span` apart.

    On a GPU with tensor cores, a tile of many columns takes float16 products if they are close
    enough for its points. It then has their scale and error.
    """

    def __init__(self, backend: Backend, tree: Tree, starts: Sequence[int] = ()) -> None:
        xp, tiles = backend.xp, backend.tiles
        self.backend, self.span = backend, tiles.span()
        self.n, d = tree.points.shape
        self.scale, self.error = choose_scale(backend, tree.points), product_error(backend, d)
        self._halves: Any = None
        if backend.name == "cuda":
            self._halves = backend.halves.open_halves(tree.points)

        edges = [*(starts or range(0, self.n, self.span)), self.n]

        def prepare(number: int, following: int) -> tuple[Array, Array, Array]:
            points = tree.points[edges[number] : edges[following]]
            centre = middle(backend, points)
            members = xp.minimum(xp.arange(padded(len(points)), dtype=xp.int64), len(points) - 1)
            if self._halves and (halves := self._halves.prepare(points, members, centre)):
                return centre, *halves
            factors, norms, lengths = tiles.pack(points, members, centre, self.scale)
            # Times a query's (q, |q|, 1), this gives |r|² - 2 q·r less its greatest error.
            factors[:, :d] *= -2
            factors[:, d] *= -2 * self.error
            factors[:, d + 1] = (1 - self.error) * norms
            return centre, tiles.condense(factors), lengths

        prepared = tiles.run(prepare, len(edges) - 1, 1)
        self._prepared: dict[int, tuple[Array, ...]] = {
            edges[at]: (edges[at + 1], *parts) for at, parts in enumerate(prepared)
        }

    def centres(self) -> Array:
        """Return each tile's origin."""
        return self.backend.xp.stack([centre for _, centre, _, _ in self._prepared.values()])

    def radii(self) -> Array:
        """Return each point's scaled distance from its tile's origin."""
        parts = (each[-1][: each[0] - start] for start, each in self._prepared.items())
        return self.backend.xp.concatenate(list(parts))

    def coordinates(self, source: Tree, queries: Array) -> Array:
        return source.points[queries].astype(self.backend.xp.float64, copy=False)

    def tile(self, source: Tree, queries: Array, block: Block, members: Array, start: int) -> Tile:
        return self.bound(block.coordinates, members, start)

    def bound(
        self,
        coordinates: Array,
        members: Array,
        start: int,
        wanted: Array | None = None,
        skip: int = 0,
    ) -> Tile:
        """Return the tile of some rows of `coordinates`, from `skip` (whole leaves) after `start`.

        If only some columns are `wanted`, the others are infinite.
        """
        xp, scale, error = self.backend.xp, self.scale, self.error
        stop, centre, factors, lengths = self._prepared[start]
        start, factors, lengths = start + skip, factors[skip:], lengths[skip:]
        tiles: Any = self.backend.tiles
        if self._halves and factors.dtype == "float16":
            tiles, scale, error = self._halves, self._halves.scale, self._halves.error
        own, norms, own_lengths = tiles.pack(coordinates, members, centre, scale)
        if wanted is None:
            values = tiles.multiply(own, factors)
        else:
            wanted = xp.resize(wanted, padded(len(wanted)))
            values = xp.full((len(own), len(factors)), xp.inf, xp.float32)
            values[:, wanted] = tiles.multiply(own, factors[wanted])
        return Tile(members, start, stop, values, scale**-2, error, norms, own_lengths, lengths)


class Matrix:
    """Exact tiles, cut from the source's matrix of distances to the n points searched."""

    def __init__(self, backend: Backend, tree: Tree) -> None:
        self.xp, self.span, self.n = backend.xp, backend.tiles.span(), len(tree.rows)

    def coordinates(self, source: Tree, queries: Array) -> Array:
        return self.xp.empty((len(queries), 0))

    def tile(self, source: Tree, queries: Array, block: Block, members: Array, start: int) -> Tile:
        stop = min(start + self.span, self.n)
        values = self.xp.ascontiguousarray(source.points[:, start:stop][queries[members]])
        if spare := padded(stop - start) - (stop - start):
            filler = self.xp.zeros((len(values), spare), values.dtype)
            values = self.xp.concatenate([values, filler], axis=1)
        return Tile(members, start, stop, values, error=2 * source.skew)  # twice, for rounding
