"""Repeating a clustering on some of the rows. Each kind of refit is a picklable callable."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

import gpucvi
from gpucvi._runtime.errors import UndefinedScoreError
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
from gpucvi.data.dataset import Dataset
from gpucvi.data.frames import on_host, take_columns, take_rows
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.noise import fill_noise
from gpucvi.data.sampling import draw_sample, nearest_rows
from gpucvi.selection.options import least_rows
from gpucvi.selection.pool import drop_tiny_clusters
from gpucvi.selection.repeats import jitter, rounding_steps
from gpucvi.selection.result import Selection
from gpucvi.selection.settings import Setting
from gpucvi.selection.small_clusters import add_small_clusters, least_small_cluster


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
    """A winner from the default pool, with the steps that `select` takes around it."""

    points: Points
    voters: Points  # the same, with rounding undone
    voted: np.ndarray  # marks the rows that the winner was fitted to
    setting: Setting | None  # None for one cluster
    min_cluster_size: int | None  # the user's, in rows of all of X
    fewest: int  # the clusters that the user asked for
    n_rows: int  # of all of X
    has_small: bool
    assign: bool

    def __call__(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Cluster these rows."""
        places = np.flatnonzero(self.voted[rows])
        jittered = self.voters.subset(rows[places])
        filled = found = self._fit(jittered, seed)
        if found.n_clusters and (self.assign or self.has_small):
            filled = fill_noise(jittered, found)
        if not (self.has_small and found.n_clusters):
            labels = np.full(len(rows), -1, np.int32)
            labels[places] = jittered.export(filled.labels)
            return labels
        return self._add_small_clusters(rows, places, jittered, found, filled)

    def _fit(self, jittered: Dataset, seed: int) -> Partition:
        if self.setting is None:
            return Partition(jittered.xp.zeros(jittered.n_rows, np.int32), 1)
        params = dict(self.setting.params)
        if "random_state" in params:
            params["random_state"] = seed
        least = least_rows(jittered.n_rows, self.n_rows, self.min_cluster_size, self.fewest)
        return drop_tiny_clusters(jittered, self.setting.kind(**params).partition(jittered), least)

    def _add_small_clusters(
        self,
        rows: np.ndarray,
        places: np.ndarray,
        jittered: Dataset,
        found: Partition,
        filled: Partition,
    ) -> np.ndarray:
        data = self.points.subset(rows)
        xp, voters = data.xp, data.backend.arrays.asarray(places)
        sample = data if len(places) == len(rows) else data.subset(voters)
        nearest = (voters, xp.zeros(len(rows))) if sample is data else nearest_rows(sample, data)
        least = self.min_cluster_size or least_small_cluster(self.n_rows)
        # Half of the rows' share, since a group near the limit often draws fewer than its share.
        least = max(least * len(rows) // (2 * self.n_rows), 2)
        labels = add_small_clusters(data, voters, sample, jittered, nearest, filled, least).labels
        if not self.assign:
            noise = (found.labels < 0)[nearest[0]] & (labels < filled.n_clusters)
            labels = xp.where(noise, -1, labels)
        return data.export(labels)


def pool_winner(best: Selection, data: Dataset, assign: bool) -> tuple[PoolWinner, np.ndarray]:
    """Return the refit of a winner from the default pool, and the rows of `data` that it needs.

    These are the rows voted on, or all of them where small groups were found among all.
    """
    has_small = best.n_small_groups > 0
    random = np.random.default_rng(best.options["random_state"])
    sampled = draw_sample(data, random)
    rows = voters = best.landmarks.rows
    if has_small:
        rows, voters = np.arange(data.n_rows), np.intersect1d(voters, on_host(sampled))
    used = data if len(rows) == data.n_rows else data.subset(data.backend.arrays.asarray(rows))
    steps = rounding_steps(data.subset(data.backend.arrays.asarray(voters)))
    seen = best.view.apply(used)
    spread = best.view.apply(jitter(used, steps, random)) if steps.any() else seen
    points, jittered = (Points(each.X, data.metric, data.backend.name) for each in (seen, spread))
    setting = (
        None if best.algorithm == "none" else Setting(getattr(gpucvi, best.algorithm), best.params)
    )
    least, voted = best.options["min_cluster_size"], np.isin(rows, voters)
    fewest, _ = best.options["n_clusters"] or (1, None)
    refit = PoolWinner(
        points, jittered, voted, setting, least, fewest, data.n_rows, has_small, assign
    )
    return refit, rows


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
    wanted = number_labels(np.where(on_host(best.noise), -1, on_host(best.labels)), n_rows)
    problem = (
        f"The estimator that was swept does not give the labels of {best.name} on X. If it was "
        "swept on scaled or embedded rows, pass a pipeline or a function that includes that step, "
        "as estimator=."
    )
    try:
        found = number_labels(method.fit(X, 0, reseed=False), n_rows)
    except ValueError as error:
        raise UndefinedScoreError(problem) from error
    if not np.array_equal(found, wanted):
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
