"""Telling clusters from the scattered rows between them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpucvi.data.labels import Partition
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.settings import graph_neighbors
from gpucvi.selection.view_choice import RankedPool

_NEIGHBOR = 10  # the one that is looked at
_SPARSER = 3  # it is this many times as far in the background as in any real cluster
_MINGLED = 0.05  # and for this share of the rows it lies in another cluster
_ALIKE = 0.95  # ARI


def drop_background(ranked: RankedPool, order: Sequence[int]) -> int:
    """Return the best of the ranked pool entries, or its like that calls the background noise.

    Scattered rows link to each other and not to the dense groups among them, so they can make
    clusters that part cleanly. They are background if a partition with as much support calls them
    noise, and agrees on the rest.
    """
    data, to_host, leader = (
        ranked.pool.jittered,
        ranked.pool.jittered.backend.arrays.to_host,
        order[0],
    )
    labels, n_clusters = ranked.pool.voters[leader].filled
    labels, support = to_host(labels), ranked.ranking.support
    near, costs = data.neighbors(min(graph_neighbors(data), _NEIGHBOR))
    reduced, neighbor = (to_host(data.by_row(each)) for each in (costs[-1], data.rows[near[-1]]))
    radii = np.sqrt(pd.Series(reduced).groupby(labels).median().to_numpy())
    sizes = np.bincount(labels)
    is_mingled = np.bincount(labels, labels[neighbor] != labels) >= _MINGLED * sizes
    if radii.max() <= _SPARSER * radii.min():
        return leader

    for number in order:
        found = ranked.pool.voters[number].found
        if found.n_clusters >= n_clusters or support[number] < support[leader]:
            continue
        clustered = found.labels >= 0
        is_kept = 2 * np.bincount(labels, to_host(clustered)) > sizes
        if is_kept.sum() != found.n_clusters or not is_mingled[~is_kept].all():
            continue
        if radii[~is_kept].min() > _SPARSER * radii[is_kept].max():
            ours, theirs = (
                Partition(*data.backend.tables.renumber(each.labels[clustered]))
                for each in (ranked.pool.voters[leader].filled, found)
            )
            if adjusted_rand_matrix(data.backend, [ours], [theirs])[0, 0] >= _ALIKE:
                return number
    return leader
