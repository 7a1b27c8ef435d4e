"""An image's values as levels with counts, which is all that segmenting it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.cluster.density_peaks import DensityPeaks
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.distinct import Distinct
from gpucvi.geometry.partitions import Candidate
from gpucvi.geometry.peaks import neighbor_density
from gpucvi.indices.cvibi import CVIBIResult, choose_by_cvibi
from gpucvi.indices.landscape import Landscape
from gpucvi.selection._intervals import best_intervals

METHODS = ("kmeans", "density_peaks")
MOST_LEVELS = 4096  # the twelve bits of CT
_BINS, _TAIL = 1024, 0.001
_BANDWIDTH = 0.01  # of the range, so that 2% of evenly spread levels lie within it
_NEIGHBORS = 6  # CVIBI's number in one dimension


class Histogram(NamedTuple):
    """Ascending levels: the distinct values, or bins of them where those are too many."""

    levels: np.ndarray
    counts: np.ndarray
    level_of: np.ndarray  # for each distinct value
    bin_width: float | None

    @property
    def weights(self) -> np.ndarray:
        """What a level counts for in clustering. True counts would let air and water hide bone."""
        return np.log1p(self.counts)


def quantiles(values: np.ndarray, counts: np.ndarray, shares: Sequence[float]) -> list[float]:
    """Return the ascending values at some shares of the total count."""
    return values[np.searchsorted(np.cumsum(counts), np.multiply(shares, counts.sum()))].tolist()


def make_histogram(values: np.ndarray, counts: np.ndarray) -> Histogram:
    """Take ascending distinct values as levels, or bin them."""
    if len(values) <= MOST_LEVELS:
        return Histogram(values, counts, np.arange(len(values)), None)
    # Bins span the bulk, so that a few wild pixels cannot squeeze all others into one.
    low, high = quantiles(values, np.log1p(counts), [_TAIL, 1 - _TAIL])
    # A whole number of the image's own steps, or bins would hold more and fewer values in turn.
    step = float(np.median(np.diff(values)))
    width = step * np.ceil((high - low) / _BINS / step)
    bins = np.floor((values - low + step / 2) / width).clip(-_BINS, 2 * _BINS)
    filled, level_of = np.unique(bins, return_inverse=True)
    return Histogram(
        low + filled * width, np.bincount(level_of, counts).astype(int), level_of, width
    )


def split_levels(
    backend: Backend, histogram: Histogram, method: str, most: int
) -> list[np.ndarray]:
    """Label the levels, in ascending order, for each number of classes from 1 to `most`."""
    levels, weights = histogram.levels, histogram.weights
    if method == "kmeans":
        return best_intervals(levels, weights, most)
    data, reach = _as_dataset(backend, levels), _BANDWIDTH * np.ptp(levels) or 1.0
    density = [(weights * np.exp(-(((levels - level) / reach) ** 2))).sum() for level in levels]
    found = (_GivenPeaks(k, np.array(density)).partition(data) for k in range(1, most + 1))
    return [backend.arrays.to_host(partition.labels) for partition in found]


def judge(backend: Backend, histogram: Histogram, splits: Sequence[np.ndarray]) -> CVIBIResult:
    """Run CVIBI as on all the pixels in ascending order, at the cost of the levels alone."""
    data = _as_dataset(backend, histogram.levels)
    k = min(_NEIGHBORS, max(data.n_rows - 1, 1))
    counts = backend.arrays.asarray(histogram.counts)
    data.shared(("landscape", k), lambda: _CountedLandscape(data, k, counts))
    return choose_by_cvibi(data, [Candidate(str(n), s) for n, s in enumerate(splits, 1)], k)


def _as_dataset(backend: Backend, levels: np.ndarray) -> Dataset:
    return Dataset(backend, backend.arrays.asarray(levels.reshape(-1, 1).copy()))


class _GivenPeaks(DensityPeaks):
    """Density peaks of a density that is known for each row."""

    def __init__(self, n_clusters: int, by_row: np.ndarray) -> None:
        super().__init__(n_clusters)
        self.by_row = by_row

    def _density(self, data: Dataset) -> tuple[Array, None]:
        return data.by_position(data.backend.arrays.asarray(self.by_row)), None


class _CountedLandscape(Landscape):
    """The landscape of distinct rows that each stand for `counts` equal ones."""

    def __init__(self, data: Dataset, k: int, counts: Array) -> None:
        super().__init__(data, k)
        rows = data.xp.arange(data.n_rows, dtype=np.int32)
        self.distinct, self.counts = Distinct(data, rows, rows, counts), data.by_position(counts)
        self.density = neighbor_density(data, self.lists, self.counts)
        self.boundary = self._is_boundary(self.lists, self.density, self.density)
