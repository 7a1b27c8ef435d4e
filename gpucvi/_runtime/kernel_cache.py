"""numba's cache of compiled code, made fit for containers.

On its own, numba reads no folder that it cannot write, has no last resort in TMPDIR, fails on a
full disk, and runs the machine code of a damaged file. Older versions also know a source by its
time, which images round. And it watches only a kernel's own file, not what that imports.

This builds on parts of numba that are private. Where they have changed, `jit` does without it.
"""

import hashlib
import inspect
import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.serialize import dumps

from gpucvi._runtime.caches import private_folder
from gpucvi._runtime.files import read_sealed, write_sealed

_PACKAGE = Path(__file__).parents[1]


class _Home(caching.UserWideCacheLocator):
    def ensure_cache_path(self) -> None:
        if not os.path.isabs(self.get_cache_path()):  # it would make a folder named ~
            raise FileNotFoundError("This user has no home folder.")
        super().ensure_cache_path()


class _Temporary(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        return str(private_folder() / "numba" / self.get_suitable_cache_subpath(self._py_file))


class _ReadOnly(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        pass


class _Places(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _Home,
        _Temporary,
        _ReadOnly,
    ]


class _Files:
    """A kernel's compiled code: one sealed file a signature, written to the first of `folders`.

    This stands in for numba's index and numbered files. With no index, processes that compile at
    the same time cannot take each other's numbers. What fails its seal is compiled again.
    """

    def __init__(self, folders: list[Path], name: str, source: bytes) -> None:
        self._folders, self._name = folders, name
        self._stamp = f"{numba.__version__} {source.hex()}"

    def load(self, key: Any) -> Any:
        for folder in self._folders:
            if content := read_sealed(self._file(folder, key), self._stamp):
                saved_key, data = pickle.loads(content)
                if saved_key == key:
                    return data
        return None

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):
            write_sealed(self._file(self._folders[0], key), self._stamp, dumps((key, data)))

    def flush(self) -> None:
        for file in self._folders[0].glob(f"{self._name}.*.nbc"):
            with suppress(OSError):
                file.unlink()

    def _file(self, folder: Path, key: Any) -> Path:
        return folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"


for _method in "load", "save", "flush":
    _theirs, _ours = (getattr(files, _method) for files in (caching.IndexDataCacheFile, _Files))
    if list(inspect.signature(_theirs).parameters) != list(inspect.signature(_ours).parameters):
        raise ImportError(f"numba has changed the parameters of its cache's {_method}.")


class KernelCache(caching.FunctionCache):
    """Code goes to the first writable folder, and also comes from a read-only package."""

    _impl_class: Any = _Places

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(inspect.getfile(function))
        folders, beside = [Path(self.cache_path)], source.with_name("__pycache__")
        if not os.access(beside, os.W_OK):
            folders.append(beside)
        self._cache_file: Any = _Files(folders, self._impl.filename_base, _digest(source))


@cache
def _digest(source: Path) -> bytes:
    """Identify a kernel's source, and the modules whose code or constants may be pasted in."""
    found, waiting = set(), {source}
    while waiting:
        found |= waiting
        waiting = {module for file in waiting for module in _read(file)[1]} - found
    return hashlib.sha256(b"".join(sorted(_read(file)[0] for file in found))).digest()


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """Return a file's hash, and the package's modules from which it imports names."""
    text = source.read_bytes()
    names = re.findall(rb"^from gpucvi\.([\w.]+) import", text, re.MULTILINE)
    files = (_PACKAGE / f"{name.decode().replace('.', '/')}.py" for name in names)
    return hashlib.sha256(text).digest(), [file for file in files if file.is_file()]
