"""How numba kernels are compiled.

The cache watches a kernel's file, and each module that it takes names from. So a kernel uses
another file's code and constants through `from gpucvi.module import name`, never as `module.name`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from gpucvi.backend.cpu._cache import KernelCache


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the code on disk where that is allowed."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(OSError, RuntimeError):  # the source is not a file: compile in each process
        compiled._cache = KernelCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that is pasted into the kernels that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)
