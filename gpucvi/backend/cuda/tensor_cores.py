"""Matrix products on tensor cores, through cuBLAS, and whether the current device gets them.

CuPy's own products do not serve: they round a product of float16 to float16, and multiply integers
without cuBLAS, into their own type.
"""

import os
import re
import warnings
from functools import cache

import cupy
import numpy as np

from gpucvi.backend.types import Array

ALIGNMENT = 16  # a row's length is a multiple of this, which meets cuBLAS's rules for both types
# NVIDIA promises sums in "at least single precision", in no stated order or direction of rounding.
# A term that is cut to the last place of the largest loses 2**-23 of that, and so may each partial
# sum. This allows twice both, for each term, as a share of the sum of the terms' sizes.
SUM_ERROR = 2.0**-21
SWITCH = "GPUCVI_TENSOR_CORES"

_CUDA_R_32I = 10  # from CUDA's library_types.h; CuPy has no name for it
_OLDEST = 7, 5  # the compute capability from which tensor cores take both float16 and int8
_WITHOUT = re.compile(r"\b(GTX|MX\d+|T\d{3,4})\b")  # cards of that capability that have none


def absence() -> str | None:
    """Say why tensor cores are not to be tried on the current device; None when they are."""
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    return _absence(cupy.cuda.runtime.getDevice())


def usable() -> bool:
    """Tell whether the current device has tensor cores, and has passed a trial of them."""
    return absence() is None and _passes_trial(cupy.cuda.runtime.getDevice())


def multiply(left: Array, right: Array, out: Array) -> None:
    """Write `left @ right.T` to `out`: float16 into float32, or int8 into int32, which is exact.

    The factors may be ranges of columns of C-contiguous arrays. Their width and first column, the
    rows of `right` and, for int8, the rows of `left` are multiples of ALIGNMENT.
    """
    if out.size == 0:
        return
    cublas, runtime = cupy.cuda.cublas, cupy.cuda.runtime
    if left.dtype == np.int8:
        given, made, sums = runtime.CUDA_R_8I, _CUDA_R_32I, cublas.CUBLAS_COMPUTE_32I
    else:
        given, made, sums = runtime.CUDA_R_16F, runtime.CUDA_R_32F, cublas.CUBLAS_COMPUTE_32F
    one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)
    # cuBLAS reads by columns, so it makes the transpose. Integer tensor cores take only this form,
    # with the first factor transposed. The binding queues the call on CuPy's current stream.
    cublas.gemmEx(
        cupy.cuda.get_cublas_handle(),
        *(cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, len(right), len(left), left.shape[1]),
        one.ctypes.data,
        *(right.data.ptr, given, right.strides[0] // right.itemsize),
        *(left.data.ptr, given, left.strides[0] // left.itemsize),
        zero.ctypes.data,
        *(out.data.ptr, made, len(right)),
        sums,
        cublas.CUBLAS_GEMM_DEFAULT,
    )


def run_trial() -> None:
    """Raise unless products of int8 are exact, and those of float16 are within SUM_ERROR."""
    random, width = np.random.default_rng(0), 256
    whole = random.integers(-128, 128, (2, 128, width)).astype(np.int8)
    halves = random.uniform(1, 2, (2, 128, width)).astype(np.float16)
    halves[:, ::2, 0] = 1024  # beside this term, a narrow sum would lose all the others
    for factors, kind, share in (whole, np.int32, 0.0), (halves, np.float32, width * SUM_ERROR):
        left, right = factors[0, :64], factors[1]
        found = cupy.empty((len(left), len(right)), kind)
        multiply(cupy.asarray(left), cupy.asarray(right), found)
        exact = left.astype(np.float64) @ right.astype(np.float64).T
        if not (np.abs(found.get() - exact) <= share * np.abs(exact)).all():
            raise RuntimeError(f"a product of {factors.dtype} is outside its error bound")


@cache
def _absence(device: int) -> str | None:
    card = cupy.cuda.runtime.getDeviceProperties(device)
    name = card["name"].decode()
    if (card["major"], card["minor"]) < _OLDEST or _WITHOUT.search(name):
        return f"the {name} has no tensor cores for float16 and int8"
    return None


@cache
def _passes_trial(device: int) -> bool:
    try:
        run_trial()
    except (ImportError, RuntimeError) as error:  # cuBLAS's errors are RuntimeErrors
        warnings.warn(
            f"The GPU's tensor cores failed a trial ({error}), so gpucvi computes the same "
            f"answers without them. Run `gpucvi doctor`, or set {SWITCH}=0 to skip the trial.",
            stacklevel=2,
        )
        return False
    return True
