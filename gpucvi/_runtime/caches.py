"""Where caches go when their usual folder cannot be written, as on a read-only root."""

import atexit
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def private_folder() -> Path:
    """Return a folder under TMPDIR that only this user can write; OSError if there is none.

    Compiled code is loaded from it, so a folder of that name which others control is passed over.
    """
    if hasattr(os, "geteuid"):
        folder = Path(tempfile.gettempdir(), f"gpucvi-{os.geteuid()}")
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        found = folder.lstat()
        if (
            found.st_uid == os.geteuid()
            and stat.S_ISDIR(found.st_mode)
            and not found.st_mode & 0o22
        ):
            return folder
    folder = Path(tempfile.mkdtemp(prefix="gpucvi-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def redirect_cache(variable: str, usual: str) -> None:
    """Point a library's environment variable into `private_folder` if `usual` cannot be written."""
    if variable in os.environ:
        return
    path = Path(os.path.expanduser(usual))  # still relative for a user without a home
    nearest = next(filter(os.path.exists, (path, *path.parents)), path)
    if not (path.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK)):
        with suppress(OSError):
            os.environ[variable] = str(private_folder() / path.name)
