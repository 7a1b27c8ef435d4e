"""The centroid indices as their definitions read, on dense arrays, sharing no production code."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import norm


def split(X, labels):
    """Return the clusters in order of first row, and their centroids."""
    clusters = [X[labels == label] for label in dict.fromkeys(labels.tolist())]
    return clusters, np.array([rows.mean(axis=0) for rows in clusters])


def lengths(rows, point):
    return np.linalg.norm(rows - point, axis=1)


def within(X, labels):
    return sum(((rows - rows.mean(axis=0)) ** 2).sum() for rows in split(X, labels)[0])


def gaps(centres):
    return cdist(centres, centres) + np.diag(np.full(len(centres), np.inf))


def own_and_other(X, labels):
    clusters, centres = split(X, labels)
    for number, rows in enumerate(clusters):
        yield lengths(rows, centres[number]), cdist(rows, np.delete(centres, number, 0)).min(axis=1)


def calinski_harabasz(X, labels):
    clusters, _ = split(X, labels)
    between = sum(len(rows) * ((rows.mean(0) - X.mean(0)) ** 2).sum() for rows in clusters)
    return between / (len(clusters) - 1) / (within(X, labels) / (len(X) - len(clusters)))


def davies_bouldin(X, labels):
    clusters, centres = split(X, labels)
    scatter = np.array([lengths(rows, rows.mean(axis=0)).mean() for rows in clusters])
    return ((scatter[:, None] + scatter) / gaps(centres)).max(axis=1).mean()


def ray_turi(X, labels):
    return within(X, labels) / (len(X) * gaps(split(X, labels)[1]).min() ** 2)


xie_beni = ray_turi


def fuzzy_xie_beni(X, memberships, exponent, centres=None):
    weights = memberships**exponent
    if centres is None:
        centres = np.array([np.average(X, axis=0, weights=column) for column in weights.T])
    return (weights * cdist(X, centres) ** 2).sum() / (len(X) * gaps(centres).min() ** 2)


def pbm(X, labels):
    clusters, centres = split(X, labels)
    error = sum(lengths(rows, rows.mean(axis=0)).sum() for rows in clusters)
    overall = lengths(X, X.mean(axis=0)).sum()
    return (cdist(centres, centres).max() * overall / (len(centres) * error)) ** 2


def ball_hall(X, labels):
    return np.mean([rows.var(axis=0).sum() for rows in split(X, labels)[0]])


def bic(X, labels):
    (n, p), (clusters, centres) = X.shape, split(X, labels)
    deviation = np.sqrt(within(X, labels) / (n * p))
    likelihood = sum(
        len(rows) * np.log(len(rows) / n) + norm.logpdf(rows, centre, deviation).sum()
        for rows, centre in zip(clusters, centres, strict=True)
    )
    return -2 * likelihood + len(clusters) * (p + 1) * np.log(n)


def simplified_silhouette(X, labels):
    pairs = [pair for pair in own_and_other(X, labels) if len(pair[0]) > 1]
    return sum(((other - own) / np.maximum(own, other)).sum() for own, other in pairs) / len(X)


def wemmert_gancarski(X, labels):
    with np.errstate(divide="ignore"):
        margins = [len(own) - (own / other).sum() for own, other in own_and_other(X, labels)]
    return np.maximum(margins, 0).sum() / len(X)


def dual_center(X, labels):
    _, centres = split(X, labels)
    duals = (centres + centres[gaps(centres).argmin(axis=1)]) / 2
    return within(X, labels) / (cdist(X, duals).min(axis=1) ** 2).sum()


def s_dbw(X, labels):
    clusters, centres = split(X, labels)
    spreads = [np.linalg.norm(rows.var(axis=0)) for rows in clusters]
    radius, ratios = np.sqrt(sum(spreads)) / len(clusters), []
    for i, j in combinations(range(len(clusters)), 2):
        points = [centres[i], centres[j], (centres[i] + centres[j]) / 2]
        one, other, middle = (cdist(np.vstack([clusters[i], clusters[j]]), points) < radius).sum(0)
        ratios.append(middle / max(one, other) if one or other else 0)
    return np.mean(spreads) / np.linalg.norm(X.var(axis=0)) + np.mean(ratios)
