"""Small, well-separated groups, which a sample misses and a vote overlooks."""

from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array, Rule
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.sampling import nearest_rows
from gpucvi.geometry.condensed import condensed_tree
from gpucvi.geometry.hierarchy import hierarchy
from gpucvi.selection.repeats import widest_step

LEAST_GROUP = 20  # rows; fewer are outliers

_SUSPECTS = 4000
_CLEARANCE = 1.5  # a small cluster's gap, in its own radii
_HOST_CLEARANCE = 0.25  # and in the radii of the cluster that held it
_LARGEST_SHARE, _TOTAL_SHARE = 0.1, 0.15  # more than this is the data's grain, not an exception


class SmallClusters(NamedTuple):
    """Labels of all rows, in which the small clusters are numbered after the clusters."""

    labels: Array
    landmarks: Array  # the rows whose nearest neighbours reproduce them
    n_found: int


def least_small_cluster(n_rows: int) -> int:
    """Return the fewest rows that are a cluster rather than outliers, unless the user says."""
    return min(max(LEAST_GROUP, n_rows // 10_000), 100)


def add_small_clusters(
    data: Dataset,
    rows: Array,
    sample: Dataset,
    jittered: Dataset,
    nearest: tuple[Array, Array],
    partition: Partition,
    least: int,
) -> SmallClusters:
    """Carry a partition of the sample to all rows, giving each small group a cluster of its own.

    `rows` are the sample's, and `nearest` gives each row's nearest in it and the reduced distance.
    """
    labels = data.backend.arrays.take(partition.labels, nearest[0])
    visible = max(min(least, LEAST_GROUP), 2)
    if data.n_rows * _LARGEST_SHARE < least or sample.n_rows <= 2 * visible:
        return SmallClusters(labels, rows, 0)
    probed, probe = rows, sample
    if sample.n_rows < data.n_rows:
        probed = data.xp.unique(data.xp.concatenate([rows, _suspects(sample, nearest, visible)]))
        probe = data.subset(probed)
    to_host = data.backend.arrays.to_host
    is_sampled = np.isin(to_host(probed), to_host(rows))
    groups = _detached(probe, visible, to_host(labels[probed]), is_sampled)
    least_gap = _CLEARANCE * widest_step(sample, jittered)  # rounding leaves gaps too
    groups = [(probed[data.xp.asarray(group)], max(gap, least_gap)) for group, gap in groups]
    found = _verify(data, rows, nearest[0], groups, least) if groups else []
    if not found:
        return SmallClusters(labels, rows, 0)
    for number, members in enumerate(found, partition.n_clusters):
        labels[members] = number
    landmarks = data.xp.unique(data.xp.concatenate([rows, *found]))
    labels = labels[landmarks][nearest_rows(data.subset(landmarks), data)[0]]
    return SmallClusters(labels, landmarks, len(found))


def _suspects(sample: Dataset, nearest: tuple[Array, Array], visible: int) -> Array:
    """Return the rows farthest from the sample, or from all but a few of its rows."""
    xp, (donors, reduced) = sample.xp, nearest
    remoteness = xp.maximum(reduced, sample.by_row(sample.neighbors(visible).costs[-1])[donors])
    place = max(len(donors) - _SUSPECTS, 0)
    suspects = xp.flatnonzero(remoteness >= xp.partition(remoteness, place)[place])
    return suspects[:: -(-len(suspects) // (2 * _SUSPECTS))]  # ties can make them many


def _detached(
    probe: Dataset, least: int, hosts: np.ndarray, is_sampled: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """List the topmost single-linkage groups that are a small, separate part of their cluster.

    Each comes with the gap that it must keep from every other row.
    """
    to_host, tree = probe.backend.arrays.to_host, condensed_tree(probe, 1, least)
    order = np.argsort(to_host(probe.by_row(hierarchy(probe).places)))
    X, host_sizes = to_host(probe.X), np.bincount(hosts, is_sampled)
    sampled_before = np.r_[0, np.cumsum(is_sampled[order])]
    sampled = sampled_before[tree.starts + tree.sizes] - sampled_before[tree.starts]
    own_hosts = hosts[order[tree.starts]]
    is_minor = (2 * sampled < host_sizes[own_hosts]) & (
        sampled <= _LARGEST_SHARE * is_sampled.sum()
    )

    def radius(rows: np.ndarray) -> float:
        return float(np.sqrt(X[rows[:: -(-len(rows) // 256)]].var(axis=0, dtype=np.float64).sum()))

    groups, taken = [], np.zeros(len(tree.parents), bool)
    for node in range(1, len(taken)):
        taken[node] = taken[tree.parents[node]]
        if is_minor[node] and not taken[node]:
            group = order[tree.starts[node] : tree.starts[node] + tree.sizes[node]]
            clearance = _CLEARANCE * radius(group)
            if np.sqrt(probe.reduce(1 / tree.births[node])) > clearance:
                host = np.flatnonzero(is_sampled & (hosts == own_hosts[node]))
                taken[node] = True
                groups.append((group, max(clearance, _HOST_CLEARANCE * radius(host))))
    return groups


def _verify(
    data: Dataset, rows: Array, donors: Array, groups: list[tuple[Array, float]], least: int
) -> list[Array]:
    """Keep the groups that are large and clear enough once every row is counted."""
    xp, to_host = data.xp, data.backend.arrays.to_host
    numbers = xp.zeros(data.n_rows, xp.int32)
    for number, (members, _) in enumerate(groups, 1):
        numbers[members] = number
    numbers = xp.where(numbers > 0, numbers, numbers[rows][donors])
    sizes = to_host(xp.bincount(numbers))[1:]

    components, bounds = data.by_position(numbers), xp.full(len(groups) + 1, xp.inf)
    queries = xp.flatnonzero(xp.asarray(np.r_[False, sizes >= least])[components]).astype(xp.int32)
    if len(queries):
        found = data.index.search(1, Rule(components=components), queries, bounds)
        data.backend.arrays.lower_at(bounds, components[queries], found.costs[0])
    kept = (sizes >= least) & (np.sqrt(to_host(bounds[1:])) > [gap for _, gap in groups])
    if sizes[kept].sum() > _TOTAL_SHARE * data.n_rows:
        return []
    return [groups[number][0] for number in np.flatnonzero(kept)]
