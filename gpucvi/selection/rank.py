"""Stage 4 of `select`: weighing the figures into a merit, a confidence and alternatives."""

import math
from typing import NamedTuple

import numpy as np

from gpucvi.selection.conductance import GAP
from gpucvi.selection.describe import Figures
from gpucvi.selection.small_clusters import LEAST_GROUP

WELL_SUPPORTED = 3.0  # about what three algorithms give by finding a partition once each
DIFFERENT = 0.8  # an ARI under this is another answer, not a variant

_SHARPNESS = 10  # an ARI of 0.93 is half a vote, and one of 0.8 a tenth
_FEW = 6  # a setting that is told more clusters than this has less than a whole vote
_NO_VALLEY = 0.4  # a cut of this much conductance follows no valley
_BALANCED = 0.4  # about the modularity of a clean split in two to one


class Ranking(NamedTuple):
    """One entry for each row of the figures."""

    support: np.ndarray
    refinement_ratio: np.ndarray
    merit: np.ndarray


def rank(figures: Figures) -> Ranking:
    """Give each candidate a merit: support x modularity x refinement ratio x shape."""
    if not len(figures.numbers):
        return Ranking(*np.empty((3, 0)))
    support, ratio = _support(figures), _refinement_ratio(figures)
    shape, modularity = _shape(figures, support), np.maximum(figures.modularity, 0.01)
    for part in figures.votes, ~figures.votes:
        if (support * modularity * ratio * shape)[part].max(initial=0) <= chance_merit(
            figures.n_rows
        ):
            # A rare group beside a large one has little modularity too, but hides no better split.
            floor = _BALANCED * (part & (figures.smallest >= LEAST_GROUP))
            modularity = np.maximum(modularity, floor)
    # Rounded, so that equal partitions tie exactly, on every backend, and the first of them wins.
    return Ranking(support, ratio, np.prod([support, modularity, ratio, shape], axis=0).round(9))


def chance_merit(n_rows: int) -> float:
    """Return a merit that data without clusters seldom exceeds; fewer rows leave wider gaps."""
    return min(2.5 + 50 / math.sqrt(n_rows), 6.5)


def estimate_confidence(
    figures: Figures, ranking: Ranking, winner: int, allowed: np.ndarray
) -> float:
    """Return the ARI that answers tend to reach with this merit, conductance and lead.

    The lead is over the clearly different voters whose number of clusters is `allowed`.
    """
    merit = ranking.merit[winner]
    competes = (figures.agreement[winner] < DIFFERENT) & allowed[figures.votes]
    competition = ranking.merit[figures.votes][competes].max(initial=0) / max(merit, 1e-9)
    odds = merit ** (2 / 3) * math.exp(-4 * competition) / (figures.conductance[winner] + 0.02)
    return odds / (1 + odds)


def rank_alternatives(figures: Figures, ranking: Ranking, winner: int) -> list[int]:
    """List the well-supported candidates that are more than a slicing of the winner, best first."""
    (support, ratio, merit), counts = ranking, figures.n_clusters
    peers = figures.votes == figures.votes[winner]
    standing = merit * np.maximum(ratio**4 / 1.4, 1)
    is_coarser = (counts < counts[winner]) & (figures.conductance <= figures.conductance[winner])
    best_of_count = np.zeros(counts.max() + 2)
    np.fmax.at(best_of_count, counts[peers], merit[peers])
    stands_out = (support >= 0.8 * support[winner]) | (merit > 1.25 * best_of_count[counts + 1])
    is_real = (support >= WELL_SUPPORTED) & (
        (standing >= merit[winner]) | (is_coarser & stands_out)
    )
    return [at for at in np.argsort(-standing, kind="stable").tolist() if is_real[at]]


def _support(figures: Figures) -> np.ndarray:
    # When an algorithm is told a large k, the next k gives nearly the same, structure or not.
    weights = np.minimum(_FEW / figures.voter_counts, 1)
    votes = np.maximum(figures.agreement, 0) ** _SHARPNESS * weights
    support = np.zeros(len(votes))
    for name in np.unique(figures.voter_algorithms):  # one that repeats itself gains ever less
        support += np.cbrt(votes[:, figures.voter_algorithms == name].sum(axis=1))
    return support


def _refinement_ratio(figures: Figures) -> np.ndarray:
    """Compare each candidate's conductance with the least of those that have more clusters."""
    own, counts, votes = figures.conductance, figures.n_clusters, figures.votes
    # Conductances under the slack count as none. It is less on curves, where any cut has little.
    typical = float(np.median(own[votes] if votes.any() else own))
    slack = max(min(0.2 * typical, 0.03), 1 / figures.n_rows)
    is_finer = (counts[:, None] < counts) & (votes | ~votes[:, None])
    finer = np.where(is_finer, own, np.inf).min(axis=1)
    ratios = np.where(np.isinf(finer), 1.0, (finer + slack) / (own + slack))
    # A cleaner, finer partition counts in full against it; one wide gap must not hide all the rest.
    ratios = np.minimum(ratios, np.sqrt(ratios))
    return np.where(finer < GAP, 0.7 * ratios, ratios)  # a cluster still spans a gap


def _shape(figures: Figures, support: np.ndarray) -> np.ndarray:
    # Slices of one blob have a Davies-Bouldin index of about 0.5 to 1. Groups far apart lie well
    # under that, and shapes that no centroid describes well over it: neither comes by chance.
    index = np.fmin(figures.davies_bouldin, 5.0)
    # In many columns slices lie over it too, so the excess counts only as far as the cut is clean.
    index -= np.maximum(index - 1, 0) * np.minimum(figures.conductance / _NO_VALLEY, 1)
    shape = np.maximum(index, 0.25 / np.maximum(index, 0.125)) + 0.2
    # Far outliers raise the index of slices too, but the algorithms do not agree on those.
    return np.minimum(shape, np.maximum(support, 2))
