"""Generated problems of the kinds that users bring, each with an answer that anyone would give.

`STUDIED` served to find the rule's faults. `HELD_OUT` played no part in choosing the rule.
"""

import numpy as np

from benchmarks.families import blobs, curves, rotation, spaced_centres, stack


def _around(rng, centres, sizes, spread=1.0):
    spreads = np.broadcast_to(spread, len(centres))
    parts = zip(centres, sizes, spreads, strict=True)
    return stack([c + s * rng.normal(size=(n, len(c))) for c, n, s in parts])


def _shape(rng):
    return rng.choice([150, 500, 2000]), rng.choice([1, 2, 2, 3, 5, 12])


def _student(rng, n, d, freedom):
    return rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(freedom, (n, 1)) / freedom)


def _with_background(rng, X, labels):
    count = int(len(X) * rng.uniform(0.05, 0.43))  # 5% to 30% of all rows
    margin = 0.15 * np.ptp(X, axis=0)
    background = rng.uniform(X.min(0) - margin, X.max(0) + margin, (count, X.shape[1]))
    return np.vstack([X, background]), np.r_[labels, np.full(count, -1)]


def _unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def one_log_normal(rng):
    return stack([rng.lognormal(0, rng.uniform(0.4, 1.3), _shape(rng))])


def one_heavy_tailed(rng):
    return stack([_student(rng, *_shape(rng), rng.uniform(1.5, 5))])


def one_of_counts(rng):
    n, d = _shape(rng)
    return stack([rng.poisson(10 ** rng.uniform(0.3, 1.7, d), (n, d)).astype(float)])


def one_with_outliers(rng):
    n, d = rng.choice([300, 1500, 5000]), rng.choice([1, 2, 4, 10])
    far = rng.uniform(-1, 1, (int(n * rng.uniform(0.005, 0.1)), d)) * rng.uniform(8, 40)
    return np.r_[rng.normal(size=(n, d)), far], np.repeat([0, -1], [n, len(far)])


def heavy_tailed(rng):
    k, d = rng.integers(2, 9), rng.choice([2, 3, 8])
    centres, freedom = spaced_centres(rng, k, d, rng.uniform(10, 16)), rng.uniform(1.5, 3)
    return stack([c + _student(rng, rng.integers(80, 400), d, freedom) for c in centres])


def in_background(rng):
    return _with_background(rng, *blobs(rng, gaps=(7, 14), d=rng.choice([2, 2, 3, 6])))


def giant(rng):
    """One group of 10 to 70 times the rows of the others."""
    k, d = rng.integers(2, 6), rng.choice([2, 3, 10])
    sizes = [rng.integers(1500, 2800), *rng.integers(40, 150, k - 1)]
    return _around(rng, spaced_centres(rng, k, d, rng.uniform(7, 11)), sizes)


def rare(rng):
    """One or two groups of 2% to 15% of the rows of another, which they nearly touch."""
    k, d, n = rng.integers(2, 4), rng.choice([1, 2, 2, 3, 10]), rng.choice([400, 1500, 3000])
    sizes = [n, *(n * rng.uniform(0.02, 0.15, k - 1) + 12).astype(int)]
    return _around(rng, spaced_centres(rng, k, d, rng.uniform(6, 9)), sizes)


def diffuse(rng):
    """A wide, sparse group beside tight ones, which is no background."""
    k, d, spread = rng.integers(3, 7), rng.choice([2, 2, 3, 8]), rng.uniform(3, 10)
    centres = spaced_centres(rng, k, d, spread * rng.uniform(3.5, 6))
    return _around(rng, centres, rng.integers(60, 400, k), [spread] + [1] * (k - 1))


def hundreds(rng):
    k, d = rng.integers(50, 301), rng.choice([2, 3, 10])
    return _around(rng, spaced_centres(rng, k, d, 9), rng.integers(15, 45, k))


