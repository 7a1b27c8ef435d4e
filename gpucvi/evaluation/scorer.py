"""Indices as scorers for scikit-learn's searches."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpucvi.cluster.base import Clusterer
from gpucvi.data.metrics import estimator_metric, pipeline_steps, reads_pairs, resolve_metric
from gpucvi.data.noise import NOISE_RULES
from gpucvi.data.partitions import Candidate
from gpucvi.data.validation import check_choice, is_sparse
from gpucvi.evaluation.batch_scores import attempt
from gpucvi.evaluation.evaluate import evaluate
from gpucvi.indices.base import InternalIndex, as_numbers
from gpucvi.indices.external.contingency import read_table
from gpucvi.indices.registry import check_options, find_index

_SHARED_OPTIONS = "metric", "noise", "random_state", "neighbors", "backend"


@dataclass(frozen=True)
class Scorer:
    """What `make_scorer` returns; it can be pickled for parallel searches."""

    index: str
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        """Score the estimator's clusters of `X`: higher is better, and NaN is undefined."""
        index = find_index(self.index)
        if y is None and not isinstance(index, InternalIndex):
            raise ValueError(f"The {index.name} index needs reference labels; call fit(X, y).")
        final = pipeline_steps(estimator)[-1]
        is_unfitted = isinstance(final, Clusterer) and not hasattr(final, "labels_")
        predicts = hasattr(estimator, "predict") and not is_unfitted
        *transformers, last = steps = pipeline_steps(estimator if predicts else clone(estimator))
        features = X
        for step in transformers:
            features, X = X, step.transform(X) if predicts else step.fit_transform(X)
        labels = last.predict(X) if predicts else last.fit_predict(X)
        own = dict(self.options)
        shared = {name: own.pop(name) for name in _SHARED_OPTIONS if name in own}
        if isinstance(index, InternalIndex):
            model, metric = last, shared.get("metric")
            if transformers and reads_pairs(last) and not _scores_matrix(index, last, X, metric):
                model, X = Pipeline([("measure", steps[-2]), ("cluster", last)]), features
            record = Candidate(type(last).__name__, labels, estimator=model)
            shared["metric"] = resolve_metric(metric, X, [record])
            table = evaluate(X, [labels], indices={index.name: own}, **shared)
            score, reason = table[index.name].item(), table["reason"].item()
        else:
            counts = read_table(y, labels, shared.get("backend", "auto"))
            found = attempt(index.compute, counts, **own)
            score, reason = as_numbers([found]).item(), str(found)
        if math.isnan(score):
            warnings.warn(f"The score is NaN. {reason}", stacklevel=2)
        return score if index.better == "higher" else -score


def _scores_matrix(index: InternalIndex, last: Any, matrix: Any, metric: Any) -> bool:
    """Tell whether to score the matrix that a pipeline makes for its last step."""
    if metric is not None:
        return metric == "precomputed"
    is_full = estimator_metric(last) == "precomputed" and not is_sparse(matrix)
    return is_full and index.serves("precomputed")


def make_scorer(index: str, **options: Any) -> Scorer:
    """Turn an index into the `scoring=` of GridSearchCV and its kin.

    The scorer labels the rows that it is given with the estimator's `predict`, or else by fitting
    a copy to them. Noise is assigned first, an index that is better when lower is negated, and
    an undefined score is NaN, which the searches rank last, with a warning that gives the cause.
    External indices compare with `y`. As in `Pipeline.score`, a pipeline's last step is scored on
    what the other steps make. If that is a matrix of pairs which the index cannot use, such as a
    sparse graph, the rows that it was made from are scored.

    Parameters
    ----------
    index : str
    **options
        The index's own, and `evaluate`'s `metric`, `noise`, `random_state`, `neighbors` and
        `backend`. By default the metric is the estimator's own. Give one if the search varies
        it, because scores under different metrics do not compare.

    Examples
    --------
    >>> import gpucvi
    >>> from sklearn.model_selection import GridSearchCV
    >>> X, rows = [[0], [1], [5], [6], [20], [21]], list(range(6))
    >>> grid, scorer = {"eps": [1.5, 4.5]}, make_scorer("calinski_harabasz")
    >>> search = GridSearchCV(gpucvi.DBSCAN(min_samples=1), grid, scoring=scorer, cv=[(rows, rows)])
    >>> search.fit(X).best_params_
    {'eps': 1.5}
    """
    entry = find_index(index)
    check_options(entry, (name for name in options if name not in _SHARED_OPTIONS))
    check_choice("noise", options.get("noise", "assign"), NOISE_RULES)
    if isinstance(entry, InternalIndex):
        entry.check_input(options.get("metric") or "euclidean")
        if entry.relative:
            raise ValueError(
                f"The {entry.name} index rates a partition against the others of a sweep, so it "
                f"cannot score one alone. Use select(X, candidates=..., criterion={entry.name!r})."
            )
    return Scorer(entry.name, options)
