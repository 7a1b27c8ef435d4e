"""Parsing the rows of a text table with Arrow, on as many threads as Arrow is allowed."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpucvi.io.cells import is_text
from gpucvi.io.layout import Layout

_PIECE_BYTES, _PIECE_LINES = 2**21, 256  # a piece has at least both
_WIDEST = pa.float64(), pa.string()
_LINE_END = re.compile(b"\n")


def parse_rows(
    content: pa.Buffer, layout: Layout, sample: list[str], as_text: Sequence[str]
) -> tuple[pa.Table, bool]:
    """Parse a file whose first lines are `sample`, and say whether its rows may hold quotes.

    Given a whole file, Arrow's threads convert its cells long after they have split them, when
    they have left the cache. So rows are parsed in pieces, unless a quote may hold a line's end,
    or the pieces disagree on a column's type. The columns `as_text` keep their spelling.
    """
    types = dict.fromkeys(as_text, pa.string())
    size = min(max(_PIECE_BYTES, _PIECE_LINES * max(map(len, sample))), 2**29)
    if len(content) > size and not any('"' in line for line in sample[layout.skip :]):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            first, *rest = _cut(content, len("".join(sample).encode()), size)
            head = csv.read_csv(first, *_options(layout, layout.skip, size, types, whole=False))
            # Arrow would try each piece's fractions and text as integers, dates and times first.
            known = {field.name: field.type for field in head.schema if field.type in _WIDEST}
            options = _options(layout, 0, size, types | known, whole=False)
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                pieces = pool.map(lambda piece: csv.read_csv(piece, *options), rest)
                arrow = pa.concat_tables([head, *pieces], promote_options="permissive")
            if not _holds_quotes(arrow):
                return arrow, False
            del arrow
    return csv.read_csv(content, *_options(layout, layout.skip, size, types, whole=True)), True


def _cut(content: pa.Buffer, first_size: int, size: int) -> Iterator[pa.Buffer]:
    """Yield pieces of whole lines, each just over its size."""
    start, least = 0, first_size
    while start < len(content):
        found = _LINE_END.search(content, least)
        stop = found.end() if found else len(content)
        yield content[start:stop]
        start, least = stop, stop + size


def _options(
    layout: Layout, skip: int, size: int, types: dict[str, Any], *, whole: bool
) -> tuple[Any, Any, Any]:
    return (
        csv.ReadOptions(
            column_names=layout.names,
            skip_rows=skip,
            block_size=size if whole else 2 * size,
            use_threads=whole,
        ),
        csv.ParseOptions(
            delimiter=layout.separator,
            quote_char='"' if whole else False,
            newlines_in_values=whole,
            ignore_empty_lines=not layout.keeps_blank_lines,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=layout.decimal,
        ),
    )


def _holds_quotes(arrow: pa.Table) -> bool:
    """A quote that was read as any other character has made its column text."""
    texts = filter(is_text, arrow.columns)
    return any(pc.any(pc.match_substring(column, '"')).as_py() for column in texts)
