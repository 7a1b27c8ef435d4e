"""Choosing the rows to show, and bringing only those to the host."""

import numpy as np

_LEAST = 200  # rows shown of each cluster that has as many


def choose_rows(labels: np.ndarray, most: int) -> np.ndarray:
    """Draw about `most` rows, the same each time, and extra rows of clusters that would vanish."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes = np.bincount(labels + 1)
    least = min(_LEAST, most / (2 * np.count_nonzero(sizes)))
    chances = np.maximum(most / len(labels), least / np.maximum(sizes, 1))
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances[labels + 1])


def describe_share(n_shown: int, n_rows: int) -> str:
    """Say that only some rows are shown, if so."""
    return f"{n_shown:,} of {n_rows:,} rows" if n_shown < n_rows else ""
