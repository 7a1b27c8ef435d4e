"""Reading a file of any supported format into a `Table`."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.io.table import Column, Table, list_names, number_names, unique_names
from gpucvi.io.text import read_text_table

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: Path,
    *,
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    as_text: Sequence[str] = (),
) -> Table:
    """Read a file by its extension; any that is unknown is taken for a text table.

    `part` names a sheet, an array or an embedding. The other options are `read_text_table`'s.
    """
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise ValueError(f"{path} {problem}. Give the path of a table or an array.")
    suffix = path.suffix.lower()
    if part is not None and suffix not in (*_WORKBOOKS, ".npz", ".h5ad"):
        raise ValueError(
            f"{path.name} has no sheets, arrays or embeddings to choose {part!r} from."
        )
    options: dict[str, Any] = {"header": header, "decimal": decimal, "as_text": as_text}
    if suffix in _WORKBOOKS:
        table = _read_workbook(path, part, options)
    elif suffix in _BINARY_READERS:
        table = _BINARY_READERS[suffix](path, part)
    else:
        compression = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(suffix)
        with _reading(path, "text", OSError):
            table = read_text_table(
                lambda: pa.input_stream(pa.memory_map(str(path)), compression), path.name, **options
            )
    if table.n_rows == 0:
        raise ValueError(f"{path.name} has no rows of data.")
    return table


@contextmanager
def _reading(path: Path, kind: str, errors: type[Exception] = Exception) -> Iterator[None]:
    """Name the file in a library's complaint; each library has exceptions of its own."""
    try:
        yield
    except errors as error:
        raise ValueError(f"{path.name} cannot be read as {kind}: {error}") from None


def _require(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"Reading {path.name} needs {module}. Install gpucvi with its {extra} extra: "
            f"pip install 'gpucvi[{extra}]'."
        ) from None


def _choose(path: Path, parts: Sequence[str], wanted: str | None, kind: str) -> str:
    if wanted is None and len(parts) == 1:
        return parts[0]
    if wanted is not None and wanted in parts:
        return wanted
    if not parts:
        raise ValueError(f"{path.name} has no {kind} with data.")
    problem = f"several {kind}s" if wanted is None else f"no {kind} {wanted!r}"
    raise ValueError(f"{path.name} has {problem}. Choose with --{kind} from {list_names(parts)}.")


def _read_workbook(path: Path, part: str | None, options: dict[str, Any]) -> Table:
    """Read a sheet as text, so that titles and headers are found in one way for both."""
    calamine = _require("python_calamine", "excel", path)
    with _reading(path, "a workbook"), calamine.CalamineWorkbook.from_path(path) as book:
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names}
    name = _choose(path, [name for name in sheets if sheets[name].height], part, "sheet")
    mark = options["decimal"] or "."

    def spell(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        return " ".join(str(cell).splitlines())  # one line a row, so that lines are row numbers

    text = io.StringIO()
    rows = sheets[name].to_python(skip_empty_area=False)
    margin = sheets[name].start[1]
    csv.writer(text).writerows(
        map(spell, row[margin:]) if any(cell != "" for cell in row) else () for row in rows
    )
    content = text.getvalue().encode()
    return read_text_table(lambda: pa.BufferReader(content), path.name, separator=",", **options)


def _read_parquet(path: Path, part: str | None) -> Table:
    from pyarrow import parquet

    with _reading(path, "Parquet"), parquet.ParquetFile(path) as file:
        arrow = file.read()
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    table = Table(path.name, {}, annotations=frozenset(n for n in index if isinstance(n, str)))
    for name, column in zip(unique_names(arrow.column_names), arrow.columns, strict=True):
        if (matrix := _stack_vectors(column)) is None:
            is_view = column.type == pa.string_view()  # which Arrow's text functions do not take
            table.columns[name] = column.cast(pa.large_string()) if is_view else column
        else:
            entries = {f"{name} {place}": entry for place, entry in enumerate(matrix.T, 1)}
            table.matrix = None if table.entries else matrix
            table.entries += tuple(entries)
            table.columns |= entries
    return table


def _stack_vectors(column: pa.ChunkedArray) -> np.ndarray | None:
    """Return a column of equally long vectors, such as embeddings, as a matrix."""
    entry = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_nested(column.type) and pa.types.is_floating(entry)):
        return None
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(lengths) != 1 or lengths == [0]:
        return None
    present = pc.list_flatten(column).to_numpy().reshape(-1, lengths[0])
    if not column.null_count:
        return present
    matrix = np.full((len(column), lengths[0]), np.nan, present.dtype)
    matrix[column.is_valid().to_numpy()] = present
    return matrix


