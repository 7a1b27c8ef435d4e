"""The `centres` primitives for sparse rows, so that seeding and Lloyd's algorithm serve them too.

`gpucvi.backend.cpu.centres` states what each does. The centres are dense, and all is on the host.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import WIDTH, item, load, splat, store
from gpucvi._runtime.threads import run_ranges
from gpucvi.backend import get_backend
from gpucvi.backend.assignment import SEED_BLOCK, Assignment
from gpucvi.backend.types import Array

_CLOSE = 1e-5  # under this share of the squared lengths, a product has lost too many digits
_DOUBT = 1e-6  # bounds the error of a distance, as a share of the lengths
_STEP = 2048  # rows of a task


class SparseRows:
    """A float64 CSR array with sorted columns. Only the rows taken by index are made dense."""

    def __init__(self, X: Any) -> None:
        self._X, self.shape, self.dtype = X, X.shape, X.dtype
        self.arrays = X.indptr.astype(np.int64), X.indices, X.data

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._X[rows].toarray()


def sparse_backend() -> Any:
    """Return as much of a backend as k-means uses, for `SparseRows`."""
    centres = SimpleNamespace(
        distances=distances,
        try_seeds=try_seeds,
        nearest=nearest,
        nearest_costs=nearest_costs,
        sums=sums,
        reassign=reassign,
    )
    return SimpleNamespace(xp=np, arrays=get_backend("cpu").arrays, centres=centres)


def distances(X: SparseRows, centres: Array) -> Array:
    costs = np.empty((len(X), len(centres)))
    run_ranges(_all_costs, len(X), _STEP, *X.arrays, *_lay_out(centres), costs)
    return costs.T


def try_seeds(
    X: SparseRows, weights: Array | None, centres: Array, closest: Array | None
) -> tuple[Array, Array]:
    capped = np.minimum(distances(X, centres), np.inf if closest is None else closest, order="C")
    weighted = capped if weights is None else capped * weights
    return capped, np.add.reduceat(weighted, np.arange(0, len(X), SEED_BLOCK), axis=1)


def nearest(X: SparseRows, centres: Array) -> Array:
    labels, margins, travel = np.zeros(len(X), np.int32), np.zeros(len(X)), np.zeros(len(centres))
    run_ranges(_assign, len(X), _STEP, *X.arrays, *_lay_out(centres), travel, labels, margins)
    return labels


def nearest_costs(X: SparseRows, centres: Array, labels: Array | None) -> Array:
    labels = nearest(X, centres) if labels is None else labels
    costs = np.empty(len(X))
    run_ranges(_own_costs, len(X), _STEP, *X.arrays, *_lay_out(centres), labels, costs)
    return costs


def sums(X: SparseRows, weights: Array | None, labels: Array, origins: Array) -> Array:
    return _change(X, weights, np.full_like(labels, -1), labels, origins)


def reassign(X: SparseRows, weights: Array | None, centres: Array, state: Assignment) -> Array:
    before, bounds = state.labels.copy(), (state.travel, state.labels, state.margins)
    run_ranges(_assign, len(X), _STEP, *X.arrays, *_lay_out(centres), *bounds)
    return _change(X, weights, before, state.labels, centres)


def _change(
    X: SparseRows, weights: Array | None, before: Array, labels: Array, origins: Array
) -> Array:
    weights = np.ones(len(X)) if weights is None else np.ascontiguousarray(weights)
    totals = np.zeros((len(origins), X.shape[1] + 2))
    _add_moves(*X.arrays, weights, before, labels, np.ascontiguousarray(origins), totals)
    return totals


def _lay_out(centres: Array) -> tuple[Array, Array]:
    """Return the centres column by column, with room for a last load, and their squared lengths."""
    table = get_backend("cpu").pairs.empty((centres.size + WIDTH,), np.float64)
    lengths = np.zeros(len(centres))
    table[centres.size :] = 0
    _transpose(np.ascontiguousarray(centres), table, lengths)
    return table, lengths


@kernel
def _transpose(centres: Array, table: Array, lengths: Array) -> None:
    k, d = centres.shape
    for column in range(d):
        for centre in range(k):
            value = centres[centre, column]
            table[column * k + centre] = value
            lengths[centre] += value * value


@inline
def _by_differences(
    low: int, high: int, columns: Array, values: Array, table: Array, lengths: Array, centre: int
) -> float:
    """Return a row's cost to one centre, which is exactly 0 if the two are equal."""
    stored, covered = 0.0, 0.0
    for at in range(low, high):
        own = item(table, item(columns, at) * len(lengths) + centre)
        stored += (item(values, at) - own) ** 2
        covered += own * own
    return stored + max(lengths[centre] - covered, 0.0)


