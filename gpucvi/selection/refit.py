"""Repeating a clustering on some of the rows. Each kind of refit is a picklable callable."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

import gpucvi
from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.progress import reporter
from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName
from gpucvi.cluster.adapter import (
    configure,
    fit_on_copy,
    is_estimator,
    last_step_prefix,
    seed_names,
    takes_precomputed,
)
from gpucvi.cluster.base import Clusterer
from gpucvi.data import sampling
from gpucvi.data.dataset import Dataset
from gpucvi.data.frames import on_host, take_columns, take_rows
from gpucvi.data.labels import read_labels
from gpucvi.data.noise import fill_noise
from gpucvi.data.rows import Rows
from gpucvi.parallel.runner import Runner
from gpucvi.selection.finish import finish, one_cluster_entry
from gpucvi.selection.graph_pool import PROPOSING_ROWS, SUFFIX, cut_graph, start_graph_pool
from gpucvi.selection.model import load_model
from gpucvi.selection.options import Options, read_options
from gpucvi.selection.pool import fit_pool
from gpucvi.selection.prepare import prepare
from gpucvi.selection.result import Selection
from gpucvi.selection.settings import Setting
from gpucvi.selection.views import View


@dataclass(frozen=True)
class UserMethod:
    """An estimator or a function, which gets its rows in the form that the user gave them."""

    X: Any
    method: Any
    backend: BackendName

    @property
    def is_own(self) -> bool:
        """Whether it is known to be safe on threads, and to bring none that would compete."""
        return isinstance(self.method, Clusterer | gpucvi.AutoCluster)

    def fit(self, X: Any, seed: int, reseed: bool = True) -> Any:
        """Return the method's labels. Without `reseed`, an estimator keeps a seed that it has."""
        if not is_estimator(self.method):
            return fit_on_copy(self.method, X)
        changes: dict[str, Any] = dict.fromkeys(seed_names(self.method), seed) if reseed else {}
        if self.is_own and self.backend != "auto":
            changes["backend"] = self.backend
        model = configure(self.method, changes, seed)
        return model.fit_predict(X) if self.is_own else fit_on_copy(model, X)

    def __call__(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Cluster these rows."""
        X = take_rows(self.X, rows)
        if takes_precomputed(self.method):
            X = take_columns(X, rows)
        return number_labels(self.fit(X, seed), len(rows))


@dataclass(frozen=True)
class Points:
    """A dataset without its caches and locks."""

    X: Any
    metric: str
    backend: str

    def subset(self, rows: np.ndarray) -> Dataset:
        """Return the dataset of some rows."""
        backend = get_backend(self.backend)
        whole = Dataset(backend, backend.arrays.asarray(self.X), self.metric)
        return whole.subset(backend.arrays.asarray(rows))


@dataclass(frozen=True)
class NoiseAssigned:
    """A method whose noise goes to the nearest cluster, in the view that was scored."""

    method: UserMethod
    points: Points

    def __call__(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Cluster these rows."""
        labels = self.method(rows, seed)
        if labels.min() >= 0 or labels.max() < 0:
            return labels
        data = self.points.subset(rows)
        return data.export(fill_noise(data, read_labels(data.backend, labels)).labels)


@dataclass(frozen=True)
class PoolWinner:
    """A winner from the default pool, taken through `select`'s stages as the only candidate."""

    points: Points
    view: View
    sources: np.ndarray
    weighted: np.ndarray
    setting: Setting | None  # None for one cluster
    on_graph: bool
    options: Options
    n_rows: int  # of all of X
    assign: bool

    def __call__(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Cluster these rows."""
        part, options, quiet = self.points.subset(rows), self.options, reporter(False)
        data, runner = Rows(part.backend, part.X, part.metric), Runner(part.backend)
        if least := options.min_cluster_size:
            options = replace(options, min_cluster_size=math.ceil(least * len(rows) / self.n_rows))
        settings = [self.setting.reseeded(seed)] if self.setting else []
        sample = prepare(data, options, seed, data.backend, self.sources, self.weighted, self.view)
        if self.on_graph:
            pool = start_graph_pool(sample, self.view, data, options, runner, quiet)
            pool = pool._replace(entries=cut_graph(pool, settings))
        else:
            pool = fit_pool(sample, options, runner, quiet, lambda *_: settings)
        winner = pool.entries[0] if pool.entries else one_cluster_entry(pool)
        answer = finish(pool, winner, data, None if self.assign else load_model())
        return on_host(data.xp.where(answer.noise, -1, answer.partition.labels))


def pool_winner(best: Selection, data: Dataset, assign: bool) -> tuple[PoolWinner, np.ndarray]:
    """Return the refit of a winner from the default pool, and the rows of `data` that it needs.

    These are the rows that it was fitted to: all of them, or a sample.
    """
    rows, view, on_graph = best.landmarks.rows, best.view, best.name.endswith(SUFFIX)
    limits = best.options["n_clusters"], None, best.options["min_cluster_size"]
    neighbors, seed = best.options.get("neighbors", "auto"), best.options["random_state"]
    options = replace(
        read_options("agreement", *limits, data.metric, "auto", None, neighbors), started=0.0
    )
    layout = best.encoder.sources, best.encoder.weighted
    if on_graph:
        rows = np.arange(data.n_rows)
    elif best.sample_size is None and data.n_rows > sampling.SAMPLE_SIZE:  # a sample proposed it
        size = min(PROPOSING_ROWS, sampling.SAMPLE_SIZE)
        rows = on_host(sampling.draw_sample(data, np.random.default_rng(seed), size))
    used = data if len(rows) == data.n_rows else data.subset(data.backend.arrays.asarray(rows))
    params = dict(best.params)
    if data.metric == "cosine" and "eps" in params and "view" not in best.table:
        params["eps"] = math.sqrt(2 * params["eps"])  # format 1 holds a cosine distance
    setting = None if best.algorithm == "none" else Setting(getattr(gpucvi, best.algorithm), params)
    points = Points(used.X, data.metric, data.backend.name)
    return PoolWinner(points, view, *layout, setting, on_graph, options, data.n_rows, assign), rows


def given_winner(best: Selection, X: Any, estimator: Any, backend: BackendName) -> UserMethod:
    """Return the refit of a winner that the user brought, on the columns as given."""
    if estimator is not None:
        if hasattr(estimator, "set_params"):
            estimator = _with_params(estimator, best.params)
        return UserMethod(X, estimator, backend)

    fix = "Pass the estimator or function that made it, as estimator=."
    if best.estimator is None:
        raise UndefinedScoreError(f"The winner, {best.name!r}, is labels without a recipe. {fix}")
    # The sweep may have been run on other columns than the selection, such as an embedding of them.
    method, n_rows = UserMethod(X, best.estimator, backend), len(best.labels)
    problem = (
        f"The estimator that was swept does not give the labels of {best.name} on X. If it was "
        "swept on scaled or embedded rows, pass a pipeline or a function that includes that step, "
        "as estimator=."
    )
    try:
        found = number_labels(method.fit(X, 0, reseed=False), n_rows)
    except ValueError as error:
        raise UndefinedScoreError(problem) from error
    wanted = number_labels(np.where(found < 0, -1, on_host(best.labels)), n_rows)
    if not np.array_equal(found, wanted) or not on_host(best.noise)[found < 0].all():
        raise UndefinedScoreError(problem)
    return method


def _with_params(estimator: Any, params: dict[str, Any]) -> Any:
    """Return a copy with these parameters; a pipeline hands its last step those it lacks."""
    model = clone(estimator)
    known = model.get_params()
    step = last_step_prefix(model)
    return model.set_params(
        **{name if name in known or "__" in name else step + name: params[name] for name in params}
    )


def number_labels(labels: Any, n_rows: int) -> np.ndarray:
    """Check the labels that a method returned, and number them by first row, on the host."""
    return read_labels(get_backend("cpu"), labels, n_rows, "The clustering").labels
