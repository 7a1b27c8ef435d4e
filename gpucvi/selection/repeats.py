"""Preparing coded, rounded and repeated values for the pool.

Where many rows are equal, each one's neighbours are its own copies, and every distinct value looks
like a cluster. No step here changes the rows that are labelled, only those that are voted on.
"""

import numpy as np

from gpucvi.data.dataset import Dataset

MOST_CATEGORIES = 12  # a column of more values than this holds no categories
_LEAST_LEVELS = 5  # fewer are categories rather than a rounded measurement
_CROWDED = 30  # rows a level, from which a level can hold whole neighbourhoods
_NARROW, _HEAP = 3, 10  # in this few columns, this many rows of any one value pass for a cluster
_MOST_COPIES = 3
_LEAST_POINTS = 50  # fewer distinct rows may well be the clusters themselves


def rounding_steps(sample: Dataset) -> np.ndarray:
    """Return the step of each column that is coarsely and evenly rounded, and 0 for the rest."""
    steps = np.zeros(sample.n_features)
    levels, to_host = count_levels(sample), sample.backend.arrays.to_host
    is_open = (levels * _CROWDED <= sample.n_rows) | (sample.n_features <= _NARROW)
    for column in np.flatnonzero((levels >= _LEAST_LEVELS) & is_open):
        values, counts = np.unique(to_host(sample.X[:, column]), return_counts=True)
        gaps = np.diff(values.astype(np.float64))
        if counts.max() >= _HEAP and np.median(gaps) < 1.5 * gaps.min():
            steps[column] = gaps.min()
    return steps


def find_categorical(sample: Dataset, steps: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """Mark the columns that hold categories, as one-hot columns or as a few numbers.

    `steps` marks rounding. No number is marked unless some other column is finely measured.
    """
    levels = count_levels(sample)
    is_uneven = (levels <= MOST_CATEGORIES) & (levels * _CROWDED <= sample.n_rows) & (steps == 0)
    is_coded = (levels > 1) & ((levels < _LEAST_LEVELS) | is_uneven)
    is_measured = (levels > 2 * MOST_CATEGORIES) & ((3 * levels > sample.n_rows) | (steps > 0))
    return (weighted & (levels <= 3)) | (is_coded & is_measured.any())


def count_levels(sample: Dataset) -> np.ndarray:
    """Return the number of distinct values in each column."""

    def count() -> np.ndarray:
        columns = np.array(sample.backend.arrays.to_host(sample.X).T, order="C")
        columns.sort()
        return 1 + (columns[:, 1:] != columns[:, :-1]).sum(axis=1)

    return sample.shared("levels", count)


def jitter(sample: Dataset, steps: np.ndarray, random: np.random.Generator) -> Dataset:
    """Spread each rounded value over the interval that rounds to it."""
    if not steps.any():
        return sample
    shifts = sample.backend.arrays.asarray(random.uniform(-0.5, 0.5, sample.X.shape) * steps)
    return Dataset(sample.backend, sample.X + shifts, sample.metric, sample.device_output)


def thin_repeats(sample: Dataset) -> np.ndarray | None:
    """Return fewer rows if some are repeated, so that no row's copies fill its neighbourhood.

    Copies are thinned in proportion until the typical distinct row stands once, and no more than
    three of any row are kept.
    """
    X = sample.backend.arrays.to_host(sample.X)
    if len(np.unique(X[:, 0])) > len(X) - _MOST_COPIES:
        return None
    as_bytes = np.ascontiguousarray(X + 0.0).view(f"V{X.itemsize * X.shape[1]}").ravel()
    _, distinct, counts = np.unique(as_bytes, return_inverse=True, return_counts=True)
    if len(counts) < _LEAST_POINTS:
        return None
    order, typical = np.argsort(distinct, kind="stable"), int(np.median(counts))
    copy = np.arange(len(X)) - (np.cumsum(counts) - counts)[distinct[order]]
    kept = order[(copy % typical == 0) & (copy < _MOST_COPIES * typical)]
    return np.sort(kept) if len(kept) < len(X) else None
