"""A stand-in for CuPy: the names in signatures.txt, computed by NumPy, and a few written here."""

from types import SimpleNamespace

import numpy as _np

from tests.emulation.cupy import arrays as _arrays
from tests.emulation.cupy import cublas as _cublas
from tests.emulation.cupy.arrays import ndarray, ufunc
from tests.emulation.cupy.kernels import RawModule as RawModule

__version__ = "14.0.0+emulated"

linalg = SimpleNamespace(LinAlgError=_np.linalg.LinAlgError)

for _name, _kind in _arrays.SIGNATURES.items():
    _owner, _, _member = _name.rpartition(".")
    if _owner == "linalg":
        setattr(linalg, _member, _arrays.strict(_name, getattr(_np.linalg, _member)))
    elif not _owner:
        _found = getattr(_np, _name)
        if _kind != "same":
            _found = ufunc(_found) if _kind == "ufunc" else _arrays.strict(_name, _found)
        globals()[_name] = _found


def _junk(host):
    host[...] = {"f": _np.nan, "b": True}.get(host.dtype.kind) or _np.iinfo(host.dtype).max - 1
    return _arrays.wrap(host)


empty = _arrays.strict("empty", _np.empty, _junk)
empty_like = _arrays.strict("empty_like", _np.empty_like, _junk)


def _expose(data):
    """Return the memory behind device arrays, also where they are nested in lists."""
    if isinstance(data, ndarray):
        return data._host
    if hasattr(data, "__cuda_array_interface__"):
        interface = data.__cuda_array_interface__
        return _np.asarray(SimpleNamespace(__array_interface__=interface, owner=data))
    if isinstance(data, list | tuple) and len(data) and not _np.isscalar(data[0]):
        if len({isinstance(part, ndarray) for part in data}) > 1:
            raise TypeError("A list may not mix device arrays with host values.")
        return [_expose(part) for part in data]
    return data


def array(obj, dtype=None, copy=True, order="K"):
    shared = not copy and hasattr(obj, "__cuda_array_interface__")
    host = _np.array(_expose(obj), dtype, copy=None if shared else True, order=order or "K")
    return obj if isinstance(obj, ndarray) and host is obj._host else _arrays.wrap(host)


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else _np.asarray(a)


def from_dlpack(array):
    return _arrays.wrap(array.__dlpack__(stream=1).device_array._host)


def is_available():
    return True


class _MemoryPool:
    """A pool that holds nothing, since the stand-in's arrays take their memory from NumPy."""

    def malloc(self, size):
        return self, size

    def free_bytes(self):
        return 0

    def used_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        pass


_pool = _MemoryPool()
_allocators = {"current": _pool.malloc}


def get_default_memory_pool():
    return _pool


_stream = SimpleNamespace(ptr=0, synchronize=lambda: None)
cuda = SimpleNamespace(
    Device=_arrays.Device,
    MemoryPool=_MemoryPool,
    cublas=_cublas,
    get_allocator=lambda: _allocators["current"],
    get_cublas_handle=lambda: _cublas.HANDLE,
    get_current_stream=lambda: _stream,
    set_allocator=lambda allocator: _allocators.update(current=allocator),
    memory=SimpleNamespace(OutOfMemoryError=type("OutOfMemoryError", (MemoryError,), {})),
    runtime=SimpleNamespace(
        **_cublas.DATA_TYPES,
        deviceSynchronize=lambda: None,
        driverGetVersion=lambda: 13000,
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda device: {
            "name": b"emulated device",
            "major": 9,
            "minor": 0,
            "multiProcessorCount": 4,
            "totalGlobalMem": _arrays.Device.mem_info[1],
        },
        memGetInfo=lambda: _arrays.Device.mem_info,
        runtimeGetVersion=lambda: 13000,
    ),
)
