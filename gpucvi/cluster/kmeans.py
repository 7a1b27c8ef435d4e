"""K-means."""

import numbers
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpucvi.backend import Backend, get_backend
from gpucvi.backend.types import Array
from gpucvi.backend.work import CENTRES
from gpucvi.cluster._engine import ENGINES, find_cuml
from gpucvi.cluster._lloyd import Solution, lloyd, lloyd_after_cuml
from gpucvi.cluster._seeding import Seeding
from gpucvi.cluster._sparse_centres import SparseRows, sparse_backend
from gpucvi.cluster.base import Clusterer, check_enough_rows, number_clusters, read_weights
from gpucvi.data.dataset import CENTROID_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.memory import check_memory
from gpucvi.data.validation import (
    check_choice,
    check_integer,
    check_range,
    is_sparse,
    make_random,
    read_points,
)
from gpucvi.geometry.centroids import summarise_whole

_CENTRE_COPIES = 6  # that an iteration holds at once
_MOST_KEPT_ROWS = 100_000  # up to which a dataset keeps each setting's labels, to start mixtures


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Split the rows into k clusters with a small sum of squared distances to their means.

    `X` may be a sparse matrix, which is never made dense. Such rows are clustered on the CPU and
    in float64, whatever `backend` is.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The first centres. A callable takes `(X, n_clusters, random_state)` and returns them.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and a callable,
        and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to this share of the columns' mean variance.
    random_state : int, NumPy generator or None, default=0
    metric : {"euclidean", "cosine", "correlation"}, default="euclidean"
        "cosine" scales each row to length 1 first. Centres and distances refer to those rows.
    backend : {"auto", "cpu", "cuda"}, default="auto"
    engine : {"auto", "native", "cuml"}, default="auto"
        On a GPU, "auto" lets cuML run the early iterations of `fit` when it is installed.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row.
    cluster_centers_ : array of shape (n_clusters, n_features)
        In the order of the labels, not of `init`. Centres without rows come last.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_clusters_ : int
        The clusters that have rows: fewer than `n_clusters` if there are fewer distinct rows.
    n_iter_ : int
    backend_, engine_ : str

    Notes
    -----
    Seeding is greedy k-means++: each seed is the best of 4 drawn rows, or of 8 after the 16th. The
    seeds for k are the first k of those for any larger k, so a sweep gives the labels of single
    fits. Lloyd's iterations skip the rows whose centre cannot have changed (Hamerly's bounds), and
    empty clusters take the rows that are farthest from their centres, but never two copies.

    As in scikit-learn, weighted rows and repeated rows draw different seeds. The distances of
    sparse rows come from products, so centre any column of theirs that lies far from 0.

    Examples
    --------
    >>> KMeans(2).fit([[0], [2], [10], [12]]).cluster_centers_.tolist()
    [[1.0], [11.0]]
    """

    metrics = CENTROID_METRICS
    work = CENTRES
    takes_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        metric: str = "euclidean",
        backend: str = "auto",
        engine: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.metric = metric
        self.backend = backend
        self.engine = engine

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`; each counts as its `sample_weight`."""
        self._check_parameters()
        data = self._read(X)
        weights, k = read_weights(data, sample_weight), self.n_clusters
        cuml = find_cuml(data, self.engine)
        centres, labels, self.n_iter_ = self._solve(data, weights, cuml)
        self.inertia_ = _inertia(data, weights, centres, labels)
        found = number_clusters(data, labels)
        if found.n_clusters < k:
            warnings.warn(
                f"Found {found.n_clusters} clusters for n_clusters={k}: X may have fewer distinct "
                "rows than that. Lower n_clusters.",
                ConvergenceWarning,
                stacklevel=2,
            )
        # `predict` keeps the centres' first order, so that it breaks ties as the labels do.
        numbers = data.xp.full(k, -1, np.int32)
        numbers[labels] = found.labels
        self._numbers = data.backend.arrays.to_host(numbers)
        self._numbers[self._numbers < 0] = np.arange(found.n_clusters, k)
        ordered = centres[np.minimum(self._numbers.argsort(), len(centres) - 1)]
        self.cluster_centers_ = data.export(
            data.backend.arrays.asarray(ordered.astype(data.X.dtype))
        )
        self._n_features_out = k
        return self._record(data, found, "cuml" if cuml else "native")

    def predict(self, X: Any) -> Array:
        """Return the label of each row's nearest centre."""
        data, centres = self._read_new(X)
        arrays, numbers = data.backend.arrays, self._numbers
        nearest = _primitives(data).centres.nearest(
            _points(data, centres), arrays.asarray(centres[numbers])
        )
        return data.export(arrays.take(arrays.asarray(numbers), nearest))

    def transform(self, X: Any) -> Array:
        """Return the distance from each row to each centre."""
        data, centres = self._read_new(X)
        backend, xp = data.backend, data.xp
        X, centres = _points(data, centres), backend.arrays.asarray(centres)
        if data.is_sparse:
            return np.sqrt(_primitives(data).centres.distances(X, centres).T)
        distances = xp.empty((len(X), len(centres)), data.X.dtype)

        def fill(rows: slice) -> None:
            squares = backend.centres.distances(X[rows], centres)
            backend.scans.copy(xp.sqrt(squares, out=squares).T, distances[rows])

        # Each block lays out all the centres, so it must not shrink to a few rows.
        backend.arrays.run_blocks(fill, len(X), min(len(centres), 256))
        return data.export(distances)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of squared distances to the nearest centre."""
        data, centres = self._read_new(X)
        return -_inertia(data, read_weights(data, sample_weight), centres)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _read(self, X: Any, reset: bool = True, in_place: bool = False) -> Dataset:
        data = super()._read(X, reset, in_place)
        return self._on_host(data) if data.is_sparse else data

    def _on_host(self, data: Dataset) -> Dataset:
        """Return a sparse dataset on the CPU, where its work is done."""
        if self.engine == "cuml":
            raise ValueError("engine='cuml' cannot be used on sparse rows; use engine='native'.")
        if data.backend.name == "cpu":
            return data
        return data.shared("on the host", lambda: Dataset(get_backend("cpu"), data.X, data.metric))

    def _read_new(self, X: Any) -> tuple[Dataset, np.ndarray]:
        check_is_fitted(self, "cluster_centers_")
        return self._read(X, reset=False), _host_centres(self.cluster_centers_, "cluster_centers_")

    def _check_parameters(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_integer("n_clusters", self.n_clusters)
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))
        if self.n_init != "auto":
            check_integer("n_init", self.n_init)
        check_integer("max_iter", self.max_iter)
        check_range("tol", self.tol, 1e300)

    def _partition(self, data: Dataset) -> Partition:
        if data.is_sparse and (host := self._on_host(data)) is not data:
            labels, n_clusters = self._partition(host)
            return Partition(data.backend.arrays.asarray(labels), n_clusters)
        cuml = find_cuml(data, "cuml") if self.engine == "cuml" else None
        is_seeded = isinstance(self.init, str) and isinstance(self.random_state, numbers.Integral)
        if cuml or not is_seeded or data.n_rows > _MOST_KEPT_ROWS:
            return number_clusters(data, self._solve(data, None, cuml).labels)
        setting = self.n_clusters, self.init, self.n_init, self.max_iter, self.tol
        key = "k-means labels", *setting, self.random_state
        return number_clusters(data, data.shared(key, lambda: self._solve(data, None, None).labels))

    def _solve(self, data: Dataset, weights: Array | None, cuml: Any) -> Solution:
        """Run every start, and return the first of those with the least inertia."""
        check_enough_rows(data, "n_clusters", self.n_clusters)
        if data.is_sparse:
            check_memory(
                data.backend,
                _CENTRE_COPIES * 8 * int(self.n_clusters) * data.n_features,
                f"K-means with {self.n_clusters:,} dense centres of {data.n_features:,} columns",
                "Lower n_clusters, or drop the rare columns.",
            )
        seed = int(make_random(self.random_state).integers(2**63))
        mean_variance = _mean_variance(data) if self.tol else 0
        tolerance, n_starts = self.tol * mean_variance, self._count_starts()
        iterate = partial(lloyd_after_cuml, cuml) if cuml else lloyd
        best, least = None, np.inf
        for start in range(n_starts):
            centres = self._first_centres(data, weights, (seed, start))
            X = _points(data, centres)
            found = iterate(_primitives(data), X, weights, centres, self.max_iter, tolerance)
            inertia = _inertia(data, weights, found.centres, found.labels) if n_starts > 1 else 0
            if best is None or inertia < least * (1 - 1e-9):  # rounding breaks no tie
                best, least = found, inertia
        assert best is not None
        return best

    def _count_starts(self) -> int:
        if not (callable(self.init) or isinstance(self.init, str)):
            return 1
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else 10
        return int(self.n_init)

    def _first_centres(
        self, data: Dataset, weights: Array | None, seed: tuple[int, int]
    ) -> np.ndarray:
        arrays, k, random = data.backend.arrays, self.n_clusters, np.random.default_rng(seed)
        if not isinstance(self.init, str):
            given = self.init
            if callable(given):
                given = given(data.export(data.X), k, np.random.RandomState(random.integers(2**32)))
            centres = _host_centres(given, "init")
            if centres.shape != (k, data.n_features):
                raise ValueError(
                    f"init has shape {centres.shape}, but n_clusters and the columns of X call "
                    f"for {(k, data.n_features)}."
                )
            return centres
        if self.init == "random":
            shares = None if weights is None else arrays.to_host(weights / weights.sum())
            size = k if shares is None else min(k, int(np.count_nonzero(shares)))
            rows: Any = random.choice(data.n_rows, size, replace=False, p=shares)
        else:
            seeding = Seeding(_primitives(data), _points(data), weights, random)
            if weights is None and isinstance(self.random_state, numbers.Integral):
                seeding = data.shared(("k-means seeds", seed), lambda: seeding)
            rows = seeding.first(k)
        return arrays.to_host(_points(data)[arrays.asarray(np.array(rows))]).astype(np.float64)


def _host_centres(centres: Any, name: str) -> np.ndarray:
    centres = centres.toarray() if is_sparse(centres) else centres
    return read_points(get_backend("cpu"), centres, name).astype(np.float64)


def _primitives(data: Dataset) -> Backend:
    """Return the backend whose `centres` take what `_points` gives."""
    return sparse_backend() if data.is_sparse else data.backend


def _mean_variance(data: Dataset) -> float:
    """Return the mean of the columns' variances."""

    def sparse_scatter() -> float:
        mean = data.X.sum(axis=0)[None] / data.n_rows
        return _inertia(data, None, mean, np.zeros(data.n_rows, np.int32))

    if data.is_sparse:
        return data.shared("sparse scatter", sparse_scatter) / (data.n_rows * data.n_features)
    return summarise_whole(data).within / data.X.size


def _points(data: Dataset, centres: np.ndarray | None = None) -> Array:
    """Return the rows, as float64 where their squared differences would leave float32's range."""
    X = data.X
    if data.is_sparse:
        return data.shared("sparse rows", lambda: SparseRows(X))
    if X.dtype == np.float64:
        return X
    if 1e-8 < data.largest_value < 1e15 and (centres is None or np.abs(centres).max() < 1e15):
        return X
    return data.shared("float64 rows", lambda: X.astype(np.float64))


def _inertia(
    data: Dataset, weights: Array | None, centres: np.ndarray, labels: Array | None = None
) -> float:
    """Add up the costs of the nearest centres, which are `labels` if those are known."""
    inputs = _points(data, centres), data.backend.arrays.asarray(centres)
    costs = _primitives(data).centres.nearest_costs(*inputs, labels)
    return float((costs if weights is None else costs * weights).sum())
