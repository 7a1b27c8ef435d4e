"""Reading a text table: its layout from the first lines, then all of it with Arrow."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpucvi._runtime.errors import TooLargeError
from gpucvi._runtime.wording import count
from gpucvi.io.cells import is_number, is_text
from gpucvi.io.layout import Layout, find_layout
from gpucvi.io.limits import MOST_COLUMNS, MOST_LINE_CHARACTERS, check_columns
from gpucvi.io.parsing import parse_rows
from gpucvi.io.separators import SEPARATORS, SPACES, Record, split_records
from gpucvi.io.table import OptionNeededError, Table, match_names, split_names

Lines = Callable[[], Iterator[str]]

_SAMPLE_LINES, _WIDE_LINES, _WIDE = 200, 30, 300  # a few lines of many characters say as much
_UTF8 = "utf-8-sig"  # with or without a byte-order mark
_PADDING = "".join(SEPARATORS) + " \n"  # which a spreadsheet puts after a title
_BETWEEN_SPACES = " Between spaces, write a missing value as NA, and text with spaces in quotes."


def read_text_table(
    open_bytes: Callable[[], AbstractContextManager[Any]],
    read_bytes: Callable[[int], pa.Buffer],
    source: str,
    *,
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    as_text: Sequence[str] = (),
) -> Table:
    """Read text, by default UTF-8. The columns `as_text` keep their spelling, as in "007".

    `open_bytes` gives the file as a stream. `read_bytes` gives all of it, and is told the number
    of columns.
    """
    codec = _find_codec(encoding)
    lines = partial(_read_lines, open_bytes, source, codec)
    try:
        sample = _read_sample(lines)
        layout = find_layout(sample, source, separator, header, decimal)
        content = read_bytes(len(layout.names))
        if codec != _UTF8:
            content = pa.py_buffer(str(content, codec).encode())
        arrow, quoted = _read_rows(content, lines, source, layout, sample, as_text)
    except UnicodeError:
        raise OptionNeededError(
            f"{source} is not {encoding or 'UTF-8'} text.",
            "Name its encoding with --encoding, such as --encoding cp1252 or --encoding utf-16, "
            "or save it as UTF-8 (in Excel, as 'CSV UTF-8').",
        ) from None
    except csv.Error as error:
        raise ValueError(f"{source} is not a table ({error}). Look for an open quote.") from None

    def locate(row: int) -> str:
        return f"line {next(islice(_records(lines, layout), row, None)).line}"

    n_rows = _count_filled(arrow)
    notes = list(layout.notes)
    if n_rows < len(arrow):
        notes.append(f"Skipped {count(len(arrow) - n_rows, 'empty row')} below the table.")
    columns = dict(zip(layout.names, arrow.slice(0, n_rows).columns, strict=True))
    table = Table(source, columns, notes, locate, decimal=layout.decimal, grouped=layout.grouped)
    table.annotations = frozenset(layout.names[: layout.row_names])
    table.has_header, table.is_written = layout.has_header, True
    if quoted:
        _check_quotes(table, layout)
    return table


def _find_codec(encoding: str | None) -> str:
    try:
        "text".encode(encoding or _UTF8)
    except LookupError:
        raise ValueError(
            f"--encoding names {encoding!r}, which is not a text encoding. Give a name that Python "
            "knows, such as cp1252, latin-1 or utf-16."
        ) from None
    return _UTF8 if codecs.lookup(encoding or _UTF8).name in ("utf-8", _UTF8) else str(encoding)


def _read_lines(
    open_bytes: Callable[[], AbstractContextManager[Any]], source: str, codec: str
) -> Iterator[str]:
    """Yield lines, and refuse one that is too wide before anything splits it into cells."""
    with open_bytes() as stream, io.TextIOWrapper(stream, encoding=codec) as text:
        while line := text.readline(MOST_LINE_CHARACTERS + 1):
            if len(line) >= MOST_COLUMNS:
                n_words = len(line.split(maxsplit=MOST_COLUMNS))
                check_columns(max(n_words, *(line.count(s) + 1 for s in SEPARATORS)), source)
            if len(line) > MOST_LINE_CHARACTERS:
                raise TooLargeError(
                    f"{source} is not a table: a line is longer than the limit of "
                    f"{MOST_LINE_CHARACTERS:,} characters."
                )
            yield line


def _read_sample(lines: Lines) -> list[str]:
    sample, wide = [], 0
    for line in islice(lines(), _SAMPLE_LINES):
        sample.append(line)
        wide += len(line.rstrip(_PADDING)) > _WIDE
        if wide == _WIDE_LINES:
            break
    return sample


def _records(lines: Lines, layout: Layout) -> Iterator[Record]:
    """Go through the rows slowly, knowing their lines. Only error messages need this."""
    line = 0
    try:
        for record in split_records(lines(), layout.separator):
            if (line := record.line) > layout.skip and (record.cells or layout.keeps_blank_lines):
                yield record
    except csv.Error as error:
        raise ValueError(
            f"The row after line {line} cannot be read ({error}). Look for an open quote."
        ) from None


def _read_rows(
    content: pa.Buffer,
    lines: Lines,
    source: str,
    layout: Layout,
    sample: list[str],
    as_text: Sequence[str],
) -> tuple[pa.Table, bool]:
    if layout.separator == SPACES:
        rows = content.to_pybytes().splitlines()
        content = pa.py_buffer(b"\n".join(b" ".join(row.split()) for row in rows) + b"\n")
    names = layout.names
    wanted = [name for item in split_names(as_text, names) for name in match_names(item, names)]
    try:
        arrow, quoted = parse_rows(content, layout, sample, wanted)
    except pa.ArrowInvalid as error:
        raise ValueError(_explain(lines, source, layout, error)) from None
    if pa.binary() in arrow.schema.types:  # Arrow's type for what is not UTF-8
        raise UnicodeError
    return arrow, quoted


def _explain(lines: Lines, source: str, layout: Layout, error: Exception) -> str:
    record = None
    for record in _records(lines, layout):
        if record.cells and len(record.cells) != len(layout.names):
            return (
                f"Line {record.line} of {source} has {count(len(record.cells), 'cell')}, but the "
                f"table has {count(len(layout.names), 'column')}. Correct or delete that line, "
                f"which starts with {record.cells[0][:40]!r}."
                + _BETWEEN_SPACES
                * (layout.separator == SPACES)
            )
    return f"{source} cannot be read: {error}" if record else f"{source} has no rows of data."


def _count_filled(arrow: pa.Table) -> int:
    """Count the rows up to the last that holds anything."""
    if len(arrow) == 0 or any(column[-1].is_valid for column in arrow.columns):
        return len(arrow)
    filled = (pc.indices_nonzero(pc.is_valid(column)) for column in arrow.columns)
    return max((rows[-1].as_py() + 1 for rows in filled if len(rows)), default=0)


def _check_quotes(table: Table, layout: Layout) -> None:
    """Refuse a cell that holds whole rows: a quote left open swallows the lines after it."""
    for name, column in table.columns.items():
        if not is_text(column):
            continue
        broken = pc.match_substring_regex(column, r"[\r\n]")
        if pc.any(broken).as_py():  # as NumPy wraps a long vector
            broken = pc.and_not(broken, pc.match_substring_regex(column, r"^\[[^][]*\]$"))
        for row in pc.indices_nonzero(broken).to_pylist():
            for line in re.split(r"[\r\n]+", column[row].as_py())[1:]:
                cells = [cell.strip() for cell in line.split(layout.separator)]
                whole = line.strip() and len(cells) == len(layout.names)
                if whole and (len(cells) == 1 or any(map(is_number, cells))):
                    raise ValueError(
                        f"{table.name_cell(row, name)} opens a quote that runs over the next "
                        "rows. Close or remove it."
                    )