def counts(rng):
    k, d = rng.integers(2, 7), rng.choice([2, 4, 12])
    rates = (1 + spaced_centres(rng, k, d, rng.uniform(3, 4.5))) ** 2
    return stack([rng.poisson(r, (rng.integers(100, 500), d)).astype(float) for r in rates])


def parallel(rng):
    k, d = rng.integers(2, 7), rng.choice([2, 2, 3])
    centres = np.arange(k)[:, None] * np.eye(d)[1] * rng.uniform(7, 11)
    X, labels = _around(rng, centres, rng.integers(150, 500, k))
    X[:, 0] *= rng.uniform(5, 25)
    return X @ rotation(rng, d), labels


def idle_columns(rng):
    X, labels = blobs(rng, gaps=(7, 11), d=rng.choice([2, 3]))
    return np.c_[X, rng.uniform(1, 1.6) * rng.normal(size=(len(X), rng.integers(5, 60)))], labels


def topics(rng):
    k, d = rng.integers(20, 101), rng.choice([64, 128, 384])
    X, labels = _around(
        rng, rng.normal(size=(k, d)), rng.integers(20, 70, k), rng.uniform(0.6, 1.3)
    )
    return _unit(X), labels


def one_column(rng):
    k = rng.integers(2, 7)
    centres = np.cumsum(rng.uniform(6, 12, (k, 1)), axis=0)
    return _around(rng, centres, rng.integers(1, 4, k) * rng.choice([25, 100, 300]))


def few_rows(rng):
    k, d = rng.integers(2, 6), rng.choice([2, 2, 4, 8])
    sizes = np.maximum(rng.uniform(0.6, 1.4, k) * rng.integers(30, 200) / k, 8).astype(int)
    return _around(rng, spaced_centres(rng, k, d, rng.uniform(6, 10)), sizes)


def large(rng):
    k, d = rng.choice([1, 3, 8, 40]), rng.choice([2, 5])
    sizes = (60_000 * rng.dirichlet(np.full(k, 2))).astype(int) + 300
    X, labels = _around(rng, spaced_centres(rng, k, d, 8), sizes)
    return np.exp(X / X.std(0) * 0.5), labels


def nested(rng):
    """Groups of groups, of which either level is right."""
    outer, inner, d = rng.integers(2, 6), rng.integers(2, 6), rng.choice([2, 5])
    places = spaced_centres(rng, outer, d, rng.uniform(40, 150))
    centres = np.vstack([place + spaced_centres(rng, inner, d, 7) for place in places])
    X, labels = _around(rng, centres, rng.integers(40, 150, len(centres)))
    return X, labels, labels // inner


def one_of_customers(rng):
    """Skewed columns that go together, in units of their own."""
    n, d = _shape(rng)
    factor = rng.normal(size=(n, 1)) * rng.uniform(0, 1, d) + 0.6 * rng.normal(size=(n, d))
    return stack([np.exp(factor * rng.uniform(0.3, 1.2, d)) * 10 ** rng.uniform(0, 3, d)])


def one_of_waits(rng):
    n, d = _shape(rng)
    return stack([rng.gamma(rng.uniform(0.7, 3, d), size=(n, d))])


def one_of_returns(rng):
    n, d = _shape(rng)
    return stack([rng.laplace(size=(n, d)) @ rng.normal(size=(d, d))])


def lopsided(rng):
    k, d = rng.integers(2, 8), rng.choice([2, 3, 6])
    tails = (rng.lognormal(0, 0.7, (rng.integers(100, 400), d)) for _ in range(k))
    return stack([c + next(tails) for c in spaced_centres(rng, k, d, rng.uniform(8, 13))])


def shapes_in_background(rng):
    if rng.random() < 0.5:
        return _with_background(rng, *curves(rng))
    k = rng.integers(3, 12)
    centres = spaced_centres(rng, k, 2, 14)
    return _with_background(
        rng, *_around(rng, centres, rng.integers(80, 300, k), rng.uniform(0.5, 2, k))
    )


