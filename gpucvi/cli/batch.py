"""What a batch job adds to a command: --scheduler and --resume."""

import json
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from typer import BadParameter

from gpucvi.io.folder import RESULT, ResultFolder, versions


class ResumableFolder(ResultFolder):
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


def check_options(scheduler: str | None, resume: bool, out: Path | None) -> None:
    """Refuse what cannot work, before a large file is read."""
    if resume and out is None:
        raise BadParameter("--resume keeps its checkpoint under --out; give --out DIR.")
    if scheduler is not None and not scheduler.strip():
        raise BadParameter("--scheduler is empty; give an address such as tcp://host:8786.")
    if scheduler is not None and find_spec("distributed") is None:
        raise RuntimeError("--scheduler needs Dask; install gpucvi with its dask extra.")


def connect(scheduler: str | None) -> AbstractContextManager[Any]:
    """Return a Dask client to enter, or without an address something that gives None."""
    if scheduler is None:
        return nullcontext()
    try:
        return import_module("distributed").Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RuntimeError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler."
        ) from error
