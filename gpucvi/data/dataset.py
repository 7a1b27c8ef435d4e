"""A set of rows, and the searches on it that every algorithm and index shares."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar, get_args

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array, Neighbors, NeighborSearch, Norm, Rule
from gpucvi.backend.work import NEIGHBORS, PAIRS, Work
from gpucvi.data.effort import announce_work
from gpucvi.data.pair_matrix import check_diagonal, read_pair_matrix
from gpucvi.data.sparse import read_graph, read_sparse, sparse_distances_error
from gpucvi.data.spheres import arcs, centred_unit_rows, globe_points, squared_chords, unit_rows
from gpucvi.data.validation import check_choice, is_sparse, read_and_measure
from gpucvi.neighbors.engines import check_approximate, gains_by_approximation
from gpucvi.neighbors.ivf import InvertedFile
from gpucvi.neighbors.search_index import SearchIndex

Item = TypeVar("Item")
Value = TypeVar("Value")

METRICS = ("euclidean", "cosine")
CENTROID_METRICS = (*METRICS, "correlation")  # under which rows can be averaged
EUCLIDEAN_SEARCH_METRICS = (*CENTROID_METRICS, "haversine")
_NORMS: dict[str, Norm] = {
    "euclidean": "euclidean",
    "cosine": "euclidean",
    "correlation": "euclidean",
    "haversine": "euclidean",
    "manhattan": "manhattan",
    "precomputed": "precomputed",
}
ALL_METRICS = tuple(_NORMS)
_ON_SPHERE = {"cosine": unit_rows, "correlation": centred_unit_rows, "haversine": globe_points}
NEIGHBOR_SEARCHES = get_args(NeighborSearch)
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_SMALL = 50_000  # values, counting 8 more for each row


def standard_metric(metric: Any) -> Any:
    """Translate scikit-learn's other names for a metric."""
    return _ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def is_small(X: Any) -> bool:
    """Tell whether work on a table is mostly Python's, so that threads would only contend."""
    return X.shape[0] * (X.shape[-1] + 8) < _SMALL


class Memo:
    """Keeps results for reuse."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, which runs once for each key however many threads ask."""
        with self._locks.setdefault(key, threading.RLock()):
            if key not in self._kept:
                self._kept[key] = compute()
            return self._kept[key]


