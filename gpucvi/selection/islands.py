"""Small, well-separated groups, which a sample misses and a vote overlooks."""

import numpy as np

from gpucvi.backend.types import Array, Rule
from gpucvi.geometry.condensed import condensed_tree
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.hierarchy import hierarchy

_LEAST_ROWS = 20  # fewer are outliers
_SUSPECTS = 4000
_CLEARANCE = 1.5  # an island's gap, in its own radii
_HOST_CLEARANCE = 0.25  # and in the radii of the cluster that held it
_LARGEST_SHARE, _TOTAL_SHARE = 0.1, 0.15  # more than this is the data's grain, not an exception


def find_islands(
    data: Dataset,
    rows: Array,
    sample: Dataset,
    nearest: tuple[Array, Array],
    labels: Array,
    least: int | None,
) -> list[Array]:
    """Return each island as the rows that stand for it: some of `rows`, and some that they missed.

    `nearest` gives each row's nearest in the sample, and `labels` the sample's clusters.
    """
    xp, to_host = data.xp, data.backend.arrays.to_host
    least = least or min(max(_LEAST_ROWS, data.n_rows // 10_000), 100)
    visible = max(min(least, _LEAST_ROWS), 2)
    if data.n_rows * _LARGEST_SHARE < least or sample.n_rows <= 2 * visible:
        return []
    donors, probed, probe = nearest[0], rows, sample
    if sample.n_rows < data.n_rows:
        # A group with too few sampled rows to show is far from the sample, or from most of it.
        remoteness = xp.maximum(
            nearest[1], sample.by_row(sample.neighbors(visible).costs[-1])[donors]
        )
        place = max(data.n_rows - _SUSPECTS, 0)
        suspects = xp.flatnonzero(remoteness >= xp.partition(remoteness, place)[place])
        probed = xp.unique(
            xp.concatenate([rows, suspects[:: -(-len(suspects) // (2 * _SUSPECTS))]])
        )
        probe = data.subset(probed)

    hosts = to_host(labels[donors[probed]])
    host_radii = _radii(to_host(sample.X), to_host(labels))
    groups = [
        (group, max(_CLEARANCE * radius, _HOST_CLEARANCE * host_radii[hosts[group[0]]]))
        for group, radius in _detached(probe, visible)
    ]
    if not groups:
        return []

    # Check against all rows: each belongs to the group that holds it or its nearest sampled row.
    numbers = xp.zeros(data.n_rows, xp.int32)
    for number, (group, _) in enumerate(groups, 1):
        numbers[probed[xp.asarray(group)]] = number
    numbers = xp.where(numbers > 0, numbers, numbers[rows][donors])
    sizes = to_host(xp.bincount(numbers))[1:]
    host_sizes = to_host(xp.bincount(labels[donors]))[[hosts[group[0]] for group, _ in groups]]
    needed = np.array([clearance for _, clearance in groups])
    found = (sizes >= least) & (2 * sizes < host_sizes) & (sizes <= _LARGEST_SHARE * data.n_rows)
    found &= _gaps(data, numbers, found) > needed
    if sizes[found].sum() > _TOTAL_SHARE * data.n_rows:
        return []
    return [probed[xp.asarray(groups[number][0])] for number in np.flatnonzero(found)]


def _radii(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([_radius(X[labels == label]) for label in range(labels.max() + 1)])


def _radius(X: np.ndarray) -> float:
    return float(np.sqrt(X.var(axis=0, dtype=np.float64).sum()))


def _detached(probe: Dataset, least: int) -> list[tuple[np.ndarray, float]]:
    """List the topmost single-linkage groups that stand clear of the rest, with their radii."""
    to_host, tree = probe.backend.arrays.to_host, condensed_tree(probe, 1, least)
    order = np.argsort(to_host(probe.by_row(hierarchy(probe).places)))
    X, groups = to_host(probe.X), []
    taken = np.zeros(len(tree.parents), bool)
    for node in range(1, len(taken)):
        taken[node] = taken[tree.parents[node]]
        if not taken[node] and 2 * tree.sizes[node] < probe.n_rows:
            group = order[tree.starts[node] : tree.starts[node] + tree.sizes[node]]
            gap = np.sqrt(probe.reduce(1 / tree.births[node]))
            radius = _radius(X[group[:: -(-len(group) // 256)]])
            if gap > _CLEARANCE * radius:
                taken[node] = True
                groups.append((group, radius))
    return groups


def _gaps(data: Dataset, numbers: Array, wanted: np.ndarray) -> np.ndarray:
    """Return the distance from each wanted group, numbered from 1, to the nearest other row."""
    xp, components = data.xp, data.by_position(numbers)
    queries = xp.flatnonzero(xp.asarray(np.r_[False, wanted])[components]).astype(xp.int32)
    bounds = xp.full(len(wanted) + 1, xp.inf)
    if len(queries):
        found = data.index.search(1, Rule(components=components), queries, bounds)
        xp.minimum.at(bounds, components[queries], found.costs[0])
    return np.sqrt(data.backend.arrays.to_host(bounds[1:]))
