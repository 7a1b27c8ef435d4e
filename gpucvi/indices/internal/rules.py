"""Turning a rule for the number of clusters into ratings, of which the highest is chosen."""

import numpy as np

from gpucvi.indices.base import Batch


def count_clusters(batch: Batch) -> np.ndarray:
    """Return each partition's number of clusters."""
    return np.array([partition.n_clusters for partition in batch.partitions], np.int64)


def rate_by(scores: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Rate by the first key, then by the next; equals rate alike, and a score of NaN rates NaN."""
    ratings, defined = np.full(len(scores), np.nan), ~np.isnan(scores)
    rows = list(zip(*(key[defined].tolist() for key in keys), strict=True))
    place = {row: number for number, row in enumerate(sorted(set(rows)))}
    ratings[defined] = [place[row] for row in rows]
    return ratings


def rate_first_passing(counts: np.ndarray, quality: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """Rate highest the fewest clusters that pass a test for stopping, and failing that the most."""
    return rate_by(quality, passes, np.where(passes, -counts, counts), quality)
