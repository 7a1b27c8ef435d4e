"""A folder of finished results, one file each, named by the digest of all that decides it."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

_SEAL = 32  # bytes of a SHA-256


class Checkpoint:
    """Each file is a seal and then the content. The seal covers the key too, so a file that is
    cut short, altered or renamed counts as absent. For that reason none needs to be synced.
    """

    def __init__(self, folder: Any) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}.")
        self.folder = Path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._explain(error) from error

    def read(self, key: str) -> bytes | None:
        """Return what was kept under a key, or None."""
        try:
            stored = (self.folder / f"{key}.task").read_bytes()
        except OSError:
            return None
        content = stored[_SEAL:]
        return content if stored[:_SEAL] == _seal(key, content) else None

    def write(self, key: str, content: bytes) -> None:
        """Keep the whole content, or nothing."""
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            partial.write_bytes(_seal(key, content) + content)
            partial.replace(self.folder / f"{key}.task")
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise self._explain(error) from error

    def _explain(self, error: OSError) -> OSError:
        return OSError(
            error.errno,
            f"The checkpoint in {self.folder} cannot be written: {error.strerror}. Make room or "
            "give another folder, and run again; what it already holds stays valid.",
        )


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
