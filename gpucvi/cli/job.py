"""One run of a command that reads a table: the checks before it, and the output after."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from typer import BadParameter

from gpucvi._runtime.archive import encode_json
from gpucvi.backend import get_backend
from gpucvi.cli.options import Arguments
from gpucvi.cli.source import Source
from gpucvi.cli.terminal import computing, one_line, show
from gpucvi.data.preprocessing import Encoder
from gpucvi.io.encoding import encode_frame, encode_rows
from gpucvi.io.folder import CANDIDATES, LABELS, RESULT, ResultFolder, make_record, versions
from gpucvi.report.page import Page, write_page
from gpucvi.report.summary import Summary, other_notes

_REPORT = "report.html"
CLUSTERING_FILES = _REPORT, LABELS, CANDIDATES


class Job:
    """A run that writes the files `names`. Making it checks the settings and the folder.

    `settings` is all that decides the result beside the data.
    """

    def __init__(
        self,
        command: str,
        arguments: Arguments,
        source: Source,
        settings: dict[str, Any],
        names: Sequence[str],
    ) -> None:
        self.command, self.arguments, self.source = command, arguments, source
        self.folder: ResultFolder | None = None
        self.warnings: list[str] = []
        get_backend(arguments["backend"])
        if (out := arguments["out"]) is not None:
            kind = _ResumableFolder if arguments.get("resume") else ResultFolder
            run = source.fingerprint({"command": command, **settings})
            self.folder = kind(out, names, run, arguments["force"], source.files)

    def was_finished(self) -> bool:
        """Tell whether a resumed run has nothing left to do, and if so say it."""
        folder = self.folder
        if not isinstance(folder, _ResumableFolder) or (record := folder.finished()) is None:
            return False
        notice = one_line(f"Already finished: see {folder.path}")
        print(encode_json(record) if self.arguments["as_json"] else notice)
        return True

    @contextmanager
    def computing(self) -> Iterator[dict[str, Any]]:
        """Collect the warnings, and yield `executor=` and `checkpoint=` for the library."""
        kept = self.folder.checkpoint if isinstance(self.folder, _ResumableFolder) else None
        with _connect(self.arguments.get("scheduler")) as client, computing() as self.warnings:
            yield {"executor": client, "checkpoint": kept}

    def record(
        self,
        answer: dict[str, Any],
        encoder: Encoder | None,
        usable: np.ndarray,
        ignored: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Return result.json: an answer, with what was read, used and left out.

        The columns `ignored` were read, but the winner's view does without them.
        """
        table, features = self.source.table, self.source.features
        uses = dict(encoder.uses) if encoder else {}
        reasons = features.withheld | (encoder.left_out if encoder else {})
        reasons |= dict.fromkeys(ignored, "the clusters are clearer without")
        if encoder and not uses:  # the columns of an array
            uses = dict.fromkeys(table.entries, "number")
        left_out = {name: reasons[name] for name in table.columns if name in reasons}
        uses |= {name: f"left out: {reason}" for name, reason in left_out.items()}
        used = (encoder and encoder.columns) or [name for name in uses if name not in left_out]
        notes = [*(encoder.notes if encoder else ()), *answer.get("notes", ())]
        gaps = features.X.isna().sum() if hasattr(features.X, "isna") else {}
        metric = self.arguments.get("metric") or (encoder.metric if encoder else "euclidean")
        reading = {
            "source": table.source,
            "part": table.part,
            "n_rows": len(usable),
            "n_columns": len(used) or (0 if table.matrix is None else table.matrix.shape[1]),
            "n_missing": int((~usable).sum()),
            "missing": {name: int(gaps[name]) for name in used if gaps.get(name)},
            "columns": used,
            "column_uses": {name: uses[name] for name in table.columns if name in uses},
            "left_out": left_out,
            "notes": list(dict.fromkeys([*table.notes, *other_notes(notes), *self.warnings])),
            "metric": metric,
            "seed": self.arguments.get("seed"),
        }
        return make_record(self.command, answer | reading)

    def encode_clustering(
        self, columns: Mapping[str, np.ndarray], usable: np.ndarray, candidates: Any, page: Page
    ) -> dict[str, bytes]:
        """Return `CLUSTERING_FILES`. `columns` are those of labels.csv, for the `usable` rows."""
        return {
            LABELS: encode_rows(columns, usable, self.source.ids),
            CANDIDATES: encode_frame(candidates),
            _REPORT: write_page(replace(page, subject=self.source.table.source)).encode(),
        }

    def finish(
        self, record: dict[str, Any], summary: Summary, encode: Callable[[], dict[str, bytes]]
    ) -> None:
        """Write the folder, if there is one, and print the summary or the JSON."""
        saved = "nothing; add --out DIR to write the result"
        if self.folder is not None:
            record = self.folder.write(encode(), record)
            saved = f"{', '.join(self.folder.names)} in {self.folder.path}"
        summary = summary._replace(facts=[*summary.facts, ("Saved", saved)])
        show(summary, record, self.arguments["as_json"])


class _ResumableFolder(ResultFolder):
    """A result folder that holds the run's checkpoint until the result is complete."""

    @property
    def checkpoint(self) -> Path:
        """The folder of the run's finished tasks."""
        return self.path / f"checkpoint-{self.run[:16]}"

    def finished(self) -> dict[str, Any] | None:
        """Return the record of this run's result, if these versions have written all of it."""
        files = [self.path / name for name in self.names]
        if self.force or not all(map(Path.is_file, files)) or self._find_conflict(files):
            return None
        record = json.loads((self.path / RESULT).read_bytes())
        if record.get("versions") != versions():
            return None
        with self._writing():  # which clears up after a run that was killed as it ended
            shutil.rmtree(self.checkpoint, ignore_errors=True)
        return record

    def write(self, files: Mapping[str, bytes], record: Mapping[str, Any]) -> dict[str, Any]:
        written = super().write(files, record)
        shutil.rmtree(self.checkpoint, ignore_errors=True)
        return written


def check_batch_options(scheduler: str | None, resume: bool, out: Path | None) -> None:
    """Refuse what cannot work, before a large file is read."""
    if resume and out is None:
        raise BadParameter("--resume keeps its checkpoint under --out; give --out DIR.")
    if scheduler is not None and not scheduler.strip():
        raise BadParameter("--scheduler is empty; give an address such as tcp://host:8786.")
    if scheduler is not None and find_spec("distributed") is None:
        raise RuntimeError("--scheduler needs Dask; install gpucvi with its dask extra.")


def _connect(scheduler: str | None) -> AbstractContextManager[Any]:
    """Return a Dask client to enter, or without an address something that gives None."""
    if scheduler is None:
        return nullcontext()
    try:
        return import_module("distributed").Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RuntimeError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler."
        ) from error
