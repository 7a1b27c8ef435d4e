"""Stage 3 of `select`: a table of figures about the candidates. Nothing here weighs them."""

from typing import NamedTuple

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data.labels import Partition
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.selection import measures
from gpucvi.selection.choices import ALGORITHMS, SCALES
from gpucvi.selection.comparisons import Voters, compare, weigh_by_rows
from gpucvi.selection.pool import Pool

_COMPARED_ROWS = 1200  # on which ARIs between candidates are estimated, at the least
_ROWS_A_CLUSTER = 8  # and at least this many for each cluster of the finest candidate


class Figures(NamedTuple):
    """One row for each distinct partition of each view. Entries that are equal share a row."""

    columns: dict[str, np.ndarray]
    agreement: np.ndarray  # (rows, rows): the ARI of each pair, and 0 for a negative one
    n_clusters: np.ndarray
    row_of: np.ndarray  # each entry's row


def describe(pool: Pool) -> Figures:
    """Measure every candidate on its own, and then against the others."""
    distinct: dict[bytes, int] = {}
    rows: dict[tuple[int, int], int] = {}
    partitions: list[Partition] = []
    row_of = np.empty(len(pool.entries), int)
    for number, entry in enumerate(pool.entries):
        place = distinct.setdefault(entry.sampled.labels.tobytes(), len(distinct))
        if place == len(partitions):
            partitions.append(entry.sampled)
        row_of[number] = rows.setdefault((entry.view, place), len(rows))
    if not rows:
        return Figures({}, np.empty((0, 0)), row_of, row_of)
    views, places = np.array(list(rows)).T
    counts = np.array([each.n_clusters for each in partitions])[places]
    agreement = _agreement(partitions)[np.ix_(places, places)]

    columns = _measure(pool, partitions, views, places) | _describe_views(pool, views)
    voters = _list_voters(pool, row_of, len(views))
    columns |= compare(columns, agreement, counts, views, voters, len(pool.sample.rows))
    columns = _rescale(columns, counts, len(pool.sample.rows))
    return Figures(columns | weigh_by_rows(columns, voters.mask), agreement, counts, row_of)


def _agreement(partitions: list[Partition]) -> np.ndarray:
    backend, n_rows = get_backend("cpu"), len(partitions[0].labels)
    size = max(_COMPARED_ROWS, _ROWS_A_CLUSTER * max(each.n_clusters for each in partitions))
    if size < n_rows:
        rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
        partitions = [each._replace(labels=each.labels[rows]) for each in partitions]
    return np.maximum(adjusted_rand_matrix(backend, partitions), 0).astype(np.float32)


def _measure(
    pool: Pool, partitions: list[Partition], views: np.ndarray, places: np.ndarray
) -> dict[str, np.ndarray]:
    geometries = [measures.view_geometry(data) for data in pool.datasets]
    names = [view.name for view in pool.sample.views[: len(pool.datasets)]]
    plain = pool.datasets[names.index("standard") if "standard" in names else 0]
    is_projected = plain.n_features != len(pool.sample.sources)
    sources = np.arange(plain.n_features) if is_projected else pool.sample.sources
    shared = measures.shared_columns(plain, sources)
    # Launching a GPU's kernels would take longer than these do on the host.
    run_tasks = plain.on(get_backend("cpu")).run_tasks
    in_view = run_tasks(
        lambda row: measures.measure_in_view(
            geometries[views[row]], partitions[places[row]].labels
        ),
        range(len(views)),
    )
    overall = run_tasks(
        lambda each: measures.measure_overall(shared, geometries, each.labels), partitions
    )
    return {
        **dict(zip(measures.IN_VIEW, np.array(in_view).T, strict=True)),
        **dict(zip(measures.OVERALL, np.array(overall)[places].T, strict=True)),
    }


def _describe_views(pool: Pool, views: np.ndarray) -> dict[str, np.ndarray]:
    sample, facts = pool.sample, []
    for view, data in zip(sample.views, pool.datasets, strict=False):
        facts.append(
            {
                "rows": np.log(data.n_rows),
                "columns": np.log(sample.points.n_features),
                "category_share": sample.category_share,
                "view_columns": np.log(data.n_features - len(view.ignored) or 1),
                "view_dimension": np.log(measures.view_geometry(data).dimension),
                "view_first": view is sample.views[0],
                "view_without_categories": bool(view.ignored),
                **{f"view_{name}": view.name == name and not view.ignored for name in SCALES},
            }
        )
    return {name: np.array([each[name] for each in facts], float)[views] for name in facts[0]}


def _list_voters(pool: Pool, row_of: np.ndarray, n_rows: int) -> Voters:
    votes, noise = np.zeros((n_rows, len(ALGORITHMS))), np.ones(n_rows)
    mixtures: dict[tuple[str, int], tuple[float, int]] = {}
    for entry, row in zip(pool.entries, row_of.tolist(), strict=True):
        labels = entry.found.labels
        noise[row] = min(noise[row], np.count_nonzero(labels < 0) / len(labels))
        if entry.setting is None:
            continue
        # When an algorithm is told a large k, the next k gives nearly the same, groups or not.
        params = entry.setting.params
        votes[row, ALGORITHMS.index(entry.record.algorithm)] += min(
            6 / params.get("n_clusters", 1), 1
        )
        if "covariance_type" in params:
            key = params["covariance_type"], entry.view
            mixtures[key] = max(mixtures.get(key, (-np.inf, row)), (round(entry.bic_gain, 9), row))
    return Voters(votes, noise, mixtures)


def _rescale(
    columns: dict[str, np.ndarray], counts: np.ndarray, n_rows: int
) -> dict[str, np.ndarray]:
    """Take logarithms of the figures that span orders of magnitude, and add some ratios."""
    pairs, entropy = columns["pair_share"].clip(1e-6, 1 - 1e-6), columns["entropy"] + 0.05
    column_gain = np.maximum(columns["column_gain"], 0)
    cuts = "conductance", "worst_conductance", "cut_share", "short_cut_share"
    return columns | {
        **{name: np.log(columns[name] + 0.003) for name in cuts},
        **{
            name: np.log((columns[name] + 0.003) / (1 - pairs))
            for name in ("mean_cut_in_views", "worst_cut_in_views")
        },
        "clusters": np.log(counts),
        "two_clusters": counts == 2,
        "balance": columns["entropy"] - np.log(counts),
        "pair_share": np.log(pairs / (1 - pairs)),
        "smallest": np.log(columns["smallest"]),
        "smallest_share": np.log(columns["smallest"] * counts / n_rows),
        "tiny": np.exp(-columns["smallest"] / 12),
        "davies_bouldin": np.log(columns["davies_bouldin"] + 0.02),
        "widest": np.log(columns["widest"] + 0.1),
        "wilks_ratio": columns["wilks_gain"] / entropy,
        "column_gain": np.log(column_gain + 0.02),
    }
