"""Dataframes and series of pandas, Polars, Arrow and cuDF, all read one way through narwhals.

This is the only module that tells those libraries apart. Arrays and lists pass through it
without importing narwhals.
"""

import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import get_backend, on_device

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_WRITTEN_VECTOR = re.compile(rf"\s*\[\s*{_NUMBER}([,\s]+({_NUMBER}|nan|\.\.\.))+\s*\]\s*", re.I)


class Frame(NamedTuple):
    """A user's dataframe. Its names may repeat; those of the narwhals `table` do not."""

    names: list[Any]
    table: Any


def read_frame(data: Any) -> Frame | None:
    """Return a dataframe of any library as a `Frame`, and None for anything else."""
    if not hasattr(type(data), "columns"):
        return None
    import narwhals.stable.v2 as nw

    if _is_arrow(data):
        data = _arrow_table(data)
    try:
        table, names = nw.from_native(data, pass_through=True), None
    except nw.exceptions.DuplicateError:
        names = list(data.column_names if _is_arrow(data) else data.columns)
        table = nw.from_native(_rename(data, [str(number) for number in range(len(names))]))
    if isinstance(table, nw.LazyFrame):
        raise TypeError(
            f"This {type(data).__name__} is lazy, and gpucvi needs its rows in memory. Collect it "
            "first, as with .collect() in Polars or .compute() in Dask."
        )
    return Frame(names or table.columns, table) if isinstance(table, nw.DataFrame) else None


def read_series(data: Any) -> Any:
    """Return a series, or the only column of a dataframe, as a narwhals series; else None."""
    if (frame := read_frame(data)) is not None:
        return next(frame.table.iter_columns()) if len(frame.names) == 1 else None
    if not (hasattr(type(data), "to_frame") or _is_arrow(data)):
        return None
    import narwhals.stable.v2 as nw

    if _is_arrow(data) and not hasattr(data, "chunks"):
        import pyarrow as pa

        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data
    series = nw.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def column_names(data: Any) -> list[str] | None:
    """Return the names of a dataframe's columns as text, and None for anything else."""
    frame = read_frame(data)
    return None if frame is None else [str(name) for name in frame.names]


def text_columns(data: Any) -> list[str] | None:
    """Return a dataframe's column names if all are strings, the only kind that pipelines go by."""
    frame = read_frame(data)
    named = frame is not None and frame.names and all(isinstance(n, str) for n in frame.names)
    return frame.names if frame and named else None


def only_columns(data: Any) -> Any:
    """Return a dataframe's columns as an empty pandas frame, which any scikit-learn can read.

    Anything else comes back as it is.
    """
    if (frame := read_frame(data)) is None:
        return data
    import pandas as pd

    return pd.DataFrame(np.empty((0, len(frame.names))), columns=frame.names)


