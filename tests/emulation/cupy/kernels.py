"""CuPy's RawModule, with g++ in place of NVRTC. Builds are kept in this folder's __pycache__."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from tests.emulation.cupy.arrays import ndarray

_FOLDER = Path(__file__).parents[1]
_FLAGS = "-std=c++17 -O1 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique"
_FLAGS += " -fvisibility=hidden -fno-exceptions -U_FORTIFY_SOURCE"
# Only the compiler sees this option, so it links no library, and shim.h receives the calls.
_WATCHED = "-Wp,-fsanitize=thread --param=tsan-distinguish-volatile=1"
_WATCHED += " --param=tsan-instrument-func-entry-exit=0"
_SHARED_BYTES = 48 << 10  # what every device gives a block without being asked for more
_KERNEL = r'extern "C"\s+__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)'


def _text(file):
    return (_FOLDER / file).read_text()


@cache
def _build(source, flags=""):
    source = _text("grid.h") + source
    flags += f" {_FLAGS} {os.environ.get('EMULATION_FLAGS', '')}"  # -fsanitize=address, for one
    key = hashlib.sha256((flags + source).encode()).hexdigest()[:24]
    library = _FOLDER / "__pycache__" / f"{key}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")  # other test processes may be building it
        command = ["g++", *flags.split(), "-x", "c++", "-", "-o", partial]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"g++ failed:\n{done.stderr}")
        partial.replace(library)
    return ctypes.PyDLL(str(library))  # which keeps the GIL, so launches never overlap


@cache
def _runner():
    run = _build(_text("races.h") + _text("grid.cpp")).run_grid
    run.restype = ctypes.c_char_p
    return run


class RawModule:
    def __init__(self, code=None, *, options=()):
        # Dynamic shared memory is the one thing that a macro cannot translate.
        code = re.sub(
            r"extern __shared__ ([\w ]+) (\w+)\[\];", r"\1* \2 = (\1*)emulated->shared;", code
        )
        entries = "".join(f"EMULATED_ENTRY({name})\n" for name in re.findall(_KERNEL, code))
        self._source = f'{_text("shim.h")}#line 1 "cu"\n{code}\n{entries}'

    def get_function(self, name):
        def launch(grid, block, args, *, shared_mem=0):
            if 0 in (*grid, *block) or shared_mem > _SHARED_BYTES:
                raise RuntimeError(f"Invalid launch of {name}: {grid}, {block}, {shared_mem} bytes")
            # The other sanitizers cannot be combined with this one.
            watched = os.environ.get("EMULATION_RACES") and not os.environ.get("EMULATION_FLAGS")
            flags = _WATCHED if watched else ""
            entry = _build(self._source, flags)[f"enter_{name}"]
            values = [_as_bytes(value) for value in args]
            pointers = (ctypes.c_char_p * len(values))(*values)
            sizes = ((ctypes.c_uint * 3)(*(*size, 1, 1)[:3]) for size in (grid, block))
            if problem := _runner()(entry, pointers, *sizes):
                raise RuntimeError(f"{name}: {problem.decode()}")

        return launch


def _as_bytes(value):
    if isinstance(value, ndarray):
        value = np.uint64(value.data.ptr if value.size else 0)  # CuPy's empty arrays are null
    if not isinstance(value, np.generic):
        raise TypeError(f"Unsupported kernel argument {type(value)}")
    return value.tobytes()
