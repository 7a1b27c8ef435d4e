"""Keeping CuPy's memory pool in use beside cuML and cuDF.

Importing either sends all of CuPy's allocations to their memory manager, RMM. Unless the user has
set RMM up, it has no pool, and each temporary array then costs a call that waits for the device.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy

_seen: set[str] = set()  # the libraries whose import has been allowed for


@contextmanager
def keeping_allocator() -> Iterator[None]:
    """Undo the change of allocator that an import inside the block makes."""
    keep_pool()
    before = cupy.cuda.get_allocator()
    try:
        yield
    finally:
        _seen.update(_imported())
        if cupy.cuda.get_allocator() != before:
            cupy.cuda.set_allocator(before)


def keep_pool() -> None:
    """Bring back CuPy's pool, if the user's import of cuML or cuDF has just removed it.

    This happens once for each library, so an allocator that the user sets afterwards stays.
    """
    if not (new := _imported() - _seen):
        return
    rmm = sys.modules.get("rmm.allocators.cupy")
    if rmm and cupy.cuda.get_allocator() is rmm.rmm_cupy_allocator:
        try:
            cupy.cuda.set_allocator(_allocate)
        except ValueError:  # the user chose RMM in a `using_allocator` block
            return
    _seen.update(new)


def current_pool() -> Any:
    """Return the CuPy pool that new arrays come from, or None if they come from elsewhere."""
    allocator = cupy.cuda.get_allocator()
    if allocator is _allocate:
        allocator = _choose_allocator()
    owner = getattr(allocator, "__self__", None)
    return owner if hasattr(owner, "free_all_blocks") else None


def make_room(n_bytes: float) -> None:
    """Release the pools' unused blocks, if another library needs more than the device has free."""
    if n_bytes > cupy.cuda.runtime.memGetInfo()[0]:
        for pool in {cupy.get_default_memory_pool(), current_pool()} - {None}:
            pool.free_all_blocks()


def _imported() -> set[str]:
    return {name for name in ("cudf", "cuml") if name in sys.modules}


def _allocate(size: int) -> Any:
    return _choose_allocator()(size)


def _choose_allocator() -> Any:
    """Take RMM whenever the user has set it up, as with a pool or managed memory."""
    resources = sys.modules["rmm"].mr
    if type(resources.get_current_device_resource()) is resources.CudaMemoryResource:
        return cupy.get_default_memory_pool().malloc
    return sys.modules["rmm.allocators.cupy"].rmm_cupy_allocator
