"""Reading labels that the user brings: columns of the data's own file, or other files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi._runtime.wording import count
from gpucvi.data import roles
from gpucvi.data.noise_labels import is_noise
from gpucvi.io.cells import is_number, is_text, is_word, read_numbers, read_text
from gpucvi.io.folder import LABELS
from gpucvi.io.formats import read_table
from gpucvi.io.layout import HeaderInDoubtError
from gpucvi.io.table import (
    OptionNeededError,
    Table,
    list_names,
    list_reasons,
    match_names,
    split_names,
    unique_names,
)

UNLABELLED = -2
_DISTINCT = "no value repeats"
_MAY_BE_CLASSES = "none", "null"  # among words; among numbers they are gaps
_OWN_HEADINGS = ["row", "cluster", "noise"], ["row", "cluster", "certainty"]


class Labelings(NamedTuple):
    """Label arrays by name, one entry a row of the data; -1 is noise and -2 no label."""

    arrays: dict[str, np.ndarray]
    columns: list[str]  # those of the data's own table that they came from
    files: list[Path]


def read_labelings(
    table: Table, wanted: Sequence[str], option: str, *, by_path: bool = False
) -> Labelings:
    """Read what an option names: columns of `table`, files of labels and earlier results.

    A file's labels go by its path, if there are other labels or `by_path` says so.
    """
    classes = option == "--truth"  # known classes have no noise, so negative ones stay apart
    headings, columns, files = list(table.columns), [], {}
    for item in split_names(wanted, [*headings, *filter(os.path.exists, wanted)]):
        path = Path(item, LABELS) if os.path.isdir(item) else Path(item)
        if match_names(item, headings) or not (path.suffix or os.path.isfile(path)):
            columns += table.find([item], option)
        elif os.path.isfile(path):
            files[item] = path
        else:
            raise ValueError(
                f"{option} names {item!r}, which is neither a file nor a column of "
                f"{table.source}. Its columns are {list_names(headings)}."
            )
    names = list(dict.fromkeys(columns))
    arrays = [read_classes(table, name, classes) for name in names]
    by_path = by_path or len(names) + len(files) > 1
    for item, path in files.items():
        found = _read_file(path, table, option, classes)
        paths = [item] if len(found) == 1 else [f"{item}:{heading}" for heading in found]
        names += paths if by_path else found
        arrays += found.values()
    named = dict(zip(unique_names(names), arrays, strict=True))
    return Labelings(named, columns, list(files.values()))


def find_labelings(
    table: Table, taken: Sequence[str] = (), classes: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the clusterings among the columns not `taken`, and why each other one is none."""
    own = list(table.columns)[:3] in _OWN_HEADINGS
    arrays, left_out = {}, {}
    for name in (name for name in table.columns if name not in taken):
        text = read_text(table, name).drop_null()
        if len(distinct := pc.unique(text)) == len(text):
            left_out[name] = _DISTINCT
        elif own and name != "cluster" and not name.startswith("alternative_"):
            left_out[name] = "part of a result"
        elif roles.is_index_name(name):
            left_out[name] = "identifier"
        elif len(distinct) == 1 and is_word(distinct[0].as_py()):
            left_out[name] = "constant"
        elif _is_measurement(table, name, len(distinct)):
            left_out[name] = "measurement"
        else:
            arrays[name] = read_classes(table, name, classes)
    if not arrays:
        raise ValueError(
            f"{table.source} has no column of labels ({list_reasons(left_out)}). "
            "Give one column for each clustering, and one line for each row."
        )
    return arrays, left_out


def read_classes(table: Table, name: str, classes: bool = False) -> np.ndarray:
    """Number a column's labels from 0, with -1 for negative ones and UNLABELLED for a gap.

    With `classes`, as for known classes, negative labels stay apart, and only -1 becomes -1.
    """
    encoded = pc.utf8_trim_whitespace(read_text(table, name)).dictionary_encode()
    labels = [label.replace("\N{MINUS SIGN}", "-") for label in encoded.dictionary.to_pylist()]
    if words := list(filter(is_word, labels)):
        gaps = set(roles.MISSING).difference(_MAY_BE_CLASSES)
        if 2 * len(words) < len(labels):
            table.notes.append(
                f"Column {name!r} has {list_names(words, 3)} among numbers, taken for a class. "
                "Only negative numbers are noise."
            )
    else:
        gaps, labels = (
            set(roles.MISSING),
            [_drop_decimals(label, table.decimal) for label in labels],
        )
    if _is_measurement(table, name, len(labels)):
        table.notes.append(f"Column {name!r} serves as labels, but looks like a measurement.")
    if not classes:
        labels = ["-1" if is_noise(label) else label for label in labels]
    codes = {"": UNLABELLED, "-1": -1}
    lookup = [codes.setdefault("" if x.lower() in gaps else x, len(codes) - 2) for x in labels]
    places = encoded.indices.fill_null(len(lookup)).to_numpy()
    return np.array([*lookup, UNLABELLED], np.int32)[places]


