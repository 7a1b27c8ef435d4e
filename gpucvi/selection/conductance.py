"""How cleanly partitions cut the graph that links mutual neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.indices.external.contingency import count_table
from gpucvi.selection.settings import graph_neighbors

GAP = 0.002  # a cut of so little conductance follows gaps
_TINY = 12  # rows; a smaller cluster has a high conductance however far off it lies
_SHORT = 10  # neighbours
_MANY = 12  # clusters


class Cuts(NamedTuple):
    """One entry a partition."""

    conductance: np.ndarray
    modularity: np.ndarray
    smallest: np.ndarray  # the rows of the smallest cluster


def measure_cuts(data: Dataset, partitions: Sequence[Partition]) -> Cuts:
    """Measure noise-free partitions.

    A border's conductance is the links that cross it, over the links of its lighter side. That
    of a partition is the root mean square, over its clusters, of their worst borders.
    """
    backend, xp, k = data.backend, data.xp, graph_neighbors(data)
    least = min(k, _TINY)

    def measure(partition: Partition) -> tuple[float, float, int]:
        sizes = backend.arrays.to_host(xp.bincount(partition.labels))
        # Lists longer than a cluster would leave it however far off the others lie. But short
        # lists cross any border less, so they count only if typical, or if they show gaps.
        if (are_typical := np.median(sizes) <= k) or np.count_nonzero(sizes <= k) >= _MANY:
            cut = measure_links(partition, sizes, min(k, _SHORT))
            if are_typical or cut[0] < GAP:
                return cut
        return measure_links(partition, sizes, k)

    def measure_links(
        partition: Partition, sizes: np.ndarray, length: int
    ) -> tuple[float, float, int]:
        ends = data.shared(("links", length), lambda: _links(data, length))
        tails, heads = partition.labels.take(ends)
        table = count_table(backend, xp.minimum(tails, heads), xp.maximum(tails, heads))
        volumes = table.row_sums + table.column_sums - 2 * sizes  # less the loops
        crosses = table.rows != table.columns
        sides, crossing = np.array([table.rows, table.columns])[:, crosses], table.counts[crosses]
        # A tiny cluster, or rows without links, must not pass for a clean cluster.
        worst = np.where(volumes == 0, 1.0, np.maximum(1 - sizes / least, 0))
        for side in sides:
            np.maximum.at(worst, side, crossing / volumes[sides].min(axis=0))
        shares = volumes / volumes.sum()
        modularity = 1 - 2 * crossing.sum() / volumes.sum() - shares @ shares
        return np.sqrt(np.mean(worst**2)), modularity, sizes.min()

    return Cuts(*np.array(data.run_tasks(measure, partitions)).reshape(-1, 3).T)


def _links(data: Dataset, k: int) -> Array:
    """Return the rows at both ends of each link, (2, links).

    A row at the edge of a sparse group lists rows of a dense one, but they do not list it, so such
    a pair is no link. Each row also has a loop, which keeps every cluster in a table of the links.
    """
    xp, (near, costs) = data.xp, data.neighbors(k)
    own = xp.arange(data.n_rows, dtype=near.dtype)
    # Lists are ordered by cost and then by row, so their last entry tells what they hold.
    reach, last = costs[-1][near], data.rows[near[-1]][near]
    is_link = (own < near) & ((costs < reach) | ((costs == reach) & (data.rows <= last)))
    tails, heads = xp.nonzero(is_link)[1], near[is_link]
    return data.rows[xp.stack([xp.concatenate([own, tails]), xp.concatenate([own, heads])])]
