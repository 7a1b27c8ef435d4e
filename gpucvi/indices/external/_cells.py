"""Kernels over the cells of a contingency table."""

import heapq

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item


def list_cells(dense: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields of the `Table` of a dense matrix of counts."""
    n_cells = np.count_nonzero(dense)
    row_sums, column_sums = np.empty(len(dense), np.int64), np.zeros(dense.shape[1], np.int64)
    rows, columns = np.empty((2, n_cells + 1), np.int32)
    counts = np.empty(n_cells + 1, np.int64)
    _list_cells(dense, rows, columns, counts, row_sums, column_sums)
    sums = row_sums[row_sums > 0], column_sums[column_sums > 0]
    return rows[:-1], columns[:-1], counts[:-1], *sums


@kernel
def _list_cells(
    dense: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    """Write every cell over the last empty one, which needs one spare place but no branch."""
    height, width = dense.shape
    for i in range(height):
        total = 0
        for j in range(width):
            total += dense[i, j]
            column_sums[j] += dense[i, j]
        row_sums[i] = total
    places, n_rows, n_columns = np.empty(width, np.int32), 0, 0
    for j in range(width):
        places[j] = n_columns
        n_columns += column_sums[j] > 0
    end = np.uint64(0)
    for i in range(height):
        if row_sums[i]:
            start = end
            for j in range(width):
                count = dense[i, j]
                columns[end], counts[end] = places[j], count
                end += np.uint64(count > 0)
            for cell in range(start, end):
                rows[cell] = n_rows
            n_rows += 1


@kernel
def match_rows(
    order: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    row_sizes: np.ndarray,
    column_sizes: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill `shares`, zero at first, with each row's part in a matching of the largest total.

    Row i has the cells from `starts[i]` to `starts[i + 1]`. A cell's share is its count over the
    larger of its two sizes, and a row may stay unmatched.

    Rows join in `order`, each by a shortest augmenting path (Jonker and Volgenant, 1987).
    Columns have prices, at which every matched row holds the cell that profits it most. Only cells
    that could beat the best path so far are followed, so similar labelings take a single pass.
    """
    width = len(column_sizes)
    prices, lengths, offers = np.zeros(width), np.empty(width), np.empty(width)
    owners, bidders, seen = np.full(width, -1), np.empty(width, np.int64), np.full(width, -1)
    matches, passed = np.full(len(shares), -1), np.empty(width, np.int64)
    for new in order:
        # The best path ends at a free column, or with a row that gives its column up (-1).
        best, last_row, last_column = 0.0, new, -1
        row, reached, base, n_passed = new, -np.inf, 0.0, 0
        queue = [(0.0, 0)]
        queue.pop()
        while True:
            size = item(row_sizes, row)
            for cell in range(item(starts, row), item(starts, row + 1)):
                if item(counts, cell) <= (base - best) * size:  # too little, even at no price
                    continue
                column = int(np.int64(item(columns, cell)))
                share = item(counts, cell) / max(size, item(column_sizes, column))
                # Rounding must not reopen a column that has been passed.
                length = max(base + prices[column] - share, reached)
                if length < best and (seen[column] != new or length < lengths[column]):
                    seen[column], lengths[column] = new, length
                    bidders[column], offers[column] = row, share
                    if owners[column] < 0:
                        best, last_row, last_column = length, row, column
                    else:
                        heapq.heappush(queue, (length, column))
            while queue and queue[0][0] > lengths[queue[0][1]]:  # since found by a shorter way
                heapq.heappop(queue)
            if not queue or queue[0][0] >= best:
                break
            reached, column = heapq.heappop(queue)
            passed[n_passed], row = column, owners[column]
            n_passed += 1
            base = reached + shares[row] - prices[column]
            if base < best:
                best, last_row, last_column = base, row, -1

        for column in passed[:n_passed]:
            prices[column] += max(best - lengths[column], 0.0)
        row, column = last_row, last_column
        while True:
            left = matches[row]
            matches[row], shares[row] = column, offers[column] if column >= 0 else 0.0
            if column >= 0:
                owners[column] = row
            if row == new:
                break
            row, column = bidders[left], left
