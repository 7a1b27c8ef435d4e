"""Passes over the neighbour lists of all rows.

`near` is (n, k) int32, nearest first. An entry that names its own row is no edge, and no other row
is named twice in a list. Weights are integers, so no sum depends on its order.
"""

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, bits, count_bits, item, load, prefetch
from gpucvi._runtime.threads import run_ranges, thread_count
from gpucvi.backend.types import Array

_AHEAD = 2  # rows whose neighbours' lists are on their way into the cache
_MOST_TASKS = 16  # each task has scratch space as long as the labels
_LEAST_ROWS = 4096


def weigh_shared(near: Array, table: Array) -> Array:
    """Look up how many rows the two ends of each edge have in common; (n, k) uint16, as `table`.

    A row is a member of its own list, so the count is from 1 to k + 1. What is no edge weighs 0.
    """
    weights = np.empty(near.shape, np.uint16)
    flat = near.ravel() if near.size >= WIDTH else np.resize(near, WIDTH)
    run_ranges(_weigh_shared, len(near), _step(len(near)), flat, table, weights)
    return weights


def higher_neighbors(near: Array, weights: Array, heights: Array, percent: int) -> Array:
    """Return the neighbour behind each row's heaviest edge uphill, the first if several tie.

    `heights` is int32. The row itself is returned if it has no such edge, or if that weighs less
    than `percent` of its heaviest edge of all.
    """
    found = np.empty(len(near), np.int32)
    arguments = near, weights, heights, percent, found
    run_ranges(_higher_neighbors, len(near), _step(len(near)), *arguments)
    return found


def heaviest_labels(near: Array, weights: Array, labels: Array, n_labels: int) -> Array:
    """Return the label with the most weight in each row's list; `weights` is (n, k) uint16.

    Labels are int32, from 0 to under `n_labels`. A tie goes to the row's own label, or else to
    the one that comes first in the list.
    """
    heaviest = np.empty_like(labels)
    arguments = near, weights, labels, n_labels, heaviest
    run_ranges(_heaviest_labels, len(near), _step(len(near)), *arguments)
    return heaviest