def match_columns(X: Any, columns: list[str] | None) -> Any:
    """Take a dataframe's columns by name. Without names on both sides, X stays as it is."""
    if columns is None or (names := column_names(X)) is None or names == columns:
        return X
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    if missing := [name for name in columns if len(places.get(name, ())) != 1]:
        raise ValueError(f"X must have exactly one column of each name in {missing}.")
    if len(set(columns)) < len(columns):
        raise ValueError(f"Names repeat among the columns, so X must have these: {columns}.")
    return take_columns(X, [places[name][0] for name in columns])


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Return some rows, by position, of a dataframe or an array, in the same form."""
    frame = read_frame(data)
    return data[rows] if frame is None else _to_native(frame.table[rows], frame.names)


def take_columns(data: Any, columns: Sequence[int] | np.ndarray) -> Any:
    """Return some columns, by position, of a dataframe or an array, in the same form."""
    if (frame := read_frame(data)) is None:
        return data[:, columns]
    places = [int(place) for place in columns]
    return _to_native(frame.table[:, places], [frame.names[place] for place in places])


def on_host(values: Any, rows: np.ndarray | None = None) -> Any:
    """Return all or some rows of an array, as NumPy."""
    if on_device(values):
        arrays = get_backend("cuda").arrays
        values = arrays.asarray(values)
        return arrays.to_host(values if rows is None else values[arrays.asarray(rows)])
    if not np.ma.isMaskedArray(values):
        values = get_backend("cpu").arrays.asarray(values)
    return values if rows is None else values[rows]


def to_host(data: Any, rows: np.ndarray | None = None) -> Any:
    """Return all or some rows in host memory: a dataframe as a dataframe, the rest as NumPy."""
    if read_frame(data) is None:
        return on_host(data, rows)
    part = data if rows is None else take_rows(data, rows)
    return part.to_pandas() if on_device(part) else part


def frame_numbers(frame: Frame, name: str) -> Any:
    """Return a dataframe's values with NaN for gaps; a cuDF frame of numbers stays on the GPU.

    They are float32 if no column is anything wider, and otherwise compute as float64.
    """
    import narwhals.stable.v2 as nw

    table, types = frame.table, frame.table.schema.dtypes()
    numeric = all(kind.is_numeric() or kind == nw.Boolean for kind in types)
    kinds = set(map(str, types))
    dtype = np.float32 if kinds <= {"Float16", "Float32"} else np.float64
    native = table.to_native()
    if on_device(native):
        if numeric:
            return native if kinds in ({"Float32"}, {"Float64"}) else native.astype(dtype)
        return frame_numbers(frame._replace(table=nw.from_native(native.to_pandas())), name)
    if numeric and len(kinds) == 1 and (values := table.to_numpy()).dtype.kind in "biuf":
        return values
    if numeric and table.implementation.is_pandas():  # which is slow to take column by column
        return native.to_numpy(dtype, na_value=np.nan)
    values = np.empty(table.shape, dtype, order="F")
    for place, column in enumerate(table.iter_columns()):
        values[:, place] = _column_numbers(column, frame.names[place], name)
    return values


def column_labels(series: Any) -> Any:
    """Return a narwhals series as an array, or as a pandas or cuDF column that needs encoding.

    Integers with gaps are a masked array, since floats would round the large ones.
    """
    native, kind = series.to_native(), series.dtype
    plain = kind.is_integer() or kind.is_float() or str(kind) == "Boolean"
    if isinstance(getattr(native, "dtype", None), np.dtype) and not on_device(native):
        return native.to_numpy() if plain else native  # pandas, which needs no search for gaps
    if not series.null_count():
        if on_device(native):
            return native.to_cupy() if plain else native
        return series.to_numpy() if plain else _to_pandas(series)
    if kind.is_integer():
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    return _to_pandas(series)


def as_table(data: Any) -> Any:
    """Return a series of vectors as a dataframe of one column, and anything else as it is."""
    series = read_series(data) if read_frame(data) is None else None
    if series is None or column_kind(series) != "vector":
        return data
    return series.alias(str(series.name or "vector")).to_frame().to_native()


def column_kind(series: Any) -> str:
    """Say what a narwhals series holds.

    That is "number", "category" (booleans too), "text", "vector" (lists of numbers, also written
    out as text), "nested" (other lists and records), "time" or "empty".
    """
    import narwhals.stable.v2 as nw

    kind = series.dtype
    if kind.is_numeric():
        return "number"
    if kind.is_temporal():
        return "time"
    if kind in (nw.Boolean, nw.Categorical, nw.Enum):
        return "category"
    if kind in (nw.List, nw.Array):
        while kind in (nw.List, nw.Array):
            kind = kind.inner
        # Some versions of narwhals do not know half precision.
        return "vector" if kind.is_numeric() or kind in (nw.Boolean, nw.Unknown) else "nested"
    cells = _first_cells(series.head(1000)) or _first_cells(series)
    if not cells:
        return "empty"
    if isinstance(cells[0], str):
        return "vector" if _WRITTEN_VECTOR.fullmatch(cells[0]) else "text"
    if isinstance(cells[0], numbers.Complex) and not isinstance(cells[0], numbers.Real):
        return "number"  # which is refused when it is read
    if _is_list(cells[0]):
        return "vector" if np.asarray(cells[0][0]).dtype.kind in "biuf" else "nested"
    return "nested" if isinstance(cells[0], dict | set | bytes) else "text"


def _first_cells(series: Any) -> list[Any]:
    """Return the first few cells that are neither gaps nor empty."""
    present = series.drop_nulls()
    for part in present.head(1), present:
        native = part.to_native()
        cells = native.to_pylist() if _is_arrow(native) else _to_pandas(part).tolist()
        cells = [
            cell for cell in cells if (len(cell) if _is_list(cell) else cell not in ("", "[]"))
        ]
        if cells:
            break
    return cells[:1]


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def column_levels(series: Any) -> tuple[np.ndarray, list[str], bool]:
    """Return a narwhals series as codes, with -1 for gaps; their levels; and if these are ordered.

    Levels are trimmed text, in which 1 and 1.0 are one, and so are true and "TRUE".
    """
    import narwhals.stable.v2 as nw
    import pandas as pd

    if series.implementation.is_pandas_like():
        column = _to_pandas(series)
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, found = column.cat.codes.to_numpy(), column.cat.categories.tolist()
            ordered = bool(column.cat.ordered)
        else:
            codes, distinct = pd.factorize(column)
            found, ordered = distinct.tolist(), False
    else:
        import pyarrow as pa

        array = _to_arrow(series)
        array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
        codes, found = array.indices.cast(pa.int64()).fill_null(-1).to_numpy(), array.dictionary
        found, ordered = found.to_pylist(), array.type.ordered or series.dtype == nw.Enum
    levels: dict[str, int] = {}
    places = [levels.setdefault(text, len(levels)) if text else -1 for text in map(_spell, found)]
    return np.array([*places, -1], np.int32)[codes], list(levels), ordered


def _spell(level: Any) -> str:
    if isinstance(level, float | np.floating):
        return "" if np.isnan(level) else str(int(level) if float(level).is_integer() else level)
    text = "" if level is None else str(level).strip()
    return text.title() if text.lower() in ("true", "false") else text


def vector_lengths(series: Any) -> np.ndarray:
    """Return the number of entries in each cell of a column of vectors; 0 for a gap."""
    if (cells := _object_cells(series)) is not None:
        sizes = (np.size(c) if hasattr(c, "ndim") else len(c) if c else 0 for c in cells)
        return np.fromiter(sizes, np.int64, len(cells))
    return _flatten(series)[1]


def is_narrow(dtype: np.dtype) -> bool:
    """Tell whether a type is int8, uint8 or float16, in which embeddings are often stored."""
    return dtype in (np.int8, np.uint8, np.float16)


def column_vectors(series: Any, heading: Any, width: int) -> np.ndarray:
    """Return a column of vectors as a matrix, with a row of NaN where one is missing or empty.

    int8, uint8 and float16 stay if no vector is missing. Other entries of up to 16 bits become
    float32.
    """
    if len(series) and column_kind(series) not in ("vector", "empty"):
        raise ValueError(f"Column {heading!r} must hold vectors of {width} numbers.")
    try:
        if (cells := _object_cells(series)) is None:
            entries, lengths = _flatten(series)
            flat = _parse_entries(entries)
        else:
            parts = [np.ravel(cell) for cell in cells]
            lengths = np.array([len(part) for part in parts], np.int64)
            flat = np.concatenate([part for part in parts if len(part)] or [np.empty(0)])
        single = flat.dtype == np.float32 or flat.dtype.itemsize <= 2
        if not (is_narrow(flat.dtype) and lengths.all()):
            flat = flat.astype(np.float32 if single else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The vectors of column {heading!r} hold something that is not a number ({error}). "
            "If they were shortened with '...' when they were saved, save them again in full."
        ) from None
    if (wrong := (lengths > 0) & (lengths != width)).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"The vector in {name_cell(row, 0, [heading])} has {lengths[row]} entries, but the "
            f"others have {width}. Correct it, or make it a gap."
        )
    if lengths.all():
        return flat.reshape(-1, width)
    matrix = np.full((len(lengths), width), np.nan, flat.dtype)
    matrix[lengths > 0] = flat.reshape(-1, width)
    return matrix


def _object_cells(series: Any) -> list[Any] | None:
    """Return the cells of a column of Python lists or arrays, with () for gaps; else None."""
    native = series.to_native()
    if str(series.dtype) != "Object" and not (
        series.implementation.is_pandas() and native.dtype == object
    ):
        return None
    if (first := _first_cells(series.head(1000))) and isinstance(first[0], str):
        return None
    return [cell if _is_list(cell) else () for cell in native.to_list()]


def _flatten(series: Any) -> tuple[Any, np.ndarray]:
    """Return the entries of Arrow lists, tensors or written vectors, and each row's number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = _to_arrow(series)
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if pa.types.is_null(array.type) or array.null_count == len(array):
        return pa.array([], pa.float32()), np.zeros(len(array), np.int64)
    if not pa.types.is_nested(array.type):
        text = pc.utf8_trim(pc.replace_substring(array.cast(pa.large_string()), ",", " "), "[] \n")
        array = pc.utf8_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
    ends = np.arange(len(array) + 1)
    while pa.types.is_nested(array.type):
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        array, ends = array.flatten(), np.r_[0, sizes.cumsum(dtype=np.int64)][ends]
    return array, np.diff(ends)


