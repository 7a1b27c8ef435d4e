"""What the readers share: the table that they return, its names, and their errors."""

import difflib
import fnmatch
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

Column: TypeAlias = Any
"""A one-dimensional NumPy array of numbers, or an Arrow array of any type."""


class OptionNeededError(ValueError):
    """A file can be read in several ways. The arguments are the problem and the option for it."""

    def __str__(self) -> str:
        return " ".join(self.args)


@dataclass
class Table:
    """The columns of a file, not yet judged."""

    source: str  # the file's name, for messages
    columns: MutableMapping[str, Column]
    notes: list[str] = field(default_factory=list)  # what the reader skipped or assumed
    locate: Callable[[int], str] = "row {}".format
    entries: tuple[str, ...] = ()  # columns that came as parts of an array
    matrix: Any = None  # the array of which the entries are views, or sparse rows
    cells: Any = None  # the matrix as an AnnData object, if it is of an .h5ad
    annotations: frozenset[str] = frozenset()  # columns that describe rows and measure nothing
    row_names: str | None = None  # the column that labels.csv always carries, such as barcodes
    files: list[Path] = field(default_factory=list)  # from which it was read
    has_header: bool = True  # or else the columns are numbered from 1
    is_written: bool = False  # whether it was text, in which a gap is written as a mark
    decimal: str = "."
    grouped: bool = False  # whether the other mark is known to separate thousands
    part: str | None = None  # the sheet, array or embedding that was read

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        if self.matrix is not None:
            return self.matrix.shape[0]
        return len(next(iter(self.columns.values()), ()))

    def name_cell(self, row: int, column: str) -> str:
        """Say where a cell is, in the terms of its file."""
        return f"{self.source}, {self.locate(row)}, column {column!r}"

    def find(self, wanted: Iterable[str], option: str) -> list[str]:
        """Return the columns that an option names, as `match_names` does; each must exist."""
        found: list[str] = []
        for item in split_names(wanted, self.columns):
            matches = match_names(item, self.columns)
            if not matches:
                close = difflib.get_close_matches(item, self.columns, n=1)
                raise ValueError(
                    f"{option} names {item!r}, but {self.source} has no such column. "
                    + (f"Did you mean {close[0]!r}? " if close else "")
                    + f"Its columns are {list_names(self.columns)}."
                )
            found += matches
        return list(dict.fromkeys(found))


def split_names(wanted: Iterable[str], names: Collection[str]) -> list[str]:
    """Split lists at their commas, except where a column has that very name."""
    return [
        part.strip() for item in wanted for part in ([item] if item in names else item.split(","))
    ]


def match_names(item: str, names: Collection[str]) -> list[str]:
    """Match a name exactly, or else in any letter case, or else as a pattern such as "pc*"."""
    if item in names:
        return [item]
    item = item.casefold()
    return [name for name in names if name.casefold() == item] or [
        name for name in names if fnmatch.fnmatchcase(name.casefold(), item)
    ]


def list_names(names: Iterable[str], most: int = 12) -> str:
    """Join the first few names for a message."""
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def list_reasons(reasons: dict[str, str], most: int = 8) -> str:
    """Join the first few columns that were left out, each with its reason."""
    return "; ".join(f"{name!r}: {why}" for name, why in list(reasons.items())[:most])


def unique_names(headings: Iterable[str]) -> list[str]:
    """Trim headings, name the empty ones by their place, and number the repeats."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for place, heading in enumerate(headings, 1):
        name = stem = " ".join(heading.split()) or f"unnamed {place}"
        while name in names:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem} ({copies[stem]})"
        names[name] = None
    return list(names)


def number_names(width: int) -> list[str]:
    """Name the columns of a table without a header: "1", "2" and so on."""
    return [str(place) for place in range(1, width + 1)]


@contextmanager
def reading(
    path: Path, kind: str, errors: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Name the file in a library's complaint; each library has exceptions of its own."""
    try:
        yield
    except MemoryError:
        raise
    except errors as error:
        raise ValueError(f"{path.name} cannot be read as {kind}: {error}") from None


def require(module: str, extra: str, path: Path) -> Any:
    """Import an optional reader, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"Reading {path.name} needs {module}. Install gpucvi with its {extra} extra: "
            f"pip install 'gpucvi[{extra}]'."
        ) from None


def choose_part(path: Path, parts: Sequence[str], wanted: str | None, kind: str) -> str:
    """Return the sheet, array or embedding that is wanted, or else the only one."""
    if wanted is None and len(parts) == 1:
        return parts[0]
    if wanted is not None and wanted in parts:
        return wanted
    if not parts:
        raise ValueError(f"{path.name} has no {kind} with data.")
    problem = f"several {kind}s" if wanted is None else f"no {kind} {wanted!r}"
    raise OptionNeededError(
        f"{path.name} has {problem}.", f"Choose with --{kind} from {list_names(parts)}."
    )