def _read_npy(path: Path, part: str | None) -> Table:
    with _reading(path, "a NumPy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    return _view_array(np.asarray(array), path.name)


def _read_npz(path: Path, part: str | None) -> Table:
    """Read one array, with the vectors beside it as labels or names; or else vectors alone."""
    with _reading(path, "a NumPy archive"), path.open("rb") as file:
        archive = np.lib.npyio.NpzFile(file)
        arrays = {name: np.asarray(archive[name]) for name in archive}
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    shapes = {array.shape for array in arrays.values()}
    if part is None and len(arrays) > 1 and [len(shape) for shape in shapes] == [1]:
        return Table(path.name, {name: _as_column(array) for name, array in arrays.items()})
    name = _choose(path, matrices if part is None and matrices else list(arrays), part, "array")
    table = _view_array(arrays.pop(name), path.name)
    vectors = {key: array for key, array in arrays.items() if array.shape == (table.n_rows,)}
    return _annotate(table, {key: _as_column(array) for key, array in vectors.items()})


def _read_h5ad(path: Path, part: str | None) -> Table:
    """Read an embedding of `obsm`, or a dense X, with the columns of `obs` beside it."""
    h5py = _require("h5py", "anndata", path)
    with _reading(path, "AnnData"):
        file = h5py.File(path, "r")
    with file:
        stored = {**file.get("obsm", {}), "X": file.get("X")}
        dense = [name for name, item in stored.items() if isinstance(item, h5py.Dataset)]
        if stored.get(part) is not None and part not in dense:
            raise ValueError(
                f"{part!r} of {path.name} is sparse or a data frame. Store a dense array in obsm, "
                "such as X_pca."
            )
        name = _choose(path, dense, part, "embedding")
        with _reading(path, "AnnData"):
            matrix = stored[name][()]
            obs = {key: _read_obs(item) for key, item in file["obs"].items()}
    table = _view_array(matrix, path.name)
    return _annotate(table, {key: column for key, column in obs.items() if column is not None})


def _read_obs(item: Any) -> Column | None:
    if hasattr(item, "dtype"):
        return _as_column(item.asstr()[()] if item.dtype.kind in "OS" else item[()])
    if "codes" in item:
        codes = item["codes"][()]
        return pa.array(_read_obs(item["categories"])).take(pa.array(codes, mask=codes < 0))
    if "mask" in item:
        rows = np.arange(len(item["mask"]))
        return pa.array(_read_obs(item["values"])).take(pa.array(rows, mask=item["mask"][()]))
    return None


def _annotate(table: Table, columns: dict[str, Column]) -> Table:
    names = unique_names([*table.columns, *columns])[len(table.columns) :]
    table.columns |= dict(zip(names, columns.values(), strict=True))
    table.annotations = frozenset(names)
    return table


def _as_column(array: np.ndarray) -> Column:
    return (
        array if array.dtype.kind in "biuf" else pa.array(array.astype(str).tolist(), pa.string())
    )


def _view_array(array: np.ndarray, source: str) -> Table:
    """View a vector, a matrix or a record array as a table, without copying its numbers."""
    fields = array.dtype.names
    if fields and all(array[name].ndim == 1 for name in fields):
        return Table(source, {name: _as_column(array[name]) for name in fields})
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS":
        raise ValueError(
            f"{source} holds {array.dtype} values in the shape {array.shape}. "
            "Save real numbers in the shape (rows, columns)."
        )
    matrix = array[:, None] if array.ndim == 1 else array
    columns = dict(zip(number_names(matrix.shape[1]), map(_as_column, matrix.T), strict=True))
    numeric = array.dtype.kind in "biuf"
    return Table(source, columns, entries=tuple(columns), matrix=matrix if numeric else None)


_BINARY_READERS: dict[str, Callable[[Path, str | None], Table]] = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".h5ad": _read_h5ad,
}
