"""Numbering labels, and counting how two labelings overlap."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi._runtime.threads import run_ranges, thread_count
from gpucvi.backend.types import Array

_CHUNK = 512  # rows whose cells are worked out together, by vector instructions
_COPIES = 4  # of a small table, so that a run of equal labels does not wait on one counter
_SMALL_TABLE = 1 << 12
_THREAD_ROWS = 1 << 17
_NEAR_PARTITIONS = 32  # among which a repeated cluster is counted once


def renumber(labels: Array, clip: bool = False) -> tuple[Array, int]:
    """Number integer labels from 0 by first row, keeping -1; return them (int32) and their count.

    The labels are of any integer type whose values fit int64. With `clip`, all that are negative
    become -1.
    """
    labels = _as_input(labels)
    codes = np.empty(len(labels), np.int32)
    count = _number_small(labels, codes, np.zeros(min(len(labels), 1 << 18) + 1024, np.int32))
    if count < 0 and clip:
        return renumber(np.maximum(labels, -1))
    if count < 0:
        bits = (2 * len(labels)).bit_length()
        wide = _as_input(labels.astype(np.int64, copy=False))
        count = _number_hashed(wide, codes, np.zeros(1 << bits, np.int32), 64 - bits)
    return codes, count


def count_cells(
    first: Array, second: Array, corner: tuple[int, int], shape: tuple[int, int]
) -> Array | None:
    """Count the rows with each pair of integer labels, in a table of fewer than 2**31 cells.

    Cell [0, 0] is for the labels in `corner`. Return None if a row falls outside the table.
    The table's type is any integer that holds the counts.
    """
    first, second = _as_input(first), _as_input(second)
    size = shape[0] * shape[1]
    copies = _COPIES if size <= _SMALL_TABLE else 1
    step = max(-(-len(first) // thread_count()), _THREAD_ROWS, 2 * size)

    def count(start: int, stop: int) -> Array:
        table = np.zeros((copies, size), np.uint32 if len(first) < 2**32 else np.int64)
        inside = _count_cells(first[start:stop], second[start:stop], *corner, *shape, table)
        return table if inside else None

    tables = run_ranges(count, len(first), step) or [count(0, 0)]
    if any(table is None for table in tables):
        return None
    total, *others = (copy for table in tables for copy in table)
    for copy in others:
        total += copy
    return total.reshape(shape)


def overlap_squares(labels: Array, n_labels: np.ndarray, weights: Array, n_first: int) -> Array:
    """Sum the squared cells of the table of each pair of partitions.

    `labels` is (partitions, points) int32, with partition i in range(n_labels[i]); `n_labels` is
    on the host. A point counts as `weights` (int32) rows. The result is (n_first, partitions)
    int64, of which only the entries [i, j] with j >= i are defined.
    """
    offsets = np.concatenate([[0], np.cumsum(n_labels)])
    clusters = np.empty(labels.shape[::-1], np.uint32)
    np.add(labels.T, offsets[:-1].astype(np.int32), out=clusters.view(np.int32))
    sizes = np.concatenate(
        [np.bincount(row, minlength=count) for row, count in zip(labels, n_labels, strict=True)]
    )
    squares = np.zeros((n_first, len(labels)), np.int64)
    step = min(_NEAR_PARTITIONS, -(-n_first // thread_count()))
    run_ranges(_overlap_squares, n_first, step, labels, clusters, offsets, sizes, weights, squares)
    return squares


def _as_input(labels: Array) -> Array:
    """Return a read-only int32 or int64 array, so that each kernel has at most two forms."""
    dtype = np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64
    view = np.ascontiguousarray(labels, dtype).view()
    view.flags.writeable = False
    return view


@kernel
def _number_small(labels: Array, codes: Array, seen: Array) -> int:
    """Keep each label's code + 2 at `seen[label + 1]`; give up, with -1, if one does not fit."""
    count = 0
    seen[0] = 1
    for row in range(len(labels)):
        slot = np.uint64(labels[row] + 1)
        if slot >= np.uint64(len(seen)):
            return -1
        if seen[slot] == 0:
            seen[slot] = count + 2
            count += 1
        codes[row] = seen[slot] - 2
    return count


