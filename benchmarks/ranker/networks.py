"""Training a `Network` on tables, one for each labelled set."""

import numpy as np
from scipy.special import expit

from gpucvi.selection.model import CLIP, Network

_BATCH = 8  # sets


def train(tables, weights, gradient, *, units, steps, dropout=0.15, decay=0.5, seed=0):
    """Minimise a loss by Adam, and return the mean network of the last steps.

    `gradient(number, outputs)` is that of one table's loss. Tables are drawn by their `weights`.
    Inputs are dropped for a whole table at a time, since its rows are compared with each other.
    """
    rng, names = np.random.default_rng(seed), list(tables[0])
    matrices = [np.array([table[name] for name in names], np.float32).T for table in tables]
    some = np.vstack([X[:: max(len(X) // 40, 1)] for X in matrices])
    mean, scale, d = some.mean(axis=0), some.std(axis=0) + 0.01, len(names)
    matrices = [np.ascontiguousarray(((X - mean) / scale).clip(-CLIP, CLIP)) for X in matrices]
    start = 0, rng.normal(size=(d, units)) / np.sqrt(d), 0, 0.1 * rng.normal(size=units), 0
    shapes = d, (d, units), units, units, ()
    parts = [np.full(shape, value, np.float32) for shape, value in zip(shapes, start, strict=True)]
    moments, squares, sums = ([np.zeros_like(part) for part in parts] for _ in range(3))
    batches = rng.choice(len(tables), (steps, _BATCH), p=np.divide(weights, sum(weights)))
    for step, batch in enumerate(batches, 1):
        linear, inner, offsets, outputs, bias = parts
        kept = (rng.random((_BATCH, d), np.float32) > dropout) / np.float32(1 - dropout)
        X = np.concatenate([matrices[at] * mask for at, mask in zip(batch, kept, strict=True)])
        hidden = np.maximum(X @ inner + offsets, 0)
        ends = np.cumsum([len(matrices[at]) for at in batch])[:-1]
        values = np.split(X @ linear + hidden @ outputs + bias, ends)
        slopes = np.concatenate(list(map(gradient, batch, values)), dtype=np.float32) / _BATCH
        back = (hidden > 0) * (slopes[:, None] * outputs)
        gradients = slopes @ X, X.T @ back, back.sum(axis=0), slopes @ hidden, slopes.sum()
        rate = 0.004 * min(step / 30, 1) * (1 - 0.9 * step / steps)
        for at, (part, slope) in enumerate(zip(parts, gradients, strict=True)):
            moments[at] = 0.9 * moments[at] + 0.1 * slope
            squares[at] = 0.99 * squares[at] + 0.01 * slope**2
            part *= 1 - rate * decay * (part.ndim > 0)
            part -= rate * moments[at] / (np.sqrt(squares[at] / (1 - 0.99**step)) + 1e-8)
            sums[at] += part * (step > 0.6 * steps) / (steps - int(0.6 * steps))
    return Network(names, mean, scale, *sums[:-1], float(sums[-1]))


def train_to_choose(tables, targets, weights, **options):
    """Learn scores whose softmax lies on each table's best rows, and has a high expected target."""
    bests = [_softmax(target / (0.08 * max(target.max(), 0.3))) for target in targets]

    def gradient(number, scores):
        belief, target = _softmax(scores), targets[number]
        return belief - bests[number] - 8 * belief * (target - belief @ target)

    return train(tables, weights, gradient, **options)


def train_to_estimate(tables, targets, weights, row_weights=None, **options):
    """Learn log odds whose probability is the expected target."""

    def gradient(number, odds):
        shares = 1 / len(odds) if row_weights is None else row_weights[number]
        return (expit(odds) - targets[number]) * shares

    return train(tables, weights, gradient, **options)


def average(networks):
    """Return one network whose output is the mean of several that were trained on the same sets."""
    return networks[0]._replace(
        linear=np.mean([each.linear for each in networks], axis=0),
        weights=np.hstack([each.weights for each in networks]),
        offsets=np.concatenate([each.offsets for each in networks]),
        outputs=np.concatenate([each.outputs for each in networks]) / len(networks),
        bias=float(np.mean([each.bias for each in networks])),
    )


def _softmax(values):
    weights = np.exp(values - values.max())
    return weights / weights.sum()
