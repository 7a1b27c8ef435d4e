"""The sets of groups that linkage down to one half can never join to each other."""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.threads import run_each, thread_count

_TILE = 2048  # groups whose votes stay in the cache while all earlier ones pass


def majority_components(votes: np.ndarray) -> np.ndarray:
    """Number the components of the graph that links two groups where most members join them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n, by_group = votes.shape[1], np.ascontiguousarray(votes.T)
    starts = range(0, n, _TILE)[::-1]
    n_forests = min(thread_count(), len(starts))

    def grow(number: int) -> np.ndarray:
        parents = np.arange(n, dtype=np.int32)
        for start in starts[number::n_forests]:
            _join_tile(by_group, votes[:, start : start + _TILE].copy(), start, parents)
        return parents

    heads = np.concatenate(run_each(grow, range(n_forests)))
    tails = np.tile(np.arange(n, dtype=np.int32), n_forests)
    graph = coo_array((np.ones(len(heads)), (tails, heads)), (n, n))
    return connected_components(graph, directed=False)[1]


@kernel
def _join_tile(by_group: np.ndarray, tile: np.ndarray, start: int, parents: np.ndarray) -> None:
    """Join each of the tile's groups, the first of which is `start`, to the earlier ones."""
    n_members, width = tile.shape
    counts, half, none = np.empty(width, tile.dtype), n_members // 2, np.int32(len(parents))
    # Some group of the same tree. Where all near ones name the same, one union does for them all.
    names = np.arange(start, start + width).astype(np.int32)
    for group in range(start + width):
        for other in range(width):
            counts[other] = 0
        for member in range(n_members):
            votes, vote = tile[member], by_group[group, member]
            if vote:
                for other in range(width):
                    counts[other] += votes[other] == vote
        low, high = none, np.int32(-1)
        for other in range(width):
            low = min(low, names[other] if counts[other] > half else none)
            high = max(high, names[other] if counts[other] > half else np.int32(-1))
        if low <= high:
            _unite(parents, np.int32(group), low)
        if low < high:
            for other in range(width):
                if counts[other] > half and names[other] != low:
                    _unite(parents, names[other], low)
                    names[other] = low


@kernel
def _unite(parents: np.ndarray, a: int, b: int) -> None:
    """Rem's algorithm: climb from the side with the higher parent, splicing it into the other."""
    while parents[a] != parents[b]:
        if parents[a] < parents[b]:
            a, b = b, a
        above, parents[a] = parents[a], parents[b]
        a = above
