"""Stage 2 of `select` for large data: candidates from the graph of all rows.

They are partitions of its micro-clusters. The best candidates of a sample join them, since
k-means and mixtures part groups that touch better than a graph does.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.cluster.graph_linkage import GraphLinkage
from gpucvi.cluster.hdbscan import HDBSCAN
from gpucvi.cluster.leiden import Leiden
from gpucvi.cluster.tree_cut import TreeCut
from gpucvi.data.frames import on_host
from gpucvi.data.labels import Partition
from gpucvi.data.rows import Rows
from gpucvi.data.sampling import nearest_rows
from gpucvi.parallel.runner import Runner
from gpucvi.selection.describe import Figures
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Entry, Pool
from gpucvi.selection.prepare import Sample
from gpucvi.selection.rank import Ranking, choose_levels
from gpucvi.selection.repeats import jitter
from gpucvi.selection.row_graph import MIN_SAMPLES, N_NEIGHBORS, RowGraph, build_graph
from gpucvi.selection.settings import Setting, cluster_counts, counts_at_drops
from gpucvi.selection.views import View

PROPOSING_ROWS = 2000
SUFFIX = ", all rows"  # ends the name of each candidate that comes from the graph

_RESOLUTIONS = 0.02, 0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 20.0, 60.0
_LEAST_ROWS = 10  # smaller clusters are noise


def fit_graph_pool(
    sampled: Pool,
    figures: Figures,
    ranking: Ranking,
    data: Rows,
    options: Options,
    runner: Runner,
    report: Report,
) -> Pool:
    """Return the pool of all rows, given the ranked pool of a sample."""
    view = _choose_view(sampled, ranking.score[figures.row_of])
    pool = start_graph_pool(sampled.sample, view, data, options, runner, report)
    assert pool.graph is not None
    proposals = _carry_proposals(sampled, figures, ranking, pool.graph, data, options)
    settings = _graph_settings(
        pool.graph, options, [each.filled.n_clusters for each in proposals], sampled.sample.seed
    )
    report(f"Trying {len(settings)} settings on the graph of all rows")
    entries = cut_graph(pool, settings) + proposals
    return pool._replace(
        entries=entries,
        skipped=sampled.skipped,
        n_views_skipped=sampled.n_views_skipped,
        sample_no_groups=ranking.no_groups,
    )


def start_graph_pool(
    sample: Sample, view: View, data: Rows, options: Options, runner: Runner, report: Report
) -> Pool:
    """Build the graph in a view, and return a pool of its micro-clusters without candidates."""
    if sample.steps.any():
        jittered = jitter(data.whole(), sample.steps, np.random.default_rng(sample.seed))
        data = Rows(data.backend, jittered.X, "euclidean", data.device_output)
    graph = build_graph(data.mapped(view.apply), options.neighbors, sample.seed, runner, report)
    own = sample._replace(
        rows=graph.rows, views=[view], least=options.min_cluster_size or _LEAST_ROWS
    )
    return Pool(own, [graph.points], [], [], graph=graph)


def cut_graph(pool: Pool, settings: Sequence[Setting]) -> list[Entry]:
    """Fit settings to the micro-clusters, and keep those that find two clusters or more."""
    graph, cpu = pool.graph, get_backend("cpu")
    assert graph is not None
    sizes = graph.shrunk.sizes

    def fit(setting: Setting) -> Entry | None:
        labels = _cut(graph, setting)
        is_tiny = np.bincount(labels + 1, sizes)[labels + 1] < pool.sample.least
        found = Partition(*cpu.tables.renumber(np.where(is_tiny, -1, labels)))
        if found.n_clusters < 2:
            return None
        filled = graph.fill(found)
        return Entry(setting.record(found, SUFFIX), 0, found, filled, filled, setting)

    return [entry for entry in graph.points.run_tasks(fit, settings) if entry]


def _cut(graph: RowGraph, setting: Setting) -> np.ndarray:
    params, shrunk = setting.params, graph.shrunk
    if setting.kind is GraphLinkage:
        return shrunk.linkage_cut(params["n_clusters"])
    if setting.kind is Leiden:
        return shrunk.leiden(params["resolution"], params["random_state"])
    if shrunk.n_groups <= max(MIN_SAMPLES, params.get("n_clusters", 0)):
        return np.arange(shrunk.n_groups, dtype=np.int32)
    if setting.kind is HDBSCAN:  # which counts micro-clusters here
        size = round(params["min_cluster_size"] / shrunk.sizes.mean())
        params = params | {"min_cluster_size": min(max(size, 2), shrunk.n_groups)}
    return setting.kind(**params).partition(graph.points).labels


def _choose_view(pool: Pool, scores: np.ndarray) -> View:
    """Return the sample's best view among those that keep all that many rows could show."""
    views = pool.sample.views
    keeps_all = [view.components is None or view.name == "whitened" for view in views]
    order = [pool.entries[at].view for at in np.argsort(-scores, kind="stable")]
    return views[next((number for number in order if keeps_all[number]), 0)]


