"""An inverted file (IVF): FAISS's k-means divides the rows into lists, one for each centre.

A query *probes* the lists whose centres are nearest to it, and looks at no other rows.
"""

import math
from importlib import import_module
from typing import NamedTuple

import numpy as np

from gpucvi._runtime.forks import call_faiss
from gpucvi.backend import Backend
from gpucvi.backend.types import Array

PROBES = 32  # as the lists grow with the root of the rows, a search costs n^1.5

_TRAINING_ROWS = 32  # for each list
_ROUNDS = 8
_LONGEST = 2000.0  # whole-number rows up to this length have squared distances that float32 holds


class InvertedFile(NamedTuple):
    """The centres of the lists, and the nearest of them to each row."""

    centres: Array  # (lists, d) float64
    probes: Array  # (n, probes) int32, nearest first: the row lies in the first


def train_centres(backend: Backend, X: Array) -> Array:
    """Return about 2 √n centres, from k-means on a seeded sample of the rows.

    The sample and the centres are rounded to whole numbers. FAISS's products are then exact in any
    order, so that neither its threads nor its BLAS can change a list.
    """
    faiss, (n, d) = import_module("faiss"), X.shape
    count = min(2 * math.isqrt(n), n)
    rows = np.random.default_rng(0).choice(n, min(_TRAINING_ROWS * count, n), replace=False)
    sample = backend.arrays.to_host(X[backend.arrays.asarray(rows)]).astype(np.float64)
    origin = np.median(sample[:count], axis=0)
    sample -= origin
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    # The farthest rows are drawn in, so that outliers do not coarsen the rounding.
    reach = float(np.quantile(lengths[lengths > 0], 0.99)) if lengths.any() else 1.0
    longest = _LONGEST - math.sqrt(d)  # rounding a row, and then a mean, may each add √d / 2
    sample *= (longest / np.maximum(lengths, reach))[:, None]
    means = faiss.Kmeans(
        d, count, niter=_ROUNDS, seed=0, int_centroids=True, min_points_per_centroid=1
    )
    call_faiss(means.train, np.rint(sample).astype(np.float32))
    centres = np.unique(means.centroids, axis=0).astype(np.float64)
    return backend.arrays.asarray(centres * (reach / longest) + origin)


def rank_lists(backend: Backend, centres: Array) -> Array:
    """Order, for each list, all lists from the nearest to the farthest: (lists, lists) int32."""
    xp, count = backend.xp, len(centres)

    def rank(block: slice) -> Array:
        some = centres[block]
        everyone = xp.tile(xp.arange(count, dtype=xp.int64), (len(some), 1))
        distances = backend.tiles.measure(some, centres, everyone)
        return xp.argsort(distances, axis=1, kind="stable").astype(xp.int32)

    return xp.concatenate(backend.arrays.run_blocks(rank, count, count))
