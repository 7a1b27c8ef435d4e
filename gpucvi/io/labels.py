"""Reading labels that the user brings: columns of the data's own file, or another file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gpucvi.io.cells import MISSING, is_word, read_text
from gpucvi.io.formats import read_table
from gpucvi.io.records import LABELS
from gpucvi.io.table import Table, count, list_names, match_names

UNLABELLED = -2
_MANY_LABELS = 100


class Labelings(NamedTuple):
    """Label arrays by name, one entry a row of the data; -1 is noise and -2 no label."""

    arrays: dict[str, np.ndarray]
    columns: list[str]  # those of the data's own table that they came from
    file: Path | None = None


def read_labelings(table: Table, wanted: Sequence[str], option: str) -> Labelings:
    """Read the columns of `table` that `wanted` names, or the labels in the file it names."""
    if len(wanted) == 1 and not match_names(wanted[0], list(table.columns)):
        path = Path(wanted[0])
        if wanted[0] and (path / LABELS).is_file():  # the folder of an earlier result
            path /= LABELS
        if path.is_file():
            return Labelings(_read_file(path, table, option), [], path)
        if path.suffix and "," not in wanted[0]:
            raise ValueError(
                f"{option} names {wanted[0]!r}, which is neither a file nor a column of "
                f"{table.source}. Its columns are {list_names(table.columns)}."
            )
    names = table.find(wanted, option)
    return Labelings({name: read_classes(table, name) for name in names}, names)


def read_all_labelings(table: Table, taken: Sequence[str]) -> tuple[Labelings, dict[str, str]]:
    """Read every column but those `taken`; also return the reasons for leaving out any more."""
    arrays = {name: read_classes(table, name) for name in table.columns if name not in taken}
    kept = {name: labels for name, labels in arrays.items() if _repeats(labels)}
    if not kept:
        raise ValueError(
            f"{table.source} has no column of labels in which a value repeats. "
            "Give one column for each clustering, and one line for each row."
        )
    left_out = {name: "no value repeats" for name in arrays if name not in kept}
    return Labelings(kept, list(kept)), left_out


def _repeats(labels: np.ndarray) -> bool:
    return bool(0 < (labels != UNLABELLED).sum() > labels.max() + 1)


def read_classes(table: Table, name: str) -> np.ndarray:
    """Number a column's labels from 0, with -1 for the label -1 and UNLABELLED for a gap."""
    cells = pc.utf8_trim_whitespace(read_text(table, name))
    encoded = cells.dictionary_encode()
    labels = encoded.dictionary.to_pylist()
    # Among words, "None" or "NA" may well be a class; among numbers it is a gap.
    numeric = not any(is_word(label) for label in labels)
    codes: dict[str, int] = {"": UNLABELLED, "-1": -1}
    if numeric:
        labels = ["" if x.lower() in MISSING else re.sub(r"\.0*$", "", x) for x in labels]
    lookup = [codes.setdefault(label, len(codes) - 2) for label in labels]
    if numeric and _MANY_LABELS < len(codes) < len(cells) and any("." in x for x in labels):
        table.notes.append(f"Column {name!r} serves as labels, but looks like a measurement.")
    places = encoded.indices.fill_null(len(lookup)).to_numpy()
    return np.array([*lookup, UNLABELLED], np.int32)[places]


def _read_file(path: Path, data: Table, option: str) -> dict[str, np.ndarray]:
    table = read_table(path, as_text=["*"])
    if table.n_rows != data.n_rows:
        raise ValueError(
            f"{option}: {path.name} has {count(table.n_rows, 'row')} of labels, but {data.source} "
            f"has {data.n_rows:,}. Give one label a row, in the same order. {' '.join(table.notes)}"
        )
    names = list(table.columns)
    if names[:3] == ["row", "cluster", "noise"]:  # an earlier result
        names = ["cluster"]
    arrays = {name: read_classes(table, name) for name in names}
    kept = {name: labels for name, labels in arrays.items() if labels.max() + 1 < len(labels)}
    for name in arrays.keys() - kept.keys():  # a column in which no value repeats names the rows
        _check_order(table, data, name, option)
    return kept or arrays


def _check_order(labels: Table, data: Table, name: str, option: str) -> None:
    """Where both files name their rows under one heading, require the same order."""
    if name not in data.columns or name.isdecimal():
        return
    ours, theirs = (pc.utf8_trim_whitespace(read_text(table, name)) for table in (data, labels))
    row = pc.index(pc.equal(ours, theirs), False).as_py()
    if row >= 0:
        raise ValueError(
            f"{option}: {labels.name_cell(row, name)} holds {theirs[row].as_py()!r} where "
            f"{data.source} has {ours[row].as_py()!r}. Put both files in the same order."
        )
