"""Replacing several files of a folder at once, by one writer at a time.

The folder itself is never renamed: it may be a mount point, the current directory, or hold files
of the user's. And a rename changes only one name. So for a moment every name is a symbolic link:

    labels.csv -> .gpucvi-staging/current/labels.csv        current -> old, and then current -> new

One rename of `current` then changes all the files, for every program that reads them. Afterwards
`_settle` puts the files themselves in place of the links. If the writer is killed first, the links
still show one whole result, and the next writer settles them.

Where there are no links, as on Windows, all the old files leave before a new one arrives. A kill
may then leave the folder short of some, but never mixed, and `find_file` knows where they are.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gpucvi._runtime.files import PREFIX, write_new

_LOCK, _STAGING = f"{PREFIX}lock", f"{PREFIX}staging"
_PATIENCE = 120  # seconds to wait for another writer


class BusyError(OSError):
    """Another writer has held a folder for too long."""


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make a folder if need be, keep other writers out, and clear up after any that was killed."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(f"Another program has been writing {folder} for {_PATIENCE} s") from None
    try:
        _settle(folder)
        yield
    finally:
        with suppress(OSError):  # while it is held; a writer that had opened it then opens anew
            (folder / _LOCK).unlink()
        lock.release()


def replace_files(folder: Path, contents: Mapping[str, bytes], obsolete: Iterable[str]) -> None:
    """Write some files and remove others, in one step. The caller must be the `sole_writer`."""
    staging, names = folder / _STAGING, [*obsolete, *contents]
    try:
        for part in staging, staging / "old", staging / "new":
            part.mkdir()
        for name, content in contents.items():
            write_new(staging / "new" / name, content)
        if _make_link(staging / "current", "old"):
            _switch_by_links(folder, names)
        else:
            for name in reversed(names):
                if os.path.lexists(folder / name):
                    os.replace(folder / name, staging / "old" / name)
            os.replace(staging / "new", staging / "current")
        _settle(folder)
    except BaseException:
        _settle(folder)  # also if it was the settling that Ctrl-C stopped
        raise


def find_file(folder: Path, name: str) -> Path | None:
    """Return where a folder's file is, even after a killed write; None if it has no such file."""
    file = folder / name
    if os.path.lexists(file) and not _is_staged_link(file):
        return file
    staged = _staged_files(folder)
    return staged / name if staged and (staged / name).exists() else None


def _make_link(link: Path, target: str) -> bool:
    if os.name == "posix":
        with suppress(OSError):
            os.symlink(target, link)
    return link.is_symlink()


def _switch_by_links(folder: Path, names: list[str]) -> None:
    staging = folder / _STAGING

    def point(link: Path, target: str) -> None:
        os.symlink(target, staging / "link")
        os.replace(staging / "link", link)

    for name in names:
        if (folder / name).exists():
            try:
                os.link((folder / name).resolve(), staging / "old" / name)
            except OSError:  # the file is another user's, or there are no hard links here
                shutil.copy(folder / name, staging / "old" / name)
        point(folder / name, f"{_STAGING}/current/{name}")
    point(staging / "current", "new")


def _is_staged_link(file: Path) -> bool:
    try:
        return os.readlink(file) == f"{_STAGING}/current/{file.name}"
    except OSError:
        return False


def _staged_files(folder: Path) -> Path | None:
    """Return the part of the staging folder that holds the files that count, old or new."""
    staging = folder.resolve() / _STAGING
    parts = (Path(os.path.realpath(staging / part)) for part in ("current", "old"))
    return next((part for part in parts if part.parent == staging and part.is_dir()), None)


def _settle(folder: Path) -> None:
    """Finish a write that had switched to its new files, or else undo it. Any step may be cut."""
    if staged := _staged_files(folder):
        for file in list(staged.iterdir()):
            place = folder / file.name
            if _is_staged_link(place) or not os.path.lexists(place):
                os.replace(file, place)
        with suppress(FileNotFoundError):  # first, for without `current` these would count again
            shutil.rmtree(staged.with_name("old"))
    entries = list(folder.iterdir())
    for entry in entries:
        if _is_staged_link(entry):  # to a file that only the other result has
            entry.unlink()
    for entry in entries:
        if entry.name.startswith(PREFIX) and entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
