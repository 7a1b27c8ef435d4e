"""Checking sparse data: rows of features, or a graph of distances."""

from typing import Any

import numpy as np

from gpucvi.data.pair_matrix import check_diagonal, check_sign
from gpucvi.data.validation import check_values, zero_row_error


def sparse_distances_error() -> ValueError:
    """Return the complaint about a graph where every distance is needed."""
    return ValueError(
        "A sparse matrix leaves distances out, and only DBSCAN and HDBSCAN can do without them. "
        "Making it dense would put the absent pairs at distance 0. Give the rows' features with "
        "their metric, or all distances, as from sklearn.metrics.pairwise_distances(features)."
    )


def read_graph(X: Any) -> Any:
    """Return a copy of a graph of distances as a CSR array, in which stored zeros stay."""
    graph = _copy_as_csr(X, np.float32 if X.dtype == np.float32 else np.float64)
    if graph.shape[0] != graph.shape[1]:
        raise ValueError(f"A matrix of distances must be square, but X has shape {graph.shape}.")
    if graph.nnz:
        at, greatest = int(graph.data.argmin()), float(graph.data.max())
        check_sign(float(graph.data[at]), greatest, *_cell(graph, at), "distances")
        check_diagonal(graph, greatest)
        np.maximum(graph.data, 0, out=graph.data)
    return graph


def read_sparse(X: Any, metric: str) -> Any:
    """Return a copy as a float64 CSR array with sorted columns; for cosine, of unit rows."""
    if metric in ("correlation", "haversine"):
        raise TypeError(
            f"metric={metric!r} needs dense data, because it turns zeros into other values. "
            "Use X.toarray(), or keep the rows sparse with metric='cosine' or 'euclidean'."
        )
    rows = _copy_as_csr(X, np.float64)
    rows.eliminate_zeros()
    if metric == "cosine":
        counts, starts = np.diff(rows.indptr), rows.indptr[:-1]
        if not counts.all():
            raise zero_row_error(int(counts.argmin()))
        rows.data /= np.repeat(np.maximum.reduceat(np.abs(rows.data), starts), counts)
        rows.data /= np.repeat(np.sqrt(np.add.reduceat(rows.data**2, starts)), counts)
    return rows


def _copy_as_csr(X: Any, dtype: type) -> Any:
    from scipy.sparse import csr_array

    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be rows of real numbers, not {X.dtype} of shape {X.shape}.")
    on_gpu = type(X).__module__.startswith("cupy")
    rows = csr_array(X.get() if on_gpu else X, dtype=dtype, copy=True)
    rows.sum_duplicates()
    if rows.nnz:
        check_values(np, rows.data, lambda at: "row {}, column {}".format(*_cell(rows, at)), "X")
    return rows


def _cell(rows: Any, at: int) -> tuple[int, int]:
    """Return the row and column of a stored value."""
    return int(np.searchsorted(rows.indptr, at, "right")) - 1, int(rows.indices[at])
