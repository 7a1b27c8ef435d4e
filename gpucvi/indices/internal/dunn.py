"""Dunn's index and its generalisations: the closest two clusters, over the widest cluster."""

import itertools
import math
from typing import Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.pair_types import GREATEST, LEAST, SUM
from gpucvi.backend.types import Array, BackendName
from gpucvi.data.dataset import ALL_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise
from gpucvi.data.validation import check_integer
from gpucvi.geometry.centroids import Centroids
from gpucvi.geometry.extents import can_prune, largest_diameter, smallest_gap
from gpucvi.geometry.pair_pass import OTHER_LEAST, OWN_GREATEST, survey_pairs
from gpucvi.indices.base import Batch, InternalIndex, Score
from gpucvi.indices.internal import pairwise
from gpucvi.indices.internal.centroids import summarise
from gpucvi.indices.internal.cluster_distances import pairs_within
from gpucvi.indices.internal.pairwise import require_pairs, survey

_LAYERS = {2: GREATEST, 3: SUM, 6: LEAST}  # the links from which each `between` is read


def dunn_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute Dunn's index, from 0 up: higher is better.

    It is the smallest distance between rows of different clusters, over the largest between rows
    of the same cluster (Dunn, 1974). Memory is linear in rows. Time is close to linear for many
    rows of few columns, and otherwise quadratic. Arguments are as for `silhouette_score`.

    Raises
    ------
    UndefinedScoreError
        If there are fewer than two clusters, or no cluster has two different rows.

    Examples
    --------
    >>> dunn_score([[0], [1], [5], [7]], [0, 0, 1, 1])
    2.0
    """
    return DUNN.score(X, labels, metric, noise, backend)


def generalized_dunn_score(
    X: Any,
    labels: Any,
    *,
    between: int = 3,
    within: int = 2,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute one of the 18 indices of Bezdek and Pal (1998), from 0 up: higher is better.

    It is the smallest distance between two clusters, over the largest width of a cluster.
    `between=1, within=1` is `dunn_score`, whose other arguments and errors it shares.

    Parameters
    ----------
    between : {1, 2, 3, 4, 5, 6}
        The distance between two clusters: (1) the smallest, (2) the largest or (3) the mean
        distance from a row of one to a row of the other; (4) that between their centroids; (5) the
        mean, over the rows of both, of the distance to the row's own centroid; (6) Hausdorff's.
    within : {1, 2, 3}
        A cluster's width: (1) the largest or (2) the mean distance between two of its rows; (3)
        twice the mean distance to its centroid. A single row has width 0.

    Notes
    -----
    The variants with centroids need `metric="euclidean"`. For `within=2`, clusterCrit and
    genieclust give twice this value.

    Examples
    --------
    >>> generalized_dunn_score([[0], [1], [5], [7]], [0, 0, 1, 1], between=4, within=3)
    2.75
    """
    options = {"between": between, "within": within}
    return GENERALIZED_DUNN.score(X, labels, metric, noise, backend, **options)


def _prepare(batch: Batch, between: int = 3, within: int = 2) -> None:
    """Check a variant, and ask the batch's pass for what it needs."""
    check_integer("between", between, most=6)
    check_integer("within", within, most=3)
    if (between in (4, 5) or within == 3) and batch.data.metric != "euclidean":
        raise ValueError(
            f"between={between}, within={within} measures from centroids, which needs "
            f"metric='euclidean', not {batch.data.metric!r}. Use between=1, 2, 3 or 6 with "
            "within=1 or 2."
        )
    extremes = 1 in (between, within) and not _prunes(batch)
    pairwise.shared_pass(batch).ask(extremes, [_LAYERS[between]] if between in _LAYERS else [])


def _compute(batch: Batch, between: int = 3, within: int = 2) -> list[Score]:
    _prepare(batch, between, within)

    def score(number: int) -> float:
        require_pairs(batch, number)
        width = _largest_width(batch, number, within)
        if width == 0:
            raise UndefinedScoreError(
                "In every cluster all rows are equal, and Dunn's index divides by the width of "
                "the widest. Recluster more coarsely."
            )
        return _smallest_distance(batch, number, between) / width

    return batch.each(score)


