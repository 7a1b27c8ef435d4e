"""Indices that look for a bend in the squared error as clusters are added.

They are Ball-Hall, Hartigan and Krzanowski-Lai. Of several partitions with the same number of
clusters, the one with the least error stands for that number.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.noise import Noise, require_clusters, treat_noise
from gpucvi.geometry.centroids import Centroids, summarise_whole
from gpucvi.indices.base import Batch, InternalIndex, Score
from gpucvi.indices.internal.centroids import (
    from_centroids,
    require_scatter,
    summarise,
    summarise_scorable,
)
from gpucvi.indices.internal.rules import count_clusters, rate_by, rate_first_passing

_HARTIGAN_LIMIT = 10
_ROUNDING = 1e-12  # squared errors that differ by less than this share may be equal


def ball_hall_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Ball-Hall index, from 0 up: lower is tighter.

    It is the mean, over clusters, of the mean squared distance to the centroid (Ball and Hall,
    1965). It tends to fall as clusters are added, so `select` takes its elbow: the number of
    clusters at which the slope of its logarithm rises most. One cluster has a score too.
    Parameters are as for `calinski_harabasz_score`.

    Raises
    ------
    UndefinedScoreError
        If each row is a cluster of its own.

    Examples
    --------
    >>> ball_hall_score([[0], [2], [10], [14]], [0, 0, 1, 1])
    2.5
    """
    return BALL_HALL.score(X, labels, metric, noise, backend)


