"""Co-association between all pairs of sets of rows, a tile at a time. Results are on the host.

A tile's sets are the columns of a dense table with one line for each cluster, so one set's sums
with all of them come from adding up a few lines. A line is WIDTH 64-bit words, into which as many
sums are packed as cannot overflow: 128 when they fit a byte.
"""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, aligned, bits, convert, item, load, lowest_bit, splat, store
from gpucvi._runtime.threads import run_ranges, thread_count
from gpucvi.backend.profiles import RANK_BLOCK, Profiles


def strongest(profiles: Profiles, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each set's k most similar others, best first: (sets, k) int32 and float64.

    A similarity of 0 is not listed: lists end in -1 and 0. Ties go to the first set at or after the
    start of the set's own RANK_BLOCK, wrapping round, so that no set is everyone's neighbour.
    """
    n, dtype = len(profiles.held), _narrowest(profiles)
    neighbors, similarities = np.full((n, k), -1, np.int32), np.zeros((n, k))

    def search(start: int, stop: int) -> None:
        _search(start, stop, profiles, *_make_table(profiles, dtype), neighbors, similarities)

    run_ranges(search, n, RANK_BLOCK * -(-n // (RANK_BLOCK * 8 * thread_count())))
    return neighbors, similarities


def count_pairs(profiles: Profiles, sizes: np.ndarray) -> np.ndarray:
    """Count the pairs of rows by [held, joined] in a square int64 table.

    Each profile is that of one row, and stands for `sizes` (int64) like rows.
    """
    n, dtype, side = len(sizes), _narrowest(profiles), profiles.largest_sum() + 1

    def count(start: int, stop: int) -> np.ndarray:
        pairs = np.zeros((side, side), np.int64)
        _count(start, stop, profiles, *_make_table(profiles, dtype), sizes, pairs)
        return pairs

    step = RANK_BLOCK * -(-n // (RANK_BLOCK * 4 * thread_count()))
    return np.sum(run_ranges(count, n, step), axis=0)


def _narrowest(profiles: Profiles) -> Any:
    largest = profiles.largest_sum()
    return next(t for t in (np.int8, np.int16, np.int32, np.int64) if largest <= np.iinfo(t).max)


def _make_table(profiles: Profiles, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return one table as words and as sums: lines for clusters, members and the two results."""
    words = aligned((len(profiles.weights) + profiles.held.shape[1] + 2, WIDTH), np.int64)
    words[:] = 0
    return words, words.view(dtype)


@inline
def _fill(profiles: Profiles, table: np.ndarray, first: int, last: int, on: int) -> None:
    """Write the sets from `first` to `last` into the table, or with `on` = 0 wipe them."""
    for own in range(first, last):
        for entry in range(profiles.offsets[own], profiles.offsets[own + 1]):
            cluster = profiles.clusters[entry]
            count = profiles.counts[entry] if len(profiles.counts) else 1
            table[cluster, own - first] = on * count * profiles.weights[cluster]
        for member in range(profiles.held.shape[1]):
            value = on * profiles.scale * profiles.held[own, member]
            table[len(profiles.weights) + member, own - first] = value


@inline
def _add_lines(
    offsets: np.ndarray,
    clusters: np.ndarray,
    counts: np.ndarray,
    held: np.ndarray,
    words: np.ndarray,
    other: int,
) -> None:
    """Put the tile's joined and held sums with `other` in the table's last two lines."""
    joined = both = splat(np.int64(0))
    n_members, result, most = held.shape[1], len(words) - 2, 0
    for member in range(n_members):
        rows = item(held, other * n_members + member)
        both += load(words, (result - n_members + member) * WIDTH) * rows
        most |= rows
    if most > 1:  # otherwise every count is 1, and need not be read
        for entry in range(item(offsets, other), item(offsets, other + 1)):
            joined += load(words, item(clusters, entry) * WIDTH) * item(counts, entry)
    else:
        for entry in range(item(offsets, other), item(offsets, other + 1)):
            joined += load(words, item(clusters, entry) * WIDTH)
    store(words, result * WIDTH, joined)
    store(words, (result + 1) * WIDTH, both)


@kernel
def _search(
    start: int,
    stop: int,
    profiles: Profiles,
    words: np.ndarray,
    table: np.ndarray,
    neighbors: np.ndarray,
    similarities: np.ndarray,
) -> None:
    offsets, clusters, counts, held = profiles[:4]
    (n, k), width = neighbors.shape, table.shape[1]
    result, found, weakest = (len(table) - 2) * width, np.empty(WIDTH), np.empty(width)
    for first in range(start, stop, width):
        last = min(first + width, stop)
        _fill(profiles, table, first, last, 1)
        weakest[:] = 0
        for step in range(first - first % RANK_BLOCK, first - first % RANK_BLOCK + n):
            other = step if step < n else step - n
            _add_lines(offsets, clusters, counts, held, words, other)
            for lane in range(0, width, WIDTH):
                joined = convert(load(table, result + lane), np.float64)
                shares = joined / convert(load(table, result + width + lane), np.float64)
                better = bits(shares > load(weakest, lane))  # false for 0 / 0
                if better:
                    store(found, 0, shares)
                while better:
                    bit = lowest_bit(better)
                    better &= better - 1
                    own, place, share = first + lane + bit, k - 1, item(found, bit)
                    if own == other:
                        continue
                    while place and item(similarities, own * k + place - 1) < share:
                        at = np.uint64(own), np.uint64(place)
                        similarities[at] = item(similarities, own * k + place - 1)
                        neighbors[at] = item(neighbors, own * k + place - 1)
                        place -= 1
                    similarities[own, place], neighbors[own, place] = share, other
                    weakest[lane + bit] = similarities[own, k - 1]
        _fill(profiles, table, first, last, 0)


@kernel
def _count(
    start: int,
    stop: int,
    profiles: Profiles,
    words: np.ndarray,
    table: np.ndarray,
    sizes: np.ndarray,
    pairs: np.ndarray,
) -> None:
    offsets, clusters, counts, held = profiles[:4]
    width = table.shape[1]
    result = (len(table) - 2) * width
    for first in range(start, stop, width):
        last = min(first + width, stop)
        _fill(profiles, table, first, last, 1)
        for other in range(first, len(sizes)):
            _add_lines(offsets, clusters, counts, held, words, other)
            size = sizes[other]
            for lane in range(min(last, other) - first):
                both, joined = item(table, result + width + lane), item(table, result + lane)
                pairs[np.uint64(both), np.uint64(joined)] += size * item(sizes, first + lane)
            if other < last:
                pairs[table[-1, other - first], table[-2, other - first]] += size * (size - 1) // 2
        _fill(profiles, table, first, last, 0)
