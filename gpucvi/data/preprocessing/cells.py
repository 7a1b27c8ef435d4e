"""Reading the cells of an AnnData object, in memory or backed by a file.

Only its attributes are used, so anndata is never imported.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucvi.data.frames import on_host
from gpucvi.data.preprocessing.reduction import N_COMPONENTS, is_counts, sparse_rows
from gpucvi.data.validation import is_sparse

_VARIABLE_GENES = 2000
_FITTED_CELLS = 20_000
_BLOCK_VALUES = 50_000_000  # cells times genes that are read at once
_LEAST_MATCHED = 0.9  # of the genes that the components use
_CHECKED_CELLS = 256


@dataclass(frozen=True, eq=False)
class Loadings:
    """The map from expression to principal components: (X[:, used] - mean) @ components.

    With a `depth`, X holds counts: each cell is first scaled to that total, and log1p is taken.
    """

    genes: list[str]
    used: np.ndarray
    mean: np.ndarray
    components: np.ndarray
    expression: str  # what X held: "raw counts", "normalised values" or "scaled values"
    depth: float | None = None

    def project(self, adata: Any) -> np.ndarray:
        """Place cells. A gene that they lack counts as average, and an empty cell becomes NaN."""
        places = _match_genes(self.genes, _gene_names(adata))
        found = places[self.used] >= 0
        if found.mean() < _LEAST_MATCHED:
            raise ValueError(
                f"The new cells have only {found.sum():,} of the {len(found):,} genes that the "
                f"clustering uses; {self.genes[self.used[found.argmin()]]!r} is one that they "
                "lack. Give var_names of the same kind, before any genes are filtered out."
            )
        components, used = self.components[found], places[self.used][found]
        offset = self.mean[found] @ components
        shared = np.zeros(adata.n_vars, np.float32)
        shared[places[places >= 0]] = 1
        points = np.empty((adata.n_obs, components.shape[1]), np.float32)
        for block in _blocks(adata.n_obs, adata.n_vars):
            rows = _read_expression(adata, block)
            if not block.start and rows.nnz and (held := _describe(rows)) != self.expression:
                raise ValueError(
                    f"X of the new cells holds {held}, but the clustering was chosen on "
                    f"{self.expression}. Give both in the same form."
                )
            totals = rows @ shared
            is_empty = (totals == 0) & (self.expression != "scaled values")
            points[block] = _normalise(rows[:, used], totals, self.depth) @ components - offset
            points[block][is_empty] = np.nan
        return points


@dataclass(frozen=True, eq=False)
class Cells:
    """What was read of an AnnData object: "X", or a key of obsm."""

    key: str
    barcodes: str  # a digest of obs_names
    origin: str | None = None  # a digest of the PCA behind X_pca, where the object records one
    loadings: Loadings | None = None

    def read(self, adata: Any) -> Any:
        """Return cells in the space that was clustered, or refuse to if that cannot be done."""
        if self.key in adata.obsm and (self.key != "X_pca" or _origin(adata) == self.origin):
            return _read_embedding(adata, self.key)
        if self.loadings is not None:
            return self.loadings.project(adata)
        problem = "theirs is from another PCA" if self.key in adata.obsm else "they have none"
        raise ValueError(
            f"The clustering was chosen on obsm[{self.key!r}], and the new cells cannot be placed "
            f"in it: {problem}, and no loadings lead there from the genes. Select with "
            "columns='X', which keeps its loadings; or give an array of the cells in that space."
        )


def is_anndata(X: Any) -> bool:
    """Tell whether `X` is an AnnData object."""
    return hasattr(type(X), "obsm") and hasattr(type(X), "var_names")


def digest_barcodes(adata: Any) -> str:
    """Return a digest of the cells' names, in their order."""
    return hashlib.sha256("\n".join(map(str, adata.obs_names)).encode()).hexdigest()


