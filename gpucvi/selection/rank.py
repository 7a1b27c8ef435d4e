"""Stage 4 of `select`: from the figures to a merit and a confidence for every candidate.

A fitted network scores each candidate. The scores become a belief: the probability that each is
the true clustering. A candidate's merit is its agreement with the others, weighted by that belief,
so that the winner lies amid the likely answers rather than at a lucky extreme.
"""

from typing import NamedTuple

import numpy as np

from gpucvi.selection.describe import Figures
from gpucvi.selection.model import Judge, Network
from gpucvi.selection.options import Options

_BROAD = 1.5  # the temperature of the belief that chooses the levels
_BEST_SPLITS = 24
# One cluster must be this many times as sure as the best split, which would mislead less.
_ONE_CLUSTER = 2
_OWN_SHARE = 0.06  # of a merit that rests on the candidate's own score, which parts near equals
_MOST_LEVELS = 5
_DIFFERENT = 0.85  # an ARI under this is another answer, not a variant
_LEAST_GAIN = 0.004  # of expected ARI, for which another level is worth reading


class Ranking(NamedTuple):
    """One entry for each row of the figures."""

    score: np.ndarray
    merit: np.ndarray  # from 0 to 1
    confidence: np.ndarray  # the expected ARI
    no_groups: float  # the probability that the data has none
    free_count: int  # the number of clusters that would win if all were allowed

    @property
    def has_groups(self) -> bool:
        """Whether the answer, left free, is a split."""
        return self.free_count > 1

    def supports(self, row: int) -> bool:
        """Tell whether a row is at all like the clusterings that are likely."""
        return self.has_groups and bool(self.confidence[row] >= self.confidence.max() / 4)


def rank(figures: Figures, options: Options, judge: Judge) -> Ranking:
    """Rank the rows. For the merits, only the allowed numbers of clusters may be true."""
    allowed = (options.fewest <= figures.n_clusters) & (figures.n_clusters <= options.most)
    if not len(allowed):
        return Ranking(np.empty(0), np.empty(0), np.empty(0), 1.0, 1)
    score, columns = score_candidates(figures, judge.score)
    at = leader(score, columns["merit"])
    no_groups = float(judge.no_groups.probability(best_splits(score, columns)).mean())
    confidence = (1 - no_groups) * judge.ari.probability(columns)
    if not allowed.all() and allowed.any():
        columns = score_candidates(figures, judge.score, allowed)[1]
    free_count = (
        int(figures.n_clusters[at]) if no_groups <= max(0.5, _ONE_CLUSTER * confidence[at]) else 1
    )
    return Ranking(score, columns["merit"], confidence, no_groups, free_count)


def score_candidates(
    figures: Figures, network: Network, allowed: np.ndarray | None = None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the scores, and the figures together with those that follow from the scores."""
    # Rounded, so that equal partitions tie exactly, on every backend, and the first of them wins.
    score = network(figures.columns).round(4)
    possible = score if allowed is None else np.where(allowed, score, -np.inf)
    belief = _belief(possible, 1)
    agreement = figures.agreement.astype(np.float64)
    expected = agreement @ belief
    own = 1 - _OWN_SHARE * (1 - np.sqrt(belief / belief.max()))
    return score, figures.columns | {
        "merit": (np.square(agreement) @ belief * own).round(6),
        "score_against_best": np.maximum(score - score.max(), -12),
        "expected_ari": expected,
        "odds_of_expected_ari": np.log((expected + 0.02) / (1.02 - expected)),
        "best_expected_ari": np.full(len(score), expected.max()),
        "spread_of_scores": np.full(len(score), np.log(score.max() - np.median(score) + 0.5)),
    }


def best_splits(score: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the figures of the few best rows, from which to tell whether there are groups."""
    rows = np.argsort(-score, kind="stable")[:_BEST_SPLITS]
    return {name: values[rows] for name, values in columns.items()}


def leader(score: np.ndarray, merit: np.ndarray) -> int:
    """Return the row of the highest merit; among equal partitions, that of the best view."""
    return int(np.lexsort([-score, -merit])[0])


def choose_levels(
    figures: Figures, score: np.ndarray, winner: int, eligible: list[int]
) -> list[int]:
    """Return up to four eligible rows that, with the winner, best cover the likely answers.

    Each in turn is the one that most raises the expected ARI of the best level. All have different
    numbers of clusters.
    """
    belief, chosen = _belief(score, _BROAD), [winner]
    rows, covered = np.array(eligible, int), figures.agreement[winner]
    while len(chosen) < _MOST_LEVELS:
        is_new = figures.agreement[chosen[-1], rows] < _DIFFERENT
        rows = rows[is_new & (figures.n_clusters[rows] != figures.n_clusters[chosen[-1]])]
        gains = (np.maximum(figures.agreement[rows] - covered, 0) @ belief).round(6)
        if gains.max(initial=0) < _LEAST_GAIN:
            break
        chosen.append(int(rows[gains.argmax()]))
        covered = np.maximum(covered, figures.agreement[chosen[-1]])
    return chosen[1:]


def _belief(score: np.ndarray, temperature: float) -> np.ndarray:
    weights = np.exp((score - score.max()) / temperature)
    return weights / weights.sum()
