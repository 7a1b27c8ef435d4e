"""Each row's distances to whole clusters, by the cheapest way that the data allows.

The result is the first two `rows` of a `Survey`: the sum of the distances to the row's own cluster,
and the smallest mean distance to another.
"""

from typing import Any

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition, group_like_rows
from gpucvi.geometry.centre_tiles import Tiles, map_tiles, own_entries
from gpucvi.geometry.pair_pass import NEAREST_MEAN, OWN_SUM
from gpucvi.indices.base import Batch
from gpucvi.indices.internal.centroids import summarise
from gpucvi.indices.internal.pairwise import cluster_sizes, require_pairs, survey

_MANY_ROWS = 1 << 14  # below this, looking for repeats costs a noticeable share of the pass
_REPEATS = 8  # rows a distinct point, from which its slower tiles beat the pass over all pairs


def cluster_distances(batch: Batch, number: int) -> Array:
    """Return the (2, n) distances for one of a batch's partitions."""
    require_pairs(batch, number)
    data, partition = batch.data, batch.partitions[number]
    if data.is_cosine:
        return _from_centroids(batch, number)
    if points := data.shared("repeated points", lambda: _find_repeats(data)):
        alike, rows = group_like_rows(data.backend, [points, partition])
        if _REPEATS * alike.n_clusters <= data.n_rows:
            found = _from_repeats(batch, number, rows, data.xp.bincount(alike.labels))
            return found[:, alike.labels]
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


def _find_repeats(data: Dataset) -> Partition | None:
    """Number the distinct rows, if they are few. Most data is ruled out by its first column."""
    if data.metric != "euclidean" or data.is_sparse or data.n_rows < _MANY_ROWS:
        return None
    points = Partition(data.xp.zeros(data.n_rows, np.int32), 1)
    for column in range(data.n_features):
        values = data.xp.unique(data.X[:, column])
        if _REPEATS * max(len(values), points.n_clusters) > data.n_rows:
            return None
        levels = Partition(data.xp.searchsorted(values, data.X[:, column]), len(values))
        points = group_like_rows(data.backend, [points, levels])[0]
    return points


def _from_repeats(batch: Batch, number: int, rows: Array, counts: Array) -> Array:
    """Find the distances of some rows, which stand for `counts` equal ones in their cluster."""
    backend, xp, sizes = batch.data.backend, batch.data.xp, cluster_sizes(batch, number)
    X, own = batch.data.X[rows].astype(np.float64), batch.partitions[number].labels[rows]
    order = xp.argsort(own, kind="stable")
    labels, weights = own[order], counts[order].astype(np.float64)
    bounds = [*backend.arrays.to_host(labels).tolist(), len(sizes)]
    found = xp.full((2, len(X)), np.inf)

    def scan(block: slice, tiles: Tiles) -> None:
        unfinished = 0.0  # the sums of a cluster that goes on in the next tile
        for span, squares in tiles:
            first, stop = bounds[span.start], bounds[span.stop]
            origins = xp.zeros((stop - first + 1, squares.shape[1]))
            sums = backend.centres.sums(
                xp.sqrt(squares), weights[span], labels[span] - first, origins
            )
            sums[0, :-2] += unfinished
            unfinished, done = sums[-1, :-2], slice(first, stop)
            if first < stop:
                means = sums[:-1, :-2] / sizes[done, None]
                _take_in(xp, found[:, block], own[block], done, means, sizes)

    map_tiles(backend, X, X[order], scan)
    return found


def _take_in(xp: Any, found: Array, own: Array, span: slice, means: Array, sizes: Array) -> None:
    """Update some rows' results with their (span, rows) mean distances to a span of clusters."""
    entries = own_entries(xp, span, own)
    found[OWN_SUM][entries[1]] = means[entries] * sizes[span][entries[0]]
    means[entries] = np.inf
    found[NEAREST_MEAN] = xp.minimum(found[NEAREST_MEAN], means.min(axis=0))
