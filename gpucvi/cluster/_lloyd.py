"""Lloyd's algorithm. The rows stay on the backend, and the centres move on the host."""

from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.assignment import Assignment, cost_slack
from gpucvi.backend.types import Array


class Solution(NamedTuple):
    """Centres, and each row's nearest."""

    centres: np.ndarray  # (k, d) float64, on the host
    labels: Array  # (n,) int32
    n_iter: int


def lloyd(
    backend: Backend,
    X: Array,
    weights: Array | None,
    centres: np.ndarray,
    max_iter: int,
    tolerance: float,
) -> Solution:
    """Iterate until the squared moves of the centres add up to at most `tolerance`.

    A centre is the mean of its rows, so only the rows that come or go can move it. They are summed
    about the centre itself, which keeps the precision wherever the origin is.
    """
    xp, arrays = backend.xp, backend.arrays
    k, d = centres.shape
    slack = cost_slack(X)
    labels, margins = xp.full(len(X), -1, xp.int32), xp.zeros(len(X))
    travel, masses = np.zeros(k), np.zeros((k, 2))  # each cluster's weight, and rows with weight
    n_iter, shift = 0, np.inf
    while shift > 0:
        state = Assignment(labels, margins, arrays.asarray(travel), slack)
        sums = arrays.to_host(backend.centres.reassign(X, weights, arrays.asarray(centres), state))
        if shift <= tolerance or n_iter == max_iter:
            break
        masses += sums[:, d:]
        if masses[:, 1].all():
            moved = centres + sums[:, :d] / masses[:, :1]
        else:
            moved = _fill_empty(backend, X, weights, centres, labels, masses[:, 1] == 0)
            labels[:], margins[:], masses[:] = -1, 0, 0
        moves = moved.astype(X.dtype).astype(np.float64, copy=False) - centres.astype(X.dtype)
        squares = np.einsum("ij,ij->i", moves, moves)
        lengths = np.sqrt(squares) * (1 + 4 * slack)
        travel += lengths + lengths.max()
        centres, n_iter, shift = moved, n_iter + 1, squares.sum()
    if not masses.any():
        labels = backend.centres.nearest(X, arrays.asarray(centres))
    return Solution(centres, labels, n_iter)


def lloyd_after_cuml(
    cuml: Any,
    backend: Backend,
    X: Array,
    weights: Array | None,
    centres: np.ndarray,
    max_iter: int,
    tolerance: float,
) -> Solution:
    """Do as `lloyd`, but leave the early iterations to cuML, whose sums vary from run to run."""

    def finish(most: int) -> tuple[Solution, int]:
        start, done = centres, 0
        if most:
            start, done = cuml.advance_centres(X, weights, centres, most, 100 * tolerance)
        found = lloyd(backend, X, weights, start, max_iter - done, tolerance)
        return found._replace(n_iter=found.n_iter + done), done

    found, done = finish(max_iter - 1)
    if done and found.n_iter == done + 1 < max_iter:  # cuML's last may have been the one to stop at
        found, _ = finish(done - 1)
    return found


def _means(
    backend: Backend, X: Array, weights: Array | None, labels: Array, origins: np.ndarray
) -> np.ndarray:
    """Return each cluster's mean, on the host; an empty cluster stays at its origin."""
    arrays = backend.arrays
    sums = arrays.to_host(backend.centres.sums(X, weights, labels, arrays.asarray(origins)))
    return origins + sums[:, :-2] / np.where(sums[:, -1:] > 0, sums[:, -2:-1], 1)


def _fill_empty(
    backend: Backend,
    X: Array,
    weights: Array | None,
    centres: np.ndarray,
    labels: Array,
    is_empty: np.ndarray,
) -> np.ndarray:
    """Give the rows farthest from their centres to the empty clusters, and return the means."""
    arrays = backend.arrays
    costs = backend.centres.nearest_costs(X, arrays.asarray(centres), labels)
    costs = arrays.to_host(costs if weights is None else costs * (weights > 0))
    rows = arrays.asarray(_farthest(costs, arrays.to_host(labels), int(is_empty.sum())))
    filled, origins = np.flatnonzero(is_empty)[: len(rows)], centres.copy()
    labels[rows], origins[filled] = arrays.asarray(filled), arrays.to_host(X[rows])
    return _means(backend, X, weights, labels, origins)


def _farthest(costs: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows of the highest positive costs.

    Of a cluster's rows of equal cost only the first counts. They may be copies, and all but one of
    the clusters that took those would stay empty.
    """
    size = count
    while True:
        least = np.partition(costs, -size)[-size]
        rows = np.flatnonzero((costs >= least) & (costs > 0))
        rows = np.sort(rows[np.unique(costs[rows] + 1j * labels[rows], return_index=True)[1]])
        if len(rows) >= count or least == 0 or size == len(costs):
            return rows[np.argsort(-costs[rows], kind="stable")[:count]]
        size = min(16 * size, len(costs))