def write_labels(
    adata: Any, key: str, labels: np.ndarray, n_clusters: int, cells: Cells | None
) -> None:
    """Do the work of `Selection.annotate`. The categories are text, as Scanpy's clusters are."""
    import pandas as pd

    if not is_anndata(adata):
        raise TypeError(f"annotate takes an AnnData object, not {type(adata).__name__}.")
    if adata.n_obs != len(labels) or (cells and cells.barcodes != digest_barcodes(adata)):
        raise ValueError(
            f"adata must hold the {len(labels):,} cells that were clustered, under the same names "
            "and in the same order. For other cells, use predict(adata)."
        )
    adata.obs[key] = pd.Categorical.from_codes(labels, [str(n) for n in range(n_clusters)])


def fit_cells(adata: Any, named: list[Any] | None, seed: int) -> tuple[Cells, Any, str]:
    """Return how cells are read, their matrix, and a sentence that says what was done."""
    keys = ["X", *adata.obsm]
    if named is not None and (len(named) != 1 or named[0] not in keys):
        raise ValueError(
            f"For an AnnData object, columns names one part, of {keys}, not {named!r}. To "
            "cluster some genes, give adata[:, genes] and columns='X'."
        )
    if not adata.n_obs:
        raise ValueError("The AnnData object has no cells.")
    key = named[0] if named is not None else "X_pca" if "X_pca" in keys else "X"
    cells = Cells(key, digest_barcodes(adata))
    if key != "X":
        points = _read_embedding(adata, key)
        if key == "X_pca":
            cells = replace(cells, origin=_origin(adata), loadings=_find_loadings(adata, points))
        return cells, points, f"The cells were clustered by obsm[{key!r}]."
    loadings = _fit_loadings(adata, seed)
    steps = "It was"
    if loadings.depth is not None:
        steps = f"Each cell was scaled to {loadings.depth:,.0f} counts, and log1p was taken. It was"
    note = (
        f"The cells were clustered by X, which holds {loadings.expression}. {steps} reduced to "
        f"{loadings.components.shape[1]} principal components of {len(loadings.used):,} genes."
    )
    return replace(cells, loadings=loadings), loadings.project(adata), note


def _fit_loadings(adata: Any, seed: int) -> Loadings:
    """Follow Scanpy's tutorial: the median depth, log1p, 2,000 variable genes, 50 components."""
    from scipy.sparse import vstack
    from sklearn.decomposition import PCA

    chosen = np.random.default_rng(seed).permutation(adata.n_obs) < _FITTED_CELLS
    blocks = _blocks(adata.n_obs, adata.n_vars)
    rows = vstack([_read_expression(adata, at)[chosen[at]] for at in blocks], format="csr")
    expression, rows = _describe(rows), rows[np.diff(rows.indptr) > 0]
    if rows.shape[0] < 2:
        raise ValueError("X of the AnnData object needs two or more cells that are not all zeros.")
    totals = rows @ np.ones(adata.n_vars, np.float32)
    depth = float(np.median(totals)) if expression == "raw counts" else None
    rows = _normalise(rows, totals, depth)
    if "highly_variable" in adata.var and adata.var["highly_variable"].any():
        used = np.flatnonzero(adata.var["highly_variable"].to_numpy(bool, na_value=False))
    else:
        used = _variable_genes(rows, expression)
    dense = rows[:, used].toarray()  # of a bounded number of cells
    pca = PCA(min(N_COMPONENTS, *dense.shape), copy=False, svd_solver="randomized")
    pca.set_params(random_state=seed % 2**32).fit(dense)
    components = np.ascontiguousarray(pca.components_.T)
    return Loadings(_gene_names(adata), used, pca.mean_, components, expression, depth)


def _variable_genes(rows: Any, expression: str) -> np.ndarray:
    """Return the genes whose dispersion stands out among those of like mean (Satija et al., 2015).

    Values that are not logarithms of counts go by their variance.
    """
    import pandas as pd
    from sklearn.utils.sparsefuncs import mean_variance_axis

    if rows.shape[1] <= _VARIABLE_GENES:
        return np.arange(rows.shape[1])
    is_logged = expression != "scaled values" and rows.data.max() < 30
    mean, score = mean_variance_axis(rows.expm1() if is_logged else rows, axis=0)
    varied = np.flatnonzero(score > 0)
    mean, score = mean[varied], score[varied]
    if is_logged:
        dispersion = pd.Series(np.log(score / mean))
        bins = dispersion.groupby(pd.cut(np.log1p(mean), 20, labels=False))
        score = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1).to_numpy()
    return np.sort(varied[np.argsort(-score, kind="stable")[:_VARIABLE_GENES]])