class Dataset(Memo):
    """Checked rows on one backend. Whatever is computed from them alone is kept.

    Under the cosine metric `X` holds the rows scaled to length 1, whose squared distance is twice
    the cosine distance. Under correlation the rows are centred first, and `is_cosine` holds too.
    Under haversine `X` has three columns: the places on the unit sphere.
    `groups` makes the index keep each group's points together.
    Where `is_sparse`, `X` is a float64 SciPy CSR array on the host, and there is no index.
    Where also `is_graph`, it holds distances, may be float32, and its positions are its rows.
    `approximate` allows an approximate index, and stays true only where that gains.
    `skew` is as for `SearchIndex`.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        metric: str = "euclidean",
        device_output: bool = False,
        groups: Array | None = None,
        approximate: bool = False,
        skew: float = 0.0,
    ) -> None:
        super().__init__()
        self.backend, self.xp = backend, backend.xp
        self.X, self.metric = X, metric
        self.n_rows, self.n_features = X.shape
        self.is_cosine = metric in ("cosine", "correlation")
        self.is_sparse = is_sparse(X)
        self.is_graph = self.is_sparse and metric == "precomputed"
        self.device_output = device_output
        self.approximate = approximate and gains_by_approximation(*X.shape)
        self._groups, self._skew = groups, skew
        self._ivf: InvertedFile | None = None

    @property
    def n_given_features(self) -> int:
        """The number of columns in the user's data."""
        return 2 if self.metric == "haversine" else self.n_features

    @property
    def search(self) -> NeighborSearch:
        """How neighbours are searched, as results record it."""
        return "approximate" if self.approximate else "exact"

    def run_tasks(self, work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Return `work(item)` for each piece of work on these rows, side by side if that gains."""
        if is_small(self.X):
            return [work(item) for item in items]
        return self.backend.arrays.run_tasks(work, items)

    @property
    def largest_value(self) -> float:
        """The largest absolute value in dense `X`."""
        measure = self.backend.scans.largest_magnitude
        return self.shared("largest value", lambda: measure(self.X.reshape(-1)))

    @property
    def index(self) -> SearchIndex:
        """The search index, which defines the positions."""

        def build() -> SearchIndex:
            what = (
                f"An exact search of {self.n_rows:,} rows of {self.n_features} columns is quadratic"
            )
            advice = "Use a sample, or neighbors='approximate' where the call takes it."
            return SearchIndex(
                self.backend,
                self.X,
                _NORMS[self.metric],
                self._groups,
                approximate=self.approximate,
                ivf=self._ivf,
                skew=self._skew,
                announce=partial(announce_work, what, advice=advice, backend=self.backend),
            )

        return self.shared("index", build)

    @property
    def rows(self) -> Array:
        """The row at each position."""
        if self.is_graph:
            return self.xp.arange(self.n_rows, dtype=self.xp.int32)
        return self.index.tree.rows

    def neighbors(self, k: int) -> Neighbors:
        """Return each position's k nearest other points; the longest search so far is reused."""
        with self._locks.setdefault("neighbors", threading.RLock()):
            found = self.known_neighbors
            if found is None or len(found.costs) < k:
                found = self._kept["neighbors"] = self.index.search(k, Rule())
        return Neighbors(found.positions[:k], found.costs[:k])

    def keep_neighbors(self, found: Neighbors) -> None:
        """Keep lists that were searched elsewhere, for `neighbors` to return."""
        self._kept["neighbors"] = found

    @property
    def known_neighbors(self) -> Neighbors | None:
        """The longest lists found so far, if any."""
        return self._kept.get("neighbors")

    def by_position(self, values: Array) -> Array:
        """Reorder one value a row into the index's order."""
        return self.backend.arrays.take(values, self.rows)

    def by_row(self, values: Array) -> Array:
        """Reorder one value a position into the rows' order."""
        return self.backend.arrays.take(values, self.positions)

    @property
    def positions(self) -> Array:
        """The position of each row."""

        def invert() -> Array:
            positions = self.xp.empty_like(self.rows)
            positions[self.rows] = self.xp.arange(self.n_rows, dtype=self.xp.int32)
            return positions

        return self.shared("positions", invert)

    def distances(self, reduced: Array) -> Array:
        """Turn an array of reduced distances into distances of the metric."""
        if self.metric == "euclidean":
            return self.xp.sqrt(reduced)
        if self.metric == "haversine":
            return arcs(self.xp, self.xp.sqrt(reduced))
        return reduced / 2 if self.is_cosine else reduced

    def reduce(self, distance: float) -> float:
        """Turn a distance of the metric into a reduced one; for a limit, see `reduced_radius`."""
        if self.metric == "euclidean":
            return distance * distance
        if self.metric == "haversine":
            return float(squared_chords(distance))
        return distance * 2 if self.is_cosine else distance

    def subset(self, rows: Array, groups: Array | None = None) -> "Dataset":
        """Return the dataset of some rows, in the order given."""
        arrays = self.backend.arrays
        X = self.X[arrays.to_host(rows)] if self.is_sparse else arrays.take(self.X, rows)
        if self.metric == "precomputed":
            X = self.xp.ascontiguousarray(X[:, rows])
        part = Dataset(self.backend, X, self.metric, self.device_output, groups, self.approximate)
        if part.approximate and groups is not None:
            # With one inverted file, a search within a cluster misses what the whole data's does.
            part._ivf = self.index.ivf._replace(probes=self.index.ivf.probes[rows])
        return part

    def on(self, backend: Backend) -> "Dataset":
        """Return the dataset of the same dense rows on a backend."""
        if backend is self.backend:
            return self
        X = backend.arrays.asarray(self.X)
        return Dataset(backend, X, self.metric, self.device_output, None, self.approximate)

    def export(self, array: Array) -> Array:
        """Return a result where the user's data lives: CuPy for device input, else NumPy."""
        return export(self.backend, array, self.device_output)


def export(backend: Backend, array: Array, to_device: bool) -> Array:
    """Return an array of `backend` as a CuPy or a NumPy array."""
    return get_backend("cuda").arrays.asarray(array) if to_device else backend.arrays.to_host(array)


def read_dataset(
    X: Any,
    metric: str = "euclidean",
    backend: str = "auto",
    metrics: Collection[str] = METRICS,
    sparse: bool = False,
    neighbors: str = "exact",
    work: Work = NEIGHBORS,
    in_place: bool = False,
    graph: bool = False,
) -> Dataset:
    """Check a user's data and options, and choose the backend; `sparse` admits such data.

    For work on all PAIRS a matrix stays as it is given. Otherwise it is made exactly symmetric;
    `in_place` spares the CPU that copy, where only the index will read it.
    `graph` admits a sparse matrix of distances, which stays on the CPU.
    """
    metric = standard_metric(metric)
    if isinstance(metric, str) and metric == "precomputed":
        if metric not in metrics:
            raise ValueError(
                f"metric must be one of {', '.join(map(repr, metrics))}, not 'precomputed'. "
                "Give the rows' features in place of their distances."
            )
        if is_sparse(X) and not graph:
            raise sparse_distances_error()
    check_choice("metric", metric, metrics)
    check_choice("neighbors", neighbors, NEIGHBOR_SEARCHES)
    if approximate := neighbors == "approximate":
        check_approximate(_NORMS[metric])
        if sparse and is_sparse(X):
            raise TypeError("neighbors='approximate' needs dense data; use neighbors='exact'.")
    chosen = get_backend(backend, X, work)
    if metric == "precomputed" and is_sparse(X):
        return Dataset(get_backend("cpu"), read_graph(X), metric)
    if sparse and is_sparse(X):
        return Dataset(chosen, read_sparse(X, metric), metric)
    if metric == "precomputed" and getattr(X, "ndim", 2) == 1:
        raise ValueError(
            "A matrix of distances must be square, but X is a vector. For the result of SciPy's "
            "pdist, use squareform(X)."
        )
    (points, largest), skew = read_and_measure(chosen, X), 0.0
    if metric in _ON_SPHERE:
        points = _ON_SPHERE[metric](chosen, points)
    elif metric == "precomputed":
        points, gap = read_pair_matrix(chosen, points, "distances")
        if work is not PAIRS:  # it is searched, so a pair must cost the same from either end
            check_diagonal(points)
            if in_place and chosen.name == "cpu":
                skew = float(gap)
            elif gap:
                points = chosen.squares.lesser_half(points)
    data = Dataset(chosen, points, metric, on_device(X), approximate=approximate, skew=skew)
    if metric not in _ON_SPHERE:
        data.shared("largest value", lambda: largest)
    return data
