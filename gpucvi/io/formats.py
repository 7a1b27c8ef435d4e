"""Reading a file of any supported format into a `Table`."""

import csv
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpucvi.io import compression, limits
from gpucvi.io.arrays import read_mtx, read_npy, read_npz
from gpucvi.io.h5ad import read_h5ad
from gpucvi.io.parquet import read_parquet
from gpucvi.io.table import Table, choose_part, reading, require
from gpucvi.io.text import read_text_table

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = ".parquet", ".pq"
_SHEET_CELL_BYTES = 100  # in the reader, then as a Python object, then as text


def read_table(
    path: Path,
    *,
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    as_text: Sequence[str] = (),
) -> Table:
    """Read a file by its extension; any that is unknown is taken for a text table.

    `part` names a sheet, an array or an embedding. The other options are `read_text_table`'s.
    """
    suffix = _find_format(path)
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
        table = _read_text(path, options | {"encoding": encoding})
    table.files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    if table.n_rows == 0:
        raise ValueError(f"{path.name} has no rows of data.")
    return table


def _find_format(path: Path) -> str:
    """Return the extension that chooses the reader."""
    if path.is_file():
        return ".mtx" if path.name.endswith((".mtx.gz", ".mtx.bz2")) else path.suffix.lower()
    if path.is_dir() and (path.suffix.lower() in _PARQUET or any(path.rglob("*.parquet"))):
        return ".parquet"
    problem = "is neither a file nor a folder of Parquet" if path.exists() else "does not exist"
    raise ValueError(f"{path} {problem}. Give the path of a table or an array.")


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


_BINARY_READERS: dict[str, Callable[[Path, str | None], Table]] = {
    **dict.fromkeys(_PARQUET, read_parquet),
    ".mtx": read_mtx,
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5ad": read_h5ad,
}
