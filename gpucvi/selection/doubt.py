"""What else the data supports, and which rows the answer is unsure of."""

from collections.abc import Sequence

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.candidates.agreement import negligible_leak
from gpucvi.geometry.labels import Partition
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection.field import Field
from gpucvi.selection.hearing import Hearing

WELL_SUPPORTED = 3.0  # about what three algorithms give by finding a partition once each
_DIFFERENT = 0.8  # an ARI under this is another answer, not a variant
_MOST_ALTERNATIVES = 3
_WITNESSES = 40


def find_alternatives(field: Field, winner: int | None) -> list[int]:
    """List the well-supported candidates that differ from the winner and from each other.

    They go by support, not merit: a coarse level is real even where a finer one is better.
    """
    support, modularity, finality, _, _, leak = map(field.by_number, field.rating)
    is_real, slack = support >= WELL_SUPPORTED, negligible_leak(field.rating.leak)
    if winner is not None:  # and not a mere slicing of its clusters, which many algorithms agree on
        is_clean = (leak <= 2 * leak[winner] + slack) | (finality >= 2)
        is_real &= is_clean & (support >= support[winner] / 2)
    order = np.argsort(-support * modularity / np.sqrt(leak + slack), kind="stable").tolist()
    open_ = [at for at in order if is_real[at] and not field.records[at].reason]
    chosen: list[int] = []
    latest = winner
    while open_ and len(chosen) < _MOST_ALTERNATIVES:
        if latest is not None:
            others = [field.filled[at] for at in open_]
            likeness = adjusted_rand_matrix(field.data.backend, [field.filled[latest]], others)[0]
            open_ = [at for at, ari in zip(open_, likeness, strict=True) if ari < _DIFFERENT]
        if open_:
            chosen.append(latest := open_.pop(0))
    return chosen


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
