"""Choosing one clustering from many."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi._runtime.limits import limited
from gpucvi._runtime.precompile import helpers_for
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName
from gpucvi.backend.work import SELECTION
from gpucvi.data import sampling
from gpucvi.data.frames import on_host
from gpucvi.data.labels import Partition
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.partitions import Candidate, read_candidate, read_partitions
from gpucvi.data.preprocessing import METRICS, Encoder, encoded_metric, fit_encoder
from gpucvi.data.rows import Rows, read_rows
from gpucvi.data.sampling import make_seed
from gpucvi.explain import neighbor_lists, read_texts, take_excerpt
from gpucvi.parallel.runner import Folder, Runner
from gpucvi.selection.describe import Figures, describe
from gpucvi.selection.finish import Answer, extend, finish, row_certainty
from gpucvi.selection.graph_pool import PROPOSING_ROWS, fit_graph_pool
from gpucvi.selection.landmarks import choose_landmarks
from gpucvi.selection.model import Model, load_model
from gpucvi.selection.notes import note_answer, note_view
from gpucvi.selection.options import Options, read_options
from gpucvi.selection.pool import Pool, add_user_candidates, fit_pool
from gpucvi.selection.prepare import prepare
from gpucvi.selection.rank import Ranking, rank
from gpucvi.selection.result import Alternative, Selection
from gpucvi.selection.table import head_table
from gpucvi.selection.unusable import restore_rows, usable_candidates
from gpucvi.selection.winner import Choice, choose_winner

_KERNELS = Path(__file__).with_name("kernels.txt")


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
    neighbors: str = "auto",
    backend: BackendName = "auto",
    random_state: int | None = 0,
    progress: bool | Report = False,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    executor: Any = None,
    checkpoint: Folder = None,
) -> Selection:
    """Choose a clustering of the data, with no parameters needed.

    Nine algorithms are run at many settings, in several scalings of the columns. A small fitted
    model ranks the results by how cleanly they part the rows and how far they agree, and estimates
    how right the winner is. Data without groups gives one cluster. Above 10,000 rows the candidates
    come from the neighbour graph of all rows, beside the best that a sample proposes.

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
        Those that may win, of "KMeans", "GraphLinkage", "Leiden", "HDBSCAN", "Ward",
        "GaussianMixture", "TreeCut", "DensityPeaks" and "DBSCAN". The rest still vote.
    min_cluster_size : int, optional
        By default 5, and 10 above 10,000 rows.
    metric : {"euclidean", "cosine", "correlation", "haversine"}, optional
        By default the metric of the estimator that made the candidates, or else "euclidean", with
        columns named latitude and longitude as places. Those are degrees; an array's are radians.
    scale : {"auto", "raw", "standard", "log", "whitened", "pca", "unit", "angles"}
        The view of the columns; False and True are "raw" and "standard". "auto" tries those that
        suit the data and judges them together; above 10,000 rows, a sample chooses one. With an
        index as the criterion it takes "standard" for columns in different units, else "raw".
    time_budget : float, optional
        Seconds. Settings that would not fit are skipped and listed. A few settings, the labelling
        and all work on the graph of large data always run, so a small budget is exceeded.
    neighbors : {"auto", "exact", "approximate"}
        For the graph of all rows. "auto" is approximate where that is much faster, and `recall`
        then tells how many of the true neighbours were found. Up to 10,000 rows it is exact.
    backend : {"auto", "cpu", "cuda"}
        "auto" tries the settings on the CPU, and leaves the searches among all rows to a GPU.
    random_state : int, default=0
    progress : bool or callable
        Print each stage, or pass it to this function.
    n_jobs, memory_limit : optional
        CPU threads, and memory for tiles such as "2GB"; see `gpucvi.limits`.
    executor : concurrent.futures.Executor or Dask Client, optional
        Whose workers fit the default pool, and search large data. The result is the same.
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
        neighbors,
    )
    seed, report = make_seed(random_state), reporter(progress)
    encoder, encoded = fit_encoder(X, columns, metric, seed)
    texts = read_texts(X, text, encoded)
    encoded = encoded if given else encoded.thinned()
    data = read_rows(encoded.X, encoder.encoded_metric, backend, SELECTION)
    records = usable_candidates(records, encoded)
    if options.fewest * (min_cluster_size or 1) > data.n_rows:
        raise ValueError(
            f"X has {data.n_rows} rows, too few for that n_clusters and min_cluster_size."
        )
    brought = [(record, read_candidate(data, record)) for record in records]

    model, layout = load_model(), (encoder.sources, encoder.weighted)
    with helpers_for(_KERNELS), Runner(get_backend(backend), executor, checkpoint) as runner:
        pool, figures, ranking = run_stages(
            data, options, seed, runner, report, model, layout, brought
        )
        unlimited = ranking
        if min_cluster_size and not (given or ranking.has_groups):
            # One cluster is no sure answer if the limit is what hides the others.
            free = replace(options, min_cluster_size=None)
            unlimited = run_stages(data, free, seed, runner, report, model, layout)[2]

    choice = choose_winner(pool, figures, ranking, unlimited, data, options, given)

    report(f"Labelling {data.n_rows:,} rows")
    answer, lists = finish(pool, choice.winner, data, model), pool.graph and pool.graph.lists
    best = _assemble(pool, choice, answer, data, encoder, encoded.X, options, given)
    sampled = take_excerpt(
        X,
        encoder,
        encoded,
        answer.seen,
        [best.labels, *(each.labels for each in best.alternatives)],
        sample=None if lists else pool.sample.rows,
        near=None if lists else neighbor_lists(pool.datasets[choice.winner.view]),
        links=lists.near if lists else pool.sample.rows[on_host(answer.donors)][:, None],
        ignored=best.view.ignored,
        texts=texts,
        seed=seed,
    )
    return replace(restore_rows(best, encoded), sampled=sampled)


