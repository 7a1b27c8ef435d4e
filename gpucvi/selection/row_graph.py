"""The neighbour graph of all rows, shrunk to micro-clusters that the figures can be taken on.

Each micro-cluster is stood for by one of its rows, with that row's own neighbours among all rows.
So the figures see the gaps of the whole data, at a tenth of the cost.
"""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.cluster.shrunk_graph import ShrunkGraph, shrink
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.rows import Rows
from gpucvi.geometry.all_neighbors import NeighborLists, find_all_neighbors
from gpucvi.geometry.hierarchy import sorted_edges
from gpucvi.geometry.list_forest import TreeDataset, graph_tree, spread_donors
from gpucvi.geometry.spanning import Forest, spanning_tree
from gpucvi.parallel.runner import Runner
from gpucvi.selection import _measures
from gpucvi.selection.measures import Geometry, keep_geometry, make_geometry

N_NEIGHBORS, MIN_SAMPLES = 15, 5
_FEW_COLUMNS = 6  # up to here an exact spanning tree costs little, and it also spans the gaps


class RowGraph(NamedTuple):
    """The lists of all rows, their micro-clusters, and the rows that stand for those."""

    seen: Rows  # all rows, in the view that was searched
    lists: NeighborLists
    shrunk: ShrunkGraph
    rows: np.ndarray  # the row that stands for each micro-cluster
    points: TreeDataset  # those rows on the host, with the spanning tree of the micro-clusters
    geometry: Geometry

    def fill_rows(self, labels: Array) -> Array:
        """Give each noise row a nearby clustered row's label; -1 stays where no path leads."""
        near, costs = self.lists.near, self.lists.costs
        donors = spread_donors(self.seen.backend, near, costs, labels >= 0)
        return self.seen.xp.where(donors < 0, -1, labels[donors])

    def fill(self, found: Partition) -> Partition:
        """Give each noise micro-cluster the cluster that it first meets along the tree."""
        if found.labels.min() >= 0:
            return found
        filled = _measures.fill_along_tree(found.labels, self.geometry.ends)
        return Partition(*get_backend("cpu").tables.renumber(filled))


def build_graph(seen: Rows, neighbors: str, seed: int, runner: Runner, report: Report) -> RowGraph:
    """Search the neighbours of all rows, and shrink their graph. Only the result is on the host."""
    backend, xp, arrays = seen.backend, seen.xp, seen.backend.arrays
    spread = runner.run if runner.has_workers else None
    lists = find_all_neighbors(seen, min(N_NEIGHBORS, seen.n_rows - 1), neighbors, spread, report)
    report(f"Shrinking the graph of {seen.n_rows:,} rows")
    near, costs, order = lists.near, lists.costs, None if lists.data is None else lists.data.rows
    shrunk = shrink(backend, near, costs, order, seen, neighbors)

    draws = (
        np.random.default_rng(seed).integers(shrunk.sizes) + np.cumsum(shrunk.sizes) - shrunk.sizes
    )
    rows = xp.argsort(shrunk.groups.astype(xp.int64) << 32 | xp.arange(seen.n_rows))[
        arrays.asarray(draws)
    ]
    own_near, own_costs = near[rows], costs[rows]
    mutual = own_costs <= costs[:, -1][own_near]

    tails, heads, lengths = _tree_edges(seen, lists, order)
    tails, heads = arrays.take(shrunk.groups, tails), arrays.take(shrunk.groups, heads)
    between = xp.flatnonzero(tails != heads)
    ends = arrays.to_host(xp.stack([tails[between], heads[between]])).astype(np.int64)
    joins = _measures.smaller_sides(ends, shrunk.sizes) > 0  # the other edges close a cycle
    ends, lengths = np.ascontiguousarray(ends[:, joins]), arrays.to_host(lengths[between])[joins]

    data = Dataset(get_backend("cpu"), arrays.to_host(seen.take(rows).X))
    tails, heads = ends.astype(np.int32)
    tree = Forest(tails, heads, lengths, np.zeros(shrunk.n_groups, np.int32))
    points = TreeDataset(data, tree, MIN_SAMPLES)
    near, costs, mutual = map(
        arrays.to_host, (shrunk.groups[own_near], own_costs.astype(xp.float64), mutual)
    )
    geometry = keep_geometry(
        points, make_geometry(points, near, costs, mutual, ends, lengths, shrunk.sizes)
    )
    return RowGraph(seen, lists, shrunk, arrays.to_host(rows), points, geometry)


def _tree_edges(
    seen: Rows, lists: NeighborLists, order: Array | None
) -> tuple[Array, Array, Array]:
    """Return the rows that the edges of a spanning tree join, and their costs, ascending."""
    min_samples = min(MIN_SAMPLES, lists.near.shape[1])
    if (data := lists.data) is None or data.n_features > _FEW_COLUMNS:
        return graph_tree(seen.backend, lists.near, lists.costs, min_samples, order)[:3]
    tails, heads, costs = sorted_edges(data, spanning_tree(data, min_samples))
    take = seen.backend.arrays.take
    return take(data.rows, tails), take(data.rows, heads), costs / lists.unit
