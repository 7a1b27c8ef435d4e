"""Generated drawings in two and three columns: bands, rings, patches and blobs."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

from benchmarks.families import rotation, stack
from benchmarks.ranker.growth import grown


def _band(rng, n, size):
    """Rows along a line, an arc, a ring, a wave or a spiral."""
    t, kind = rng.random(n), rng.choice(["line", "arc", "ring", "wave", "spiral"])
    if kind == "line":
        path = np.c_[2 * t - 1, 0 * t]
    elif kind == "wave":
        path = np.c_[2 * t - 1, rng.uniform(0.1, 0.4) * np.sin(t * rng.uniform(4, 14))]
    else:
        turn = {"arc": rng.uniform(1.5, 5), "ring": 2 * np.pi, "spiral": rng.uniform(6, 11)}[kind]
        radius = np.sqrt(0.1 + 0.9 * t) if kind == "spiral" else np.ones(n)
        angle = turn * (radius if kind == "spiral" else t)
        path = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    blur = rng.normal(size=(n, 2)) if rng.random() < 0.5 else 1.7 * _disc(rng, n)
    return size * (path + rng.uniform(0.015, 0.09) * blur)


def _disc(rng, n):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.sqrt(rng.random((n, 1))) * np.c_[np.cos(angle), np.sin(angle)]


def _patch(rng, n, size):
    """A Gaussian blob, or an evenly filled disc, rectangle or triangle."""
    square = rng.uniform(-1, 1, (n, 2))
    forms = 0.4 * rng.normal(size=(n, 2)), _disc(rng, n), square, np.sort(square)
    stretch = [1, rng.choice([1, rng.uniform(0.2, 1)])]
    return 0.5 * size * forms[rng.choice(4, p=[0.45, 0.25, 0.2, 0.1])] * stretch


def _decorate(rng, X, labels):
    """Sometimes add scattered rows, a third column or another unit, or round the values."""
    if rng.random() < 0.3:
        count, margin = (
            int(len(X) * rng.uniform(0.02, 0.4)),
            rng.uniform(0, 0.3) * np.ptp(X, axis=0),
        )
        X = np.r_[X, rng.uniform(X.min(0) - margin, X.max(0) + margin, (count, 2))]
        labels = np.r_[labels, np.full(count, -1)]
    if rng.random() < 0.12:
        X = np.c_[X, 0.03 * X.std() * rng.normal(size=len(X))] @ rotation(rng, 3)
    elif rng.random() < 0.2:
        X = X * [1, 10 ** rng.uniform(-1.2, 1.2)]
    return X, labels


def drawing(rng):
    """Shapes of different densities, each placed where it just keeps clear of the others."""
    k, n = (
        rng.choice([2, 2, 3, 3, 4, 4, 5, 6, 7, 9, 12]),
        grown(rng, rng.choice([300, 600, 1000, 2000])),
    )
    share_of_bands, clearance = rng.choice([0, 0.4, 0.9]), rng.uniform(0.6, 5)
    unevenness, parts, spacing = rng.uniform(0, 0.7), [], 0
    for size in np.sort(rng.lognormal(0, 0.45, k))[::-1]:
        count = int(np.clip(n / k * size * rng.lognormal(0, unevenness), 25, n))
        is_band = rng.random() < share_of_bands
        part = _band(rng, count + 80, size) if is_band else _patch(rng, count, size)
        part = part @ rotation(rng, 2)
        some = part[:: len(part) // 3000 + 1]
        spacing = max(spacing, np.median(cKDTree(some).query(some, 4)[0][:, -1]))
        reach, tree = 0.05, cKDTree(np.vstack(parts)[:: n // 6000 + 1]) if parts else None
        while tree:
            shift, reach = rng.normal(size=2) * reach, reach * 1.05
            if np.quantile(tree.query(some + shift)[0], 0.01) > clearance * spacing:
                part, tree = part + shift, None
        parts.append(part)
    return _decorate(rng, *stack(parts))


def joined(rng):
    """A few compact shapes that touch, or that narrow bridges join."""
    k, n, parts, places = (
        rng.choice([2, 2, 3, 4, 6]),
        grown(rng, rng.choice([250, 500, 900, 1800])),
        [],
        [np.zeros(2)],
    )
    sizes = rng.lognormal(0, 0.35, k)
    for number, size in enumerate(sizes):
        count = max(int(n * size**2 / (sizes @ sizes) * rng.lognormal(0, 0.3)), 30)
        part = (
            _patch(rng, count, size) if rng.random() < 0.8 else _band(rng, count, size) * [0.6, 1]
        )
        part, way = part @ rotation(rng, 2), rotation(rng, 2)[0] * rng.choice([-1, 1])
        spacing = np.median(cKDTree(part).query(part, 4)[0][:, -1]) * rng.uniform(0.9, 2.2)
        place, tree = places[rng.integers(len(places))].copy(), number and cKDTree(np.vstack(parts))
        while tree and np.quantile((gaps := tree.query(part + place))[0], 0.02) < spacing:
            place += 0.02 * way
        if tree and rng.random() < 0.5:
            at, steps = gaps[0].argmin(), np.linspace(0.2, 0.8, rng.integers(2, 7))[:, None]
            bridge = part[at] + steps * (tree.data[gaps[1][at]] - place - part[at])
            part = np.r_[part, bridge + 0.2 * spacing * rng.normal(size=bridge.shape)]
        parts.append(part + place)
        places.append(place)
    return _decorate(rng, *stack(parts))


def interlocked(rng):
    """Spiral arms, half moons or rings, which wind round each other."""
    k, n, parts = rng.choice([2, 2, 2, 3, 4]), grown(rng, rng.choice([120, 250, 500]), 0.5), []
    thinning = rng.choice([0, 0, 1, 2])
    kind, twist = rng.choice(["arms", "moons", "rings"]), rng.uniform(3, 11)
    for number in range(k):
        t = rng.random(int(n * rng.uniform(0.7, 1.4)) // (1 + number % 2 * thinning))
        if kind == "moons":
            side = (-1) ** number
            path = np.c_[number + np.cos(np.pi * t), side * (np.sin(np.pi * t) - 0.25)]
            gap = 0.5
        else:
            radius = (
                0.3 + np.sqrt(t)
                if kind == "arms"
                else np.full(len(t), number + rng.uniform(0, 0.6))
            )
            angle = twist * radius + 2 * np.pi * number / k if kind == "arms" else 2 * np.pi * t
            path = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
            gap = min(2 * np.pi / twist / k, 0.8) if kind == "arms" else 0.7
        parts.append(path + gap * rng.uniform(0.03, 0.17) * rng.normal(size=path.shape))
    return _decorate(rng, *stack(parts))


def one_shape(rng):
    """A single band or patch, or a helix, which has no groups."""
    n, choice = grown(rng, rng.choice([200, 500, 1000, 2000])), rng.random()
    X = _band(rng, n, 1) if choice < 0.6 else _patch(rng, n, 1)
    if choice > 0.8:
        t = rng.uniform(0, rng.uniform(4, 25), n)
        X = np.c_[np.cos(t), np.sin(t), t * rng.uniform(0.1, 0.5)]
        X += rng.uniform(0.01, 0.1) * rng.normal(size=X.shape)
    return stack([X @ rotation(rng, X.shape[1])])


def far_apart(rng):
    """Tight groups, round or flat, from twenty to a hundred thousand of their radii apart."""
    n_groups, width = rng.choice([2, 2, 3, 3, 4, 5, 7, 10]), rng.choice([1, 2, 2, 3, 3, 5, 10, 40])
    sizes = (np.exp(rng.uniform(2.5, 5)) * rng.uniform(0.7, 1.5, n_groups)).astype(int)
    labels = np.repeat(np.arange(n_groups), sizes)
    X = rng.normal(size=(len(labels), width))
    if width > 2 and rng.random() < 0.4:
        for group in range(n_groups):
            plane = np.linalg.qr(rng.normal(size=(width, width - 1)))[0]
            X[labels == group] = X[labels == group] @ plane @ plane.T
    centres = rng.normal(size=(n_groups, width))
    return X + centres[labels] / pdist(centres).min() * 10 ** rng.uniform(1.3, 5), labels
