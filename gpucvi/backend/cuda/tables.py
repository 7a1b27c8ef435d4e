"""Numbering labels, and counting how two labelings overlap."""

import cupy
import numpy as np

from gpucvi.backend.cuda.launch import BLOCK, Kernel
from gpucvi.backend.types import Array

_LABELS = (np.int32, np.int64)
_SHARED_CELLS = 11264  # as in tables.cu
_MOST_SLABS = 64  # passes over the points, past which a pair is sorted instead
_BLOCK_ROWS = 1 << 14  # enough to repay clearing and adding up a block's table

_find_first_rows = Kernel("tables.cu", "find_first_rows", LABEL=_LABELS)
_count_cells = Kernel("tables.cu", "count_cells", LABEL=_LABELS)
_sum_squares = Kernel("tables.cu", "sum_squares", LABEL=_LABELS)


def renumber(labels: Array, clip: bool = False) -> tuple[Array, int]:
    """Number integer labels from 0 by first row, keeping -1; return them (int32) and the count."""
    (labels,), n = _as_inputs(labels), len(labels)
    labels = cupy.maximum(labels, -1) if clip else labels
    if n == 0:
        return cupy.empty(0, np.int32), 0
    bits = (2 * n - 1).bit_length()
    slots, first_rows = cupy.full(1 << bits, -1, np.int32), cupy.empty(n, np.int32)
    for found in None, first_rows:
        _find_first_rows(n, n, labels, bits, slots.view(np.uint32), found)
    opens = (first_rows == cupy.arange(n, dtype=np.int32)) & (labels != -1)
    opened = cupy.cumsum(opens, dtype=np.int32)
    codes = cupy.where(labels == -1, np.int32(0), opened.take(first_rows))
    codes -= 1
    return codes, int(opened[-1])


def count_cells(
    first: Array, second: Array, corner: tuple[int, int], shape: tuple[int, int]
) -> Array | None:
    """Count the rows with each pair of labels; None if a row falls outside the table."""
    n, table = len(first), cupy.zeros(shape[0] * shape[1] + 1, np.int64)
    arguments = n, *_as_inputs(first, second), *corner, *shape, table.view(np.uint64)
    _count_cells.launch(-(-n // _BLOCK_ROWS), 2 * BLOCK, *arguments)
    return None if int(table[-1]) else table[:-1].reshape(shape)


def overlap_squares(labels: Array, n_labels: np.ndarray, weights: Array, n_first: int) -> Array:
    """Sum the squared cells of the table of each pair of partitions i <= j, for i < n_first."""
    pairs = np.array(np.triu_indices(n_first, m=len(labels)), np.int32)
    small = n_labels[pairs].prod(axis=0, dtype=np.int64) <= _MOST_SLABS * _SHARED_CELLS
    firsts, seconds = (cupy.asarray(side[small]) for side in pairs)
    sums = cupy.zeros(len(firsts), np.int64)
    inputs = labels.shape[1], labels, cupy.asarray(n_labels, np.int32), weights
    _sum_squares.launch(len(sums), BLOCK, *inputs, firsts, seconds, sums.view(np.uint64))
    squares = cupy.zeros((n_first, len(labels)), np.int64)
    squares[firsts, seconds] = sums
    for i, j in pairs[:, ~small].T.tolist():
        cells, _ = renumber(labels[i].astype(np.int64) * int(n_labels[j]) + labels[j])
        counts = cupy.bincount(cells, weights).astype(np.int64)
        squares[i, j] = (counts * counts).sum()
    return squares


def _as_inputs(*arrays: Array) -> list[Array]:
    narrow = all(np.can_cast(array.dtype, np.int32) for array in arrays)
    return [cupy.ascontiguousarray(array, np.int32 if narrow else np.int64) for array in arrays]
