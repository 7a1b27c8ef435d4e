"""How results show in a notebook."""

import dataclasses
from typing import Any

from gpucvi.report.templating import render, tabulate, write

_MOST_ROWS = 30


def write_card(result: Any, table_name: str) -> str:
    """Return the HTML of a result's short fields and one of its tables."""
    fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
    values = {field.name: getattr(result, field.name) for field in fields if field.repr}
    facts = [
        (name, text)
        for name, value in values.items()
        if value is not None and not getattr(value, "ndim", 0) and (text := write(value))
    ]
    frame = getattr(result, table_name)
    frame = frame.reset_index() if frame.index.name else frame
    table = tabulate(without_blanks(frame), _MOST_ROWS)
    return render("card.html", title=type(result).__name__, facts=facts, table=table)


def without_blanks(frame: Any) -> Any:
    """Drop the parameters, which names repeat, and the reasons if there are none."""
    blank = "reason" in frame and not frame["reason"].astype(bool).any()
    return frame.drop(columns=["params", *["reason"] * blank], errors="ignore")