def zipf_sizes(rng):
    k, d = rng.integers(4, 16), rng.choice([2, 4, 16])
    sizes = np.maximum(2000 / np.arange(1, k + 1) ** rng.uniform(1.2, 2), 30).astype(int)
    return _around(rng, spaced_centres(rng, k, d, 9), sizes)


def grid(rng):
    side = rng.integers(7, 17)
    centres = np.indices((side, side)).reshape(2, -1).T * rng.uniform(8, 12)
    return _around(rng, centres, np.full(side**2, rng.integers(15, 40)))


def word_counts(rng):
    k, d = rng.integers(2, 9), rng.choice([10, 40, 150])
    shares, length = rng.dirichlet(np.full(d, 0.3), k), rng.integers(60, 200)
    lengths = (rng.poisson(length, rng.integers(80, 300)) for _ in range(k))
    return stack([rng.multinomial(next(lengths), p).astype(float) for p in shares])


def sheared(rng):
    X, labels = blobs(rng, gaps=(7, 10), d=(d := rng.choice([2, 2, 4])))
    return X @ rotation(rng, d) * np.geomspace(1, rng.uniform(3, 7), d) @ rotation(rng, d), labels


def idle_uniform_columns(rng):
    X, labels = blobs(rng, gaps=(8, 12), d=rng.choice([2, 4]))
    return np.c_[X, rng.uniform(0, rng.uniform(3, 8), (len(X), rng.integers(2, 20)))], labels


def uneven_topics(rng):
    """Unit vectors in a narrow cone, with a few directions that matter most."""
    k, d = rng.integers(20, 101), rng.choice([96, 256])
    sizes = np.maximum(rng.lognormal(3.5, 0.8, k), 15).astype(int)
    X, labels = _around(rng, rng.normal(size=(k, d)), sizes, rng.uniform(0.5, 1, k))
    return _unit((X + 2) * np.arange(1, d + 1) ** -0.35), labels


def prices(rng):
    k = rng.integers(2, 5)
    levels = np.cumsum(rng.uniform(0.6, 1, (k, 1)), axis=0)
    X, labels = _around(rng, levels, rng.integers(60, 700, k), 0.08)
    return (10 * np.exp(X)).round(2), labels


def few_wide_rows(rng):
    k, d = rng.integers(2, 6), rng.choice([20, 100, 1000])
    return _around(rng, rng.normal(size=(k, d)) * rng.uniform(1, 2), rng.integers(10, 40, k))


def hot_spots(rng):
    k = rng.integers(5, 60)
    sizes = (50_000 * rng.dirichlet(np.ones(k))).astype(int) + 300
    centres = spaced_centres(rng, k, 2, 14)
    return _with_background(rng, *_around(rng, centres, sizes, rng.uniform(0.5, 1.5, k)))


def pair_and_loners(rng):
    """Two groups close together, and others far off."""
    d, far = rng.choice([2, 3, 10]), rng.integers(1, 5)
    centres = spaced_centres(rng, far + 1, d, rng.uniform(25, 80))
    centres = np.r_[centres, centres[:1] + 7 * np.eye(d)[0]]
    X, labels = _around(rng, centres, rng.integers(100, 400, far + 2))
    return X, labels, labels % (far + 1)


STUDIED = (
    *(one_log_normal, one_heavy_tailed, one_of_counts, heavy_tailed, in_background, giant),
    *(hundreds, counts, parallel, idle_columns, topics, one_column, few_rows, large, nested),
    *(one_with_outliers, rare, diffuse),
)
HELD_OUT = (
    *(one_of_customers, one_of_waits, one_of_returns, lopsided, shapes_in_background, zipf_sizes),
    *(grid, word_counts, sheared, idle_uniform_columns, uneven_topics, prices, few_wide_rows),
    *(hot_spots, pair_and_loners),
)