@inline
def _measure(
    low: int, high: int, columns: Array, values: Array, table: Array, lengths: Array, costs: Array
) -> float:
    """Fill in a row's cost to every centre, and return the row's squared length."""
    k, length = len(lengths), 0.0
    for first in range(0, k, WIDTH):
        products, length = splat(0.0), 0.0
        for at in range(low, high):
            value = item(values, at)
            products += load(table, item(columns, at) * k + first) * value
            length += value * value
        store(costs, first, products)
    for centre in range(k):
        both = length + lengths[centre]
        costs[centre] = both - 2 * costs[centre]
        if costs[centre] < _CLOSE * both:
            costs[centre] = _by_differences(low, high, columns, values, table, lengths, centre)
    return length


@kernel
def _all_costs(
    start: int,
    stop: int,
    starts: Array,
    columns: Array,
    values: Array,
    table: Array,
    lengths: Array,
    found: Array,
) -> None:
    costs = np.empty(len(lengths) + WIDTH)
    for row in range(start, stop):
        _measure(starts[row], starts[row + 1], columns, values, table, lengths, costs)
        for centre in range(len(lengths)):
            found[row, centre] = costs[centre]


@kernel
def _own_costs(
    start: int,
    stop: int,
    starts: Array,
    columns: Array,
    values: Array,
    table: Array,
    lengths: Array,
    labels: Array,
    found: Array,
) -> None:
    for row in range(start, stop):
        low, high = starts[row], starts[row + 1]
        found[row] = _by_differences(low, high, columns, values, table, lengths, labels[row])


@kernel
def _assign(
    start: int,
    stop: int,
    starts: Array,
    columns: Array,
    values: Array,
    table: Array,
    lengths: Array,
    travel: Array,
    labels: Array,
    margins: Array,
) -> None:
    """Find the nearest centre of each row whose margin, as in `Assignment`, is used up."""
    costs = np.empty(len(lengths) + WIDTH)
    for row in range(start, stop):
        if labels[row] >= 0 and margins[row] > travel[labels[row]]:
            continue
        length = _measure(starts[row], starts[row + 1], columns, values, table, lengths, costs)
        best, second = 0, np.inf
        for centre in range(1, len(lengths)):
            second = min(second, max(costs[centre], costs[best]))
            if costs[centre] < costs[best]:
                best = centre
        lead = np.sqrt(second) * (1 - _DOUBT) - np.sqrt(costs[best]) - _DOUBT * np.sqrt(length)
        labels[row], margins[row] = best, lead + travel[best]


@kernel
def _add_moves(
    starts: Array,
    columns: Array,
    values: Array,
    weights: Array,
    before: Array,
    labels: Array,
    origins: Array,
    totals: Array,
) -> None:
    """Take each row that moved from its old cluster, and add it to its new one.

    Stored values and zeros are summed apart, so that equal rows are exactly their own mean.
    """
    k, d = origins.shape
    moved, stored = np.flatnonzero(before != labels), np.empty(d)
    for cluster in range(k):  # one at a time, so that its sums stay in cache
        stored[:] = 0
        for row in moved:
            sign = int(labels[row] == cluster) - int(before[row] == cluster)
            if sign != 0 and weights[row] > 0:
                weight = sign * weights[row]
                totals[cluster, d] += weight
                totals[cluster, d + 1] += sign
                for at in range(starts[row], starts[row + 1]):
                    column = columns[at]
                    totals[cluster, column] += weight * (values[at] - origins[cluster, column])
                    stored[column] += weight
        mass = totals[cluster, d]
        for column in range(d):
            totals[cluster, column] -= (mass - stored[column]) * origins[cluster, column]
