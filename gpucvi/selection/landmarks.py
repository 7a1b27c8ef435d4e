"""The rows by which `predict` labels new rows.

Large data keeps only a sample that covers every cluster. By that, a row at a border could change
sides, so the rows that were clustered are also recognised by a hash, and keep their own labels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data import sampling
from gpucvi.data.frames import on_host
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


def hash_rows(X: Any) -> np.ndarray:
    """Return a uint64 for each row that depends on its values, but not on their type."""
    hashes = np.empty(len(X), np.uint64)
    factors = np.full(
        X.shape[1], 0x9E3779B97F4A7C15, np.uint64
    ).cumprod()  # saved results hold these

    def fill(block: slice) -> None:
        bits = np.add(on_host(X[block]), 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        bits ^= bits >> np.uint64(32)
        bits *= factors
        bits ^= bits >> np.uint64(29)
        hashes[block] = bits.sum(axis=1)

    get_backend("cpu").arrays.run_blocks(fill, *X.shape)
    return hashes


def find_rows(known: np.ndarray, X: Any) -> np.ndarray:
    """Return the first place of each row of `X` among the `known` hashes, or -1."""
    import pandas as pd

    hashes = hash_rows(X)
    places = np.flatnonzero(pd.Series(known).isin(hashes))
    distinct, first = np.unique(known[places], return_index=True)
    return np.append(places[first], -1)[pd.Index(distinct).get_indexer(hashes)]
