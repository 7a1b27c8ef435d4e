"""The kernels of `measures`. Each takes noise-free labels, and writes its figures to `out`."""

import math

import numpy as np

from gpucvi._runtime.jit import inline, kernel
from gpucvi._runtime.simd import item
from gpucvi.backend.types import Array

_SHORT = 5  # neighbours, which even a very small cluster can supply
_MOST_CLUSTERS = 128  # that are compared with their nearest, evenly chosen
_COMPARED = 150  # rows of a cluster that are projected on the line to another


@kernel
def sort_by_cluster(labels: Array, sizes: Array) -> tuple[Array, Array]:
    """Return the rows in the order of their clusters, and where each cluster starts."""
    starts, order = np.zeros(len(sizes) + 1, np.int64), np.empty(len(labels), np.int64)
    for own in range(len(sizes)):
        starts[own + 1] = starts[own] + sizes[own]
    filled = starts.copy()
    for row in range(len(labels)):
        order[filled[labels[row]]] = row
        filled[labels[row]] += 1
    return order, starts


@kernel
def measure_cuts(
    labels: Array, order: Array, starts: Array, near: Array, mutual: Array, out: Array
) -> None:
    """Measure how many links between neighbours cross the borders."""
    (n, length), k = near.shape, len(starts) - 1
    short = min(_SHORT, length)
    volumes, is_border = np.zeros(k), np.empty(n, np.bool_)
    for row in range(n):
        own, n_links, n_foreign = labels[row], 0, 0
        for slot in range(length):
            n_links += mutual[row, slot]
            n_foreign += item(labels, near[row, slot]) != own
        volumes[own] += n_links
        is_border[row] = n_foreign > 0
    volume = max(volumes.sum(), 1.0)
    crossing, touched = np.zeros(k, np.int64), np.empty(k + 1, np.int64)
    squares = worst = total = chance = stray_squares = n_cut = 0.0
    for own in range(k):
        n_touched = n_strays = 0
        for at in range(starts[own], starts[own + 1]):
            row = order[at]
            for slot in range(length if is_border[row] else 0):
                other = item(labels, near[row, slot])
                if other != own:
                    n_cut, n_strays = n_cut + 1, n_strays + (slot < short)
                    if mutual[row, slot]:
                        touched[n_touched] = other
                        n_touched += crossing[other] == 0
                        crossing[other] += 1
        border = 1.0 if volumes[own] == 0 else 0.0
        for other in touched[:n_touched]:
            share = crossing[other] / max(min(volumes[own], volumes[other]), 1.0)
            total, border, crossing[other] = (
                total + crossing[other],
                max(border, min(share, 1.0)),
                0,
            )
        squares, worst = squares + border * border, max(worst, border)
        chance += (volumes[own] / volume) ** 2
        stray_squares += (n_strays / (short * (starts[own + 1] - starts[own]))) ** 2
    out[0], out[1], out[2] = math.sqrt(squares / k), worst, 1 - total / volume - chance
    out[3], out[4] = n_cut / (n * length), math.sqrt(stray_squares / k)


@kernel
def short_cut_share(labels: Array, near: Array) -> float:
    """Return the share of each row's few nearest neighbours that lie in another cluster."""
    short, n_cut = min(_SHORT, near.shape[1]), 0
    for row in range(len(labels)):
        for slot in range(short):
            n_cut += item(labels, near[row, slot]) != labels[row]
    return n_cut / (short * len(labels))


@kernel
def measure_valleys(labels: Array, sizes: Array, near: Array, radii: Array, out: Array) -> None:
    """Compare the density at the borders with that inside; `radii` are logs, lower if denser."""
    (n, length), k = near.shape, len(sizes)
    means, saddles = np.zeros(k), np.full(k, np.inf)
    for row in range(n):
        means[labels[row]] += radii[row] / sizes[labels[row]]
    excess = n_border = scatter = 0.0
    for row in range(n):
        own = labels[row]
        scatter += (radii[row] - means[own]) ** 2
        for slot in range(min(length, 2 * _SHORT)):
            neighbor = near[row, slot]
            if item(labels, neighbor) != own:
                level = max(radii[row], radii[neighbor])
                saddles[own] = min(saddles[own], level)
                saddles[labels[neighbor]] = min(saddles[labels[neighbor]], level)
                excess, n_border = excess + radii[row] - means[own], n_border + 1
    spread = math.sqrt(scatter / n) + 0.01
    mean, least, densest, sparsest = 0.0, 1.0, np.inf, -np.inf
    for own in range(k):
        depth = math.tanh((saddles[own] - means[own]) / (3 * spread))
        mean, least = mean + depth / k, min(least, depth)
        densest, sparsest = min(densest, means[own]), max(sparsest, means[own])
    out[0], out[1], out[2] = mean, least, math.tanh((excess / spread + 10) / (n_border + 2) / 2)
    out[3], out[4] = sparsest - densest, spread


