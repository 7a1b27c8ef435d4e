"""Handing a file's table to the library, which decides how each column is used.

Only what is particular to files happens here: columns that options name are held back, text
becomes numbers and gaps, and a fault is named by its line.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.data import roles
from gpucvi.data.frames import column_kind, read_frame, read_series
from gpucvi.data.preprocessing.table import choose_parts
from gpucvi.data.validation import check_choice
from gpucvi.io.cells import is_category, is_text, read_numbers, read_values
from gpucvi.io.examples import EXAMPLES, TRUTH, make_example
from gpucvi.io.formats import read_table
from gpucvi.io.stacking import is_arrow_float64, stack
from gpucvi.io.table import Column, Table, list_reasons

_TOTALS = r"^\s*(grand |sub)?(totals?|sum|average|mean)\W*$"


@dataclass(frozen=True)
class Features:
    """What the library is given of a table, and an account of the rest."""

    X: Any  # every row: a DataFrame, an array, sparse rows or an AnnData object
    columns: list[str] | None = None  # for `columns=`, if the user chose them
    withheld: dict[str, str] = field(default_factory=dict)  # the reason for each other column


def read_features(
    file: str | os.PathLike[str] | None = None,
    *,
    example: str | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    metric: str | None = None,
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Any:
    """Read the columns that `gpucvi select` would cluster. The options are the command's.

    Returns
    -------
    DataFrame
        Every row, indexed by its `row` in labels.csv, with categories, vectors and gaps as they
        are. Its `attrs["part"]` names the sheet, array or embedding that was read. A file of
        sparse rows gives a sparse matrix instead, and `X` of an .h5ad an AnnData object.

    Examples
    --------
    >>> read_features(example="moons").shape
    (1500, 2)
    """
    if file is not None and example is None:
        path = Path(file).expanduser()
        table = read_table(path, part=part, header=header, decimal=decimal, encoding=encoding)
    elif file is None and example in EXAMPLES:
        table = make_example(example)
    else:
        raise ValueError(f"Give either a file, or as example one of {', '.join(EXAMPLES)}.")
    columns, ignore = ([names] if isinstance(names, str) else names for names in (columns, ignore))
    reserved = {TRUTH: "the true clusters"} if example else None
    features = choose_features(table, columns=columns, ignore=ignore, reserved=reserved)
    if (frame := read_frame(X := features.X)) is not None:
        left_out = {} if columns else choose_parts(frame, None, metric)[2]
        X = X.drop(columns=list(left_out)) if left_out else X
    elif table.entries and (table.cells is None or table.part != "X"):
        X = pd.DataFrame(table.matrix, columns=table.entries, copy=False)
    else:
        return X
    X.index.name, X.attrs["part"] = "row", table.part
    return X


def load_example(name: str) -> Any:
    """Generate the data of `--example NAME`, without its true clusters. Nothing is downloaded.

    Parameters
    ----------
    name : {"blobs", "moons", "rings", "embedding", "customers", "messages", "cells"}
        The first four are points. "customers" has categories and gaps, and "messages" has texts
        beside their vectors. "cells" holds raw counts, and needs the `anndata` extra.

    Returns
    -------
    DataFrame, or AnnData for "cells"

    Examples
    --------
    >>> list(load_example("messages"))
    ['message', 'embedding']
    """
    check_choice("name", name, EXAMPLES)
    table = make_example(name)
    if table.cells is not None:
        return table.cells
    return pa.table(dict(table.columns)).drop_columns(TRUTH).to_pandas()


def choose_features(
    table: Table,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    reserved: Mapping[str, str] | None = None,
) -> Features:
    """Take the named `columns`, or else all; never those that are ignored or `reserved`.

    `reserved` maps a column that has another use to the reason for leaving it out.
    """
    chosen = dict.fromkeys(table.find(columns, "--columns"))
    if chosen:
        withheld = {name: "not in --columns" for name in table.columns if name not in chosen}
    else:
        withheld = {name: "annotation" for name in table.columns if name in table.annotations}
    withheld |= dict.fromkeys(table.find(ignore, "--ignore"), "named by --ignore")
    withheld |= reserved or {}
    names = [name for name in chosen or table.columns if name not in withheld]
    if not chosen and _is_whole_matrix(table, names):
        if table.cells is None:
            return Features(table.matrix, None, withheld)
        return Features(table.cells, [str(table.part)], withheld)
    if not names:
        raise ValueError(
            f"{table.source} has no column left to cluster ({list_reasons(withheld)})."
        )
    check_last_label(table)
    values = {name: read_values(table, name) for name in names}
    frame, numbers = make_frame(values)
    others = frame.columns.difference(numbers.columns, sort=False)
    # Beside vectors, no other column is clustered, so none can be at fault.
    if chosen or all(column_kind(read_series(frame[name])) != "vector" for name in others):
        for name in others:
            _check_words(table, name, values[name], required=bool(chosen))
        _check_numbers(table, numbers, required=bool(chosen))
    return Features(frame, names if chosen else None, withheld)


def _is_whole_matrix(table: Table, names: list[str]) -> bool:
    """Tell whether the columns are all those of an array, of which none counts the rows."""
    if table.matrix is None or tuple(names) != table.entries:
        return False
    if table.cells is not None or not names:
        return True
    starts = np.flatnonzero(np.isin(table.matrix[0], (0, 1)))
    return not any(roles.counts_rows(table.matrix[: roles.GLANCE, j]) for j in starts)


def make_frame(values: dict[str, Column]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return all columns, and those of numbers, which lie in one block."""
    numeric = {
        name: column
        for name, column in values.items()
        if is_arrow_float64(column) or (isinstance(column, np.ndarray) and column.dtype != bool)
    }
    numbers = pd.DataFrame()
    if numeric:
        X = stack(list(numeric.values()))
        numbers = pd.DataFrame(X, columns=list(numeric), copy=False)
    if len(numeric) == len(values):
        return numbers, numbers
    frame = {n: numbers[n] if n in numeric else _to_pandas(c) for n, c in values.items()}
    return pd.DataFrame(frame, copy=False), numbers


