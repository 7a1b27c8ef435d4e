"""The contingency table of two labelings, kept as its cells that are not zero."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.data.labels import encode_labels
from gpucvi.data.memory import check_memory
from gpucvi.indices.external._cells import list_cells

_SAMPLE = 4096  # rows from which the range of the labels is guessed
_DENSE_CELLS = 1 << 22  # past this, sorting the rows beats counting into a table


class Table(NamedTuple):
    """Reference classes (rows) against clusters (columns), none of them empty; cells by row.

    The arrays are on the host. Rows and columns are int32, and the others int64.
    """

    rows: np.ndarray  # of each cell
    columns: np.ndarray
    counts: np.ndarray
    row_sums: np.ndarray
    column_sums: np.ndarray

    @property
    def n(self) -> int:
        """The number of labelled rows."""
        return int(self.row_sums.sum())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of classes and of clusters."""
        return len(self.row_sums), len(self.column_sums)

    @property
    def is_perfect(self) -> bool:
        """Whether the two labelings are the same partition."""
        return len(self.counts) == len(self.row_sums) == len(self.column_sums)


def read_table(labels_true: Any, labels_pred: Any, backend: str, *, ranked: bool = False) -> Table:
    """Check two labelings and count their table; `ranked` orders its axes by sorted label."""
    device = get_backend(backend, labels_true if on_device(labels_true) else labels_pred, ONE_PASS)
    first = encode_labels(device, labels_true, None, "labels_true", ranked=ranked)
    second = encode_labels(device, labels_pred, len(first), "labels_pred", ranked=ranked)
    return count_table(device, first, second, ranked=ranked)


def count_table(backend: Backend, first: Array, second: Array, *, ranked: bool = False) -> Table:
    """Count the table of two arrays of signed integers on `backend`, such as `Partition.labels`.

    An axis is in order of label if `ranked`, or if its labels differ by at most the number of rows.
    """
    n = len(first)
    if n == 0:
        return table_of_cells(*np.empty((3, 0), np.int64))
    # Labels are mostly small integers. Guess their range, with a margin, so as to read them once.
    ranges = [_guess_range(labels) for labels in (first, second)]
    table = _count_densely(backend, first, second, *ranges)
    if table is not None:
        return table
    (first, rows), (second, columns) = (_narrow(backend, x, ranked) for x in (first, second))
    table = _count_densely(backend, first, second, rows, columns)
    if table is not None:
        return table
    xp = backend.xp
    keys = first.astype(np.int64)
    keys -= rows.start
    keys *= len(columns)
    keys += second
    keys -= columns.start
    keys, counts = map(backend.arrays.to_host, xp.unique(keys, return_counts=True))
    return table_of_cells(keys // len(columns), keys % len(columns), counts)


def table_of_cells(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> Table:
    """Make a table of distinct positive cells in order of row, dropping empty rows and columns."""
    counts = counts.astype(np.int64, copy=False)
    places, sums = [], []
    for indices in rows, columns:
        totals = np.bincount(indices, counts).astype(np.int64)  # exact up to 2**53 rows
        used = totals > 0
        places.append((np.cumsum(used, dtype=np.int32) - 1)[indices])
        sums.append(totals[used])
    return Table(places[0], places[1], counts, sums[0], sums[1])


def _guess_range(labels: Array) -> range:
    sample = labels[:: len(labels) // _SAMPLE + 1]
    low, high = int(sample.min()), int(sample.max())
    margin = 0 if len(sample) == len(labels) or max(-low, high) > 2**62 else (high - low) // 8 + 2
    return range(low - margin if low < -1 else max(low - margin, -1), high + margin + 1)


def _narrow(backend: Backend, labels: Array, ranked: bool) -> tuple[Array, range]:
    """Return labels that differ by at most the number of rows, and their range."""
    low, high = int(labels.min()), int(labels.max())
    if high - low <= len(labels):
        return labels, range(low, high + 1)
    codes, count = backend.tables.renumber(labels)
    if not ranked:
        return codes, range(-1, count)
    xp = backend.xp
    distinct = xp.full(count + 1, -1, np.int64)  # noise, whose code is -1, takes the last place
    distinct[codes] = labels
    return backend.arrays.take(xp.argsort(xp.argsort(distinct)), codes), range(count + 1)


def _count_densely(
    backend: Backend, first: Array, second: Array, rows: range, columns: range
) -> Table | None:
    shape = rows.stop - rows.start, columns.stop - columns.start
    if shape[0] * shape[1] > min(_DENSE_CELLS, 4 * len(first) + _SAMPLE):
        return None
    dense = backend.tables.count_cells(first, second, (rows.start, columns.start), shape)
    if dense is None:
        return None
    return Table(*list_cells(backend.arrays.to_host(dense)))


def contingency_matrix(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    eps: float | None = None,
    sparse: bool = False,
    dtype: DTypeLike = np.int64,
    backend: BackendName = "auto",
) -> Any:
    """Count the rows that each reference class shares with each cluster.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters. A negative label is a label like any other.
    eps : float, optional
        Added to every cell of a dense result.
    sparse : bool, default=False
        Return a SciPy CSR matrix, on the host. Use it when both sides have many labels.
    dtype : dtype, default=numpy.int64
        The type of the counts.
    backend : {"auto", "cpu", "cuda"}, default="auto"
        Where to count.

    Returns
    -------
    array or sparse matrix of shape (n_classes, n_clusters)
        Both axes are in sorted order of label. A dense result is on the labels' device.

    Examples
    --------
    >>> contingency_matrix(["b", "b", "a"], [0, 1, 1]).tolist()
    [[0, 1], [1, 1]]
    """
    if sparse and eps is not None:
        raise ValueError(f"eps={eps!r} would fill a sparse table; drop eps, or use sparse=False.")
    table = read_table(labels_true, labels_pred, backend, ranked=True)
    if sparse:
        from scipy.sparse import csr_matrix

        return csr_matrix((table.counts, (table.rows, table.columns)), table.shape, dtype=dtype)
    home = get_backend("cuda" if on_device(labels_true) or on_device(labels_pred) else "cpu")
    check_memory(
        home,
        table.shape[0] * table.shape[1] * (np.dtype(dtype).itemsize + (0 if eps is None else 8)),
        "A dense table of {:,} classes by {:,} clusters".format(*table.shape),
        "Use sparse=True.",
    )
    rows, columns, counts = map(home.arrays.asarray, table[:3])
    dense = home.xp.zeros(table.shape, dtype)
    dense[rows, columns] = counts
    return dense if eps is None else dense + eps
