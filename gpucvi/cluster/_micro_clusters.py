"""Grouping rows into many small clusters by bisecting k-means, on the host."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, fma, item, load, splat, total

_ROUNDS = 3  # of 2-means in each split


def micro_clusters(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's group, numbered by first row, and the groups' means and sizes.

    The group with the largest sum of squares is split until there are `most`, so outliers and
    small, distant clusters get groups of their own. Equal rows stay together.
    """
    n, d = rows.shape
    order, means = np.arange(n), np.zeros((most + 2, d))
    starts, sizes = np.zeros(most, np.int64), np.zeros(most, np.int64)
    means[0], sizes[0] = rows.mean(axis=0), n
    groups = np.empty(n, np.int32)
    count = _bisect(rows, order, starts, sizes, means, np.zeros(most), groups)
    by_first_row = np.argsort(order[starts[:count]])
    numbers = np.argsort(by_first_row).astype(np.int32)
    return numbers[groups], means[by_first_row], sizes[by_first_row].astype(np.float64)


@kernel
def squared_distance(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    """Measure row i of one float64 matrix against row j of another."""
    d = left.shape[1]
    sums = splat(0.0)
    for column in range(0, d - WIDTH + 1, WIDTH):
        gaps = load(left, i * d + column) - load(right, j * d + column)
        sums = fma(gaps, gaps, sums)
    square = total(sums)
    for column in range(d - d % WIDTH, d):
        gap = item(left, i * d + column) - item(right, j * d + column)
        square += gap * gap
    return square


@kernel
def _bisect(
    rows: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    scatters: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Split groups, each an ascending run of `order`, and return how many there are.

    The last two rows of `means` hold the centres of the split under way.
    """
    most, d = len(sizes), rows.shape[1]
    sides, spare = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    squares = np.empty(len(rows))  # from each row to the mean of its group
    for row in range(len(rows)):
        groups[row], squares[row] = 0, squared_distance(rows, row, means, np.int64(0))
    count, scatters[0] = 1, 1.0
    while count < most:
        group, largest = 0, 0.0
        for other in range(count):
            if item(scatters, other) > largest:
                group, largest = other, item(scatters, other)
        if largest == 0:
            break
        start, stop = starts[group], starts[group] + sizes[group]
        farthest = order[start]
        for at in range(start, stop):
            if squares[order[at]] > squares[farthest]:
                farthest = order[at]
        for column in range(d):  # the first cut passes through the mean
            means[most, column] = 2 * means[group, column] - rows[farthest, column]
            means[most + 1, column] = rows[farthest, column]

        moved = 0
        for _ in range(_ROUNDS):
            moved = 0
            for at in range(start, stop):
                near = squared_distance(rows, order[at], means, most)
                sides[at] = squared_distance(rows, order[at], means, most + 1) < near
                moved += sides[at]
            if moved == 0 or moved == stop - start:
                break
            for column in range(d):
                means[most, column] = means[most + 1, column] = 0.0
            for at in range(start, stop):
                row, side = order[at], most + sides[at]
                for column in range(d):
                    means[side, column] += rows[row, column]
            for column in range(d):
                means[most, column] /= stop - start - moved
                means[most + 1, column] /= moved
        scatters[group] = 0.0
        if moved == 0 or moved == stop - start:  # the rows are equal
            continue

        for column in range(d):
            means[group, column], means[count, column] = (
                means[most, column],
                means[most + 1, column],
            )
        starts[count], sizes[group] = stop - moved, 0
        for at in range(start, stop):
            row, own = order[at], count if sides[at] else group
            groups[row], squares[row] = own, squared_distance(rows, row, means, own)
            scatters[own] += squares[row]
            spare[starts[own] + sizes[own]] = row
            sizes[own] += 1
        for at in range(start, stop):
            order[at] = spare[at]
        count += 1
    return count
