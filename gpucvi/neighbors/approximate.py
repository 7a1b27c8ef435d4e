"""Approximate search: the exact search by tiles, held to a few lists of an inverted file.

A query gets its cheapest matches, at their exact costs, among the points of the lists that it
probes. If those hold too few, it probes instead the nearest lists that hold a point which the rule
admits. So it comes back short only where an exact search would, and never scans all points.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpucvi._runtime.budget import fit_tile
from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import Products, new_block
from gpucvi.backend.tile_types import FAR, NO_KEY, Block, Tile
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Array, Neighbors, Rule, Tree
from gpucvi.neighbors.ivf import InvertedFile, rank_lists

_BLOCK_HEIGHTS = 8  # a block's queries part among many lists, and each tile still needs many
_MOST_PAIRS = 1 << 20  # pairs of a query and a list that are tested at a time


class IVFSearch:
    """`trees.search` and `trees.sum_within` within the probed IVF lists.

    The points are copied list by list, in row order; a *place* is an index into that copy.
    """

    def __init__(self, backend: Backend, tree: Tree, ivf: InvertedFile) -> None:
        self.backend, self.xp = backend, backend.xp
        self.ranking = rank_lists(backend, ivf.centres)
        xp, take, to_host = backend.xp, backend.arrays.take, backend.arrays.to_host
        n, span = len(tree.rows), backend.tiles.span()
        self.positions = xp.argsort(ivf.probes[tree.rows, 0].astype(xp.int64) * n + tree.rows)
        self.places = xp.empty(n, xp.int32)
        self.places[self.positions] = xp.arange(n, dtype=xp.int32)
        self.rows = self._arrange(tree.rows)
        self.probes = take(ivf.probes, self.rows[:n])
        self.tree = tree._replace(points=take(tree.points, self.positions), rows=self.rows[:n])
        ends = np.cumsum(np.bincount(to_host(self.probes[:, 0]), None, len(self.ranking))).tolist()
        self.starts = [range(a, b, span) for a, b in zip([0, *ends], ends, strict=False)]
        self.tile_source = Products(backend, self.tree, [a for own in self.starts for a in own])

    def search(self, k: int, rule: Rule, queries: Array, bounds: Array | None = None) -> Neighbors:
        """Search as `trees.search` does, for positions of the tree itself.

        With `bounds`, only a component that has no match at all looks beyond its probes. Which
        other queries are asked depends on racing threads, and must not change the cheapest exits.
        """
        xp, places = self.xp, self.places[queries]
        groups, components, ranks, weights = (
            v if v is None else self._arrange(v) for v in rule[:4]
        )
        rule = Rule(groups, components, ranks, weights, rule.additive)
        admits = self._admission(rule)

        def near(part: Array) -> Array:
            return xp.where(admits(part, self.probes[part]), self.probes[part], -1)

        found = self._match(k, rule, None, places, self.probes[places, 0], near)
        is_short = found.positions[-1] < 0
        if bounds is not None:
            assert components is not None
            self.backend.arrays.lower_at(bounds, components[places], found.costs[0])
            is_short &= xp.isinf(bounds[components[places]])
        if len(short := xp.flatnonzero(is_short)):
            places, homes = places[short], self.probes[places[short], 0]

            def far(part: Array) -> Array:
                return self._widen(k, part, self.probes[part, 0], admits)

            positions, costs = self._match(k, rule, None, places, homes, far)
            if bounds is not None:
                assert components is not None
                self.backend.arrays.lower_at(bounds, components[places], costs[0])
                beaten = costs > bounds[components[places]]
                positions, costs = xp.where(beaten, -1, positions), xp.where(beaten, xp.inf, costs)
            found.positions[:, short], found.costs[:, short] = positions, costs
        return found

    def search_from(self, k: int, source: Tree, queries: Array, probes: Array) -> Neighbors:
        """Find the nearest points to positions of another tree, given each one's probes."""
        xp, admits = self.xp, self._admission(Rule())
        homes = probes[:, 0]
        numbers = xp.empty(len(source.rows), xp.int64)
        numbers[queries] = xp.arange(len(queries))
        found = self._match(k, Rule(), source, queries, homes, lambda part: probes[numbers[part]])
        if len(short := xp.flatnonzero(found.positions[-1] < 0)):

            def far(part: Array) -> Array:
                return self._widen(k, part, homes[numbers[part]], admits)

            again = self._match(k, Rule(), source, queries[short], homes[short], far)
            found.positions[:, short], found.costs[:, short] = again
        return found

    def sum_within(
        self, radius: float, width: float | None = None, weights: Array | None = None
    ) -> Array:
        """Sum as `trees.sum_within` does, over the probed lists."""
        xp, tiles, points = self.xp, self.backend.tiles, self.tree.points
        sums, radius = xp.zeros(len(points)), min(float(radius), FAR)
        weights = None if weights is None else self._arrange(weights)

        def sum_block(start: int, stop: int) -> None:
            places = xp.arange(start, stop, dtype=xp.int32)
            block = new_block(xp, self.tile_source, self.tree, None, places, 1, radius)
            for tile in self._walk(block, places, self.probes[start:stop]):
                part = sums[start:stop]
                tiles.tally(block, tile, points, radius, float(width or 0), weights, part)

        tiles.run(sum_block, len(sums), self._block_size(len(sums), 1), self.tree.points.shape[1])
        return sums[self.places]

    def _match(
        self,
        k: int,
        rule: Rule,
        source: Tree | None,
        queries: Array,
        homes: Array,
        choose: Callable[[Array], Array],
    ) -> Neighbors:
        """Match places, or positions of `source`, in the lists that `choose` gives; -1 is none."""
        xp, tiles = self.xp, self.backend.tiles
        found = Neighbors(xp.empty((k, len(queries)), xp.int32), xp.empty((k, len(queries))))
        order = xp.argsort(homes)  # the queries of one list probe much the same others

        def search_block(start: int, stop: int) -> None:
            slots = order[start:stop]
            part = queries[slots]
            block = new_block(xp, self.tile_source, self.tree, source, part, k, FAR)
            probes = choose(part)
            for some in probes[:, :1], probes[:, 1:]:  # the nearest list rules out most of the rest
                for tile in self._walk(block, part, some):
                    tiles.update_top_k(block, tile, self.tree.points, self.rows, rule)
            free = block.keys == NO_KEY
            found.positions[:, slots] = xp.where(free, -1, self.positions[block.keys & NO_ROW])
            found.costs[:, slots] = xp.where(free, xp.inf, block.costs)

        tiles.run(
            search_block, len(queries), self._block_size(len(queries), k), self.tree.points.shape[1]
        )
        return found

    def _walk(self, block: Block, queries: Array, probes: Array) -> Iterator[Tile]:
        """Yield the tiles of each probed list, for the queries that probe it."""
        xp, height = self.xp, self.backend.tiles.height(len(self.places))
        if probes.size == 0:
            return
        lists = probes.ravel() + 1
        askers = xp.argsort(lists) // probes.shape[1]
        ends = np.cumsum(self.backend.arrays.to_host(xp.bincount(lists)))
        for probed in np.flatnonzero(np.diff(ends)).tolist():
            stop = int(ends[probed + 1])
            for first in range(int(ends[probed]), stop, height):
                members = askers[first : min(first + height, stop)]
                for number, start in enumerate(self.starts[probed]):
                    if number:  # equal rows share a list, and none beats a lower one at cost 0
                        beatable = block.keys[-1][members] >> 32 > self.rows[start]
                        members = members[beatable | (block.costs[-1][members] > 0)]
                        if len(members) == 0:
                            break
                    yield self.tile_source.tile(self.tree, queries, block, members, start)

    def _widen(
        self, k: int, queries: Array, homes: Array, admits: Callable[[Array, Array], Array]
    ) -> Array:
        """Return the lists nearest to each query's own that hold an admitted point; -1 is none."""
        xp, n_lists = self.xp, len(self.ranking)
        count = min(max(self.probes.shape[1], k + 1), n_lists)  # one may hold only the query
        probes, step = xp.full((len(queries), count), -1, xp.int32), -(-_MOST_PAIRS // n_lists)
        for start in range(0, len(queries), step):
            lists = self.ranking[homes[start : start + step]]
            admitted = admits(queries[start : start + step], lists)
            slots = xp.cumsum(admitted, axis=1, dtype=xp.int32) - 1
            askers, ranks = xp.nonzero(admitted & (slots < count))
            probes[start + askers, slots[askers, ranks]] = lists[askers, ranks]
        return probes

    def _admission(self, rule: Rule) -> Callable[[Array, Array], Array]:
        """Return a test of which of each query's lists hold a point that `rule` admits.

        It has no false alarms for groups together with either components or ranks.
        """
        xp, n, n_lists = self.xp, len(self.places), len(self.ranking)
        groups, components, ranks = (v if v is None else v[:n] for v in rule[:3])
        rows, homes = self.rows[:n], self.probes[:, 0].astype(xp.int64)
        # A *share* is the points of one group in one list.
        if groups is None:
            keys, shares = xp.arange(n_lists), homes
        else:
            firsts = groups.astype(xp.int64) * n_lists
            keys, shares = xp.unique(firsts + homes, return_inverse=True)

        def least(values: Array) -> Array:
            lowest = xp.full(len(keys), xp.inf)
            self.backend.arrays.lower_at(lowest, shares, values.astype(xp.float64))
            return lowest

        is_filled = xp.bincount(shares, None, len(keys)) > 0
        if components is not None:
            lowest = least(components)
            only = xp.where(lowest == -least(-components), lowest, -1.0)
        if ranks is not None:
            best = least(ranks)
            best_rows = least(xp.where(ranks == best[shares], rows, NO_ROW))

        def admits(queries: Array, lists: Array) -> Array:
            own, at = queries[:, None], lists
            if groups is None:
                admitted = is_filled[at]
            else:
                wanted = firsts[own] + lists
                at = xp.minimum(xp.searchsorted(keys, wanted), len(keys) - 1)
                admitted = keys[at] == wanted
            if components is not None:
                admitted &= only[at] != components[own]
            if ranks is not None:
                earlier = best_rows[at] < rows[own]
                admitted &= xp.where(earlier, best[at] <= ranks[own], best[at] < ranks[own])
            return admitted

        return admits

    def _arrange(self, values: Array) -> Array:
        """Reorder values from positions to places, with a spare leaf: lists start anywhere."""
        arranged = values[self.positions]
        return self.xp.concatenate([arranged, self.xp.broadcast_to(arranged[-1:], (LEAF_SIZE,))])

    def _block_size(self, n_queries: int, k: int) -> int:
        most, memory = _BLOCK_HEIGHTS * self.backend.tiles.height(n_queries), self.backend.memory
        each = (
            2 * self.tree.points.shape[1] + 4 * (k + self.probes.shape[1]) + self.tile_source.span
        )
        most = min(most, most * self.tile_source.span * 2 // each)
        n_bytes = 8 * each * memory.tiles_at_once()
        return fit_tile(memory.free_bytes, LEAF_SIZE, most, n_bytes, "tile of the search")
