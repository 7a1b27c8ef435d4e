"""Reading a file in Python as the command line does."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpucvi.io.examples import EXAMPLES, TRUTH, make_example
from gpucvi.io.features import choose_features
from gpucvi.io.formats import read_table

if TYPE_CHECKING:
    import pandas as pd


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
