"""Single files that appear whole or not at all, and files that can tell if they are damaged."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from gpucvi._runtime.digests import digest_pieces

PREFIX = ".gpucvi-"  # of everything that gpucvi keeps in a folder only while it writes there

_SEAL = 32  # bytes of a SHA-256


def write_new(file: Path, content: bytes, *, sync: bool = True) -> None:
    """Make a file. With `sync`, its content is on the disk when this returns."""
    with open(file, "xb") as stream:
        stream.write(content)
        if sync:
            stream.flush()
            os.fsync(stream.fileno())


def replace_file(file: Path, content: bytes, *, sync: bool = True) -> None:
    """Write the content under a temporary name beside a file, and then rename it over the file."""
    while True:
        partial = file.with_name(f"{PREFIX}{uuid.uuid4().hex}.partial")
        try:
            write_new(partial, content, sync=sync)
            try:
                return os.replace(partial, file)
            except FileNotFoundError:
                if partial.exists():  # otherwise another writer's `remove_partials` took it
                    raise
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise


def remove_partials(folder: Path) -> None:
    """Remove what killed calls of `replace_file` left. A call that is under way starts again."""
    for partial in folder.glob(f"{PREFIX}*.partial"):
        with suppress(OSError):
            partial.unlink()


def write_sealed(file: Path, key: str, content: bytes) -> None:
    """Write a digest of `key` and the content, and then the content.

    The file is not synced, because `read_sealed` notices what a power cut may do to it.
    """
    replace_file(file, _seal(key, content) + content, sync=False)


def read_sealed(file: Path, key: str) -> bytes | None:
    """Return a file's content, or None if it is absent, damaged or sealed under another key."""
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    content = stored[_SEAL:]
    return content if stored[:_SEAL] == _seal(key, content) else None


def _seal(key: str, content: bytes) -> bytes:
    return bytes.fromhex(digest_pieces([key.encode(), content]))
