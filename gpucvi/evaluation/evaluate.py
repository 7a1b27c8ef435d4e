"""Scoring many partitions by many indices, sharing what they have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.limits import limited
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend.types import BackendName, NeighborSearch
from gpucvi.backend.work import together
from gpucvi.data.dataset import ALL_METRICS, read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.noise import NOISE_RULES, Noise
from gpucvi.data.partitions import read_candidate, read_partitions
from gpucvi.data.sampling import make_seed
from gpucvi.data.validation import check_choice, is_sparse
from gpucvi.evaluation.batch_scores import Options, attempt
from gpucvi.evaluation.internal_scores import score_candidates
from gpucvi.indices.base import InternalIndex, Score, as_numbers, option_names
from gpucvi.indices.external import count_table
from gpucvi.indices.registry import EXTERNAL, INTERNAL, ExternalIndex, check_options, find_index
from gpucvi.parallel.runner import Folder, Runner

_USUAL = "silhouette", "calinski_harabasz", "davies_bouldin", "disco"
_USUAL_EXTERNAL = "adjusted_rand", "normalized_mutual_info", "purity"


@limited
def evaluate(
    X: Any,
    candidates: Any,
    *,
    indices: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    truth: Any = None,
    metric: str | None = None,
    noise: Noise = "assign",
    random_state: Any = 0,
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
    progress: bool | Report = False,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
) -> pd.DataFrame:
    """Score every candidate by every index.

    Neighbours, trees and the pass over all pairs are computed once for all of them.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Sparse or precomputed, for the indices that serve such input.
    candidates : list, dict, DataFrame or the result of `sweep`
    indices : list of str, dict or "all", optional
        Names, or `{name: options}`. By default silhouette, Calinski-Harabasz, Davies-Bouldin and
        DISCO, as far as they serve the input, and with `truth` also ARI, NMI and purity.
        "all" is every index that serves the input without further options.
    truth : array-like of shape (n_rows,), optional
        Reference labels, for the external indices. These treat -1 as a label, whatever `noise` is.
    metric : {"euclidean", "cosine", "manhattan", "precomputed"}, optional
        By default the metric of the sweep's estimator, and "euclidean" for plain labels.
        `attrs["metric"]` records what was used.
    noise : {"assign", "exclude", "cluster"}
        The default keeps a candidate from winning by discarding rows. Under the other two, DBCV
        and DISCO follow their own published rule.
    random_state : int, NumPy generator or None
        For the indices that draw, such as the gap statistic.
    neighbors : {"exact", "approximate"}
        For noise, and the indices whose cost is a neighbour search or a spanning tree.
        "approximate" is faster on large embeddings; `attrs["neighbors"]` records what was used.
    backend : {"auto", "cpu", "cuda"}
    progress : bool or callable
        Print each index's name, or pass it to this function.
    n_jobs, memory_limit : optional
        CPU threads, and memory for tiles such as "2GB"; see `gpucvi.limits`.
    executor : concurrent.futures.Executor or Dask Client, optional
        Whose workers share the candidates and the pairs of rows. The result is the same.
    checkpoint : path, optional
        A folder that keeps finished scores, so that a repeated call goes on from there.

    Returns
    -------
    DataFrame
        One row a candidate, indexed by name: `n_clusters`, one column an index, and the `reason`
        for any NaN, which may be that the index ran out of memory. `attrs["best"]` gives, for each
        index, the names of the candidates that it chooses: several if they tie.

    Examples
    --------
    >>> X = [[0], [1], [5], [6]]
    >>> table = evaluate(X, {"pairs": [0, 0, 1, 1], "one": [0, 0, 0, 0]}, indices=["dunn"])
    >>> table.dunn.tolist()
    [4.0, nan]
    >>> table.attrs["best"]
    {'dunn': ['pairs']}
    """
    records = read_partitions(candidates, "candidates")
    metric = resolve_metric(metric, X, records)
    check_choice("noise", noise, NOISE_RULES)
    check_choice("metric", metric, ALL_METRICS)
    wanted = read_indices(indices, metric, is_sparse(X), truth is not None)
    seed = make_seed(random_state)
    report = reporter(progress)
    work = together(index.work for index, _ in wanted if isinstance(index, InternalIndex))
    data = read_dataset(X, metric, backend, ALL_METRICS, True, neighbors, work)
    found = data.run_tasks(lambda record: read_candidate(data, record), records)
    tables = []
    if truth is not None:
        reference = read_labels(data.backend, truth, data.n_rows, "truth", classes=True).labels
        tables = [count_table(data.backend, reference, partition.labels) for partition in found]

    scores: dict[str, list[Score]] = {}
    internal: list[tuple[InternalIndex, Options]] = []
    for index, options in wanted:
        if isinstance(index, ExternalIndex):
            scores[index.name] = [attempt(index.compute, table, **options) for table in tables]
        elif "random_state" in option_names(index.compute):
            # A generator would give each worker other draws; a number gives all the same.
            own_seed = make_seed(options.get("random_state", seed))
            internal.append((index, {**options, "random_state": own_seed}))
        else:
            internal.append((index, options))
    with Runner(data.backend, executor, checkpoint) as runner:
        internal_scores, rated = score_candidates(runner, data, found, internal, noise, report)
    scores |= internal_scores

    table = pd.DataFrame(index=pd.Index([record.name for record in records], name="name"))
    table["n_clusters"] = [partition.n_clusters for partition in found]
    failed, best = [record.labels is None for record in records], {}
    for index, _ in wanted:
        values = table[index.name] = np.where(failed, np.nan, as_numbers(scores[index.name]))
        ratings = rated.get(index.name, values if index.better == "higher" else -values)
        top = np.fmax.reduce(ratings)
        best[index.name] = table.index[(ratings == top) & (top > -np.inf)].tolist()
    table["reason"] = [record.reason or _explain(scores, at) for at, record in enumerate(records)]
    table.attrs |= {"best": best, "metric": metric, "neighbors": data.search}
    return table


def read_indices(
    indices: Any, metric: str, sparse: bool, has_truth: bool
) -> list[tuple[InternalIndex | ExternalIndex, Options]]:
    """Return each wanted index with its options, having checked that it serves the input."""
    if indices is None or (isinstance(indices, str) and indices == "all"):
        internal, external = (INTERNAL, EXTERNAL) if indices else (_USUAL, _USUAL_EXTERNAL)
        served = [name for name in internal if INTERNAL[name].serves(metric, sparse)]
        indices = served + list(external if has_truth else ())
    if not isinstance(indices, Mapping):
        several = isinstance(indices, Iterable) and not isinstance(indices, str)
        indices = {find_index(name).name: None for name in (indices if several else [indices])}
    if not indices:
        raise ValueError("indices is empty; name at least one, or leave it out.")
    wanted = []
    for name, options in indices.items():
        index = find_index(name)
        if not isinstance(options, Mapping | None):
            raise ValueError(f"The options of {index.name} must be a dict, not {options!r}.")
        check_options(index, options or ())
        if isinstance(index, InternalIndex):
            index.check_input(metric, sparse)
        elif not has_truth:
            raise ValueError(f"The {index.name} index compares with reference labels; give truth.")
        wanted.append((index, options or {}))
    return wanted


def _explain(scores: Mapping[str, Sequence[Score]], number: int) -> str:
    """Give each cause once, after the indices that it leaves undefined."""
    causes: dict[str, list[str]] = {}
    for name, column in scores.items():
        if isinstance(column[number], UndefinedScoreError):
            causes.setdefault(str(column[number]), []).append(name)
    return " ".join(f"{', '.join(names)}: {cause}" for cause, names in causes.items())
