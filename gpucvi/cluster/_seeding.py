"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), which can be continued to a larger k."""

import threading

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.assignment import SEED_BLOCK
from gpucvi.backend.types import Array


class Seeding:
    """A sequence of rows whose first k start k-means with k clusters.

    Each is the best of a few rows drawn in proportion to their cost so far. The number of draws
    depends on the step and not on k, which is what lets all k share one sequence.
    """

    def __init__(
        self, backend: Backend, X: Array, weights: Array | None, random: np.random.Generator
    ) -> None:
        self._backend, self._X, self._weights, self._random = backend, X, weights, random
        self._rows: list[int] = []
        self._costs: Array = None  # each row's squared distance to its nearest seed
        self._sums = np.ones(1)  # the weighted costs of each block, on the host
        self._lock = threading.Lock()

    def first(self, k: int) -> list[int]:
        """Return k rows, or all the distinct rows that have weight if those are fewer."""
        with self._lock:
            while len(self._rows) < k and self._sums.any():
                self._keep_best(self._draw() if self._rows else self._draw_first())
            return self._rows[:k]

    def _draw_first(self) -> np.ndarray:
        share = self._random.random(1)
        if self._weights is None:
            return (share * len(self._X)).astype(np.int64)
        ends = self._backend.arrays.to_host(self._weights).cumsum()
        return ends.searchsorted(share * ends[-1], "right")

    def _draw(self) -> np.ndarray:
        """Draw blocks, then a row in each; only those blocks' costs come to the host."""
        arrays, n = self._backend.arrays, len(self._X)
        shares = self._random.random((2, 4 if len(self._rows) < 16 else 8))
        ends = self._sums.cumsum()
        starts = ends.searchsorted(shares[0] * ends[-1], "right") * SEED_BLOCK
        rows = starts[:, None] + np.arange(SEED_BLOCK)
        inside = arrays.asarray(np.minimum(rows, n - 1))
        costs = self._costs[inside] * (1 if self._weights is None else self._weights[inside])
        ends = (arrays.to_host(costs) * (rows < n)).cumsum(axis=1, dtype=np.float64)
        return starts + (ends <= shares[1, :, None] * ends[:, -1:]).sum(axis=1)

    def _keep_best(self, rows: np.ndarray) -> None:
        arrays = self._backend.arrays
        centres = self._X[arrays.asarray(rows)].astype(np.float64)
        costs, sums = self._backend.centres.try_seeds(self._X, self._weights, centres, self._costs)
        sums = arrays.to_host(sums)
        totals = sums.sum(axis=1)
        best = int((totals <= totals.min() * (1 + 1e-9)).argmax())  # rounding breaks no tie
        self._rows.append(int(rows[best]))
        self._costs, self._sums = costs[best].copy(), sums[best]