def _parse_entries(entries: Any) -> np.ndarray:
    import pyarrow as pa

    if pa.types.is_large_string(entries.type) or pa.types.is_decimal(entries.type):
        entries = entries.cast(pa.float64())
    return entries.to_numpy(zero_copy_only=False)


def _to_arrow(series: Any) -> Any:
    """Return a narwhals series as one Arrow array, in a type that Arrow can compute with."""
    import pyarrow as pa

    native = series.to_native()
    array = native if _is_arrow(native) else series.to_arrow()
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array


def _column_numbers(column: Any, heading: Any, name: str) -> np.ndarray:
    """Convert one column, naming the first cell that is not a number."""
    import pandas as pd

    if column.dtype.is_temporal() or column.dtype.is_nested():
        kind = "dates or times" if column.dtype.is_temporal() else "lists or records"
        raise ValueError(
            f"{name} holds {kind} in column {heading!r}, which are not numbers. "
            "Leave that column out, or turn it into columns of numbers."
        )
    plain = column.dtype.is_integer() or column.dtype.is_float()
    values = np.asarray(column.to_numpy() if plain else _to_pandas(column))
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind != "O":
        raise ValueError(
            f"{name} must hold real numbers, not {values.dtype} in column {heading!r}."
        )
    return parse_numbers(np.where(pd.isna(values), np.nan, values)[:, None], [heading], name)[:, 0]


