"""How sure the answer is, what else the data supports, and which rows are in doubt."""

import math
from collections.abc import Sequence

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.labels import Partition
from gpucvi.data.sampling import relabel
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.field import Field
from gpucvi.selection.hearing import Hearing
from gpucvi.selection.options import Wishes

WELL_SUPPORTED = 3.0  # about what three algorithms give by finding a partition once each
_DIFFERENT = 0.8  # an ARI under this is another answer, not a variant
_MOST_ALTERNATIVES = 3
_WITNESSES = 40


def estimate_confidence(hearing: Hearing, field: Field, winner: int, wishes: Wishes) -> float:
    """Return the ARI that answers tend to reach with this merit, leak and lead over any rival.

    A rival is a clearly different partition of the pool, with a number of clusters that is allowed.
    The weights are a logistic fit on labelled data. A split of data that shows no structure, or
    shows it only in codes, is trusted less.
    """
    merit, leak = (
        field.by_number(getattr(field.rating, name))[winner] for name in ("merit", "leak")
    )
    voters, answer = [entry.filled for entry in hearing.pool], field.filled[winner]
    if len(answer.labels) > len(hearing.rows):
        answer = relabel(field.data, answer, hearing.rows)
    likeness = adjusted_rand_matrix(field.data.backend, [answer], voters)[0]
    is_rival = (likeness < _DIFFERENT) & np.array(
        [wishes.allows(v.n_clusters) for v in voters], bool
    )
    rivalry = hearing.rating.merit[is_rival].max(initial=0) / max(merit, 1e-9)
    odds = merit ** (2 / 3) * math.exp(-4 * rivalry) / (leak + 0.02)
    trust = min(hearing.evidence, 0.5 if hearing.decisive_codes else 1.0)
    return float(trust * odds / (1 + odds))


def find_alternatives(field: Field, winner: int) -> list[int]:
    """List the well-supported candidates that differ from the winner and from each other.

    Many algorithms agree on a mere slicing of clusters, so support is not enough. An alternative
    has more merit than the winner, or makes up for less by its finality, which slices lack, or is a
    coarser level that leaks no more, and is nearly as well supported or stands above the next.
    """
    support, _, finality, _, merit, leak = map(field.by_number, field.rating)
    counts = np.array([each.n_clusters for each in field.found])
    standing = merit * np.maximum(finality**4 / 1.4, 1)
    is_coarser = (counts < counts[winner]) & (leak <= leak[winner])
    best_of_count = np.zeros(counts.max() + 2)
    np.fmax.at(best_of_count, counts, merit)
    stands_out = (support >= 0.8 * support[winner]) | (merit > 1.25 * best_of_count[counts + 1])
    is_real = (support >= WELL_SUPPORTED) & (
        (standing >= merit[winner]) | (is_coarser & stands_out)
    )
    order = np.argsort(-standing, kind="stable").tolist()
    open_ = [at for at in order if is_real[at] and not field.records[at].reason]
    chosen = [winner]
    while open_ and len(chosen) <= _MOST_ALTERNATIVES:
        latest, others = field.filled[chosen[-1]], [field.filled[at] for at in open_]
        likeness = adjusted_rand_matrix(field.data.backend, [latest], others)[0]
        open_ = [at for at, ari in zip(open_, likeness, strict=True) if ari < _DIFFERENT]
        if open_:
            chosen.append(open_.pop(0))
    return chosen[1:]


def row_certainty(hearing: Hearing, answer: Partition) -> Array:
    """Return how far the pool's likest partitions keep each sampled row with its cluster.

    A witness gives the overlap of the row's two clusters, as a share of the smaller, so a coarser
    or finer partition casts no doubt. It gives half of that if it calls the row noise.
    """
    arena, xp = hearing.arena, hearing.arena.xp
    if not hearing.pool:
        return xp.ones(arena.n_rows)
    likeness = adjusted_rand_matrix(arena.backend, [answer], [e.filled for e in hearing.pool])[0]
    total, sizes, weights = xp.zeros(arena.n_rows), xp.bincount(answer.labels), 0.0
    for number in _witnesses(hearing, likeness):
        _, found, filled = hearing.pool[number]
        cells = answer.labels.astype(xp.int64) * filled.n_clusters + filled.labels
        smaller = xp.minimum(sizes[answer.labels], xp.bincount(filled.labels)[filled.labels])
        weight = max(float(likeness[number]), 0.01) ** 2
        total += weight * xp.where(found.labels < 0, 0.5, 1.0) * xp.bincount(cells)[cells] / smaller
        weights += weight
    return xp.minimum(total / weights, 1.0)


def _witnesses(hearing: Hearing, likeness: np.ndarray) -> Sequence[int]:
    """Take each algorithm's likest few, so that no one algorithm speaks for all."""
    by_kind: dict[type, list[int]] = {}
    for number in np.argsort(-likeness, kind="stable").tolist():
        by_kind.setdefault(hearing.pool[number].setting.kind, []).append(number)
    return [
        number for ranked in by_kind.values() for number in ranked[: _WITNESSES // len(by_kind)]
    ]
