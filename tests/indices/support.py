"""Small data and quick options on which every index can be scored."""

import numpy as np

from gpucvi.indices.registry import INTERNAL

QUICK = {"gap": {"n_references": 2, "n_init": 1}, "dcsi": {"min_samples": 2}}
SINGLE = [name for name, index in INTERNAL.items() if not index.relative]


def make(n=72, d=2):
    """Return three groups on a lattice that 1e9 shifts exactly, and partitions of 2 to 4."""
    groups = np.arange(n) % 3
    X = np.random.default_rng(5).normal(size=(n, d)) + 4 * np.eye(3, d)[groups]
    split = np.where((groups == 0) & (X[:, 0] > np.median(X[::3, 0])), 3, groups)
    return np.round(X * 2**20) / 2**20, {"two": groups % 2, "three": groups, "four": split}
