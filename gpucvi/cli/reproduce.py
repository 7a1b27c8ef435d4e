"""A command as the Python that its report shows."""

from gpucvi.cli.source import LAYOUT, Arguments, Source
from gpucvi.report.code import write_call, write_value

_MOST_LISTED = 24
_OF_OUTPUT = "file", "out", "as_json", "force", "backend", "scheduler", "resume"
_FLAGS = {"ids": "id", "part": "sheet"}


def write_reading(source: Source, given: Arguments) -> str:
    """Write the Python that reads the same rows and columns."""
    features, file = source.features, given["file"]
    options = {"example": given["example"] and str(given["example"])}
    options |= {name: given[name] for name in LAYOUT} | {"part": source.table.part}
    if given["columns"] or len(features.names) <= max(_MOST_LISTED, len(features.left_out)):
        options["columns"] = features.names
    elif features.left_out:
        options["ignore"] = list(features.left_out)
    return write_call("X = gpucvi.read_features", [repr(str(file))] if file else [], options)


def write_ensemble(source: Source, given: Arguments, by_index: bool) -> str:
    """Write DCE-IVI of fitted members as the library's call, and the rest as the command."""
    if by_index and not given["members"]:
        options = {"metric": str(given["metric"]), "random_state": given["seed"]}
        if given["neighbors"] != "exact":
            options["neighbors"] = str(given["neighbors"])
        merging = write_call("merged = gpucvi.DCEIVI", [], options)
        return (
            f"import gpucvi\n\n{write_reading(source, given)}\n{merging}.fit(X)\n"
            "labels = merged.labels_  # -1 is noise"
        )
    return write_command("ensemble", given)


def write_command(command: str, given: Arguments) -> str:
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
