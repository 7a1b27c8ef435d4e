"""An inverted file (IVF): k-means divides the rows into lists, one for each centre.

A query *probes* the lists whose centres are nearest to it, and looks at no other rows. The centres
are trained on rows rounded to whole numbers, so that no thread count or device can change a list.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.code_types import LONGEST, Codes
from gpucvi.backend.types import Array

PROBES = 32  # as the lists grow with the root of the rows, a search costs n^1.5

_TRAINING_ROWS = 24  # for each list
_FEWEST_ROWS = 3  # of those, for a list to stay
_SHARES = 0.3, 0.45, 0.67, 1, 1, 1  # of the lists, in each round of k-means
_NUDGE = 1 / 16
_GRID_ROWS = 512
_HEADROOM, _OUTLYING = 1.5, 4.0


class InvertedFile(NamedTuple):
    """The centres of the lists, and the nearest of them to each row."""

    centres: Array  # (lists, d) float64
    probes: Array  # (n, probes) int32, nearest first: the row lies in the first


class Grid(NamedTuple):
    """The map (row - origin) * scale, after which rows are rounded to codes."""

    origin: np.ndarray
    scale: float

    def encode(self, backend: Backend, X: Array) -> tuple[Codes, Array]:
        """Return the codes of rows, and a mask of those that lie too far out to be true."""
        return backend.codes.encode(X, backend.arrays.asarray(self.origin), self.scale)


def training_rows(n_rows: int) -> np.ndarray:
    """Return the numbers of a seeded sample of the rows, in random order."""
    size = min(_TRAINING_ROWS * _count_lists(n_rows), n_rows)
    return np.random.default_rng(0).choice(n_rows, size, replace=False)


def fit_grid(backend: Backend, read: Callable[[np.ndarray], Array], rows: np.ndarray) -> Grid:
    """Fit a grid to the first training rows. Far outliers may not coarsen it."""
    sample = backend.arrays.to_host(read(rows[:_GRID_ROWS])).astype(np.float64)
    origin = np.median(sample, axis=0)
    lengths = np.sqrt(np.square(sample - origin).sum(axis=1))
    if not lengths.any():
        return Grid(origin, 1.0)
    usual = np.quantile(lengths[lengths > 0], 0.99, method="lower")
    return Grid(origin, LONGEST / float(min(_HEADROOM * lengths.max(), _OUTLYING * usual)))


def train_lists(
    backend: Backend, sample: Codes, n_rows: int, assign: Callable[[np.ndarray], Array]
) -> tuple[np.ndarray, np.ndarray]:
    """Return about 2 √n int16 centres, and how many rows of the sample each one has.

    `assign` gives the nearest of some centres to each row of the sample. k-means starts with few
    centres and splits the largest lists between its rounds. That is cheaper than starting with all,
    and breaks up the lists that gather many clusters which no centre started in.
    """
    xp, arrays, count = backend.xp, backend.arrays, _count_lists(n_rows)
    points, size = sample.values.astype(xp.float32), len(sample.norms)
    centres = arrays.to_host(points[: math.ceil(_SHARES[0] * count)]).astype(np.float64)
    for share in (*_SHARES[1:], 0):
        labels = assign(np.rint(centres).astype(np.int16))
        sums = arrays.to_host(backend.centres.sums(points, None, labels, xp.zeros(centres.shape)))
        sizes = sums[:, -1]
        kept = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
        centres, sizes = np.rint(sums[kept, :-2] / sizes[kept, None]), sizes[kept]
        largest = np.argsort(-sizes, kind="stable")[: max(math.ceil(share * count) - len(kept), 0)]
        if len(largest):
            firsts = xp.full(len(sums), size, xp.int32)
            arrays.lower_at(firsts, labels, xp.arange(size, dtype=xp.int32))
            members = arrays.to_host(points[firsts[arrays.asarray(kept[largest])]])
            nudges = (members - centres[largest]) * _NUDGE
            centres = np.concatenate([centres, centres[largest] + nudges])
            centres[largest] -= nudges
    return centres.astype(np.int16), sizes


def encode_centres(backend: Backend, centres: np.ndarray) -> Codes:
    """Return the codes of centres that are in the grid's units."""
    X = backend.arrays.asarray(centres.astype(np.float32))
    return Grid(np.zeros(X.shape[1]), 1.0).encode(backend, X)[0]


def nearest_centres(backend: Backend, codes: Codes, centres: np.ndarray) -> Array:
    """Return the nearest centre to each code."""
    return backend.codes.near_centres(codes, encode_centres(backend, centres), 0.0)[0]


def train_centres(backend: Backend, X: Array) -> Array:
    """Return the centres of the lists of a matrix, in its own units."""

    def read(rows: np.ndarray) -> Array:
        return backend.arrays.take(X, backend.arrays.asarray(rows))

    rows = training_rows(len(X))
    grid = fit_grid(backend, read, rows)
    sample = grid.encode(backend, read(rows))[0]
    centres, _ = train_lists(
        backend, sample, len(X), lambda centres: nearest_centres(backend, sample, centres)
    )
    return backend.arrays.asarray(centres[:, : X.shape[1]] / grid.scale + grid.origin)


def rank_lists(backend: Backend, centres: Array) -> Array:
    """Order, for each list, all lists from the nearest to the farthest: (lists, lists) int32."""
    xp, count = backend.xp, len(centres)

    def rank(block: slice) -> Array:
        some = centres[block]
        everyone = xp.tile(xp.arange(count, dtype=xp.int64), (len(some), 1))
        distances = backend.tiles.measure(some, centres, everyone)
        return xp.argsort(distances, axis=1, kind="stable").astype(xp.int32)

    return xp.concatenate(backend.arrays.run_blocks(rank, count, count))


def _count_lists(n_rows: int) -> int:
    return min(2 * math.isqrt(n_rows), n_rows)
