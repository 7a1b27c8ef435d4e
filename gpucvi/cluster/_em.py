"""Expectation-maximisation for Gaussian mixtures, on the host.

The rows lie in *panels*, (n / WIDTH, d, WIDTH), so that one vector holds a column of WIDTH rows.
A block of panels goes through both steps while it is in cache, so the responsibilities of all
rows are never stored.
"""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import (
    LANE_NUMBERS,
    WIDTH,
    aligned,
    bits,
    exp,
    fma,
    item,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
    where,
)

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"
FULL, TIED, DIAGONAL, SPHERICAL = range(4)
_BLOCK = 8  # panels
_NEGLIGIBLE = -30.0  # the log of a responsibility that counts as 0
_EMPTY = 1e-9  # rows, below which a component is dropped
_CALL = 1 << 31  # operations in one call of the kernel, so that an interrupt is soon seen


class Mixture(NamedTuple):
    """The k components. `width` is d for whole covariance matrices, and 1 for diagonal ones."""

    kind: int  # the place in COVARIANCE_TYPES
    weights: np.ndarray  # (k,): 0 for a component that has emptied
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, width)
    whiteners: np.ndarray  # (k, d + 1, width): inverse Cholesky factors, and a row of zeros
    offsets: np.ndarray  # (k, d + 1): minus the whitened means
    log_peaks: np.ndarray  # (k,): the log of the weighted density at the mean


class _Scratch(NamedTuple):
    """Room for one block."""

    shares: np.ndarray  # (_BLOCK, k, WIDTH): the responsibilities
    tops: np.ndarray  # (_BLOCK, WIDTH): the log of each row's largest weighted density
    totals: np.ndarray  # (_BLOCK, WIDTH): each row's density, relative to that
    columns: np.ndarray  # (_BLOCK, d + 2, WIDTH)


class Assignment(NamedTuple):
    """What a mixture says about each row."""

    labels: np.ndarray  # (n,) int32: the likeliest component, the first of equals
    log_densities: np.ndarray  # (n,)
    probabilities: np.ndarray  # (n, k), or (0, k) if they were not asked for


def count_operations(kind: int, n: int, d: int, k: int) -> int:
    """Estimate the multiplications of one iteration."""
    return k * (n * (3 * d + 30) + ((n + d) * d * d if kind <= TIED else 0))