def sum_between(near: Array, weights: Array, groups: Array, n_groups: int) -> tuple[Array, ...]:
    """Add up the weights that lead from each group to each group, itself included.

    Returns the tails and heads (int32) and the sums (int64) that are above 0, in no fixed order.
    """
    starts, members = np.zeros(n_groups + 2, np.int64), np.empty(len(groups), np.int32)
    _list_members(groups, starts, members)

    def add(start: int, stop: int) -> tuple[Array, ...]:
        room = min((starts[stop] - starts[start]) * near.shape[1], (stop - start) * n_groups)
        found = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int64)
        count = _sum_between(start, stop, near, weights, groups, starts, members, *found)
        return tuple(part[:count] for part in found)

    parts = run_ranges(add, n_groups, -(-n_groups // _MOST_TASKS))
    return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def cheapest_edges(
    near: Array,
    costs: Array,
    cores: Array,
    names: Array,
    components: Array,
    n_components: int,
    is_open: Array,
) -> Array:
    """Return the least key of the edges that leave or enter each component; int64.

    An edge costs the largest of its own cost and its ends' `cores`, all float32 and not negative.
    Its key is the bits of that cost, above 32 bits for `names[row] * k + slot`; `names` is int32.
    Without an edge the key is the largest int64. Only rows in the mask `is_open` are read, and
    those with no edge to another component are taken out of it.
    """

    def scan(start: int, stop: int) -> Array:
        keys = np.full(n_components, np.iinfo(np.int64).max)
        ranks = costs.view(np.int32), cores.view(np.int32)  # ordered as the costs are
        _cheapest_edges(start, stop, near, *ranks, names, components, is_open, keys)
        return keys

    step = max(-(-len(near) // min(thread_count(), _MOST_TASKS)), _LEAST_ROWS)
    keys, *others = run_ranges(scan, len(near), step)
    for other in others:
        np.minimum(keys, other, out=keys)
    return keys


def _step(n: int) -> int:
    return max(-(-n // _MOST_TASKS), _LEAST_ROWS)


@inline
def _fetch(values: Array, row: int, k: int) -> None:
    """Start to bring a row of k values into the cache."""
    prefetch(values, row * k)
    prefetch(values, row * k + k - 1)


@kernel
def _weigh_shared(start: int, stop: int, near: Array, table: Array, weights: Array) -> None:
    (n, k), last = weights.shape, len(near) - WIDTH
    for row in range(start, stop):
        soon = min(row + _AHEAD, n - 1)
        for slot in range(k):
            _fetch(near, item(near, soon * k + slot), k)
            other, count = item(near, row * k + slot), 1
            for first in range(other * k, other * k + k, WIDTH):
                at = min(first, last)  # no read passes the end of the lists
                members = load(near, at)
                inside = members == np.int32(row)
                for edge in range(row * k, row * k + k):
                    inside = inside | (members == item(near, edge))
                found = bits(inside & (members != other)) >> (first - at)
                count += count_bits(found & ((1 << min(other * k + k - first, WIDTH)) - 1))
            weights[row, slot] = item(table, count) if other != row else 0


@kernel
def _higher_neighbors(
    start: int, stop: int, near: Array, weights: Array, heights: Array, percent: int, found: Array
) -> None:
    k = near.shape[1]
    for row in range(start, stop):
        best, most, heaviest, height = row, 0, 0, item(heights, row)
        for edge in range(row * k, row * k + k):
            other, weight = item(near, edge), item(weights, edge)
            uphill = weight * (item(heights, other) > height)
            best = other if uphill > most else best
            most, heaviest = max(most, uphill), max(heaviest, weight)
        found[row] = best if 100 * most >= percent * heaviest else row


@kernel
def _heaviest_labels(
    start: int, stop: int, near: Array, weights: Array, labels: Array, n_labels: int, found: Array
) -> None:
    k = near.shape[1]
    pulls, seen = np.zeros(n_labels, np.int32), np.empty(k, np.uint32)
    for row in range(start, stop):
        best, most, total = np.uint32(item(labels, row)), 0, 0
        for slot in range(k):
            label = np.uint32(item(labels, item(near, row * k + slot)))
            weight = item(weights, row * k + slot)
            seen[slot] = label
            most += weight * (label == best)
            total += weight
        if 2 * most < total:
            for slot in range(k):
                pulls[seen[slot]] += item(weights, row * k + slot)
            for slot in range(k):
                pull, pulls[seen[slot]] = pulls[seen[slot]], 0
                best = seen[slot] if pull > most else best
                most = max(most, pull)
        found[row] = best


@kernel
def _list_members(groups: Array, starts: Array, members: Array) -> None:
    """Sort the rows by counting. Group g ends up with members[starts[g] : starts[g + 1]]."""
    for row in range(len(groups)):
        starts[groups[row] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for row in range(len(groups)):
        members[starts[groups[row] + 1]] = row
        starts[groups[row] + 1] += 1


@kernel
def _sum_between(
    start: int,
    stop: int,
    near: Array,
    weights: Array,
    groups: Array,
    starts: Array,
    members: Array,
    tails: Array,
    heads: Array,
    sums: Array,
) -> int:
    (n, k), count = near.shape, 0
    pulls, touched = np.zeros(len(starts), np.int64), np.empty(len(starts), np.uint32)
    for group in range(start, stop):
        n_touched = 0
        for at in range(starts[group], starts[group + 1]):
            row, ahead = item(members, at), item(members, min(at + 4 * _AHEAD, n - 1))
            _fetch(near, ahead, k)
            _fetch(weights, ahead, k)
            for edge in range(row * k, row * k + k):
                other, weight = np.uint32(item(groups, item(near, edge))), item(weights, edge)
                touched[np.uint32(n_touched)] = other
                n_touched += (pulls[other] == 0) & (weight > 0)
                pulls[other] += weight
        for slot in range(n_touched):
            other = touched[slot]
            tails[count], heads[count], sums[count] = group, other, pulls[other]
            pulls[other], count = 0, count + 1
    return count


@kernel
def _cheapest_edges(
    start: int,
    stop: int,
    near: Array,
    costs: Array,
    cores: Array,
    names: Array,
    components: Array,
    is_open: Array,
    keys: Array,
) -> None:
    k = near.shape[1]
    leaving = np.empty(k + 1, np.int64)
    for row in range(start, stop):
        if not is_open[row]:
            continue
        own, count = np.uint32(item(components, row)), 0
        for edge in range(row * k, row * k + k):
            leaving[np.uint32(count)] = edge
            count += item(components, item(near, edge)) != own
        least, core, shift = keys[own], item(cores, row), (item(names, row) - row) * k
        for slot in range(count):
            edge = item(leaving, slot)
            other = item(near, edge)
            cost = np.int64(max(item(costs, edge), core, item(cores, other)))
            key = cost << 32 | edge + shift
            component = np.uint32(item(components, other))
            least, keys[component] = min(least, key), min(keys[component], key)
        keys[own], is_open[row] = least, count > 0
