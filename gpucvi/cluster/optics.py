"""OPTICS, read from the shared ordering."""

import numbers
import warnings
from typing import Any

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster._steep import find_valleys
from gpucvi.cluster.base import check_enough_rows, number_clusters
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.radii import equal_distances
from gpucvi.data.validation import check_choice, check_flag, check_range
from gpucvi.geometry.hierarchy import label_runs
from gpucvi.geometry.reachability import Ordering, optics_ordering


class OPTICS(NeighborClusterer):
    """Order the rows by density, and read clusters from that order (Ankerst et al., 1999).

    `predict` calls a new row noise unless a core point of a cluster lies within `eps` of it. With
    "xi", each cluster's largest inner reachability stands for `eps`.

    Parameters
    ----------
    min_samples : int or float, default=5
        A row's core distance reaches this many rows, itself included: at least 2, or a share of
        the rows from 0.0 to 1.0.
    max_eps : float, default=inf
        Rows farther apart than this do not reach each other.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    cluster_method : {"xi", "dbscan"}, default="xi"
        Take the valleys of the reachability plot, or cut it at `eps`.
    eps : float, optional
        The height of the cut; the default is `max_eps`.
    xi : float, default=0.05
        The least relative change, from 0 to 1, that counts as a valley's wall.
    predecessor_correction : bool, default=True
        Drop rows from a valley's end that were reached from outside it.
    min_cluster_size : int or float, optional
        The fewest rows in a valley, given as `min_samples` is, which is the default.
    backend : {"auto", "cpu", "cuda"}, default="auto"
        Where neighbours are found. The ordering is sequential, and runs on the host.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row; -1 is noise.
    ordering_ : array of shape (n_samples,)
        The rows in the order taken.
    reachability_, core_distances_, predecessor_ : arrays of shape (n_samples,)
        By row. Infinite, or -1, where nothing is within `max_eps`.
    cluster_hierarchy_ : array of shape (n_valleys, 2)
        With "xi": each valley's first and last index into `ordering_`, inner valleys first.
    n_clusters_ : int
    backend_, engine_ : str

    Notes
    -----
    In few columns the ordering searches a tree, and a million rows are practical. In many it
    compares all pairs, and a fit that may take over ten minutes warns before it starts. As in
    scikit-learn, "dbscan" calls every row noise unless `eps` or `max_eps` is finite.

    Examples
    --------
    >>> OPTICS(min_samples=2).fit_predict([[0], [1], [2], [10], [11], [12]]).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: str = "euclidean",
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        backend: str = "auto",
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.backend = backend

    def _check_parameters(self) -> None:
        _check_size("min_samples", self.min_samples)
        if self.min_cluster_size is not None:
            _check_size("min_cluster_size", self.min_cluster_size)
        check_range("max_eps", self.max_eps)
        check_choice("cluster_method", self.cluster_method, ("xi", "dbscan"))
        if self.eps is not None:
            check_range(
                "eps", self.eps, self.max_eps if self.cluster_method == "dbscan" else np.inf
            )
        check_range("xi", self.xi, 1)
        check_flag("predecessor_correction", self.predecessor_correction)

    def _partition(self, data: Dataset) -> Partition:
        return self._extract(data)[0]

    def _fit(self, data: Dataset) -> Partition:
        found, ordering, valleys = self._extract(data)
        if np.isinf(ordering.reaches).all():
            warnings.warn(
                f"No row has min_samples={self.min_samples} rows within max_eps={self.max_eps}, so "
                "all are noise. Raise max_eps.",
                stacklevel=3,
            )
        asarray, rows = data.backend.arrays.asarray, ordering.rows.astype(np.int64)
        predecessors = np.where(ordering.sources < 0, -1, rows[ordering.sources])
        self.ordering_ = data.export(asarray(rows))
        self.reachability_, self.core_distances_, self.predecessor_ = (
            data.export(_by_row(data, ordering, asarray(values)))
            for values in (ordering.reaches, ordering.cores, predecessors)
        )
        self.__dict__.pop("cluster_hierarchy_", None)
        if valleys is not None:
            self.cluster_hierarchy_ = data.export(asarray(valleys))
        return self._remember(data, found, self._reaches(data, found, ordering))

    def _reaches(self, data: Dataset, found: Partition, ordering: Ordering) -> Array:
        """Return how far each row extends its cluster: to the cut, or to its valley's height."""
        labels = data.backend.arrays.to_host(found.labels)[ordering.rows]
        heights = np.full(found.n_clusters + 1, -1.0)  # the last is for noise
        if self.cluster_method == "xi":
            # A valley's first row is reached from outside it.
            inner = np.flatnonzero((labels[1:] == labels[:-1]) & (labels[1:] >= 0)) + 1
            inner = inner[np.isfinite(ordering.reaches[inner])]
            np.maximum.at(heights, labels[inner], ordering.reaches[inner])
        else:
            heights[:-1] = self._cut_height(data)
        reaches = np.where(ordering.cores <= heights[labels], heights[labels], -1.0)
        return _by_row(data, ordering, data.backend.arrays.asarray(reaches))

    def _cut_height(self, data: Dataset) -> float:
        return equal_distances(data, self.max_eps if self.eps is None else self.eps)[1]

    def _extract(self, data: Dataset) -> tuple[Partition, Ordering, np.ndarray | None]:
        min_samples = min_size = _count_rows(data, "min_samples", self.min_samples)
        if self.cluster_method == "xi" and self.min_cluster_size is not None:
            min_size = _count_rows(data, "min_cluster_size", self.min_cluster_size)
        ordering, valleys = optics_ordering(data, min_samples, float(self.max_eps)), None
        if self.cluster_method == "xi":
            valleys, inner = find_valleys(
                ordering, self.xi, min_samples, min_size, self.predecessor_correction
            )
            labels = label_runs(data, inner[:, 0], inner[:, 1] + 1)
        else:
            eps = self._cut_height(data)
            is_far, is_core = ordering.reaches > eps, ordering.cores <= eps
            counted = (is_far & is_core).cumsum(dtype=np.int32) - 1
            labels = data.backend.arrays.asarray(np.where(is_far & ~is_core, -1, counted))
        return number_clusters(data, _by_row(data, ordering, labels)), ordering, valleys


def _by_row(data: Dataset, ordering: Ordering, by_step: Array) -> Array:
    values = data.xp.empty_like(by_step)
    values[data.backend.arrays.asarray(ordering.rows)] = by_step
    return values


def _check_size(name: str, value: Any) -> None:
    if isinstance(value, numbers.Integral):
        valid = int(value) >= 2
    else:
        valid = isinstance(value, numbers.Real) and 0 <= float(value) <= 1
    if not valid:
        raise ValueError(
            f"{name} must be an integer of at least 2, or a share from 0.0 to 1.0, not {value!r}."
        )


def _count_rows(data: Dataset, name: str, value: float) -> int:
    count = int(value) if value > 1 else max(2, int(value * data.n_rows))
    check_enough_rows(data, name, count)
    return count
