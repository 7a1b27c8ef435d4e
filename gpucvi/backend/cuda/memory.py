"""How much GPU memory is left."""

import cupy


def free_bytes() -> float:
    """Return the bytes that a new array can take, counting those that CuPy holds for reuse."""
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
