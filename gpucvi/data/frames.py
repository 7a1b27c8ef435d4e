"""Dataframes and series of pandas, Polars, Arrow and cuDF, all read one way through narwhals.

This is the only module that tells those libraries apart. Arrays and lists pass through it
without importing narwhals.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import get_backend, on_device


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
