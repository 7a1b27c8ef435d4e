"""Preparing coded, rounded and repeated values for the pool.

Where many rows are equal, each one's neighbours are its own copies, and every distinct value looks
like a cluster. No step here changes the rows that are labelled, only those that are voted on.
"""

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.distinct import collapse

MOST_CATEGORIES = 12  # a column of more values than this holds no codes
_MOST_CODED = 20  # columns
_LINKED = 0.6  # a correlation above that between the dummy columns of three categories
_SEVERAL = 3  # columns
_LEAST_LEVELS = 5  # fewer are categories rather than a rounded measurement
_CROWDED = 30  # rows a level, from which a level can hold whole neighbourhoods
_NARROW, _HEAP = 3, 10  # in this few columns, this many rows of any one value pass for a cluster
_LEAST_POINTS = 50  # fewer distinct rows may well be the clusters themselves


def rounding_steps(sample: Dataset) -> np.ndarray:
    """Return the step of each column that is coarsely and evenly rounded, and 0 for the rest."""
    steps = np.zeros(sample.n_features)
    if sample.metric == "cosine":
        return steps
    levels, to_host = _count_levels(sample), sample.backend.arrays.to_host
    is_open = (levels * _CROWDED <= sample.n_rows) | (sample.n_features <= _NARROW)
    for column in np.flatnonzero((levels >= _LEAST_LEVELS) & is_open):
        values, counts = np.unique(to_host(sample.X[:, column]), return_counts=True)
        gaps = np.diff(values.astype(np.float64))
        if counts.max() >= _HEAP and np.median(gaps) < 1.5 * gaps.min():
            steps[column] = gaps.min()
    return steps


def find_categorical(sample: Dataset, steps: np.ndarray) -> np.ndarray:
    """Mark the few columns of few values that stand beside measured ones; `steps` marks rounding.

    Many such columns, or several that go together, as in answers or genotypes, are the data itself,
    and none is marked.
    """
    if sample.metric == "cosine":
        return np.zeros(sample.n_features, bool)
    levels = _count_levels(sample)
    is_uneven = (levels <= MOST_CATEGORIES) & (levels * _CROWDED <= sample.n_rows) & (steps == 0)
    codes = (levels > 1) & ((levels < _LEAST_LEVELS) | is_uneven)
    # Alone, columns whose values repeat without being spread would have a cluster at each value.
    is_measured = (levels > 2 * MOST_CATEGORIES) & ((3 * levels > sample.n_rows) | (steps > 0))
    if not is_measured.any() or not 0 < codes.sum() <= _MOST_CODED:
        return np.zeros_like(codes)
    values = sample.backend.arrays.to_host(sample.X)[:, codes].astype(np.float64)
    is_linked = np.abs(np.atleast_2d(np.corrcoef(values - values[0], rowvar=False))) > _LINKED
    return codes & (np.count_nonzero(is_linked.sum(axis=0) > 1) < _SEVERAL)


def _count_levels(sample: Dataset) -> np.ndarray:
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


def widest_step(sample: Dataset, jittered: Dataset) -> float:
    """Return about the widest step that `jitter` spread values over, in any view of the two."""
    return 0.0 if jittered is sample else 2 * float(abs(jittered.X - sample.X).max())


def thin_repeats(sample: Dataset) -> Array | None:
    """If the typical distinct row is repeated, return fewer rows in the same proportions."""
    xp = sample.xp
    if len(xp.unique(sample.X[:, 0])) * 2 > sample.n_rows:
        return None
    distinct = collapse(sample, 1)
    if distinct is None or distinct.points.n_rows < _LEAST_POINTS:
        return None
    typical = int(xp.median(distinct.counts))
    if typical < 2:
        return None
    order = xp.argsort(
        distinct.point_of.astype(xp.int64) * sample.n_rows + xp.arange(sample.n_rows)
    )
    starts = (xp.cumsum(distinct.counts) - distinct.counts)[distinct.point_of[order]]
    return xp.sort(order[(xp.arange(sample.n_rows) - starts) % typical == 0])
