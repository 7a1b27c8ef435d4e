"""Choosing rows that cover every cluster, and tying the other rows to them."""

from collections.abc import Callable, Sequence

import numpy as np

from gpucvi.data.dataset import Dataset
from gpucvi.data.sampling import nearest_rows

_QUOTA = 3, 50  # the range of the number of rows that each cluster is sure to get
_ADDED = 3  # the quotas together may be so many times the size of the sample
_MOST_HOPS = 12


def cover_clusters(
    levels: Sequence[np.ndarray], size: int, seed: int, first: np.ndarray | None = None
) -> np.ndarray:
    """Return `first`, or else `size` random rows, with more of each cluster that has too few.

    `levels` are label arrays of the same rows. The result is ascending.
    """
    n_rows, random = len(levels[0]), np.random.default_rng(seed)
    if n_rows <= size:
        return np.arange(n_rows)
    chosen = np.zeros(n_rows, bool)
    chosen[random.choice(n_rows, size, replace=False) if first is None else first] = True
    for labels in levels:
        groups = labels + 1  # noise is one more group
        sizes = np.bincount(groups)
        quota = np.clip(_ADDED * size // len(sizes), *_QUOTA)
        lacking = np.minimum(quota, sizes) - np.bincount(groups[chosen], minlength=len(sizes))
        if (lacking > 0).any():
            spare = random.permutation(np.flatnonzero((lacking > 0)[groups] & ~chosen))
            order, starts = group_rows(groups[spare], len(sizes))
            spare = spare[order]
            ranks = np.arange(len(spare)) - starts[groups[spare]]
            chosen[spare[ranks < lacking[groups[spare]]]] = True
    return np.flatnonzero(chosen)


def group_rows(labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows sorted by cluster, and the `n_clusters + 1` bounds of the clusters there."""
    order = labels.argsort(kind="stable")
    return order, labels[order].searchsorted(np.arange(n_clusters + 1))


def split_rows(labels: np.ndarray, n_clusters: int) -> list[np.ndarray]:
    """Return the rows of each cluster. Those labelled -1 are in none."""
    order, bounds = group_rows(labels, n_clusters)
    return np.split(order, bounds)[1:-1]


def find_anchors(
    take: Callable[[np.ndarray], Dataset],
    rows: np.ndarray,
    labels: np.ndarray,
    links: np.ndarray | None,
) -> np.ndarray:
    """Return, for every row, the position in `rows` of one that lies near it.

    `take` gives the dataset of some rows.
    `links`, of shape (n_rows, any), lists rows that are near each row. They are followed within
    each cluster, which is much faster than the search that the remaining rows need.
    """
    anchors = np.full(len(labels), -1, np.int32)
    anchors[rows] = np.arange(len(rows))
    left = np.flatnonzero(anchors < 0)
    for _ in range(_MOST_HOPS):
        if links is None or not len(left):
            break
        n_left, known = len(left), anchors.copy()
        for column in links.T:
            others = column[left]
            found = (known[others] >= 0) & (labels[others] == labels[left])
            anchors[left[found]], left = known[others[found]], left[~found]
        if len(left) == n_left:
            break
    if len(left):
        sampled = take(rows)
        for part in np.array_split(left, -(-len(left) // 100_000)):
            anchors[part] = sampled.backend.arrays.to_host(nearest_rows(sampled, take(part))[0])
    return anchors
