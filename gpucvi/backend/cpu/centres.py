"""Rows against a few centres: distances, the nearest centre, and sums by cluster.

`X` is a C-contiguous (n, d) matrix, `centres` is (k, d) float64, and `weights` is (n,) float64 or
None. A *cost* is a squared distance, computed in the type of `X` to the centre rounded to that
type, from coordinate differences by fused multiply-add. Columns are added in order. From WIDE
columns they are dealt 16 at a time to 16 sums, which are then added by halves; a short last deal
goes to the last sums. Sums by cluster are float64, and add the rows of each `sum_block` in order,
then the blocks in order.
"""

import numpy as np

from gpucvi._runtime.threads import run_ranges
from gpucvi.backend.assignment import SEED_BLOCK, Assignment, cost_slack, sum_block
from gpucvi.backend.cpu import _centre_products, _centre_tree, _centres
from gpucvi.backend.cpu.operands import present
from gpucvi.backend.types import Array

_TASK = 1 << 23  # multiplications that are worth a thread


def distances(X: Array, centres: Array) -> Array:
    """Return the cost of each centre to each row: (k, n), in the type of `X`."""
    return try_seeds(X, None, centres, None)[0]


def try_seeds(
    X: Array, weights: Array | None, centres: Array, closest: Array | None
) -> tuple[Array, Array]:
    """Return `distances`, each capped by its row's `closest`, and their weighted sums.

    The sums are (k, blocks) float64, one for each SEED_BLOCK rows, added in any fixed order.
    """
    n, k = len(X), len(centres)
    capped, sums = np.empty((k, n), X.dtype), np.zeros((k, -(-n // SEED_BLOCK)))
    inputs = X, present(weights, np.float64), centres.astype(X.dtype), present(closest, X.dtype)
    run_ranges(_centres.try_seeds, n, _step(centres, SEED_BLOCK), *inputs, capped, sums)
    return capped, sums


def nearest(X: Array, centres: Array) -> Array:
    """Return each row's nearest centre, as int32: the first of equals."""
    labels, costs = np.empty(len(X), np.int32), np.empty(len(X))
    if _centre_tree.is_worthwhile(X, centres):
        _centre_tree.assign(X, centres, np.empty(0), 0.0, labels, costs)
    elif _centre_products.is_worthwhile(X, len(X), centres):
        labels[:], costs[:] = -1, 0
        state = Assignment(labels, costs, np.zeros(len(centres)), cost_slack(X))
        _by_products(X, centres, state, least_lead=1.0)
    else:
        _by_differences(X, centres, Assignment(labels, costs, np.empty(0), 0.0))
    return labels


def nearest_costs(X: Array, centres: Array, labels: Array | None) -> Array:
    """Return each row's cost, as float64, to its `nearest` centre: that in `labels`, if known."""
    labels = nearest(X, centres) if labels is None else labels
    costs, inputs = np.empty(len(X)), (X, centres.astype(X.dtype), labels)
    run_ranges(_centres.own_costs, len(X), _step(centres[:1], _centres.BATCH), *inputs, costs)
    return costs


def sums(X: Array, weights: Array | None, labels: Array, origins: Array) -> Array:
    """Sum each cluster's rows about its own origin; rows labelled -1 (of int32) are left out.

    The result is (k, d + 2): the sums of weight * (row - origin), the sum of the weights, and the
    number of rows that have weight.
    """
    return _change(X, weights, None, labels, origins)


def reassign(X: Array, weights: Array | None, centres: Array, state: Assignment) -> Array:
    """Set `state.labels` to the nearest centres, and return the change in `sums` about `centres`.

    A row that moves is taken from its old cluster, then added to its new one. A row whose margin
    exceeds its cluster's `state.travel` is known to stay, and a backend may skip it.
    """
    if _centre_tree.is_worthwhile(X, centres):
        before = state.labels.copy()
        _centre_tree.assign(X, centres, state.travel, state.slack, state.labels, state.margins)
    elif _centre_products.is_worthwhile(X, len(X), centres):
        before = state.labels.copy()
        _by_products(X, centres, state)
    else:
        block = sum_block(len(centres))
        parts = np.zeros((-(-len(X) // block), len(centres), X.shape[1] + 2))
        _by_differences(X, centres, state, weights, parts)
        return parts.sum(axis=0)
    return _change(X, weights, before, state.labels, centres)


def _by_products(X: Array, centres: Array, state: Assignment, least_lead: float = 0.0) -> None:
    if n_open := _centre_products.settle(X, centres, state, least_lead):
        _by_differences(X, centres, state, spacing=len(X) // n_open)


def _by_differences(
    X: Array,
    centres: Array,
    state: Assignment,
    weights: Array | None = None,
    parts: Array | None = None,
    spacing: int = 1,
) -> None:
    """Measure the open rows, of which there is about one in `spacing`, against every centre."""
    block = _centres.BATCH if parts is None else sum_block(len(centres))
    inputs = X, present(weights, np.float64), centres.astype(X.dtype), centres
    bounds = state.travel, state.slack, state.labels, state.margins
    outputs = present(parts, np.float64).ravel(), block
    run_ranges(_centres.assign, len(X), _step(centres, block) * spacing, *inputs, *bounds, *outputs)


def _change(
    X: Array, weights: Array | None, before: Array | None, labels: Array, origins: Array
) -> Array:
    """Return `sums` of `labels`, less those of `before`."""
    block = sum_block(len(origins))
    parts = np.zeros((-(-len(X) // block), len(origins), X.shape[1] + 2))
    inputs = X, present(weights, np.float64), present(before, np.int32), labels, origins
    run_ranges(_centres.sums, len(X), _step(origins[:1], block), *inputs, parts.ravel(), block)
    return parts.sum(axis=0)


def _step(centres: Array, block: int) -> int:
    """Return the rows of one task, a multiple of `block`."""
    k, d = centres.shape
    return block * max(_TASK // (block * (k + 16) * (d + 2)), 1)
