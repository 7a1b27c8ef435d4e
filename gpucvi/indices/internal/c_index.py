"""The C-index: how near the distances within clusters come to being the smallest of all."""

from typing import Any

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import BackendName
from gpucvi.backend.work import PAIRS
from gpucvi.data.dataset import ALL_METRICS
from gpucvi.data.noise import Noise
from gpucvi.geometry.pair_ranks import extreme_sums
from gpucvi.indices.base import Batch, InternalIndex, Score
from gpucvi.indices.internal.cluster_distances import pairs_within
from gpucvi.indices.internal.pairwise import require_pairs, scorable

_EQUAL = 1e-12  # sums that differ by less than this share differ only by rounding


def c_index_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the C-index, from 0 to 1: lower is better.

    With S the sum of the q distances within clusters, and Smin and Smax the sums of the q smallest
    and q largest of all distances, it is (S - Smin) / (Smax - Smin) (Hubert and Levin, 1976). It
    is exact, and takes a few passes over all pairs in memory that is linear in rows. Arguments
    are as for `silhouette_score`.

    Raises
    ------
    UndefinedScoreError
        If there are fewer than two clusters or one for every row, or all distances are equal.

    Examples
    --------
    >>> c_index_score([[0], [1], [3], [7]], [0, 0, 1, 1])
    0.2
    """
    return C_INDEX.score(X, labels, metric, noise, backend)


def _compute(batch: Batch) -> list[Score]:
    within = {number: pairs_within(batch, number) for number in scorable(batch)}
    counts = [int(pairs.sum()) for pairs, _ in within.values()]
    tally = batch.shared("tally", lambda: None)  # left there by a caller that has workers
    found = extreme_sums(batch.data, counts, tally) if counts else ()
    bounds = dict(zip(within, found, strict=True))

    def score(number: int) -> float:
        require_pairs(batch, number)
        least, most = bounds[number]
        if most - least <= _EQUAL * most:
            raise UndefinedScoreError(
                "All rows are equally far apart, so no partition is better than another. "
                "Check the columns and the metric."
            )
        return min(max((float(within[number][1].sum()) - least) / (most - least), 0.0), 1.0)

    return batch.each(score)


C_INDEX = InternalIndex(
    "c_index",
    _compute,
    better="lower",
    range="0 to 1",
    cost="two to four passes over all pairs",
    misleads="Tends to fall as clusters multiply, and a few far rows press every score towards 0.",
    metrics=ALL_METRICS,
    sparse=True,
    work=PAIRS,
)
INDICES = [C_INDEX]
