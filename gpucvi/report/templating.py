"""Filling the HTML templates, in which every value is escaped."""

import math
import numbers
from functools import cache
from pathlib import Path
from typing import Any

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: Any) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["vendored"] = lambda name: (_TEMPLATES / "vendor" / name).read_text("utf-8")
    return environment


def tabulate(frame: Any, most: int) -> dict[str, Any]:
    """Return a DataFrame's headings, and its first rows' cells as text and a sort key."""
    shown = frame.head(most)
    numeric = [dtype.kind in "iuf" for dtype in shown.dtypes]
    specs = [_choose_spec(name, column) for name, column in shown.items()]
    rows = [
        [
            (write(value, spec), float(value) if is_number and value == value else None)
            for value, is_number, spec in zip(row, numeric, specs, strict=True)
        ]
        for row in shown.itertuples(index=False, name=None)
    ]
    headings = [(str(name), kind) for name, kind in zip(shown.columns, numeric, strict=True)]
    return {"headings": headings, "rows": rows, "n_more": len(frame) - len(shown)}


def _choose_spec(name: Any, column: Any) -> str:
    """Choose one format for a column of numbers, so that its decimal points line up."""
    if name in ("noise", "share"):
        return ".1%"
    if column.dtype.kind != "f":
        return ""
    sizes = column.abs()[column.abs() < math.inf]
    if (sizes % 1 == 0).all() or not 0.01 <= sizes.max() < 1e9:
        return ""
    return f",.{1 if sizes.max() >= 1000 else 2 if sizes.max() >= 10 else 3}f"


def write(value: Any, spec: str = "") -> str:
    """Write a value for people to read."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={write(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(write, value))
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    if math.isnan(number := float(value)):
        return "–"
    if spec:
        return format(number, spec)
    if number.is_integer() and abs(number) < 1e15:
        return f"{int(number):,}"
    return f"{number:,.3f}" if 0.01 <= abs(number) < 1e6 else f"{number:.3g}"
