"""Labelling new rows by the fitted rows near them, for clusterers that have no centres."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpucvi.backend.types import Array, Rule
from gpucvi.cluster.base import Clusterer
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition

_LIST_ENTRIES = 1 << 23  # that one search may return


class FittedRows:
    """A copy of the fitted rows and their labels, which later changes to the user's arrays miss.

    `reaches` gives, for each row, the greatest distance at which it passes its label on, and is
    negative for a row that never does. Without it, every row reaches any distance. A new row must
    also have `min_samples` rows, itself included, within that distance.
    """

    def __init__(
        self, data: Dataset, labels: Array, reaches: Array | None, min_samples: int
    ) -> None:
        self.X, self.labels = data.export(data.X).copy(), data.export(labels).copy()
        self.reaches = None if reaches is None else data.export(reaches)
        self.metric, self.approximate, self.min_samples = data.metric, data.approximate, min_samples
        self._searched: dict[tuple[str, Any], Dataset] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_searched": {}}

    def label(self, new: Dataset) -> Array:
        """Return the label of each new row."""
        xp, asarray = new.xp, new.backend.arrays.asarray
        fitted, labels = self._dataset(new), asarray(self.labels)
        new = Dataset(new.backend, new.X.astype(fitted.X.dtype, copy=False), self.metric)
        nearest, distances, cores = _search(fitted, new, max(self.min_samples - 1, 1))
        if self.reaches is None:
            return labels[nearest]

        reaches, is_copy = asarray(self.reaches), distances == 0
        again = xp.flatnonzero(~is_copy & (reaches[nearest] < 0))
        if len(again) and len(donors := xp.flatnonzero(reaches >= 0)):
            among = fitted.shared("donors", lambda: fitted.subset(donors))
            found, distances[again], _ = _search(among, new.subset(again), 1)
            nearest[again] = donors[found]
        is_reached = xp.maximum(distances, cores) <= reaches[nearest]
        return xp.where(is_copy | is_reached, labels[nearest], xp.int32(-1))

    def _dataset(self, new: Dataset) -> Dataset:
        """Return the fitted rows on the new rows' backend. Their index serves later calls too."""
        key = new.backend.name, np.promote_types(self.X.dtype, new.X.dtype)
        if key not in self._searched:
            X = new.backend.arrays.asarray(self.X).astype(key[1], copy=False)
            self._searched[key] = Dataset(new.backend, X, self.metric, approximate=self.approximate)
        return self._searched[key]


def _search(fitted: Dataset, new: Dataset, k: int) -> tuple[Array, Array, Array]:
    """Return each new row's nearest fitted row, the distance to it, and that to the k-th."""
    xp, n, step = new.xp, new.n_rows, max(_LIST_ENTRIES // k, 1)
    nearest, reduced = xp.empty(n, xp.int32), xp.empty((2, n))
    for start in range(0, n, step):
        queries = xp.arange(start, min(start + step, n), dtype=xp.int32)
        positions, costs = fitted.index.search(k, Rule(), queries, source=new.index)
        rows = new.rows[queries]
        nearest[rows] = fitted.rows[positions[0]]
        reduced[0, rows], reduced[1, rows] = costs[0], costs[-1]
    return nearest, fitted.distances(reduced[0]), fitted.distances(reduced[1])


def _has_features(model: Clusterer) -> bool:
    if model.metric == "precomputed":
        raise AttributeError("predict needs the rows' features, so not metric='precomputed'.")
    return True


class NeighborClusterer(Clusterer):
    """A clusterer that predicts from the fitted rows. Its `_fit` must call `_remember`."""

    @available_if(_has_features)
    def predict(self, X: Any) -> Array:
        """Label new rows, without changing the clusters.

        A row takes the label of the nearest fitted row. DBSCAN, HDBSCAN and OPTICS consider only
        the rows that can extend a cluster, and give -1 to a row that the cluster does not reach.
        A copy of a fitted row always gets that row's label. Ties go to the first fitted row.
        There is no `predict` under `metric="precomputed"`.

        Parameters
        ----------
        X : array-like of shape (n_new_rows, n_features)

        Returns
        -------
        int32 array of shape (n_new_rows,)
        """
        check_is_fitted(self, "_fitted_rows")
        data, fitted = self._read(X, reset=False), self._fitted_rows
        if fitted is None or fitted.metric != data.metric:
            raise ValueError(f"metric became {self.metric!r} after the fit. Call fit again.")
        return data.export(fitted.label(data))

    def _fit(self, data: Dataset) -> Partition:
        return self._remember(data, self._partition(data))

    def _remember(
        self, data: Dataset, found: Partition, reaches: Array | None = None, min_samples: int = 1
    ) -> Partition:
        """Keep what `predict` needs, as `FittedRows` describes it, and return `found`."""
        self._fitted_rows = None
        if data.metric != "precomputed":
            self._fitted_rows = FittedRows(data, found.labels, reaches, min_samples)
        return found
