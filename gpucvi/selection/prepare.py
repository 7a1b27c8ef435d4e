"""Stage 1 of `select`: the rows that the pool is fitted to, and the views of their columns."""

from typing import NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.rows import Rows
from gpucvi.data.sampling import draw_sample, nearest_rows
from gpucvi.selection.options import Options, least_rows
from gpucvi.selection.repeats import (
    count_levels,
    find_categorical,
    jitter,
    rounding_steps,
    thin_repeats,
)
from gpucvi.selection.view_fitting import ViewFitter
from gpucvi.selection.views import View


class Sample(NamedTuple):
    """Up to 10,000 rows of the data, on the backend that fits the pool."""

    rows: np.ndarray  # their numbers among all rows
    points: Dataset
    jittered: Dataset  # the same, with rounded values spread over their intervals
    steps: np.ndarray  # the width of those intervals in each column, or 0
    views: list[View]  # the plainest first
    sources: np.ndarray  # the user's column that each column comes from
    category_share: float  # of the user's columns
    least: int  # the fewest of these rows that make a cluster
    seed: int

    def nearest(self, data: Rows, view: View) -> Array:
        """Return the place of each row's nearest sampled row, in a view."""
        if len(self.rows) == data.n_rows:
            return data.xp.arange(data.n_rows)
        known, seen = view.apply(self.points).on(data.backend), data.mapped(view.apply)
        return data.xp.concatenate(
            [nearest_rows(known, seen.take(each))[0] for each in seen.blocks()]
        )


def prepare(
    data: Rows,
    options: Options,
    seed: int,
    backend: Backend,
    sources: np.ndarray | None = None,
    weighted: np.ndarray | None = None,
    view: View | None = None,
    size: int | None = None,
) -> Sample:
    """Draw the sample, keep repeated and rounded values from passing for clusters, and fit views.

    `sources` and `weighted` are those of the encoder. Given a `view`, no other is fitted.
    """
    sources = np.arange(data.n_features) if sources is None else sources
    weighted = np.zeros(data.n_features, bool) if weighted is None else weighted
    random, is_cosine = np.random.default_rng(seed), data.metric == "cosine"
    rows = data.backend.arrays.to_host(draw_sample(data, random, size))
    X = (data.whole() if len(rows) == data.n_rows else data.take(rows)).X
    # Under cosine the rows have length 1, so Euclidean distance orders them alike.
    points = Dataset(backend, backend.arrays.asarray(X))
    steps = rounding_steps(points) * ~(weighted | is_cosine)
    jittered = jitter(points, steps, random)
    if (kept := thin_repeats(jittered)) is not None:
        rows, is_jittered = rows[kept], jittered is not points
        points = points.subset(backend.arrays.asarray(kept))
        jittered = jittered.subset(backend.arrays.asarray(kept)) if is_jittered else points

    views = [view] if view else _fit_views(points, options, steps, weighted, is_cosine)
    least = least_rows(len(rows), data.n_rows, options.min_cluster_size, options.fewest)
    categories = weighted & (count_levels(points) <= 3) if weighted.any() else weighted
    share = len({*sources[categories]}) / len({*sources})
    return Sample(rows, points, jittered, steps, views, sources, share, least, seed)


def _fit_views(
    points: Dataset,
    options: Options,
    steps: np.ndarray,
    weighted: np.ndarray,
    is_cosine: bool,
) -> list[View]:
    fitter = ViewFitter(points, weighted, is_cosine)
    if options.scale != "auto":
        return [fitter.fit(options.scale)]
    names = fitter.list_names()
    if options.criterion != "agreement":  # an index's values do not compare between views
        return [fitter.fit(names[0])]
    views = [fitter.fit(name) for name in names]
    if fitter.is_wide or is_cosine:
        return views
    # A categorical column has perfect gaps whatever it means, so the rest is also tried alone.
    categorical = find_categorical(points, steps, weighted)
    if categorical.any() and not categorical.all():
        fitter = ViewFitter(
            View().without(categorical).apply(points), weighted & ~categorical, False
        )
        first, *others = fitter.list_names()
        views += [fitter.fit(name).without(categorical) for name in (first, *{"log"} & {*others})]
    return views
