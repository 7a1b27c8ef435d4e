"""Checking sparse data."""

from typing import Any

import numpy as np

from gpucvi.geometry.inputs import check_values, zero_row_error


def read_sparse(X: Any, metric: str) -> Any:
    """Return a copy as a float64 CSR array with sorted columns; for cosine, of unit rows."""
    from scipy.sparse import csr_array

    if metric == "precomputed":
        raise ValueError(
            "A sparse matrix leaves distances out; give all of them, as a dense array."
        )
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be rows of real numbers, not {X.dtype} of shape {X.shape}.")
    on_gpu = type(X).__module__.startswith("cupy")
    rows = csr_array(X.get() if on_gpu else X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()

    def name_cell(at: int) -> str:
        return f"row {np.searchsorted(rows.indptr, at, 'right') - 1}, column {rows.indices[at]}"

    if rows.nnz:
        check_values(np, rows.data, name_cell, "X")
    if metric == "cosine":
        counts, starts = np.diff(rows.indptr), rows.indptr[:-1]
        if not counts.all():
            raise zero_row_error(int(counts.argmin()))
        rows.data /= np.repeat(np.maximum.reduceat(np.abs(rows.data), starts), counts)
        rows.data /= np.repeat(np.sqrt(np.add.reduceat(rows.data**2, starts)), counts)
    return rows
