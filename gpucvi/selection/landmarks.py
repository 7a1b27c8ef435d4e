"""The rows by which `predict` labels new rows.

Large data keeps only a sample that covers every cluster. By that, a row at a border could change
sides, so the rows that were clustered are also recognised by a hash, and keep their own labels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucvi.data import sampling
from gpucvi.data.frames import on_host
from gpucvi.data.row_hashes import hash_rows
from gpucvi.explain.sampling import cover_clusters
from gpucvi.selection.finish import Answer, is_users
from gpucvi.selection.pool import Entry, Pool


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The rows that new rows are labelled by: their numbers, places in the view and clusters.

    `hashes` has one entry for every row of large data, and is None otherwise.
    """

    rows: np.ndarray
    points: np.ndarray
    labels: np.ndarray
    hashes: np.ndarray | None = None


def choose_landmarks(pool: Pool, winner: Entry, answer: Answer, X: Any) -> Landmarks:
    """Return the landmarks of an answer; `X` holds the encoded rows."""
    labels, rows, hashes = on_host(answer.partition.labels), pool.sample.rows, None
    if pool.graph or is_users(winner):
        rows = cover_clusters([labels], sampling.SAMPLE_SIZE, pool.sample.seed)
        hashes = hash_rows(X) if len(rows) < len(labels) else None
    return Landmarks(rows, on_host(answer.seen.take(rows).X), labels[rows], hashes)
