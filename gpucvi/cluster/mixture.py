"""Gaussian mixtures."""

import math
import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.cluster._em import (
    COVARIANCE_TYPES,
    TIED,
    Assignment,
    Mixture,
    assign,
    count_operations,
    fit_mixture,
)
from gpucvi.cluster.base import Clusterer, check_enough_rows
from gpucvi.cluster.kmeans import KMeans
from gpucvi.data.dataset import CENTROID_METRICS, Dataset
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition
from gpucvi.data.memory import check_memory
from gpucvi.data.principal_axes import centre_rows, principal_axes
from gpucvi.data.validation import check_choice, check_integer, check_range

_LEAST_REG_COVAR = 1e-12  # below this, rounding would decide whether a covariance has an inverse
_CONSTANT = 1e-290  # a variance whose regularisation would underflow


class _Coordinates(NamedTuple):
    """The map ((X - mean) @ axes)[:, varies], from rows to what the mixture models."""

    mean: np.ndarray
    axes: np.ndarray | None
    varies: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        rows = X - self.mean
        return (rows if self.axes is None else rows @ self.axes)[:, self.varies]


class _Fit(NamedTuple):
    coordinates: _Coordinates
    mixture: Mixture
    assignment: Assignment
    n_iter: int
    converged: bool


class GaussianMixture(Clusterer):
    """Fit k Gaussians by expectation-maximisation, and give each row to its likeliest.

    It starts from the partition of `KMeans` with the same `n_clusters` and `random_state`. The
    iterations run on one core of the host, whatever the backend. Constant columns are ignored.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of components.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own matrix, all share one, or each has a variance for every column
        or a single variance.
    n_axes : int, optional
        Model the rows' projection on this many principal axes.
    max_iter : int, default=100
    tol : float, default=1e-3
        Stop when the mean log-likelihood of a row changes by less than this.
    reg_covar : float, default=1e-6
        This share of each column's variance, and at least 1e-12, is added to the covariances.
    shrinkage : float, default=0
        Each covariance is estimated as if its component had this many more rows, spread as the
        pooled covariance is. This keeps small components from collapsing.
    metric : {"euclidean", "cosine", "correlation"}, default="euclidean"
        "cosine" scales each row to length 1 first.
    backend : {"auto", "cpu", "cuda"}, default="auto"
    random_state : int, NumPy generator or None, default=0

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row. No row is noise.
    n_clusters_ : int
        The components that are the likeliest for some row.
    weights_, means_, covariances_ : arrays
        Shaped as in scikit-learn, and in the order of the labels; components without rows come
        last. With `n_axes`, they describe the coordinates `(X - center_) @ axes_`.
    center_, axes_ : arrays of shapes (n_features,) and (n_features, n_axes), or None
        With `n_axes` only. Axes along which the rows do not vary are left out.
    bic_ : float
        The Bayesian information criterion of the fit; lower is better. See `bic`.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    `bic_` compares only mixtures of the same rows and `n_axes`. A component that collapses onto
    repeated values, or onto fewer rows than there are columns, lowers it without being a cluster; a
    `shrinkage` of a few rows prevents that. A component that empties gets the weight 0, and adds no
    parameters to the BIC.

    Examples
    --------
    >>> model = GaussianMixture(2).fit([[0], [2], [10], [12], [14]])
    >>> model.means_.round(3).tolist(), model.predict([[3], [9]]).tolist()
    ([[1.0], [12.0]], [0, 1])
    """

    metrics = CENTROID_METRICS
    work = ONE_PASS

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        covariance_type: str = "full",
        n_axes: int | None = None,
        max_iter: int = 100,
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        shrinkage: float = 0.0,
        metric: str = "euclidean",
        backend: BackendName = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.covariance_type = covariance_type
        self.n_axes = n_axes
        self.max_iter = max_iter
        self.tol = tol
        self.reg_covar = reg_covar
        self.shrinkage = shrinkage
        self.metric = metric
        self.backend = backend
        self.random_state = random_state

    def predict(self, X: Any) -> Array:
        """Return the label of each row's likeliest component."""
        data, found = self._assign(X)
        return _export(data, self._numbers[found.labels])

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each component for each row; under 1e-13 counts as 0."""
        data, found = self._assign(X, with_probabilities=True)
        return _export(data, found.probabilities[:, self._numbers.argsort()])

    def score_samples(self, X: Any) -> Array:
        """Return the log of the mixture's density at each row."""
        data, found = self._assign(X)
        return _export(data, found.log_densities)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self._assign(X)[1].log_densities.mean())

    def bic(self, X: Any) -> float:
        """Return -2 log-likelihood + free parameters * log(rows); lower is better.

        For rows, this scores the fitted mixture. For a `Dataset`, it scores the fit that
        `partition` makes, which an integer seed lets the two share. Values compare only between
        mixtures of the same rows and `n_axes`.
        """
        if not isinstance(X, Dataset):
            found = self._assign(X)[1]
            return _bic(self._mixture, found)
        self._check_parameters()
        check_choice("metric", X.metric, self.metrics)
        return self._summarise(X)[1]

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters)
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        if self.n_axes is not None:
            check_integer("n_axes", self.n_axes)
        check_integer("max_iter", self.max_iter)
        check_range("tol", self.tol)
        check_range("reg_covar", self.reg_covar, 1e12)
        check_range("shrinkage", self.shrinkage, 1e12)

    def _partition(self, data: Dataset) -> Partition:
        labels, n_clusters = self._summarise(data)[0]
        return Partition(data.backend.arrays.asarray(labels.copy()), n_clusters)

    def _summarise(self, data: Dataset) -> tuple[tuple[np.ndarray, int], float]:
        """Return the labels on the host with their count, and the BIC."""

        def summarise() -> tuple[tuple[np.ndarray, int], float]:
            fit = self._solve(data)
            numbered = get_backend("cpu").tables.renumber(fit.assignment.labels)
            return numbered, _bic(fit.mixture, fit.assignment)

        if not isinstance(self.random_state, numbers.Integral):
            return summarise()
        model = self.n_clusters, self.covariance_type, self.n_axes, self.reg_covar, self.shrinkage
        key = "Gaussian mixture", *model, self.max_iter, self.tol, int(self.random_state)
        return data.shared(key, summarise)

    def _solve(self, data: Dataset) -> _Fit:
        check_enough_rows(data, "n_clusters", self.n_clusters)
        k, kind = int(self.n_clusters), COVARIANCE_TYPES.index(self.covariance_type)
        coordinates, rows, variances = data.shared(
            ("mixture coordinates", self.n_axes), lambda: _choose_coordinates(data, self.n_axes)
        )
        n, d = rows.shape
        what = f"A mixture of {k:,} Gaussians on {n:,} rows of {d:,} columns"
        advice = "Set n_axes, use covariance_type='diag', or take a sample of the rows."
        if kind <= TIED:
            check_memory(get_backend("cpu"), 8 * (3 * k + 1) * d * d, what, advice)
        operations = count_operations(kind, n, d, k) * min(self.max_iter, 100)
        announce_work(f"{what} is fitted on one core", operations, advice)

        start = KMeans(k, random_state=self.random_state).partition(data)
        labels = data.backend.arrays.to_host(start.labels)
        floors = max(float(self.reg_covar), _LEAST_REG_COVAR) * variances
        options = float(self.shrinkage), int(self.max_iter), float(self.tol)
        mixture, n_iter, converged = fit_mixture(rows, labels, k, kind, floors, *options)
        return _Fit(coordinates, mixture, assign(rows, mixture), n_iter, converged)

    def _fit(self, data: Dataset) -> Partition:
        coordinates, mixture, found, self.n_iter_, self.converged_ = self._solve(data)
        if not self.converged_:
            warnings.warn(
                f"The mixture did not converge in max_iter={self.max_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        labels, n_clusters = get_backend("cpu").tables.renumber(found.labels)
        # `predict` keeps the components' first order, so that it breaks ties as the labels do.
        self._numbers = np.full(self.n_clusters, -1, np.int32)
        self._numbers[found.labels] = labels
        self._numbers[self._numbers < 0] = np.arange(n_clusters, self.n_clusters)
        self._coordinates, self._mixture, self.bic_ = coordinates, mixture, _bic(mixture, found)

        order = self._numbers.argsort()
        means, covariances = _restore_columns(coordinates, mixture, order)
        self.weights_ = _export(data, mixture.weights[order])
        self.means_, self.covariances_ = _export(data, means), _export(data, covariances)
        self.center_ = self.axes_ = None
        if coordinates.axes is not None:
            self.center_ = _export(data, coordinates.mean)
            self.axes_ = _export(data, coordinates.axes)
        return Partition(data.backend.arrays.asarray(labels), n_clusters)

    def _assign(self, X: Any, with_probabilities: bool = False) -> tuple[Dataset, Assignment]:
        check_is_fitted(self, "means_")
        data = self._read(X, reset=False)
        rows = self._coordinates.apply(data.backend.arrays.to_host(data.X))
        return data, assign(rows, self._mixture, with_probabilities)


def _choose_coordinates(
    data: Dataset, n_axes: int | None
) -> tuple[_Coordinates, np.ndarray, np.ndarray]:
    """Return the coordinates to model, the rows in them, and the variance of each."""
    if n_axes is None:
        axes, (mean, rows) = None, centre_rows(data)
    else:
        mean, axes, _, rows = principal_axes(data, int(n_axes))
    variances = np.einsum("ij,ij->j", rows, rows) / len(rows)
    varies = variances > _CONSTANT
    if not varies.any():  # all rows are equal, so any unit will do
        varies[0], variances[0] = True, 1.0
    if not varies.all():
        rows = rows.compress(varies, axis=1)
    return _Coordinates(mean, axes, varies), rows, variances[varies]


def _restore_columns(
    coordinates: _Coordinates, mixture: Mixture, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and covariances as users see them, with the constant columns put back."""
    k, d, used = len(order), len(coordinates.varies), np.flatnonzero(coordinates.varies)
    means = np.zeros((k, d)) + (coordinates.mean if coordinates.axes is None else 0)
    means[:, used] += mixture.means[order]
    name = COVARIANCE_TYPES[mixture.kind]
    if name == "spherical":
        return means, mixture.covariances[order, 0, 0]
    if name == "diag":
        variances = np.zeros((k, d))
        variances[:, used] = mixture.covariances[order, :, 0]
        return means, variances
    distinct = order[:1] if name == "tied" else order
    matrices = np.zeros((len(distinct), d, d))
    matrices[:, used[:, None], used] = mixture.covariances[distinct]
    return means, matrices[0] if name == "tied" else matrices


def _bic(mixture: Mixture, found: Assignment) -> float:
    k, d = int(np.count_nonzero(mixture.weights)), mixture.means.shape[1]
    triangle = d * (d + 1) // 2
    spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
    n_parameters = k - 1 + k * d + spreads[COVARIANCE_TYPES[mixture.kind]]
    return n_parameters * math.log(len(found.labels)) - 2 * float(found.log_densities.sum())


def _export(data: Dataset, array: np.ndarray) -> Array:
    return get_backend("cuda").arrays.asarray(array) if data.device_output else array
