"""Running a clusterer over a grid of settings."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpucvi._runtime.limits import limited
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import BackendName
from gpucvi.backend.work import NEIGHBORS
from gpucvi.cluster.adapter import configure, fit_on_copy, fit_partition, name_candidate
from gpucvi.cluster.base import Clusterer, wanted_search
from gpucvi.data.dataset import ALL_METRICS, Dataset, export, read_dataset
from gpucvi.data.frames import text_columns
from gpucvi.data.labels import read_labels
from gpucvi.data.partitions import Candidates
from gpucvi.data.validation import is_sparse
from gpucvi.parallel.runner import Folder, Runner


@limited
def sweep(
    X: Any,
    estimator: Any,
    *,
    backend: BackendName = "auto",
    progress: bool | Report = False,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
    **grid: Any,
) -> Candidates:
    """Cluster the data with every combination of the given parameter values.

    gpucvi's own estimators share their work: one neighbour search serves all settings, one
    spanning tree every `eps`, and one forest every number of density peaks.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        A pipeline gets it as it is, with any text or missing values, and so does another
        library's estimator if it is sparse. KMeans takes sparse rows, and DBSCAN and HDBSCAN a
        sparse graph of distances.
    estimator : a gpucvi, scikit-learn or cuML clusterer
        It is left unchanged. A `random_state` of None, also in a pipeline's steps, becomes 0.
    backend : {"auto", "cpu", "cuda"}
        "auto" leaves the choice to the estimator's own option.
    progress : bool or callable
        Print each setting's name, or pass it to this function.
    n_jobs, memory_limit : optional
        CPU threads, and memory for tiles such as "2GB"; see `gpucvi.limits`.
    executor : concurrent.futures.Executor or Dask Client, optional
        Whose workers fit the settings. The result is the same.
    checkpoint : path, optional
        A folder that keeps finished settings, so that a repeated call goes on from there.
    **grid
        A list of values, or a single value, for each parameter. `neighbors="approximate"` is one,
        for the estimators that search neighbours; the candidates' parameters record it.

    Returns
    -------
    Candidates
        Labels by name, for `select`, `cvibi` and `DCEIVI`. A setting that cannot be fitted has no
        labels, and its reason in `.table`. If none can be fitted, the first error is raised.

    Examples
    --------
    >>> import gpucvi
    >>> found = sweep([[0], [1], [5], [6]], gpucvi.DBSCAN(min_samples=2), eps=[0.5, 1.0, 4.0])
    >>> found["DBSCAN(eps=1)"].tolist(), found.table.n_clusters.tolist()
    ([0, 0, 1, 1], [0, 2, 1])
    """
    report, settings = reporter(progress), _expand(grid)
    models = [configure(estimator, setting) for setting in settings]
    own = isinstance(estimator, Clusterer)
    if own and backend == "auto":
        backend = estimator.backend
    keys = [(model.metric_for(X) if own else "euclidean", wanted_search(model)) for model in models]
    # To the estimator, a column's type may matter, and a stored zero may be a distance.
    if not own and (is_sparse(X) or (isinstance(estimator, Pipeline) and not on_device(X))):
        device, datasets = get_backend(backend), {keys[0]: X}
    else:
        work, graph = estimator.work if own else NEIGHBORS, own and estimator.takes_graphs
        sparse = own and estimator.takes_sparse
        datasets = {
            key: read_dataset(
                X, key[0], backend, ALL_METRICS, sparse, key[1], work=work, graph=graph
            )
            for key in dict.fromkeys(keys)
        }
        device = datasets[keys[0]].backend
    records = [
        replace(name_candidate(model, setting), estimator=clone(model))  # a fitted one may be large
        for model, setting in zip(models, settings, strict=True)
    ]
    columns = None if own else text_columns(X)
    tasks = [
        (list(datasets).index(key), model, columns) for key, model in zip(keys, models, strict=True)
    ]
    with Runner(device, executor, checkpoint) as runner:
        outcomes = runner.run(
            _fit,
            list(datasets.values()),
            tasks,
            group=lambda task: shared_work(task[1]),
            admit=lambda number: report(records[number].name),
            side_by_side=own,  # other libraries bring their own threads
            priority=lambda task: _neighbors_needed(task[1]),  # the longest search serves the rest
        )
    if all(isinstance(outcome, ValueError) for outcome in outcomes):
        raise outcomes[0]
    return Candidates(
        replace(record, reason=str(outcome))
        if isinstance(outcome, ValueError)
        else replace(record, labels=export(device, device.arrays.asarray(outcome), on_device(X)))
        for record, outcome in zip(records, outcomes, strict=True)
    )


def _fit(*arguments: Any) -> Any:
    *datasets, (number, model, columns) = arguments
    try:
        if isinstance(X := datasets[number], Dataset):
            return fit_partition(X, model, columns).labels
        return read_labels(get_backend("cpu"), fit_on_copy(model, X)).labels
    except ValueError as error:
        return error


def shared_work(model: Any) -> Hashable:
    """Name the tree, forest or graph that a model builds, or None. Only speed rests on this."""
    params = vars(model) if isinstance(model, Clusterer) else {}
    if "max_leaves" in params:
        return repr([params[name] for name in ("metric", "n_axes", "max_leaves")])
    if "min_samples" not in params and "n_neighbors" not in params:
        return None
    others = map(params.get, ("metric", "density", "cutoff"))
    return repr(["min_samples" in params, _neighbors_needed(model), *others])


def _neighbors_needed(model: Any) -> float:
    """Return the option that sets the length of a model's lists of neighbours, or 0."""
    params = vars(model) if isinstance(model, Clusterer) else {}
    if "min_samples" in params:
        wanted = params["min_samples"] or params.get("min_cluster_size")
    else:
        wanted = params.get("n_neighbors")
    return float(wanted) if isinstance(wanted, Real) else 0


def _expand(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    axes = []
    for name, values in grid.items():
        values = values.tolist() if hasattr(values, "tolist") else values
        several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        values = list(values) if several else [values]
        if not values:
            raise ValueError(f"{name} has no values to try.")
        axes.append([value.item() if getattr(value, "ndim", 1) == 0 else value for value in values])
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
