"""Each row's distances to whole clusters, by the cheapest way that the data allows.

The result is the first two `rows` of a `Survey`: the sum of the distances to the row's own cluster,
and the smallest mean distance to another.
"""

from typing import Any

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.geometry.centre_tiles import Tiles, map_tiles, own_entries
from gpucvi.geometry.pair_pass import NEAREST_MEAN, OWN_SUM
from gpucvi.indices.base import Batch
from gpucvi.indices.internal.centroids import summarise
from gpucvi.indices.internal.pairwise import cluster_sizes, require_pairs, survey


def cluster_distances(batch: Batch, number: int) -> Array:
    """Return the (2, n) distances for one of a batch's partitions."""
    require_pairs(batch, number)
    if batch.data.is_cosine:
        return _from_centroids(batch, number)
    return survey(batch, number).rows


def pairs_within(batch: Batch, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's number of pairs and the sum of their distances, on the host."""
    require_pairs(batch, number)
    to_host, labels = batch.data.backend.arrays.to_host, batch.partitions[number].labels
    sizes = to_host(cluster_sizes(batch, number))
    if batch.data.is_cosine:  # half a squared distance, whose sum the scatter gives
        sums = sizes * summarise(batch, number).square_sums
    else:
        sums = np.bincount(to_host(labels), to_host(cluster_distances(batch, number)[OWN_SUM]))
    return sizes * (sizes - 1) // 2, sums / 2


def _from_centroids(batch: Batch, number: int) -> Array:
    """Find cosine distances without pairs.

    A cosine distance is half a squared distance between unit rows, and the mean squared distance
    to a cluster is that to its centroid plus the cluster's own mean square about the centroid.
    """
    centroids = summarise(batch, number)
    backend, xp = centroids.backend, centroids.backend.xp
    sizes = backend.arrays.asarray(centroids.sizes)
    scatter = backend.arrays.asarray(centroids.square_sums / centroids.sizes)
    found = xp.full((2, centroids.n_rows), np.inf)

    def scan(block: slice, tiles: Tiles) -> None:
        for span, squares in tiles:
            squares += scatter[span, None]
            _take_in(xp, found[:, block], centroids.labels[block], span, squares, sizes)

    map_tiles(backend, centroids.X, centroids.centres, scan)
    return batch.data.backend.arrays.asarray(found / 2)


def _take_in(xp: Any, found: Array, own: Array, span: slice, means: Array, sizes: Array) -> None:
    """Update some rows' results with their (span, rows) mean distances to a span of clusters."""
    entries = own_entries(xp, span, own)
    found[OWN_SUM][entries[1]] = means[entries] * sizes[span][entries[0]]
    means[entries] = np.inf
    found[NEAREST_MEAN] = xp.minimum(found[NEAREST_MEAN], means.min(axis=0))
