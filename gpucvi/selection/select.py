"""Choosing one clustering from many."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpucvi._runtime.limits import limited
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName, NeighborSearch
from gpucvi.backend.work import SELECTION
from gpucvi.data.dataset import read_dataset
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.partitions import read_candidate, read_partitions
from gpucvi.data.preprocessing import METRICS, encoded_metric, fit_encoder
from gpucvi.data.sampling import make_seed
from gpucvi.explain import read_texts, take_excerpt
from gpucvi.parallel.runner import Folder, Runner
from gpucvi.selection.background import drop_background
from gpucvi.selection.describe import describe
from gpucvi.selection.finish import distinct_alternatives, extend, finish, one_cluster_entry
from gpucvi.selection.notes import note_answer, note_view
from gpucvi.selection.options import read_options
from gpucvi.selection.pool import add_user_candidates
from gpucvi.selection.prepare import prepare
from gpucvi.selection.rank import WELL_SUPPORTED, estimate_confidence, rank, rank_alternatives
from gpucvi.selection.result import Alternative, Landmarks, Selection
from gpucvi.selection.table import explain_no_winner, head_table, order_candidates
from gpucvi.selection.unusable import restore_rows, usable_candidates
from gpucvi.selection.view_choice import rank_best_view


@limited
def select(
    X: Any,
    *,
    columns: Any = None,
    text: Any = None,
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
    X : array-like of shape (n_rows, n_features), dataframe, sparse matrix or AnnData
        A table may hold categories, gaps, and a column of vectors. Identifiers, free text, dates,
        constants and class columns are left out; `Selection.column_uses` tells which.
    columns : list of str, optional
        The columns to cluster, whatever their names. For AnnData, "X" or a key of `obsm`.
    text : str or sequence of str, optional
        The name of a column of text, or one string for each row. Its keywords describe the
        clusters in `Selection.clusters`. It does not change the clustering.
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
    metric : {"euclidean", "cosine", "correlation", "haversine"}, optional
        By default the metric of the estimator that made the candidates, or else "euclidean", with
        columns named latitude and longitude as places. Those are degrees; an array's are radians.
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
    if metric is not None or any(record.estimator is not None for record in records):
        metric = resolve_metric(metric, X, records, METRICS)
    options = read_options(
        criterion,
        n_clusters,
        algorithms,
        min_cluster_size,
        encoded_metric(metric),
        scale,
        time_budget,
    )
    seed, report = make_seed(random_state), reporter(progress)
    encoder, encoded = fit_encoder(X, columns, metric, seed)
    texts = read_texts(X, text, encoded)
    encoded = encoded if given else encoded.thinned()
    data = read_dataset(
        encoded.X, encoder.encoded_metric, backend, neighbors=neighbors, work=SELECTION
    )
    records = usable_candidates(records, encoded)
    if options.fewest * (min_cluster_size or 1) > data.n_rows:
        raise ValueError(
            f"X has {data.n_rows} rows, too few for that n_clusters and min_cluster_size."
        )
    found = [read_candidate(data, record) for record in records]

    with Runner(get_backend(backend), executor, checkpoint) as runner:
        sample = prepare(data, options, seed, runner.backend, encoder.sources, encoder.weighted)
        ranked = unlimited = rank_best_view(sample, options, runner, report)
        if min_cluster_size and not (given or ranked.has_structure):
            # One cluster is no sure answer if the limit is what hides the others.
            loose = replace(options, min_cluster_size=None)
            sample = prepare(data, loose, seed, runner.backend, encoder.sources, encoder.weighted)
            unlimited = rank_best_view(sample, loose, runner, report)
    pool = ranked.pool.on(data.backend)
    seen, figures, ranking = pool.see(data), ranked.figures, ranked.ranking
    if given:
        pool = add_user_candidates(pool, seen, list(zip(records, found, strict=True)))
        figures = describe(pool)
        ranking = rank(figures)
    ranked = ranked._replace(pool=pool, figures=figures, ranking=ranking)

    report(f"Judging {(figures.votes != given).sum()} candidates by {criterion}")
    table, order, named = order_candidates(ranked, seen, options)
    by_agreement = criterion == "agreement" and not given
    if by_agreement and options.allows(1) and not ranked.has_structure:
        order = []
    if not order and not (options.allows(1) and (not given or criterion == "cvibi")):
        raise explain_no_winner(table, options, given)

    report(f"Labelling {data.n_rows:,} rows")
    entry, alternatives = one_cluster_entry(seen if given else pool.points), []
    confidence, supported = max(1 - unlimited.evidence, 0.0), not unlimited.has_structure
    winner = drop_background(ranked, order) if order and by_agreement else next(iter(order), None)
    if winner is not None:
        entry = pool.entries[winner]._replace(record=named[winner])
        leader, place = figures.numbers.searchsorted([order[0], winner])
        allowed = np.array([options.allows(count) for count in figures.n_clusters])
        trust = min(ranked.evidence, 0.5 if ranked.decisive_columns else 1.0)
        confidence = float(trust * estimate_confidence(figures, ranking, leader, allowed))
        supported = bool(ranked.has_structure and ranking.support[place] >= WELL_SUPPORTED / 2)
        others = figures.numbers[rank_alternatives(figures, ranking, place)].tolist()
        others = [at for at in others if at < len(named) and not named[at].reason]
        for number in distinct_alternatives(pool, winner, others) if ranked.has_structure else ():
            labels, count = extend(pool, pool.entries[number].filled, seen, given)
            name = named[number].name
            support = float(table.support[name])
            alternatives.append(Alternative(name, count, support, data.export(labels)))
    answer = finish(pool, entry, seen, options, given)
    record = answer.record
    notes = [
        *encoder.notes,
        *["Neighbours among all rows were approximate."] * seen.approximate,
        *note_view(ranked, encoder.names),
        *note_answer(ranked, answer, supported, min_cluster_size),
        *["A candidate of more merit makes clusters of the sparse noise."]
        * (winner not in (None, *order[:1])),
    ]
    to_host, marks = data.backend.arrays.to_host, answer.landmarks
    best = Selection(
        n_clusters=answer.partition.n_clusters,
        name=record.name,
        confidence=confidence,
        supported=supported,
        scale=pool.view.name,
        criterion=criterion,
        sample_size=len(pool.rows) if len(pool.rows) < data.n_rows else None,
        backend=data.backend.name,
        labels=data.export(answer.partition.labels),
        noise=data.export(answer.noise),
        certainty=data.export(answer.certainty),
        algorithm=record.algorithm,
        params=record.params,
        alternatives=alternatives,
        table=head_table(table, record, answer.partition, float(answer.noise.mean())),
        notes=notes,
        skipped=[setting.record().name for setting in pool.skipped],
        view=pool.view,
        landmarks=Landmarks(*map(to_host, (marks, seen.X[marks], answer.partition.labels[marks]))),
        encoder=encoder,
        options={
            **options.as_given,
            **encoder.options,
            "neighbors": seen.search,
            "random_state": seed,
        },
        engine=pool.jittered.index.engine,
        from_pool=not given,
        n_small_groups=answer.n_small,
        estimator=record.estimator,
    )
    sampled = take_excerpt(
        X,
        encoder,
        encoded,
        seen,
        [each.labels for each in (best, *alternatives)],
        sample=pool.rows,
        links=pool.rows[pool.nearest(seen)[0]][:, None],
        ignored=best.view.ignored,
        texts=texts,
        seed=seed,
    )
    return replace(restore_rows(best, encoded), sampled=sampled)
