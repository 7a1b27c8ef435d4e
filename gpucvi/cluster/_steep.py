"""Clusters as valleys between steep slopes of the reachability plot (Ankerst et al., 1999).

The rules are the paper's definitions 9 to 11 as scikit-learn reads them, with the predecessor
correction of Schubert and Gertz (2018).
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi.backend.types import Array
from gpucvi.geometry.reachability import Ordering


def find_valleys(
    ordering: Ordering, xi: float, min_samples: int, min_size: int, correct: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last step of each valley, inner ones first, and the innermost alone."""
    plot = np.append(ordering.reaches, np.inf)  # the wall that closes the last valley
    room = len(plot) // 2
    while True:
        valleys = np.empty((room, 2), np.int64)
        options = 1 - float(xi), int(min_samples), int(min_size), bool(correct)
        count = _scan(plot, ordering.sources, *options, valleys)
        if count <= room:
            valleys = valleys[:count].copy()
            return valleys, valleys[_innermost(valleys)]
        room = count


@kernel
def _scan(
    plot: Array,
    sources: Array,
    drop: float,
    min_samples: int,
    min_size: int,
    correct: bool,
    valleys: Array,
) -> int:
    """Count the valleys, and record as many as fit. A steep step changes by the factor `drop`."""
    n = len(sources)
    # The descents that may still open a valley, and the plot's peak since each ended.
    tops, bottoms, peaks = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    n_open, count, step, peak = 0, 0, 0, 0.0
    while step < n:
        peak, ratio = max(peak, plot[step]), plot[step] / plot[step + 1]
        falls = ratio >= 1 / drop
        if not (falls or ratio <= drop):
            step += 1
            continue

        kept = 0
        for i in range(n_open if peak < np.inf else 0):
            if peak <= plot[tops[i]] * drop:
                tops[kept], bottoms[kept], peaks[kept] = tops[i], bottoms[i], max(peaks[i], peak)
                kept += 1
        n_open = kept

        # A slope never turns back, and has at most min_samples gentle steps in a row.
        begin = end = step
        while step < n and step - end <= min_samples + 1:
            ratio = plot[step] / plot[step + 1]
            if ratio >= 1 / drop if falls else ratio <= drop:
                end = step
            elif ratio < 1 if falls else ratio > 1:
                break
            step += 1
        step, peak = end + 1, plot[end + 1]

        if falls:
            tops[n_open], bottoms[n_open], peaks[n_open] = begin, end, 0.0
            n_open += 1
            continue
        for i in range(n_open - 1, -1, -1):
            first, last, left, right = tops[i], end, plot[tops[i]], plot[end + 1]
            if right * drop < peaks[i]:
                continue
            if left * drop >= right:  # the higher wall is cut down to the lower
                while first < bottoms[i] and plot[first + 1] > right:
                    first += 1
            elif right * drop >= left:
                while last > begin and plot[last - 1] > left:
                    last -= 1
            while correct and last >= begin and plot[first] <= plot[last] and sources[last] < first:
                last -= 1
            if last >= begin and last - first + 1 >= min_size:
                if count < len(valleys):
                    valleys[count, 0], valleys[count, 1] = first, last
                count += 1
    return count


@kernel
def _innermost(valleys: Array) -> Array:
    """Mark the valleys that overlap none marked before; later slopes end later."""
    marked, covered = np.zeros(len(valleys), np.bool_), -1
    for i in range(len(valleys)):
        if valleys[i, 0] > covered:
            marked[i], covered = True, valleys[i, 1]
    return marked
