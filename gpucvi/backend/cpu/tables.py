"""Numbering labels, and counting how two labelings overlap."""

import numpy as np

from gpucvi.backend.types import Array


def renumber(labels: Array) -> tuple[Array, int]:
    """Number integer labels from 0 by first row, keeping -1; return them (int32) and their count."""
    values, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
    kept = np.flatnonzero(values != -1)
    codes = np.full(len(values), -1, np.int32)
    codes[kept[np.argsort(first_rows[kept])]] = np.arange(len(kept))
    return codes[inverse], len(kept)