def _to_pandas(column: Column) -> Any:
    if isinstance(column, np.ndarray):
        return column
    if pa.types.is_dictionary(column.type):
        return column.to_pandas()
    if isinstance(column.type, pa.BaseExtensionType):  # such as a tensor
        column = column.cast(column.type.storage_type)
    return pd.arrays.ArrowExtensionArray(column)


def _check_words(table: Table, name: str, column: Column, required: bool) -> None:
    """Name the line of a word among numbers, unless the column is one of names or categories."""
    names_rows = roles.is_identifier_name(name) or roles.is_index_name(name)
    if is_text(column) and (required or not (names_rows or roles.reason_by_name(name))):
        try:
            read_numbers(table, name)
        except ValueError:
            if not is_category(column):
                raise


def _check_numbers(table: Table, numbers: pd.DataFrame, required: bool) -> None:
    """Refuse infinity, a last row of totals, and numbers that may be dates."""
    X, names = numbers.to_numpy(), numbers.columns.tolist()
    if not names:
        return
    with np.errstate(all="ignore"):
        sums = X[:-1].T @ np.ones(len(X) - 1, X.dtype)
    for place in np.flatnonzero(~np.isfinite(sums + X[-1])):
        if (infinite := np.isinf(X[:, place])).any():
            raise ValueError(
                f"{table.name_cell(int(infinite.argmax()), names[place])} holds infinity. Correct "
                "the cell, or write NA in it; or leave the column out with --ignore."
            )
        sums[place] = np.nansum(X[:-1, place])
    filled = ~np.isnan(X[-1])  # an identifier has no total
    may_be_totals = len(X) >= 10 and 2 * filled.sum() > len(names) and X[-1].all()
    if may_be_totals and np.allclose(sums[filled], X[-1, filled], rtol=1e-4, atol=0):
        raise _totals_error(table, "is the sum of the rows above it")
    if not required and len(names) > 1:
        _check_days(table, X, names)


def _check_days(table: Table, X: np.ndarray, names: list[str]) -> None:
    """Refuse to guess whether a column beside other measurements is dates without their format."""
    for name, values in zip(names, X.T, strict=True):
        if name in table.entries or not roles.may_be_days(values):
            continue
        if not (roles.reason_by_name(name) or roles.reason_by_values(name, values)):
            low, high = int(np.nanmin(values)), int(np.nanmax(values))
            raise ValueError(
                f"Column {name!r} of {table.source} holds whole numbers from {low} to {high}, as a "
                f"spreadsheet writes the dates {roles.DAY_ZERO + low} to {roles.DAY_ZERO + high}. "
                "If they are dates, leave it out with --ignore; if not, list all the columns to "
                "cluster with --columns."
            )


def check_last_label(table: Table) -> None:
    """Refuse a last row that is labelled as a spreadsheet's totals."""
    if table.matrix is not None:  # no spreadsheet, and its annotations may be still unread
        return
    for column in filter(is_text, table.columns.values()):
        labelled = pc.match_substring_regex(column[-1], _TOTALS, ignore_case=True).as_py()
        if labelled and pc.index(column, column[-1]).as_py() == len(column) - 1:
            raise _totals_error(table, f"is labelled {column[-1].as_py()!r}")


def _totals_error(table: Table, sign: str) -> ValueError:
    return ValueError(
        f"The last row of {table.source} ({table.locate(table.n_rows - 1)}) {sign}, "
        "so it likely holds totals. Delete it or, if it is data, move it above another row."
    )
