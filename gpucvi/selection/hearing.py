"""Fitting and rating the default pool on a sample, in each view that is worth trying."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.sampling import draw_sample, nearest_rows
from gpucvi.parallel.runner import Runner
from gpucvi.selection.agreement import Entry, Rating, fit_pool, rate
from gpucvi.selection.options import Wishes, least_rows
from gpucvi.selection.repeats import find_codes, rounding_steps, thin_repeats, unround
from gpucvi.selection.settings import Setting, default_settings
from gpucvi.selection.structure import weigh_evidence
from gpucvi.selection.views import View, fit_view, list_views

_AMPLE_MERIT = 8  # with this much, no other view is tried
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
    evidence: float  # for clusters; see `weigh_evidence`
    decisive_codes: Sequence[int] = ()  # columns of codes, without which it has no structure

    @property
    def has_structure(self) -> bool:
        """Whether the pool found more than chance would give."""
        return self.evidence > 1

    @property
    def merit(self) -> float:
        """The highest merit in the pool."""
        return float(self.rating.merit.max(initial=0))

    def on(self, backend: Backend) -> "Hearing":
        """Return this hearing with its arrays on a backend."""
        if backend is self.sample.backend:
            return self

        def move(partition: Partition) -> Partition:
            return partition._replace(labels=backend.arrays.asarray(partition.labels))

        sample = self.sample.on(backend)
        return self._replace(
            rows=backend.arrays.asarray(self.rows),
            sample=sample,
            arena=sample if self.arena is self.sample else self.arena.on(backend),
            pool=[
                Entry(setting, move(found), move(filled)) for setting, found, filled in self.pool
            ],
        )

    def nearest(self, data: Dataset) -> tuple[Array, Array]:
        """Return each row's nearest in the sample, and the reduced distance to it."""
        if self.arena is data:
            return self.rows, data.xp.zeros(data.n_rows)
        return data.shared("nearest voter", lambda: nearest_rows(self.sample, data))


def hold_hearing(
    data: Dataset, wishes: Wishes, seed: int, report: Report, runner: Runner
) -> Hearing:
    """Return the hearing of the best view. It is held on the runner's backend.

    The pool is hundreds of small tasks, which a CPU finishes sooner than it can hand them to a GPU.
    """
    random, bench = np.random.default_rng(seed), runner.backend
    rows = draw_sample(data, random)
    sample = data if len(rows) == data.n_rows else data.subset(rows)
    parts = bench.arrays.asarray(rows), sample.on(bench), data.n_rows
    return _hear_sample(*parts, wishes, seed, random, report, runner).on(data.backend)


def _hear_sample(
    rows: Array,
    sample: Dataset,
    n_rows: int,
    wishes: Wishes,
    seed: int,
    random: np.random.Generator,
    report: Report,
    runner: Runner,
) -> Hearing:
    steps = rounding_steps(sample)
    if not steps.any() and (kept := thin_repeats(sample)) is not None:
        rows, sample = rows[kept], sample.subset(kept)
    unrounded = unround(sample, steps, random)
    least = least_rows(len(rows), n_rows, wishes.min_cluster_size, wishes.fewest)

    def hear(view: View) -> Hearing:
        seen = view.apply(sample)
        arena = seen if unrounded is sample else view.apply(unrounded)
        settings = default_settings(arena, seed, wishes.counts)
        report(f"Trying {len(settings)} settings on {len(rows):,} rows ({view.name} view)")
        pool, skipped = fit_pool(runner, arena, settings, least, wishes.deadline(_POOL_SHARE))
        rating, evidence = rate(arena, pool), 0.0
        if pool:
            leader = int(rating.merit.argmax())
            evidence = weigh_evidence(
                arena, pool[leader].filled, float(rating.merit[leader]), random
            )
        return Hearing(view, rows, seen, arena, pool, skipped, rating, evidence)

    # A column of codes has perfect gaps whatever it means, so the other columns are heard first.
    codes = find_codes(sample, steps) & (wishes.scale == "auto")
    if codes.any():
        measured = View().without(codes).apply(sample)
        views = (fit_view(measured, name).without(codes) for name in list_views(measured, "auto"))
        if (best := _choose_view(hear, views, wishes)).has_structure:
            return best
    views = (fit_view(sample, name) for name in list_views(sample, wishes.scale))
    best = _choose_view(hear, views, wishes)
    return best._replace(decisive_codes=np.flatnonzero(codes & best.has_structure).tolist())


def _choose_view(hear: Callable[[View], Hearing], views: Iterator[View], wishes: Wishes) -> Hearing:
    """Hear the first view, and the others while there is doubt and time."""
    began = time.monotonic()
    best = hear(next(views))
    one_view = time.monotonic() - began
    standing = best.has_structure, _HANDICAP * best.merit
    while best.merit < _AMPLE_MERIT and time.monotonic() + one_view <= wishes.deadline(0.8):
        if (view := next(views, None)) is None:
            break
        rival = hear(view)
        if (rival.has_structure, rival.merit) > standing:
            best, standing = rival, (rival.has_structure, rival.merit)
    return best
