"""What the commands that read a table have in common: the checks before, and the output after."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gpucvi._runtime.wording import count
from gpucvi.backend import get_backend
from gpucvi.cli.batch import ResumableFolder, connect
from gpucvi.cli.source import Arguments, Source
from gpucvi.cli.terminal import Facts, computing, one_line, show
from gpucvi.io.encoding import encode_json
from gpucvi.io.folder import ResultFolder, make_record
from gpucvi.io.table import list_names


class Job:
    """One run of a command that writes the files `names`. Making it vets settings and folder.

    `settings` is all that decides the result beside the data.
    """

    def __init__(
        self, arguments: Arguments, source: Source, settings: dict[str, Any], names: Sequence[str]
    ) -> None:
        self.arguments, self.source, self.settings = arguments, source, settings
        self.folder: ResultFolder | None = None
        self.warnings: list[str] = []
        get_backend(settings["backend"])
        source.check_metric(settings["metric"])
        if (out := arguments["out"]) is not None:
            kind = ResumableFolder if arguments.get("resume") else ResultFolder
            run = source.fingerprint(settings)
            self.folder = kind(out, names, run, arguments["force"], source.files)

    def was_finished(self) -> bool:
        """Tell whether a resumed run has nothing left to do, and if so say it."""
        folder = self.folder
        if not isinstance(folder, ResumableFolder) or (record := folder.finished()) is None:
            return False
        notice = one_line(f"Already finished: see {folder.path}")
        print(encode_json(record) if self.arguments["as_json"] else notice)
        return True

    @contextmanager
    def computing(self) -> Iterator[dict[str, Any]]:
        """Collect the warnings, and yield `executor=` and `checkpoint=` for the library."""
        kept = self.folder.checkpoint if isinstance(self.folder, ResumableFolder) else None
        with connect(self.arguments.get("scheduler")) as client, computing() as self.warnings:
            yield {"executor": client, "checkpoint": kept}

    def record(self, answer: dict[str, Any]) -> dict[str, Any]:
        """Return result.json: an answer, with what was read, used and left out."""
        table, features = self.source.table, self.source.features
        notes = [*table.notes, *answer.get("notes", ()), *self.warnings]
        reading = {
            "source": table.source,
            "part": table.part,
            "n_rows": len(features.complete),
            "n_missing": len(features.complete) - len(features.X),
            "missing": features.gaps,
            "columns": features.names,
            "left_out": features.left_out,
            "notes": list(dict.fromkeys(notes)),
            "metric": self.settings["metric"],
            "seed": self.settings["seed"],
        }
        return make_record(self.settings["command"], answer | reading)

    def data_facts(self, result: str) -> Facts:
        """Say what was read; rows with gaps get no `result`."""
        source, features = self.source, self.source.features
        rows, names = count(len(features.X), "row"), features.names
        part = f" ({source.table.part})" if source.table.part else ""
        data = f"{rows} and {count(len(names), 'column')} of {source.table.source}{part}: "
        if not names:
            data = f"{rows} of {source.table.source}, with the members "
        facts = [("Data", data + list_names(names or source.partitions))]
        facts += [("Left out", f"{found} ({why})") for why, found in by_reason(features.left_out)]
        if n_missing := len(features.complete) - len(features.X):
            gaps = f"{count(n_missing, 'row')} with gaps in {list_names(features.gaps)}"
            facts.append(("Missing", f"no {result} for {gaps}"))
        return facts

    def run_facts(self, record: dict[str, Any]) -> Facts:
        """Say how the result was computed."""
        facts = [("Note", note) for note in record["notes"]]
        if record.get("neighbors") == "approximate":
            facts.append(("Neighbours", "approximate"))
        how = f" ({record['engine']}), seed {record['seed']}" if "engine" in record else ""
        return [*facts, ("Ran on", record["backend"] + how)]

    def finish(
        self,
        record: dict[str, Any],
        encode_files: Callable[[], dict[str, bytes]],
        headline: str,
        facts: Facts,
        rows: list[list[str]],
    ) -> None:
        """Write the folder, if there is one, and print the summary or the JSON."""
        saved = "nothing; add --out DIR to write the result"
        if self.folder is not None:
            record = self.folder.write(encode_files(), record)
            saved = f"{', '.join(self.folder.names)} in {self.folder.path}"
        if self.arguments["as_json"]:
            print(encode_json(record))
        else:
            show(headline, [*facts, ("Saved", saved)], rows)


def by_reason(reasons: dict[str, str]) -> list[tuple[str, str]]:
    """Return each reason once, with a list of the names that have it."""
    return [
        (reason, list_names(name for name in reasons if reasons[name] == reason))
        for reason in dict.fromkeys(reasons.values())
        if reason
    ]
