"""Rows against a few centres: distances, the nearest centre, and sums by cluster."""

from typing import Any

import cupy
import numpy as np

from gpucvi.backend.assignment import SEED_BLOCK, WIDE, Assignment, sum_block
from gpucvi.backend.cuda.launch import BLOCK, REALS, WARP, Kernel
from gpucvi.backend.types import Array

_PANEL, _TEAM = 16, 4  # as LANES and TEAM in costs.cu
_BUSY_WARPS = 1 << 13  # as many as a large device runs at once

_cap_costs = Kernel("costs.cu", "cap_costs", REAL=REALS, WIDE=(False, True))
_assign = Kernel("costs.cu", "assign", REAL=REALS, WIDE=(False, True))
_add_rows = Kernel("sums.cu", "add_rows", REAL=REALS)
_add_parts = Kernel("sums.cu", "add_parts", REAL=REALS)


def distances(X: Array, centres: Array) -> Array:
    """Return the cost of each centre to each row: (k, n), in the type of `X`."""
    return _capped(X, centres, None)


def try_seeds(
    X: Array, weights: Array | None, centres: Array, closest: Array | None
) -> tuple[Array, Array]:
    """Return `distances`, each capped by its row's `closest`, and their weighted sums."""
    capped = _capped(X, centres, closest)
    padded = cupy.zeros((len(centres), -(-len(X) // SEED_BLOCK) * SEED_BLOCK))
    padded[:, : len(X)] = capped if weights is None else capped * weights
    return capped, padded.reshape(len(centres), -1, SEED_BLOCK).sum(axis=2)


def nearest(X: Array, centres: Array) -> Array:
    """Return each row's nearest centre, as int32: the first of equals."""
    return _search(X, centres)[0]


def nearest_costs(X: Array, centres: Array, labels: Array | None) -> Array:
    """Return each row's cost, as float64, to its `nearest` centre: that in `labels`, if known."""
    return _search(X, centres)[1]


def sums(X: Array, weights: Array | None, labels: Array, origins: Array) -> Array:
    """Sum each cluster's rows about its own origin."""
    return _change(X, weights, None, labels, origins)


def reassign(X: Array, weights: Array | None, centres: Array, state: Assignment) -> Array:
    """Set `state.labels` to the nearest centres, and return the change in `sums` about them."""
    before = state.labels.copy()
    _measure(_assign, X, centres, state.travel, state.slack, state.labels, state.margins)
    return _change(X, weights, before, state.labels, centres)


def _search(X: Array, centres: Array) -> tuple[Array, Array]:
    labels, costs = cupy.empty(len(X), np.int32), cupy.empty(len(X))
    _measure(_assign, X, centres, None, 0.0, labels, costs)
    return labels, costs


def _capped(X: Array, centres: Array, closest: Array | None) -> Array:
    capped = cupy.empty((len(centres), len(X)), X.dtype)
    _measure(_cap_costs, X, centres, closest, capped)
    return capped


def _measure(kernel: Kernel, X: Array, centres: Array, *arguments: Any) -> None:
    """Launch a kernel of costs.cu, with the centres laid out as it reads them."""
    (n, d), k = X.shape, len(centres)
    if d >= WIDE:
        kernel(n * _TEAM, n, k, d, X, centres.astype(X.dtype, order="C"), *arguments, WIDE=True)
        return
    padded = cupy.zeros((-(-k // _PANEL) * _PANEL, d), X.dtype)
    padded[:k] = centres
    panels = cupy.ascontiguousarray(padded.reshape(-1, _PANEL, d).transpose(0, 2, 1))
    kernel(n, n, k, d, X, panels, *arguments, WIDE=False)


def _change(
    X: Array, weights: Array | None, before: Array | None, labels: Array, origins: Array
) -> Array:
    (n, d), k = X.shape, len(origins)
    block = sum_block(k)
    parts, total = cupy.zeros((-(-n // block), k, d + 2)), cupy.empty((k, d + 2))
    inputs = X, weights, before, labels, origins
    n_warps = len(parts) * -(-(d + 2) // WARP)
    shares = 1 << min(k, max(_BUSY_WARPS // n_warps, 1)).bit_length() - 1  # of the labels
    grid = -(-n_warps * WARP // BLOCK), shares
    _add_rows.launch(grid, BLOCK, n, k, d, block, *inputs, parts)
    _add_parts(total.size, total.size, len(parts), parts, total, REAL=X.dtype)
    return total
