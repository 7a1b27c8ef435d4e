"""Choosing among DCE-IVI's results by its index."""

import math
import warnings
from collections.abc import Mapping

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import fill_noise, require_clusters
from gpucvi.geometry.spanning import list_length
from gpucvi.indices.internal.dce_ivi import log_dce_ivi, log_index_bound

N_NEIGHBORS = 3  # the paper's, which is also the most rows of a group that counts as noise
_MARGIN = 1e-6  # for the rounding of a bound, relative to its size


def score_result(
    data: Dataset, result: Partition, n_neighbors: int = N_NEIGHBORS, sigma: float | None = None
) -> tuple[float, str]:
    """Return the logarithm of the index with noise assigned, or NaN and the reason."""
    try:
        require_clusters(result)
        return log_dce_ivi(data, fill_noise(data, result), n_neighbors, sigma), ""
    except UndefinedScoreError as error:
        return math.nan, str(error)


def lowest_score(log_scores: Mapping[float, float]) -> float:
    """Return the threshold of the lowest score, and the lowest of equals; NaN ranks last."""
    thresholds = sorted(log_scores)
    scores = np.round([log_scores[threshold] for threshold in thresholds], 9)
    return thresholds[scores.argsort(kind="stable")[0]]


def best_threshold(data: Dataset, results: Mapping[float, Partition]) -> float:
    """Do as `lowest_score` under the index's defaults, scoring only the results that may win."""
    eligible = [threshold for threshold, result in results.items() if result.n_clusters > 1]
    if len(eligible) < 2:
        return min(eligible or results)
    run_tasks = data.run_tasks
    data.neighbors(list_length(data, N_NEIGHBORS))
    filled = run_tasks(lambda threshold: fill_noise(data, results[threshold]), eligible)
    bounds = np.array(
        run_tasks(lambda partition: log_index_bound(data, partition, N_NEIGHBORS), filled)
    )
    first = int(bounds.argmin())
    score = score_result(data, filled[first])[0]
    rest = [n for n in np.flatnonzero(bounds <= score + _MARGIN * (1 + abs(score))) if n != first]
    others = run_tasks(
        lambda number: (eligible[number], score_result(data, filled[number])[0]), rest
    )
    return lowest_score({eligible[first]: score, **dict(others)})


def warn_if_all_noise(winner: Partition, n_neighbors: int, stacklevel: int) -> None:
    """Say why a result has no cluster."""
    if winner.n_clusters == 0:
        warnings.warn(
            f"Every row is noise: no more than {n_neighbors} rows share a cluster in over half of "
            "the members. Give members that agree more, or call fewer rows noise.",
            stacklevel=stacklevel + 1,
        )
