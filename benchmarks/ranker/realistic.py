"""Generated imitations of real data, whose classes overlap, nest and differ in size."""

import numpy as np
import pandas as pd

from benchmarks.families import rotation, spaced_centres, stack
from benchmarks.ranker.growth import grown


def _classes(rng, n, k, least=6):
    """Draw labels, from equally large classes to very uneven ones."""
    n = grown(rng, n)
    shares = rng.lognormal(0, rng.choice([0.05, 0.4, 0.8, 1.3]), k)
    return np.repeat(np.arange(k), np.maximum((n * shares / shares.sum()).astype(int), least))


def _centres(rng, k, d, gap):
    """Centres that come in families. The typical one lies `gap` from its nearest."""
    families = rng.normal(size=(max(k // 3, 2), d)) * rng.choice([0, 0.7, 1.5])
    centres = families[rng.integers(len(families), size=k)] + rng.normal(size=(k, d))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag(np.full(k, np.inf))
    return centres * gap / np.median(gaps.min(axis=1))


def _factors(rng, labels, d, gap):
    """Rows around their centres. Classes have shapes of their own, and some have parts."""
    k, variety = labels.max() + 1, rng.uniform(0, 0.5)
    Z, freedom = _centres(rng, k, d, gap)[labels], rng.choice([4, 8, 100])
    parted, bent = rng.choice([0, 0, 0.5]), rng.choice([0, 0, 0.3])
    for label in range(k):
        count = (labels == label).sum()
        part = rng.normal(size=(count, d)) / np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
        part[:, -1] += bent * (part[:, 0].clip(-3, 3) ** 2 - 1)
        part = part * rng.lognormal(0, variety, d) * rng.lognormal(0, variety / 1.5)
        if rng.random() < parted:
            part += (rng.normal(size=(3, d)) * 0.4 * gap / np.sqrt(d))[rng.integers(3, size=count)]
        Z[labels == label] += part @ rotation(rng, d)
    return Z


def _measure(rng, Z, width):
    """Mix factors into columns with noise, a shared trend, skew, units and rounding."""
    n, d = Z.shape
    loadings = rng.normal(size=(d, width)) * rng.lognormal(0, rng.uniform(0, 0.8), width)
    X = Z @ np.linalg.qr(loadings.T)[0].T * np.sqrt(width / d) if width >= d else Z[:, :width]
    X = X + rng.uniform(0.05, 0.9) * rng.normal(size=X.shape)
    X += rng.choice([0, 0, 0.7, 1.8]) * rng.normal(size=(n, 1)) * rng.normal(0.7, 0.7, width)
    idle = rng.normal(size=(n, rng.binomial(width, rng.choice([0, 0, 0.3])))) * X.std(0).mean() / 2
    X = np.c_[X, idle]
    if rng.random() < 0.65:
        X = (X - X.mean(0)) / X.std(0)
        skew = rng.uniform(0, rng.choice([0.2, 0.6, 1.3]), X.shape[1]) + 0.01
        X = np.exp(skew * X.clip(-5, 5)) / skew
        X *= 10 ** rng.uniform(0, rng.choice([0.5, 3]), X.shape[1])
    return (X / X.std(0).min() * 4).round() if rng.random() < 0.2 else X


def _table(rng, k):
    labels = _classes(rng, max(rng.choice([60, 150, 200, 350, 700, 1500]), 25 * k), k)
    d = int(np.clip(rng.integers(2, 4 + k), 2, 14))
    Z = _factors(rng, labels, d, rng.uniform(2.3, 6.5))
    return _measure(rng, Z, d + rng.choice([0, 1, 2, 4, 8, 25])), labels


def measurements(rng):
    return _table(rng, rng.choice([2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 7, 8, 10, 15, 26]))


def one_of_measurements(rng):
    n, d = grown(rng, rng.choice([60, 150, 400, 1200])), rng.integers(1, 7)
    return stack([_measure(rng, rng.normal(size=(n, d)), d + rng.choice([0, 2, 8, 25]))])


def expression(rng):
    """Few rows of many columns, of which a share tells the classes apart."""
    k, d = rng.choice([2, 2, 3, 4, 5, 8]), rng.choice([200, 600, 2000])
    labels = _classes(rng, rng.integers(8, 40) * k + 15, k)
    Z = _factors(rng, labels, k + rng.integers(2, 10), rng.uniform(3.5, 9))
    loadings = rng.normal(size=(Z.shape[1], d)) * (rng.random((Z.shape[1], d)) < 0.2)
    X = Z @ loadings * rng.uniform(0.15, 0.6) + rng.normal(size=(len(Z), d))
    return X * rng.lognormal(0, 0.3, d), labels


def single_cells(rng):
    """The principal components of normalised counts of genes."""
    k = rng.choice([3, 4, 5, 7, 9, 13])
    labels = _classes(rng, rng.choice([200, 500, 1000, 1800]), k, 10)
    Z = _factors(rng, labels, k + rng.integers(1, 6), rng.uniform(4, 12))
    loadings = rng.normal(size=(Z.shape[1], 400)) * (rng.random((Z.shape[1], 400)) < 0.15)
    rates = np.exp(((Z - Z.mean(0)) @ loadings * 0.25).clip(-4, 4) + rng.normal(size=400))
    depths = rng.lognormal(rng.uniform(5.5, 8), 0.4, (len(Z), 1))
    counts = rng.poisson(
        rates / rates.sum(1, keepdims=True) * depths * rng.gamma(3, 1 / 3, rates.shape)
    )
    X = np.log1p(counts / np.maximum(counts.sum(1, keepdims=True), 1) * 1000)
    X = (X - X.mean(0)) / (X.std(0) + 1e-9 if rng.random() < 0.5 else 1)
    return X @ np.linalg.eigh(X.T @ X)[1][:, ::-1][:, : rng.choice([20, 50])], labels


def cytometry(rng):
    """Populations of very different sizes, in which each marker is on or off."""
    k, d = rng.integers(2, 9), rng.integers(3, 13)
    labels = _classes(rng, 1800, k, 25)
    is_on = rng.permutation(2**d)[:k, None] >> np.arange(d) & 1
    means = is_on * rng.uniform(3, 7, d) + 0.6 * rng.normal(size=(k, d))
    spreads = rng.lognormal(0, 0.35, (k, d))
    X = means[labels] + spreads[labels] * rng.standard_t(6, (len(labels), d))
    return X + 0.5 * rng.normal(size=(len(X), 1)), labels


def _embed(rng, labels, strays):
    """Unit vectors: a topic, a narrower subject within it, and a style that topics share."""
    k, n, d = labels.max() + 1, len(labels), 128
    spectrum = np.arange(1, d + 1) ** -rng.uniform(0.15, 0.45)

    def directions(count):
        vectors = rng.normal(size=(count, d)) * spectrum
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    topics = (
        directions(k) + rng.uniform(0, 1) * directions(k // 5 + 1)[rng.integers(k // 5 + 1, size=k)]
    )
    X = topics[labels] * rng.uniform(0.45, 1.1) * rng.lognormal(0, 0.25, (n, 1)) * (k > 1)
    for label in range(k):
        count = (labels == label).sum()
        subjects = directions(count // rng.integers(4, 15) + 2) * rng.uniform(0.2, 0.9) * (k > 1)
        X[labels == label] += subjects[(len(subjects) * rng.random(count) ** 2).astype(int)]
    X += (rng.random((n, 1)) < rng.uniform(0, 0.3)) * 0.6 * topics[rng.integers(k, size=n)]
    X += rng.uniform(0.1, 0.5) * rng.normal(size=(n, 8)) @ directions(8) / np.sqrt(8)
    X += directions(n) * rng.uniform(0.6, 1.1) * rng.lognormal(0, 0.25, (n, 1))
    X = np.r_[X, directions(strays) * 1.3 + 0.3 * topics[rng.integers(k, size=strays)]]
    X += rng.uniform(0, 1.5) * directions(1)
    X = X @ rotation(rng, d) / np.linalg.norm(X, axis=1, keepdims=True)
    return X.astype(np.float32), np.r_[labels, np.full(strays, -1)]


def texts(rng, k=None):
    k = k or rng.choice([2, 3, 4, 6, 8, 12, 20, 35, 60, 100])
    n = max(rng.choice([600, 1200, 2000]), 18 * k)
    labels = _classes(rng, n, k)
    return _embed(rng, labels, int(len(labels) * rng.choice([0, 0, 0.05, 0.2])))


def intents(rng, k=None):
    """Dozens of small classes that crowd into a few domains, and spread towards each other."""
    k, d, width = k or rng.choice([25, 40, 60, 90, 130]), rng.integers(10, 40), 128
    labels = _classes(rng, min(k * rng.integers(15, 50), 2400), k, 8)
    spectrum, centres = np.arange(1, d + 1) ** -rng.uniform(0.2, 0.6), np.zeros((k, d))
    for count in rng.integers(2, 9), k // rng.integers(2, 6):
        centres += rng.uniform(0.4, 1.3) * rng.normal(size=(count, d))[rng.integers(count, size=k)]
    centres = (centres + rng.normal(size=(k, d))) * spectrum / np.linalg.norm(spectrum)
    Z, spread = centres[labels], rng.uniform(0.45, 1)
    for label in range(k):
        axes = rng.normal(size=(rng.integers(3, 9), d)) * spectrum / np.linalg.norm(spectrum)
        weights = rng.standard_t(5, ((labels == label).sum(), len(axes))) / np.sqrt(len(axes))
        Z[labels == label] += weights @ axes * spread * rng.lognormal(0, 0.25)
    strays = int(len(Z) * rng.choice([0, 0, 0.1, 0.25]))
    Z = np.r_[Z, rng.normal(size=(strays, d)) * spectrum / np.linalg.norm(spectrum)]
    blur = rng.uniform(0.4, 1.1) * rng.lognormal(0, 0.3, (len(Z), 1))
    blur[len(labels) :] += 0.6
    X = (
        np.c_[Z, np.zeros((len(Z), width - d))]
        + blur * rng.normal(size=(len(Z), width)) / width**0.5
    )
    X[:, -1] += rng.uniform(0, 1.5)
    X = X @ rotation(rng, width) / np.linalg.norm(X, axis=1, keepdims=True)
    return X.astype(np.float32), np.r_[labels, np.full(strays, -1)]


def texts_of_any_length(rng):
    X, labels = texts(rng)
    return X * rng.lognormal(0, rng.uniform(0.2, 2), (len(X), 1)).astype(np.float32), labels


def one_of_texts(rng):
    return _embed(rng, np.zeros(grown(rng, rng.choice([300, 1000])), int), 0)


def pictures(rng):
    """Classes that lie on curved sheets, seen through a layer of rectified features."""
    k = rng.choice([3, 5, 8, 10, 15, 25, 40])
    labels, d = _classes(rng, max(rng.choice([500, 1000, 1800]), 20 * k), k, 10), 24
    Z, freedom = _centres(rng, k, d, rng.uniform(1.5, 4))[labels], rng.integers(1, 7)
    for label in range(k):
        poses = rng.normal(size=((labels == label).sum(), freedom))
        waves = np.sin(
            poses @ rng.normal(size=(freedom, 8)) / np.sqrt(freedom) + rng.uniform(0, 7, 8)
        )
        Z[labels == label] += waves @ rng.normal(size=(8, d)) * rng.uniform(0.12, 0.3)
    Z += rng.uniform(0.05, 0.45) * rng.normal(size=Z.shape)
    X = np.maximum(Z @ rng.normal(size=(d, 120)) / np.sqrt(d) + 0.3 * rng.normal(size=120), 0)
    X = (X + 0.08 * rng.random(X.shape)) * rng.lognormal(0, rng.uniform(0, 0.25), (len(X), 1))
    return X.astype(np.float32), labels


def _answers(rng, labels, count, strength):
    """Categorical columns that follow the classes, each other, or nothing."""
    k, n, columns = labels.max() + 1, len(labels), {}
    trait = rng.normal(size=(n, 1)) * rng.choice([0, 0.5, 1]) * (k > 1)
    for number in range(count):
        levels = rng.choice([2, 2, 2, 3, 3, 4, 6, 10])
        odds = rng.normal(size=(k, levels)) * strength * rng.choice([0, 0.5, 1, 1.5])
        odds = odds[labels] + 0.8 * rng.normal(size=levels) + trait * rng.normal(size=levels)
        codes = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
        columns[f"q{number}"] = np.array([*"abcdefghij"])[codes]
    return pd.DataFrame(columns)


def _with_gaps(rng, table):
    return table.mask(rng.random(table.shape) < rng.choice([0, 0, 0.02, 0.1]))


def survey(rng):
    k = rng.choice([2, 2, 2, 3, 3, 4, 6, 10])
    labels = _classes(rng, max(rng.choice([150, 400, 1000]), 30 * k), k)
    return _with_gaps(rng, _answers(rng, labels, rng.integers(7, 30), rng.uniform(1, 2.5))), labels


def species(rng):
    """Categories whose exact combinations repeat, because each class has several kinds of row."""
    k, count = rng.choice([2, 2, 2, 3, 4, 7]), rng.integers(10, 26)
    n_kinds = k * rng.integers(2, 10)
    kinds = _classes(rng, rng.choice([400, 900, 1600]), n_kinds)
    labels, change, columns = kinds % k, rng.uniform(0.12, 0.4), {}
    for number in range(count):
        levels = rng.choice([2, 2, 3, 4, 6, 9])
        shares = rng.dirichlet(np.ones(levels))
        typical = rng.choice(levels, k, p=shares)[np.arange(n_kinds) % k]
        own = np.where(rng.random(n_kinds) < change, rng.choice(levels, n_kinds, p=shares), typical)
        is_free = (rng.random(n_kinds) < 0.25)[kinds]
        codes = np.where(is_free, rng.choice(levels, len(kinds), p=shares), own[kinds])
        columns[f"q{number}"] = np.array([*"abcdefghij"])[codes]
    return _with_gaps(rng, pd.DataFrame(columns)), labels


def records(rng):
    """Two or three touching classes in amounts, counts and answers, some of which say the same."""
    k = rng.choice([2, 2, 2, 3])
    labels, d = _classes(rng, rng.choice([300, 500, 900]), k, 40), rng.integers(3, 9)
    Z = _factors(rng, labels, d, rng.uniform(2, 4.5)) @ rotation(rng, d)
    Z = (Z - Z.mean(0)) / Z.std(0)
    forms = (
        np.positive,
        np.exp,
        lambda z: np.maximum(np.expm1(z), 0).round(1),
        lambda z: (4 * z).round(),
    )
    table = pd.DataFrame({f"x{j}": forms[rng.integers(4)](Z[:, j]) for j in range(d)})
    answers = _answers(rng, labels, rng.integers(2, 10), rng.uniform(0.5, 1.6))
    if rng.random() < 0.5:
        answers["again"] = answers.q0.mask(rng.random(len(labels)) < 0.03, "a")
    if rng.random() < 0.4:
        answers = answers.apply(lambda column: column.factorize()[0])
    return _with_gaps(rng, table.join(answers)), labels


def mixed_table(rng):
    X, labels = _table(rng, rng.choice([2, 2, 2, 3, 3, 4, 5, 6]))
    answers = _answers(rng, labels, rng.integers(1, 10), rng.choice([0, 1, 1, 2]))
    if rng.random() < 0.3:  # categories that are stored as numbers
        return np.c_[X[:, :8], answers.apply(lambda column: column.factorize()[0])], labels
    return _with_gaps(rng, pd.DataFrame(X[:, :8]).add_prefix("x").join(answers)), labels


def one_of_answers(rng):
    labels = np.zeros(grown(rng, rng.choice([150, 400, 1000])), int)
    answers = _answers(rng, labels, rng.integers(3, 20), 0)
    numbers = pd.DataFrame(rng.normal(size=(len(labels), rng.choice([0, 2, 5])))).add_prefix("x")
    return _with_gaps(rng, answers.join(numbers)), labels


def one_of_small_counts(rng):
    n, d = grown(rng, rng.choice([200, 500, 1200])), rng.choice([3, 6, 12, 30])
    return stack([rng.poisson(10 ** rng.uniform(-1.3, 0.3) * rng.lognormal(0, 0.4, d), (n, d))])


def one_plain(rng):
    """Uniform or Gaussian rows, round or stretched."""
    n = grown(rng, rng.choice([12, 30, 60, 150, 300, 600, 1200, 2500]))
    d = rng.choice([1, 2, 2, 2, 3, 4, 6, 10, 20, 50, 200])
    X = rng.normal(size=(n, d)) if rng.random() < 0.5 else rng.random((n, d))
    maps = np.eye(d), np.diag(rng.uniform(1, 8, d)), rng.normal(size=(d, d))
    return stack([X @ maps[rng.integers(3)]])


def handful(rng):
    """A few rows in groups that lie far apart."""
    k, d = rng.choice([2, 2, 3]), rng.choice([1, 2, 2, 5])
    labels = np.repeat(
        np.arange(k), rng.choice([2, 2, 3, 4, 6, 10]) + rng.integers(0, 3, k) * rng.integers(2)
    )
    centres = np.cumsum(rng.uniform(8, 40, (k, 1)), axis=0) * rotation(rng, d)[0]
    return centres[labels] + rng.normal(size=(len(labels), d)), labels


def in_heavy_background(rng):
    """Tight groups among many scattered rows, which must not make clusters of their own."""
    k, d = rng.integers(2, 12), rng.choice([2, 2, 2, 3, 4, 6])
    labels = _classes(rng, rng.choice([250, 700, 1500, 2500]), k, 30)
    X = spaced_centres(rng, k, d, rng.uniform(9, 40))[labels] + rng.normal(size=(len(labels), d))
    count, margin = (
        int(len(X) * rng.uniform(0.1, 0.8)),
        rng.uniform(0, 0.5) * np.ptp(X, axis=0).max(),
    )
    scattered = rng.uniform(X.min(0) - margin, X.max(0) + margin, (count, d))
    return np.r_[X, scattered], np.r_[labels, np.full(count, -1)]


def flags_alone(rng):
    """One group of measurements, beside a few yes-or-no columns that have nothing to do with it."""
    n = grown(rng, rng.choice([200, 500, 1200]))
    X = rng.normal(size=(n, rng.integers(1, 6))) * 10 ** rng.uniform(-1.5, 1.5)
    return stack([np.c_[X, rng.random((n, rng.integers(1, 4))) < rng.uniform(0.2, 0.5)]])
