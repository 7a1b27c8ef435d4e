"""Generated clustering problems, for checking `select` on data that it was not designed on."""

import numpy as np

from benchmarks.suite import Problem


def _sizes(rng, k, uneven):
    shares = np.exp(rng.uniform(0, np.log(uneven), k))
    return np.maximum((rng.integers(400, 2500) * shares / shares.sum()).astype(int), 30)


def spaced_centres(rng, k, d, gap):
    """Random centres, the nearest two of which are about `gap` apart."""
    centres, side = [], gap * k ** (1 / d) / max(np.sqrt(d / 6), 1)
    while len(centres) < k:
        new, side = rng.uniform(0, side, d), side * 1.005
        if all(np.linalg.norm(new - old) >= gap for old in centres):
            centres.append(new)
    return np.array(centres)


def stack(parts):
    return np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def rotation(rng, d):
    return np.linalg.qr(rng.normal(size=(d, d)))[0]


def blobs(rng, gaps=(5, 9), uneven=2, d=None):
    k, d = rng.choice([2, 3, 4, 6, 9, 14]), d or rng.choice([2, 2, 3, 5, 10, 30])
    centres = spaced_centres(rng, k, d, rng.uniform(*gaps))
    return stack(
        [c + rng.normal(size=(n, d)) for c, n in zip(centres, _sizes(rng, k, uneven), strict=True)]
    )


def touching(rng):
    return blobs(rng, gaps=(3.3, 4.5))


def uneven(rng):
    k, d = rng.integers(3, 9), rng.choice([2, 2, 4, 12])
    parts = zip(spaced_centres(rng, k, d, 7), _sizes(rng, k, 15), strict=True)
    return stack([c + rng.uniform(0.25, 1.5) * rng.normal(size=(n, d)) for c, n in parts])


def stretched(rng):
    k, d = rng.integers(2, 8), rng.choice([2, 3, 6, 20])
    parts = zip(spaced_centres(rng, k, d, 8), _sizes(rng, k, 3), strict=True)
    shapes = [np.geomspace(2.5, 0.3, d)[:, None] * rotation(rng, d) for _ in range(k)]
    return stack([c + rng.normal(size=(n, d)) @ shapes.pop() for c, n in parts])


def curves(rng):
    """Spiral arms, or rings one inside another."""
    k, twist, parts = rng.integers(2, 5), rng.choice([0, 3, 5]), []
    for arm, n in enumerate(_sizes(rng, k, 1.5) + 150):
        t = rng.random(n)
        radius = 1 + 3 * t if twist else np.full(n, 1.0 + arm)
        angle = twist * t + 2 * np.pi * arm / k if twist else 2 * np.pi * t
        parts.append(radius[:, None] * np.c_[np.cos(angle), np.sin(angle)])
    X, labels = stack(parts)
    return X + rng.uniform(0.04, 0.11) * rng.normal(size=X.shape), labels


def cluttered(rng):
    """Groups or curves, with uniform noise around them."""
    X, labels = blobs(rng, d=2) if rng.random() < 0.6 else curves(rng)
    clutter = rng.uniform(X.min(0), X.max(0), (int(len(X) * rng.uniform(0.05, 0.25)), 2))
    return np.vstack([X, clutter]), np.r_[labels, np.full(len(clutter), -1)]


def outliers(rng):
    """Heavy tails, and a few rows far from everything."""
    k, d = rng.integers(2, 7), rng.choice([2, 4, 10])
    parts = zip(spaced_centres(rng, k, d, 8), _sizes(rng, k, 2), strict=True)
    X, labels = stack([c + rng.standard_t(4, (n, d)) for c, n in parts])
    far = rng.normal(size=d) * 100 + rng.normal(size=(rng.integers(2, 8), d))
    return np.vstack([X, far]), np.r_[labels, np.full(len(far), -1)]


def units(rng):
    """Groups in columns of very different units, some of which are noise."""
    X, labels = blobs(rng, gaps=(5, 8), d=rng.choice([2, 4, 8]))
    X = np.c_[X, rng.normal(size=(len(X), rng.integers(1, 3)))]
    return X * 10 ** rng.uniform(-2, 3, X.shape[1]), labels


def embeddings(rng):
    """Groups of low intrinsic dimension, bent into many columns."""
    X, labels = blobs(rng, gaps=(4.5, 7), uneven=4, d=rng.choice([4, 8]))
    width = rng.choice([32, 96])
    bent = np.tanh(
        (X - X.mean(0)) @ rng.normal(size=(X.shape[1], width)) / 6 + rng.normal(size=width)
    )
    return bent + rng.uniform(0.05, 0.3) * rng.normal(size=bent.shape), labels


def crowded(rng):
    """Many oval groups that touch."""
    k, d = rng.choice([5, 8, 12, 20, 35]), rng.choice([2, 2, 3, 6])
    centres, n = spaced_centres(rng, k, d, rng.uniform(3.2, 5)), rng.integers(40, 2500 // k)
    shapes = [rng.uniform(0.6, 1.25, (d, 1)) * rotation(rng, d) for _ in range(k)]
    return stack([c + rng.normal(size=(n, d)) @ shapes.pop() for c in centres])


def skewed(rng):
    """Groups in log-normal columns."""
    X, labels = blobs(rng, gaps=(4, 6.5), uneven=4, d=rng.choice([2, 4, 8, 16]))
    return np.exp((X - X.mean(0)) / X.std(0) * rng.uniform(0.1, 0.8, X.shape[1])), labels


def latent(rng):
    """Groups that touch in a few factors, mixed into many noisy columns."""
    X, labels = blobs(rng, gaps=(3.5, 6), uneven=5, d=rng.choice([3, 5, 8]))
    mixed = X @ rng.normal(size=(X.shape[1], rng.choice([12, 30, 60]))) / np.sqrt(X.shape[1])
    return mixed + rng.uniform(0.3, 1.2) * rng.normal(size=mixed.shape), labels


def coded(rng):
    """Groups beside columns of two to four values that have nothing to do with them."""
    X, labels = blobs(rng, gaps=(5, 8), d=rng.choice([2, 3, 5]))
    codes = rng.integers(
        rng.choice([2, 2, 3, 4], count := rng.integers(1, 5)), size=(len(X), count)
    )
    return np.c_[X / X.std(0) * 10 ** rng.uniform(-0.5, 2), codes], labels


FAMILIES = blobs, touching, uneven, stretched, curves, cluttered, outliers, units, embeddings
TABLES = crowded, skewed, latent, coded


def load_families(count, seed=0, families=FAMILIES):
    """Yield `count` problems of each family."""
    for number, family in enumerate(families):
        for trial in range(count):
            rng = np.random.default_rng([seed, number, trial])
            X, *levels = family(rng)
            order = rng.permutation(len(X))
            references = [labels[order] for labels in levels]
            yield Problem(family.__name__, f"{family.__name__} {trial}", X[order], references)


def load_structureless(seed=0):
    """Yield uniform and single-Gaussian data, round and stretched, in 2 to 50 columns."""
    rng = np.random.default_rng(seed)
    for d in 2, 3, 5, 10, 20, 50:
        for n in 150, 600, 2500:
            for name, X in {
                "uniform": rng.random((n, d)),
                "uniform box": rng.random((n, d)) * rng.uniform(1, 8, d),
                "Gaussian": rng.normal(size=(n, d)),
                "correlated Gaussian": rng.normal(size=(n, d)) @ rng.normal(size=(d, d)),
            }.items():
                yield Problem(name, f"{name} {n} x {d}", X, [np.zeros(n, int)])
