"""How numba kernels are compiled.

The cache watches a kernel's file, and each module that it takes names from. So a kernel uses
another file's code and constants through `from gpucvi.module import name`, never as `module.name`.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numba

_CHANGED = ImportError, AttributeError, TypeError  # what a change in numba's private parts raises

_kernel_cache: Any = None
with suppress(*_CHANGED):
    _kernel_cache = import_module("gpucvi._runtime.kernel_cache").KernelCache

# A fork waits for a thread that is compiling: the child would inherit its lock, and hang.
with suppress(*_CHANGED):  # Windows has no fork
    _lock = import_module("numba.core.compiler_lock").global_compiler_lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the code on disk where that is allowed."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(OSError, RuntimeError, *_CHANGED):
        if _kernel_cache is not None and hasattr(compiled, "_cache"):
            compiled._cache = _kernel_cache(function)
            return compiled
    with suppress(OSError, RuntimeError, *_CHANGED):  # failing this too, each process compiles
        compiled.enable_caching()  # numba's plain cache
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that is pasted into the kernels that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)
