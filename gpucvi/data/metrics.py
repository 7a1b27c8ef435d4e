"""Finding the metric by which an estimator measured, so that its clusters are scored by it too."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from gpucvi.data.dataset import ALL_METRICS, standard_metric
from gpucvi.data.partitions import Candidate

_SIMILARITIES = "precomputed similarities"
_MINKOWSKI = {1: "manhattan", 2: "euclidean"}
_FUNCTIONS = {
    "pairwise_distances": "euclidean",
    "euclidean_distances": "euclidean",
    "cosine_distances": "cosine",
    "haversine_distances": "haversine",
    "manhattan_distances": "manhattan",
}
# The distances behind the affinities of scikit-learn's spectral clustering and its kin.
_AFFINITIES = {
    "rbf": "euclidean",
    "nearest_neighbors": "euclidean",
    "laplacian": "manhattan",
    "precomputed": _SIMILARITIES,
    "precomputed_nearest_neighbors": "precomputed",
}


def resolve_metric(
    metric: Any, X: Any, records: Iterable[Candidate], metrics: Collection[str] = ALL_METRICS
) -> Any:
    """Return `metric` if it is given, and otherwise that of the estimators behind the candidates.

    Plain labels have no estimator, and alone they give "euclidean". So does an estimator that
    read a precomputed matrix, if `X` is not square and so holds the rows' features instead.
    Several metrics, or one that is not among `metrics`, are a ValueError.
    """
    if metric is not None:
        return standard_metric(metric)
    first_user: dict[str, str] = {}
    for record in records:
        if record.estimator is not None and record.labels is not None:
            own = estimator_metric(record.estimator)
            if own not in ("precomputed", _SIMILARITIES) or _is_square(X):
                first_user.setdefault(own, record.name)
    choices = " or ".join(f"metric={name!r}" for name in metrics if name != "precomputed")
    if len(first_user) > 1:
        uses = "; ".join(f"{name} used {own}" for own, name in first_user.items())
        raise ValueError(
            f"The candidates were made with different metrics ({uses}), and their scores compare "
            f"only under one. Give the one to judge by: {choices}."
        )
    own, name = next(iter(first_user.items()), ("euclidean", ""))
    if own in metrics:
        return own
    fix = f"Give the rows' features with {choices}"
    if "precomputed" in metrics:
        fix += ", or the matrix of their distances with metric='precomputed'"
    if own in ("precomputed", _SIMILARITIES):
        held = "distances" if own == "precomputed" else "similarities"
        raise ValueError(f"{name} read X as {held}, which this call cannot score. {fix}.")
    raise ValueError(f"{name} used the metric {own}, which this call cannot score. {fix}.")


def estimator_metric(estimator: Any) -> str:
    """Name the metric by which any library's clusterer or pipeline measures its input.

    In a pipeline that is the first one other than "euclidean", which is also the default.
    """
    steps = pipeline_steps(estimator)
    for before, step in zip([None, *steps], steps, strict=False):
        if before is not None and reads_pairs(step):
            return _step_metric(before) or f"of its step {type(before).__name__}"
        if (own := _step_metric(step)) and own != "euclidean":
            return own
    return "euclidean"


def reads_pairs(step: Any) -> bool:
    """Tell whether an estimator takes a matrix of distances or similarities for its data."""
    return _step_metric(step) in ("precomputed", _SIMILARITIES)


def pipeline_steps(estimator: Any) -> list[Any]:
    """List the steps that do something, with nested pipelines opened; or the estimator alone."""
    if not isinstance(getattr(estimator, "steps", None), list | tuple):
        return [estimator]
    active = (step for _, step in estimator.steps if step is not None and step != "passthrough")
    return [inner for step in active for inner in pipeline_steps(step)]


def _step_metric(step: Any) -> str | None:
    # A FunctionTransformer keeps the options of a function such as pairwise_distances in kw_args.
    options = getattr(step, "metric_params", None) or getattr(step, "kw_args", None) or {}
    metric = getattr(step, "metric", None) or options.get("metric")
    if metric is None:
        metric = _FUNCTIONS.get(getattr(getattr(step, "func", None), "__name__", ""))
    if metric is None:
        affinity = getattr(step, "affinity", None)
        metric = _AFFINITIES.get(affinity, affinity) if isinstance(affinity, str) else affinity
    if not isinstance(metric, str):
        return None if metric is None else f"of the function {getattr(metric, '__name__', metric)}"
    if options.get("w") is not None:
        return f"{metric} with weights"
    if metric in ("minkowski", "p"):
        power = options.get("p") or getattr(step, "p", None) or 2
        return _MINKOWSKI.get(power, f"minkowski with p={power}")
    return "euclidean" if metric == "nan_euclidean" else standard_metric(metric)


def _is_square(X: Any) -> bool:
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    return len(shape) == 2 and shape[0] == shape[1]
