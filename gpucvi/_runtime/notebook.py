"""The hook by which notebooks show a result."""

from typing import ClassVar


class Shown:
    """Gives a result a card in notebooks: its short fields, and the table named by `_shown`."""

    _shown: ClassVar[str] = "table"

    def _repr_html_(self) -> str:
        from gpucvi.report.page import write_card

        return write_card(self, self._shown)
