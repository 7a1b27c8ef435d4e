"""Splitting lines of text into cells, and finding the separator that does it best."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gpucvi.io.cells import is_number, is_word

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",")
_MOST_CELLS = 100  # of a line, in judging a separator
_MOST_CHARACTERS = 1000  # of a line, in judging whether it is a phrase
_WORD = re.compile(r'"[^"]*"|\S+')
_VECTOR = re.compile(r"\[[-+0-9.e,\s]*[0-9][.\s]*(\]|\Z)")  # which may run over several lines
_NAME_AND_SPACE = re.compile(r'"[^"]*" +[^\s,;|]')  # as R's write.table starts a row


class Record(NamedTuple):
    """The trimmed cells of one row of text, and its first and last line, counted from 1."""

    cells: list[str]
    line: int
    last_line: int


def split_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Split lines into cells; a blank line has none."""
    reader, line = _reader(lines, separator), 1
    for row in reader:
        cells = list(map(str.strip, row))
        yield Record([] if cells == [""] else cells, line, reader.line_num)
        line = reader.line_num + 1


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=separator)


class _Fit(NamedTuple):
    """How well a separator suits some lines; the greater, the better."""

    uniform: bool = False  # every line splits into equally many cells, some of them numbers
    digits: int = 0  # in the cells that are numbers
    split: int = 0  # the lines that it splits, if that is most of them
    pure: bool = False  # most lines hold numbers alone


def _fit(lines: list[str], separator: str) -> _Fit:
    try:
        rows = [row for row in _reader(lines, separator) if len(row) > 1 or "".join(row).strip()]
    except csv.Error:  # a cell too long to be one
        return _Fit(digits=-1)
    widths, rows = set(map(len, rows)), rows[-50:]
    numbers = [list(filter(is_number, map(str.strip, cells[:_MOST_CELLS]))) for cells in rows]
    digits = sum(map("".join(map("".join, numbers)).count, "0123456789"))
    split = sum(len(cells) > 1 for cells in rows)
    pure = sum(len(a) == len(b[:_MOST_CELLS]) for a, b in zip(numbers, rows, strict=True))
    uniform = len(widths) == 1 and split > 0 and digits > 0
    return _Fit(uniform, digits, split if 2 * split > len(rows) else 0, 2 * pure > len(rows))


def find_separator(lines: list[str], decimal: str | None = None) -> str:
    """Return the separator under which the lines look most like a table of numbers."""
    if decimal == "," and not any(is_word(line.strip()) for line in lines[1:]):
        return ";"  # one column, whose commas separate nothing
    text, n_vectors = _VECTOR.subn("0", "".join(lines))  # their commas and spaces part no cells
    lines = text.splitlines(keepends=True) if n_vectors else lines
    absent = [separator for separator in SEPARATORS if separator not in text]  # all fit alike
    fits = {each: _fit(lines, each) for each in SEPARATORS if each not in absent[1:]}
    best = max(fits, key=fits.__getitem__)
    # Text has spaces too, so they separate only where nothing else does, between numbers alone,
    # or after a closing quote.
    spaced, other = _fit(lines, SPACES), fits[best]
    alone = not (other.digits and other.split) and not _are_phrases(lines)
    named = 2 * sum(_NAME_AND_SPACE.match(line) is not None for line in lines) > len(lines)
    plausible = spaced.split and (spaced.pure or alone or named)
    return SPACES if plausible and spaced.digits > other.digits else best


def _are_phrases(lines: list[str]) -> bool:
    """Tell whether lines are labels such as "Stage 2": few first words, one whole number."""
    rows = [words for line in lines if (words := _WORD.findall(line[:_MOST_CHARACTERS]))]
    numbers = ([word for word in words if is_number(word)] for words in rows)
    few_starts = 2 * len({words[0] for words in rows}) <= len(rows)
    return few_starts and all(len(found) < 2 and "." not in "".join(found) for found in numbers)
