"""Rows against a few centres: distances, the nearest centre, and sums by cluster."""

import cupy
import numpy as np

from gpucvi.backend.assignment import SEED_BLOCK, WIDE, Assignment, sum_block
from gpucvi.backend.cuda.launch import REALS, Kernel
from gpucvi.backend.types import Array

_measure = Kernel("centres.cu", "measure", REAL=REALS, WIDE=(False, True))
_assign = Kernel("centres.cu", "assign", REAL=REALS, WIDE=(False, True))
_add_rows = Kernel("centres.cu", "add_rows", REAL=REALS, WIDE=(False, True))
_add_parts = Kernel("centres.cu", "add_parts", REAL=REALS, WIDE=(False, True))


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


def nearest(X: Array, centres: Array) -> tuple[Array, Array]:
    """Return each row's nearest centre (int32, the first of equals) and its cost (float64)."""
    (n, d), k = X.shape, len(centres)
    labels, costs = cupy.empty(n, np.int32), cupy.empty(n)
    _assign(n, n, k, d, X, centres.astype(X.dtype), None, 0.0, labels, costs, WIDE=d >= WIDE)
    return labels, costs


def nearest_costs(X: Array, centres: Array, labels: Array) -> Array:
    """Return the costs of `nearest`, when its `labels` are known."""
    return nearest(X, centres)[1]


def sums(X: Array, weights: Array | None, labels: Array, origins: Array) -> Array:
    """Sum each cluster's rows about its own origin."""
    return _change(X, weights, None, labels, origins)


def reassign(X: Array, weights: Array | None, centres: Array, state: Assignment) -> Array:
    """Set `state.labels` to the nearest centres, and return the change in `sums` about them."""
    (n, d), k, before = X.shape, len(centres), state.labels.copy()
    bounds = state.travel, state.slack, state.labels, state.margins
    _assign(n, n, k, d, X, centres.astype(X.dtype), *bounds, WIDE=d >= WIDE)
    return _change(X, weights, before, state.labels, centres)


def _capped(X: Array, centres: Array, closest: Array | None) -> Array:
    (n, d), k = X.shape, len(centres)
    capped = cupy.empty((k, n), X.dtype)
    _measure(n, n, k, d, X, centres.astype(X.dtype), closest, capped, WIDE=d >= WIDE)
    return capped


def _change(
    X: Array, weights: Array | None, before: Array | None, labels: Array, origins: Array
) -> Array:
    (n, d), k = X.shape, len(origins)
    block, macros = sum_block(k), {"REAL": X.dtype, "WIDE": d >= WIDE}
    parts, total = cupy.zeros((-(-n // block), k, d + 2)), cupy.empty((k, d + 2))
    inputs = X, weights, before, labels, origins
    _add_rows(len(parts) * (d + 2), n, k, d, block, *inputs, parts, **macros)
    _add_parts(total.size, total.size, len(parts), parts, total, **macros)
    return total
