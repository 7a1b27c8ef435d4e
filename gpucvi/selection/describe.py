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
_COMPARED_OF_MANY = 20_000  # the same for the few candidates of large data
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
    agreement = _agreement(partitions, pool.weights)[np.ix_(places, places)]

    columns = _measure(pool, partitions, views, places) | _describe_views(pool, views)
    voters = _list_voters(pool, row_of, len(views))
    columns |= compare(columns, agreement, counts, views, voters, len(pool.sample.rows))
    columns = _rescale(columns, counts, int(pool.weights.sum()))
    if pool.graph:
        columns |= _compare_with_sample(pool, agreement, counts, row_of)
    return Figures(columns | weigh_by_rows(columns, voters.mask), agreement, counts, row_of)


def _agreement(partitions: list[Partition], weights: np.ndarray) -> np.ndarray:
    backend, ends = get_backend("cpu"), np.cumsum(weights)
    size = max(_COMPARED_ROWS, _ROWS_A_CLUSTER * max(each.n_clusters for each in partitions))
    size = min(size if ends[-1] == len(ends) else max(size, _COMPARED_OF_MANY), ends[-1])
    if size < ends[-1] or ends[-1] > len(ends):
        drawn = np.sort(np.random.default_rng(0).choice(ends[-1], size, replace=False))
        rows = ends.searchsorted(drawn, "right")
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
                "rows": np.log(pool.weights.sum()),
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


def _compare_with_sample(
    pool: Pool, agreement: np.ndarray, counts: np.ndarray, row_of: np.ndarray
) -> dict[str, np.ndarray]:
    """Compare the candidates of all rows with those that a sample proposed."""
    assert pool.graph is not None
    priors, shrunk = np.zeros(len(counts)), pool.graph.shrunk
    np.maximum.at(priors, row_of, [entry.prior for entry in pool.entries])
    closest = (agreement * priors).max(axis=1)
    # The strength of the linkage's next merge and of its last, at each candidate's count.
    strengths = np.r_[0, shrunk.strengths[::-1], shrunk.strengths.max(initial=1)]
    least = strengths[strengths > 0].min()
    after, before = (
        np.log(strengths[np.minimum(at, len(strengths) - 1)] + least / 2)
        for at in (counts - 1, counts)
    )
    return {
        "sample_confidence": priors,
        "match_with_sample": closest,
        "ari_with_sample_winner": agreement[:, priors.argmax()] * (priors.max() > 0),
        "best_sample_confidence": np.full(len(counts), priors.max()),
        "sample_no_groups": np.full(len(counts), pool.sample_no_groups),
        "linkage_drop": np.arcsinh((before - after) * np.sqrt(counts)),
        "beyond_components": np.log(counts / shrunk.n_components),
        "components": np.full(len(counts), np.log(shrunk.n_components)),
        "are_components": counts == shrunk.n_components,
        "micro_clusters": np.log(shrunk.n_groups / counts),
    }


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
