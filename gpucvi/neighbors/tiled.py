"""Exact search by tiles of distances, for many dimensions and for precomputed distances.

A block of queries walks the top of the tree, down to nodes of one tile each. A node is left out
for the queries that its box or the rule excludes, and the rest update their top k from its tile.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import Matrix, Products, TileSource, new_block
from gpucvi.backend.tile_types import FAR, NO_KEY, Block, Tile
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array, Neighbors, Rule, Tree

_BLOCK_TILES = 2  # a block's coordinates and matches hold at most as many values as these tiles

Ranges = list[tuple[np.ndarray, np.ndarray] | None]


class BlockSearch:
    """`trees.search` and `trees.sum_within`, with the same answers, over nodes that hold tiles."""

    def __init__(self, backend: Backend, tree: Tree, tile_source: TileSource) -> None:
        self.backend, self.xp, self.tree, self.tile_source = backend, backend.xp, tree, tile_source
        self.rows = self._pad(tree.rows)
        self.first_rows = self._ranges(tree.rows)[0].tolist()

    def search(
        self,
        k: int,
        rule: Rule,
        queries: Array,
        bounds: Array | None = None,
        source: Tree | None = None,
    ) -> Neighbors:
        """Search as `trees.search` does."""
        xp, tiles = self.xp, self.backend.tiles
        found = Neighbors(xp.empty((k, len(queries)), xp.int32), xp.empty((k, len(queries))))
        ranges = [None if values is None else self._ranges(values) for values in rule[:4]]
        groups, components, ranks, weights = (v if v is None else self._pad(v) for v in rule[:4])
        rule = Rule(groups, components, ranks, weights, rule.additive)
        lock = threading.Lock()

        def share_bounds(block: Block, own: Array) -> None:
            """Lower the bounds to the block's matches, and drop the matches that they beat."""
            assert bounds is not None
            costs, keys = block.costs[0], block.keys[0]
            with lock:
                self.backend.arrays.lower_at(bounds, own, xp.where(keys == NO_KEY, xp.inf, costs))
                limits = bounds[own]
            keys[:] = xp.where(limits < costs, NO_KEY, keys)
            costs[:] = xp.minimum(limits, costs)

        def search_block(start: int, stop: int) -> None:
            block = new_block(xp, self.tile_source, self.tree, source, queries[start:stop], k, FAR)
            own = None if bounds is None or components is None else components[block.positions]
            if own is not None:
                share_bounds(block, own)
            for tile in self._walk(source, queries[start:stop], block, rule, ranges):
                tiles.update_top_k(block, tile, self.tree.points, self.rows, rule)
                del tile  # so that the next one can take its memory
                if own is not None:
                    share_bounds(block, own)
            free = block.keys == NO_KEY
            found.positions[:, start:stop] = xp.where(free, -1, block.keys & NO_ROW)
            found.costs[:, start:stop] = xp.where(free, xp.inf, block.costs)

        self.run(search_block, len(queries), self._block_size(len(queries), k))
        return found

    def sum_within(
        self, radius: float, width: float | None = None, weights: Array | None = None
    ) -> Array:
        """Sum as `trees.sum_within` does; precomputed distances are weighed as Manhattan's are."""
        xp, tiles, points = self.xp, self.backend.tiles, self.tree.points
        sums, radius = xp.zeros(len(self.tree.rows)), min(float(radius), FAR)

        def sum_block(start: int, stop: int) -> None:
            queries = xp.arange(start, stop, dtype=xp.int32)
            block = new_block(xp, self.tile_source, self.tree, None, queries, 1, radius)
            for tile in self._walk(None, queries, block, Rule(), [None] * 4):
                tiles.tally(
                    block, tile, points, radius, float(width or 0), weights, sums[start:stop]
                )
                del tile

        self.run(sum_block, len(sums), self._block_size(len(sums), 1))
        return sums

    def run(self, work: Callable[[int, int], Any], n: int, step: int) -> None:
        """Share out blocks of range(n), for each of which `work` goes through tiles."""
        self.backend.tiles.run(work, n, step, self.tree.lower.shape[1] or None)

    def _block_size(self, n_queries: int, k: int) -> int:
        height, span = self.backend.tiles.height(n_queries), self.tile_source.span
        each = 2 * k + 2 * self.tree.lower.shape[1]
        most, memory = min(height, _BLOCK_TILES * height * span // each), self.backend.memory
        n_bytes = 8 * (span + each) * memory.tiles_at_once()
        return fit_tile(memory.free_bytes, LEAF_SIZE, most, n_bytes, "tile of the search")

    def _walk(
        self, source: Tree | None, queries: Array, block: Block, rule: Rule, ranges: Ranges
    ) -> Iterator[Tile]:
        """Yield the tiles that can still improve the block's matches, the nearer ones first."""
        raise NotImplementedError

    def _ranges(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return, on the host, the least and greatest of `values` in each node."""
        raise NotImplementedError

    def _selector(
        self, queries: Array, block: Block, rule: Rule, ranges: Ranges
    ) -> Callable[[int, Array], Array]:
        """Return the function that lists the queries which a node, at given gaps, may serve."""
        own = [None if values is None else values[queries] for values in rule[:4]]
        own_rows = None if rule.ranks is None else self.rows[queries]
        xp, limits, last_keys = self.xp, block.costs[-1], block.keys[-1]

        def select(node: int, gaps: Array) -> Array:
            floors = self._floors(node, gaps, own, own_rows, ranges, rule.additive)
            wins_ties = last_keys > self.first_rows[node] << 32
            return xp.flatnonzero(xp.where(wins_ties, floors <= limits, floors < limits))

        return select

    def _floors(
        self, node: int, gaps: Array, own: list[Array], rows: Array, ranges: Ranges, additive: bool
    ) -> Array:
        """Return the least that a node costs each query; infinity if the rule bars it all."""
        xp, floors = self.xp, gaps
        group, component, rank, weight = own
        groups, components, ranks, weights = (
            pair and (pair[0][node].item(), pair[1][node].item()) for pair in ranges
        )
        if weights and additive:
            floors = gaps + (weight + weights[0])
        elif weights:
            floors = xp.maximum(gaps, xp.maximum(weight, weights[0]))
        if groups:
            floors = xp.where((group >= groups[0]) & (group <= groups[1]), floors, xp.inf)
        if components and components[0] == components[1]:
            floors = xp.where(component == components[0], xp.inf, floors)
        if ranks:
            lower = xp.where(rows > self.first_rows[node], rank >= ranks[0], rank > ranks[0])
            floors = xp.where(lower, floors, xp.inf)
        return floors

    def _pad(self, values: Array, length: int = 0) -> Array:
        """Repeat the last value up to `length`, or so that a leaf can be read from any position."""
        spare = (length or len(values) + LEAF_SIZE) - len(values)
        return self.xp.concatenate([values, self.xp.broadcast_to(values[-1:], (spare,))])


class TiledSearch(BlockSearch):
    """The search whose nodes are the top of the tree, numbered as they are there."""

    def __init__(self, backend: Backend, tree: Tree) -> None:
        self.has_boxes = tree.norm != "precomputed"
        tile_source: TileSource = (Products if self.has_boxes else Matrix)(backend, tree)
        # The nodes from n_tiles on are the tiles.
        self.n_tiles = 1 << (-(-len(tree.rows) // tile_source.span) - 1).bit_length()
        self.lower = tree.lower[: 2 * self.n_tiles].astype(backend.xp.float64)
        self.upper = tree.upper[: 2 * self.n_tiles].astype(backend.xp.float64)
        super().__init__(backend, tree, tile_source)

    def _walk(
        self, source: Tree | None, queries: Array, block: Block, rule: Rule, ranges: Ranges
    ) -> Iterator[Tile]:
        xp, span = self.xp, self.tile_source.span
        columns = xp.ascontiguousarray(block.coordinates.T)
        select = self._selector(queries, block, rule, ranges)
        stack = [(1, xp.zeros(len(queries)))]
        while stack:
            node, gaps = stack.pop()
            if self.first_rows[node] == NO_ROW or len(members := select(node, gaps)) == 0:
                continue
            if node >= self.n_tiles:
                start = (node - self.n_tiles) * span
                yield self.tile_source.tile(source or self.tree, queries, block, members, start)
                continue
            left, right = 2 * node, 2 * node + 1
            pair, totals = [gaps, gaps], [0.0, 0.0]
            if self.has_boxes:
                boxes = self.lower[left : right + 1], self.upper[left : right + 1]
                pair = self.backend.tiles.gaps(columns, *boxes)
                totals = xp.take(pair, members, axis=1).sum(axis=1).tolist()
            children = [(right, pair[1]), (left, pair[0])]
            right_first = (totals[1], self.first_rows[right]) < (totals[0], self.first_rows[left])
            stack += children[::-1] if right_first else children

    def _ranges(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        span, to_host = self.tile_source.span, self.backend.arrays.to_host
        by_tile = self._pad(values, -(-len(values) // span) * span).reshape(-1, span)
        empty = np.inf if values.dtype.kind == "f" else NO_ROW
        lower, upper = (np.full(2 * self.n_tiles, end, values.dtype) for end in (empty, -empty))
        size = self.n_tiles
        lower[size : size + len(by_tile)] = to_host(by_tile.min(axis=1))
        upper[size : size + len(by_tile)] = to_host(by_tile.max(axis=1))
        while size > 1:
            lower[size // 2 : size] = lower[size : 2 * size].reshape(-1, 2).min(axis=1)
            upper[size // 2 : size] = upper[size : 2 * size].reshape(-1, 2).max(axis=1)
            size //= 2
        return lower, upper
