"""Reading a file of any supported format into a `Table`."""

import csv
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.io import compression, limits
from gpucvi.io.arrays import read_npy, read_npz
from gpucvi.io.h5ad import read_h5ad
from gpucvi.io.table import Table, choose_part, reading, require, unique_names
from gpucvi.io.text import read_text_table

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHEET_CELL_BYTES = 100  # in the reader, then as a Python object, then as text
_SAMPLE_ROWS = 256
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()
_SAVE_LESS = "Save fewer rows or columns."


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
        table.decimal, table.grouped = decimal or ".", bool(decimal)  # for numbers stored as text
    else:
        table = _read_text(path, options)
    if table.n_rows == 0:
        raise ValueError(f"{path.name} has no rows of data.")
    return table


def _read_text(path: Path, options: dict[str, Any]) -> Table:
    with reading(path, "text", compression.ERRORS):
        if (packed := compression.packed_suffix(path)) in (*_WORKBOOKS, *_BINARY_READERS, ".tar"):
            raise ValueError(f"{path.name} holds a {packed} file. Unpack it, and give the table.")
        readers = partial(compression.open_bytes, path), partial(compression.read_bytes, path)
        return read_text_table(*readers, path.name, **options)


def _read_workbook(path: Path, part: str | None, options: dict[str, Any]) -> Table:
    """Read a sheet as text, so that titles and headers are found in one way for both."""
    calamine = require("python_calamine", "excel", path)
    advice = "Save the table alone, as CSV."
    with reading(path, "a workbook"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            limits.check_expansion(path, size, advice)
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = [part] if part and part in book.sheet_names else book.sheet_names
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in names}
    name = choose_part(path, [name for name in sheets if sheets[name].height], part, "sheet")
    n_rows, n_columns = (last + 1 for last in sheets[name].end)
    limits.check_expansion(path, _SHEET_CELL_BYTES * n_rows * n_columns, advice)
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
    readers = lambda: nullcontext(io.BytesIO(content)), lambda _: pa.py_buffer(content)
    table = read_text_table(*readers, path.name, separator=",", **options)
    table.part = name
    return table


def _read_parquet(path: Path, part: str | None) -> Table:
    with reading(path, "Parquet"), _open_parquet(path) as file:
        limits.check_columns(file.metadata.num_columns, path.name)
        limits.check_expansion(path, _parquet_size(file), _SAVE_LESS)
        arrow = file.read()
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    table = Table(path.name, {}, annotations=frozenset(n for n in index if isinstance(n, str)))
    for name, column in zip(unique_names(arrow.column_names), arrow.columns, strict=True):
        if (matrix := _stack_vectors(column)) is None:
            is_view = column.type == pa.string_view()  # which Arrow's text functions do not take
            table.columns[name] = column.cast(pa.large_string()) if is_view else column
        else:
            limits.check_columns(len(table.columns) + matrix.shape[1], path.name)
            entries = {f"{name} {place}": entry for place, entry in enumerate(matrix.T, 1)}
            table.matrix = None if table.entries else matrix
            table.entries += tuple(entries)
            table.columns.update(entries)
    return table


def _open_parquet(path: Path) -> Any:
    """Open a file, unless its description alone shows that it has too many columns."""
    from pyarrow import parquet

    try:  # a column of vectors takes three entries of the schema
        return parquet.ParquetFile(path, thrift_container_size_limit=3 * limits.MOST_COLUMNS + 1)
    except OSError as error:
        if "size limit" in str(error):
            raise limits.too_many_columns(path.name) from None
        raise


def _parquet_size(file: Any) -> float:
    """Estimate the bytes of the decoded columns.

    A file's own sizes count a repeated value once, so the values are counted, and the length of
    text is taken from the first rows.
    """
    metadata, size = file.metadata, 0.0
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    for place, column in enumerate(file.schema):
        n_values = metadata.num_rows
        if column.max_repetition_level:
            n_values = sum(group.column(place).num_values for group in groups)
        width = 4 if column.physical_type == "FLOAT" else max(column.length, limits.CELL_BYTES)
        size += n_values * width
    texts = [field.name for field in file.schema_arrow if field.type in _TEXT_TYPES]
    if texts and metadata.num_rows:
        for cells in next(file.iter_batches(_SAMPLE_ROWS, columns=texts)).columns:
            lengths = pc.binary_length(cells.cast(pa.large_binary())).fill_null(0)
            size += metadata.num_rows * float(np.median(lengths))
    return max(size, sum(group.total_byte_size for group in groups))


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


_BINARY_READERS: dict[str, Callable[[Path, str | None], Table]] = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5ad": read_h5ad,
}