def hartigan_score(
    X: Any,
    labels: Any,
    finer: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute Hartigan's index: up to 10, one more cluster is not worth adding.

    With W(k) the squared error about the centroids of n rows in k clusters, it is
    (W(k) / W(k + 1) - 1) (n - k - 1) (Hartigan, 1975). `select` takes the first k at which it is at
    most 10, or else the largest k that has a score.

    Parameters
    ----------
    X, labels, metric, backend
        As for `calinski_harabasz_score`; `labels` may have one cluster.
    finer : array-like of shape (n_rows,)
        A partition with one cluster more than `labels`.
    noise : {"exclude", "assign", "cluster"}
        "exclude" leaves out the rows that either partition calls noise.

    Raises
    ------
    UndefinedScoreError
        If W(k + 1) is 0.

    Examples
    --------
    >>> hartigan_score([[0], [2], [10], [12]], [0, 0, 0, 0], [0, 0, 1, 1])
    50.0
    """
    return _hartigan(_read_run(HARTIGAN, X, labels, None, finer, metric, noise, backend), 0)


def krzanowski_lai_score(
    X: Any,
    labels: Any,
    coarser: Any,
    finer: Any,
    *,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute the Krzanowski-Lai index, from 0 up: higher is better.

    With W(k) the squared error about the centroids of k clusters in p columns, and
    D(k) = (k - 1)^(2/p) W(k - 1) - k^(2/p) W(k), it is |D(k) / D(k + 1)|
    (Krzanowski and Lai, 1988).

    Parameters
    ----------
    X, labels, metric, backend
        As for `calinski_harabasz_score`.
    coarser, finer : array-like of shape (n_rows,)
        Partitions with one cluster fewer, and one more, than `labels`. If `labels` has two,
        `coarser` may be None.
    noise : {"exclude", "assign", "cluster"}
        "exclude" leaves out the rows that any of the partitions calls noise.

    Raises
    ------
    UndefinedScoreError
        If `labels` has one cluster, or D(k + 1) is 0 to within rounding.

    Examples
    --------
    >>> krzanowski_lai_score([[0], [2], [10], [12]], [0, 0, 1, 1], None, [0, 0, 1, 2])
    44.0
    """
    batch = _read_run(KRZANOWSKI_LAI, X, labels, coarser, finer, metric, noise, backend)
    return _krzanowski_lai(batch, 0)


def _read_run(
    index: InternalIndex,
    X: Any,
    labels: Any,
    coarser: Any,
    finer: Any,
    metric: str,
    noise: Noise,
    backend: BackendName,
) -> Batch:
    """Return a batch of `labels` and then its neighbours, all over the same rows."""
    data, partition = index.read(X, labels, metric, backend)
    given = {"finer": finer} if coarser is None else {"finer": finer, "coarser": coarser}
    run = [partition, *(read_labels(data.backend, given[n], data.n_rows, n) for n in given)]
    if noise == "exclude":
        is_noise = data.xp.stack([member.labels < 0 for member in run]).any(axis=0)
        if is_noise.any():
            kept = data.xp.flatnonzero(~is_noise)
            if len(kept) == 0:
                require_clusters(Partition(kept, 0))
            run = [Partition(*data.backend.tables.renumber(member.labels[kept])) for member in run]
            data = data.subset(kept)
    else:
        run = [treat_noise(data, member, noise)[1] for member in run]
    k = run[0].n_clusters
    for name, member, wanted in zip(given, run[1:], (k + 1, k - 1), strict=False):
        if member.n_clusters != wanted and wanted:
            raise ValueError(
                f"labels has {k} cluster(s) under noise={noise!r}, so {name} needs {wanted}, "
                f"but it has {member.n_clusters}."
            )
    return Batch(data, run)


def _tightest(batch: Batch, k: int) -> Centroids:
    """Return the summary of the batch's partition into k clusters that has the least error."""
    numbers = [i for i, partition in enumerate(batch.partitions) if partition.n_clusters == k]
    if k == 1 and not numbers:
        return summarise_whole(batch.data)
    if not numbers:
        raise UndefinedScoreError(
            f"This index compares with a partition into {k} clusters, and there is none. "
            "Give partitions with consecutive numbers of clusters."
        )
    return min((summarise(batch, i) for i in numbers), key=lambda centroids: centroids.within)


def _hartigan(batch: Batch, number: int) -> float:
    own = summarise_scorable(batch, number, one_cluster=True)
    finer = _tightest(batch, own.n_clusters + 1)
    require_scatter(finer)
    return (own.within / finer.within - 1) * (own.n_rows - finer.n_clusters)


def _krzanowski_lai(batch: Batch, number: int) -> float:
    own = summarise_scorable(batch, number)
    k, power = own.n_clusters, 2 / own.n_features
    run = _tightest(batch, k - 1), own, _tightest(batch, k + 1)
    before, here, after = (member.n_clusters**power * member.within for member in run)
    if math.isclose(here, after, rel_tol=_ROUNDING):
        raise UndefinedScoreError(
            f"Going from {k} to {k + 1} clusters leaves the scaled squared error at {here:g}, and "
            "this index divides by its change. Use another index."
        )
    if math.isclose(before, here, rel_tol=_ROUNDING):
        return 0.0
    return abs((before - here) / (here - after))


def _for_each(measure: Callable[[Batch, int], float]) -> Callable[[Batch], list[Score]]:
    return lambda batch: batch.each(lambda number: measure(batch, number))


def _rate_hartigan(batch: Batch, scores: np.ndarray) -> np.ndarray:
    """Let the lowest score, which is the tightest partition's, speak for each k."""
    return rate_first_passing(count_clusters(batch), -scores, scores <= _HARTIGAN_LIMIT)


def _ball_hall(centroids: Centroids, data: Dataset) -> float:
    return (centroids.square_sums / centroids.sizes).mean()


def _rate_elbow(batch: Batch, scores: np.ndarray) -> np.ndarray:
    """Rate by the bend in the scores' logarithm; the ends of the curve have none, and come last."""
    counts, curve = count_clusters(batch), {1: _ball_hall(summarise_whole(batch.data), batch.data)}
    for k, score in zip(counts, scores, strict=True):
        if score < curve.get(k, math.inf):
            curve[k] = score
    ks = np.array(sorted(curve))
    logs = np.log(np.maximum([curve[k] for k in ks], np.finfo(float).tiny))
    bend_at = dict(zip(ks[1:-1], np.diff(np.diff(logs) / np.diff(ks)), strict=True))
    bends = np.array([bend_at.get(k, -np.inf) for k in counts])
    return rate_by(scores, bends, -counts, -scores)


BALL_HALL = InternalIndex(
    "ball_hall",
    from_centroids(_ball_hall, one_cluster=True),
    better="lower",
    range="0 to ∞",
    cost="linear in rows",
    misleads="Falls as clusters are added, so only its elbow tells; tiny clusters make false ones.",
    sparse=True,
    merit=_rate_elbow,
    work=ONE_PASS,
)
HARTIGAN = InternalIndex(
    "hartigan",
    _for_each(_hartigan),
    better="lower",
    range="-rows to ∞; the first k at or under 10 is chosen",
    cost="linear in rows",
    misleads="Grows with the rows, so large data never gets under 10. Needs k and k + 1 clusters "
    "from one k-means-like algorithm.",
    sparse=True,
    relative=True,
    merit=_rate_hartigan,
    work=ONE_PASS,
)
KRZANOWSKI_LAI = InternalIndex(
    "krzanowski_lai",
    _for_each(_krzanowski_lai),
    better="higher",
    range="0 to ∞",
    cost="linear in rows",
    misleads="Spikes wherever its denominator happens to be near 0. Needs k - 1, k and k + 1 "
    "clusters from one k-means-like algorithm.",
    sparse=True,
    relative=True,
    work=ONE_PASS,
)
INDICES = [BALL_HALL, HARTIGAN, KRZANOWSKI_LAI]
