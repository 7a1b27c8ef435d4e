"""Recognising equal rows by a hash of their values."""

from typing import Any

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data.frames import on_host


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
