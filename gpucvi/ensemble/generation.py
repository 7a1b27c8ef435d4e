"""Making the members of an ensemble, by random settings and subsamples."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpucvi._runtime.progress import Report, reporter
from gpucvi._runtime.wording import count
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import NEIGHBORS, PAIRS
from gpucvi.cluster.adapter import (
    configure,
    fit_partition,
    last_step_prefix,
    name_candidate,
    seed_names,
    takes_precomputed,
)
from gpucvi.cluster.base import Clusterer, wanted_search
from gpucvi.cluster.kmeans import KMeans
from gpucvi.data.dataset import ALL_METRICS, Dataset, read_dataset
from gpucvi.data.frames import text_columns
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.data.validation import check_integer, check_positive, check_range, make_random

_MOST_CLUSTERS = 50


def make_members(
    X: Any,
    estimator: Any = None,
    *,
    n_members: int = 50,
    n_clusters: Any = None,
    row_share: float = 1.0,
    column_share: float = 1.0,
    backend: BackendName = "auto",
    random_state: Any = 0,
    progress: bool | Report = False,
) -> Candidates:
    """Cluster the data many times, each with its own seed, number of clusters and subsample.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    estimator : a gpucvi, scikit-learn or cuML clusterer, optional
        By default `KMeans`. It is left unchanged, and its own `random_state` is not used.
    n_members : int, default=50
    n_clusters : int, tuple (least, most), or list or range of values, optional
        What each member's `n_clusters`, or else `n_components`, is drawn from; in a pipeline, the
        last step's. By default a given estimator keeps its own, and k-means draws from 2 to the
        root of the rows, at most 50.
    row_share, column_share : float, default=1.0
        The share that each member sees, drawn without replacement and rounded up.
    backend : {"auto", "cpu", "cuda"}
        "auto" leaves the choice to the estimator's own option.
    random_state : int, NumPy generator or None, default=0
    progress : bool or callable
        Print each member's name, or pass it to this function.

    Returns
    -------
    Candidates
        For `consensus`. A member that leaves rows out is a NumPy masked array, also for device
        input. One that cannot be fitted has no labels; if none can, the first error is raised.

    Examples
    --------
    >>> members = make_members([[0], [1], [8], [9]], n_members=3, n_clusters=2)
    >>> [labels.tolist() for labels in members.values()]
    [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1]]
    """
    check_integer("n_members", n_members)
    maker = Maker(X, estimator, row_share, column_share, backend, reporter(progress))
    if n_clusters is None and estimator is None:
        n_clusters = default_numbers(maker.n_rows)
    random = make_random(random_state)
    seeds = random.integers(2**31 - 1, size=n_members).tolist()
    if n_clusters is None:
        return maker.make(seeds, [None] * n_members)
    return maker.make(seeds, random.choice(maker.read_numbers(n_clusters), n_members).tolist())


def default_numbers(n_rows: int, wanted: int | None = None) -> tuple[int, int]:
    """Return the least and most clusters of k-means members, enough for a consensus of `wanted`."""
    most = max(min(math.isqrt(n_rows), _MOST_CLUSTERS), 2 * (wanted or 1))
    return min(2, n_rows), min(most, n_rows)


class Maker:
    """Fits one estimator to subsamples of one dataset. A seed decides the subsample."""

    def __init__(
        self, X: Any, estimator: Any, rows: float, columns: float, backend: str, report: Report
    ) -> None:
        for name, share in ("row_share", rows), ("column_share", columns):
            check_range(name, share, 1)
            check_positive(name, share)
        self.model = configure(KMeans() if estimator is None else estimator, {})
        self.report, params = report, self.model.get_params()
        self.own = isinstance(self.model, Clusterer)
        metric = self.model.metric_for(X) if self.own else "euclidean"
        if takes_precomputed(self.model):
            metric = "precomputed"
            if columns < 1:
                raise ValueError("A precomputed matrix has no columns to draw; omit column_share.")
        if metric == "haversine" and columns < 1:
            raise ValueError("metric='haversine' needs both columns; omit column_share.")
        chosen = self.model.backend if self.own and backend == "auto" else backend
        work = PAIRS if params.get("affinity") == "precomputed" else NEIGHBORS
        self.data = read_dataset(
            X, metric, chosen, ALL_METRICS, neighbors=wanted_search(self.model), work=work
        )
        self.columns = text_columns(X)
        self.n_rows = _portion(rows, self.data.n_rows)
        self.n_columns = _portion(columns, self.data.n_features)
        step = last_step_prefix(self.model)
        counts = f"{step}n_clusters", f"{step}n_components"
        self.count_name = next((name for name in counts if name in params), "")

    def read_numbers(self, n_clusters: Any) -> list[int]:
        """Check an `n_clusters` option, and return its values."""
        if not self.count_name:
            raise ValueError(
                f"{type(self.model).__name__} has no n_clusters or n_components to set. "
                "Use make_members without n_clusters, or another estimator."
            )
        values = list(n_clusters) if isinstance(n_clusters, Iterable) else [n_clusters]
        for value in values:
            check_integer("n_clusters", value)
            if value > self.n_rows:
                raise ValueError(
                    f"n_clusters includes {value}, but a member sees {count(self.n_rows, 'row')}. "
                    "Lower it, or raise row_share."
                )
        if isinstance(n_clusters, tuple) and len(values) == 2:
            values = list(range(values[0], values[1] + 1))
        if not values:
            raise ValueError(f"n_clusters={n_clusters!r} holds no number; give (least, most).")
        return [int(value) for value in values]

    def make(self, seeds: list[int], numbers: list[Any]) -> Candidates:
        """Fit a member for each seed and number of clusters; None keeps the estimator's own."""
        errors = {}

        def fit(number: int) -> Candidate:
            setting = {} if numbers[number] is None else {self.count_name: numbers[number]}
            setting |= dict.fromkeys(seed_names(self.model), seeds[number])
            model = configure(self.model, setting)
            record = name_candidate(model, setting)
            self.report(record.name)
            try:
                return replace(record, labels=self._label(model, seeds[number]))
            except ValueError as error:
                errors[number] = error
                return replace(record, reason=str(error))

        # Other libraries bring their own threads.
        each: Any = self.data.run_tasks if self.own else map
        members = Candidates(each(fit, range(len(seeds))))
        if len(errors) == len(seeds):
            raise errors[0]
        return members

    def _label(self, model: Any, seed: int) -> Array:
        data, random, rows = self.data, np.random.default_rng(seed), None
        arrays, names = data.backend.arrays, self.columns
        # A dataset of its own, so that what one member caches goes with it.
        part = Dataset(data.backend, data.X, data.metric, approximate=data.approximate)
        if self.n_columns < data.n_features:
            columns = np.sort(random.choice(data.n_features, self.n_columns, replace=False))
            names = names and [names[column] for column in columns]
            part = read_dataset(
                data.X[:, arrays.asarray(columns)],
                data.metric,
                data.backend.name,
                ALL_METRICS,
                neighbors=data.search,
            )
        if self.n_rows < data.n_rows:
            rows = np.sort(random.choice(data.n_rows, self.n_rows, replace=False))
            part = part.subset(arrays.asarray(rows))
        found = fit_partition(part, model, None if data.metric == "precomputed" else names).labels
        if rows is None:
            return data.export(found)
        labels = np.ma.array(np.full(data.n_rows, -1, np.int32), mask=True)
        labels[rows] = arrays.to_host(found)
        return labels


def _portion(share: float, n: int) -> int:
    return max(math.ceil(share * n - 1e-9), 1)  # 0.07 * 100 is 7.000000000000001