def _drop_decimals(label: str, decimal: str) -> str:
    """Spell -1.0 and NumPy's -1.000e+00 as -1. Others stay, for 1.1 and 1.10 are two labels."""
    number = label.replace(decimal, ".")
    if number.count(".") == 1 and "," not in number and is_number(number):
        return str(int(float(number))) if float(number).is_integer() else label
    return str(int(label)) if label.isdecimal() else label


def _is_measurement(table: Table, name: str, n_distinct: int) -> bool:
    """Tell whether a column holds more fractions than could be doses or numbered subclusters."""
    if n_distinct <= np.clip(table.n_rows / 4, 10, 100):
        return False
    try:
        values = read_numbers(table, name)
    except ValueError:
        return False
    return values is not None and not roles.is_whole(values)


def _read_as_text(path: Path, n_rows: int) -> Table:
    try:
        return read_table(path, as_text=["*"])
    except HeaderInDoubtError:  # the number of rows settles it
        header = read_table(path, header=False).n_rows > n_rows
        return read_table(path, header=header, as_text=["*"])


def _read_file(path: Path, data: Table, option: str, classes: bool) -> dict[str, np.ndarray]:
    try:
        table = _read_as_text(path, data.n_rows)
    except OptionNeededError as error:  # --sheet, --header and the like are about the data
        raise ValueError(
            f"{option}: {error.args[0]} Save the labels alone, as UTF-8 CSV with a heading above "
            "each column."
        ) from None
    if table.n_rows != data.n_rows:
        advice = "Give one label a row, in the same order."
        if len(table.columns) - data.n_rows in (0, 1):  # the one more names the clusterings
            advice = "Transpose it."
        elif table.n_rows == data.n_rows + 1 and all(map(str.isdecimal, table.columns)):
            advice += " If the first line is a heading, such as the 0 of pandas, delete it."
        raise ValueError(
            f"{option}: {path.name} has {count(table.n_rows, 'row')} of labels, but {data.source} "
            f"has {data.n_rows:,}. {advice}" + "".join(f" {note}" for note in table.notes)
        )
    table.notes.clear()  # those on the layout matter only where the count is wrong
    if len(table.columns) == 1:
        arrays = {name: read_classes(table, name, classes) for name in table.columns}
        left_out: dict[str, str] = {}
    else:
        arrays, left_out = find_labelings(table, classes=classes)
    _check_order(table, [name for name, why in left_out.items() if why == _DISTINCT], data, option)
    table.notes += [
        f"Left out column {name!r} ({why})."
        for name, why in left_out.items()
        if why in ("constant", "measurement")
    ]
    data.notes += [f"{path.name}: {note}" for note in table.notes]
    return arrays


def _check_order(labels: Table, names: Sequence[str], data: Table, option: str) -> None:
    """Refuse if one of the columns `names` shows another order, and none shows the same.

    Each is compared with the data's column of its heading, or else with those of its values.
    """
    problems = []
    for name in names:
        keys = _read_keys(labels, name)
        numbers = keys.to_numpy(zero_copy_only=False) if keys.type == pa.float64() else np.empty(0)
        # Row numbers in order may be made afresh, and so prove little.
        afresh = roles.counts_rows(numbers)
        if keys.null_count == len(keys) or (afresh and name == "row"):
            continue
        twins = [n for n in data.columns if n.casefold() == name.casefold() and not n.isdecimal()]
        must_agree = twins and not afresh and roles.is_whole(numbers)  # fractions get rounded
        for other in twins if twins or afresh else _find_row_names(data):
            ours = _read_keys(data, other)
            alike = ours.type == keys.type
            row = pc.index(pc.equal(ours, keys), False).as_py() if alike else 0
            if row < 0 and not afresh:
                return
            if row >= 0 and (must_agree or (alike and pc.all(pc.is_in(keys, ours)).as_py())):
                problems.append(
                    f"{labels.name_cell(row, name)} holds {read_text(labels, name)[row].as_py()!r} "
                    f"where column {other!r} of {data.source} has "
                    f"{read_text(data, other)[row].as_py()!r}. Put both files in the same order"
                )
        shuffled = not afresh and roles.counts_rows(np.sort(numbers))
        if shuffled and roles.reason_by_values(name, numbers) == "identifier":
            problems.append(f"the rows of {labels.source} are out of order. Sort them by {name!r}")
    if problems:
        raise ValueError(f"{option}: {problems[0]}; or, if they do line up, delete that column.")


def _read_keys(table: Table, name: str) -> pa.Array:
    """Return a column in a form that does not depend on how its file spells it."""
    text = pc.utf8_ltrim(pc.utf8_trim_whitespace(read_text(table, name)), "'")  # see `encode_csv`
    for kind in pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.timestamp("us"):
        with suppress(pa.ArrowInvalid):
            text[: roles.GLANCE].cast(kind)  # since a cast that fails goes on through every cell
            return text.cast(kind)
    return pc.utf8_normalize(text, "NFD")  # as macOS spells the names of files


def _find_row_names(data: Table) -> Iterator[str]:
    """Yield the columns of text, whole numbers or dates whose first values do not repeat."""
    for name, column in data.columns.items():
        head = np.asarray(column[: roles.GLANCE])
        if (is_text(column) or head.dtype.kind in "iuM") and len(set(head)) == len(head):
            yield name
