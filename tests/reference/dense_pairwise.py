"""Literal definitions of the indices over all pairs, from the whole matrix of distances."""

import itertools
import math

import numpy as np


def distances(X, metric):
    X = np.asarray(X, np.float64)
    if metric == "cosine":
        unit = X / np.linalg.norm(X, axis=1, keepdims=True)
        return np.array([((unit - row) ** 2).sum(axis=1) / 2 for row in unit])
    order = 1 if metric == "manhattan" else 2
    return np.array([np.linalg.norm(X - row, order, axis=1) for row in X])


def clusters(labels):
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def silhouettes(D, labels):
    widths, groups = np.zeros(len(D)), clusters(labels)
    for i, row in enumerate(D):
        own = np.flatnonzero(labels == labels[i])
        if len(own) > 1:
            a = row[own].sum() / (len(own) - 1)
            b = min(row[group].mean() for group in groups if labels[group[0]] != labels[i])
            widths[i] = (b - a) / max(a, b) if max(a, b) else 0
    return widths


def dunn(D, labels, between=1, within=1, X=None):
    def spread(group):
        return np.linalg.norm(X[group] - X[group].mean(axis=0), axis=1)

    def distance(a, b):
        cross = D[np.ix_(a, b)]
        return {
            1: cross.min,
            2: cross.max,
            3: cross.mean,
            4: lambda: np.linalg.norm(X[a].mean(axis=0) - X[b].mean(axis=0)),
            5: lambda: np.concatenate([spread(a), spread(b)]).mean(),
            6: lambda: max(cross.min(axis=0).max(), cross.min(axis=1).max()),
        }[between]()

    def width(group):
        inner = D[np.ix_(group, group)][np.triu_indices(len(group), 1)]
        if len(group) == 1:
            return 0
        return {1: inner.max, 2: inner.mean, 3: lambda: 2 * spread(group).mean()}[within]()

    groups = clusters(labels)
    closest = min(distance(a, b) for a, b in itertools.combinations(groups, 2))
    return closest / max(map(width, groups))


def within(D, labels):
    return D[np.triu(labels[:, None] == labels, 1)]


def c_index(D, labels):
    inner, ranked = within(D, labels), np.sort(D[np.triu_indices(len(D), 1)])
    least, most = math.fsum(ranked[: len(inner)]), math.fsum(ranked[-len(inner) :])
    return (math.fsum(inner) - least) / (most - least)


def cvnn_terms(D, labels, k=5):
    nearest = np.argsort(D + np.diag(np.full(len(D), np.inf)), axis=1, kind="stable")[:, :k]
    foreign = labels[nearest] != labels[:, None]
    return max(foreign[group].mean() for group in clusters(labels)), within(D, labels).mean()
