"""Stage 1 of `select`: the rows that the pool is fitted to, and the views of their columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.sampling import draw_sample
from gpucvi.selection.options import Options, least_rows
from gpucvi.selection.repeats import find_categorical, jitter, rounding_steps, thin_repeats
from gpucvi.selection.views import View, fit_view, list_views


class Sample(NamedTuple):
    """Up to 10,000 rows of the data, on the backend that fits the pool."""

    rows: Array  # their numbers among all rows
    points: Dataset
    jittered: Dataset  # the same, with rounded values spread over their intervals
    categorical: np.ndarray  # marks the columns of a few values that stand beside measured ones
    least: int  # the fewest of these rows that make a cluster
    seed: int
    random: np.random.Generator
    sources: np.ndarray  # of each column, as the encoder gives them
    weighted: np.ndarray

    def views(self, scale: str) -> Iterator[View]:
        """Yield the views of all columns, the likeliest first."""
        return (fit_view(self.points, name) for name in list_views(self.points, scale))

    def measured_views(self) -> Iterator[View]:
        """Yield the views that leave out the categorical columns."""
        measured = View().without(self.categorical).apply(self.points)
        for name in list_views(measured, "auto"):
            yield fit_view(measured, name).without(self.categorical)


def prepare(
    data: Dataset,
    options: Options,
    seed: int,
    backend: Backend,
    sources: np.ndarray | None = None,
    weighted: np.ndarray | None = None,
) -> Sample:
    """Draw the sample, and keep repeated and rounded values from passing for clusters."""
    random = np.random.default_rng(seed)
    rows = draw_sample(data, random)
    points = (data if len(rows) == data.n_rows else data.subset(rows)).on(backend)
    rows, steps = backend.arrays.asarray(rows), rounding_steps(points)
    if not steps.any() and (kept := thin_repeats(points)) is not None:
        rows, points = rows[kept], points.subset(kept)
    return Sample(
        rows,
        points,
        jitter(points, steps, random),
        find_categorical(points, steps) & (options.scale == "auto"),
        least_rows(len(rows), data.n_rows, options.min_cluster_size, options.fewest),
        seed,
        random,
        np.arange(data.n_features) if sources is None else sources,
        np.zeros(data.n_features, bool) if weighted is None else weighted,
    )
