"""The bytes of a text file, compressed or not, within the limit on expanded size."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gpucvi.io.limits import CELL_BYTES, check_expansion, ordinary_size

ERRORS = OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, NotImplementedError
"""What the libraries raise for a file that they cannot decompress."""

_CHUNK_BYTES = 2**22
_FEWEST_JUDGED = 2**27  # bytes of text, from which the size of the rest is estimated


def _open_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = _list_members(archive)
    if len(members) != 1 or members[0].flag_bits & 1:  # the flag for a password
        raise OSError("it must hold one file, without a password. Unpack it, and give the table.")
    return archive.open(members[0])


def _list_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List the files, without the hidden ones that macOS adds."""
    files = (member for member in archive.infolist() if not member.is_dir())
    return [member for member in files if not Path(member.filename).name.startswith(".")]


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: pa.input_stream(file, "gzip"),
    ".zst": lambda file: pa.input_stream(file, "zstd"),
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_member,
}


def packed_suffix(path: Path) -> str | None:
    """Return the extension of the file inside a compressed one; None if it is not compressed."""
    suffix, name = path.suffix.lower(), path.stem
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            name = next((member.filename for member in _list_members(archive)), name)
    return Path(name).suffix.lower() if suffix in _DECOMPRESSORS else None


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file as a stream of its decompressed bytes."""
    decompress = _DECOMPRESSORS.get(path.suffix.lower(), lambda file: file)
    with path.open("rb") as file, decompress(file) as stream:
        yield stream


def read_bytes(path: Path, n_columns: int) -> pa.Buffer:
    """Return the text of a table: mapped if it is plain, and otherwise decompressed.

    Text that expands more than is ordinary is measured to its end before any more of it is kept,
    so that a refusal takes little memory.
    """
    if path.suffix.lower() not in _DECOMPRESSORS:
        with pa.memory_map(str(path)) as file:
            return file.read_buffer()
    content, most_kept = bytearray(), max(ordinary_size(path), _FEWEST_JUDGED)
    chunks = _read_chunks(path, n_columns)
    for chunk in chunks:
        content += chunk
        if len(content) > most_kept:
            content.clear()
            size = most_kept + _CHUNK_BYTES + sum(map(len, chunks))
            with open_bytes(path) as stream:
                return pa.py_buffer(stream.read(size))
    return pa.py_buffer(content)


def _read_chunks(path: Path, n_columns: int) -> Iterator[bytes]:
    """Yield decompressed text, until it shows that the text or its table will pass the limit."""
    n_bytes = n_lines = 0
    with path.open("rb") as file, _DECOMPRESSORS[path.suffix.lower()](file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            n_bytes += len(chunk)
            n_lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            size = max(n_bytes, CELL_BYTES * n_lines * n_columns)
            share_read = file.tell() / path.stat().st_size if n_bytes >= _FEWEST_JUDGED else 1
            advice = "Save fewer rows or columns or, if memory allows, decompress it first."
            check_expansion(path, size / share_read, advice)
            yield chunk
