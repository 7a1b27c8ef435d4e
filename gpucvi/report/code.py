"""Writing the Python that a report shows."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

_LINE = 84


def write_call(start: str, arguments: Sequence[str], options: Mapping[str, Any]) -> str:
    """Write a Python call, given up to its bracket, with the options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    parts = [*arguments, *(f"{name}={value!r}" for name, value in given.items())]
    if len(line := f"{start}({', '.join(parts)})") <= _LINE:
        return line
    parts = [*arguments, *(f"{name}={write_value(value)}" for name, value in given.items())]
    return f"{start}(\n" + textwrap.indent("".join(f"{part},\n" for part in parts), "    ") + ")"


def write_value(value: Any) -> str:
    """Write a value as Python; a long list takes several lines."""
    if not isinstance(value, list) or len(repr(value)) <= _LINE - 16:
        return repr(value)
    lines = [""]
    for item in map(repr, value):
        if lines[-1] and len(lines[-1]) + len(item) > _LINE - 10:
            lines.append("")
        lines[-1] += f"{item}, "
    return "[\n" + "".join(f"    {line.rstrip()}\n" for line in lines) + "]"
