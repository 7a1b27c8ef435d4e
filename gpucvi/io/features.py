"""Choosing the columns and rows of a table that can be clustered."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi._runtime.wording import count
from gpucvi.data import roles
from gpucvi.io.cells import is_text, read_numbers
from gpucvi.io.examples import EXAMPLES, TRUTH, make_example
from gpucvi.io.formats import read_table
from gpucvi.io.stacking import is_arrow_float64, stack
from gpucvi.io.table import Column, Table, list_names, list_reasons

if TYPE_CHECKING:
    import pandas as pd

_TOTALS = r"^\s*(grand |sub)?(totals?|sum|average|mean)\W*$"


@dataclass(frozen=True)
class Features:
    """The measurements of a table, and an account of everything else."""

    X: np.ndarray  # the complete rows
    names: list[str]
    left_out: dict[str, str]  # the reason for each other column
    complete: np.ndarray  # (rows of the table,) bool: the rows that X holds
    gaps: dict[str, int]  # missing values by column


def read_features(
    file: str | os.PathLike[str] | None = None,
    *,
    example: str | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> "pd.DataFrame":
    """Read the columns and rows that `gpucvi select` would cluster. The options are the command's.

    Returns
    -------
    DataFrame
        The rows without missing values, indexed by their `row` in labels.csv. Its
        `attrs["part"]` names the sheet, array or embedding that was read.

    Examples
    --------
    >>> read_features(example="moons").shape
    (1500, 2)
    """
    import pandas as pd

    if file is not None and example is None:
        table = read_table(Path(file).expanduser(), part=part, header=header, decimal=decimal)
    elif file is None and example in EXAMPLES:
        table = make_example(example)
    else:
        raise ValueError(f"Give either a file, or as example one of {', '.join(EXAMPLES)}.")
    columns, ignore = ([names] if isinstance(names, str) else names for names in (columns, ignore))
    reserved = {TRUTH: "the true clusters"} if example else None
    found = choose_features(table, columns=columns, ignore=ignore, reserved=reserved)
    rows = pd.RangeIndex(table.n_rows, name="row")
    rows = rows[found.complete] if len(found.X) < table.n_rows else rows
    frame = pd.DataFrame(found.X, rows, found.names, copy=False)
    frame.attrs["part"] = table.part
    return frame


def choose_features(
    table: Table,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    reserved: Mapping[str, str] | None = None,
) -> Features:
    """Take the named `columns`, or else all measurements; never those ignored or `reserved`.

    `reserved` maps a column that has another use to the reason for leaving it out.
    """
    chosen = dict.fromkeys(table.find(columns, "--columns"))
    barred = dict.fromkeys(table.find(ignore, "--ignore"), "named by --ignore")
    barred |= reserved or {}
    check_last_label(table)
    kept: dict[str, Column] = {}
    left_out: dict[str, str] = {}
    entries = frozenset(table.entries)
    for name in dict.fromkeys([*chosen, *table.columns]):
        if name in barred:
            verdict: Column | str | None = barred[name]
        elif chosen:
            verdict = read_numbers(table, name, required=True) if name in chosen else None
        else:
            verdict = _judge(table, name, name in entries)
        if verdict is None or isinstance(verdict, str):
            left_out[name] = verdict or "not in --columns"
        else:
            kept[name] = verdict
    if not kept:
        raise ValueError(
            f"{table.source} has no column of measurements ({list_reasons(left_out)}). "
            "Name columns of numbers with --columns."
        )
    if not chosen:
        _check_days(table, kept)
    X, finite = _as_matrix(table, kept)
    X, complete, gaps = (X, np.ones(len(X), bool), {}) if finite else _drop_gaps(table, X, [*kept])
    _check_last_sum(table, X, complete)
    return Features(X, list(kept), left_out, complete, gaps)


def _judge(table: Table, name: str, is_entry: bool) -> Column | str:
    """Return a column's measurements, or the reason that it has none."""
    if name in table.annotations:
        return "annotation"
    if reason := roles.reason_by_name(name):
        return reason
    column = table.columns[name]
    if is_arrow_float64(column) and roles.starts_as_measurement(name, column):
        return column  # joining its chunks would copy it
    if is_entry and roles.starts_as_entry(name, column):
        return column  # a scan of each column of a wide matrix would miss the cache at every row
    try:
        values = read_numbers(table, name)
    except ValueError:
        # Such as invoice numbers, some with a letter.
        if roles.is_identifier_name(name) or roles.is_index_name(name):
            return "identifier"
        raise
    if values is None:
        if roles.is_identifier_name(name):
            return "identifier"
        if pa.types.is_temporal(column.type):
            return "dates or times"
        return "text" if is_text(column) or pa.types.is_dictionary(column.type) else "not numbers"
    reason = roles.reason_by_values(name, values)
    # Without its constant entries a vector has other angles, and no longer fits `predict`.
    return values if reason is None or (reason == "constant" and is_entry) else reason


