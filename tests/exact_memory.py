"""A pytest plugin that lets compute-sanitizer see the end of every device array.

CuPy's pool cuts arrays from larger blocks, inside which no access is out of bounds. Here each has
an allocation of its exact size, reused only for that size, since allocating is slow under the tool.
"""

from collections import defaultdict

import cupy

_sizes, _unused = {}, defaultdict(list)


def _allocate(size, device):
    pointer = _unused[size].pop() if _unused[size] else cupy.cuda.runtime.malloc(size)
    _sizes[pointer] = size
    return pointer


def _release(pointer, device):
    if pointer:
        _unused[_sizes.pop(pointer)].append(pointer)


def pytest_configure():
    cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(_allocate, _release).malloc)


def pytest_runtest_logfinish():
    for size in [size for size in _unused if size > 1 << 16]:
        for pointer in _unused.pop(size):
            cupy.cuda.runtime.free(pointer)
