"""Kernels that keep a query's k cheapest matches, in order of (cost, key).

Costs are not negative, so they are held as their int64 bits, which order as they do. A query's
matches lie at `first` on in two arrays, and the k-th is the limit that a new one must beat. A short
list is kept sorted. A long one would cost k for each entry, so new entries are pooled behind it,
and the k cheapest are selected whenever there are 2k.
"""

from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import (
    WIDTH,
    item,
    load_register,
    register_lanes,
    shift,
    splat_register,
    store,
    where,
)
from gpucvi.backend.types import Array

SHORT = 48  # the longest list that is kept sorted


@inline
def list_room(k: int) -> int:
    """Return the slots that a list of k needs, in whole vectors."""
    return ((k if k <= SHORT else 2 * k) + WIDTH - 1) & -WIDTH


@inline
def cheaper(cost: Any, key: Any, other_cost: Any, other_key: Any) -> Any:
    """Tell whether (cost, key) sorts before the other pair, in one comparison."""
    return cost + ((key - other_key) >> 63) < other_cost


@inline
def offer(costs: Array, keys: Array, first: int, k: int, size: int, cost: int, key: int) -> int:
    """Enter a match into a list of `size` entries, at least k, and return its new size."""
    if k > SHORT:
        costs[np.uint64(first + size)], keys[np.uint64(first + size)] = cost, key
        size += 1
        if size == 2 * k:
            keep_cheapest(costs, keys, first, k, size)
            size = k
    else:
        # Each slot passes on the dearer of its entry and the match: no branches.
        passed_cost, passed_key = splat_register(cost), splat_register(key)
        for at in range(first, first + k, register_lanes(costs)):
            held_cost, held_key = load_register(costs, at), load_register(keys, at)
            moves = cheaper(cost, key, held_cost, held_key)
            next_cost, next_key = where(moves, held_cost, cost), where(moves, held_key, key)
            store(costs, at, where(moves, shift(passed_cost, next_cost), held_cost))
            store(keys, at, where(moves, shift(passed_key, next_key), held_key))
            passed_cost, passed_key = next_cost, next_key
    return size


@kernel
def kth_least(values: Array, first: int, size: int, k: int) -> int:
    """Return the k-th least, from 1, of `size` int64 values that are not negative.

    It bisects their range. Counting is vectorised, so 20 counts take less than one quickselect.
    """
    low = high = item(values, first)
    for at in range(first, first + size):
        low, high = min(low, item(values, at)), max(high, item(values, at))
    while low < high:
        middle, n_above = low + (high - low >> 1), 0
        for at in range(first, first + size):
            n_above += item(values, at) > middle
        if size - n_above == k:
            for at in range(first, first + size):
                low = max(low, item(values, at) if item(values, at) <= middle else 0)
            break
        low, high = (low, middle) if size - n_above > k else (middle + 1, high)
    return low


@kernel
def keep_cheapest(costs: Array, keys: Array, first: int, k: int, size: int) -> None:
    """Move the k cheapest entries of a list to its front, with the dearest of them last."""
    cost, tied = kth_least(costs, first, size, k), np.empty(size, np.int64)
    kept, n_tied = first, np.int64(0)
    for at in range(first, first + size):
        own_cost, own_key = item(costs, at), item(keys, at)
        costs[np.uint64(kept)], keys[np.uint64(kept)] = own_cost, own_key
        kept += own_cost < cost
        if own_cost == cost:
            tied[np.uint64(n_tied)], n_tied = own_key, n_tied + 1
    key = kth_least(tied, np.int64(0), n_tied, first + k - kept)
    for i in range(n_tied):
        costs[np.uint64(kept)], keys[np.uint64(kept)] = cost, item(tied, i)
        kept += item(tied, i) < key
    for at in range(kept, first + k):  # only free slots are equal
        costs[np.uint64(at)], keys[np.uint64(at)] = cost, key


@kernel
def sort_matches(costs: Array, keys: Array, first: int, size: int) -> None:
    """Sort a list by merging ever longer runs. Runs that are in order cost nothing."""
    left_costs, left_keys, run = np.empty(size, np.int64), np.empty(size, np.int64), 1
    while run < size:
        for at in range(first, first + size - run, 2 * run):
            i, j, stop = 0, at + run, min(at + 2 * run, first + size)
            if not cheaper(item(costs, j), item(keys, j), item(costs, j - 1), item(keys, j - 1)):
                continue
            for slot in range(run):
                left_costs[np.uint64(slot)] = item(costs, at + slot)
                left_keys[np.uint64(slot)] = item(keys, at + slot)
            to = np.uint64(at)
            while i < run:
                cost, key = item(left_costs, i), item(left_keys, i)
                other_cost, other_key = item(costs, min(j, stop - 1)), item(keys, min(j, stop - 1))
                right = cheaper(other_cost, other_key, cost, key) & (j < stop)
                mask = -np.int64(right)  # a branch would be mispredicted half of the time
                costs[to] = cost ^ (cost ^ other_cost) & mask
                keys[to] = key ^ (key ^ other_key) & mask
                i, j, to = i + 1 - right, j + right, to + np.uint64(1)
        run *= 2