def _carry_proposals(
    pool: Pool, figures: Figures, ranking: Ranking, graph: RowGraph, data: Rows, options: Options
) -> list[Entry]:
    """Carry the sample's levels, and each algorithm's best, to the micro-clusters."""
    rows, cpu = figures.row_of, get_backend("cpu")
    order = np.lexsort([-ranking.score[rows], -ranking.merit[rows]]).tolist()
    allowed = [at for at in order if options.allows(pool.entries[at].filled.n_clusters)]
    chosen = [*{pool.entries[at].record.algorithm: at for at in reversed(allowed)}.values()]
    if order:
        first = {rows[at]: at for at in reversed(order)}
        levels = choose_levels(figures, ranking.score, rows[order[0]], list(first)[::-1])
        chosen = sorted({order[0], *chosen, *(first[row] for row in levels)}, key=order.index)
    stand_ins, entries = data.take(graph.rows), []
    homes = on_host(graph.shrunk.groups, pool.sample.rows)
    donors: dict[int, np.ndarray] = {}
    for at in chosen:
        entry = pool.entries[at]
        view = pool.sample.views[entry.view]
        if entry.view not in donors:
            known = view.apply(pool.sample.points).on(data.backend)
            donors[entry.view] = data.backend.arrays.to_host(
                nearest_rows(known, view.apply(stand_ins))[0]
            )
        nearest = _cover_clusters(donors[entry.view], entry.filled, homes)
        found, filled = (
            Partition(*cpu.tables.renumber(each.labels[nearest]))
            for each in (entry.found, entry.filled)
        )
        if filled.n_clusters > 1:
            prior = float(ranking.confidence[rows[at]])
            entries.append(
                entry._replace(
                    view=0, found=found, filled=filled, sampled=filled, prior=prior, origin=view
                )
            )
    return entries


def _cover_clusters(donors: np.ndarray, partition: Partition, homes: np.ndarray) -> np.ndarray:
    """Give each cluster that got no micro-cluster one that holds a row of it and can be spared.

    `donors` names a sampled row for each micro-cluster, and `homes` each sampled row's own.
    """
    donors, labels = donors.copy(), partition.labels
    counts = np.bincount(labels[donors], minlength=partition.n_clusters)
    for row in np.flatnonzero(counts[labels] == 0):
        own, present = labels[row], labels[donors[homes[row]]]
        if counts[own] == 0 and counts[present] > 1:
            donors[homes[row]], counts[own] = row, 1
            counts[present] -= 1
    return donors


def _graph_settings(
    graph: RowGraph, options: Options, proposed: list[int], seed: int
) -> list[Setting]:
    shrunk = graph.shrunk
    likely = {
        shrunk.n_components,
        *counts_at_drops(shrunk.strengths, shrunk.n_groups // 2, 3),
        *proposed,
    }
    # Fewer clusters than the graph has components would join them at random.
    counts = {
        k
        for k in (*cluster_counts(shrunk.n_groups // 4, 1.35), *likely)
        if k >= shrunk.n_components
    }
    few = {k for k in (2, 3, 4, 6, *likely) if k <= 64}

    def by_count(kind: type, counts: set[int], **params: int) -> Iterator[Setting]:
        for k in sorted(counts | set(options.counts)):
            if 1 < k <= shrunk.n_groups:
                yield Setting(kind, {"n_clusters": k, **params})

    least = max(options.min_cluster_size or 0, 2 * shrunk.sizes.mean())
    sizes = np.geomspace(least, max(graph.seen.n_rows / 20, least), 5).round().astype(int)
    return [
        *by_count(GraphLinkage, counts, n_neighbors=N_NEIGHBORS),
        *(
            Setting(Leiden, {"resolution": each, "n_neighbors": N_NEIGHBORS, "random_state": seed})
            for each in _RESOLUTIONS
        ),
        *(
            Setting(
                HDBSCAN,
                {
                    "min_cluster_size": size,
                    "min_samples": MIN_SAMPLES,
                    "cluster_selection_method": method,
                },
            )
            for size in np.unique(sizes).tolist()
            for method in ("eom", "leaf")
        ),
        *by_count(TreeCut, few, min_samples=MIN_SAMPLES),
    ]
