"""Answers read from neighbour lists that are already known, which spare most searches."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.cpu.operands import present, rule_arrays
from gpucvi.backend.types import Array, Neighbors, Rule

_BLOCK = 1 << 15


def count(positions: Array, values: Array, own: Array, *, greater: bool) -> Array:
    """Count the entries of each list i whose value differs from, or is greater than, `own[i]`.

    `positions` is (k, len(own)), and its entries of -1 are skipped. The result is int32.
    """
    counts = np.zeros(len(own), np.int32)
    run_ranges(_count, len(own), _BLOCK, positions, values, own, greater, counts)
    return counts


def scan(
    lists: Neighbors, rows: Array, rule: Rule, best: Neighbors, bounds: Array | None = None
) -> Array:
    """Bring each position's cheapest match under `rule` up to date, as far as its list can tell.

    Parameters
    ----------
    lists : Neighbors
        The k >= 1 nearest points of every position, by plain reduced distance, among all points or
        among those of its group.
    best : Neighbors
        One entry a position, changed in place. A match that the rule still admits is kept. Where
        the position is -1 or the match is no longer admitted, the cost is a lower bound (0 if
        nothing is known, infinite if no match is wanted). Such an entry becomes the cheapest listed
        match if no unlisted point can beat that; otherwise its position becomes -1, and its cost
        rises to the least that an unlisted point can cost. Without weights, the first listed
        match cannot be beaten.
    bounds : float64 array, optional
        One cost for each component, lowered in place towards its cheapest match seen. It need not
        reach it: a bound is only ever its first value, or the cost of a match of its component.

    Returns
    -------
    int32 array
        The ascending positions that a search must settle: those with no match and a finite cost,
        which does not exceed their component's bound.
    """
    groups, components, ranks, weights = rule_arrays(rule)
    lightest = weights.min() if rule.additive else 0.0
    limits = present(bounds, np.float64)
    arguments = groups, components, ranks, weights, rule.additive, lightest, limits
    run_ranges(_scan, len(rows), _BLOCK, *lists, rows, *arguments, *best)
    return np.concatenate(run_ranges(_open, len(rows), _BLOCK, components, limits, *best))


@kernel
def _count(
    start: int, stop: int, positions: Array, values: Array, own: Array, greater: bool, counts: Array
) -> None:
    for first in range(start, stop, 1024):
        last = min(first + 1024, stop)
        mine, tally = own[first:last], counts[first:last]
        for slot in range(len(positions)):
            listed = positions[slot, first:last]
            for i in range(len(listed)):
                value = item(values, max(listed[i], 0))
                hit = value > mine[i] if greater else value != mine[i]
                tally[i] += hit & (listed[i] >= 0)


@kernel
def _scan(
    start: int,
    stop: int,
    positions: Array,
    distances: Array,
    rows: Array,
    groups: Array,
    components: Array,
    ranks: Array,
    weights: Array,
    additive: bool,
    lightest: float,
    bounds: Array,
    matches: Array,
    costs: Array,
) -> None:
    k, n = positions.shape

    def admits(q: int, r: int) -> bool:
        if len(components) and item(components, q) == item(components, r):
            return False
        if len(groups) and item(groups, q) != item(groups, r):
            return False
        if len(ranks) and item(ranks, r) == item(ranks, q):
            return item(rows, r) < item(rows, q)
        return len(ranks) == 0 or item(ranks, r) < item(ranks, q)

    def price(distance: float, own: float, other: float) -> float:
        return distance + (own + other) if additive else max(distance, own, other)

    for q in range(start, stop):
        match, cost = item(matches, q), item(costs, q)
        if match < 0 or not admits(q, match):
            known = cost
            own = item(weights, q) if len(weights) else 0.0
            unlisted = price(item(distances, (k - 1) * n + q), own, lightest)
            match, cost = -1, np.inf
            # A lower bound at the end of the list says that the list has nothing more to settle.
            for slot in range(k if known < unlisted or known == 0 else 0):
                r = item(positions, slot * n + q)
                distance = item(distances, slot * n + q)
                if r < 0 or price(distance, own, lightest) > cost:
                    break
                if admits(q, r):
                    offer = price(distance, own, item(weights, r) if len(weights) else 0.0)
                    if offer < cost or (offer == cost and item(rows, r) < item(rows, match)):
                        match, cost = r, offer
                    if len(weights) == 0:
                        break
            settled = match >= 0 and (len(weights) == 0 or cost < unlisted)
            matches[q] = match if settled else -1
            costs[q] = cost if settled else max(known, unlisted)
        # Threads may overwrite each other here, but only with the cost of another real match.
        if len(bounds) and cost < item(bounds, item(components, q)):
            bounds[components[q]] = cost


@kernel
def _open(
    start: int, stop: int, components: Array, bounds: Array, matches: Array, costs: Array
) -> Array:
    found, n_found = np.empty(stop - start, np.int32), 0
    for q in range(start, stop):
        bound = item(bounds, item(components, q)) if len(bounds) else np.inf
        found[n_found] = q
        n_found += (item(matches, q) < 0) & (item(costs, q) <= bound) & (item(costs, q) < np.inf)
    return found[:n_found]