def parse_numbers(cells: np.ndarray, columns: list[Any] | None, name: str) -> np.ndarray:
    """Convert a matrix of text or objects to float64, naming the first cell that is no number."""
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError):
        for (row, column), value in np.ndenumerate(cells):
            try:
                float(value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name} holds {str(value)!r} in {name_cell(row, column, columns)}, which is "
                    "not a number. Leave that column or row out."
                ) from None
        raise


def name_cell(row: int, column: int, columns: list[Any] | None) -> str:
    """Name a cell for a message, by its column's name if there is one."""
    return f"row {row}, column {column if columns is None else columns[column]!r}"


def _to_pandas(series: Any) -> Any:
    """Let the library convert its series: through narwhals, Arrow's categories lose their gaps."""
    native = series.to_native()
    return native.to_pandas() if hasattr(type(native), "to_pandas") else series.to_pandas()


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")


def _arrow_table(data: Any) -> Any:
    """Return a table or a record batch as a table, less the columns that hold a pandas index."""
    import pyarrow as pa

    table = pa.Table.from_batches([data]) if isinstance(data, pa.RecordBatch) else data
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([name for name in index if name in table.column_names])


def _rename(data: Any, names: list[Any]) -> Any:
    """Rename the columns of pandas or Arrow, the two in which names may repeat."""
    return data.rename_columns(names) if _is_arrow(data) else data.set_axis(names, axis=1)


def _to_native(table: Any, names: list[Any]) -> Any:
    return table.to_native() if table.columns == names else _rename(table.to_native(), names)
