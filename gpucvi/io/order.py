"""Checking that a file of labels lists the rows in the data's order, where it names them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucvi.data import roles
from gpucvi.io.cells import is_text, read_text
from gpucvi.io.table import Table


def check_order(labels: Table, names: Sequence[str], data: Table, option: str) -> None:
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
