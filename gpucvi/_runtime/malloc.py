"""Letting a Dask worker reuse the memory that it frees, while it holds a call's data.

Dask starts workers with a setting under which glibc maps fresh pages for every array above 128 KiB.
Kernels make many short-lived arrays, and the page faults can cost a third as much as the work.
"""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's numbers for them
_DASKS = {_TRIM_THRESHOLD: 65536, _MMAP_THRESHOLD: 128 << 10}
_REUSING = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20}  # what glibc adapts up to


def reuse_freed_memory(reuse: bool) -> None:
    """Lift Dask's default setting, or put it back. Any other setting is the user's, and stays."""
    given = {name: value for name, value in os.environ.items() if name.startswith("MALLOC_")}
    if given == {"MALLOC_TRIM_THRESHOLD_": "65536"} and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for parameter, value in (_REUSING if reuse else _DASKS).items():
            libc.mallopt(parameter, value)
        if not reuse:
            libc.malloc_trim(0)
