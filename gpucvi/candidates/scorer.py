"""Indices as scorers for scikit-learn's searches."""

import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from gpucvi.candidates.evaluate import evaluate
from gpucvi.indices.base import InternalIndex
from gpucvi.indices.registry import check_options, find_index

_SHARED_OPTIONS = "metric", "noise", "random_state", "backend"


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
        predicts = hasattr(estimator, "predict")
        labels = estimator.predict(X) if predicts else clone(estimator).fit_predict(X)
        own = dict(self.options)
        shared = {name: own.pop(name) for name in _SHARED_OPTIONS if name in own}
        truth = None if isinstance(index, InternalIndex) else y
        table = evaluate(X, [labels], indices={index.name: own}, truth=truth, **shared)
        if reason := table["reason"].iloc[0]:
            warnings.warn(f"The score is NaN. {reason}", stacklevel=2)
        return float(table[index.name].iloc[0]) * (1 if index.better == "higher" else -1)


def make_scorer(index: str, **options: Any) -> Scorer:
    """Turn an index into the `scoring=` of GridSearchCV and its kin.

    The scorer labels the rows that it is given with the estimator's `predict`, or else by fitting
    a copy to them. Noise is assigned first, an index that is better when lower is negated, and
    an undefined score is NaN, which the searches rank last, with a warning that gives the cause.
    External indices compare with `y`.

    Parameters
    ----------
    index : str
    **options
        `metric`, `noise`, `random_state`, `backend`, and the index's own.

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
    if isinstance(entry, InternalIndex):
        entry.check_input(options.get("metric", "euclidean"))
        if entry.relative:
            raise ValueError(
                f"The {entry.name} index rates a partition against the others of a sweep, so it "
                f"cannot score one alone. Use select(X, candidates=..., criterion={entry.name!r})."
            )
    return Scorer(entry.name, options)
