"""cuBLAS's gemmEx for float16 and int8, with its strictest rules and the worst rounding.

The constants and the order of the arguments are those of CuPy 14.0's binding.
"""

import ctypes

import numpy as np

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32I = 68, 72
DATA_TYPES = {"CUDA_R_32F": 0, "CUDA_R_16F": 2, "CUDA_R_8I": 3}  # CuPy names no CUDA_R_32I, 10
HANDLE = 0xB1A5

# By the types of A, B, C and the sums.
_SUPPORTED = {
    (2, 2, 0, CUBLAS_COMPUTE_32F): (np.float16, np.float32),
    (3, 3, 10, CUBLAS_COMPUTE_32I): (np.int8, np.int32),
}


class CUBLASError(RuntimeError):
    pass


def _columns(address, dtype, count, length, lead):
    """Return the `count` columns of a column-major matrix, as the rows of a view."""
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (size * (lead * (count - 1) + length))).from_address(address)
    return np.ndarray((count, length), dtype, memory, strides=(size * lead, size))


def _round_badly(left, right):
    """Multiply with subnormal factors taken for 0, and with every sum as far off as it can be.

    Each term, and each partial sum, loses a whole last place of float32 at the size of all terms
    together. The losses of one entry all go the same way, which is up or down at random.
    """
    left, right = (np.where(np.abs(x) < 2.0**-14, 0, x) for x in (left, right))
    loss = 2 * left.shape[1] * 2.0**-23 * (np.abs(left) @ np.abs(right).T)
    return left @ right.T + np.random.default_rng(0).choice([-1, 1], loss.shape) * loss


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
    computeType, algo,
):  # fmt: skip
    form = handle, transa, transb, algo
    types = _SUPPORTED.get((Atype, Btype, Ctype, computeType))
    if types is None or form != (HANDLE, CUBLAS_OP_T, CUBLAS_OP_N, CUBLAS_GEMM_DEFAULT):
        raise CUBLASError("CUBLAS_STATUS_NOT_SUPPORTED")
    if min(lda, ldb) < k or ldc < m or not 0 < min(m, n, k) <= max(m, n, k) < 2**31:
        raise CUBLASError("CUBLAS_STATUS_INVALID_VALUE")
    given, made = types
    scalars = [_columns(address, made, 1, 1, 1).item() for address in (alpha, beta)]
    aligned = A, B, C, lda, ldb, ldc, m, k, n if given is np.int8 else 0
    if scalars != [1, 0] or any(value % 16 for value in aligned):
        raise CUBLASError("CUBLAS_STATUS_NOT_SUPPORTED")
    left = _columns(B, given, n, k, ldb).astype(np.float64)
    right = _columns(A, given, m, k, lda).astype(np.float64)
    if given is np.int8:  # sums that overflow wrap around
        _columns(C, made, n, m, ldc)[:] = (left @ right.T).astype(np.int64)
    else:
        _columns(C, made, n, m, ldc)[:] = _round_badly(left, right)