@inline
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def smaller_sides(ends: Array, weights: Array) -> Array:
    """Return the weight of the lighter group that each edge joins, when they merge in order.

    It is 0 for an edge whose ends are joined already.
    """
    parents, sizes, sides = (
        np.arange(len(weights)),
        weights.copy(),
        np.zeros(ends.shape[1], np.int64),
    )
    for edge in range(len(sides)):
        a, b = _root(parents, ends[0, edge]), _root(parents, ends[1, edge])
        if a != b:
            sides[edge], parents[b] = min(sizes[a], sizes[b]), a
            sizes[a] += sizes[b]
    return sides


@kernel
def fill_along_tree(labels: Array, ends: Array) -> Array:
    """Give noise the first cluster that it meets, when the tree's edges merge in order."""
    parents, filled = np.arange(len(labels)), labels.copy()
    for edge in range(ends.shape[1]):
        a, b = _root(parents, ends[0, edge]), _root(parents, ends[1, edge])
        if labels[a] < 0:
            parents[a] = b
        elif labels[b] < 0:
            parents[b] = a
    for node in range(len(labels)):
        filled[node] = labels[_root(parents, node)]
    return filled


@kernel
def measure_gaps(
    labels: Array, sizes: Array, ends: Array, lengths: Array, sides: Array, out: Array
) -> None:
    """Compare the tree's edges between clusters with those inside them; `lengths` are logs."""
    k, n_rows = len(sizes), sizes.sum()
    between, within, lowest = np.full(k, np.inf), np.full(k, -np.inf), np.full(k, np.inf)
    between_sum = n_between = 0.0
    for edge in range(len(lengths)):
        a, b, length = labels[ends[0, edge]], labels[ends[1, edge]], lengths[edge]
        lowest[a], lowest[b] = min(lowest[a], length), min(lowest[b], length)
        if a != b:
            between[a], between[b] = min(between[a], length), min(between[b], length)
            between_sum, n_between = between_sum + length, n_between + 1
        elif 12 * sides[edge] >= min(sizes[a], 240) and sides[edge] >= min(3, sizes[a] // 2):
            within[a] = max(within[a], length)  # an edge to a few outliers parts nothing
    mean = weighted = 0.0
    least, inner, split = np.inf, -np.inf, 0.0
    for own in range(k):
        inside = max(within[own], lowest[own])
        gap = math.tanh(between[own] - inside)
        mean, weighted = mean + gap / k, weighted + gap * sizes[own] / n_rows
        least, inner, split = min(least, gap), max(inner, inside), max(split, inside - lowest[own])
    out[0], out[1], out[2], out[3] = mean, weighted, least, math.tanh(between.min() - inner)
    out[4], out[5] = math.log(max(n_between, 1) / max(k - 1, 1)), split


@inline
def _dot(a: Array, b: Array) -> float:
    first = second = 0.0  # two sums, so that one addition need not wait for the other
    for column in range(0, len(a) - 1, 2):
        first += item(a, column) * item(b, column)
        second += item(a, column + 1) * item(b, column + 1)
    return first + second + (a[-1] * b[-1] if len(a) % 2 else 0.0)


@kernel
def find_centroids(labels: Array, sizes: Array, points: Array) -> Array:
    """Return the mean of each cluster."""
    centroids = np.zeros((len(sizes), points.shape[1]))
    for row in range(len(labels)):
        centroid, point = centroids[labels[row]], points[row]
        for column in range(len(point)):
            centroid[column] += point[column]
    for own in range(len(sizes)):
        for column in range(points.shape[1]):
            centroids[own, column] /= sizes[own]
    return centroids


@kernel
def measure_separation(
    labels: Array,
    order: Array,
    starts: Array,
    points: Array,
    squares: Array,
    centroids: Array,
    out: Array,
) -> None:
    """Compare each cluster with the one whose centroid is nearest.

    `points` are centred, and `squares` holds their squared lengths.
    """
    (n, d), k = points.shape, len(centroids)
    sizes, scatter, total = starts[1:] - starts[:-1], np.zeros(k), 0.0
    for row in range(n):
        scatter[labels[row]] += squares[row]
        total += squares[row]
    tiny = 1e-12 * total / n + 1e-300
    radii, lengths, step = np.empty(k), np.empty(k), np.empty(d)
    for own in range(k):
        lengths[own] = _dot(centroids[own], centroids[own])
        scatter[own] = max(scatter[own] - sizes[own] * lengths[own], 0)
        radii[own] = math.sqrt(scatter[own] / sizes[own])
    places, counts, spreads = np.empty((2, _COMPARED)), np.empty(2, np.int64), np.empty(2)
    bouldin = mean_distance = mean_dip = unevenness = 0.0
    least_distance, least_dip, m = np.inf, np.inf, min(k, _MOST_CLUSTERS)
    for turn in range(m):
        own = turn * k // m
        nearest, least, ratio = 0, np.inf, 0.0
        for other in range(k):
            if other != own:
                squared = lengths[own] + lengths[other] - 2 * _dot(centroids[own], centroids[other])
                squared = max(squared, 0) + tiny
                ratio = max(ratio, (radii[own] + radii[other]) / math.sqrt(squared))
                if squared < least:
                    nearest, least = other, squared
        for column in range(d):
            step[column] = centroids[nearest, column] - centroids[own, column]
        origin = _dot(centroids[own], step)
        for side in range(2):  # places run from 0 at the own centroid to 1 at the other
            cluster = nearest if side else own
            counts[side], squared = min(sizes[cluster], _COMPARED), 1e-6
            for at in range(counts[side]):
                row = order[starts[cluster] + at * sizes[cluster] // counts[side]]
                place = _dot(points[row], step) - origin
                places[side, at] = place / least
                squared += (place / least - side) ** 2 / counts[side]
            spreads[side] = math.sqrt(squared)
        middle = spreads[0] / (spreads[0] + spreads[1])
        at_own = at_other = at_middle = 1.0
        for side in range(2):
            weight = sizes[nearest if side else own] / counts[side]
            for at in range(counts[side]):
                at_own += weight * max(1 - 4 * abs(places[side, at]), 0)
                at_other += weight * max(1 - 4 * abs(places[side, at] - 1), 0)
                at_middle += weight * max(1 - 4 * abs(places[side, at] - middle), 0)
        distance = -math.log(spreads[0] + spreads[1])
        dip = math.tanh(math.log(min(at_own, at_other) / at_middle) / 2)
        bouldin += min(ratio, 10) / m
        mean_distance, least_distance = mean_distance + distance / m, min(least_distance, distance)
        mean_dip, least_dip = mean_dip + dip / m, min(least_dip, dip)
        unevenness += abs(middle - 0.5) / m
    out[0], out[1], out[2] = bouldin, 1 - scatter.sum() / (total + tiny), mean_distance
    out[3], out[4], out[5], out[6] = least_distance, mean_dip, least_dip, unevenness
    out[7] = radii.max() / math.sqrt(scatter.sum() / n + tiny)


@kernel
def measure_explained(
    sizes: Array, centroids: Array, sources: Array, weights: Array, out: Array
) -> None:
    """Measure how much of each column the clusters explain, beyond what chance would.

    Column j of the centred data comes from the user's column `sources[j]`, and `weights[j]` is
    one over that column's sum of squares.
    """
    shares, n, k = np.zeros(sources.max() + 1), sizes.sum(), len(sizes)
    for own in range(k):
        for column in range(len(sources)):
            shares[sources[column]] += sizes[own] * centroids[own, column] ** 2 * weights[column]
    total = gain = first = second = 0.0
    for share in shares:
        left = min(max((1 - share) * (n - 1) / max(n - k, 1), 0.002), 1.0)
        total, gain = total + 1 - left, gain - math.log(left)
        first, second = max(first, 1 - left), max(second, min(first, 1 - left))
    out[0], out[1], out[2] = total / len(shares), first, second
    out[3] = (gain + math.log(1 - first)) / 2  # what the other columns gain, in nats a row


@kernel
def wilks_gain(sizes: Array, centroids: Array) -> float:
    """Return half the log of Wilks's ratio of total to within scatter, for whitened rows."""
    (k, d), n = centroids.shape, sizes.sum()
    within, gain = np.zeros((d, d)), 0.0
    for i in range(d):
        within[i, i] = 1.0
        for own in range(k):
            for j in range(i + 1):
                within[i, j] -= sizes[own] * centroids[own, i] * centroids[own, j] / n
    for i in range(d):  # Gaussian elimination, whose pivots multiply to the determinant
        pivot = max(within[i, i], 1e-4)
        gain -= math.log(min(pivot * (n - 1) / max(n - k, 1), 1.0)) / 2
        for row in range(i + 1, d):
            for j in range(i + 1, row + 1):
                within[row, j] -= within[row, i] * within[j, i] / pivot
    return gain
