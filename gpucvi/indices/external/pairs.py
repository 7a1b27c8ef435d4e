"""Indices that count the pairs of rows which two labelings put together."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpucvi.backend.types import BackendName
from gpucvi.indices.external.contingency import Table, read_table


class Pairs(NamedTuple):
    """Ordered pairs of distinct rows, by the labelings that join them; integers or arrays."""

    neither: Any
    second_only: Any
    first_only: Any
    both: Any


def pairs_from_squares(n: int, cells: Any, rows: Any, columns: Any) -> Pairs:
    """Count pairs from the sums of squares of a table's cells, row sums and column sums."""
    return Pairs(n * n - rows - columns + cells, columns - cells, rows - cells, cells - n)


def count_pairs(table: Table) -> Pairs:
    """Count a table's pairs as Python integers, whose products cannot overflow."""
    parts = table.counts, table.row_sums, table.column_sums
    return pairs_from_squares(table.n, *(int(part @ part) for part in parts))


def adjust_rand(pairs: Pairs) -> Any:
    """Return the adjusted Rand index of integers, or of float arrays."""
    neither, second_only, first_only, both = pairs
    excess = 2 * (both * neither - first_only * second_only)
    room = (both + first_only) * (first_only + neither)
    room = room + (both + second_only) * (second_only + neither)
    trivial = room == 0  # only for equal partitions, which score 1
    return (excess + trivial) / (room + trivial)


def rand(table: Table) -> float:
    """Return the Rand index of a table."""
    pairs = count_pairs(table)
    return 1.0 if table.is_perfect else (pairs.both + pairs.neither) / sum(pairs)


def adjusted_rand(table: Table) -> float:
    """Return the adjusted Rand index of a table."""
    return adjust_rand(count_pairs(table))


def fowlkes_mallows(table: Table) -> float:
    """Return the Fowlkes-Mallows index of a table."""
    _, second_only, first_only, both = count_pairs(table)
    return math.sqrt(both**2 / ((both + first_only) * (both + second_only))) if both else 0.0


def pair_confusion_matrix(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> np.ndarray:
    """Count ordered pairs of distinct rows by whether each labeling joins them.

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    ndarray of shape (2, 2)
        Entry [i, j] counts the pairs that the reference joins (i = 1) or parts (i = 0) and the
        clusters join (j = 1) or part (j = 0). It is int64, on the host.

    Examples
    --------
    >>> pair_confusion_matrix([0, 0, 1, 2], [0, 0, 1, 1]).tolist()
    [[8, 2], [0, 2]]
    """
    pairs = count_pairs(read_table(labels_true, labels_pred, backend))
    return np.array(pairs, np.int64).reshape(2, 2)


def rand_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the share of pairs of rows that both labelings join, or both part (Rand, 1971).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1; higher is better. It nears 1 for any two labelings with many clusters, which
        `adjusted_rand_score` corrects.

    Examples
    --------
    >>> rand_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    return rand(read_table(labels_true, labels_pred, backend))


def adjusted_rand_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the Rand index adjusted for chance (Hubert and Arabie, 1985).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        The reference classes and the clusters. -1 is a label like any other.
    backend : {"auto", "cpu", "cuda"}, default="auto"
        Where to count.

    Returns
    -------
    float
        From -0.5 to 1; higher is better. Equal partitions score 1, and random ones about 0.

    Notes
    -----
    (RI - E) / (1 - E), where E is the mean Rand index over all shuffles of one labeling. It is
    worked out in exact integers and rounded once.

    Examples
    --------
    >>> adjusted_rand_score([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    return adjusted_rand(read_table(labels_true, labels_pred, backend))


def fowlkes_mallows_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the geometric mean of pairwise precision and recall (Fowlkes and Mallows, 1983).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1; higher is better. It is 0 when no pair of rows is joined by both labelings.

    Examples
    --------
    >>> fowlkes_mallows_score([0, 0, 1, 1], [1, 1, 0, 0])
    1.0
    """
    return fowlkes_mallows(read_table(labels_true, labels_pred, backend))
