"""Naming a memory-mapped array, so that another process can map it instead of receiving it."""

import mmap
import os
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpucvi._runtime.digests import digest_bytes

_COMPARED_ROWS = 256


class UnreachableFileError(OSError):
    """This process lacks a mapped file, or has another one under its name."""


class FileMap(NamedTuple):
    """Where a matrix lies in a file, and what shows that a file is the same one."""

    path: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    stamp: tuple[int, int]
    digest: str

    def open(self) -> np.ndarray:
        """Map the matrix in this process."""
        with suppress(OSError, ValueError, TypeError):
            if _stamp(self.path) == self.stamp:
                memory = np.memmap(self.path, mode="r")
                X = np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)
                if _digest(X) == self.digest:
                    return X
        raise UnreachableFileError(f"{self.path} is not the file that the caller has mapped.")


def find_file_map(X: np.ndarray) -> FileMap | None:
    """Describe a view of a `numpy.memmap`. Return None for any other array."""
    owner = X
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_mapped = isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap)
    # In mode "c", changes stay in this process.
    if is_mapped and isinstance(owner, np.memmap) and owner.filename and owner.mode != "c":
        path, offset = os.fspath(owner.filename), owner.offset + X.ctypes.data - owner.ctypes.data
        with suppress(OSError):
            return FileMap(path, offset, X.shape, X.strides, X.dtype.str, _stamp(path), _digest(X))
    return None


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _digest(X: np.ndarray) -> str:
    return digest_bytes(X[:: -(-len(X) // _COMPARED_ROWS)].tobytes())
