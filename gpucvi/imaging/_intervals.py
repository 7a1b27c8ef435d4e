"""Exact k-means in one dimension, where the clusters are intervals of the sorted values."""

import numpy as np

from gpucvi._runtime.jit import kernel


def best_intervals(values: np.ndarray, weights: np.ndarray, most: int) -> list[np.ndarray]:
    """Label ascending values, for each k from 1 to `most`, by least weighted squared error."""
    n, centred = len(values), values - values[len(values) // 2]
    terms = weights * centred ** np.arange(3)[:, None]
    sums = np.cumsum(np.c_[np.zeros(3), terms], axis=1)
    starts = _last_starts(sums, most)
    partitions = []
    for k in range(1, most + 1):
        labels, stop = np.empty(n, np.int32), n
        for label in range(k - 1, -1, -1):
            start = starts[label, stop]
            labels[start:stop], stop = label, start
        partitions.append(labels)
    return partitions


@kernel
def _last_starts(sums: np.ndarray, most: int) -> np.ndarray:
    """Return where the last of k + 1 intervals starts, in the best split of each prefix.

    That start never moves left as the prefix grows. So prefixes are solved at halving strides,
    each between the starts of its two solved neighbours: n log n steps for each k.
    """
    n = sums.shape[1] - 1
    starts = np.zeros((most, n + 1), np.int64)
    errors = np.full((most + 1, n + 1), np.inf)
    errors[0, 0] = 0.0
    widest = 1
    while 2 * widest <= n:
        widest *= 2
    for k in range(most):
        stride = widest
        while stride:
            for stop in range(stride, n + 1, 2 * stride):
                first = starts[k, stop - stride]
                last = starts[k, stop + stride] if stop + stride <= n else n
                starts[k, stop] = first
                for start in range(first, min(last, stop - 1) + 1):
                    weight, total = sums[0, stop] - sums[0, start], sums[1, stop] - sums[1, start]
                    own = sums[2, stop] - sums[2, start] - total * total / weight
                    if errors[k, start] + own < errors[k + 1, stop]:
                        errors[k + 1, stop], starts[k, stop] = errors[k, start] + own, start
            stride //= 2
    return starts
