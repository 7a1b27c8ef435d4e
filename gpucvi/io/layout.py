"""Finding the header and the decimal mark from the first lines of a text table."""

import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from gpucvi._runtime.wording import count
from gpucvi.io.cells import NAME_THE_MARK, is_number, is_word, number_pattern
from gpucvi.io.separators import SEPARATORS, SPACES, Record, find_separator, split_records
from gpucvi.io.table import OptionNeededError, number_names, unique_names

_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_QUOTED_START = re.compile(r'"[^"]*".*[\s,;|][-0-9]')  # and then a bare number


class HeaderInDoubtError(ValueError):
    """The first row could be names or data."""


class Layout(NamedTuple):
    """How to read a text table. Its rows start after `skip` lines."""

    separator: str
    names: list[str]
    skip: int
    decimal: str
    grouped: bool  # whether the other mark is known to separate thousands
    notes: list[str]
    has_header: bool
    row_names: bool  # whether the first column, though numbers without a heading, names the rows

    @property
    def keeps_blank_lines(self) -> bool:
        """Whether a blank line is a row: in one column, that is how a missing value is written."""
        return len(self.names) == 1


def find_layout(
    lines: list[str], source: str, separator: str | None, header: bool | None, decimal: str | None
) -> Layout:
    """Work out whatever is given as None, or say why the lines leave it open."""
    separator = separator or find_separator(lines, decimal)
    records = [record for record in split_records(lines, separator) if any(record.cells)]
    if not records:
        raise ValueError(f"{source} is empty.")
    width = _usual_width(records)
    rows = [record for record in records if len(record.cells) == width and not _is_comment(record)]
    numeric = _numeric_columns(rows[1:] or rows, width)
    filled = (r for r in rows if 2 * sum(is_number(r.cells[j]) for j in numeric) > len(numeric))
    first = next(filled, (rows or records)[0])
    above = [record for record in records if record.line < first.line]
    # A spreadsheet pads a title with separators.
    padded = [r for r in above if len(numeric) > 1 and is_word(r.cells[0]) and not any(r.cells[1:])]
    heading = None
    quoted = all(_QUOTED_START.match(lines[row.line - 1]) for row in rows if row not in padded)
    if separator == SPACES:  # nothing pads there
        padded = []
    elif quoted and width == 2:  # R heads a named vector with one word
        padded = [record for record in padded if len(record.cells) > 1]
    if header is not False:
        above, rows = ([r for r in kind if r not in padded] for kind in (above, rows))
        heading = _find_heading(above, rows, numeric, width, quoted)
        if heading is None and header and rows:
            heading = _find_short_heading(records, rows, numeric)
        if heading is None and rows and (header or _starts_with_names(rows, numeric, source)):
            heading = rows[0]

    top = heading or (rows or records)[0]
    titles = [record for record in records if record.line < top.line]
    _check_titles(titles, heading, width, separator, source)
    notes = [f"Skipped {count(len(titles), 'line')} of text above the table."] if titles else []
    if heading is None:
        notes.append(f"No header: line {top.line} is data, and columns are numbered from 1.")
    names = unique_names(heading.cells) if heading else number_names(width)
    skip = heading.last_line if heading else top.line - 1
    numbers = [row.cells[j] for row in rows if row.line > skip for j in numeric]
    commas = [cell for cell in numbers if "," in cell]
    grouped = bool(decimal) or any("." in cell and is_number(cell) for cell in commas)
    if decimal is None and (commas or separator == ";"):
        decimal = _find_decimal(numbers, separator, source)
    firsts = [row.cells[0] for row in rows]
    row_names = quoted and not heading and 0 in numeric and len(set(firsts)) == len(firsts)
    return Layout(separator, names, skip, decimal or ".", grouped, notes, bool(heading), row_names)


def _is_comment(record: Record) -> bool:
    return re.match("#$|# (?!of )", record.cells[0]) is not None  # "# of visits" is a heading


