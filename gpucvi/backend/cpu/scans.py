"""Single passes over a whole input, at the speed of memory."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import LANE_NUMBERS, WIDTH, item, load, prefetch, store, transpose
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.cpu.arrays import run_blocks
from gpucvi.backend.types import Array

_TASK = 1 << 20  # values that are worth a thread
_FEW = 1 << 16  # and that do not repay loading a kernel


def largest_magnitude(values: Array) -> float:
    """Return the largest absolute value in a vector; NaN if it holds one."""
    if len(values) < _FEW or not _is_real(values) or not values.flags.c_contiguous:
        return float(np.abs([float(values.min()), float(values.max())]).max())
    # Without the sign, floats order as their bits do, and NaN comes last.
    bits = values.view(f"i{values.itemsize}")
    found = run_ranges(_greatest_bits, len(bits), _TASK, bits, np.iinfo(bits.dtype).max)
    return float(np.array(max(found), bits.dtype).view(values.dtype))


def copy(source: Array, target: Array) -> None:
    """Fill a C-contiguous matrix from one of any type and order, such as a table's columns."""
    n, d = source.shape
    by_columns = source.flags.f_contiguous and _is_real(source) and source.dtype == target.dtype
    if by_columns and source.size >= _FEW and min(n, d) >= WIDTH:
        run_ranges(_transpose, n, WIDTH * -(-_TASK // (WIDTH * d)), source.T, target)
    else:
        run_blocks(lambda rows: np.copyto(target[rows], source[rows], "unsafe"), n, d)


def _is_real(values: Array) -> bool:
    return values.dtype in (np.float32, np.float64) and values.flags.aligned


@kernel
def _greatest_bits(start: int, stop: int, bits: Array, unsigned: int) -> int:
    mask, greatest = bits.dtype.type(unsigned), bits.dtype.type(0)
    for i in range(start, stop):
        greatest = max(greatest, bits.dtype.type(item(bits, i) & mask))
    return greatest


@kernel
def _transpose(start: int, stop: int, columns: Array, rows: Array) -> None:
    """Move a square at a time; the last in each direction overlaps the one before."""
    (n, d), square = rows.shape, np.empty(WIDTH * WIDTH, rows.dtype)
    for counted_rows in range(start, stop, WIDTH):
        first = min(counted_rows, n - WIDTH)
        for counted in range(0, d, WIDTH):
            c = min(counted, d - WIDTH)
            transpose(square, 0, columns, (load(LANE_NUMBERS, 0) + c) * n, first)
            for i in range(WIDTH):
                prefetch(columns, (c + i) * n + first + 2 * WIDTH)
                store(rows, (first + i) * d + c, load(square, i * WIDTH))
