"""The densities, boundary points and chains that CVIBI measures partitions by."""

import math
import weakref
from functools import cached_property
from typing import NamedTuple

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, Neighbors
from gpucvi.data.dataset import Dataset
from gpucvi.data.distinct import Distinct, collapse
from gpucvi.data.labels import Partition
from gpucvi.data.noise import require_company
from gpucvi.data.validation import check_integer
from gpucvi.geometry.peaks import as_parents, nearest_denser, neighbor_density
from gpucvi.geometry.within import Border, regroup, search_border

_MOST_NEIGHBORS = 12  # the paper's value in two dimensions; more would swallow small clusters


def shared_densities(
    data: Dataset, n_neighbors: int | None = None, counts: Array | None = None
) -> "Densities":
    """Return the densities and boundary of the whole data, which all its partitions share.

    With `counts`, the rows are distinct and each stands for that many, in later calls too.
    """
    if n_neighbors is None:
        n_neighbors = min(int(2 * math.pi * data.n_given_features), _MOST_NEIGHBORS)
    check_integer("n_neighbors", n_neighbors)
    k = min(n_neighbors, max(data.n_rows - 1, 1))
    return data.shared(("densities", k), lambda: Densities(data, k, counts))


class _Clusters(NamedTuple):
    """A partition's distinct points, each cluster taken on its own. Arrays go by position."""

    points: Dataset
    groups: Array
    counts: Array | None
    lists: Neighbors  # of every position, as `lists.scan` takes them
    border: Border | None  # where the lists are the whole data's: those that differ from them
    density: Array
    whole_boundary: Array


class Densities:
    """The distinct points of a dataset, with their densities and boundary, by position."""

    def __init__(self, data: Dataset, k: int, counts: Array | None = None) -> None:
        self.k = k
        if counts is None:
            self.distinct = collapse(data, k)
        else:
            rows = data.xp.arange(data.n_rows, dtype=data.xp.int32)
            self.distinct = Distinct(data, rows, rows, counts)
        # The dataset keeps its densities, and a cycle would hold both until the next collection.
        self.points: Dataset = self.distinct.points if self.distinct else weakref.proxy(data)
        self.counts = self.points.by_position(self.distinct.counts) if self.distinct else None
        self.lists = self.points.neighbors(k)
        self.density = neighbor_density(self.points, self.lists, self.counts)
        self.boundary = self._is_boundary(self.lists, self.density, self.density)

    def boundary_rows(self) -> Array:
        """Return the boundary as a mask of the rows."""
        mask = self.points.xp.empty_like(self.boundary)
        mask[self.points.rows] = self.boundary
        return mask[self.distinct.point_of] if self.distinct else mask

    def measure(self, partition: Partition) -> tuple[float, float]:
        """Return `bou` and the chain sum of a partition without noise."""
        clusters = self._split(partition)
        return self._bou(clusters, partition.n_clusters), self._chain_sum(clusters)

    def boundary_matching(self, partition: Partition) -> float:
        """Return `boundary_matching_score` of a partition without noise."""
        return self._bou(self._split(partition), partition.n_clusters)

    def chain_connectivity(self, partition: Partition) -> float:
        """Return `chain_connectivity_score` of a partition without noise."""
        chain_sum = self._chain_sum(self._split(partition))
        if chain_sum == 0:
            raise UndefinedScoreError(
                "Every chain has length 0, because the rows of each cluster are all equal."
            )
        return 1 / chain_sum

    @cached_property
    def _denser(self) -> Neighbors:
        return nearest_denser(self.points, self.density, self.lists)

    def _is_boundary(self, lists: Neighbors, density: Array, own: Array) -> Array:
        positions = lists.positions
        denser = self.points.backend.lists.count(positions, density, own, greater=True)
        is_short = len(own) and positions[-1].min() < 0
        return 2 * denser >= ((positions >= 0).sum(axis=0) if is_short else self.k)

    def _split(self, partition: Partition) -> _Clusters:
        points, distinct, labels = self.points, self.distinct, partition.labels
        require_company(points, partition)
        if distinct:
            labels = partition.labels[distinct.first_rows]
            if (labels[distinct.point_of] != partition.labels).any():
                return self._split_equal_rows(partition)
        groups = points.by_position(labels)
        border = search_border(points, groups, self.k)
        if border is None:
            everything = points.xp.arange(points.n_rows)
            return self._split_anew(everything, labels, distinct.counts if distinct else None)
        density = self.density.copy()
        density[border.positions] = neighbor_density(
            points, border.lists, self.counts, border.positions
        )
        return _Clusters(points, groups, self.counts, self.lists, border, density, self.boundary)

    def _split_equal_rows(self, partition: Partition) -> _Clusters:
        """Split a partition that parts equal rows: a point then stands in several clusters."""
        assert self.distinct
        xp, point_of = self.points.xp, self.distinct.point_of
        pairs = point_of.astype(xp.int64) * partition.n_clusters + partition.labels
        _, first_rows, counts = xp.unique(pairs, return_index=True, return_counts=True)
        order = xp.argsort(first_rows)
        first_rows = first_rows[order]
        return self._split_anew(point_of[first_rows], partition.labels[first_rows], counts[order])

    def _split_anew(self, members: Array, labels: Array, counts: Array | None) -> _Clusters:
        points, groups, lists = regroup(self.points, members, labels, self.k)
        counts = None if counts is None else points.by_position(counts)
        whole_boundary = points.by_position(self.points.by_row(self.boundary)[members])
        density = neighbor_density(points, lists, counts)
        return _Clusters(points, groups, counts, lists, None, density, whole_boundary)

    def _bou(self, clusters: _Clusters, n_clusters: int) -> float:
        xp, density, border = self.points.xp, clusters.density, clusters.border
        own_boundary = self._is_boundary(clusters.lists, density, density)
        if border:
            own = density[border.positions]
            own_boundary[border.positions] = self._is_boundary(border.lists, density, own)
        cells = 4 * clusters.groups + 2 * own_boundary.view(xp.int8) + clusters.whole_boundary
        tally = xp.bincount(cells, clusters.counts, 4 * n_clusters).reshape(-1, 2, 2)
        in_whole = tally[:, :, 1].sum()
        if in_whole == 0:
            raise UndefinedScoreError(
                "The data has no boundary point: its points are all about equally dense."
            )
        return float((tally[:, 1, 1] / (in_whole + tally[:, 1, 0])).sum())

    def _chain_sum(self, clusters: _Clusters) -> float:
        points, known = clusters.points, self._inherited(clusters)
        denser = nearest_denser(points, clusters.density, clusters.lists, clusters.groups, known)
        longest = points.backend.forests.longest_steps(as_parents(points, denser), denser.costs)
        chains = points.distances(longest)
        return float((chains if clusters.counts is None else chains * clusters.counts).sum())

    def _inherited(self, clusters: _Clusters) -> Neighbors | None:
        """Return the whole data's parents, less those that the partition may have improved on.

        Where no density in a cluster rose, a point whose own is unchanged has only lost choices.
        """
        if clusters.border is None:
            return None
        xp, stale = self.points.xp, clusters.border.positions
        known = Neighbors(self._denser.positions.copy(), self._denser.costs.copy())
        known.positions[stale], known.costs[stale] = -1, 0.0
        risen = stale[clusters.density[stale] > self.density[stale]]
        if len(risen):
            in_doubt = xp.zeros(int(clusters.groups.max()) + 1, bool)
            in_doubt[clusters.groups[risen]] = True
            stale = in_doubt[clusters.groups]
            known.positions[stale], known.costs[stale] = -1, 0.0
        return known
