"""Choosing the number of clusters by consensus over resampling (Monti et al., 2003)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.notebook import Shown
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend.types import Array, BackendName
from gpucvi.cluster.kmeans import KMeans
from gpucvi.data.validation import check_integer, check_range, make_random
from gpucvi.ensemble.dendrogram import announce_comparisons
from gpucvi.ensemble.generation import Maker
from gpucvi.ensemble.groups import Groups
from gpucvi.ensemble.merger import Merger
from gpucvi.ensemble.result import Consensus

_GRID = np.arange(101) / 100
_MOST_CLUSTERS = 10  # by default


@dataclass(frozen=True)
class ResampledConsensus(Shown):
    """The consensus for each number of clusters, and how clear each is.

    Attributes
    ----------
    n_clusters : int
        The number with the lowest PAC, and the largest of equals. A number that no subsample
        reached, for lack of distinct rows, is not chosen.
    labels : array of shape (n_rows,)
        Its consensus.
    table : DataFrame
        For each number: `pac`; `area` under the CDF; and `delta_area`, the area's relative gain
        over the number before (for the first, the area itself).
    cdf : DataFrame
        The share of pairs of rows whose co-association is at most 0, 0.01, ... 1, in one column
        for each number.
    results : dict of Consensus
        By number: labels, and each row's and each cluster's agreement.
    """

    n_clusters: int
    labels: Array = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    cdf: pd.DataFrame = field(repr=False)
    results: dict[int, Consensus] = field(repr=False)


def resampled_consensus(
    X: Any,
    estimator: Any = None,
    *,
    n_clusters: Any = None,
    n_resamples: int = 50,
    row_share: float = 0.8,
    column_share: float = 1.0,
    ambiguous: tuple[float, float] = (0.1, 0.9),
    backend: BackendName = "auto",
    random_state: Any = 0,
    progress: bool | Report = False,
) -> ResampledConsensus:
    """Cluster subsamples for each number of clusters, and choose the least ambiguous consensus.

    PAC, the proportion of ambiguous clustering, is the share of pairs of rows whose co-association
    is above `ambiguous[0]` and at most `ambiguous[1]`. Every pair that a subsample holds is
    counted, in quadratic time and linear memory. All numbers see the same subsamples.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    estimator : a clusterer with `n_clusters` or `n_components`, optional
        By default `KMeans` with three starts.
    n_clusters : tuple (least, most), or list or range of values, optional
        By default from 2 to 10, and at most half of a subsample's rows.
    n_resamples : int, default=50
    row_share, column_share : float, default=0.8 and 1.0
    ambiguous : (float, float), default=(0.1, 0.9)
    backend, random_state, progress
        As for `make_members`.

    Examples
    --------
    >>> X = np.repeat([0, 10, 30], 20) + np.linspace(0, 1, 60)
    >>> found = resampled_consensus(X[:, None], n_clusters=(2, 5))
    >>> found.n_clusters, float(found.table.pac[3])
    (3, 0.0)
    """
    check_integer("n_resamples", n_resamples, 2)
    low, high = _read_interval(ambiguous)
    if estimator is None:
        estimator = KMeans(n_init=3)  # a poor start would pass for ambiguity in the data
    maker = Maker(X, estimator, row_share, column_share, backend, reporter(progress))
    if n_clusters is None:
        n_clusters = 2, max(min(_MOST_CLUSTERS, maker.n_rows // 2), 2)
    numbers = sorted(set(maker.read_numbers(n_clusters)))
    if numbers[0] == 1:
        raise ValueError("n_clusters includes 1, which is never ambiguous; start from 2.")
    seeds = make_random(random_state).integers(2**31 - 1, size=n_resamples).tolist()
    results, curves, rows, reached = {}, {}, [], []
    for k in numbers:
        members = maker.make(seeds, [k] * n_resamples)
        merger = Merger(members, "eac", k, None, "euclidean", maker.data.backend.name, 0)
        merger.to_device = maker.data.device_output
        results[k] = merger.result()
        if members.table.n_clusters.max() >= k:
            reached.append(k)
        values, shares = _distribution(merger.groups)
        below = np.concatenate([[0], np.cumsum(shares)])
        curves[k] = below[values.searchsorted(_GRID, "right")]
        pac = shares[(values > low) & (values <= high)].sum()
        rows.append((pac, 1 - (values * shares).sum()))
    if not reached:
        raise UndefinedScoreError(
            f"No subsample was split into {numbers[0]} clusters, so X may have too few distinct "
            "rows. Lower n_clusters."
        )
    table = pd.DataFrame(rows, pd.Index(numbers, name="n_clusters"), ["pac", "area"])
    table["delta_area"] = (table.area / table.area.shift() - 1).fillna(table.area)
    # Merging well-separated clusters is as repeatable as finding them, hence the largest.
    best = results[int(table.pac.loc[reached[::-1]].round(12).idxmin())]
    cdf = pd.DataFrame(curves, pd.Index(_GRID, name="coassociation"))
    return ResampledConsensus(best.n_clusters, best.labels, table, cdf, results)


def _distribution(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Return the co-associations in ascending order, and the share of pairs of rows with each."""
    backend, votes = groups.backend, groups.votes
    announce_comparisons(backend, votes)
    pairs = backend.overlaps.count_pairs(votes.profiles, votes.sizes)[1:]
    if not pairs.any():
        raise UndefinedScoreError("No subsample holds two rows. Raise row_share.")
    held, joined = pairs.nonzero()
    values = joined / (held + 1)
    order = values.argsort(kind="stable")
    return values[order], pairs[held, joined][order] / pairs.sum()


def _read_interval(ambiguous: Any) -> tuple[float, float]:
    if np.shape(ambiguous) == (2,):
        for end in ambiguous:
            check_range("Each end of ambiguous", end, 1)
        if ambiguous[0] < ambiguous[1]:
            return ambiguous[0], ambiguous[1]
    raise ValueError(f"ambiguous must be two ascending numbers, as (0.1, 0.9), not {ambiguous!r}.")
