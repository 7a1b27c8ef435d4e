"""Marker genes, the UMAP and the loadings of an .h5ad file, of which one matrix was clustered."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi.data.preprocessing.cells import Loadings, fit_cells
from gpucvi.explain.gathering import UMAP, UMAP_AXES, measure_genes, read_umap
from gpucvi.io.limits import check_expansion
from gpucvi.io.table import reading, require
from gpucvi.selection.result import Selection

_RAW_FIRST = "raw/", "raw.", ""  # the second is from before anndata 0.7
_FIRST_CELLS = 256


def add_markers(best: Selection, path: Path) -> Selection:
    """Give a selection what it would have taken from the whole AnnData object.

    Only the expression of the sampled cells is read. The clustering does not depend on these
    parts of the file, so one that cannot be read costs a note and not the result.
    """
    anndata, excerpt = require("anndata", "anndata", path), best.excerpt
    import h5py

    levels = [best.labels, *(each.labels for each in best.alternatives)]
    levels = [labels[excerpt.rows] for labels in levels]
    try:
        with reading(path, "AnnData"), h5py.File(path, "r") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old layouts, which are read all the same
            plane = read_umap(_read_obsm(file, len(best.labels)), np.arange(len(best.labels)))
            if plane is not None:
                excerpt = replace(excerpt, plane=plane, axes=UMAP_AXES, near=None)
            if (found := _open_expression(anndata, path, file, _RAW_FIRST)) is not None:
                measurements = measure_genes(*found, excerpt.rows, levels, excerpt.seed)
                excerpt = replace(excerpt, measurements=measurements)
            if (cells := best.encoder.cells) and cells.key == "X_pca":
                cells = replace(cells, loadings=_read_loadings(anndata, path, file))
                best = replace(best, encoder=replace(best.encoder, cells=cells))
    except ValueError as error:
        best = replace(best, notes=[*best.notes, f"The genes describe no cluster. {error}"])
    return replace(best, sampled=excerpt)


def _read_loadings(anndata: Any, path: Path, file: Any) -> Loadings | None:
    """Return the map from the genes to X_pca, which the first cells are enough to check."""
    if not isinstance(file.get("varm"), Mapping) or "PCs" not in file["varm"]:
        return None
    if (found := _open_expression(anndata, path, file, [""])) is None:
        return None
    first = anndata.AnnData(found[0][:_FIRST_CELLS], var={"var_names": found[1]})
    first.obsm["X_pca"] = file["obsm/X_pca"][:_FIRST_CELLS]
    first.varm["PCs"] = file["varm/PCs"][()]
    return fit_cells(first, ["X_pca"], 0)[0].loadings


def _read_obsm(file: Any, n_cells: int) -> dict[str, np.ndarray]:
    """Return the UMAP as the only entry of obsm, which was one array before anndata 0.7."""
    obsm = file.get("obsm", {})
    if isinstance(obsm, Mapping):
        fits = getattr(obsm.get(UMAP), "shape", None) == (n_cells, 2)
    else:
        fits = UMAP in (obsm.dtype.names or ())
    return {UMAP: obsm[UMAP][()]} if fits else {}


def _open_expression(
    anndata: Any, path: Path, file: Any, prefixes: Sequence[str]
) -> tuple[Any, Any] | None:
    """Return the first X under the `prefixes`, left on disk, and the names of its genes."""
    for prefix in prefixes:
        if f"{prefix}X" not in file or f"{prefix}var" not in file:
            continue
        matrix = file[f"{prefix}X"]
        if isinstance(matrix, Mapping):
            parts, matrix = list(matrix.values()), anndata.io.sparse_dataset(matrix)
        elif len(matrix.shape or ()) == 2:
            parts = [matrix]
        else:
            continue
        size = sum(part.size * part.dtype.itemsize for part in parts)
        check_expansion(path, size, "Select in Python to have marker genes.", f"X of {path.name}")
        var = anndata.io.read_elem(file[f"{prefix}var"])
        names = var[var.dtype.names[0]].astype(str) if isinstance(var, np.ndarray) else var.index
        return matrix, names
    return None
