"""The user's matrix as it is, from which rows are read a block at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array
from gpucvi.backend.work import NEIGHBORS, Work
from gpucvi.data.dataset import METRICS, Dataset, Memo, export, standard_metric
from gpucvi.data.file_maps import FileMap, find_file_map
from gpucvi.data.frames import is_narrow, name_cell
from gpucvi.data.spheres import unit_rows
from gpucvi.data.validation import (
    check_choice,
    check_values,
    computing_type,
    read_as_given,
    widen,
    zero_row_error,
)

Transform = Callable[[Dataset], Dataset]

_BLOCK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 25}


class Rows(Memo):
    """Checked rows of any real type, on the host, in a mapped file or on a device.

    Rows are widened, moved to `backend`, scaled to length 1 under the cosine metric and passed
    through `transforms` only when they are read. int8, uint8 and float16 compute as float32.
    A pickle holds the name of a mapped file in place of its values, unless `send_values` is set.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        metric: str = "euclidean",
        device_output: bool = False,
        transforms: tuple[Transform, ...] = (),
        send_values: bool = False,
    ) -> None:
        super().__init__()
        self.backend, self.xp, self.X, self.n_rows = backend, backend.xp, X, len(X)
        self.given_metric, self.device_output = metric, device_output
        self.transforms, self._send_values = transforms, send_values
        self._home = get_backend("cuda" if on_device(X) else "cpu")
        self._dtype = np.float32 if is_narrow(X.dtype) else computing_type(X.dtype)

    @property
    def n_features(self) -> int:
        """The number of columns of the rows that are read."""
        return self._first.n_features if self.transforms else self.X.shape[1]

    @property
    def metric(self) -> str:
        """The metric of the rows that are read."""
        return self._first.metric if self.transforms else self.given_metric

    @cached_property
    def _first(self) -> Dataset:
        return self.take(slice(0, 1))

    def take(self, rows: Array | slice) -> Dataset:
        """Return the dataset of a slice, or of some row numbers in the order given."""
        arrays = self._home.arrays
        X = self.X[rows] if isinstance(rows, slice) else arrays.take(self.X, arrays.asarray(rows))
        X = widen(self.backend, X, self._dtype)
        if self.given_metric == "cosine":
            X = unit_rows(self.backend, X)
        data = Dataset(self.backend, X, self.given_metric, self.device_output)
        for transform in self.transforms:
            data = transform(data)
        return data

    def blocks(self, start: int = 0, stop: int | None = None) -> list[slice]:
        """Cut all rows, or a range of them, into slices of a size that suits `take`."""
        stop = self.n_rows if stop is None else stop
        step = -(-_BLOCK_VALUES[self.backend.name] // self.X.shape[1])
        return [slice(at, min(at + step, stop)) for at in range(start, stop, step)]

    def whole(self) -> Dataset:
        """Return the dataset of all rows, which is kept. It is a copy only if it has to be."""
        return self.shared("whole", self._read_whole)

    def _read_whole(self) -> Dataset:
        blocks = self.blocks()
        if len(blocks) == 1:
            return self.take(slice(None))
        first = self.take(blocks[0])
        if first.X.shape[1] == self.X.shape[1] and _address(first.X) == _address(self.X):
            return self.take(slice(None))  # reading changes nothing
        X = self.xp.empty((self.n_rows, first.n_features), first.X.dtype)

        def fill(block: slice) -> None:
            X[block] = self.take(block).X if block.start else first.X

        self.backend.arrays.run_tasks(fill, blocks)
        return Dataset(self.backend, X, first.metric, self.device_output)

    def mapped(self, transform: Transform) -> "Rows":
        """Return a lazy view whose rows are `transform` of these. It must treat each row alone."""
        transforms = *self.transforms, transform
        return Rows(self.backend, self.X, self.given_metric, self.device_output, transforms)

    def copy(self, send_values: bool = False) -> "Rows":
        """Return a view of the same values that keeps its own results."""
        options = self.given_metric, self.device_output, self.transforms, send_values
        return Rows(self.backend, self.X, *options)

    def export(self, array: Array) -> Array:
        """Return a result where the user's data lives: CuPy for device input, else NumPy."""
        return export(self.backend, array, self.device_output)

    def __reduce__(self) -> tuple[Any, ...]:
        X = self._home.arrays.to_host(self.X)
        file_map = None if self._send_values else find_file_map(X)
        return _restore, (self.backend.name, file_map or X, self.given_metric, self.transforms)

    def _check(self, columns: Any) -> None:
        """Refuse the values that `read_dataset` refuses, in the same words."""
        home, width, blocks = self._home, self.X.shape[1], self.blocks()

        def values(block: slice) -> Array:
            return widen(home, self.X[block], self._dtype).reshape(-1)

        if self.X.dtype.kind == "f":
            worst = blocks[0]
            if len(blocks) > 1:
                largest = home.arrays.run_tasks(
                    lambda block: home.scans.largest_magnitude(values(block)), blocks
                )
                worst = blocks[int(np.nan_to_num(largest, nan=np.finfo(float).max).argmax())]
            check_values(
                home.xp,
                values(worst),
                lambda at: name_cell(worst.start + at // width, at % width, columns),
                "X",
            )
        if self.given_metric == "cosine":
            for block in blocks:
                suspects = home.xp.flatnonzero(self.X[block, 0] == 0)
                if len(suspects) and len(zeros := suspects[~self.X[block][suspects].any(axis=1)]):
                    raise zero_row_error(block.start + int(zeros[0]))


def read_rows(
    X: Any, metric: str = "euclidean", backend: str = "auto", work: Work = NEIGHBORS
) -> Rows:
    """Check a user's dense data in blocks, and choose the backend. An array is not copied."""
    metric = standard_metric(metric)
    check_choice("metric", metric, METRICS)
    chosen = get_backend(backend, X, work)
    given, columns = read_as_given(X)
    rows = Rows(chosen, given, metric, on_device(X))
    rows._check(columns)
    return rows


def _restore(backend: str, X: Any, metric: str, transforms: tuple[Transform, ...]) -> Rows:
    X = get_backend("cpu").arrays.asarray(X.open() if isinstance(X, FileMap) else X)
    return Rows(get_backend(backend), X, metric, False, transforms)


def _address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
