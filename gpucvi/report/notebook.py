"""How results show in a notebook."""

import dataclasses
from typing import Any, ClassVar

from gpucvi.report.templating import render, tabulate, write

_MOST_ROWS = 30


class Shown:
    """Gives a result a card in notebooks: its short fields, and the table named by `_shown`."""

    _shown: ClassVar[str] = "table"

    def _repr_html_(self) -> str:
        result: Any = self
        fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
        values = {field.name: getattr(self, field.name) for field in fields if field.repr}
        facts = [
            (name, text)
            for name, value in values.items()
            if value is not None and not getattr(value, "ndim", 0) and (text := write(value))
        ]
        frame = getattr(self, self._shown)
        frame = frame.reset_index() if frame.index.name else frame
        table = tabulate(without_blanks(frame), _MOST_ROWS)
        return render("card.html", title=type(self).__name__, facts=facts, table=table)


def without_blanks(frame: Any) -> Any:
    """Drop the parameters, which names repeat, and the reasons if there are none."""
    blank = "reason" in frame and not frame["reason"].astype(bool).any()
    return frame.drop(columns=["params", *["reason"] * blank], errors="ignore")
