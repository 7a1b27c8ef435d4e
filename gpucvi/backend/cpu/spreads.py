"""Rows against the centre of their own cluster.

`X` is a C-contiguous (n, d) matrix, `labels` is (n,) int32 in range(k) with every cluster in use,
and `centres` is (k, d) float64. Distances come from coordinate differences in float64, whatever the
type of `X`. Sums are added in an order that is fixed on each backend.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, convert, fma, item, load, splat, total
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.types import Array

_TASK = 1 << 20  # values that are worth a thread


def first_rows(labels: Array, n_clusters: int) -> Array:
    """Return the lowest row of each cluster: (k,) int32."""
    rows = np.full(n_clusters, -1, np.int32)
    _first_rows(labels, rows)
    return rows


def sum_distances(X: Array, labels: Array, centres: Array) -> Array:
    """Return each cluster's sums of distances, and of squared distances, to its centre: (k, 2)."""
    k, d = centres.shape

    def add(start: int, stop: int) -> Array:
        sums = np.zeros((k, 2))
        _sum_distances(start, stop, X, labels, centres, sums)
        return sums

    return sum(run_ranges(add, len(X), max(_TASK // (d + 8), 2 * k)))


@kernel
def _first_rows(labels: Array, rows: Array) -> None:
    missing = len(rows)
    for row in range(len(labels)):
        if item(rows, labels[row]) < 0:
            rows[labels[row]] = row
            missing -= 1
            if missing == 0:
                return


@kernel
def _sum_distances(
    start: int, stop: int, X: Array, labels: Array, centres: Array, sums: Array
) -> None:
    d = X.shape[1]
    whole = d - d % WIDTH
    for row in range(start, stop):
        label = np.uint64(item(labels, row))
        here, there, square = row * d, item(labels, row) * d, 0.0
        if whole:
            lanes = splat(0.0)
            for c in range(0, whole, WIDTH):
                sides = convert(load(X, here + c), np.float64) - load(centres, there + c)
                lanes = fma(sides, sides, lanes)
            square = total(lanes)
        for c in range(whole, d):
            side = item(X, here + c) - item(centres, there + c)
            square += side * side
        sums[label, 0] += np.sqrt(square)
        sums[label, 1] += square
