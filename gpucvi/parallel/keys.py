"""The keys of a checkpoint: digests of the data, settings and code that decide a result."""

import dataclasses
import inspect
import platform
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import gpucvi
from gpucvi._runtime.digests import array_pieces, digest_bytes, digest_pieces
from gpucvi.backend import get_backend, on_device
from gpucvi.data.dataset import Dataset
from gpucvi.data.rows import Rows
from gpucvi.data.validation import is_sparse


def digest(value: Any) -> str:
    """Digest a value by its content. One whose content cannot be seen is refused."""
    return digest_pieces(_with_lengths(_pieces(value)))


def _with_lengths(pieces: Iterator[Any]) -> Iterator[Any]:
    """Put its length before each piece, so that ["a", "b"] and ["ab"] differ."""
    for piece in pieces:
        view = memoryview(piece.encode(errors="backslashreplace") if type(piece) is str else piece)
        yield view.nbytes.to_bytes(8, "little")
        yield view


@cache
def code_digest() -> str:
    """Digest gpucvi's source, which may change under one version, and its libraries' versions."""
    root = Path(gpucvi.__file__).parent
    files = sorted(file for file in root.rglob("*") if file.suffix in (".py", ".cu", ".cuh"))
    libraries = [version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")]
    sources = [file.read_bytes() for file in files]
    return digest([gpucvi.__version__, platform.machine(), libraries, sources])


def _pieces(value: Any) -> Iterator[Any]:
    yield type(value).__qualname__
    if value is None or isinstance(value, str | int | float | complex | range | np.generic):
        yield repr(value)
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from array_pieces(value)
    else:
        parts = _parts(value)
        yield str(len(parts))
        for part in parts:
            yield from _pieces(part)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, type) or inspect.isroutine(value):
        return _code_parts(value)
    if isinstance(value, Dataset):
        return [value.X, value.metric, value.backend.name, value.approximate]
    if isinstance(value, Rows):
        # A transform may be a method of a view, whose fields decide what it does.
        views = [
            (each.__name__, each.__self__) if inspect.ismethod(each) else each
            for each in value.transforms
        ]
        return [value.X, value.given_metric, value.backend.name, views]
    if is_sparse(value):
        rows = value.tocsr()
        return [rows.shape, rows.indptr, rows.indices, rows.data]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [value.shape, value.tolist()]
    if hasattr(value, "to_pandas"):
        return [value.to_pandas()]
    if hasattr(value, "columns"):
        return [[str(name), column] for name, column in value.items()]
    if hasattr(value, "iloc"):
        return [str(value.dtype), value.to_numpy()]
    if on_device(value):
        return [get_backend("cpu").arrays.asarray(value)]
    if isinstance(value, np.random.RandomState):
        return [value.get_state(legacy=False)]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if hasattr(value, "get_params"):
        return [type(value), value.get_params(deep=False)]
    if dataclasses.is_dataclass(value):
        return [type(value), [getattr(value, each.name) for each in dataclasses.fields(value)]]
    raise _unknowable(value)


def _code_parts(code: Any) -> list[Any]:
    """Know code by the file that defines it and its library's version. A function needs both."""
    module, name = getattr(code, "__module__", None) or "", getattr(code, "__qualname__", "<")
    root = module.partition(".")[0]
    release = None if root == "__main__" else getattr(sys.modules.get(root), "__version__", None)
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if "<" not in name and not inspect.ismethod(code):  # those depend on what surrounds them
        if root == "gpucvi" or root in sys.stdlib_module_names:
            return [module, name]
        if file.is_file() and (release is not None or isinstance(code, type)):
            return [module, name, str(release), _digest_file(file), getattr(code, "__bases__", ())]
    raise _unknowable(code)


@cache
def _digest_file(file: Path) -> str:
    return digest_bytes(file.read_bytes())


def _unknowable(value: Any) -> TypeError:
    return TypeError(
        f"checkpoint= cannot tell whether {value!r} changes from one run to the next, so it could "
        "return stale results. Use an estimator from a library or from the top level of a file, "
        "with plain values as parameters, or leave checkpoint out."
    )
