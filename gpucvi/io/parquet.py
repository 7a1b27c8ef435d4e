"""Parquet files, and folders of them such as Spark and `to_parquet(partition_cols=...)` write."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.io import limits
from gpucvi.io.table import Table, reading, unique_names

_SAMPLE_ROWS = 256
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()


def read_parquet(path: Path, part: str | None) -> Table:
    """Read a file, or a folder's files in the order in which pandas reads them."""
    from pyarrow import parquet

    with reading(path, "Parquet"):
        dataset = parquet.ParquetDataset(path) if path.is_dir() else None
        size = sum(map(_measure, map(Path, dataset.files) if dataset else [path]))
        limits.check_expansion(path, size, "Save fewer rows or columns.")
        with _open(path) if dataset is None else nullcontext(dataset) as file:
            arrow = file.read()
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    table = Table(path.name, {}, annotations=frozenset(n for n in index if isinstance(n, str)))
    for name, column in zip(unique_names(arrow.column_names), arrow.columns, strict=True):
        if hasattr(column.type, "value_type") and pa.types.is_nested(column.type):
            limits.check_columns(pc.max(pc.list_value_length(column)).as_py() or 0, path.name)
        is_view = column.type == pa.string_view()  # which Arrow's text functions do not take
        table.columns[name] = column.cast(pa.large_string()) if is_view else column
    return table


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
