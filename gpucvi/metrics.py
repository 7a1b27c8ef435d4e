"""The clustering functions of `sklearn.metrics`, under its names and with its values.

Changing the import is the migration. The functions are those of `gpucvi`, except that, as in
scikit-learn, each negative label is a cluster like any other: `noise="cluster"` is the default.
A silhouette under a metric that gpucvi lacks is scikit-learn's own, at its speed.
Under the cosine metric, a silhouette puts a row of zeros at distance 1 from every other row.

>>> from gpucvi import metrics
>>> metrics.calinski_harabasz_score([[0], [2], [10], [12]], [-1, -1, 0, 0])
50.0
"""

import inspect
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from gpucvi.backend import get_backend, on_device
from gpucvi.data.dataset import ALL_METRICS, export, standard_metric
from gpucvi.data.labels import encode_labels, read_labels
from gpucvi.data.noise import assign_noise
from gpucvi.data.sparse import read_sparse
from gpucvi.data.validation import ZeroRowError, is_sparse, read_points
from gpucvi.indices.external import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    completeness_score,
    contingency_matrix,
    fowlkes_mallows_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    mutual_info_score,
    normalized_mutual_info_score,
    pair_confusion_matrix,
    rand_score,
    v_measure_score,
)
from gpucvi.indices.internal import scatter, separation, silhouette

__all__ = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "completeness_score",
    "contingency_matrix",
    "davies_bouldin_score",
    "fowlkes_mallows_score",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "rand_score",
    "silhouette_samples",
    "silhouette_score",
    "v_measure_score",
]

_IDLE = "n_jobs", "working_memory"  # scikit-learn's options that change no value
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _needs_scikit_learn(function: Callable[..., Any], options: dict[str, Any]) -> bool:
    """Tell a call that is all scikit-learn's, with a metric that only it has."""
    return (
        function.__name__.startswith("silhouette")
        and standard_metric(options.get("metric", "euclidean")) not in ALL_METRICS
        and not options.keys() & {"noise", "backend"}
    )


def _keep_apart(labels: Any) -> Any:
    """Renumber labels below -1, which gpucvi would pool with the noise."""
    home = get_backend("cuda" if on_device(labels) else "cpu")
    codes = encode_labels(home, labels)
    lowest = home.arrays.run_blocks(lambda block: int(codes[block].min()), len(codes))
    return read_labels(home, codes, classes=True).labels if min(lowest, default=0) < -1 else codes


def _silhouette_with_zero_rows(wants_mean: bool, given: dict[str, Any]) -> Any:
    """Compute cosine silhouettes in which a row of zeros is at distance 1 from every other row.

    The rows of zeros are turned along a new column, which is at that distance from all the rest.
    Their own silhouettes are 0, since every cluster is equally far from them.
    """
    host = get_backend("cpu")
    X, is_zero = _mark_zero_rows(given["X"])
    labels = read_labels(host, given["labels"], len(is_zero)).labels
    options: dict[str, Any] = {"metric": "cosine", "backend": given.get("backend", "auto")}
    if given.get("sample_size") is not None:
        if given["noise"] == "assign":
            labels = assign_noise(X, labels, **options)
        rows = silhouette.draw_rows(len(is_zero), given["sample_size"], given["random_state"])
        X, labels, is_zero = X[rows], labels[rows], is_zero[rows]
    widths = silhouette.silhouette_samples(X, labels, noise=given["noise"], **options)
    widths[is_zero & ~np.isnan(widths)] = 0
    return float(np.nanmean(widths)) if wants_mean else export(host, widths, on_device(given["X"]))


def _mark_zero_rows(X: Any) -> tuple[Any, np.ndarray]:
    """Return `X` on the host with one more column, which marks its rows of zeros, and that mask."""
    if is_sparse(X):
        from scipy.sparse import hstack

        rows = read_sparse(X, "euclidean")
        is_zero = np.diff(rows.indptr) == 0
        return hstack([rows, type(rows)(is_zero[:, None])], format="csr"), is_zero
    rows = read_points(get_backend("cpu"), X)
    is_zero = ~rows.any(axis=1)
    return np.column_stack([rows, is_zero]), is_zero


def _with_defaults(function: _Function, **defaults: Any) -> _Function:
    """Give a function other defaults."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if _needs_scikit_learn(function, options):
            return getattr(import_module("sklearn.metrics"), function.__name__)(
                *arguments, **options
            )
        kept = {name: value for name, value in options.items() if name not in _IDLE}
        bound = signature.bind(*arguments, **defaults | kept)
        if bound.arguments["noise"] == "cluster":
            bound.arguments["labels"] = _keep_apart(bound.arguments["labels"])
        try:
            return function(*bound.args, **bound.kwargs)
        except ZeroRowError:
            if not function.__name__.startswith("silhouette"):  # the others have no metric there
                raise
        return _silhouette_with_zero_rows(function is silhouette.silhouette_score, bound.arguments)

    signature = inspect.signature(function)
    shown = [
        p.replace(default=defaults.get(p.name, p.default)) for p in signature.parameters.values()
    ]
    changed: Any = call
    changed.__signature__ = signature.replace(parameters=shown)
    # The original's examples assume its own defaults.
    changed.__doc__ = (inspect.getdoc(function) or "").partition("\n\nExamples")[0]
    changed.__module__ = __name__  # where pickle finds it
    return changed


# Without a seed scikit-learn draws a new sample on each call.
silhouette_score = _with_defaults(silhouette.silhouette_score, noise="cluster", random_state=None)
silhouette_samples = _with_defaults(silhouette.silhouette_samples, noise="cluster")
calinski_harabasz_score = _with_defaults(scatter.calinski_harabasz_score, noise="cluster")
davies_bouldin_score = _with_defaults(separation.davies_bouldin_score, noise="cluster")