def _usual_width(records: list[Record]) -> int:
    """Return the commonest number of cells, among the rows that hold numbers if any do."""
    rows = [record for record in records if not _is_comment(record)] or records
    rows = [record for record in rows if any(map(is_number, record.cells))] or rows
    widths = Counter(len(record.cells) for record in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _numeric_columns(rows: list[Record], width: int) -> list[int]:
    def is_numeric(cells: list[str]) -> bool:
        if cells and all(map(is_number, cells[: len(cells) // 2 + 1])):  # the usual case
            return True
        return sum(map(is_number, cells)) >= max(sum(map(is_word, cells)), 1)

    return [j for j in range(width) if is_numeric([row.cells[j] for row in rows])]


def _find_heading(
    above: list[Record], rows: list[Record], numeric: list[int], width: int, quoted: bool
) -> Record | None:
    """Of the lines above the numbers, take the one that names the most columns.

    `quoted` says that each row starts with a quote, as its name does in R's files.
    """
    headings = []
    for record in above:
        cells = record.cells
        if _is_comment(record):  # as NumPy's savetxt writes a header
            bare = cells[0] == "#" and len(cells) > width
            cells = cells[1:] if bare else [cells[0][2:] or "#", *cells[1:]]
        elif len(cells) == width - 1 and (record is above[-1] or record.line + 1 == rows[0].line):
            if not any(row.cells[-1] for row in rows):  # a separator ends each row
                cells = [*cells, ""]
            elif _are_row_names([row.cells[0] for row in rows], quoted):  # as from R's write.table
                cells = ["", *cells]
        elif len(cells) > width and not any(cells[width:]):
            cells = cells[:width]
        if len(cells) == width:
            under = [cells[j] for j in numeric]
            if any(map(is_word, under)) and not any(map(is_number, under)):
                headings.append(record._replace(cells=cells))
    # On a tie, a real header beats a comment, and a line with a blank one below it.
    lines = {row.line for row in rows}
    return max(
        headings,
        key=lambda r: (len(set(r.cells) - {""}), r.line in lines, r.last_line + 1 in lines),
        default=None,
    )


def _find_short_heading(
    records: list[Record], rows: list[Record], numeric: list[int]
) -> Record | None:
    """Return a line without a cell for the rows' names, above a row that is plainly data."""
    above = [record for record in records if record.line < rows[0].line]
    if above and len(above[-1].cells) == len(rows[0].cells) - 1:
        with suppress(HeaderInDoubtError):
            if not _starts_with_names(rows, numeric, ""):
                return above[-1]._replace(cells=["", *above[-1].cells])
    return None


def _are_row_names(cells: list[str], quoted: bool) -> bool:
    """Tell whether cells count the rows or are distinct text; numbers could be measurements."""
    is_text = quoted or any(map(is_word, cells))
    return _count_rows(cells) or (is_text and len(set(cells)) == len(cells))


def _count_rows(cells: list[str]) -> bool:
    return any(cells == [str(start + j) for j in range(len(cells))] for start in (0, 1))


def _starts_with_names(rows: list[Record], numeric: list[int], source: str) -> bool:
    """Judge a first row that is not plainly a header, and refuse to guess where it could be."""
    first, rest = rows[0].cells, [row.cells for row in rows[1:]]
    if not numeric:
        return not all(any(cells[j] == cell for cells in rest) for j, cell in enumerate(first))
    if not rest:
        return False
    if first[0] == "" and any(first) and _count_rows([cells[0] for cells in rest]):
        return True  # as pandas and R head their row numbers
    numbers = [first[j] for j in numeric if is_number(first[j])]
    words = [first[j] for j in numeric if is_word(first[j])]
    below = [cells[j] for cells in rest for j in numeric]
    whole_above_fractions = all(map(str.isdecimal, numbers)) and (
        2 * sum("." in cell or "," in cell for cell in below) > len(below)
    )
    counted = bool(numbers) and numbers == [str(j) for j in range(len(numbers))]
    if counted and len(numbers) > 1 and (whole_above_fractions or first[0] == ""):
        return True  # as pandas names an array's columns
    if whole_above_fractions:  # a Series is headed 0, and other programs count from 1
        numbered = counted or numbers == ["1", "2"]
    else:
        numbered = counted and len(numbers) > 2
    new_words = any(
        is_word(cell) and all(cells[j] != cell for cells in rest) for j, cell in enumerate(first)
    )
    scale = _is_scale(numbers) and not any(_is_scale([row[j] for j in numeric]) for row in rest)
    if words or scale or numbered or (new_words and whole_above_fractions and len(numbers) > 1):
        found = f"{words[0]!r} among numbers" if words else ", ".join(first[:4])
        raise HeaderInDoubtError(
            f"Line {rows[0].line} of {source} ({found}) could be column names or data. "
            "Say which with --header or --no-header."
        )
    return False


def _is_scale(cells: list[str]) -> bool:
    """Tell whether cells rise as years, doses or wavelengths do in a header."""
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    are_years = all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)
    even = len(set(steps)) == 1 and (len(steps) > 1 or cells == ["0", "1"] or are_years)
    return (even or len(steps) >= 5) and min(steps) > 0


def _check_titles(
    titles: list[Record], heading: Record | None, width: int, separator: str, source: str
) -> None:
    """Refuse to skip a line that may be a row, or a header of the wrong length."""
    for record in titles:
        cells = [cell for cell in record.cells if cell]
        if _is_comment(record):
            continue
        # One word above two columns may be the header of one column with decimal commas.
        several = len(cells) > 1 or any(each in cells[0] for each in SEPARATORS)
        misfit = record is titles[-1] and (several or (len(record.cells), width) == (1, 2))
        numbers = [is_number(cell) for cell in cells]
        if all(numbers) or (heading is None and (misfit or any(numbers))):
            problem = (
                f"Line {record.line} of {source} has {count(len(record.cells), 'cell')}, but "
                + (f"the header is on line {heading.line}" if heading else f"the rows have {width}")
            )
            advice = "If it is a title, delete it; if not, give it one cell for each column."
            if heading is None and record is titles[-1] and len(record.cells) == width - 1:
                advice += " If it is the header and the first column names the rows, add --header."
            if separator == ",":
                remedy = "add --decimal ','" if width == 2 else "put semicolons between the cells"
                advice += f" But if commas are decimal marks, {remedy}."
            raise OptionNeededError(f"{problem}.", advice)


def _find_decimal(numbers: list[str], separator: str, source: str) -> str:
    """Take the mark of the numbers that can be read in one way only."""
    clear = [cell.lower() for cell in numbers if not _THOUSANDS.fullmatch(cell)]
    votes = {}
    for mark in ".,":
        pattern = re.compile(number_pattern(mark, True))
        votes[mark] = sum(mark in cell and pattern.fullmatch(cell) is not None for cell in clear)
    doubtful = next(filter(_THOUSANDS.fullmatch, numbers), None)
    if separator == ";" and doubtful and not any(votes.values()):
        raise OptionNeededError(
            f"In {source}, the mark in {doubtful!r} could separate decimals or thousands.",
            f"{NAME_THE_MARK.capitalize()}.",
        )
    return "," if votes[","] > votes["."] else "."
