"""The loop that moves points on the map."""

import numpy as np

from gpucvi._runtime.jit import inline, kernel

_LONGEST_STEP = 4.0


@inline
def _clip(step: float) -> float:
    return min(max(step, -_LONGEST_STEP), _LONGEST_STEP)


@kernel
def settle(
    positions: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    repulsions: np.ndarray,
    n_pushes: int,
    state: np.uint64,
) -> None:
    """Move `positions`, of shape (n, 2), in place, in one pass for each of `rates`.

    An edge takes part in the share of the passes that its weight gives. It then pulls its ends
    together, and `n_pushes` random points push its tail away. These are the gradients of
    -log(q) and -log(1 - q), for q = 1 / (1 + squared distance). One thread does all the work and
    draws its own random numbers, so the result depends on `state` alone.
    """
    n = np.uint64(len(positions))
    due = np.full(len(tails), 0.5)
    for epoch in range(len(rates)):
        rate, repulsion = rates[epoch], 2 * repulsions[epoch]
        for edge in range(len(tails)):
            due[edge] += weights[edge]
            if due[edge] < 1:
                continue
            due[edge] -= 1
            tail, head = tails[edge], heads[edge]
            x, y = positions[tail, 0], positions[tail, 1]
            dx, dy = x - positions[head, 0], y - positions[head, 1]
            pull = 2 * rate / (1 + dx * dx + dy * dy)
            positions[head, 0] += pull * dx
            positions[head, 1] += pull * dy
            x, y = x - pull * dx, y - pull * dy
            push_x = push_y = 0.0
            for _ in range(n_pushes):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                other = ((state >> np.uint64(32)) * n) >> np.uint64(32)
                dx, dy = x - positions[other, 0], y - positions[other, 1]
                squared = dx * dx + dy * dy
                push = repulsion / ((0.001 + squared) * (1 + squared))
                push_x += _clip(push * dx)
                push_y += _clip(push * dy)
            positions[tail, 0], positions[tail, 1] = x + rate * push_x, y + rate * push_y
