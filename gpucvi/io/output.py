"""Writing a result folder: whole files or none, and never over what is not this run's own."""

import csv
import hashlib
import io
import json
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpucvi.io.cells import is_text

FORMAT_VERSION = 1
RESULT = "result.json"

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_PLAIN_NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"


def encode_csv(columns: Mapping[str, Any]) -> bytes:
    """Write columns as UTF-8 CSV in which text stays text when a spreadsheet opens it."""
    heading = io.StringIO()
    csv.writer(heading, lineterminator="\n").writerow(_defuse(pa.array(list(columns))).to_pylist())
    arrays = [pa.array(column, from_pandas=True) for column in columns.values()]
    table = pa.table([_defuse(a) if is_text(a) else a for a in arrays], names=list(columns))
    rows = io.BytesIO()
    arrow_csv.write_csv(table, rows, arrow_csv.WriteOptions(include_header=False))
    return heading.getvalue().encode() + rows.getvalue()


def _defuse(cells: pa.Array) -> pa.Array:
    formula = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(formula).as_py():
        return cells
    formula = pc.and_not(formula, pc.match_substring_regex(cells, _PLAIN_NUMBER))
    return pc.if_else(formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def encode_json(value: Any, indent: int | None = 2) -> str:
    """Write strict JSON, in which NaN and infinity become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def fingerprint(settings: Any, arrays: Iterable[np.ndarray]) -> str:
    """Digest what decides a result: the command's settings and its data."""
    digest = hashlib.sha256(encode_json(settings).encode())
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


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
        present = [self.path / name for name in self.names if os.path.lexists(self.path / name)]
        for file in present:
            if file.is_dir() or (file.exists() and any(map(file.samefile, self.inputs))):
                what = "a folder" if file.is_dir() else "an input of this command"
                raise FolderError(f"{file} is {what}, and would be replaced")
        if present and not self.force and (conflict := self._find_conflict(present)):
            raise FolderError(conflict, can_force=True)

    def _read_earlier(self) -> tuple[str, dict[str, str]] | None:
        """Return the run and the files' digests of the result that is there, if there is one."""
        try:
            earlier = json.loads((self.path / RESULT).read_bytes())
            return earlier["run"], dict(earlier["files"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _find_stale(self) -> list[Path]:
        """List the earlier result's files that this one lacks, but no edited one and no input."""
        _, digests = self._read_earlier() or ("", {})
        return [
            file
            for file in self.path.iterdir()
            if file.name in digests
            and file.name not in self.names
            and file.is_file()
            and not any(map(file.samefile, self.inputs))
            and digests[file.name] == digest_bytes(file.read_bytes())
        ]

    def _find_conflict(self, present: list[Path]) -> str | None:
        if (earlier := self._read_earlier()) is None:
            return f"{present[0]} exists, and is not part of a gpucvi result"
        run, digests = earlier
        if run != self.run:
            return f"{self.path} holds the result of another command or of other data"
        for file in present:
            if file.name != RESULT and digests.get(file.name) != digest_bytes(file.read_bytes()):
                return f"{file} has changed since gpucvi wrote it"
        return None

    def write(self, files: Mapping[str, bytes], record: Mapping[str, Any]) -> dict[str, Any]:
        """Write the files, and last result.json, which vouches for them; return what it holds."""
        self._check()  # again, for the work may have taken long
        digests = {name: digest_bytes(content) for name, content in files.items()}
        record = {**record, "run": self.run, "files": digests}
        contents = {**files, RESULT: (encode_json(record) + "\n").encode()}
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gpucvi-", dir=self.path) as staging:
            for name, content in contents.items():
                with open(Path(staging, name), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for stale in self._find_stale():
                stale.unlink()
            for name in contents:
                os.replace(Path(staging, name), self.path / name)
        return record


def digest_bytes(content: bytes) -> str:
    """Return the digest under which result.json lists a file."""
    return hashlib.sha256(content).hexdigest()
