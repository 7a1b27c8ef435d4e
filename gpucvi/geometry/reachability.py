"""The OPTICS ordering, exact and in linear memory, on the host.

The ordering always takes the waiting point that is cheapest to reach, the lowest row among equals,
where a point p already taken reaches q at max(core distance of p, d(p, q)). The plain algorithm
lets each p make offers to all points. Here p makes offers to its listed neighbours only, and is
then *parked* at the least that another offer can cost. It goes on only if the ordering gets there.
"""

from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.effort import announce_work
from gpucvi.data.radii import reduced_radius
from gpucvi.geometry._ordering import order_points
from gpucvi.geometry.spanning import core_distances, list_length
from gpucvi.neighbors.engines import query_work


class Ordering(NamedTuple):
    """The points in the order taken, on the host. Distances are those of the metric."""

    rows: np.ndarray  # (n,) int32
    reaches: np.ndarray  # (n,) float64; infinite where nothing within reach came before
    cores: np.ndarray  # (n,) float64; infinite beyond the limit
    sources: np.ndarray  # (n,) int32: the first step whose point reaches this one best, or -1


def optics_ordering(data: Dataset, min_samples: int, max_eps: float) -> Ordering:
    """Return the ordering for `min_samples` >= 2, kept for reuse."""

    def compute() -> Ordering:
        host, n, by_tree = data.backend.arrays.to_host, data.n_rows, _uses_tree(data)
        _announce(data)
        tree, limit = data.index.tree, reduced_radius(data, max_eps)
        cores = host(core_distances(data, min_samples))
        cores = np.where(cores <= limit, cores, np.inf)
        lists = data.neighbors(list_length(data, min_samples))
        points, rows, lower, upper, first_rows = map(host, tree[:5])
        taken, sources = np.empty(n, np.int32), np.full(n, -1, np.int32)
        reaches = np.full(n, np.inf)
        order_points(
            points, rows, host(data.positions), lower, upper,
            first_rows.copy() if by_tree else first_rows[:0],
            tree.norm == "manhattan", tree.norm == "precomputed",
            *map(host, lists), cores, limit, taken, reaches, sources,
        )  # fmt: skip

        def distances(reduced: np.ndarray) -> Array:
            return host(data.distances(data.backend.arrays.asarray(reduced[taken])))

        return Ordering(rows[taken], distances(reaches), distances(cores), sources[taken])

    return data.shared(("optics ordering", min_samples, max_eps), compute)


def _search_cost(data: Dataset) -> float:
    """Estimate how many points can be scanned in the time of one point's tree searches."""
    return 2 ** (9 + 1.3 * min(data.n_features, 30))


def _uses_tree(data: Dataset) -> bool:
    """Tell whether searching the tree is likely to beat scanning the points that wait."""
    if data.metric == "precomputed":
        return False
    # Many columns need not be many dimensions: a query then sees a small share of the data.
    few_seen = 0 < query_work(data.backend, data.index.tree) < data.X.size / 20
    return data.n_rows >= _search_cost(data) or few_seen


def _announce(data: Dataset) -> None:
    width = 1 if data.metric == "precomputed" else data.n_features + 2
    announce_work(
        f"OPTICS orders {data.n_rows:,} rows of {data.n_features} columns on one core",
        data.n_rows * min(data.n_rows, _search_cost(data)) / 2 * width,
        "Use a sample, or HDBSCAN.",
    )
