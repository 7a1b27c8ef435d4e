"""Searches among rows that are rounded to int16. All arithmetic on them is exact.

A *cost* is the squared distance of two codes.
"""

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    WIDTH,
    add_products,
    aligned,
    bits,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    room,
    shift,
    splat,
    store,
    total,
)
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.code_types import LONGEST, NO_MATCH, ROW_BITS, WIDEST_ENTRY, Codes, Ragged
from gpucvi.backend.cpu._products import _multiply
from gpucvi.backend.tile_sources import padded
from gpucvi.backend.types import Array

_TASK = 1 << 19  # values that are worth a thread
_HEIGHT = 384  # queries in a tile
_SPAN = 1024  # and the most points
_CACHED = 1 << 15  # pairs of int16 that are transposed at a time
_FAR = 2**31 - 1


def encode(X: Array, origin: Array, scale: float) -> tuple[Codes, Array]:
    """Round (X - origin) * scale, and mark the rows that had to be shortened.

    Entries are computed in float64 and clipped to ±WIDEST_ENTRY. A rounded row that is longer than
    LONGEST is multiplied by LONGEST / its length, and cut towards zero.
    """
    n, d = X.shape
    codes = Codes(np.zeros((n, d + d % 2), np.int16), np.empty(n, np.int32))
    shortened = np.empty(n, bool)
    run_ranges(_encode, n, -(-_TASK // d), X, origin, scale, *codes, shortened)
    return codes, shortened


def near_centres(codes: Codes, centres: Codes, reach: float) -> tuple[Array, Array, Array]:
    """Return each row's nearest centre, the number of its other near centres, and all of those.

    The nearest is the first of equals. Another is near if it costs less than `reach` times as much,
    rounded down. They are listed by row and then by number. All three arrays are int32.
    """
    n, count = len(codes.norms), len(centres.norms)
    homes, counts = np.empty(n, np.int32), np.empty(n, np.int32)
    repeated = np.minimum(np.arange(padded(count)), count - 1)
    points, norms = centres.values[repeated].view(np.int32), centres.norms[repeated]
    queries = codes.values.view(np.int32)

    def choose(start: int, stop: int) -> Array:
        products, own = aligned((stop - start, len(points)), np.int32), slice(start, stop)
        _multiply(queries[own], points, _panels(points), products)
        found = _choose(products, codes.norms[own], norms, count, reach, homes[own], counts[own])
        return products.reshape(-1)[:found].copy()

    return homes, counts, np.concatenate(run_ranges(choose, n, _HEIGHT))


def search_lists(codes: Codes, queries: Array, askers: Ragged, lists: Ragged, keys: Array) -> None:
    """Merge the rows of each list into the best matches of the queries that ask for it.

    `queries` are int32 rows, and `askers` holds indices into them, each at most once for a list.
    Each row of `keys` ascends, and holds cost << ROW_BITS | row, or NO_MATCH. A list's rows ascend,
    and equal codes share a list.
    """
    k, values = keys.shape[1], codes.values.view(np.int32)
    held = np.full((len(keys), padded(k)), NO_MATCH)
    held[:, :k] = keys
    _search(values, codes.norms, queries, *askers, *lists, _panels(values), k, held)
    keys[:] = held[:, :k]


def pair_keys(codes: Codes, queries: Array, candidates: Array) -> Array:
    """Return cost << ROW_BITS | row for each int32 `candidates[i, :]` of the row `queries[i]`.

    A candidate that repeats the one before it gets NO_MATCH.
    """
    keys = np.empty(candidates.shape, np.int64)
    _pair_keys(codes.values, codes.norms, queries, candidates, keys)
    return keys


def _panels(points: Array) -> Array:
    d = points.shape[1]
    return aligned((2 * max(_CACHED // (2 * WIDTH * d), 1), d, WIDTH), np.int32)


@kernel
def _encode(
    start: int,
    stop: int,
    X: Array,
    origin: Array,
    scale: float,
    values: Array,
    norms: Array,
    shortened: Array,
) -> None:
    d = X.shape[1]
    whole = np.empty(d, np.int32)
    for row in range(start, stop):
        norm = 0
        for c in range(d):
            x = (np.float64(X[row, c]) - origin[c]) * scale
            whole[c] = np.int32(np.rint(min(max(x, -WIDEST_ENTRY), WIDEST_ENTRY)))
        for c in range(d):
            norm += np.int64(whole[c]) * whole[c]
        shortened[row] = norm > LONGEST**2
        if shortened[row]:
            factor, norm = LONGEST / np.sqrt(np.float64(norm)), 0
            for c in range(d):
                whole[c] = np.int32(whole[c] * factor)
                norm += np.int64(whole[c]) * whole[c]
        for c in range(d):
            values[row, c] = whole[c]
        norms[row] = norm


@kernel
def _choose(
    products: Array,
    own_norms: Array,
    norms: Array,
    count: int,
    reach: float,
    homes: Array,
    counts: Array,
) -> int:
    """Write the other near centres over the start of `products`, and return their number."""
    width, found = products.shape[1], 0
    costs, listed = room(width, np.int32), products.reshape(-1)
    for i in range(len(products)):
        lowest = splat(np.int32(_FAR))
        for j in range(0, width, WIDTH):
            lanes = load(norms, j) + item(own_norms, i) - load(products, i * width + j) * 2
            store(costs, j, lanes)
            lowest = minimum(lowest, lanes)
        best = least(lowest)
        limit, first, home = np.int32(min(best * reach, _FAR)), found, -1
        for j in range(0, width, WIDTH):
            hits = bits((load(costs, j) < limit) | (load(costs, j) == best))
            while hits:
                centre = j + lowest_bit(hits)
                hits &= hits - 1
                if home < 0 and costs[centre] == best:
                    home = centre
                elif centre < count and costs[centre] < limit:
                    listed[found] = centre
                    found += 1
        homes[i], counts[i] = home, found - first
    return found


@kernel
def _pair_keys(values: Array, norms: Array, queries: Array, candidates: Array, keys: Array) -> None:
    pairs, d, count = values.view(np.int32), values.shape[1] // 2, candidates.shape[1]
    for i in range(len(queries)):
        query = np.int64(queries[i])
        for j in range(count):
            row, later = np.int64(candidates[i, j]), np.int64(candidates[i, min(j + 4, count - 1)])
            if j and row == candidates[i, j - 1]:
                keys[i, j] = NO_MATCH
                continue
            sums = splat(np.int32(0))
            for c in range(0, d - WIDTH + 1, WIDTH):
                prefetch(pairs, later * d + c)
                sums = add_products(load(pairs, row * d + c), load(pairs, query * d + c), sums)
            product = np.int64(total(sums))
            for c in range(2 * (d - d % WIDTH), 2 * d):
                product += np.int64(item(values, 2 * row * d + c)) * item(values, 2 * query * d + c)
            keys[i, j] = (np.int64(norms[query]) + norms[row] - 2 * product) << ROW_BITS | row


@inline
def _copy_row(values: Array, row: int, target: Array, place: int) -> None:
    d = values.shape[1]
    for c in range(0, d - WIDTH + 1, WIDTH):
        store(target, place * d + c, load(values, row * d + c))
    for c in range(d - d % WIDTH, d):
        target[place, c] = item(values, row * d + c)


@kernel
def _search(
    values: Array,
    norms: Array,
    queries: Array,
    asker_starts: Array,
    askers: Array,
    starts: Array,
    members: Array,
    panels: Array,
    k: int,
    keys: Array,
) -> None:
    d, slots = values.shape[1], keys.shape[1]
    points = room(_SPAN * d, np.int32).reshape(_SPAN, d)
    block = room(_HEIGHT * d, np.int32).reshape(_HEIGHT, d)
    memory, point_norms = room(_HEIGHT * _SPAN, np.int32), room(_SPAN, np.int32)
    costs, owners = room(WIDTH, np.int32), np.empty(_HEIGHT, np.int64)
    for number in range(len(starts) - 1):
        last = asker_starts[number + 1]
        if last == asker_starts[number]:
            continue
        for first in range(starts[number], starts[number + 1], _SPAN):
            count = min(_SPAN, starts[number + 1] - first)
            width, at = (count + WIDTH - 1) & -WIDTH, asker_starts[number]
            for j in range(count):
                _copy_row(values, np.int64(members[first + j]), points, j)
                point_norms[j] = norms[members[first + j]]
            while at < last:
                height = 0
                while at < last and height < _HEIGHT:
                    for c in range(0, d, WIDTH):
                        prefetch(values, np.int64(queries[askers[min(at + 2, last - 1)]]) * d + c)
                    if keys[askers[at], k - 1] > members[first]:  # or it has k lower rows at cost 0
                        owners[height] = askers[at]
                        _copy_row(values, np.int64(queries[askers[at]]), block, height)
                        height += 1
                    at += 1
                if height == 0:
                    continue
                products = memory[: height * width].reshape(height, width)
                _multiply(block[:height], points[:width], panels, products)
                for i in range(height):
                    own, norm = owners[i] * slots, norms[queries[owners[i]]]
                    worst = item(keys, own + k - 1)
                    for j in range(0, count, WIDTH):
                        lanes = load(point_norms, j) + norm - load(products, i * width + j) * 2
                        hits = bits(lanes <= np.int32(worst >> ROW_BITS))
                        if not hits:
                            continue
                        hits &= (1 << min(count - j, WIDTH)) - 1
                        store(costs, 0, lanes)
                        while hits:
                            lane = lowest_bit(hits)
                            hits &= hits - 1
                            key = np.int64(item(costs, lane)) << ROW_BITS
                            key |= item(members, first + j + lane)
                            # Each slot takes the median of itself, the one before and the key.
                            previous = splat(0)
                            for slot in range(own, own + slots, WIDTH):
                                held = load(keys, slot)
                                newer = minimum(maximum(shift(previous, held), key), held)
                                store(keys, slot, newer)
                                previous = held
                        worst = item(keys, own + k - 1)
