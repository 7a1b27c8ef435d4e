"""Stages 2 to 4 of `select` in one view after another, until one is good enough."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.parallel.runner import Runner
from gpucvi.selection.describe import Figures, describe
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Pool, fit_pool
from gpucvi.selection.prepare import Sample
from gpucvi.selection.rank import Ranking, rank
from gpucvi.selection.structure import weigh_evidence
from gpucvi.selection.views import View

_AMPLE_MERIT = 8  # with this much, no other view is tried
_HANDICAP = 2  # the factor by which another view must beat the one that the scales suggest


class RankedPool(NamedTuple):
    """A pool, its figures and its ranking."""

    pool: Pool
    figures: Figures
    ranking: Ranking
    evidence: float  # for clusters; see `weigh_evidence`
    decisive_columns: Sequence[int] = ()  # categorical ones, without which it has no structure

    @property
    def has_structure(self) -> bool:
        """Whether the pool found more than chance would give."""
        return self.evidence > 1

    @property
    def merit(self) -> float:
        """The highest merit in the pool."""
        return float(self.ranking.merit.max(initial=0))


def rank_best_view(sample: Sample, options: Options, runner: Runner, report: Report) -> RankedPool:
    """Return the ranked pool of the view with the best evidence."""

    def try_view(view: View) -> RankedPool:
        pool = fit_pool(sample, view, options, runner, report)
        figures = describe(pool)
        ranked = RankedPool(pool, figures, rank(figures), 0.0)
        if not pool.entries:
            return ranked
        leader = pool.voters[ranked.ranking.merit.argmax()].filled
        return ranked._replace(
            evidence=weigh_evidence(pool.jittered, leader, ranked.merit, sample.random)
        )

    def try_views(views: Iterator[View]) -> RankedPool:
        began = time.monotonic()
        best = try_view(next(views))
        one_view = time.monotonic() - began
        standing = best.has_structure, _HANDICAP * best.merit
        while best.merit < _AMPLE_MERIT and time.monotonic() + one_view <= options.deadline(0.8):
            if (view := next(views, None)) is None:
                break
            other = try_view(view)
            if (other.has_structure, other.merit) > standing:
                best, standing = other, (other.has_structure, other.merit)
        return best

    # A categorical column has perfect gaps whatever it means, so the others are tried alone first.
    if sample.categorical.any() and (best := try_views(sample.measured_views())).has_structure:
        return best
    best = try_views(sample.views(options.scale))
    decisive = np.flatnonzero(sample.categorical & best.has_structure).tolist()
    return best._replace(decisive_columns=decisive)
