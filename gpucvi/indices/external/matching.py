"""Indices that match clusters with reference classes."""

import numpy as np
from numpy.typing import ArrayLike

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import BackendName
from gpucvi.indices.external._cells import match_rows
from gpucvi.indices.external.contingency import Table, read_table


def purity(table: Table) -> float:
    """Return the purity of a table."""
    _require_rows(table, "Purity")
    largest = np.zeros(table.shape[1], np.int64)
    np.maximum.at(largest, table.columns, table.counts)
    return int(largest.sum()) / table.n


def pair_sets(table: Table) -> float:
    """Return the pair sets index of a table."""
    _require_rows(table, "The pair sets index")
    if table.is_perfect:
        return 1.0
    largest = (np.sort(sums)[-min(table.shape) :] for sums in (table.row_sums, table.column_sums))
    expected = int(np.minimum(*largest).sum()) / table.n
    matched = _best_match(table, table.column_sums)
    return max(0.0, (matched - expected) / (max(table.shape) - expected))


def normalized_clustering_accuracy(table: Table) -> float:
    """Return the normalized clustering accuracy of a table."""
    n_classes = table.shape[0]
    if n_classes < 2:
        raise UndefinedScoreError(
            f"Normalized clustering accuracy needs 2 reference classes or more, not {n_classes}. "
            "Use adjusted_rand_score, which has no such need."
        )
    return (_best_match(table, np.zeros_like(table.column_sums)) - 1) / (n_classes - 1)


def _require_rows(table: Table, index: str) -> None:
    if table.n == 0:
        raise UndefinedScoreError(f"{index} is undefined for empty labels; give one label a row.")


def _best_match(table: Table, column_sizes: np.ndarray) -> float:
    """Return the largest total of shares, taking at most one cell a row and one a column.

    A cell's share is its count over its row's sum, or over its column's size if that is larger.
    """
    starts = table.rows.searchsorted(np.arange(table.shape[0] + 1, dtype=np.int32))
    shares = np.zeros(table.shape[0])
    # Small classes have the large shares: coming later, they would displace the others.
    order = table.row_sums.argsort(kind="stable")
    match_rows(order, starts, table.columns, table.counts, table.row_sums, column_sizes, shares)
    return float(shares.sum())


def purity_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the share of rows in their cluster's commonest class (Zhao and Karypis, 2001).

    The DCE-IVI paper calls this clustering accuracy (CA).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        Above 0, up to 1; higher is better. Splitting a cluster never lowers it, so compare only
        partitions with the same number of clusters.

    Examples
    --------
    >>> purity_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.75
    """
    return purity(read_table(labels_true, labels_pred, backend))


def pair_sets_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the pair sets index, in which all clusters weigh alike (Rezaei and Fränti, 2016).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1; higher is better. Equal partitions score 1, even with a single cluster.

    Notes
    -----
    Classes and clusters are matched one to one for the largest total S of overlap / larger size.
    The index is max(0, (S - E) / (K - E)). K is the larger number of labels, and E sums the smaller
    share of rows when both sides are paired off by size.

    Examples
    --------
    >>> pair_sets_score([0, 0, 1, 1], [1, 1, 0, 0])
    1.0
    """
    return pair_sets(read_table(labels_true, labels_pred, backend))


def normalized_clustering_accuracy_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the mean recall of the reference classes, rescaled for chance (Gagolewski, 2025).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        At most 1; higher is better. It is negative only with more clusters than classes.

    Raises
    ------
    UndefinedScoreError
        If the reference has fewer than two classes.

    Notes
    -----
    The r classes are matched one to one with clusters for the largest total S of overlap / class
    size, and the index is (S - 1) / (r - 1). It is not symmetric.

    Examples
    --------
    >>> normalized_clustering_accuracy_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    return normalized_clustering_accuracy(read_table(labels_true, labels_pred, backend))
