"""Density peaks of a histogram."""

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.cluster.density_peaks import DensityPeaks
from gpucvi.data.dataset import Dataset

_CUTOFF = 0.01  # of the range, so that 2% of evenly spread levels lie within it


class LevelPeaks(DensityPeaks):
    """Density peaks of one column of weighted levels, under a Gaussian density.

    Each cluster is an interval: the levels between one and its parent are less dense than both.
    """

    def __init__(self, n_clusters: int, weights: np.ndarray) -> None:
        super().__init__(n_clusters)
        self.weights = weights

    def _separation(self, distances: Array, cutoff: float | None) -> Array:
        # The density sees no gap below the cutoff, so such gaps must not make a stray level a peak.
        return distances.clip(cutoff, None)

    def _density(self, data: Dataset) -> tuple[Array, float]:
        arrays = data.backend.arrays
        levels = arrays.to_host(data.X)[:, 0]
        cutoff = _CUTOFF * float(np.ptp(levels)) or 1.0
        sums = [(self.weights * np.exp(-(((levels - at) / cutoff) ** 2))).sum() for at in levels]
        return data.by_position(arrays.asarray(np.array(sums))), cutoff
