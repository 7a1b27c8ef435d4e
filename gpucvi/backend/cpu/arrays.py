"""Moving arrays to and from this backend, and running array code on it."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from gpucvi._runtime.threads import Item, Result, run_each, run_ranges
from gpucvi.backend import in_gpu_memory, on_device, plain_tensor
from gpucvi.backend.types import Array

_BLOCK = 1 << 16  # values whose temporaries stay in cache
_LINE = 8  # values that cost no more to gather than one does
_TASKS = 4  # each task may hold arrays as long as the data, and uses threads itself


def asarray(data: Any) -> Array:
    """Return any host or device array as an array of this backend, copied only if need be."""
    array = data if type(data) is np.ndarray else _to_numpy(plain_tensor(data))
    if array.dtype.isbuiltin == 2:  # a type that another library added, as JAX adds bfloat16
        array = plain_tensor(array)
    if not array.flags.writeable:  # as pandas' views are, for which numba would compile anew
        with suppress(ValueError):
            (array := array.view()).flags.writeable = True
    return array


def _to_numpy(data: Any) -> np.ndarray:
    if hasattr(type(data), "cpu"):  # PyTorch, on any device
        return np.asarray(data.cpu())
    if on_device(data):
        return import_module("gpucvi.backend.cuda.arrays").asarray(data).get()
    if in_gpu_memory(data):  # which the cuda backend cannot use, so its owner makes the copy
        if hasattr(data, "to_pandas"):
            return np.asarray(data.to_pandas())
        if hasattr(data, "get"):
            return data.get()
        if not hasattr(data, "__array__"):
            if not hasattr(data, "__dlpack__"):
                raise TypeError(
                    f"This {type(data).__name__} is in GPU memory, and only CuPy could read it. "
                    "Copy it to a NumPy array, or install gpucvi with its cuda12 or cuda13 extra."
                )
            return np.from_dlpack(data, device="cpu")
    if not hasattr(data, "__array__") and hasattr(data, "__dlpack__"):
        return np.from_dlpack(data)
    return np.asarray(data)


def to_host(array: Array) -> np.ndarray:
    """Return an array of this backend as a NumPy array."""
    return array


def run_tasks(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `work(item)` for each item, in order; items may run side by side."""
    return run_each(work, items, at_once=_TASKS)


def run_blocks(work: Callable[[slice], Result], n: int, width: int = 1) -> list[Result]:
    """Return `work(block)` for slices that cover n rows of `width` values, sized for the device."""
    return run_ranges(lambda start, stop: work(slice(start, stop)), n, -(-_BLOCK // width))


def take(values: Array, indices: Array) -> Array:
    """Return `values[indices]` along the first axis, for valid indices, of which -1 is the last."""
    taken = np.empty(indices.shape + values.shape[1:], values.dtype)
    width = max(math.prod(taken.shape[1:]) // _LINE, 1)
    run_blocks(lambda at: values.take(indices[at], 0, taken[at], "wrap"), len(indices), width)
    return taken


def lower_at(targets: Array, indices: Array, values: Array) -> None:
    """Lower each `targets[indices[i]]` to `values[i]`, where that is less.

    `targets` is a contiguous int32 or float64 vector. No index is negative, and no value NaN.
    """
    np.minimum.at(targets, indices, values)


def raise_at(targets: Array, indices: Array, values: Array) -> None:
    """Do as `lower_at`, upwards."""
    np.maximum.at(targets, indices, values)
