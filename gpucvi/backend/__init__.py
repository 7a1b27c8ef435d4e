"""The only code that knows the device.

Each family of primitives is a module that exists twice, under `cpu` and `cuda`, with the same
functions. Everything else is written once, over `Backend.xp` and those families.
"""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gpucvi._runtime.caches import redirect_cache
from gpucvi._runtime.forks import CUDA_AFTER_FORK, forked_after_cuda, note_cuda_started
from gpucvi.backend.work import NEIGHBORS, Work

_NARROW_FLOATS = "bfloat16", "float8"


class Backend:
    """An array module, `xp`, and the families of primitives, each imported on first use."""

    if TYPE_CHECKING:
        from gpucvi.backend.cpu import (
            arrays,
            centres,
            codes,
            forests,
            graphs,
            lists,
            memory,
            norms,
            overlaps,
            pairs,
            powers,
            scans,
            spreads,
            squares,
            tables,
            tiles,
            trees,
        )

    def __init__(self, name: str) -> None:
        self.name = name
        self.xp: Any = import_module("cupy" if name == "cuda" else "numpy")

    def __getattr__(self, family: str) -> Any:
        if family.startswith("_"):
            raise AttributeError(family)
        module = import_module(f"{__name__}.{self.name}.{family}")
        setattr(self, family, module)
        return module


def on_device(data: Any) -> bool:
    """Tell whether `data` is in GPU memory that the cuda backend can use.

    Without a usable CuPy, such data is copied to the host and is like any other host data.
    """
    return in_gpu_memory(data) and cuda_problem() is None


def in_gpu_memory(data: Any) -> bool:
    """Tell whether `data` lives in CUDA memory."""
    library = type(data).__module__.partition(".")[0]
    if library in ("cudf", "pyarrow"):  # Arrow's DLPack methods raise for text and for gaps
        return library == "cudf"
    if getattr(data, "is_cuda", None) is False:  # as PyTorch's may, for devices of other kinds
        return False
    if hasattr(data, "__dlpack_device__"):
        return data.__dlpack_device__()[0] in (2, 13)  # DLPack's CUDA and managed memory
    return hasattr(data, "__cuda_array_interface__")


def plain_tensor(data: Any) -> Any:
    """Return a tensor without its gradient, and as float32 if NumPy and CuPy lack its type."""
    if getattr(data, "requires_grad", False) is True:
        data = data.detach()
    if str(getattr(data, "dtype", "")).removeprefix("torch.").startswith(_NARROW_FLOATS):
        return data.float() if hasattr(type(data), "float") else data.astype("float32")
    return data


def cuda_problem() -> str | None:
    """Say why the GPU cannot be used, and the fix; None when it can."""
    if "cupy" not in sys.modules and not _is_installed("cupy"):
        return "CuPy is not installed; install gpucvi with its cuda12 or cuda13 extra"
    if forked_after_cuda():
        return CUDA_AFTER_FORK
    redirect_cache("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")
    try:
        if import_module("cupy").is_available():
            note_cuda_started()
            # Every call passes here before it first allocates on the device.
            import_module(f"{__name__}.cuda.allocator").keep_pool()
            return import_module(f"{__name__}.cuda.device").compile_problem()
    except (ImportError, RuntimeError, TypeError) as error:  # the last if CUDA 12 and 13 are mixed
        if "cudaErrorInitializationError" in str(error):  # the parent used CUDA without gpucvi
            return f"{error}. {CUDA_AFTER_FORK}"
        return f"CuPy does not load ({error}); install the extra that matches the CUDA driver"
    return "CuPy finds no GPU; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES"


def get_backend(name: str = "auto", data: Any = None, work: Work = NEIGHBORS) -> Backend:
    """Resolve a `backend=` option for `work` on `data`; GPUCVI_BACKEND stands in for "auto"."""
    source = "backend"
    if name == "auto":
        source, name = "GPUCVI_BACKEND", os.environ.get("GPUCVI_BACKEND") or "auto"
    if name not in ("auto", "cpu", "cuda"):
        raise ValueError(f"{source} must be 'auto', 'cpu' or 'cuda', not {name!r}.")
    if name == "auto":
        gains = on_device(data) or work.gains(data)
        name = "cuda" if gains and cuda_problem() is None else "cpu"
    elif name == "cuda" and (problem := cuda_problem()):
        raise RuntimeError(f"The cuda backend is not usable: {problem}. Or use the cpu backend.")
    return _load(name)


_load = cache(Backend)
_is_installed = cache(lambda name: find_spec(name) is not None)
