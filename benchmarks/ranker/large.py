"""Generated problems that only large data can pose: thousands of groups, or very thin gaps."""

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.families import rotation, stack
from benchmarks.ranker import realistic
from benchmarks.ranker.growth import grown


def _sizes(rng, n, k, least):
    shares = (np.ones(k), 1 / np.arange(1, k + 1), rng.lognormal(0, 0.7, k))[rng.integers(3)]
    return np.maximum((n * shares / shares.sum()).astype(int), least)


def _spaced(rng, k, d, gap):
    """Return up to k centres that lie at least `gap` apart, on a grid or at random."""
    if d <= 3 and rng.random() < 0.4:
        return gap * np.indices([int(k ** (1 / d)) + 1] * d).reshape(d, -1).T[:k]
    centres = rng.random((k + k // 2 + 1, d))
    gaps = cKDTree(centres).query(centres, 2)[0][:, 1]
    kept = np.argsort(-gaps)[:k]
    return centres[kept] * gap / gaps[kept].min()


def blobs(rng):
    """From two to thousands of groups, which touch or lie far apart."""
    k = int(10 ** rng.uniform(0.3, 3.5))
    d, n = (
        rng.choice([2, 2, 3, 5, 10, 30]),
        min(max(grown(rng, 0), k * rng.integers(40, 160)), 200_000),
    )
    centres = _spaced(rng, k, d, rng.choice([3.5, 4.5, 6, 9, 20]))
    labels = np.repeat(np.arange(len(centres)), _sizes(rng, n, len(centres), 30))
    X = centres[labels] + rng.normal(size=(len(labels), d))
    count = int(len(X) * rng.choice([0, 0, 0.001, 0.02]))
    far = rng.uniform(X.min(0) - 30, X.max(0) + 30, (count, d))
    return np.r_[X, far], np.r_[labels, np.full(count, -1)]


def rare_groups(rng):
    """A few large groups, and small ones far from them that a sample would miss."""
    k, rare, d = rng.integers(1, 6), rng.integers(1, 5), rng.choice([2, 3, 8])
    sizes = np.r_[_sizes(rng, grown(rng, 0), k, 500), rng.integers(25, 150, rare)]
    centres = _spaced(rng, k + rare, d, rng.uniform(12, 30))
    return stack(
        [centre + rng.normal(size=(n, d)) for centre, n in zip(centres, sizes, strict=True)]
    )


def rare_beside_one(rng):
    """One large group, and one or two tiny ones far from it."""
    d = rng.choice([1, 2, 2, 3, 8, 20])
    parts = [rng.normal(size=(grown(rng, 0), d))]
    for side in (1, -1)[: rng.integers(1, 3)]:
        centre = (
            side * rotation(rng, d)[0] * rng.uniform(11, 30)
            if d > 1
            else side * rng.uniform(11, 30)
        )
        parts.append(
            centre + rng.normal(size=(rng.integers(22, 120), d)) * rng.choice([0.05, 0.3, 1])
        )
    return stack(parts)


def far_outliers(rng):
    """A few groups, and outliers so far off that they are each other's neighbours."""
    k, d = rng.integers(1, 8), rng.choice([2, 3, 5, 8, 16])
    centres = _spaced(rng, k + 1, d, rng.uniform(7, 15))[:k]
    labels = np.repeat(np.arange(k), _sizes(rng, grown(rng, 0), k, 500))
    far = centres.mean(axis=0) + rng.uniform(-1, 1, (rng.integers(20, 250), d)) * rng.uniform(
        40, 150
    )
    X = centres[labels] + rng.normal(size=(len(labels), d))
    return np.r_[X, far], np.r_[labels, np.full(len(far), -1)]


def thin_bands(rng):
    """Rings or lines that lie so close that only many rows tell them apart."""
    k, n, is_ring = rng.integers(2, 5), grown(rng, 0) * rng.choice([1, 3]), rng.random() < 0.6
    labels, t = rng.integers(k, size=n), rng.uniform(0, 2 * np.pi, n)
    width = 2 * np.pi * k / n * rng.uniform(5, 60)
    across = 1 + width * (rng.uniform(5, 12) * labels + rng.normal(size=n))
    return (
        across[:, None] * np.c_[np.cos(t), np.sin(t)]
        if is_ring
        else np.c_[t, across] @ rotation(rng, 2)
    ), labels


def planted_topics(rng):
    k, d = int(10 ** rng.uniform(1, 3)), rng.choice([64, 128])
    labels = np.repeat(np.arange(k), _sizes(rng, max(grown(rng, 0), 60 * k), k, 30))
    X = rng.normal(size=(k, d))[labels] + rng.uniform(0.4, 1.3) * rng.normal(size=(len(labels), d))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), labels


def many_intents(rng):
    return realistic.intents(rng, int(10 ** rng.uniform(1.4, 2.7)))


def many_texts(rng):
    return realistic.texts(rng, int(10 ** rng.uniform(0.6, 2.6)))
