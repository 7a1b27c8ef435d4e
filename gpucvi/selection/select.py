"""Choosing one clustering from many."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.limits import limited
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName, NeighborSearch
from gpucvi.backend.work import SELECTION
from gpucvi.data.dataset import METRICS, read_dataset
from gpucvi.data.frames import column_names
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.partitions import read_candidate, read_partitions
from gpucvi.data.sampling import make_seed
from gpucvi.parallel.runner import Folder, Runner
from gpucvi.selection.answer import Answer, Labeller
from gpucvi.selection.background import drop_background
from gpucvi.selection.doubt import WELL_SUPPORTED, estimate_confidence, find_alternatives
from gpucvi.selection.field import given_field, pool_field, rank, tabulate
from gpucvi.selection.hearing import Hearing, hold_hearing
from gpucvi.selection.notes import note_answer, note_view
from gpucvi.selection.options import Wishes, read_wishes
from gpucvi.selection.result import Alternative, Landmarks, Selection


@limited
def select(
    X: Any,
    *,
    candidates: Any = None,
    criterion: str = "agreement",
    n_clusters: int | range | tuple[int, int] | None = None,
    algorithms: Any = None,
    min_cluster_size: int | None = None,
    metric: str | None = None,
    scale: str | bool = "auto",
    time_budget: float | None = None,
    neighbors: NeighborSearch = "exact",
    backend: BackendName = "auto",
    random_state: int | None = 0,
    progress: bool | Report = False,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
) -> Selection:
    """Choose a clustering of the data, with no parameters needed.

    Some 300 settings of six algorithms are tried. The winner is the partition that the others
    agree with most, that cuts few links between neighbours, and that has no equally clean finer
    partition. Data without structure gives one cluster. Above 10,000 rows the settings are tried
    on a seeded sample, and every row joins the cluster of its nearest sampled row; small,
    well-separated groups are sought among all rows.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    candidates : list, dict, DataFrame or the result of `sweep`, optional
        Label arrays to choose from. The default pool still votes, but only these can win.
    criterion : str, default="agreement"
        Or the name of an internal index, such as "cvibi". Noise is assigned before judging.
    n_clusters : int, range or (fewest, most), optional
    algorithms : list of str, optional
        Those that may win, of "KMeans", "GraphLinkage", "HDBSCAN", "TreeCut", "DensityPeaks" and
        "DBSCAN". The rest still vote.
    min_cluster_size : int, optional
        By default 5 of the rows voted on, and 20 to 100 rows for a group that the vote overlooked.
    metric : {"euclidean", "cosine"}, optional
        By default the metric of the estimator that made the candidates, or else "euclidean".
    scale : {"auto", "raw", "standard", "pca"}
        The columns as given, standardised, or projected on 10 principal axes; False and True are
        the first two. "auto" chooses, and leaves out columns of a few values if the rest have
        clusters. It takes "raw" for cosine. Given candidates are judged in the same view.
    time_budget : float, optional
        Seconds. Settings that would not fit are skipped and listed. The neighbour search, a few
        settings and the labelling always run, so a very small budget is exceeded.
    neighbors : {"exact", "approximate"}
        For the searches among all rows, as when judging given candidates; the sample's are exact.
        "approximate" is much faster on large data of many columns, and needs FAISS.
    backend : {"auto", "cpu", "cuda"}
        "auto" tries the settings on the CPU, and leaves the searches among all rows to a GPU.
    random_state : int, default=0
    progress : bool or callable
        Print each stage, or pass it to this function.
    n_jobs, memory_limit : optional
        CPU threads, and memory for tiles such as "2GB"; see `gpucvi.limits`.
    executor : concurrent.futures.Executor or Dask Client, optional
        Whose workers fit the default pool. The result is the same.
    checkpoint : path, optional
        A folder that keeps finished settings, so that a repeated call goes on from there.

    Returns
    -------
    Selection

    Raises
    ------
    UndefinedScoreError
        If no candidate can be judged and meets the options.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    >>> best = select(X)
    >>> best.n_clusters, best.predict([[0, 0], [18, 18]]).tolist()
    (3, [0, 2])
    """
    given = candidates is not None
    if given and algorithms is not None:
        raise ValueError("algorithms limits the default pool; with candidates, leave it out.")
    records = read_partitions(candidates, "candidates") if given else ()
    metric = resolve_metric(metric, X, records, METRICS)
    wishes = read_wishes(
        criterion, n_clusters, algorithms, min_cluster_size, metric, scale, time_budget
    )
    seed, report = make_seed(random_state), reporter(progress)
    data = read_dataset(X, metric, backend, neighbors=neighbors, work=SELECTION)
    if wishes.fewest * (min_cluster_size or 1) > data.n_rows:
        raise ValueError(
            f"X has {data.n_rows} rows, too few for that n_clusters and min_cluster_size."
        )
    found = [read_candidate(data, record) for record in records]

    with Runner(get_backend(backend), executor, checkpoint) as runner:
        hearing = unlimited = hold_hearing(data, wishes, seed, report, runner)
        if min_cluster_size and not (given or hearing.has_structure):
            # One cluster is no sure answer if the limit is what hides the others.
            unlimited = hold_hearing(
                data, replace(wishes, min_cluster_size=None), seed, report, runner
            )
    seen = hearing.sample if len(hearing.rows) == data.n_rows else hearing.view.apply(data)
    field = (
        given_field(seen, hearing, wishes, records, found)
        if given
        else pool_field(seen, hearing, wishes)
    )
    report(f"Judging {len(field.filled)} candidates by {criterion}")
    table, ranked = rank(field, criterion)
    winner = leader = _choose(ranked, table, hearing, wishes, given)
    if leader is not None and criterion == "agreement" and not given:
        winner = drop_background(hearing, ranked)

    report(f"Labelling {data.n_rows:,} rows")
    labeller = Labeller(seen, hearing, field, given)
    answer = labeller.answer(winner, wishes)
    record, supports = answer.record, field.by_number(field.rating.support)
    alternatives = []
    if winner is None or leader is None:
        confidence, supported = max(1 - unlimited.evidence, 0.0), not unlimited.has_structure
    else:
        confidence = estimate_confidence(hearing, field, leader, wishes)
        supported = bool(hearing.has_structure and supports[winner] >= WELL_SUPPORTED / 2)
        for number in find_alternatives(field, winner) if hearing.has_structure else ():
            labels, count = labeller.extend(field.filled[number])
            name, support = field.records[number].name, float(supports[number])
            alternatives.append(Alternative(name, count, support, data.export(labels)))
    notes = [
        *["Neighbours among all rows were approximate."] * seen.approximate,
        *note_view(hearing, column_names(X)),
        *note_answer(hearing, answer, supported, min_cluster_size),
        *["A candidate of more merit makes clusters of the sparse noise."] * (winner != leader),
    ]
    to_host, marks = data.backend.arrays.to_host, answer.landmarks
    return Selection(
        n_clusters=answer.partition.n_clusters,
        name=record.name,
        confidence=confidence,
        supported=supported,
        scale=hearing.view.name,
        criterion=criterion,
        sample_size=len(hearing.rows) if len(hearing.rows) < data.n_rows else None,
        backend=data.backend.name,
        labels=data.export(answer.partition.labels),
        noise=data.export(answer.noise),
        certainty=data.export(answer.certainty),
        algorithm=record.algorithm,
        params=record.params,
        alternatives=alternatives,
        table=_with_row(table, answer),
        notes=notes,
        skipped=[setting.record().name for setting in hearing.skipped],
        view=hearing.view,
        landmarks=Landmarks(*map(to_host, (marks, seen.X[marks], answer.partition.labels[marks]))),
        columns=column_names(X),
        n_features=data.n_features,
        options={
            **wishes.options,
            "metric": data.metric,
            "neighbors": seen.search,
            "random_state": seed,
        },
        metric=data.metric,
        engine=hearing.arena.index.engine,
        from_pool=not given,
        n_small_groups=answer.n_islands,
        estimator=record.estimator,
    )


def _choose(
    ranked: list[int], table: pd.DataFrame, hearing: Hearing, wishes: Wishes, given: bool
) -> int | None:
    """Return the winner's number, or None for one cluster."""
    if wishes.allows(1) and not given:
        structureless = wishes.criterion == "agreement" and not hearing.has_structure
        return ranked[0] if ranked and not structureless else None
    if ranked:
        return ranked[0]
    if wishes.allows(1) and wishes.criterion == "cvibi":
        return None
    if not given:
        table = table[table.algorithm.isin(wishes.algorithms)]
    counts = table.n_clusters
    if not len(table) and wishes.min_cluster_size:
        cause = "No setting finds two clusters of min_cluster_size rows. Lower it."
    elif not len(table):
        cause = "No setting finds two clusters: X may have too few distinct rows."
    elif counts.max() > 1 and not any(map(wishes.allows, counts)):
        cause = (
            f"None has a number of clusters that n_clusters allows; they have {counts.min()} to "
            f"{counts.max()}. Change n_clusters"
        )
        cause += "." if given else "; X may have too few distinct rows, or other options forbid it."
    else:
        at = int(counts.map(wishes.allows).argmax())  # one whose reason is not its count
        cause = f"For {table.index[at]}: {table.reason.iloc[at]}"
    raise UndefinedScoreError(f"No candidate can be chosen. {cause}")


def _with_row(table: pd.DataFrame, answer: Answer) -> pd.DataFrame:
    """Head the table with the answer, which need not be one of the candidates."""
    if answer.record.name in table.index:
        return table.iloc[(table.index != answer.record.name).argsort(kind="stable")]
    row = tabulate([answer.record], [answer.partition])
    row = row.assign(noise=float(answer.noise.mean()), reason="").reindex(columns=table.columns)
    return pd.concat([row, table]) if len(table) else row
