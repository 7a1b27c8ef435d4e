"""Writing the Python that a report shows."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

_LINE = 84
_OF_OUTPUT = "file", "out", "as_json", "force", "backend", "scheduler", "resume"
_FLAGS = {"ids": "id", "part": "sheet"}  # the parameters that are not named as their options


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


def write_command(command: str, given: Mapping[str, Any]) -> str:
    """Write the command as Python, where it does more than one call of the library."""
    words = [command, *([str(given["file"])] if given["file"] else [])]
    for name, value in given.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if name in _OF_OUTPUT or value is None:
            continue
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        else:
            words += [
                f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])
            ]
    words.append("--out=again")
    return f"from gpucvi.cli import main\n\nmain({write_value(words)})"
