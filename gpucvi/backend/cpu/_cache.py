"""numba's cache of compiled code, made fit for containers.

On its own, numba reads no folder that it cannot write, has no last resort in TMPDIR, and fails on a
full disk or a damaged file. Older versions also know a source by its time, which images round.
And it watches only a kernel's own file, not what that imports.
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

from numba.core import caching

from gpucvi.caches import private_folder

_PACKAGE = Path(__file__).parents[2]
_UNREADABLE = OSError, EOFError, pickle.UnpicklingError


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


class _Files(caching.IndexDataCacheFile):
    """A kernel's files in one folder. What cannot be read or written is compiled again."""

    shipped: "_Files | None" = None

    def load(self, key: Any) -> Any:
        with suppress(*_UNREADABLE):
            return (self.shipped and self.shipped.load(key)) or super().load(key)

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):
            super().save(key, data)

    def _load_index(self) -> Any:
        with suppress(*_UNREADABLE):
            return super()._load_index()
        return {}


class KernelCache(caching.FunctionCache):
    """Code goes to the first writable folder, and also comes from a read-only package."""

    _impl_class: Any = _Places

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(inspect.getfile(function))
        identity = self._impl.filename_base, _digest(source)
        files = self._cache_file = _Files(self.cache_path, *identity)
        beside = source.with_name("__pycache__")
        if not os.access(beside, os.W_OK):
            files.shipped = _Files(str(beside), *identity)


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
