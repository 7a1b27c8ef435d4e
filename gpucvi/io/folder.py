"""A result folder, written whole or not at all and never over what is not this run's own."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np

from gpucvi import __version__
from gpucvi._runtime.archive import encode_json
from gpucvi._runtime.digests import array_pieces, digest_bytes, digest_pieces
from gpucvi.io.staging import BusyError, find_file, replace_files, sole_writer

FORMAT_VERSION = 2
RESULT, LABELS, CANDIDATES = "result.json", "labels.csv", "candidates.csv"
_READINGS = 4  # tries at a folder, which another program may be overwriting


def make_record(command: str, answer: Mapping[str, Any]) -> dict[str, Any]:
    """Return what result.json holds: an answer, and what made it."""
    return {"format_version": FORMAT_VERSION, "command": command, **answer, "versions": versions()}


def versions(*more: str) -> dict[str, str]:
    """Return the versions that a result records, and those of `more` packages."""
    libraries = {n: version(n) for n in ("numpy", "numba", "scipy", "scikit-learn", *more)}
    return {"gpucvi": __version__, "python": python_version(), **libraries}


def count_labels(labels: np.ndarray, noise: np.ndarray) -> dict[str, Any]:
    """Return the counts with which result.json begins."""
    sizes = np.bincount(labels[labels >= 0])
    return {"n_clusters": len(sizes), "cluster_sizes": sizes.tolist(), "n_noise": int(noise.sum())}


def fingerprint(settings: Any, arrays: Iterable[np.ndarray]) -> str:
    """Digest what decides a result: the command's settings and its data."""
    pieces = chain.from_iterable(map(array_pieces, arrays))
    return digest_pieces(chain([encode_json(settings).encode()], pieces))


class FolderError(ValueError):
    """A result may not go into a folder. The message advises in the command line's terms."""

    def __init__(self, cause: str, can_force: bool = False) -> None:
        super().__init__(cause, can_force)
        self.cause, self.can_force = cause, can_force

    def __str__(self) -> str:
        return self.advise("--out another folder", "--force")

    def advise(self, other_folder: str, force: str) -> str:
        """Return the cause and the fix, given how the caller spells the two ways out."""
        overwrite = f", or overwrite with {force}" if self.can_force else ""
        return f"{self.cause}. Give {other_folder}{overwrite}."


class ResultFolder:
    """A folder that is about to get the files `names` and result.json from the run `run`.

    Making one checks that this is allowed, and changes nothing on disk.
    """

    def __init__(
        self, path: Path, names: Iterable[str], run: str, force: bool, inputs: Iterable[Path] = ()
    ) -> None:
        self.path, self.names, self.run, self.force = path, [*names, RESULT], run, force
        self.inputs = list(inputs)
        self._check()

    def _check(self) -> None:
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            problem = "is not writable" if nearest.is_dir() else "is not a folder"
            raise FolderError(f"{nearest} {problem}")
        present = [file for name in self.names if (file := find_file(self.path, name))]
        for file in present:
            if file.is_dir() or (file.exists() and any(map(file.samefile, self.inputs))):
                what = "a folder" if file.is_dir() else "an input of this command"
                raise FolderError(f"{file} is {what}, and would be replaced")
        if present and not self.force and (conflict := self._find_conflict(present)):
            raise FolderError(conflict, can_force=True)

    def _read_earlier(self) -> tuple[str, dict[str, str]] | None:
        """Return the run and the files' digests of the result that is there, if there is one."""
        try:
            earlier = json.loads(_locate(self.path, RESULT).read_bytes())
            return earlier["run"], dict(earlier["files"])
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None

    def _find_stale(self) -> list[str]:
        """List the earlier result's files that this one lacks, but no edited one and no input."""
        _, digests = self._read_earlier() or ("", {})
        return [
            file.name
            for file in self.path.iterdir()
            if file.name in digests
            and file.name not in self.names
            and file.is_file()
            and not any(map(file.samefile, self.inputs))
            and _has_digest(file, digests[file.name])
        ]

    def _find_conflict(self, present: list[Path]) -> str | None:
        if (earlier := self._read_earlier()) is None:
            return f"{present[0]} exists, and is not part of a gpucvi result"
        run, digests = earlier
        if run != self.run:
            return f"{self.path} holds the result of another command or of other data"
        for file in present:
            if file.name != RESULT and not _has_digest(file, digests.get(file.name)):
                return f"{file} has changed since gpucvi wrote it"
        return None

    def write(self, files: Mapping[str, bytes], record: Mapping[str, Any]) -> dict[str, Any]:
        """Write the files and result.json, which vouches for them; return what it holds."""
        digests = {name: digest_bytes(content) for name, content in files.items()}
        record = {**record, "run": self.run, "files": digests}
        contents = {**files, RESULT: (encode_json(record) + "\n").encode()}
        with self._writing():
            self._check()  # again, for another writer may have come first
            replace_files(self.path, contents, self._find_stale())
        return record

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with sole_writer(self.path):
                yield
        except BusyError as error:
            raise FolderError(str(error)) from None


def read_files(folder: Path, command: str, names: tuple[str, ...]) -> list[bytes]:
    """Return some files of a result of `command`, each checked against result.json's digest."""
    for _ in range(_READINGS - 1):
        with suppress(ValueError, OSError):
            return _read_files(folder, command, names)
    return _read_files(folder, command, names)


def _read_files(folder: Path, command: str, names: tuple[str, ...]) -> list[bytes]:
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist.")
    if not (listing := _locate(folder, RESULT)).is_file():
        problem = f"has no {RESULT}" if folder.is_dir() else "is not a folder"
        raise ValueError(f"{folder} {problem}. Give a folder that save() or --out has written.")
    try:
        record = json.loads(listing.read_bytes())
        written_in = record["format_version"]
        if written_in <= FORMAT_VERSION:  # a newer format need not have the other keys
            writer, digests = record["command"], dict(record["files"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{folder / RESULT} is damaged, or was not written by gpucvi.") from None
    if written_in > FORMAT_VERSION:
        raise ValueError(
            f"{folder} is in format {written_in}, and this gpucvi reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gpucvi to open it."
        )
    if writer != command:
        raise ValueError(
            f"{folder} holds a result of `gpucvi {writer}`, and only those of {command} can be "
            "loaded. Read its files directly."
        )
    return [_read_checked(_locate(folder, name), digests.get(name)) for name in names]


def _locate(folder: Path, name: str) -> Path:
    return find_file(folder, name) or folder / name


def _has_digest(file: Path, digest: Any) -> bool:
    return file.is_file() and digest_bytes(file.read_bytes()) == digest


def _read_checked(file: Path, digest: Any) -> bytes:
    fix = "Copy the whole folder again, or save the result again with force=True or --force."
    if not file.is_file():
        raise ValueError(f"{file} is missing. {fix}")
    content = file.read_bytes()
    if digest_bytes(content) != digest:
        raise ValueError(f"{file} is damaged, or is not the one that {RESULT} lists. {fix}")
    return content
