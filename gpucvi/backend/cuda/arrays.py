"""Moving arrays to and from the GPU, and running array code on it."""

from collections.abc import Callable, Iterable
from typing import Any

import cupy
import numpy as np

from gpucvi._runtime.threads import Item, Result
from gpucvi.backend import in_gpu_memory, plain_tensor
from gpucvi.backend.cpu import arrays as host_arrays
from gpucvi.backend.cuda.launch import Kernel
from gpucvi.backend.types import Array

_BLOCK = 1 << 25  # values that fill the device, and whose temporaries fit a small one
_LARGE = 1 << 22  # bytes

_move_at = Kernel(
    "extremes.cu", "move_at", VALUE=(np.int32, np.float64), INDEX=(np.int32, np.int64)
)


def asarray(data: Any) -> Array:
    """Return any host or device array as a CuPy array, copied only if need be."""
    if isinstance(data, cupy.ndarray):
        data = plain_tensor(data) if data.dtype.isbuiltin == 2 else data
        # Kernels run on the current device, and cannot read another's memory.
        return data if data.device.id == cupy.cuda.runtime.getDevice() else data.copy()
    if not in_gpu_memory(data):
        host = host_arrays.asarray(data)
        if host.dtype.kind not in "biufc":
            raise ValueError(f"The GPU holds only numbers, not {host.dtype}.")
        wide = host.dtype.kind == "f" and host.dtype.itemsize > 8
        return _upload(host, np.float64 if wide else host.dtype.newbyteorder("="))
    if hasattr(data, "to_cupy"):
        return asarray(_from_cudf(data))
    data = plain_tensor(data)
    if hasattr(data, "__dlpack__"):  # first, because it also orders the producer's stream
        return asarray(cupy.from_dlpack(data))
    return asarray(cupy.asarray(data))


def _upload(host: np.ndarray, dtype: Any) -> Array:
    if host.nbytes < _LARGE or host.dtype != dtype or not host.flags.forc:
        return cupy.asarray(host, dtype)
    # That would first copy it all to pinned memory, and keep the memory.
    array = cupy.empty(host.shape, dtype, "C" if host.flags.c_contiguous else "F")
    array.set(host)
    return array


def _from_cudf(table: Any) -> Array:
    try:
        return table.to_cupy()
    except ValueError:  # it holds nulls; as NaN, they are refused later by row and column
        return table.astype(np.float64).to_cupy(na_value=np.nan)


def to_host(array: Array) -> np.ndarray:
    """Return a CuPy array as a NumPy array."""
    return array.get()


def run_tasks(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `work(item)` for each item, one after another on the current stream."""
    return [work(item) for item in items]


def run_blocks(work: Callable[[slice], Result], n: int, width: int = 1) -> list[Result]:
    """Return `work(block)` for slices that cover n rows of `width` values, sized for the device."""
    step = -(-_BLOCK // width)
    return [work(slice(start, min(start + step, n))) for start in range(0, n, step)]


def take(values: Array, indices: Array) -> Array:
    """Return `values[indices]` along the first axis, for valid indices, of which -1 is the last."""
    return values.take(indices, axis=0)


# CuPy's minimum.at and maximum.at round float64 to float32.
def lower_at(targets: Array, indices: Array, values: Array) -> None:
    """Lower each `targets[indices[i]]` to `values[i]`."""
    _move(targets, indices, values, down=True)


def raise_at(targets: Array, indices: Array, values: Array) -> None:
    """Raise each `targets[indices[i]]` to `values[i]`."""
    _move(targets, indices, values, down=False)


def _move(targets: Array, indices: Array, values: Array, down: bool) -> None:
    inputs = cupy.ascontiguousarray(indices), cupy.ascontiguousarray(values, targets.dtype)
    _move_at(len(indices), len(indices), targets, *inputs, down)
