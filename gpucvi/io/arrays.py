"""Arrays as tables, and their files: .npy, .npz and .mtx. Sparse rows are never made dense."""

import math
import zipfile
from collections import UserDict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpucvi.io.limits import CELL_BYTES, check_columns, check_expansion
from gpucvi.io.table import Column, Table, choose_part, number_names, reading, unique_names

_SPARSE_MEMBERS = {"format", "shape", "data"}  # which scipy.sparse.save_npz always writes
_SAVE_LESS = "Save fewer rows or columns."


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
    if part is None and set(shapes) >= _SPARSE_MEMBERS:
        return _read_sparse_npz(path, sum(expanded_size(*each) for each in headers.values()))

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


def _read_sparse_npz(path: Path, n_bytes: int) -> Table:
    """Read what `scipy.sparse.save_npz` wrote, whose arrays take `n_bytes`."""
    from scipy import sparse

    check_expansion(path, n_bytes, _SAVE_LESS)
    with reading(path, "a sparse matrix"):
        matrix = sparse.load_npz(path)
    check_expansion(path, CELL_BYTES * sum(matrix.shape), _SAVE_LESS)
    return view_sparse(matrix, path.name)


def read_mtx(path: Path, part: str | None) -> Table:
    """Read a Matrix Market file, also as .gz or .bz2, whose rows are the items to cluster."""
    from scipy import io

    with reading(path, "a Matrix Market file"):
        n_rows, n_columns, n_stored, layout, *_ = io.mminfo(path)
    if layout == "array":
        check_columns(n_columns, path.name)
    check_expansion(path, CELL_BYTES * (3 * n_stored + n_rows + n_columns), _SAVE_LESS)
    with reading(path, "a Matrix Market file"):
        matrix = io.mmread(path)
    return (view_array if isinstance(matrix, np.ndarray) else view_sparse)(matrix, path.name)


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
    table = Table(source, columns, entries=tuple(columns), has_header=False)
    table.matrix = matrix if numeric else None
    return table


def view_sparse(matrix: Any, source: str) -> Table:
    """Hold a sparse matrix as a table, in which its columns have no names."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{source} holds {matrix.dtype} values in the shape {matrix.shape}. "
            "Save real numbers in the shape (rows, columns)."
        )
    if hasattr(matrix, "check_format"):
        with reading(Path(source), "a sparse matrix"):
            matrix.check_format()  # SciPy would otherwise write wherever a damaged index points
    return Table(source, {}, matrix=matrix.tocsr())


def _check_array(shape: tuple[int, ...], dtype: np.dtype, source: str) -> None:
    records = len(shape) == 1 and dtype.names and not any(dtype[f].shape for f in dtype.names)
    if not records and (len(shape) not in (1, 2) or dtype.kind not in "biufUS"):
        raise ValueError(
            f"{source} holds {dtype} values in the shape {shape}. "
            "Save real numbers in the shape (rows, columns)."
        )
    check_columns(math.prod(shape[1:]), source)
