"""Colours for clusters that stay apart, also for readers who confuse red and green."""

from functools import cache

import numpy as np

NOISE = "#b4b4b4"
INK = "#1c2430"
DISTINCT = 128  # later clusters reuse colours
# From Okabe and Ito's palette and Paul Tol's.
_FIRST = "0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "332288", "882255"
# On linear RGB: normal sight, then no red and no green cones (Viénot, Brettel and Mollon, 1999).
_SIGHTS = (
    np.eye(3),
    np.array([[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]]),
    np.array([[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]]),
)
# The two matrices of OKLab (Ottosson, 2020), in which distances are as they look.
_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_LAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def colour(cluster: int) -> str:
    """Return a cluster's colour, which depends on its number alone; -1 is noise."""
    if cluster < 0:
        return NOISE
    return "#" + (_FIRST if cluster < len(_FIRST) else _all())[cluster % DISTINCT]


@cache
def _all() -> tuple[str, ...]:
    """Go on from the first colours, each time with the one that looks least like any before."""
    steps = np.arange(0, 256, 17)
    grid = np.stack(np.meshgrid(steps, steps, steps), -1).reshape(-1, 3)
    lightness, *hue = _looks(grid)[0].T
    chroma = np.hypot(*hue)
    # Neither grey, nor lost on white, nor garish.
    grid = grid[(lightness > 0.33) & (lightness < 0.87) & (chroma > 0.06) & (chroma < 0.21)]
    looks, chosen = _looks(grid), list(_FIRST)

    def gaps(code: str) -> np.ndarray:
        own = _looks(np.array([list(bytes.fromhex(code))]))
        normal, *blind = np.linalg.norm(looks - own, axis=2)
        return np.minimum(normal / 2, np.min(blind, axis=0))

    nearest = np.min([gaps(code) for code in (*chosen, NOISE[1:])], axis=0)
    while len(chosen) < DISTINCT:
        chosen.append(bytes(grid[nearest.argmax()].tolist()).hex())
        nearest = np.minimum(nearest, gaps(chosen[-1]))
    return tuple(chosen)


def _looks(rgb: np.ndarray) -> np.ndarray:
    """Return OKLab coordinates, of shape (sights, colours, 3)."""
    linear = (rgb / 255) ** 2.2
    return np.array([np.cbrt((linear @ s.T).clip(0, 1) @ _CONES.T) @ _LAB.T for s in _SIGHTS])