def _as_matrix(table: Table, kept: dict[str, Column]) -> tuple[np.ndarray, bool]:
    """Do as `stack`, except that an array's own columns are not copied: it may be on disk."""
    X = table.matrix
    if X is not None and tuple(kept) == table.entries:
        return X, bool(np.isfinite([X.min(), X.max()]).all())
    return stack(list(kept.values()))


def _drop_gaps(
    table: Table, X: np.ndarray, names: list[str]
) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    if np.isinf(X).any():
        row, column = divmod(int(np.isinf(X).argmax()), len(names))
        raise ValueError(
            f"{table.name_cell(row, names[column])} holds infinity. Correct the cell, or write NA "
            "in it; or leave the column out with --ignore."
        )
    missing = np.isnan(X)
    totals = missing.sum(axis=0)
    gaps = {names[j]: int(totals[j]) for j in np.argsort(-totals, kind="stable") if totals[j]}
    complete = ~missing.any(axis=1)
    if 2 * complete.sum() < len(X):
        raise ValueError(
            f"Only {count(int(complete.sum()), 'row')} of the {len(X):,} in {table.source} would "
            f"be clustered: the rest have missing values, most of them in {list_names(gaps, 3)}. "
            "Leave such columns out with --ignore, or fill or delete those rows."
        )
    return X[complete], complete, gaps


def _check_days(table: Table, kept: dict[str, Column]) -> None:
    """Refuse to guess whether a column beside other measurements is dates without their format."""
    days = [name for name, c in kept.items() if isinstance(c, np.ndarray) and roles.may_be_days(c)]
    if days and len(days) < len(kept) and days[0] not in table.entries:
        low, high = (int(end(kept[days[0]])) for end in (np.nanmin, np.nanmax))
        raise ValueError(
            f"Column {days[0]!r} of {table.source} holds whole numbers from {low} to {high}, as a "
            f"spreadsheet writes the dates {roles.DAY_ZERO + low} to {roles.DAY_ZERO + high}. If "
            "they are dates, leave it out with --ignore; if not, list all the columns to cluster "
            "with --columns."
        )


def check_last_label(table: Table) -> None:
    """Refuse a last row that is labelled as a spreadsheet's totals."""
    if table.matrix is not None:  # no spreadsheet, and its annotations may be still unread
        return
    for column in filter(is_text, table.columns.values()):
        labelled = pc.match_substring_regex(column[-1], _TOTALS, ignore_case=True).as_py()
        if labelled and pc.index(column, column[-1]).as_py() == len(column) - 1:
            raise _totals_error(table, f"is labelled {column[-1].as_py()!r}")


def _check_last_sum(table: Table, X: np.ndarray, complete: np.ndarray) -> None:
    """Refuse a last row of totals, in whatever language it is labelled."""
    if len(X) < 10 or not complete[-1] or not X[-1].all():
        return
    for rows in X[:, :1], X:  # one column usually settles it
        if not np.allclose(rows[:-1].sum(axis=0, dtype=float), rows[-1], rtol=1e-4, atol=0):
            return
    raise _totals_error(table, "is the sum of the rows above it")


def _totals_error(table: Table, sign: str) -> ValueError:
    return ValueError(
        f"The last row of {table.source} ({table.locate(table.n_rows - 1)}) {sign}, "
        "so it likely holds totals. Delete it or, if it is data, move it above another row."
    )
