"""How much GPU memory is left."""

import math

import cupy

from gpucvi.backend.cuda.allocator import current_pool


def free_bytes() -> float:
    """Return the bytes that a new array can take, counting those that CuPy holds for reuse."""
    free, pool = cupy.cuda.runtime.memGetInfo()[0], current_pool()
    if pool is None:
        return free
    allowed = (pool.get_limit() or math.inf) - pool.used_bytes()  # CUPY_GPU_MEMORY_LIMIT
    return min(free + pool.free_bytes(), allowed)


def tiles_at_once() -> int:
    return 1
