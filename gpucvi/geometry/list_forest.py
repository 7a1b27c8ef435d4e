"""Spanning forests of the neighbour lists of all rows, by Borůvka's algorithm and with no search.

`near`, `costs` and `order` are as in `list_graph`. An edge that either end lists joins both. Edges
are ordered by their cost and then by their offset in `near`, so every forest is unique.
"""

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.list_graph import list_points, read_lists
from gpucvi.geometry.spanning import Forest

_NO_EDGE = np.iinfo(np.int64).max
_OFFSET = 0xFFFFFFFF  # the bits of an edge's key that hold its offset
_GAP = 4.0  # the cost between two trees, as a multiple of the largest within them


class TreeDataset(Dataset):
    """The rows of a dataset with a given spanning tree, which spares HDBSCAN and TreeCut a search.

    Its positions are its rows. Use it only for their `partition`, with the tree's `min_samples`.
    """

    def __init__(self, data: Dataset, tree: Forest, min_samples: int = 5) -> None:
        super().__init__(data.backend, data.X, data.metric, data.device_output)
        self.shared(("spanning tree", min_samples), lambda: tree)

    @property
    def rows(self) -> Array:
        """The row at each position."""
        return self.shared("rows", lambda: self.xp.arange(self.n_rows, dtype=self.xp.int32))


def graph_tree(
    backend: Backend, near: Array, costs: Array, min_samples: int = 5, order: Array | None = None
) -> Forest:
    """Return the minimum spanning forest under max(cost, both core distances), made one tree.

    The n - 1 edges are between rows, in ascending order of cost. The last ones join the largest
    tree to each of the others, at a cost above all the rest. `components` tells those trees apart.
    """
    xp, take = backend.xp, backend.arrays.take
    rounds = _Rounds(backend, near, costs, order, min_samples)
    taken = [xp.empty(0, xp.int64)]
    while (found := rounds.choose()) is not None:
        keys, _, parents = found
        taken.append(keys[parents != xp.arange(len(parents))])
        rounds.merge(parents)
    keys = xp.sort(xp.concatenate(taken))
    tails, heads = (take(rounds.rows, end) for end in rounds.ends(keys))
    reaches = (keys >> 32).astype(xp.int32).view(xp.float32).astype(xp.float64)

    components = backend.tables.renumber(take(rounds.components, rounds.point_of))[0]
    firsts = backend.spreads.first_rows(components, rounds.count)
    firsts = firsts[xp.argsort(firsts - (xp.bincount(components).astype(xp.int64) << 32))]
    gap = _GAP * (float(reaches[-1]) if len(reaches) else 0.0) or 1.0
    return Forest(
        xp.concatenate([tails, firsts[:1].repeat(rounds.count - 1)]),
        xp.concatenate([heads, firsts[1:]]),
        xp.concatenate([reaches, xp.full(rounds.count - 1, gap)]),
        components,
    )


def spread_donors(
    backend: Backend, near: Array, costs: Array, is_source: Array, order: Array | None = None
) -> Array:
    """Return a source row that is near to each row, or -1 if no path leads to one; (n,) int32.

    A source is its own donor, and a row that lists sources takes the first. Any other row takes
    the donor of such a row: of the one that it reaches by the path whose longest edge is shortest.
    """
    xp, take = backend.xp, backend.arrays.take
    rounds = _Rounds(backend, near, costs, order)
    near, is_source = rounds.near, take(backend.arrays.asarray(is_source), rounds.rows)
    donors, others = rounds.rows.copy(), xp.flatnonzero(~is_source)

    def read(block: slice) -> None:
        lists = near.take(others[block], axis=0)
        first = lists[xp.arange(len(lists)), is_source.take(lists).argmax(axis=1)]
        donors[others[block]] = xp.where(is_source.take(first), rounds.rows.take(first), -1)

    backend.arrays.run_blocks(read, len(others), near.shape[1])

    # Component 0 holds all the rows that have a donor.
    waiting = xp.flatnonzero(donors < 0)
    rounds.components = (donors < 0).cumsum(dtype=xp.int32) * (donors < 0)
    rounds.count = len(waiting) + 1
    while 0 < len(waiting) < len(near) and (found := rounds.choose(fixed=0)) is not None:
        _, across, parents = found
        # Each chain of components that leads to component 0 takes the donor that it meets there.
        lasts = xp.where(parents == 0, xp.arange(len(parents), dtype=xp.int32), parents)
        offers = xp.where(parents == 0, take(donors, across), -1)
        offers = take(offers, backend.forests.find_roots(lasts))
        donors[waiting] = given = take(offers, take(rounds.components, waiting))
        waiting = waiting[given < 0]
        rounds.merge(parents)
    return take(donors, rounds.point_of)


class _Rounds:
    """Components, which in each round join along their cheapest edges. Points follow `order`."""

    def __init__(
        self, backend: Backend, near: Array, costs: Array, order: Array | None, min_samples: int = 1
    ) -> None:
        near, costs = read_lists(backend, near, costs)
        xp, (n, k) = backend.xp, near.shape
        if not 1 <= min_samples <= k + 1:
            raise ValueError(
                f"min_samples must be from 1 to {k + 1} for {k} neighbours, not {min_samples}."
            )
        if near.size > _OFFSET:
            raise ValueError(
                f"The neighbour lists hold {near.size:,} entries, and at most {_OFFSET:,} can be "
                "joined into a tree. Use fewer rows."
            )
        self.backend = backend
        self.near, self.rows, self.point_of = list_points(backend, near, order)
        costs = costs if order is None else backend.arrays.take(costs, self.rows)
        cores = costs[:, min_samples - 2].copy() if min_samples > 1 else xp.zeros(n, xp.float32)
        self._edges = self.near, costs, cores, self.rows
        self.components, self.count = xp.arange(n, dtype=xp.int32), n
        self._is_open = xp.ones(n, bool)

    def ends(self, keys: Array) -> tuple[Array, Array]:
        """Return the point that lists each edge, and the point that it names."""
        offsets, k, take = keys & _OFFSET, self.near.shape[1], self.backend.arrays.take
        rows = offsets // k
        tails = take(self.point_of, rows)
        return tails, take(self.near.reshape(-1), offsets + (tails - rows) * k)

    def choose(self, fixed: int | None = None) -> tuple[Array, Array, Array] | None:
        """Return each component's cheapest edge, the point across it, and the component to join.

        A component stays its own parent if it is `fixed`, has no edge, or is the first of two that
        chose each other. Returns None if no edge is left.
        """
        xp, take = self.backend.xp, self.backend.arrays.take
        keys = self.backend.graphs.cheapest_edges(
            *self._edges, self.components, self.count, self._is_open
        )
        if fixed is not None:
            keys[fixed] = _NO_EDGE
        has_edge, numbers = keys != _NO_EDGE, xp.arange(self.count, dtype=xp.int32)
        if not has_edge.any():
            return None
        tails, heads = self.ends(keys * has_edge)
        across = xp.where(take(self.components, tails) == numbers, heads, tails)
        parents = xp.where(has_edge, take(self.components, across), numbers)
        is_root = (take(parents, parents) == numbers) & (numbers <= parents)
        return keys, across, xp.where(is_root, numbers, parents)

    def merge(self, parents: Array) -> None:
        """Join each component to its parent, and number the results in the order of their roots."""
        xp, take = self.backend.xp, self.backend.arrays.take
        numbers = (parents == xp.arange(self.count)).cumsum(dtype=xp.int32) - 1
        merged = take(numbers, self.backend.forests.find_roots(parents))
        self.components, self.count = take(merged, self.components), int(numbers[-1]) + 1
