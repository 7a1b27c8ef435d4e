"""A folder of finished results, one file each, named by the digest of all that decides it."""

import os
from pathlib import Path
from typing import Any

from gpucvi._runtime.files import read_sealed, remove_partials, write_sealed


class Checkpoint:
    """Each file is sealed with its key: one that is cut short, altered or renamed is absent."""

    def __init__(self, folder: Any) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}.")
        self.folder = Path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            remove_partials(self.folder)
        except OSError as error:
            raise self._explain(error) from error

    def read(self, key: str) -> bytes | None:
        """Return what was kept under a key, or None."""
        return read_sealed(self.folder / f"{key}.task", key)

    def write(self, key: str, content: bytes) -> None:
        """Keep the whole content, or nothing."""
        try:
            write_sealed(self.folder / f"{key}.task", key, content)
        except OSError as error:
            raise self._explain(error) from error

    def _explain(self, error: OSError) -> OSError:
        return OSError(
            error.errno,
            f"The checkpoint in {self.folder} cannot be written: {error.strerror}. Make room or "
            "give another folder, and run again; what it already holds stays valid.",
        )
