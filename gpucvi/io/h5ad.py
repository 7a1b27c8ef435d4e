"""Reading one matrix of an AnnData file, and the annotations of its rows, with anndata."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpucvi._runtime.errors import TooLargeError
from gpucvi.io.arrays import annotate, expanded_size, view_array, view_sparse
from gpucvi.io.limits import CELL_BYTES, MOST_COLUMNS, check_columns, check_expansion
from gpucvi.io.table import (
    Column,
    OptionNeededError,
    Table,
    choose_part,
    list_names,
    reading,
    require,
)

# Such as X_pca, PCA and X_pca_harmony, but no picture or positions made from them.
_PRINCIPAL = re.compile(r"(x_)?pca(?![a-z]|.*(umap|tsne|spatial)).*", re.IGNORECASE)
_REDUCE = (
    "Add principal components with scanpy.pp.pca(adata), write the file again, and leave out "
    "--embedding."
)
_LEAVE_OUT = "Write a copy with fewer rows, or without the annotations that you do not need."


def read_h5ad(path: Path, part: str | None) -> Table:
    """Read `part` of obsm, or X, with the columns of obs beside it.

    By default that is the principal components, or else X. Other embeddings, such as a UMAP or
    the positions on a slide, do not keep the distances of the data, and must be asked for.
    """
    anndata = require("anndata", "anndata", path)
    import h5py

    with reading(path, "AnnData"):
        file = h5py.File(path, "r")
    with file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts, which are read all the same
        with reading(path, "AnnData"):
            obs, stored = _read_annotations(anndata, path, file)
            stored |= {"X": file["X"]} if "X" in file and _has_values(file["X"]) else {}
        name = choose_part(path, list(stored), part or _default_part(path, stored), "embedding")
        with reading(path, "AnnData"):
            matrix = _read_matrix(anndata, path, name, stored[name])
            genes = _read_genes(anndata, file, name)
    table = (view_array if isinstance(matrix, np.ndarray) else view_sparse)(matrix, path.name)
    if len(obs) != table.n_rows:
        raise ValueError(f"{path.name} is damaged: {name!r} and obs differ in their rows.")
    table.part = name
    values = {"X": table.matrix} if name == "X" else {"obsm": {name: table.matrix}}
    with warnings.catch_warnings(), reading(path, "AnnData"):
        warnings.simplefilter("ignore")  # about names that repeat
        table.cells = anndata.AnnData(obs=obs[[]], **values, **genes)
    if part is None and (others := [other for other in stored if other != name]):
        table.notes.append(f"Read {name!r}; --embedding can choose {list_names(others)} instead.")
    columns = {obs.index.name or "_index": obs.index, **dict(obs.items())}
    annotate(table, {key: _as_column(values) for key, values in columns.items()})
    table.row_names = list(table.columns)[-len(columns)]
    return table


def _read_annotations(anndata: Any, path: Path, file: Any) -> tuple[Any, dict[str, Any]]:
    """Return obs, and the entries of obsm, which are left on disk where the layout allows."""
    if isinstance(file["obs"], Mapping):
        check_columns(len(file["obs"]), f"obs of {path.name}")
        check_expansion(path, _stored_size(file["obs"]), _LEAVE_OUT, f"obs of {path.name}")
        return anndata.io.read_elem(file["obs"]), dict(file.get("obsm", {}))
    # Before anndata 0.7, the categories of obs lay in uns, and only the whole reader joins them.
    read_too = [file[key] for key in file if key not in ("X", "raw.X")]
    check_expansion(path, sum(map(_stored_size, read_too)), _LEAVE_OUT)
    data = anndata.read_h5ad(path, backed="r")
    data.file.close()
    return data.obs, dict(data.obsm)


def _read_genes(anndata: Any, file: Any, name: str) -> dict[str, Any]:
    """Return what new cells are matched by: the genes of X, or the record of the PCA."""
    if name != "X":
        for key in "uns/pca/variance", "varm/PCs":
            if isinstance(file.get(key.partition("/")[0]), Mapping) and key in file:
                return {"uns": {"pca": {"variance": file[key][()]}}}
    if name != "X" or "var" not in file:
        return {}
    var = anndata.io.read_elem(file["var"])
    if isinstance(var, np.ndarray):  # before anndata 0.7, records that start with the name
        var = {"var_names": var[var.dtype.names[0]].astype(str)}
    return {"var": var}


def _has_values(element: Any) -> bool:
    return element.attrs.get("encoding-type") != "null"


def _default_part(path: Path, stored: Mapping[str, Any]) -> str | None:
    if principal := sorted(filter(_PRINCIPAL.fullmatch, stored)):
        return min(principal, key=len)
    if stored and "X" not in stored:
        raise OptionNeededError(
            f"{path.name} has neither X nor principal components.",
            f"To cluster something else, choose with --embedding from {list_names(stored)}.",
        )
    return "X" if stored else None


def _read_matrix(anndata: Any, path: Path, name: str, element: Any) -> Any:
    """Read a dense or sparse matrix or a data frame, if it is within the limits."""
    if isinstance(element, np.ndarray):
        return element
    what = f"{name!r} of {path.name}"
    sparse = isinstance(element, Mapping) and "indptr" in element
    size = _stored_size(element)
    if sparse:
        size += CELL_BYTES * int(sum(anndata.io.sparse_dataset(element).shape))
    elif hasattr(element, "shape"):
        size = max(size, expanded_size(element.shape, element.dtype))
        if max(element.shape[1:], default=1) > MOST_COLUMNS:
            raise TooLargeError(
                f"{what} has more columns than the limit of {MOST_COLUMNS:,}. {_REDUCE}"
            )
    check_expansion(path, size, _REDUCE, what)
    values = anndata.io.read_elem(element)
    if sparse:
        return values
    if hasattr(values, "columns"):
        return values.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan)
    return np.asarray(values)


def _stored_size(element: Any) -> int:
    """Return the bytes of all the arrays in an element, without reading them."""
    if isinstance(element, Mapping):
        return sum(map(_stored_size, element.values()))
    return (element.size or 0) * element.dtype.itemsize


def _as_column(values: Any) -> Column:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return values.to_numpy()
    column = pa.array(values, from_pandas=True)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
