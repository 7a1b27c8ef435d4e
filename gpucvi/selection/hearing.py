"""Fitting and rating the default pool on a sample, in each view that is worth trying."""

import time
from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.candidates.agreement import Entry, Rating, fit_pool, rate
from gpucvi.candidates.pool import Setting, default_settings
from gpucvi.candidates.sample import draw_sample, nearest_rows
from gpucvi.candidates.tasks.runner import Runner
from gpucvi.geometry.dataset import Dataset
from gpucvi.progress import Report
from gpucvi.selection.repeats import rounding_steps, thin_repeats, unround
from gpucvi.selection.structure import chance_merit, confidence, has_valleys
from gpucvi.selection.views import View, fit_view, list_views
from gpucvi.selection.wishes import Wishes, least_rows

_SURE = 0.9  # an answer this confident needs no other view
_HANDICAP = 2  # the factor by which another view must beat the one that the scales suggest
_POOL_SHARE = 0.6  # of the time budget; rating and labelling take the rest


class Hearing(NamedTuple):
    """The pool in one view."""

    view: View
    rows: Array  # the rows voted on
    sample: Dataset  # those rows in the view
    arena: Dataset  # the same with rounding undone, which the pool was fitted to
    pool: list[Entry]
    skipped: list[Setting]
    rating: Rating
    has_structure: bool

    @property
    def merit(self) -> float:
        """The highest merit in the pool."""
        return float(self.rating.merit.max(initial=0))

    def nearest(self, data: Dataset) -> tuple[Array, Array]:
        """Return each row's nearest in the sample, and the reduced distance to it."""
        if self.arena is data:
            return self.rows, data.xp.zeros(data.n_rows)
        return data.shared("nearest voter", lambda: nearest_rows(self.sample, data))


def hold_hearing(
    data: Dataset, wishes: Wishes, seed: int, report: Report, runner: Runner
) -> Hearing:
    """Return the hearing of the best view."""
    random = np.random.default_rng(seed)
    rows = draw_sample(data, random)
    sample = data if len(rows) == data.n_rows else data.subset(rows)
    steps = rounding_steps(sample)
    if not steps.any() and (kept := thin_repeats(sample)) is not None:
        rows, sample = rows[kept], sample.subset(kept)
    unrounded = unround(sample, steps, random)
    least = least_rows(len(rows), data.n_rows, wishes.min_cluster_size, wishes.fewest)

    def hear(name: str) -> Hearing:
        view = fit_view(sample, name)
        seen = view.apply(sample)
        arena = seen if unrounded is sample else view.apply(unrounded)
        settings = default_settings(arena, seed, wishes.counts)
        report(f"Trying {len(settings)} settings on {len(rows):,} rows ({name} view)")
        deadline = wishes.deadline(_POOL_SHARE)
        pool, skipped = fit_pool(runner, arena, settings, least, deadline)
        hearing = Hearing(view, rows, seen, arena, pool, skipped, rate(arena, pool), bool(pool))
        if pool and hearing.merit < chance_merit(len(rows)):
            report("Comparing with data that has no clusters")
            return hearing._replace(has_structure=has_valleys(arena, random))
        return hearing

    first, *others = list_views(sample, wishes.scale)
    best = hear(first)
    one_view = time.monotonic() - wishes.started
    standing = best.has_structure, _HANDICAP * best.merit
    for name in others:
        if confidence(best.merit) > _SURE or time.monotonic() + one_view > wishes.deadline(0.8):
            break
        rival = hear(name)
        if (rival.has_structure, rival.merit) > standing:
            best, standing = rival, (rival.has_structure, rival.merit)
    return best
