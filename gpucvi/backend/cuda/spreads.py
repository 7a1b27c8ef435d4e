"""Rows against the centre of their own cluster."""

import cupy
import numpy as np

from gpucvi.backend.cuda.arrays import lower_at
from gpucvi.backend.cuda.centres import sums
from gpucvi.backend.cuda.launch import REALS, Kernel
from gpucvi.backend.types import Array

_own_distances = Kernel("spreads.cu", "own_distances", fast=True, REAL=REALS)


def first_rows(labels: Array, n_clusters: int) -> Array:
    """Return the lowest row of each cluster: (k,) int32."""
    rows = cupy.full(n_clusters, len(labels), np.int32)
    lower_at(rows, labels, cupy.arange(len(labels), dtype=np.int32))
    return rows


def sum_distances(X: Array, labels: Array, centres: Array) -> Array:
    """Return each cluster's sums of distances, and of squared distances, to its centre: (k, 2)."""
    n, d = X.shape
    distances = cupy.empty((n, 2))
    _own_distances(n, n, d, X, labels, centres, distances)
    # A weighted bincount would add by atomics, in an order that changes from run to run.
    return sums(distances, None, labels, cupy.zeros((len(centres), 2)))[:, :2]
