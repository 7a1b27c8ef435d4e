"""The one way to copy, seed and fit a user's estimator, whether gpucvi's or another library's."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpucvi.backend import on_device
from gpucvi.cluster.base import Clusterer, wanted_search
from gpucvi.data.dataset import Dataset
from gpucvi.data.frames import to_host
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.partitions import Candidate, name_setting


def is_estimator(value: Any) -> bool:
    """Tell an estimator from labels or a function."""
    return hasattr(value, "fit_predict")


def configure(estimator: Any, setting: Mapping[str, Any], seed: int = 0) -> Any:
    """Return a copy of an estimator, with some parameters changed and `seed` where it has none."""
    if isinstance(estimator, type) or not is_estimator(estimator):
        raise TypeError(f"Expected a clusterer, such as gpucvi.DBSCAN(), not {estimator!r}.")
    # The values are copied too: one may be a pipeline's step, which other values then change.
    model = clone(estimator).set_params(**clone(dict(setting), safe=False))
    params = model.get_params()
    unseeded = [name for name in seed_names(model) if params[name] is None and name not in setting]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def seed_names(model: Any) -> list[str]:
    """Name a model's `random_state` parameters, those of a pipeline's steps included."""
    return [name for name in model.get_params() if name.rpartition("__")[2] == "random_state"]


def last_step_prefix(model: Any) -> str:
    """Return what the parameters of a pipeline's last step begin with, or "" for other models."""
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def takes_precomputed(model: Any) -> bool:
    """Tell whether a model takes a square matrix of distances or affinities."""
    return any(getattr(model, name, "") == "precomputed" for name in ("metric", "affinity"))


def name_candidate(model: Any, setting: dict[str, Any]) -> Candidate:
    """Return the record, still without labels, of the candidate that a model will make."""
    algorithm = type(model).__name__
    recorded = {} if wanted_search(model) == "exact" else {"neighbors": model.neighbors}
    return Candidate(name_setting(algorithm, setting), None, algorithm, setting | recorded)


def fit_partition(data: Dataset, model: Any, columns: list[str] | None = None) -> Partition:
    """Cluster a dataset with any library's estimator."""
    if isinstance(model, Clusterer):
        return model.partition(data)
    X = data.X
    if not _is_cuml(model):
        X = data.backend.arrays.to_host(X)
        if columns:  # a pipeline may pick its columns by name
            X = pd.DataFrame(X, columns=columns)
    return read_labels(data.backend, fit_on_copy(model, X), data.n_rows)


def fit_on_copy(method: Any, X: Any) -> Any:
    """Return the labels that a function or another library's estimator gives, as it gives them.

    It gets a copy of `X`, because some overwrite their input. Of the estimators, only cuML's get
    rows that are on the GPU.
    """
    if not is_estimator(method):
        return method(deepcopy(X))
    on_wrong_device = on_device(X) and not _is_cuml(method)
    return method.fit_predict(to_host(X) if on_wrong_device else deepcopy(X))


def _is_cuml(model: Any) -> bool:
    return type(model).__module__.startswith("cuml")
