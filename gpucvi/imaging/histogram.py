"""An image's values as levels with counts, which is all that segmenting it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.data.dataset import Dataset
from gpucvi.data.partitions import Candidate
from gpucvi.imaging._intervals import best_intervals
from gpucvi.indices.internal.cvibi import CVIBIResult, choose_by_cvibi
from gpucvi.indices.internal.densities import shared_densities

METHODS = ("kmeans", "density_peaks")
_LEVELS, _LEAST_FILL = (256, 4096), 8  # values kept as they are (8 to 12 bits), and pixels for each
_BINS, _BIN_FILL = (64, 1024), 32
_TAIL, _SAMPLE = 0.001, 1 << 16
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
    # Counts of one or two are noise, in which CVIBI and density peaks would find many classes.
    n_pixels = int(counts.sum())
    if len(values) <= np.clip(n_pixels // _LEAST_FILL, *_LEVELS):
        return Histogram(values, counts, np.arange(len(values)), None)
    # Bins span the bulk and as much again each way, so that wild pixels share one at each end.
    low, high = quantiles(values, np.log1p(counts), [_TAIL, 1 - _TAIL])
    low, high = max(low, values[1]), min(high, values[-2])  # a padding value, however common
    offsets = (values - low).clip(low - high, 2 * (high - low))
    step = float(np.median(np.diff(values)))
    width = _bin_width(offsets, step, int(np.clip(n_pixels // _BIN_FILL, *_BINS)))
    filled, level_of = np.unique(np.floor((offsets + step / 2) / width), return_inverse=True)
    binned = np.bincount(level_of, counts).astype(int)
    return Histogram(low + filled * width, binned, level_of, width)


def _bin_width(offsets: np.ndarray, step: float, n_bins: int) -> float:
    """Return a width at which about `n_bins` bins are filled; gaps between classes need none.

    It is a whole number of the image's own steps, or bins would hold more and fewer values in turn.
    """
    sample, width = offsets[:: 1 + len(offsets) // _SAMPLE], float(np.ptp(offsets)) / n_bins
    while width > step and np.count_nonzero(np.diff(np.floor(sample / width))) < n_bins:
        width *= 0.8
    return step * float(np.ceil(width / step))


def split_levels(
    backend: Backend, histogram: Histogram, method: str, most: int
) -> list[np.ndarray]:
    """Label the levels, in ascending order, for each number of classes from 1 to `most`."""
    levels, weights = histogram.levels, histogram.weights
    if method == "kmeans":
        return best_intervals(levels, weights, most)
    from gpucvi.imaging._level_peaks import LevelPeaks  # spares k-means scikit-learn's import

    data = _as_dataset(backend, levels)
    found = (LevelPeaks(k, weights).partition(data) for k in range(1, most + 1))
    return [backend.arrays.to_host(partition.labels) for partition in found]


def judge(backend: Backend, histogram: Histogram, splits: Sequence[np.ndarray]) -> CVIBIResult:
    """Run CVIBI as on all the pixels in ascending order, at the cost of the levels alone."""
    data = _as_dataset(backend, histogram.levels)
    k = shared_densities(data, _NEIGHBORS, backend.arrays.asarray(histogram.counts)).k
    return choose_by_cvibi(data, [Candidate(str(n), s) for n, s in enumerate(splits, 1)], k)


def _as_dataset(backend: Backend, levels: np.ndarray) -> Dataset:
    return Dataset(backend, backend.arrays.asarray(levels.reshape(-1, 1).copy()))
