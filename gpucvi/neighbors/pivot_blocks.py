"""Exact search on the CPU where boxes prune little, by what earlier products have shown.

The points are gathered round pivots into *pivot blocks*, each as wide as one tile. At first only
the gaps along the lines between their centres keep them apart. Once two pivot blocks have been
compared, each of their points knows how near the other comes, so a later search under any rule
leaves out nearly all that cannot serve it. A plain `block` is a block of queries, as in `tiled`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend import Backend
from gpucvi.backend.cpu import _top_k
from gpucvi.backend.tile_sources import Products
from gpucvi.backend.tile_types import UNDERFLOW, Block, Tile
from gpucvi.backend.types import Array, Neighbors, Rule, Tree
from gpucvi.neighbors._shortlists import least_bounds
from gpucvi.neighbors.pair_bounds import PairBounds, lower_bounds
from gpucvi.neighbors.tiled import BlockSearch, Ranges

_MOST_PIVOTS = 128
_SPARE_PIVOTS = 32  # few rows may have this many, if they hold as many clusters
_CANDIDATES = 8  # sampled points for each pivot
_MOST_FLOORS = 1 << 26  # beyond these, points share their pivot block's floors
_FEW = 2  # it pays to pick out a tile's columns if under one in this many is wanted
_STRIP = 192  # rows: whole leaves, and enough to repay laying out the columns
_SCOUTS = 16  # one query in this many goes ahead to lower the bounds


def pivot_blocks_fit(backend: Backend, tree: Tree) -> bool:
    """Tell whether the limits on memory allow a tile of two whole pivot blocks."""
    span, memory = backend.tiles.span(), backend.memory
    n_bytes = 8 * (span + 2 * tree.points.shape[1]) * memory.tiles_at_once()
    return fit_tile(memory.free_bytes, 1, span, n_bytes, "tile of the search") == span


class PivotBlocks(BlockSearch):
    """A tree's points, numbered pivot block by pivot block: number i is position `order[i]`.

    `slices[a]` holds the numbers of pivot block a. None of its points is nearer than `gaps[a, b]`
    to pivot block b, nor is number i nearer than `floors[b, i]`. Both are in the units of the tile
    source's tiles.
    """

    tile_source: Products

    def __init__(self, backend: Backend, tree: Tree, may_keep: bool = False) -> None:
        n, take = len(tree.rows), backend.arrays.take
        self.order, self.starts = _gather(backend, tree)
        self.numbers, self._all = np.empty(n, np.int32), np.arange(n)
        self.numbers[self.order] = self._all
        self.slices = [slice(*ends) for ends in pairwise([*self.starts, n])]
        self.owners = np.repeat(np.arange(len(self.slices)), np.diff([*self.starts, n]))
        tree = tree._replace(points=take(tree.points, self.order), rows=tree.rows[self.order])
        super().__init__(backend, tree, Products(backend, tree, self.starts))
        self.spacings, self.gaps = self._project()
        self.floors = np.zeros((min(len(self.slices), _MOST_FLOORS // n), n), np.float32)
        self.compared = np.eye(len(self.slices), dtype=bool)
        self._majorities: tuple[Rule | None, dict[int, Any]] = None, {}
        self.bounds = PairBounds(
            backend, self.tile_source, self.spacings, tree.points.shape[1], may_keep
        )

    def compare_own(self, pivot_block: int) -> Iterator[Tile]:
        """Yield a pivot block's own pairs, in strips that begin at the diagonal."""
        own = self.slices[pivot_block]
        if self.bounds.is_kept[pivot_block, pivot_block]:
            yield self._kept_tile(self._all[own], pivot_block)
            return
        for first in range(own.start, own.stop, _STRIP):
            members, skip = self._all[first : own.stop][:_STRIP], first - own.start
            tile = self.tile_source.bound(self.tree.points, members, own.start, skip=skip)
            self.bounds.keep(tile)
            yield tile
        self.bounds.is_kept[pivot_block, pivot_block] = self.bounds.keeps

    def compare(self, pivot_block: int, other: int) -> Tile:
        """Return the tile from one pivot block to another, and raise their floors to its bounds."""
        own, theirs = self.slices[pivot_block], self.slices[other]
        members = self._all[own]
        if self.bounds.is_kept[pivot_block, other]:
            return self._kept_tile(members, other)
        tile = self.tile_source.bound(self.tree.points, members, theirs.start)
        if not self.compared[pivot_block, other]:
            floors = self.floors[other : other + 1, own], self.floors[pivot_block:][:1, theirs]
            gap = least_bounds(tile.values, tile.offsets, *(each.ravel() for each in floors))
            self.bounds.keep(tile)
            for pair in (pivot_block, other), (other, pivot_block):
                self.gaps[pair] = max(self.gaps[pair], gap)
                self.compared[pair], self.bounds.is_kept[pair] = True, self.bounds.keeps
        return tile

    def find(self, k: int, rule: Rule, queries: Array, bounds: Array | None = None) -> Neighbors:
        """Search as `trees.search` does, by the positions of the tree that was given."""
        groups, components, ranks, weights = (v if v is None else v[self.order] for v in rule[:4])
        rule = Rule(groups, components, ranks, weights, rule.additive)
        numbers = self.numbers[queries]
        ascending = np.sort(numbers)
        if bounds is not None and rule.components is not None:
            self._compare_within(ascending, bounds[rule.components[ascending]])
            self.search(k, rule, ascending[::_SCOUTS].copy(), bounds)
        found = self.search(k, rule, ascending, bounds)
        positions, costs = (part.take(ascending.searchsorted(numbers), axis=1) for part in found)
        return Neighbors(np.where(positions < 0, -1, self.order[positions]), costs)

    def kth_costs(self, k: int) -> Array:
        """Do as `SearchIndex.kth_costs` does, from the bounds of all pairs and without lists."""
        points, bounds, run = self.tree.points, self.bounds, self.run
        costs, count = np.empty(len(points)), len(self.slices)
        if bounds.keeps:
            run(lambda pivot_block, _: all(self.compare_own(pivot_block)), count, 1)
            self._compare_all(np.ones((count, count), bool))
        each = 12 * len(points) * self.backend.memory.tiles_at_once()
        height = fit_tile(self.backend.memory.free_bytes, 1, _STRIP, each, "tile of the search")
        strips = [
            slice(first, min(first + height, own.stop))
            for own in self.slices
            for first in range(own.start, own.stop, height)
        ]

        def measure(number: int, _: int) -> None:
            own = strips[number]
            members = np.arange(own.start, own.stop)
            tiles = (self.tile_source.bound(points, members, start) for start in self.starts)
            lows = bounds.rows(own) if bounds.keeps else np.hstack([*map(lower_bounds, tiles)])
            floors = np.partition(lows, k, axis=1)[:, k].copy()
            lengths = (
                bounds.radii[: len(points)] + bounds.spacings[self.owners[own.start], self.owners]
            )
            inputs = lows, floors, bounds.radii[own], lengths
            _top_k.kth_costs(own.start, *inputs, k, points, costs)

        run(measure, len(strips), 1)
        return costs[self.numbers]

    def count_within(self, radius: float) -> Array:
        """Count as `trees.sum_within` does, by the positions of the tree that was given."""
        return self.sum_within(radius)[self.numbers]

    def _compare_within(self, queries: Array, limits: Array) -> None:
        """Compare each pivot block with those that most of its points would visit, both ways."""
        reaches = np.full(len(self.order), -1.0)
        reaches[queries] = limits
        typical = [np.sort(reaches[own])[(own.stop - own.start) // 2] for own in self.slices]
        self._compare_all(self.gaps * self.tile_source.scale**-2 <= typical)

    def _compare_all(self, wanted: Array) -> None:
        """Compare the pairs of pivot blocks that a mask holds either way round, if that is new."""
        pairs = np.argwhere(np.triu((wanted | wanted.T) & ~self.compared)).tolist()
        self.run(lambda at, _: self.compare(*pairs[at]).start, len(pairs), 1)

    def _kept_tile(self, numbers: Array, pivot_block: int, members: Array = None) -> Tile:
        spacings = self.bounds.spacings[pivot_block, self.owners[numbers]]
        members = numbers if members is None else members
        return self.bounds.tile(members, numbers, self.slices[pivot_block], spacings)

    def _project(self) -> tuple[Array, Array]:
        """Return the distances between the pivot blocks' centres, and the gaps along those lines.

        With centres a and b, |x - b|² - |x - a|² changes by at most 2 |a - b| for each unit that x
        moves. A pivot block's margin is the least of that among its points.
        """
        centres, error = self.tile_source.centres(), self.tile_source.error

        def measure(pivot_block: int, _: int) -> tuple[Array, Array]:
            tile: Any = self.tile_source.bound(
                centres, np.arange(len(centres)), self.starts[pivot_block]
            )
            inner = tile.lengths**2 * (1 + error) + UNDERFLOW
            return tile.query_lengths, tile.offsets + (tile.values - inner).min(axis=1)

        parts = self.backend.tiles.run(measure, len(centres), 1)
        spacings, margins = map(np.array, zip(*parts, strict=True))
        gaps = np.maximum(margins + margins.T, 0) / (2 * (1 + error) * spacings + UNDERFLOW**0.5)
        return spacings, np.maximum(gaps**2 * (1 - error) - UNDERFLOW, 0)

    def _walk(
        self, source: Tree | None, queries: Array, block: Block, rule: Rule, ranges: Ranges
    ) -> Iterator[Tile]:
        gaps = self.gaps.take(self.owners[queries], axis=1)
        known = gaps[: len(self.floors)]
        np.maximum(known, self.floors.take(queries, axis=1), out=known)
        gaps *= self.tile_source.scale**-2
        select, nearest = self._selector(queries, block, rule, ranges), gaps.min(axis=1)
        own = None if rule.components is None else rule.components[queries]
        in_reach = np.flatnonzero((gaps <= block.costs[-1]).any(axis=1))
        for pivot_block in in_reach[nearest[in_reach].argsort()].tolist():
            if nearest[pivot_block] > block.costs[-1].max():
                return
            if len(members := select(pivot_block, gaps[pivot_block])):
                yield from self._tiles(block, members, pivot_block, rule, own)

    def _tiles(
        self, block: Block, members: Array, pivot_block: int, rule: Rule, components: Array | None
    ) -> Iterator[Tile]:
        """Yield a pivot block's tile. Queries of its main component meet only its other points."""
        numbers = self.slices[pivot_block]
        if self.bounds.keeps:
            own = block.positions[members]
            if (is_kept := self.bounds.is_kept[pivot_block, self.owners[own]]).any():
                yield self._kept_tile(own[is_kept], pivot_block, members[is_kept])
            members = members[~is_kept]
        if components is not None and (majority := self._majority(rule, pivot_block)):
            inside, wanted = components[members] == majority[0], majority[1]
            if len(wanted) and inside.any():
                yield self.tile_source.bound(
                    block.coordinates, members[inside], numbers.start, wanted
                )
            members = members[~inside]
        if len(members):
            yield self.tile_source.bound(block.coordinates, members, numbers.start)

    def _majority(self, rule: Rule, pivot_block: int) -> tuple[int, Array] | None:
        """Return a pivot block's main component and the places of its other points, if few."""
        known_rule, known = self._majorities
        if known_rule is not rule:  # all the blocks of queries in a search ask the same
            known_rule, known = self._majorities = rule, {}
        if pivot_block not in known:
            assert rule.components is not None
            theirs = rule.components[self.slices[pivot_block]]
            rest = theirs != (main := np.sort(theirs)[len(theirs) // 2])
            if rule.weights is not None:
                rest &= rule.weights[self.slices[pivot_block]] < np.inf
            wanted = np.flatnonzero(rest)
            known[pivot_block] = (main, wanted) if _FEW * len(wanted) < len(rest) else None
        return known[pivot_block]

    def _ranges(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum.reduceat(values, self.starts), np.maximum.reduceat(values, self.starts)


def _gather(backend: Backend, tree: Tree) -> tuple[Array, list[int]]:
    """Order the positions by their nearest pivot; return them, and each pivot block's start."""
    n, span = len(tree.rows), backend.tiles.span()

    def bounds(tile_source: Products, queries: Array) -> tuple[Array, Array]:
        tile = tile_source.bound(tree.points, queries, 0)
        return tile.values[:, : tile.stop], tile.offsets

    def among(positions: Array) -> Products:
        return Products(backend, tree._replace(points=tree.points[positions]), [0])

    # Each pivot is the farthest from those before, so that every distinct cluster gets one.
    count = min(-(-2 * n // span), _MOST_PIVOTS)
    most = max(count, min(8 * count, _SPARE_PIVOTS))
    sample = np.arange(0, n, -(-n // (_CANDIDATES * most)))
    ((values, offsets),) = backend.tiles.run(lambda *_: bounds(among(sample), sample), 1, 1)
    pivots, widest, gaps = [], [], np.full(len(sample), np.inf)
    for _ in range(most):
        pivots.append(gaps.argmax())
        widest.append(gaps.max())
        gaps = np.minimum(gaps, offsets + values[:, pivots[-1]])
    # A spare pivot is kept only if it lay much farther out than any point that is left.
    distinct = np.count_nonzero(np.array(widest) > 2 * max(gaps.max(), 0))
    tile_source = among(sample[pivots[: max(count, distinct)]])
    nearest = backend.tiles.run(
        lambda *ends: bounds(tile_source, np.arange(*ends))[0].argmin(axis=1), n, span // 4
    )
    pivot_of = np.concatenate(nearest).astype(np.int16)
    starts = []
    for start, stop in pairwise([0, *np.bincount(pivot_of).cumsum().tolist()]):
        parts = -(-(stop - start) // span)
        starts += [start + (stop - start) * part // parts for part in range(parts)]
    return np.argsort(pivot_of, kind="stable").astype(np.int32), starts