@kernel
def _number_hashed(labels: Array, codes: Array, slots: Array, shift: int) -> int:
    """Keep each label's first row + 1 in a hash table that is at most half full."""
    count = 0
    for row in range(len(labels)):
        label = labels[row]
        if label == -1:
            codes[row] = -1
            continue
        mixed = np.uint64(label) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(mixed >> np.uint64(shift))
        while item(slots, slot) and item(labels, item(slots, slot) - 1) != label:
            slot = (slot + 1) & (len(slots) - 1)
        if item(slots, slot):
            codes[row] = item(codes, item(slots, slot) - 1)
        else:
            slots[slot], codes[row] = row + 1, count
            count += 1
    return count


@kernel
def _count_cells(
    first: Array, second: Array, top: int, left: int, height: int, width: int, table: Array
) -> bool:
    cells = np.empty(_CHUNK, np.uint32)
    last_copy = len(table) - 1
    for start in range(0, len(first), _CHUNK):
        length, outside = min(_CHUNK, len(first) - start), False
        for i in range(length):
            row = np.uint64(item(first, start + i) - top)
            column = np.uint64(item(second, start + i) - left)
            outside |= bool((row >= np.uint64(height)) | (column >= np.uint64(width)))
            cells[i] = row * np.uint64(width) + column
        if outside:
            return False
        for i in range(length):
            table[np.uint64(i & last_copy), cells[i]] += 1
    return True


@kernel
def _overlap_squares(
    start: int,
    stop: int,
    labels: Array,
    clusters: Array,
    offsets: Array,
    sizes: Array,
    weights: Array,
    squares: Array,
) -> None:
    """Take one cluster at a time, and count its rows in the clusters of all later partitions.

    A point adds to one counter a partition, so no addition waits on the one before it.
    """
    n_partitions, n_points = labels.shape
    counts = np.zeros(len(sizes), np.uint32)
    done = np.zeros(len(sizes), np.uint32)
    members = np.empty(n_points, np.uint32)
    ends = np.empty(len(sizes), np.int64)
    sums = np.empty(n_partitions, np.int64)
    for i in range(start, stop):
        filled = 0
        for cluster in range(offsets[i], offsets[i + 1]):
            ends[cluster] = filled
            filled += sizes[cluster]
        for point in range(n_points):
            cluster = offsets[i] + labels[i, point]
            members[ends[cluster]] = point
            ends[cluster] += 1
        for cluster in range(offsets[i], offsets[i + 1]):
            if done[cluster] or sizes[cluster] == 0:
                continue
            own = members[ends[cluster] - sizes[cluster] : ends[cluster]]
            for point in own:
                weight, later = weights[point], clusters[point, i:]
                for j in range(len(later)):
                    counts[later[j]] += weight
            size = np.int64(counts[cluster])
            for j in range(i, n_partitions):
                total = np.int64(0)
                if len(own) < offsets[j + 1] - offsets[j]:  # visit only the counters in use
                    for point in own:
                        total += np.int64(counts[clusters[point, j]]) ** 2
                        counts[clusters[point, j]] = 0
                else:
                    for other in range(np.uint64(offsets[j]), np.uint64(offsets[j + 1])):
                        total += np.int64(counts[other]) ** 2
                        counts[other] = 0
                sums[j] = total
            # The cuts of one hierarchy share most of their clusters.
            for twin in range(i, stop):
                other = clusters[own[0], twin]
                if sums[twin] == size * size and sizes[other] == len(own):
                    done[other] = 1
                    for j in range(twin, n_partitions):
                        squares[twin, j] += sums[j]
