"""Literal definitions on dense matrices. They share no code with the package."""

import math

import numpy as np

KINDS = ["random", "tied", "repeated"]


def make_rows(kind, n=150, d=2, seed=0):
    """Three groups: continuous, on an integer grid, or with most rows repeated."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + 5 * rng.normal(size=(3, d))[np.arange(n) % 3]
    if kind == "tied":
        return np.round(3 * X)
    return X[rng.integers(max(n // 2, 1), size=n)] if kind == "repeated" else X


def squared(X, Y=None):
    Y = X if Y is None else Y
    total = np.zeros((len(X), len(Y)))
    for column in range(X.shape[1]):
        total += (X[:, None, column].astype(float) - Y[None, :, column]) ** 2
    return total


def by_first_row(labels):
    seen = {-1: -1}
    return np.array(
        [seen.setdefault(label, len(seen) - 1) for label in np.asarray(labels).tolist()]
    )


def assign_noise(X, labels):
    clustered = np.flatnonzero(labels >= 0)
    nearest = clustered[squared(X, X[clustered]).argmin(axis=1)]
    return np.where(labels >= 0, labels, labels[nearest])


def kruskal(costs):
    """The forest of the finite entries under the order (cost, lower row, higher row)."""
    n = len(costs)
    tree, edges = list(range(n)), []
    pairs = sorted((costs[i, j], i, j) for i in range(n) for j in range(i + 1, n))
    for cost, i, j in pairs:
        if tree[i] != tree[j] and cost < np.inf:
            old, new = tree[i], tree[j]
            tree = [new if label == old else label for label in tree]
            edges.append((cost, i, j))
    return edges


def landscape(X, n_neighbors=None):
    """Each row's boundary flag, chain value and density, for X as one set."""
    ids = {}
    point_of = np.array([ids.setdefault(tuple(row), len(ids)) for row in X.tolist()])
    points, counts = np.array(list(ids)), np.bincount(point_of)
    n = len(points)
    if n == 1:
        return np.ones(len(X), bool), np.zeros(len(X)), np.full(len(X), np.inf)
    m = min(n_neighbors or min(math.floor(2 * math.pi * X.shape[1]), 12), n - 1)
    d2 = squared(points) + np.diag(np.full(n, np.inf))
    near = np.argsort(d2, axis=1, kind="stable")[:, :m]
    sums = np.sqrt(np.take_along_axis(d2, near, 1)).cumsum(axis=1)[:, -1]
    density = (counts + counts[near].sum(axis=1)) / sums
    boundary = (density[near] > density[:, None]).sum(axis=1) >= m / 2
    order, chain = sorted(range(n), key=lambda i: (-density[i], i)), np.zeros(n)
    for place, i in enumerate(order[1:], 1):
        parent = min(order[:place], key=lambda j: (d2[i, j], j))
        chain[i] = max(math.sqrt(d2[i, parent]), chain[parent])
    return boundary[point_of], chain[point_of], density[point_of]


def bou_and_chains(X, labels, n_neighbors=None):
    whole, bou, chains = landscape(X, n_neighbors)[0], 0, 0
    for label in np.unique(labels):
        own = np.zeros(len(X), bool)
        own[labels == label], chain, _ = landscape(X[labels == label], n_neighbors)
        bou += (whole & own).sum() / (whole | own).sum()
        chains += chain.sum()
    return bou, chains


def robust_minimax(similarity, n_neighbors):
    """The paper's Rsim: the best path's weakest weighted edge, by Floyd and Warshall."""
    others = similarity * (1 - np.eye(len(similarity)))
    sums = np.sort(others, axis=1)[:, -n_neighbors:].sum(axis=1)
    best = others * np.outer(sums, sums) / sums.max() ** 2
    for via in range(len(best)):
        best = np.maximum(best, np.minimum(best[:, via, None], best[None, via]))
    return best


def rbf(X, sigma=None):
    sigma = sigma or math.sqrt(((X - X.mean(axis=0)) ** 2).sum(axis=1).mean()) / 4
    return np.exp(-squared(X) / (2 * sigma**2))


def dce_ivi(similarity, labels, n_neighbors=3):
    """Algorithm 2 of the paper; any cut of a cluster gives the same least Rsim across it."""
    whole, score = robust_minimax(similarity, n_neighbors), 0
    for label in np.unique(labels):
        inside = labels == label
        own = robust_minimax(similarity[np.ix_(inside, inside)], n_neighbors)
        score += whole[np.ix_(inside, ~inside)].max() / own[:1, 1:].min()
    return score
