"""How much GPU memory is left."""

import math

import cupy


def free_bytes() -> float:
    """Return the bytes that a new array can take, counting those that CuPy holds for reuse."""
    pool = cupy.get_default_memory_pool()
    allowed = (pool.get_limit() or math.inf) - pool.used_bytes()  # CUPY_GPU_MEMORY_LIMIT
    return min(cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes(), allowed)


def tiles_at_once() -> int:
    return 1
