"""Numbering labels, and counting how two labelings overlap. The CPU's twin holds the contracts."""

import cupy as cp

from gpucvi.backend.types import Array


def renumber(labels: Array) -> tuple[Array, int]:
    """Number integer labels from 0 by first row, keeping -1."""
    labels = labels.astype(cp.int64, copy=False)
    values, first_rows, inverse = cp.unique(labels, return_index=True, return_inverse=True)
    kept = cp.flatnonzero(values != -1)
    codes = cp.full(len(values), -1, cp.int32)
    codes[kept[cp.argsort(first_rows[kept])]] = cp.arange(len(kept), dtype=cp.int32)
    return codes[inverse], len(kept)
