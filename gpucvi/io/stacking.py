"""Putting columns side by side as one matrix, in blocks that stay in the cache."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from gpucvi.io.table import Column

_BLOCK_CELLS, _LEAST_ROWS = 2**17, 1024


def is_arrow_float64(column: Column) -> bool:
    """Tell whether a column can be stacked from Arrow's chunks, without joining them first."""
    return isinstance(column, pa.ChunkedArray) and column.type == pa.float64()


def stack(columns: Sequence[Column]) -> np.ndarray:
    """Return a matrix of NumPy or `is_arrow_float64` columns."""
    shape = len(columns[0]), len(columns)
    step = max(_BLOCK_CELLS // len(columns), _LEAST_ROWS)
    if any(map(is_arrow_float64, columns)):
        floats = [each if is_arrow_float64(each) else each.astype(float) for each in columns]
        batches = pa.table(floats, names=[""] * len(floats)).to_batches(step)
        starts = accumulate(map(len, batches), initial=0)
        return _fill(np.empty(shape), starts, batches, _read_batch)
    single = all(column.dtype.kind == "f" and column.itemsize <= 4 for column in columns)
    X, firsts = np.empty(shape, np.float32 if single else np.float64), range(0, shape[0], step)
    return _fill(X, firsts, firsts, lambda at: np.array([c[at : at + step] for c in columns]).T)


def _read_batch(batch: pa.RecordBatch) -> np.ndarray:
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()  # NumPy transposes faster


def _fill(
    X: np.ndarray, starts: Iterable[int], blocks: Iterable[Any], read: Callable[[Any], np.ndarray]
) -> np.ndarray:
    def fill(start: int, block: Any) -> None:
        rows = read(block)
        X[start : start + len(rows)] = rows

    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # as many threads as read the file
        list(pool.map(fill, starts, blocks))
    return X
