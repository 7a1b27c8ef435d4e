"""Reducing sparse rows to their main directions, which for text is latent semantic analysis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucvi.data.frames import name_cell

WIDEST_KEPT = 100  # sparse rows of no more columns are used as they are
N_COMPONENTS = 50
_FITTED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Reduction:
    """A projection of the columns `features` on `components`, of shape (features, components).

    With `idf`, counts are first weighted as in TF-IDF. With `normalises`, the reduced rows get
    length 1. An empty row then has no direction, and becomes NaN.
    """

    features: np.ndarray
    components: np.ndarray
    idf: np.ndarray | None
    normalises: bool

    def apply(self, rows: Any) -> np.ndarray:
        """Return the dense, reduced rows of a matrix from `sparse_rows`."""
        reduced = _weigh(rows[:, self.features], self.idf) @ self.components
        if self.normalises:
            lengths = np.linalg.norm(reduced, axis=1, keepdims=True)
            reduced /= np.where(lengths > 0, lengths, np.nan)
        return reduced


def sparse_rows(X: Any) -> Any:
    """Return any matrix as a finite SciPy CSR array of floats without repeated or zero entries."""
    from scipy.sparse import csr_array

    X = X.get() if type(X).__module__.startswith("cupy") else X
    if np.ndim(X) != 2 or 0 in np.shape(X):
        raise ValueError(f"X must have rows and columns, but its shape is {np.shape(X)}.")
    rows = csr_array(X)
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {rows.dtype}.")
    rows = rows.astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    if not (finite := np.isfinite(rows.data)).all():
        at = int(finite.argmin())
        cell = name_cell(
            int(rows.indptr.searchsorted(at, "right")) - 1, int(rows.indices[at]), None
        )
        found = "NaN" if np.isnan(rows.data[at]) else "infinity"
        raise ValueError(f"X holds {found} in {cell}. Sparse rows can have no gaps; correct it.")
    return rows


def is_counts(values: np.ndarray) -> bool:
    """Tell whether all values are whole numbers from 0."""
    return all(
        bool((part >= 0).all() and (part == np.rint(part)).all()) for part in (values[:64], values)
    )


def fit_reduction(rows: Any, metric: str | None, seed: int) -> tuple[Reduction, str]:
    """Fit a truncated SVD to a sample of the rows, and say in a sentence what it does.

    Amounts, such as counts and TF-IDF weights, are compared by direction, or else the lengths of
    documents would be the clusters. Signed values and an explicit Euclidean metric keep lengths.
    """
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    if metric in ("haversine", "correlation"):
        raise ValueError(f"metric={metric!r} needs dense rows. For sparse ones, use 'cosine'.")
    if not rows.nnz:
        raise ValueError("No row of X can be clustered: each is all zeros.")
    normalises = metric == "cosine" or (metric is None and rows.data.min() >= 0)
    has_counts = metric is None and is_counts(rows.data)
    filled = np.flatnonzero(np.diff(rows.indptr))
    if len(filled) > _FITTED_ROWS:
        filled = np.sort(np.random.default_rng(seed).choice(filled, _FITTED_ROWS, replace=False))
    sample = rows[filled]
    features = np.flatnonzero(np.bincount(sample.indices))
    sample = sample[:, features]
    idf = TfidfTransformer().fit(sample).idf_.astype(np.float32) if has_counts else None
    sample = _weigh(sample, idf)
    sample = normalize(sample) if normalises else sample
    n_components = min(N_COMPONENTS, *sample.shape)
    axes = randomized_svd(sample, n_components, n_iter=5, random_state=seed % 2**32)[2]
    note = (
        f"The {rows.shape[1]:,} sparse columns were {'weighted by TF-IDF and ' * has_counts}"
        f"reduced to {n_components} by a truncated SVD"
        f"{', and each row was scaled to length 1' * bool(normalises)}."
    )
    return Reduction(features, np.ascontiguousarray(axes.T), idf, bool(normalises)), note


def _weigh(rows: Any, idf: np.ndarray | None) -> Any:
    """Return float32 rows; with `idf`, the logarithms of the counts times it."""
    rows = rows.astype(np.float32)
    if idf is not None:
        if (rows.data < 0).any():
            raise ValueError("X has negative values, but the clustering was chosen on counts.")
        rows.data = np.log1p(rows.data) * idf[rows.indices]
    return rows
