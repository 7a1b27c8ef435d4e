"""Telling numbers from text, and converting a column to either."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.data.roles import MISSING
from gpucvi.io.table import Column, Table

# Among words, fewer marks are gaps than among numbers: those of pandas, and "?".
_GAPS = "", "?", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"
_MOST_MIXED_LEVELS = 20
NAME_THE_MARK = "name the decimal mark with --decimal '.' or --decimal ','"
_OTHER_MARK = {".": ",", ",": "."}
_TRUTHS = "true", "false"
_PROBES = 80  # were half the cells numbers, 40 would all miss them once in 10**12 times


def number_pattern(decimal: str, grouped: bool) -> str:
    """Return a regular expression for lower-case numbers, in the syntax of both re and Arrow."""
    whole = "[0-9]+"
    if grouped:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)"


_ANY_NUMBER = f"(?:{number_pattern('.', True)}|{number_pattern(',', True)})"
_IS_NUMBER = re.compile(_ANY_NUMBER, re.IGNORECASE)
# A measurement that cannot be read as it stands: "12 kg", "$5", "7%", "1 200", "(3)" or "3-".
_DRESSED_NUMBER = (
    rf"^[-−(<>~$€£¥]{{0,2}}\s*{_ANY_NUMBER}"
    rf"(?:(?:[\s\pZ']+[0-9.,]+)*(?:[\s\pZ]+\S{{1,8}})?|[-)%$€£¥]|°.?)$"
)


def is_number(cell: str) -> bool:
    """Tell whether a trimmed cell is a number, with either decimal mark."""
    return _IS_NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Tell whether a trimmed cell is neither a number nor a mark for a missing value."""
    return cell.lower() not in MISSING and not is_number(cell)


def is_text(column: Column) -> bool:
    """Tell whether a column holds strings."""
    return not isinstance(column, np.ndarray) and column.type in (pa.string(), pa.large_string())


def is_category(column: Column) -> bool:
    """Tell whether text is a few values, such as 1, 2 and "3+", in which no word is a stray one."""
    found = pc.value_counts(column.drop_null())
    if len(found) > min(_MOST_MIXED_LEVELS, len(column) / 2):
        return False
    levels = [(entry["values"].strip(), entry["counts"]) for entry in found.to_pylist()]
    words = [count for level, count in levels if is_word(level)]
    return min(words, default=0) > 1


def read_values(table: Table, name: str) -> Column:
    """Return a column as numbers if it holds nothing else, and otherwise as `mark_gaps` does."""
    column = table.columns[name]
    if isinstance(column, np.ndarray) or column.type in (pa.float64(), pa.bool_()):
        return column
    numbers = None
    if not (is_text(column) and _starts_with_truths(column)):
        with suppress(ValueError):
            numbers = read_numbers(table, name)
    return mark_gaps(table, name) if numbers is None else numbers


def _starts_with_truths(column: Column) -> bool:
    cells = column[:_PROBES].drop_null().to_pylist()
    return any(cell.strip().lower() in _TRUTHS for cell in cells)


def mark_gaps(table: Table, name: str) -> Column:
    """Return a column, with null for the marks by which a text file writes a missing value."""
    column = table.columns[name]
    if not (table.is_written and is_text(column)):
        return column
    is_gap = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(_GAPS, column.type))
    return pc.if_else(is_gap, None, column) if pc.any(is_gap).as_py() else column


def read_numbers(table: Table, name: str, required: bool = False) -> np.ndarray | None:
    """Return a column's numbers, with NaN where one is missing; None if it holds something else.

    A word among numbers is an error, and so is any word in a `required` column.
    """
    column = table.columns[name]
    if isinstance(column, np.ndarray):
        return column
    if is_text(column):
        return _parse(table, name, required) if required or not _is_prose(column) else None
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        column = column.cast(pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        if required:
            raise ValueError(
                f"Column {name!r} of {table.source} holds {kind} values, not numbers. Leave it out."
            )
        return None
    return column.to_numpy(zero_copy_only=False)


def _is_prose(column: Column) -> bool:
    """Tell from a few random cells that `_parse` would find text, which saves three passes."""
    rows = np.random.default_rng(0).integers(len(column), size=_PROBES).tolist()
    cells = [(column[row].as_py() or "").strip().lower() for row in rows]
    cells = [cell for cell in cells if cell not in MISSING]
    words = 2 * len(cells) > _PROBES and all(is_word(c) and c not in _TRUTHS for c in cells)
    return words and not pc.any(pc.match_substring_regex(cells, _DRESSED_NUMBER)).as_py()


def _parse(table: Table, name: str, required: bool) -> np.ndarray | None:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(table.columns[name]))
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), None, cells)
    if pc.all(pc.is_in(cells, pa.array([*_TRUTHS, None], cells.type))).as_py():
        return pc.equal(cells, "true").cast(pa.float64()).to_numpy(zero_copy_only=False)
    valid = pc.match_substring_regex(cells, f"^{number_pattern(table.decimal, table.grouped)}$")
    row = pc.index(valid, False).as_py()
    if row < 0:
        digits = pc.replace_substring(cells, _OTHER_MARK[table.decimal], "")
        digits = pc.replace_substring(digits, table.decimal, ".")
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if not required and pc.mean(pc.match_substring_regex(cells, _DRESSED_NUMBER)).as_py() < 0.5:
        return None
    value = table.columns[name][row].as_py().strip()
    if is_number(value):
        problem = f"whose marks do not fit the rest of the file. Correct it, or {NAME_THE_MARK}"
    else:
        advice = "Correct the cell"
        if row in (0, table.n_rows - 1):
            other = "a note" if row else "units or more headings"
            advice = f"Delete any row that holds {other}. If this is data, correct the cell"
        problem = f"which is not a number. {advice}, or write NA in it"
    raise ValueError(
        f"{table.name_cell(row, name)} holds {value[:60]!r}, {problem}; "
        "or leave the column out with --ignore."
    )


def read_text(table: Table, name: str) -> pa.Array:
    """Return a column as strings, with null where a value is missing."""
    column = table.columns[name]
    if isinstance(column, np.ndarray):
        column = pa.array(column.astype(column.dtype.newbyteorder("=")))
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise ValueError(
            f"Column {name!r} of {table.source} holds {column.type} values, which cannot serve as "
            "names or labels. Choose a column of text or numbers."
        ) from None
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
