"""Densities, and the forest in which each point hangs from the nearest denser one."""

import numpy as np

from gpucvi.backend.types import Array, Neighbors, Rule
from gpucvi.data.dataset import Dataset
from gpucvi.data.nearest import no_matches, update_matches


def neighbor_density(
    data: Dataset, lists: Neighbors, counts: Array | None = None, owners: Array | None = None
) -> Array:
    """Return the rows in each list, with its owner's, over the sum of the distances in it.

    `counts` gives the rows at each position, and `owners` the positions that the lists belong to;
    the defaults are one row each, and every position.
    """
    xp = data.xp
    k, n = lists.costs.shape
    density = xp.empty(n)

    def fill(block: slice) -> None:
        positions, reduced = lists.positions[:, block], lists.costs[:, block]
        rows, is_short = k + 1, bool(positions[-1].min() < 0)
        if is_short:
            reduced = xp.where(positions < 0, 0.0, reduced)
            rows = (positions >= 0).sum(axis=0) + 1
        if counts is not None:
            rows = counts[block if owners is None else owners[block]]
            rows = rows + xp.where(positions < 0, 0, counts[positions]).sum(axis=0)
        total = xp.zeros(reduced.shape[1])
        for slot in range(k):  # nearest first, so that equal lists give equal sums everywhere
            total += data.distances(reduced[slot])
        with np.errstate(divide="ignore"):
            density[block] = rows / total

    data.backend.arrays.run_blocks(fill, n, 2)
    return density


def nearest_denser(
    data: Dataset,
    density: Array,
    lists: Neighbors,
    groups: Array | None = None,
    known: Neighbors | None = None,
) -> Neighbors:
    """Match each position with the nearest before it, in order of (density descending, row).

    `known` is a state for `lists.scan` to start from, and is changed.
    """
    rule = Rule(groups=groups, ranks=-density)
    return update_matches(data, rule, lists, known or no_matches(data))


def as_parents(data: Dataset, denser: Neighbors) -> Array:
    """Return the matches as a forest, in which a point without one is its own parent."""
    xp = data.xp
    parents = denser.positions.copy()
    roots = xp.flatnonzero(parents < 0)
    parents[roots] = roots
    return parents
