"""Results as the bytes of CSV files, which other programs read."""

import csv
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpucvi._runtime.archive import encode_json
from gpucvi.io.cells import is_text
from gpucvi.io.table import unique_names

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_PLAIN_NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"


def encode_csv(columns: Mapping[str, Any]) -> bytes:
    """Write columns as UTF-8 CSV in which text stays text when a spreadsheet opens it."""
    heading = io.StringIO()
    csv.writer(heading, lineterminator="\n").writerow(_defuse(pa.array(list(columns))).to_pylist())
    arrays = [pa.array(column, from_pandas=True) for column in columns.values()]
    table = pa.table([_defuse(a) if is_text(a) else a for a in arrays], names=list(columns))
    rows = io.BytesIO()
    arrow_csv.write_csv(table, rows, arrow_csv.WriteOptions(include_header=False))
    return heading.getvalue().encode() + rows.getvalue()


def _defuse(cells: pa.Array) -> pa.Array:
    formula = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(formula).as_py():
        return cells
    formula = pc.and_not(formula, pc.match_substring_regex(cells, _PLAIN_NUMBER))
    return pc.if_else(formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def encode_rows(
    columns: Mapping[str, np.ndarray], complete: np.ndarray, ids: Mapping[str, Any] | None = None
) -> bytes:
    """Write one line a row: its number, `columns` and `ids`.

    `columns` cover only the rows that `complete` marks. Other cells, and negative ones, are empty.
    """
    cells: list[Any] = [np.arange(len(complete))]
    for values in columns.values():
        spread = np.full(len(complete), -1, float if values.dtype.kind == "f" else np.int32)
        spread[complete] = values
        cells.append(pa.array(spread, mask=spread < 0))
    ids = ids or {}
    names = unique_names(["row", *columns, *ids])
    return encode_csv(dict(zip(names, [*cells, *ids.values()], strict=True)))


def encode_frame(frame: Any) -> bytes:
    """Write a DataFrame, with its dicts as JSON."""
    return encode_csv(
        {
            name: [encode_json(cell, None) if isinstance(cell, dict) else cell for cell in column]
            for name, column in frame.items()
        }
    )