def run_stages(
    data: Rows,
    options: Options,
    seed: int,
    runner: Runner,
    report: Report,
    model: Model,
    layout: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
    brought: Sequence[tuple[Candidate, Partition]] = (),
) -> tuple[Pool, Figures, Ranking]:
    """Prepare, fit, describe and rank. `layout` holds the encoder's sources and weights.

    Large data goes through the stages twice: a sample proposes a view and some candidates, and
    then the graph of all rows adds its own candidates and decides.
    """
    is_large = data.n_rows > sampling.SAMPLE_SIZE and options.criterion == "agreement"
    size = min(PROPOSING_ROWS, sampling.SAMPLE_SIZE) if is_large else None
    sample = prepare(data, options, seed, runner.backend, *layout, size=size)
    pool = fit_pool(sample, options, runner, report)
    if is_large:
        figures = describe(pool)
        ranking = rank(figures, options, model.rows)
        pool = fit_graph_pool(pool, figures, ranking, data, options, runner, report)
    pool = add_user_candidates(pool, data, brought)
    report(f"Judging {len(brought) or len(pool.entries)} candidates by {options.criterion}")
    figures = describe(pool)
    return pool, figures, rank(figures, options, model.graph if is_large else model.rows)


def _assemble(
    pool: Pool,
    choice: Choice,
    answer: Answer,
    data: Rows,
    encoder: Encoder,
    X: Any,
    options: Options,
    given: bool,
) -> Selection:
    """Put the result together. `X` holds the encoded rows."""
    alternatives = []
    for entry, confidence in choice.levels:
        name, (labels, count) = entry.record.name, extend(pool, entry, data, answer.donors)
        support = float(choice.table.support[name])
        alternatives.append(Alternative(name, count, support, data.export(labels), confidence))
    winner, record, lists = choice.winner, answer.record, pool.graph and pool.graph.lists
    is_sampled = pool.graph is None and len(pool.sample.rows) < data.n_rows
    return Selection(
        n_clusters=answer.partition.n_clusters,
        name=record.name,
        confidence=choice.confidence,
        supported=choice.supported,
        scale=answer.view.name,
        criterion=options.criterion,
        sample_size=len(pool.sample.rows) if is_sampled else None,
        backend=data.backend.name,
        labels=data.export(answer.partition.labels),
        noise=data.export(answer.noise),
        certainty=data.export(row_certainty(pool, answer)),
        algorithm=record.algorithm,
        params=record.params,
        alternatives=alternatives,
        table=head_table(choice.table, record, answer.partition, choice.confidence),
        notes=[
            *encoder.notes,
            *note_view(pool, answer, encoder),
            *note_answer(pool, answer, options, choice),
        ],
        skipped=[each.name for each in pool.skipped],
        view=answer.view,
        landmarks=choose_landmarks(pool, winner, answer, X),
        encoder=encoder,
        options={**options.as_given, **encoder.options, "random_state": pool.sample.seed},
        engine=lists.engine if lists else pool.datasets[winner.view].index.engine,
        from_pool=not given,
        imposed=choice.free_count is not None,
        recall=lists.recall if lists else None,
        estimator=record.estimator,
    )
