"""Filling gaps from similar rows, which is known as hot-deck imputation.

A mean would put every row with a gap on one line or point, and that is then found as a cluster.
A similar row's value keeps the shape of the data. scikit-learn's `KNNImputer` either averages or
always takes the same donor, and its rounding depends on the other rows of the call.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpucvi.backend.types import Array
from gpucvi.data.frames import is_narrow, on_host
from gpucvi.data.preprocessing._kernels import fill_rows

_DONORS, _DONOR_VALUES = (256, 4096), 500_000
WINDOW, _COMPARISONS = (256, 1024), 1e9  # donors that a row sees, and values compared in all
_FEWEST_KNOWN = 32  # donors for each column
_LUCK = 8  # a donor may win with up to so many times the least squared distance
_BARRED = 1e12  # more than any distance


@dataclass(frozen=True, eq=False)
class Imputer:
    """A sample of the fitted rows, with their gaps, and how many of them a row is compared with."""

    donors: np.ndarray
    is_category: np.ndarray
    window: int

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Return float64 rows without gaps. Each depends on its own values alone."""
        rows = np.array(rows, np.float64, order="C")
        fill_rows(rows, *self._tables, self.window)
        return rows

    def prepare(self) -> None:
        """Do the work that all rows share, before threads ask for it."""
        _ = self._tables

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        donors = self.donors.astype(np.float64)
        gaps = np.isnan(donors)
        values, reach = np.zeros((2, *donors.T.shape))
        center, scale = np.zeros(len(values)), np.ones(len(values))
        for j, (column, lacks) in enumerate(zip(donors.T, gaps.T, strict=True)):
            if len(known := column[~lacks]):
                values[j] = np.where(lacks, np.resize(known, len(column)), column)
                if not self.is_category[j]:
                    center[j], scale[j] = known.mean(), known.std() or 1
                    reach[j, ~lacks] = _spacings(known)

        # The stream of RandomState is fixed for good, so a saved result keeps its labels.
        factors = np.random.RandomState(0).uniform(1, _LUCK, 4 * WINDOW[1]).astype(np.float32)

        def lay_out(window: int, filled: bool = True) -> tuple[np.ndarray, ...]:
            points = ((values - center[:, None]) / scale[:, None]).astype(np.float32)
            points[gaps.T & (not filled)] = np.nan
            tables = points, values, reach, np.float32(_BARRED) * gaps.T
            wrapped = (np.ascontiguousarray(np.hstack([t, t[:, :window]])) for t in tables)
            return center, scale, self.is_category, *wrapped, factors

        # The donors fill each other's gaps. The first round goes by known values alone, or two
        # wrong guesses could vouch for each other. It favours the most complete donors; the
        # later rounds do not.
        incomplete, window = gaps.any(axis=1), min(len(donors), WINDOW[1])
        for turn in range(3 * incomplete.any()):
            rows = np.ascontiguousarray(donors[incomplete])
            fill_rows(rows, *lay_out(window, filled=turn > 0), window)
            values[:, incomplete] = rows.T
        return lay_out(self.window)


def fit_imputer(
    values: Array, is_category: np.ndarray, usable: np.ndarray | None, n_incomplete: int, seed: int
) -> Imputer:
    """Draw the donors among the usable rows, in random order."""
    random, width = np.random.default_rng(seed), values.shape[1]
    among = np.arange(len(values)) if usable is None else np.flatnonzero(usable)
    size = min(int(np.clip(_DONOR_VALUES // width, *_DONORS)), len(among))
    rows = random.choice(among, size, replace=False)
    if n_incomplete and size < len(among):
        scarce = (~np.isnan(on_host(values, rows))).sum(axis=0) < _FEWEST_KNOWN
        for j in np.flatnonzero(scarce).tolist():
            known = np.flatnonzero(~np.isnan(on_host(values[:, j])))
            rows = np.union1d(rows, random.permutation(known)[:_FEWEST_KNOWN])
        rows = random.permutation(rows)
    window = np.clip(_COMPARISONS / (max(n_incomplete, 1) * width), *WINDOW)
    donors = on_host(values, rows)
    single = donors.dtype == np.float32 or is_narrow(donors.dtype)
    donors = donors.astype(np.float32 if single else np.float64, copy=False)
    return Imputer(donors, is_category, min(int(window), len(rows)))


def _spacings(values: np.ndarray) -> np.ndarray:
    """Return how far each value's copies may be spread: over about a tenth of the values.

    Values that repeat are counts or were rounded, and their copies stay as they are.
    """
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) < max(0.95 * len(values), 3):
        return np.zeros(len(values))
    # The median of the steps nearby ignores the one that leads to the next cluster.
    steps = sliding_window_view(np.pad(np.diff(distinct), (5, 4), "reflect"), 9)
    return np.minimum(0.15 * len(distinct) * np.median(steps, axis=1), values.std())[places]
