"""Entropies of a contingency table, in nats, and the indices that follow from them."""

import math
import numbers
from collections.abc import Callable

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.threads import run_ranges
from gpucvi.data.validation import check_choice
from gpucvi.indices.external.contingency import Table

AVERAGES: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "geometric": lambda a, b: math.sqrt(a * b),
    "arithmetic": lambda a, b: (a + b) / 2,
    "max": max,
}
_NEGLIGIBLE = 1e-20  # a probability, relative to that of the likeliest overlap
_BLOCK = 1 << 16


def mutual_info(table: Table) -> float:
    """Return the mutual information of a table."""
    n = float(table.n)

    def add_up(start: int, stop: int) -> float:
        rows, columns, counts = (part[start:stop] for part in table[:3])
        chance = table.row_sums[rows].astype(np.float64) * table.column_sums[columns]
        return float((counts * np.log(counts * n / chance)).sum()) / n

    return max(0.0, math.fsum(run_ranges(add_up, len(table.counts), _BLOCK)))


def normalized_mutual_info(table: Table, average_method: str = "arithmetic") -> float:
    """Return the normalized mutual information of a table."""
    check_choice("average_method", average_method, AVERAGES)
    if table.is_perfect or min(table.shape) == 1:
        return float(table.is_perfect)
    return min(1.0, mutual_info(table) / _mean_entropy(table, average_method))


def adjusted_mutual_info(table: Table, average_method: str = "arithmetic") -> float:
    """Return the adjusted mutual information of a table."""
    check_choice("average_method", average_method, AVERAGES)
    # Against one cluster, or one cluster a row, every shuffle has the same information.
    if table.is_perfect or min(table.shape) == 1 or max(table.shape) == table.n:
        return float(table.is_perfect)
    expected = _expected_mutual_info(table)
    room = _mean_entropy(table, average_method) - expected
    return min(1.0, (mutual_info(table) - expected) / room)


def homogeneity(table: Table) -> float:
    """Return the homogeneity of a table."""
    if len(table.counts) == table.shape[1]:  # each cluster lies in one class
        return 1.0
    return mutual_info(table) / _entropy(table.row_sums)


def completeness(table: Table) -> float:
    """Return the completeness of a table."""
    if len(table.counts) == table.shape[0]:  # each class lies in one cluster
        return 1.0
    return mutual_info(table) / _entropy(table.column_sums)


def v_measure(table: Table, beta: float = 1.0) -> float:
    """Return the V-measure of a table, in which completeness counts `beta` times."""
    return homogeneity_completeness_v_measure(table, beta)[2]


def homogeneity_completeness_v_measure(table: Table, beta: float) -> tuple[float, float, float]:
    """Return the two measures of a table, and their weighted harmonic mean."""
    if not isinstance(beta, numbers.Real) or not 0 <= float(beta) < math.inf:
        raise ValueError(f"beta must be a finite number of at least 0, not {beta!r}.")
    homogeneous, complete, beta = homogeneity(table), completeness(table), float(beta)
    product = homogeneous * complete
    mean = (1 + beta) * product / (beta * homogeneous + complete) if product else 0.0
    return homogeneous, complete, mean


def variation_of_information(table: Table) -> float:
    """Return the variation of information of a table."""
    # The two conditional entropies have no negative term, so nothing cancels.
    sizes = table.row_sums[table.rows] * table.column_sums[table.columns]
    return float((table.counts * np.log(sizes / table.counts**2)).sum()) / max(table.n, 1)


def _entropy(sizes: np.ndarray) -> float:
    shares = sizes / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def _mean_entropy(table: Table, average_method: str) -> float:
    return AVERAGES[average_method](_entropy(table.row_sums), _entropy(table.column_sums))


def _expected_mutual_info(table: Table) -> float:
    """Return the mean mutual information over all shuffles of one labeling.

    A cell's term depends only on its class's size and its cluster's, and n rows allow fewer than
    sqrt(2n) distinct sizes.
    """
    rows = np.unique(table.row_sums, return_counts=True)
    columns = np.unique(table.column_sums, return_counts=True)
    return math.fsum(run_ranges(_expected_terms, len(rows[0]), 16, *rows, *columns, table.n))


@kernel
def _expected_terms(
    start: int,
    stop: int,
    row_sizes: np.ndarray,
    row_repeats: np.ndarray,
    column_sizes: np.ndarray,
    column_repeats: np.ndarray,
    n: int,
) -> float:
    """Walk out from the likeliest overlap, by the ratio of successive hypergeometric terms.

    That needs no factorials, whose logarithms lose digits at millions of rows.
    """
    total = 0.0
    for i in range(start, stop):
        for j in range(len(column_sizes)):
            a, b = row_sizes[i], column_sizes[j]
            mode, scale = (a + 1) * (b + 1) // (n + 2), n / (a * b)
            mass, terms = 1.0, mode * math.log(mode * scale) if mode else 0.0
            for step in (1, -1):
                overlap, chance = mode, 1.0
                while chance > _NEGLIGIBLE:  # it drops to 0 just past the possible overlaps
                    low = min(overlap, overlap + step)
                    up, down = (a - low) * (b - low), (low + 1) * (n - a - b + low + 1)
                    chance *= up / down if step == 1 else down / up
                    overlap += step
                    mass += chance
                    if overlap > 0:
                        terms += chance * overlap * math.log(overlap * scale)
            total += row_repeats[i] * column_repeats[j] * terms / mass
    return total / n
