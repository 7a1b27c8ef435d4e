"""The clustering functions of `sklearn.metrics`, under its names and with its values.

Changing the import is the migration. The functions are those of `gpucvi`, except that, as in
scikit-learn, the label -1 is a cluster like any other: `noise="cluster"` is the default.

>>> from gpucvi import metrics
>>> metrics.calinski_harabasz_score([[0], [2], [10], [12]], [-1, -1, 0, 0])
50.0
"""

from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, TypeVar

from gpucvi.indices import scatter, separation, silhouette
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

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _with_defaults(function: _Function, **defaults: Any) -> _Function:
    """Copy a function, with other defaults for keyword options."""
    copy: Any = FunctionType(function.__code__, function.__globals__)
    update_wrapper(copy, function)
    del copy.__wrapped__  # or help() would show the original's defaults
    copy.__kwdefaults__ = (function.__kwdefaults__ or {}) | defaults
    copy.__module__ = __name__  # where pickle finds it
    return copy


# Without a seed scikit-learn draws a new sample on each call.
silhouette_score = _with_defaults(silhouette.silhouette_score, noise="cluster", random_state=None)
silhouette_samples = _with_defaults(silhouette.silhouette_samples, noise="cluster")
calinski_harabasz_score = _with_defaults(scatter.calinski_harabasz_score, noise="cluster")
davies_bouldin_score = _with_defaults(separation.davies_bouldin_score, noise="cluster")


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"gpucvi.metrics has no {name!r}. It holds only the clustering scores of sklearn.metrics; "
        "import anything else from there, and the other indices from gpucvi."
    )
