"""A partition's centroids and the scatter about them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend, get_backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.geometry.centre_tiles import Tiles, map_tiles
from gpucvi.geometry.sparse_centroids import SparseCentroids


class Gaps(NamedTuple):
    """How the centroids lie among each other. Arrays are (k,), on the host."""

    nearest: np.ndarray  # the closest other centroid, the first of equals
    squares: np.ndarray  # the squared distance to it
    widest: float  # the largest squared distance between two centroids


class Centroids:
    """The summary of a noise-free partition. Distances are Euclidean, between rows of `data.X`.

    Attributes
    ----------
    backend
        Where `labels` and `centres` are: the data's backend, or the CPU for sparse data.
    centres
        (k, d) float64; a CSR array for sparse data.
    sizes, distance_sums, square_sums
        (k,) float64, on the host: each cluster's number of rows, and the sums of their distances
        and squared distances to its centroid. Both are exactly 0 for a cluster of equal rows.
    within
        The total of `square_sums`.
    """

    def __init__(self, data: Dataset, partition: Partition) -> None:
        self.X, self.n_rows, self.n_features = data.X, data.n_rows, data.n_features
        self.n_clusters, self.is_sparse = partition.n_clusters, data.is_sparse
        if data.is_sparse:
            self.backend = get_backend("cpu")
            self.labels = data.backend.arrays.to_host(partition.labels)
            self.sizes, self.centres, sums = self._summarise_sparse()
        else:
            self.backend, self.labels = data.backend, partition.labels
            self.sizes, self.centres, sums = self._summarise_dense()
        self.distance_sums, self.square_sums = sums
        self.within = float(self.square_sums.sum())

    @cached_property
    def gaps(self) -> Gaps:
        """The distances between the centroids, of which there must be two."""
        return find_gaps(self.backend, self.centres)

    def _summarise_dense(self) -> tuple[np.ndarray, Array, Any]:
        backend, X, labels, to_host = self.backend, self.X, self.labels, self.backend.arrays.to_host
        # Summing about a row of the cluster keeps the precision wherever the origin is.
        origins = X[backend.spreads.first_rows(labels, self.n_clusters)].astype(np.float64)
        sums = backend.centres.sums(X, None, labels, origins)
        centres = origins + sums[:, :-2] / sums[:, -1:]
        spreads = to_host(backend.spreads.sum_distances(X, labels, centres))
        return to_host(sums[:, -1]).copy(), centres, spreads.T

    def _summarise_sparse(self) -> tuple[np.ndarray, Array, Any]:
        sizes = np.bincount(self.labels).astype(np.float64)
        cells = SparseCentroids(self.X, self.labels, sizes)
        squares = cells.own_squares()
        sums = [np.bincount(self.labels, values) for values in (np.sqrt(squares), squares)]
        return sizes, cells.centres(), sums


def summarise_whole(data: Dataset) -> Centroids:
    """Return the summary of the partition that has every row in one cluster."""
    return data.shared(
        "one centroid", lambda: Centroids(data, Partition(data.xp.zeros(data.n_rows, np.int32), 1))
    )


def find_gaps(backend: Backend, centres: Array) -> Gaps:
    """Measure between all pairs of two centres or more."""
    xp, k = backend.xp, centres.shape[0]
    nearest, least = xp.zeros(k, np.int64), xp.full(k, np.inf)

    def scan(block: slice, tiles: Tiles) -> float:
        widest = 0.0
        for span, squares in tiles:
            closest = squares.min(axis=0)
            better = xp.flatnonzero(closest < least[block])
            if len(better):
                nearest[block.start + better] = span.start + squares[:, better].argmin(axis=0)
                least[block.start + better] = closest[better]
            if span.start < block.stop and block.start < span.stop:
                squares[xp.isinf(squares)] = 0
            widest = max(widest, float(squares.max()))
        return widest

    widest = max(map_tiles(backend, centres, centres, scan, skip=xp.arange(k)))
    return Gaps(backend.arrays.to_host(nearest), backend.arrays.to_host(least), widest)
