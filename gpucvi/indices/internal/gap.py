"""The gap statistic: how much tighter a partition is than k-means gets on structureless data."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.notebook import Shown
from gpucvi.backend.types import Array, BackendName
from gpucvi.backend.work import CENTRES
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise
from gpucvi.data.validation import check_choice, check_integer, is_sparse, make_random
from gpucvi.geometry.centroids import Centroids, summarise_whole
from gpucvi.indices.base import Batch, InternalIndex, Score, as_numbers
from gpucvi.indices.internal.centroids import summarise, summarise_scorable
from gpucvi.indices.internal.rules import count_clusters, rate_first_passing

if TYPE_CHECKING:
    import pandas as pd

_ITERATIONS = 30  # roughly what k-means takes on uniform data, in full passes
_VALUES = 1 << 22  # of the data that are centred at a time


@dataclass(frozen=True)
class GapResult(Shown):
    """The gap statistic's choice, and the evidence for it.

    Attributes
    ----------
    n_clusters, labels
        The chosen k-means partition.
    reached_limit : bool
        The gap was still rising at `max_clusters`, so there may be more clusters.
    table : pandas.DataFrame
        One row for each `n_clusters`: `log_within`, its mean over the references
        (`expected_log_within`), their difference `gap`, and its `standard_error`.
    backend : str
    """

    n_clusters: int
    labels: Array
    reached_limit: bool
    table: "pd.DataFrame"
    backend: str


def gap_statistic(
    X: Any,
    *,
    max_clusters: int = 10,
    n_references: int = 10,
    reference: str = "pca",
    n_init: int = 3,
    random_state: Any = 0,
    metric: str = "euclidean",
    backend: BackendName = "auto",
) -> GapResult:
    """Choose the number of k-means clusters, which may be 1, by the gap statistic.

    With W(k) the squared error about k centroids, gap(k) is the mean of ln W(k) over uniform
    reference datasets, less ln W(k) of the data. Its standard error s(k) is the references'
    standard deviation times sqrt(1 + 1 / n_references). The choice is the smallest k with
    gap(k) >= gap(k + 1) - s(k + 1) (Tibshirani, Walther and Hastie, 2001).

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Dense, because the references are.
    max_clusters : int, default=10
        Every k from 1 to this is tried, as far as there are rows to spare and distinct rows.
    n_references : int, default=10
    reference : {"pca", "box"}
        References fill the data's bounding box along its principal axes, or along its columns.
    n_init : int, default=3
        The starts of each k-means, on the data and on the references.
    random_state : int, NumPy generator or None, default=0
        A seed gives the same references on every backend.
    metric : {"euclidean", "cosine", "correlation"}
        "cosine" scales each row to length 1 first; the references fill the box around those rows.
    backend : {"auto", "cpu", "cuda"}

    Raises
    ------
    UndefinedScoreError
        If all rows are equal.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(90, 2)) + np.repeat([[0], [9], [20]], 30, axis=0)
    >>> gap_statistic(X).n_clusters
    3
    """
    import pandas as pd

    check_integer("max_clusters", max_clusters)
    references = _References.read(n_references, reference, n_init, random_state)
    GAP.check_input(metric, is_sparse(X))
    data = read_dataset(X, metric, backend, GAP.metrics, work=CENTRES)
    _require_extent(data)
    ks = range(1, min(max_clusters, data.n_rows - 1) + 1)
    logs = references.log_within(data, list(ks))
    found = data.run_tasks(lambda k: references.cluster(data, k), ks)
    batch = Batch(data, [part for k, part in zip(ks, found, strict=True) if part.n_clusters == k])
    gaps, counts = as_numbers(_gaps(batch, references)), count_clusters(batch)
    best = int(np.nanargmax(_rate_gaps(batch, gaps)))
    table = {
        "n_clusters": counts,
        "log_within": [_log(summarise(batch, number).within) for number in range(len(counts))],
        "expected_log_within": [logs[k].mean() for k in counts],
        "gap": gaps,
        "standard_error": [_standard_error(logs[k]) for k in counts],
    }
    labels, k = batch.partitions[best]
    reached_limit = k == max_clusters and math.isfinite(gaps[best])
    return GapResult(k, data.export(labels), reached_limit, pd.DataFrame(table), data.backend.name)


def gap_score(
    X: Any,
    labels: Any,
    *,
    n_references: int = 10,
    reference: str = "pca",
    n_init: int = 3,
    random_state: Any = 0,
    metric: str = "euclidean",
    noise: Noise = "exclude",
    backend: BackendName = "auto",
) -> float:
    """Compute one partition's gap: higher is better.

    It is gap(k) of `gap_statistic`, whose options it takes, with W(k) from `labels`. One cluster
    has a score too, and clusters of equal rows score infinity. `noise` is "exclude", "assign" or
    "cluster".

    Raises
    ------
    UndefinedScoreError
        If all rows are equal, or each is a cluster of its own.
    """
    options = {"n_references": n_references, "reference": reference, "n_init": n_init}
    return GAP.score(X, labels, metric, noise, backend, random_state=random_state, **options)


@dataclass(frozen=True)
class _References:
    """A recipe for reference datasets, which are made one at a time and serve every k."""

    count: int
    axes: str
    n_init: int
    seed: int

    @classmethod
    def read(cls, count: int, axes: str, n_init: int, random_state: Any) -> "_References":
        check_integer("n_references", count, 2)
        check_choice("reference", axes, ("pca", "box"))
        check_integer("n_init", n_init)
        return cls(count, axes, n_init, int(make_random(random_state).integers(2**63)))

    def announce(self, data: Dataset, ks: list[int]) -> None:
        fits = self.count * self.n_init
        announce_work(
            f"The gap statistic runs k-means {fits * len(ks):,} times on {data.n_rows:,} rows",
            fits * _ITERATIONS * sum(ks) * data.n_rows * (data.n_features + 8),
            "Use fewer references, fewer numbers of clusters, or a sample of the rows.",
            data.backend,
        )

    def cluster(self, data: Dataset, k: int) -> Partition:
        from gpucvi.cluster.kmeans import KMeans

        if k == 1:
            return Partition(data.xp.zeros(data.n_rows, np.int32), 1)
        return KMeans(k, n_init=self.n_init, random_state=self.seed).partition(data)

    def log_within(self, data: Dataset, ks: list[int]) -> dict[int, np.ndarray]:
        """Return ln W of each reference, for these numbers of clusters and those asked before."""
        known: dict[int, np.ndarray] = data.shared(("gap", self), dict)
        if missing := sorted(set(ks) - known.keys()):
            self.announce(data, missing)
            sides = data.shared(("box", self.axes), lambda: _box_sides(data, self.axes))
            logs = data.run_tasks(
                lambda number: self._measure(data, sides, number, missing), range(self.count)
            )
            known.update(zip(missing, np.array(logs).T, strict=True))
        return known

    def _measure(self, data: Dataset, sides: np.ndarray, number: int, ks: list[int]) -> list[float]:
        # k-means is blind to position, rotation and scale: only the box's proportions matter.
        rows = np.random.default_rng((self.seed, number, 1)).random((data.n_rows, len(sides)))
        rows *= sides / sides.max()
        arrays, shift = data.backend.arrays, 2 * math.log(sides.max())
        uniform = Dataset(data.backend, arrays.asarray(rows))
        return uniform.run_tasks(
            lambda k: _log(Centroids(uniform, self.cluster(uniform, k)).within) + shift, ks
        )


def _box_sides(data: Dataset, axes: str) -> np.ndarray:
    """Return the sides of the bounding box, found on the host so that backends agree."""
    X = data.backend.arrays.to_host(data.X)
    if axes == "box":
        return X.max(axis=0).astype(np.float64) - X.min(axis=0)
    (n, d), mean = X.shape, X.mean(axis=0, dtype=np.float64)
    blocks = np.array_split(X, -(-X.size // max(_VALUES, d * d)))
    if n <= d:
        directions = np.linalg.svd(X - mean, full_matrices=False)[2].T
    else:
        centred = (block - mean for block in blocks)
        directions = np.linalg.eigh(sum(block.T @ block for block in centred))[1][:, ::-1]
    turned = ((block - mean) @ directions for block in blocks)
    ends = np.concatenate([(block.min(axis=0), block.max(axis=0)) for block in turned])
    return np.ptp(ends, axis=0)


def _require_extent(data: Dataset) -> None:
    if summarise_whole(data).within == 0:
        raise UndefinedScoreError(
            "All rows are equal, so there is no box to draw references from; they are one cluster."
        )


def _log(within: float) -> float:
    return math.log(within) if within else -math.inf


def _standard_error(logs: np.ndarray) -> float:
    return float(logs.std()) * math.sqrt(1 + 1 / len(logs))


def _compute(
    batch: Batch,
    n_references: int = 10,
    reference: str = "pca",
    n_init: int = 3,
    random_state: Any = 0,
) -> list[Score]:
    return _gaps(batch, _References.read(n_references, reference, n_init, random_state))


def _gaps(batch: Batch, references: _References) -> list[Score]:
    def log_within(number: int) -> float:
        within = summarise_scorable(batch, number, one_cluster=True).within
        _require_extent(batch.data)
        return _log(within)

    own, counts = batch.each(log_within), count_clusters(batch)
    ks = counts[~np.isnan(as_numbers(own))].tolist()
    logs = references.log_within(batch.data, ks)
    batch.shared("gap errors", dict).update({k: _standard_error(logs[k]) for k in ks})
    return [
        value if isinstance(value, Exception) else float(logs[k].mean()) - value
        for value, k in zip(own, counts, strict=True)
    ]


def _rate_gaps(batch: Batch, gaps: np.ndarray) -> np.ndarray:
    """Apply the one-standard-error rule to the best gap of each k, and the next k that is there."""
    errors: dict[int, float] = batch.shared("gap errors", dict)  # left by `_gaps`
    counts, ks = count_clusters(batch), sorted(errors)
    bars = {k: np.nanmax(gaps[counts == up]) - errors[up] for k, up in pairwise(ks)}
    passes = gaps >= np.array([bars.get(k, np.nan) for k in counts])
    return rate_first_passing(counts, gaps, passes)


GAP = InternalIndex(
    "gap",
    _compute,
    better="higher",
    range="-∞ to ∞; the first k within a standard error of the next is chosen",
    cost="30 k-means fits for each number of clusters",
    misleads="Stops early, often at 1, if clusters lie evenly, and runs on if they are not round.",
    merit=_rate_gaps,
    work=CENTRES,
)
INDICES = [GAP]