def fit_mixture(
    rows: np.ndarray,
    labels: np.ndarray,
    k: int,
    kind: int,
    floors: np.ndarray,
    shrinkage: float,
    max_iter: int,
    tol: float,
) -> tuple[Mixture, int, bool]:
    """Iterate from a partition; return the mixture, the iterations, and whether they converged.

    `rows` are centred float64, and `floors` is added to each covariance's diagonal.
    """
    n, d = rows.shape
    width = d if kind <= TIED else 1
    shapes = (k,), (k, d), (k, d, width), (k, d + 1, width), (k, d + 1), (k,)
    mixture = Mixture(kind, *map(np.zeros, shapes))
    # With each cluster's rows together, most panels add nothing to most components.
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    inputs = _lay_out(rows, order), labels[order], mixture, _make_scratch(d, k), floors
    moments, pooled = np.empty((k, d + 1, width + 2)), np.empty((d, width))
    step, likelihood = max(_CALL // count_operations(kind, n, d, k), 1), -np.inf
    for first in range(-2, max_iter, step):
        stop = min(first + step, max_iter)
        n_iter, likelihood = _iterate(
            *inputs, moments, pooled, shrinkage, tol, first, stop, likelihood
        )
        if n_iter:
            return mixture, n_iter, True
    return mixture, max_iter, False


def assign(rows: np.ndarray, mixture: Mixture, with_probabilities: bool = False) -> Assignment:
    """Weigh the components for each row, given in the coordinates of the fit."""
    (n, d), k = rows.shape, len(mixture.weights)
    labels, tops, totals = np.empty(n, np.int32), np.empty(n), np.empty(n)
    probabilities = np.empty((n if with_probabilities else 0, k))
    panels, scratch = _lay_out(rows, np.arange(n)), _make_scratch(d, k)
    _assign(panels, mixture, scratch, labels, tops, totals, probabilities)
    return Assignment(labels, tops + np.log(totals), probabilities)


def _lay_out(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    n, d = rows.shape
    panels = aligned((-(-n // WIDTH), d, WIDTH), np.float64)
    padded = rows.take(np.concatenate([order, order[-1:].repeat(-n % WIDTH)]), axis=0)
    panels[:] = padded.reshape(-1, WIDTH, d).transpose(0, 2, 1)
    return panels


def _make_scratch(d: int, k: int) -> _Scratch:
    shares, columns = (aligned((_BLOCK, height, WIDTH), np.float64) for height in (k, d + 2))
    columns[:] = 0
    return _Scratch(shares, np.empty((_BLOCK, WIDTH)), np.empty((_BLOCK, WIDTH)), columns)


@kernel
def _expect(panels: np.ndarray, first: int, n: int, mixture: Mixture, scratch: _Scratch) -> float:
    """Fill `scratch` for the block from panel `first`, and return its rows' log-likelihood."""
    kind, _, means, _, whiteners, offsets, log_peaks = mixture
    shares, tops, totals, whitened = scratch
    k, d = means.shape
    sums, products = splat(0.0), splat(1.0)
    for panel in range(min(_BLOCK, len(panels) - first)):
        x, top = (first + panel) * d * WIDTH, splat(-np.inf)
        for c in range(k):
            squares, row = splat(0.0), c * (d + 1)
            if kind >= DIAGONAL:
                for i in range(d):
                    y = load(panels, x + i * WIDTH)
                    y = fma(y, item(whiteners, row + i), item(offsets, row + i))
                    squares = fma(y, y, squares)
            elif kind == FULL or c == 0:  # tied components whiten the rows alike
                for i in range(0, d, 2):
                    y = z = splat(0.0)
                    for j in range(min(i + 2, d)):
                        column = load(panels, x + j * WIDTH)
                        y = fma(column, item(whiteners, (row + i) * d + j), y)
                        z = fma(column, item(whiteners, (row + i + 1) * d + j), z)
                    store(whitened, i * WIDTH, y)
                    store(whitened, (i + 1) * WIDTH, z)
            if kind <= TIED:
                for i in range(d):
                    y = load(whitened, i * WIDTH) + item(offsets, row + i)
                    squares = fma(y, y, squares)
            logs = fma(minimum(squares, 1e300), -0.5, item(log_peaks, c))
            store(shares, (panel * k + c) * WIDTH, logs)
            top = maximum(top, logs)

        density = splat(0.0)
        for at in range(panel * k * WIDTH, (panel + 1) * k * WIDTH, WIDTH):
            logs, share = load(shares, at) - top, splat(0.0)
            if bits(logs > _NEGLIGIBLE):
                share = where(logs > _NEGLIGIBLE, exp(logs), 0.0)
            store(shares, at, share)
            density += share
        is_row = load(LANE_NUMBERS, 0) < n - (first + panel) * WIDTH
        scale = where(is_row, 1.0 / density, 0.0)
        for at in range(panel * k * WIDTH, (panel + 1) * k * WIDTH, WIDTH):
            store(shares, at, load(shares, at) * scale)
        store(tops, panel * WIDTH, top)
        store(totals, panel * WIDTH, density)
        sums += where(is_row, top, 0.0)
        products *= where(is_row, density, 1.0)  # each is from 1 to k, so this cannot overflow

    store(whitened, 0, products)
    likelihood = total(sums)
    for lane in range(WIDTH):
        likelihood += np.log(item(whitened, lane))
    return likelihood


@kernel
def _add_moments(
    panels: np.ndarray, first: int, mixture: Mixture, scratch: _Scratch, moments: np.ndarray
) -> None:
    """Add a block's weighted products of (1, row - mean) with itself, for each component.

    Whole matrices fill the lower triangle. Diagonal ones have the sums, and then the squares.
    """
    means, shares, columns = mixture.means, scratch.shares, scratch.columns
    k, d = means.shape
    stride = (d + 2) * WIDTH
    for c in range(k):
        end = 0
        for panel in range(min(_BLOCK, len(panels) - first)):
            share = load(shares, (panel * k + c) * WIDTH)
            if bits(share > 0.0):
                root, x = sqrt(share), (first + panel) * d * WIDTH
                store(columns, end, root)
                for i in range(d):
                    gaps = load(panels, x + i * WIDTH) - item(means, c * d + i)
                    store(columns, end + (i + 1) * WIDTH, gaps * root)
                end += stride
        if end == 0:
            continue
        is_whole = mixture.kind <= TIED
        for i in range(d + 1):
            for j in range(0, i + 1 if is_whole else 1, 2):
                second = j + 1 if is_whole else i
                left = right = splat(0.0)
                at = 0
                while at < end:
                    own = load(columns, at + i * WIDTH)
                    left = fma(own, load(columns, at + j * WIDTH), left)
                    right = fma(own, load(columns, at + second * WIDTH), right)
                    at += stride
                moments[c, i, j] += total(left)
                moments[c, i, j + 1] += total(right)


@kernel
def _maximise(
    mixture: Mixture,
    moments: np.ndarray,
    pooled: np.ndarray,
    n: int,
    floors: np.ndarray,
    shrinkage: float,
) -> None:
    """Set the weights, means and covariances from the moments about the old means."""
    kind, weights, means, covariances = mixture[:4]
    k, d, width = covariances.shape
    is_whole = kind <= TIED
    for i in range(d):
        for j in range(width):
            pooled[i, j] = 0.0
    for c in range(k):
        mass = moments[c, 0, 0]
        weights[c] = mass / n if mass > _EMPTY else 0.0
        for i in range(d):
            move = moments[c, i + 1, 0] / mass if mass > _EMPTY else 0.0
            means[c, i] += move
            for j in range(i + 1 if is_whole else 1):
                sum_j = moments[c, (j if is_whole else i) + 1, 0]
                covariances[c, i, j] = moments[c, i + 1, j + 1] - move * sum_j
                pooled[i, j] += covariances[c, i, j] / n
    for c in range(k):
        # The pooled covariance is that of tied components, and of one that has no rows.
        own = 0.0 if kind == TIED or weights[c] == 0 else 1 / (weights[c] * n + shrinkage)
        borrowed, trace = shrinkage * own if own else 1.0, 0.0
        for i in range(d):
            diagonal = i if is_whole else 0
            for j in range(diagonal + 1):
                covariances[c, i, j] = own * covariances[c, i, j] + borrowed * pooled[i, j]
                if is_whole:
                    covariances[c, j, i] = covariances[c, i, j]
            covariances[c, i, diagonal] = max(covariances[c, i, diagonal], 0.0) + floors[i]
            trace += covariances[c, i, diagonal]
        for i in range(d if kind == SPHERICAL else 0):
            covariances[c, i, 0] = trace / d


@kernel
def _factor(mixture: Mixture, floors: np.ndarray, lower: np.ndarray) -> None:
    """Set what `_expect` reads from the weights, means and covariances."""
    kind, weights, means, covariances, whiteners, offsets, log_peaks = mixture
    k, d = means.shape
    for c in range(k):
        log_peaks[c] = np.log(weights[c]) - 0.5 * d * np.log(2 * np.pi)
        own = 0 if kind == TIED else c
        for i in range(d):
            if kind >= DIAGONAL:
                whiteners[c, i, 0] = scale = 1 / np.sqrt(covariances[c, i, 0])
                offsets[c, i] = -scale * means[c, i]
                log_peaks[c] += np.log(scale)
                continue
            if own == c:  # row i of the Cholesky factor, and then of its inverse
                rest = 0.0
                for j in range(i + 1):
                    rest = covariances[c, i, j]
                    for m in range(j):
                        rest -= item(lower, i * d + m) * item(lower, j * d + m)
                    lower[i, j], whiteners[c, i, j] = rest * whiteners[c, j, j], 0.0
                # Only rounding can bring a pivot below what was added to the diagonal.
                whiteners[c, i, i] = scale = 1 / np.sqrt(max(rest, floors[i]))
                for m in range(i):
                    factor = scale * lower[i, m]
                    for j in range(m + 1):
                        whiteners[c, i, j] -= factor * whiteners[c, m, j]
            offset = 0.0
            for j in range(i + 1):
                offset -= whiteners[own, i, j] * means[c, j]
            offsets[c, i] = offset
            log_peaks[c] += np.log(whiteners[own, i, i])


@kernel
def _iterate(
    panels: np.ndarray,
    labels: np.ndarray,
    mixture: Mixture,
    scratch: _Scratch,
    floors: np.ndarray,
    moments: np.ndarray,
    pooled: np.ndarray,
    shrinkage: float,
    tol: float,
    start: int,
    stop: int,
    likelihood: float,
) -> tuple[int, float]:
    """Return the iterations so far if they converge, else 0, and the mean log-likelihood.

    Iterations -2 and -1 take `labels` as the responsibilities: the first finds the means, and the
    second the covariances about them.
    """
    n, k, shares = len(labels), len(moments), scratch.shares
    for iteration in range(start, stop):
        moments.fill(0.0)
        before, summed = likelihood, 0.0
        for first in range(0, len(panels), _BLOCK):
            if iteration >= 0:
                summed += _expect(panels, first, n, mixture, scratch)
            else:
                for at in range(0, _BLOCK * k * WIDTH, WIDTH):
                    store(shares, at, 0.0)
                for row in range(min(_BLOCK * WIDTH, n - first * WIDTH)):
                    shares[row // WIDTH, labels[first * WIDTH + row], row % WIDTH] = 1.0
            _add_moments(panels, first, mixture, scratch, moments)
        _maximise(mixture, moments, pooled, n, floors, shrinkage)
        if iteration >= -1:
            _factor(mixture, floors, pooled)
        if iteration >= 0:
            likelihood = summed / n
            if abs(likelihood - before) < tol:
                return iteration + 1, likelihood
    return 0, likelihood


@kernel
def _assign(
    panels: np.ndarray,
    mixture: Mixture,
    scratch: _Scratch,
    labels: np.ndarray,
    tops: np.ndarray,
    totals: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    n, k, shares = len(labels), probabilities.shape[1], scratch.shares
    for first in range(0, len(panels), _BLOCK):
        _expect(panels, first, n, mixture, scratch)
        for at in range(min(_BLOCK * WIDTH, n - first * WIDTH)):
            row, best, largest = first * WIDTH + at, 0, 0.0
            tops[row], totals[row] = item(scratch.tops, at), item(scratch.totals, at)
            for c in range(k):
                share = item(shares, (at // WIDTH * k + c) * WIDTH + at % WIDTH)
                if share > largest:
                    best, largest = c, share
                if len(probabilities):
                    probabilities[row, c] = share
            labels[row] = best
