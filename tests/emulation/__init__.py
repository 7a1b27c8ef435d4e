"""Runs the CUDA backend without a GPU: a stand-in for CuPy, and the real .cu files built by g++.

The stand-in's arrays refuse whatever CuPy refuses, and a little more: indices out of range,
assignment from host arrays, and device scalars as sizes. `empty` holds junk, and where a scatter
repeats an index the last value need not win. Threads take turns between barriers, so a deadlock
shows. With EMULATION_RACES=1 every read and write is recorded, and a launch with a race fails; one
that is meant must read through `current`. None of this is a run on a GPU.

To add a kernel, write it in gpucvi/backend/cuda/scale.cu:

    #include "common.cuh"

    extern "C" __global__ void scale(long long n, const REAL* x, double factor, double* out) {
        const long long i = thread_number();
        if (i < n) out[i] = factor * (SQUARE ? x[i] * x[i] : x[i]);
    }

Declare it at the top level of a module beside it, with every value that its macros may take:

    _scale = Kernel("scale.cu", "scale", REAL=REALS, SQUARE=(False, True))  # fast=True allows FMA

    _scale(len(x), len(x), x, 2, out, SQUARE=True)  # threads, then arguments; REAL comes from x
    _scale.launch(grid, block, len(x), x, 2, out, SQUARE=True)  # or shape the launch yourself

A file is compiled whole, so its kernels declare the same macros. Parameters are plain C types or
such macros, without typedefs. tests/backend/test_cuda_compile.py finds the declaration and
compiles each combination with NVRTC.
A test that takes the `backend` or `cuda` fixture runs it; import CuPy and
gpucvi.backend.cuda inside that test, not at the top of its file. shim.h lists the CUDA built-ins
that are emulated.

To find reads and writes out of bounds without a GPU, run the tests under GCC's sanitizers:

    export EMULATION_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all
                            --param=asan-stack=0"
    preload="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
    LD_PRELOAD=$preload ASAN_OPTIONS=detect_leaks=0 pytest -s -k emulated

On a card, compute-sanitizer is too slow for the whole suite. One short file launches every kernel,
and a plugin gives each array its own allocation, without which CuPy's pool hides overruns:

    tour=tests/backend/test_cuda_tour.py
    compute-sanitizer python -m pytest -m gpu -p tests.exact_memory $tour
    compute-sanitizer --tool racecheck --kernel-name-exclude kns=cupy python -m pytest -m gpu $tour
"""

import sys
from contextlib import contextmanager
from importlib import import_module

import gpucvi.backend

_CUDA = "gpucvi.backend.cuda"
_emulated_modules = {}


def _swap(modules):
    """Replace CuPy and the modules bound to it, and return those that were there."""
    names = [name for name in sys.modules if f"{name}.".startswith(("cupy.", f"{_CUDA}."))]
    removed = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    vars(gpucvi.backend).pop("cuda", None)
    if _CUDA in modules:
        gpucvi.backend.cuda = modules[_CUDA]
    gpucvi.backend._load.cache_clear()
    return removed


@contextmanager
def emulated_cupy():
    """Make `import cupy` and the cuda backend use the stand-in, and leave no trace afterwards."""
    real = _swap(_emulated_modules | {"cupy": import_module(f"{__name__}.cupy")})
    try:
        yield
    finally:
        _emulated_modules.update(_swap(real))
