"""Passes over the neighbour lists of all rows."""

import cupy
import numpy as np

from gpucvi.backend.cuda.arrays import run_blocks
from gpucvi.backend.cuda.launch import Kernel
from gpucvi.backend.types import Array

_weigh_shared = Kernel("graphs.cu", "weigh_shared")
_higher_neighbors = Kernel("graphs.cu", "higher_neighbors")
_heaviest_labels = Kernel("graphs.cu", "heaviest_labels")
_cheapest_edges = Kernel("graphs.cu", "cheapest_edges")


def weigh_shared(near: Array, table: Array) -> Array:
    """Look up how many rows the two ends of each edge have in common; (n, k) uint16, as `table`."""
    weights = cupy.empty(near.shape, np.uint16)
    _weigh_shared(near.size, *near.shape, near, table, weights)
    return weights


def higher_neighbors(near: Array, weights: Array, heights: Array, percent: int) -> Array:
    """Return the neighbour behind each row's heaviest edge uphill, the first if several tie."""
    found = cupy.empty(len(near), np.int32)
    _higher_neighbors(len(near), *near.shape, near, weights, heights, percent, found)
    return found


def heaviest_labels(near: Array, weights: Array, labels: Array, n_labels: int) -> Array:
    """Return the label with the most weight in each row's list; `weights` is (n, k) uint16."""
    heaviest = cupy.empty_like(labels)
    _heaviest_labels(len(near), *near.shape, near, weights, labels, heaviest)
    return heaviest


def sum_between(near: Array, weights: Array, groups: Array, n_groups: int) -> tuple[Array, ...]:
    """Add up the weights that lead from each group to each group, itself included."""

    def add(rows: slice) -> tuple[Array, Array]:
        pairs = groups[rows, None].astype(np.int64) << 32 | groups.take(near[rows])
        return _add_equal(pairs.ravel(), weights[rows].ravel())

    parts = zip(*run_blocks(add, *near.shape), strict=True)
    pairs, sums = _add_equal(*map(cupy.concatenate, parts))
    pairs, sums = pairs[sums > 0], sums[sums > 0]
    return (pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32), sums


def cheapest_edges(
    near: Array,
    costs: Array,
    cores: Array,
    names: Array,
    components: Array,
    n_components: int,
    is_open: Array,
) -> Array:
    """Return the least key of the edges that leave or enter each component; int64."""
    keys = cupy.full(n_components, np.iinfo(np.int64).max, np.int64)
    bits = costs.view(np.int32), cores.view(np.int32)
    _cheapest_edges(len(near), *near.shape, near, *bits, names, components, is_open, keys)
    return keys


def _add_equal(keys: Array, values: Array) -> tuple[Array, Array]:
    """Return the distinct keys, and the sum of each one's values."""
    order = cupy.argsort(keys)
    keys, is_last = keys.take(order), cupy.ones(len(keys), bool)
    is_last[:-1] = keys[1:] != keys[:-1]
    totals = values.take(order).cumsum(dtype=np.int64)[is_last]
    totals[1:] = cupy.diff(totals)
    return keys[is_last], totals
