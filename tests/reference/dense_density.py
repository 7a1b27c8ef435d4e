"""DBCV, DISCO and DCSI as they are defined, on a dense matrix of distances."""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.special import logsumexp

from tests.reference import dense


def distances(X, metric):
    X = np.asarray(X, float)
    if metric == "manhattan":
        return np.abs(X[:, None] - X).sum(axis=2)
    if metric == "cosine":  # 1 - cos, in the form that is exactly 0 for equal rows
        return dense.squared(X / np.linalg.norm(X, axis=1, keepdims=True)) / 2
    return np.sqrt(dense.squared(X))


def contrast(u, v):
    return (u - v) / max(u, v) if max(u, v) else 0.0


def prim(costs):
    """The edges (inside, outside) from point 0, with DBCV's rule for ties."""
    best, edges = {j: (costs[0][j], 0) for j in range(1, len(costs))}, []
    while best:
        new = min(best, key=lambda j: (best[j][0], j))
        edges.append((best.pop(new)[1], new))
        for j in best:
            if costs[new][j] < best[j][0]:
                best[j] = costs[new][j], new
    return edges


def dbcv(s, labels, p, exact=False):
    """From squared distances. With `exact`, costs are fractions to the power p: no tie is lost."""
    clusters = [np.flatnonzero(labels == c) for c in np.unique(labels[labels >= 0])]
    clusters = [rows for rows in clusters if len(rows) > 1]
    if len(clusters) < 2:
        return 0.0
    s = np.vectorize(lambda value: Fraction(value) ** p, [object])(s) if exact else s
    cores = np.zeros(len(s), s.dtype)
    for rows in clusters:
        for i in rows:
            others = s[i, rows][s[i, rows] > 0]
            if len(others) and exact:
                cores[i] = (len(rows) - 1) / sum(1 / others)
            elif len(others):
                cores[i] = np.exp((np.log(len(rows) - 1) - logsumexp(-p * np.log(others))) / p)
    m = np.maximum(s, np.maximum.outer(cores, cores))

    interiors, sparseness = [], []
    for rows in clusters:
        edges = rows[np.array(prim(m[np.ix_(rows, rows)].tolist()))]
        internal = [i for i in rows if (edges == i).sum() >= 2] or list(rows)
        inner = [m[i, j] for i, j in edges if i in internal and j in internal]
        interiors.append(internal)
        sparseness.append(max(inner or [m[i, j] for i, j in edges]))
    total, root = 0.0, 1 / p if exact else 1
    for rows, internal, sparse in zip(clusters, interiors, sparseness, strict=True):
        gap = min(m[np.ix_(internal, other)].min() for other in interiors if other is not internal)
        total += len(rows) * contrast(gap**root, sparse**root)
    return total / len(labels)


def disco(d, labels, mu=5):
    """Each row's value."""
    names, noise = np.unique(labels[labels >= 0]), labels < 0
    if len(names) == 0 or (len(names) == 1 and not noise.any()):
        return np.full(len(d), 0.0 if len(names) else -1.0)
    cores = np.sort(d, axis=1)[:, mu - 1]
    dc = np.maximum(d, np.maximum.outer(cores, cores))
    for via in range(len(d)):
        dc = np.minimum(dc, np.maximum.outer(dc[via], dc[via]))
    np.fill_diagonal(dc, 0)

    masks, values = {name: labels == name for name in names}, np.zeros(len(d))
    for i, own in enumerate(labels):
        if own < 0:
            values[i] = min(
                min(contrast(cores[i], cores[C].max()), contrast(dc[i, C].min(), cores[C].max()))
                for C in masks.values()
            )
        elif masks[own].sum() > 1:
            means = [dc[i, C].mean() for name, C in masks.items() if name != own]
            a = dc[i, masks[own]].sum() / (masks[own].sum() - 1)
            values[i] = contrast(min(means or dc[i, noise]), a)
    return values


def dcsi(d, labels, min_pts=5):
    cores, connectedness = [], []
    for name in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == name)
        ranked = np.sort(d[np.ix_(rows, rows)], axis=1)  # column 0 is the row itself
        core = rows[ranked[:, min_pts] <= np.median(ranked[:, 2 * min_pts])]
        cores.append(core)
        connectedness.append(max(d[core[i], core[j]] for i, j in prim(d[np.ix_(core, core)])))
    scores = []
    for a, b in combinations(range(len(cores)), 2):
        gap = d[np.ix_(cores[a], cores[b])].min()
        scores.append(gap / (gap + max(connectedness[a], connectedness[b])))
    return np.mean(scores)