def _find_loadings(adata: Any, points: Any) -> Loadings | None:
    """Return the loadings that the object records, if they still lead from its X to its X_pca."""
    if "PCs" not in adata.varm or not adata.n_vars or (not adata.isbacked and adata.X is None):
        return None
    components = np.asarray(adata.varm["PCs"], np.float32)[:, : points.shape[1]]
    if components.shape[1] != points.shape[1] or not np.isfinite(components).all():
        return None
    try:
        rows = _read_expression(adata, slice(0, _CHECKED_CELLS))
    except ValueError:  # X has gaps, and is not what is clustered
        return None
    known = on_host(points[:_CHECKED_CELLS])
    offsets = rows @ components - known
    if not np.ptp(offsets, axis=0).max() < 1e-3 * np.ptp(known, axis=0).max():
        return None
    used = np.flatnonzero(components.any(axis=1))
    # The genes' means, as far as the components see them: the cells' own, corrected to fit.
    mean, components = np.asarray(rows.mean(axis=0)).ravel()[used], components[used]
    mean += np.linalg.lstsq(components.T, offsets.mean(axis=0) - mean @ components)[0]
    return Loadings(_gene_names(adata), used, mean, components, _describe(rows))


def _origin(adata: Any) -> str | None:
    record = adata.uns.get("pca", {}).get("variance", adata.varm.get("PCs"))
    if record is None:
        return None
    return hashlib.sha256(np.asarray(record, np.float32).tobytes()).hexdigest()


def _read_embedding(adata: Any, key: str) -> Any:
    points = adata.obsm[key]
    if is_sparse(points):
        return points.toarray()
    return points if hasattr(points, "__cuda_array_interface__") else np.asarray(points)


def _read_expression(adata: Any, block: slice) -> Any:
    """Read some cells' X as float32 CSR rows. Of a backed view, X itself would load them all."""
    if not adata.n_vars or (not adata.isbacked and adata.X is None):
        raise ValueError(
            "The AnnData object has no X. Put the expression there, or name a part of obsm, of "
            f"{list(adata.obsm)}, with columns=."
        )
    rows = adata.X[block]
    return sparse_rows(rows if is_sparse(rows) else on_host(rows)).astype(np.float32, copy=False)


def _blocks(n_cells: int, n_genes: int) -> Iterator[slice]:
    step = max(_BLOCK_VALUES // max(n_genes, 1), 1)
    return (slice(start, min(start + step, n_cells)) for start in range(0, n_cells, step))


def _describe(rows: Any) -> str:
    if is_counts(rows.data):
        return "raw counts"
    return "scaled values" if rows.data.min() < 0 else "normalised values"


def _normalise(rows: Any, totals: np.ndarray, depth: float | None) -> Any:
    if depth is None:
        return rows
    factors = np.float32(depth) / np.maximum(totals, 1)
    rows = rows.copy()
    rows.data = np.log1p(rows.data * np.repeat(factors, np.diff(rows.indptr)))
    return rows


def _gene_names(adata: Any) -> list[str]:
    return [str(name) for name in adata.var_names]


def _match_genes(wanted: list[str], present: list[str]) -> np.ndarray:
    """Return each wanted gene's position, or -1. Repeated names match only in equal lists."""
    import pandas as pd

    if wanted == present:
        return np.arange(len(wanted))
    ours, theirs = pd.Index(wanted), pd.Series(np.arange(len(present)), present)
    theirs = theirs[~theirs.index.duplicated(keep=False)]
    return np.where(ours.duplicated(keep=False), -1, theirs.reindex(ours, fill_value=-1).to_numpy())
