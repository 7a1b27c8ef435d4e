"""A partition's smallest gap and largest diameter, in few columns, without visiting all pairs."""

import numpy as np

from gpucvi.backend.types import Array, Rule
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.geometry.pair_pass import OWN_GREATEST, survey_pairs

_ROUNDING = 1e-13  # a pair must be able to beat the best by this share, so that ties are dropped


def can_prune(data: Dataset, n_partitions: int) -> bool:
    """Tell whether these searches, one a partition, are likely to beat one pass over all pairs."""
    if data.is_sparse or data.metric == "precomputed":
        return False
    return data.n_rows >> 9 >= max(2 ** min(data.n_features, 32), n_partitions)


def smallest_gap(data: Dataset, partition: Partition) -> float:
    """Return the smallest distance between rows of different clusters."""
    rule = Rule(components=data.by_position(partition.labels))
    found = data.index.search(1, rule, bounds=data.xp.full(partition.n_clusters, np.inf))
    return float(data.distances(found.costs.min()))


def largest_diameter(data: Dataset, partition: Partition) -> float:
    """Return the largest distance between rows of the same cluster.

    Two rows are no farther apart than the sum of their distances to any third point. So only rows
    far from their cluster's middle can beat a pair already found, and only those are compared.
    """
    xp, (labels, k) = data.xp, partition

    def farthest_from(centres: Array) -> tuple[Array, Array, Array]:
        """Return each row's distance to its centre, and each cluster's largest, with its row."""

        def measure(block: slice) -> Array:
            sides = data.X[block] - centres[labels[block]]
            if data.metric == "manhattan":
                return xp.abs(sides).sum(axis=1)
            return xp.sqrt(xp.einsum("ij,ij->i", sides, sides))

        lengths = xp.concatenate(data.backend.arrays.run_blocks(measure, *data.X.shape))
        largest, rows = xp.zeros(k), xp.zeros(k, np.int32)
        data.backend.arrays.raise_at(largest, labels, lengths)
        tied = xp.flatnonzero(lengths == largest[labels]).astype(np.int32)
        data.backend.arrays.raise_at(rows, labels[tied], tied)
        return lengths, largest, rows

    lower, upper = xp.full((2, data.n_features, k), np.inf)
    for c in range(data.n_features):
        column = data.X[:, c].astype(np.float64)
        data.backend.arrays.lower_at(lower[c], labels, column)
        data.backend.arrays.lower_at(upper[c], labels, -column)
    lengths, radii, ends = farthest_from(((lower - upper) / 2).T)
    _, spans, other_ends = farthest_from(data.X[ends].astype(np.float64))
    widest = int(spans.argmax())
    contends = lengths + radii[labels] > float(spans[widest]) * (1 + _ROUNDING)
    contends[int(ends[widest])] = contends[int(other_ends[widest])] = True
    rows = xp.flatnonzero(contends)
    among = Partition(*data.backend.tables.renumber(labels[rows]))
    (found,) = survey_pairs(data.subset(rows), [among], extremes=True)
    return float(found.rows[OWN_GREATEST].max())
