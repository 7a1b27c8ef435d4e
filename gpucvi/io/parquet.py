"""Parquet files, and folders of them such as Spark and `to_parquet(partition_cols=...)` write."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.io import limits
from gpucvi.io.table import Table, reading, unique_names

_SAMPLE_ROWS = 256
_BATCH = 1 << 21  # entries of vectors
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()


def read_parquet(path: Path, part: str | None) -> Table:
    """Read a file, or a folder's files in the order in which pandas reads them."""
    from pyarrow import parquet

    with reading(path, "Parquet"):
        dataset = parquet.ParquetDataset(path) if path.is_dir() else None
        size = sum(map(_measure, map(Path, dataset.files) if dataset else [path]))
        limits.check_expansion(path, size, "Save fewer rows or columns.")
        with _open(path) if dataset is None else nullcontext(dataset) as file:
            arrow = _read_file(file) if dataset is None else file.read()
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    table = Table(path.name, {}, annotations=frozenset(n for n in index if isinstance(n, str)))
    for name, column in zip(unique_names(arrow.column_names), arrow.columns, strict=True):
        if hasattr(column.type, "value_type") and pa.types.is_nested(column.type):
            limits.check_columns(pc.max(pc.list_value_length(column)).as_py() or 0, path.name)
        is_view = column.type == pa.string_view()  # which Arrow's text functions do not take
        table.columns[name] = column.cast(pa.large_string()) if is_view else column
    return table


def _read_file(file: Any) -> pa.Table:
    """Read a file, and one with vectors in batches: decoding takes 12 bytes or more an entry."""
    n_rows, n_values = file.metadata.num_rows, max(_count_values(file), default=0)
    if n_values <= max(n_rows, _BATCH):
        return file.read()
    batches = file.iter_batches(max(_BATCH * n_rows // n_values, 1))
    return pa.Table.from_batches(batches, file.schema_arrow)


def _count_values(file: Any) -> list[int]:
    """Return the number of values in each column; a vector counts as its entries."""
    metadata = file.metadata
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    return [
        sum(group.column(place).num_values for group in groups)
        if column.max_repetition_level
        else metadata.num_rows
        for place, column in enumerate(file.schema)
    ]


def _measure(path: Path) -> float:
    """Refuse a file of too many columns, and return the bytes that it would expand to."""
    with _open(path) as file:
        limits.check_columns(file.metadata.num_columns, path.name)
        return _estimate_size(file)


def _open(path: Path) -> Any:
    """Open a file, unless its description alone shows that it has too many columns."""
    from pyarrow import parquet

    try:  # a column of vectors takes three entries of the schema
        return parquet.ParquetFile(path, thrift_container_size_limit=3 * limits.MOST_COLUMNS + 1)
    except OSError as error:
        if "size limit" in str(error):
            raise limits.too_many_columns(path.name) from None
        raise


def _estimate_size(file: Any) -> float:
    """Estimate the bytes of the decoded columns.

    A file's own sizes count a repeated value once, so the values are counted, and the length of
    text is taken from the first rows.
    """
    metadata, size = file.metadata, 0.0
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    for column, n_values in zip(file.schema, _count_values(file), strict=True):
        width = 4 if column.physical_type == "FLOAT" else max(column.length, limits.CELL_BYTES)
        kind = json.loads(column.logical_type.to_json()) if column.max_repetition_level else {}
        if kind.get("bitWidth") == 8 or kind.get("Type") == "Float16":
            width = 2 * max(column.length, 1)  # such vectors are copied once, but not widened
        size += n_values * width
    texts = [field.name for field in file.schema_arrow if field.type in _TEXT_TYPES]
    if texts and metadata.num_rows:
        for cells in next(file.iter_batches(_SAMPLE_ROWS, columns=texts)).columns:
            lengths = pc.binary_length(cells.cast(pa.large_binary())).fill_null(0)
            size += metadata.num_rows * float(np.median(lengths))
    return max(size, sum(group.total_byte_size for group in groups))
