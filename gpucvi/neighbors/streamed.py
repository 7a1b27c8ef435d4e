"""Exact search for a few queries among rows that are read a block at a time."""

from collections.abc import Iterable

from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import Products, padded
from gpucvi.backend.tile_types import FAR, NO_KEY, Block
from gpucvi.backend.types import Array, Rule, Tree


def search_blocks(
    backend: Backend, queries: Array, k: int, blocks: Iterable[tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Return the k nearest rows to each query and their reduced distances, as (queries, k) arrays.

    Each block is some int32 row numbers and those rows; the numbers ascend throughout. Where
    matches run out, the cost is infinite.
    """
    xp, m = backend.xp, len(queries)
    block = Block(
        queries.astype(xp.float64),
        xp.full(m, -1, xp.int32),
        xp.full((k, m), FAR, xp.float64),
        xp.full((k, m), NO_KEY, xp.int64),
    )
    height = backend.tiles.height(1 << 30)
    for numbers, X in blocks:
        members = xp.flatnonzero(block.costs[-1] > 0)  # no later row beats a lower one at cost 0
        if len(members) == 0:
            break
        no_boxes = xp.empty((0, 0), X.dtype)
        tree = Tree(X, numbers, no_boxes, no_boxes, numbers[:0], "euclidean")
        products = Products(backend, tree)
        rows = numbers[xp.minimum(xp.arange(padded(len(X))), len(X) - 1)]
        for start in range(0, len(X), products.span):
            for first in range(0, len(members), height):
                tile = products.bound(block.coordinates, members[first : first + height], start)
                backend.tiles.update_top_k(block, tile, X, rows, Rule())
    costs = xp.where(block.keys == NO_KEY, xp.inf, block.costs)
    return (block.keys >> 32).astype(xp.int32).T, costs.T
