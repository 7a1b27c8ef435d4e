"""NumPy's arrays as tables, and its .npy and .npz files."""

import math
import zipfile
from collections import UserDict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucvi.io.limits import CELL_BYTES, check_columns, check_expansion
from gpucvi.io.table import Column, Table, choose_part, number_names, reading, unique_names


def read_npy(path: Path, part: str | None) -> Table:
    """Map an array into memory."""
    with reading(path, "a NumPy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    return view_array(np.asarray(array), path.name)


def read_npz(path: Path, part: str | None) -> Table:
    """Read one array, with the vectors beside it as labels or names; or else vectors alone."""
    with reading(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        headers = {m.removesuffix(".npy"): _read_header(archive, m) for m in members}
    shapes = {name: shape for name, (shape, _) in headers.items()}

    def read(*names: str) -> list[np.ndarray]:
        size = sum(expanded_size(*headers[name]) for name in names)
        check_expansion(path, size, "Save the array with numpy.save: a .npy file stays on disk.")
        with reading(path, "a NumPy archive of numbers or text"), np.load(path) as arrays:
            return [arrays[name] for name in names]

    if part is None and len(shapes) > 1 and [len(shape) for shape in {*shapes.values()}] == [1]:
        check_columns(len(shapes), path.name)
        return Table(path.name, dict(zip(shapes, map(as_column, read(*shapes)), strict=True)))
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    part = choose_part(path, matrices if part is None and matrices else list(shapes), part, "array")
    _check_array(shapes.pop(part), headers[part][1], path.name)
    table = view_array(read(part)[0], path.name)
    table.part, table.columns = part, _LazyColumns(table.columns)
    vectors = [name for name, shape in shapes.items() if shape == (table.n_rows,)]
    return annotate(table, {n: partial(lambda name: as_column(*read(name)), n) for n in vectors})


class _LazyColumns(UserDict[str, Column]):
    """Columns of which some are functions, to be called when the column is first needed."""

    def __getitem__(self, name: str) -> Column:
        if callable(self.data[name]):
            self.data[name] = self.data[name]()
        return self.data[name]


def _read_header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def expanded_size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Return the bytes that an array takes once it is numbers to cluster: float32 or float64."""
    return math.prod(shape) * max(dtype.itemsize, 4 if dtype.kind == "f" else CELL_BYTES)


def annotate(table: Table, columns: Mapping[str, Column]) -> Table:
    """Add columns that describe the rows, and are never clustered unless asked for."""
    names = unique_names([*table.columns, *columns])[len(table.columns) :]
    table.columns.update(zip(names, columns.values(), strict=True))
    table.annotations = frozenset(names)
    return table


def as_column(array: np.ndarray) -> Column:
    """Keep numbers as they are, and make text of anything else."""
    return (
        array if array.dtype.kind in "biuf" else pa.array(array.astype(str).tolist(), pa.string())
    )


def view_array(array: np.ndarray, source: str) -> Table:
    """View a vector, a matrix or a record array as a table, without copying its numbers."""
    _check_array(array.shape, array.dtype, source)
    if fields := array.dtype.names:
        return Table(source, {name: as_column(array[name]) for name in fields})
    matrix = array[:, None] if array.ndim == 1 else array
    columns = dict(zip(number_names(matrix.shape[1]), map(as_column, matrix.T), strict=True))
    numeric = array.dtype.kind in "biuf"
    return Table(source, columns, entries=tuple(columns), matrix=matrix if numeric else None)


def _check_array(shape: tuple[int, ...], dtype: np.dtype, source: str) -> None:
    records = len(shape) == 1 and dtype.names and not any(dtype[f].shape for f in dtype.names)
    if not records and (len(shape) not in (1, 2) or dtype.kind not in "biufUS"):
        raise ValueError(
            f"{source} holds {dtype} values in the shape {shape}. "
            "Save real numbers in the shape (rows, columns)."
        )
    check_columns(math.prod(shape[1:]), source)
