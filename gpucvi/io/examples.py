"""Small generated tables with known clusters, for a first run without a file."""

from collections.abc import Callable

import numpy as np

from gpucvi.io.table import Table

TRUTH = "truth"

Groups = list[np.ndarray]


def _blobs(random: np.random.Generator) -> Groups:
    """Five round clusters of different sizes and spreads."""
    shapes = [
        (0, 0, 1, 600),
        (9, 1, 0.7, 400),
        (4, 8, 1.1, 500),
        (-6, 7, 0.6, 200),
        (13, 9, 0.8, 300),
    ]
    return [random.normal((x, y), spread, (size, 2)) for x, y, spread, size in shapes]


def _arc(random: np.random.Generator, size: int, radius: float, turn: float) -> np.ndarray:
    angles = random.uniform(0, 2 * np.pi * turn, size)
    return radius * np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 0.06, (size, 2))


def _moons(random: np.random.Generator) -> Groups:
    """Two interlocking half circles, which no straight border parts."""
    return [_arc(random, 750, 1, 0.5), (1, 0.4) - _arc(random, 750, 1, 0.5)]


def _rings(random: np.random.Generator) -> Groups:
    """Three rings around one centre."""
    return [_arc(random, 400 * radius, radius, 1) for radius in (1, 2, 3)]


def _embedding(random: np.random.Generator) -> Groups:
    """Eight clusters in 32 dimensions."""
    return [random.normal(centre, 1, (250, 32)) for centre in random.normal(0, 2, (8, 32))]


EXAMPLES: dict[str, Callable[[np.random.Generator], Groups]] = {
    "blobs": _blobs,
    "moons": _moons,
    "rings": _rings,
    "embedding": _embedding,
}


def make_example(name: str) -> Table:
    """Generate an example: the columns x1, x2 and so on, and the true cluster in `TRUTH`."""
    random = np.random.default_rng(0)
    groups = EXAMPLES[name](random)
    truth = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = random.permutation(len(truth))
    columns = {f"x{j}": values for j, values in enumerate(np.concatenate(groups)[order].T, 1)}
    return Table(f"the {name} example", columns | {TRUTH: truth[order]})