def _prunes(batch: Batch) -> bool:
    return can_prune(batch.data, len(batch.partitions))


def _largest_width(batch: Batch, number: int, within: int) -> float:
    if within == 1:
        if _prunes(batch):
            return largest_diameter(batch.data, batch.partitions[number])
        return float(survey(batch, number).rows[OWN_GREATEST].max())
    if within == 2:
        pairs, sums = pairs_within(batch, number)
        return float((sums / np.maximum(pairs, 1)).max())
    centroids = summarise(batch, number)
    return 2 * float((centroids.distance_sums / centroids.sizes).max())


def _smallest_distance(batch: Batch, number: int, between: int) -> float:
    data, partition = batch.data, batch.partitions[number]
    if between == 1:
        if _prunes(batch):
            return smallest_gap(data, partition)
        return float(survey(batch, number).rows[OTHER_LEAST].min())
    if between == 4:
        return math.sqrt(summarise(batch, number).gaps.squares.min())
    if between == 5:
        return _smallest_pooled_mean(summarise(batch, number))
    layer = _LAYERS[between]
    if partition.n_clusters <= pairwise.LINKED_CLUSTERS:
        links = survey(batch, number).links
        if layer in links:
            return _weakest_link(data, partition, layer, links[layer])
    return _weakest_link_by_groups(data, partition, layer)


def _weakest_link(data: Dataset, partition: Partition, layer: int, links: Array) -> float:
    xp = data.xp
    if layer == SUM:
        sizes = xp.bincount(partition.labels)
        distances = links / sizes / sizes[:, None]
    else:
        distances = xp.maximum(links, links.T)
    xp.fill_diagonal(distances, np.inf)
    return float(distances.min())


def _weakest_link_by_groups(data: Dataset, partition: Partition, layer: int) -> float:
    """Take the clusters two groups at a time, so that no matrix grows with their number."""
    size, weakest = pairwise.LINKED_CLUSTERS // 2, math.inf
    groups, n_groups = partition.labels // size, max(-(-partition.n_clusters // size), 2)
    for first, second in itertools.combinations(range(n_groups), 2):
        rows = data.xp.flatnonzero((groups == first) | (groups == second))
        among = Partition(*data.backend.tables.renumber(partition.labels[rows]))
        (found,) = survey_pairs(data.subset(rows), [among], links=[[layer]])
        weakest = min(weakest, _weakest_link(data, among, layer, found.links[layer]))
    return weakest


def _smallest_pooled_mean(centroids: Centroids) -> float:
    """Minimise (sum + sum) / (size + size) over pairs of clusters, without trying every pair.

    A pair's mean is under m just when its two values of sum - m * size total less than 0.
    """
    sums, sizes = centroids.distance_sums, centroids.sizes
    best, mean = math.inf, float(sums[:2].sum() / sizes[:2].sum())
    while mean < best:
        best, pair = mean, np.argpartition(sums - mean * sizes, 1)[:2]
        mean = float(sums[pair].sum() / sizes[pair].sum())
    return best


DUNN = InternalIndex(
    "dunn",
    lambda batch: _compute(batch, between=1, within=1),
    better="higher",
    range="0 to ∞",
    cost="one tree search in few columns, else one pass over all pairs",
    misleads="Two pairs of rows decide it, so one outlier or one bridging row ruins the score.",
    metrics=ALL_METRICS,
    sparse=True,
    anticipate=lambda batch: _prepare(batch, between=1, within=1),
)
GENERALIZED_DUNN = InternalIndex(
    "generalized_dunn",
    _compute,
    better="higher",
    range="0 to ∞",
    cost="one pass over all pairs, unless both parts use centroids",
    misleads="The closest two clusters and the widest one decide it; it favours few, round ones.",
    metrics=ALL_METRICS,
    sparse=True,
    anticipate=_prepare,
)
INDICES = [DUNN, GENERALIZED_DUNN]
