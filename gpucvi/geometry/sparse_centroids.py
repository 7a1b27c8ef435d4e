"""Centroids of sparse rows, which are themselves sparse, and distances to them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpucvi.backend import get_backend

_CLOSE = 1e-5  # under this share of the squared lengths, a product has lost too many digits
_VALUES = 1 << 21  # that a temporary may hold


class SparseCentroids:
    """The (cluster, column) pairs in which a CSR array stores values, and their means."""

    def __init__(self, X: Any, labels: np.ndarray, sizes: np.ndarray) -> None:
        self._X, self._labels, self._sizes = X, labels, sizes
        self._rows = np.repeat(np.arange(len(labels)), np.diff(X.indptr))
        keys = labels.astype(np.int64)[self._rows] * X.shape[1] + X.indices
        distinct, self._cells = _rank(keys, len(sizes) * X.shape[1])  # the cell of each value
        self._clusters, self._columns = np.divmod(distinct, X.shape[1])
        count, origins = len(distinct), np.empty(len(distinct))
        self._zeros = sizes[self._clusters] - np.bincount(self._cells, minlength=count)
        # A cell without zeros is summed about one of its values, so equal rows are their own mean.
        origins[self._cells] = X.data
        origins[self._zeros > 0] = 0
        offsets = _add(self._cells, X.data - origins[self._cells], count)
        self._means = origins + offsets / sizes[self._clusters]

    def centres(self) -> Any:
        """Return the clusters' means, as a CSR array."""
        k = len(self._sizes)
        starts = self._clusters.searchsorted(np.arange(k + 1))
        return type(self._X)((self._means, self._columns, starts), shape=(k, self._X.shape[1]))

    def own_squares(self) -> np.ndarray:
        """Return each row's squared distance to the mean of its cluster."""
        n, gappy = len(self._labels), np.where(self._zeros > 0, self._means**2, 0)
        # What a row's zeros add. Cells without zeros stay out, since they would only cancel.
        absent = _add(self._clusters, gappy, len(self._sizes))[self._labels]
        absent -= _add(self._rows, gappy[self._cells], n)
        return _add(self._rows, self._deviations(), n) + np.maximum(absent, 0)

    def variance_norms(self) -> np.ndarray:
        """Return, for each cluster, the length of the vector of its columns' variances."""
        squares = _add(self._cells, self._deviations(), len(self._means))
        variances = (squares + self._zeros * self._means**2) / self._sizes[self._clusters]
        unit = variances.max(initial=0) or 1.0
        return unit * np.sqrt(_add(self._clusters, (variances / unit) ** 2, len(self._sizes)))

    def _deviations(self) -> np.ndarray:
        return (self._X.data - self._means[self._cells]) ** 2


def measure_from(centres: Any) -> Callable[[Any], np.ndarray]:
    """Return a function of CSR rows that gives their (centres, rows) squared distances."""
    k, d = centres.shape
    columns = centres.T.toarray(order="C") if k * d <= _VALUES else centres.T.tocsr()
    lengths = _squared_lengths(centres)[:, None]

    def measure(rows: Any) -> np.ndarray:
        products, both = rows @ columns, lengths + _squared_lengths(rows)
        squares = (
            both - 2 * (products if isinstance(products, np.ndarray) else products.toarray()).T
        )
        centre, row = np.nonzero(squares < _CLOSE * both)
        step = max(
            _VALUES // int(np.diff(centres.indptr).max() + np.diff(rows.indptr).max() + 1), 1
        )
        for start in range(0, len(row), step):
            j, i = centre[start : start + step], row[start : start + step]
            squares[j, i] = _squared_lengths(centres[j] - rows[i])
        return squares

    return measure


def _rank(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in order, and each key's place among them."""
    if n_keys <= 2 * len(keys):
        present = np.zeros(n_keys, bool)
        present[keys] = True
        return np.flatnonzero(present), (present.cumsum() - 1)[keys]
    codes, count = get_backend("cpu").tables.renumber(keys)
    distinct, places = np.empty(count, np.int64), np.empty(count, np.int64)
    distinct[codes] = keys
    order = distinct.argsort()
    places[order] = np.arange(count)
    return distinct[order], places[codes]


def _squared_lengths(rows: Any) -> np.ndarray:
    n = rows.shape[0]
    return _add(np.repeat(np.arange(n), np.diff(rows.indptr)), rows.data**2, n)


def _add(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)  # int64 if empty
