"""Compiling and launching the kernels in this folder's .cu files.

CuPy copies a kernel's arguments byte for byte, so a wrong type or a strided array gives garbage
rather than an error. Every launch is therefore checked against the kernel's own signature.
"""

import itertools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

BLOCK = 128
WARP = 32
REALS = (np.float32, np.float64)

_FOLDER = Path(__file__).parent
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)
_TYPES = {
    "bool": np.dtype(np.bool_),
    "signed char": np.dtype(np.int8),
    "unsigned char": np.dtype(np.uint8),
    "short": np.dtype(np.int16),
    "unsigned short": np.dtype(np.uint16),
    "int": np.dtype(np.int32),
    "unsigned int": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_C_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_TYPES["unsigned"] = _TYPES["unsigned int"]
_NUMBERS: dict[str, tuple[type, ...]] = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float)}
_NULL = np.uint64(0)


class _Parameter(NamedTuple):
    name: str
    type: str  # a key of _TYPES, or a macro that stands for one
    is_array: bool


class Kernel:
    """One `extern "C" __global__` function of a .cu file, compiled on first use.

    Parameters
    ----------
    file, name : str
        The file may `#include "other.cuh"` from this folder, and nothing else.
    fast : bool
        Allow fused multiply-add, and float32 roots that may be a last place off. Leave it off
        wherever a result decides an order.
    **choices
        Each macro that the file needs, with every value that it may take: NumPy types, integers
        or booleans. The tests compile every combination.
    """

    def __init__(self, file: str, name: str, *, fast: bool = False, **choices: Sequence) -> None:
        self.file, self.name = file, name
        self.options = ("--std=c++17", "--prec-sqrt=false" if fast else "--fmad=false")
        self._choices = {macro: list(map(_spell, values)) for macro, values in choices.items()}
        self._parameters = _read_parameters(_read(file), name)
        self._typed = [(at, p.type) for at, p in enumerate(self._parameters) if p.type in choices]
        self._compiled: dict[tuple[str, ...], Any] = {}

    def __call__(self, n_threads: int, *arguments: Any, **macros: Any) -> None:
        """Launch at least `n_threads` threads, in blocks of BLOCK, as `launch` does."""
        self.launch(-(-n_threads // BLOCK), BLOCK, *arguments, **macros)

    def launch(
        self,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        *arguments: Any,
        shared_bytes: int = 0,
        **macros: Any,
    ) -> None:
        """Queue the kernel on CuPy's current stream; an empty grid does nothing.

        Arrays must be C-contiguous and of the declared type; None is a null pointer. Host numbers
        are converted to the declared type. A macro that types an array is read from that array.
        """
        grid, block = (size if isinstance(size, tuple) else (size,) for size in (grid, block))
        if any(map(operator.gt, grid, _MOST_BLOCKS)) or math.prod(block) > 1024:
            raise ValueError(f"{self.name} cannot be launched on {grid} blocks of {block} threads.")
        if len(arguments) != len(self._parameters):
            raise TypeError(
                f"{self.name} takes {len(self._parameters)} arguments, not {len(arguments)}."
            )
        for at, macro in self._typed:
            if isinstance(arguments[at], cupy.ndarray):
                macros.setdefault(macro, arguments[at].dtype)
        values, dtypes = self._specialise(*macros.items())
        checked = tuple(map(self._check, self._parameters, dtypes, arguments))
        if 0 in grid:
            return
        if values not in self._compiled:
            module = _compile(self._source(values), self.options)
            self._compiled[values] = module.get_function(self.name)
        self._compiled[values](grid, block, checked, shared_mem=shared_bytes)

    def sources(self) -> Iterator[str]:
        """Yield the source of every specialisation that a launch can ask for."""
        return map(self._source, itertools.product(*self._choices.values()))

    def _source(self, values: tuple[str, ...]) -> str:
        pairs = zip(self._choices, values, strict=True)
        return "".join(f"#define {macro} {value}\n" for macro, value in pairs) + _read(self.file)

    @cache  # noqa: B019  (kernels live as long as their modules)
    def _specialise(self, *macros: tuple[str, Any]) -> tuple[tuple[str, ...], list[np.dtype]]:
        """Return the macros' values in C, and the type of each parameter."""
        spelled = {macro: _spell(value) for macro, value in macros}
        if spelled.keys() != self._choices.keys() or any(
            value not in self._choices[macro] for macro, value in spelled.items()
        ):
            raise TypeError(f"{self.name} is declared for {self._choices}, not for {spelled}.")
        dtypes = [_TYPES[spelled.get(each.type, each.type)] for each in self._parameters]
        return tuple(spelled[macro] for macro in self._choices), dtypes

    def _check(self, parameter: _Parameter, dtype: np.dtype, value: Any) -> Any:
        if not parameter.is_array:
            # By way of a Python number, so that an integer out of range raises.
            number = value.item() if isinstance(value, np.generic) else value
            if type(number) in _NUMBERS[dtype.kind]:
                return dtype.type(number)
            wanted = f"a host {dtype}"
        elif value is None:
            return _NULL
        elif isinstance(value, cupy.ndarray) and value.dtype == dtype and value.flags.c_contiguous:
            return value
        else:
            wanted = f"a C-contiguous device array of {dtype}"
        found = f"{type(value).__module__}.{type(value).__name__}"
        if hasattr(value, "strides"):
            found += f" of {value.dtype}, shape {value.shape} and strides {value.strides}"
        raise TypeError(f"`{parameter.name}` of {self.name} must be {wanted}, not {found}.")


def _spell(value: Any) -> str:
    """Write a macro's value in C."""
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    return _C_NAMES.get(np.dtype(value), str(value))


@cache
def _read(file: str) -> str:
    """Return a file with its includes written out, so that CuPy's cache sees changes in them."""
    text = (_FOLDER / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda match: _read(match[1]), text, flags=re.MULTILINE)


def _read_parameters(source: str, name: str) -> list[_Parameter]:
    code = re.sub(r"//.*|/\*[\s\S]*?\*/|__launch_bounds__\(.*?\)", "", source)
    match = re.search(rf'extern "C"\s+__global__\s+void\s+{name}\s*\(([^)]*)\)', code)
    if match is None:
        raise ValueError(f'Found no `extern "C" __global__ void {name}(...)`.')
    parameters = []
    for text in match[1].split(","):
        *words, label = re.findall(r"\w+", re.sub(r"\b(const|volatile|__restrict__)\b", "", text))
        parameters.append(_Parameter(label, " ".join(words), "*" in text))
    return parameters


@cache
def _compile(source: str, options: tuple[str, ...]) -> Any:
    return cupy.RawModule(code=source, options=options)
