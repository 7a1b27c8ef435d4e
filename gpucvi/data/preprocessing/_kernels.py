"""The loops over rows that fill gaps and write one-hot columns."""

import numpy as np

from gpucvi._runtime.jit import inline, kernel

_FARTHEST = 1e3  # deviations; squares of more would drown the other columns in float32
# The mean squared difference in a standardised column: the cost of another category, or of a gap.
UNRELATED = np.float32(2.0)
# Added for each known column, or a donor that was filled from this row would always win, and the
# two would become twins.
_FLOOR = np.float32(0.1)


@inline
def _mix(state: np.uint64) -> np.uint64:
    """Scramble 64 bits, as the generator SplitMix64 does."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def _add_column(costs: np.ndarray, others: np.ndarray, own: np.float32, category: bool) -> None:
    if category:
        for at in range(len(costs)):
            costs[at] += UNRELATED * np.float32(others[at] != own)
    else:
        for at in range(len(costs)):
            square = (others[at] - own) * (others[at] - own)
            costs[at] += UNRELATED if np.isnan(square) else square


@kernel
def fill_rows(
    rows: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    is_category: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    reach: np.ndarray,
    barred: np.ndarray,
    factors: np.ndarray,
    window: int,
) -> None:
    """Fill the gaps of float64 `rows` in place, each from a near donor that has the value.

    The donors' tables have the shape (columns, donors + window), and end with their first donors
    again. `points` are their standardised `values`, `reach` bounds the jitter of each value, and
    `barred` is a large cost where a donor lacks it. A row sees `window` donors, from a place that a
    hash of its values gives. A filled value counts towards the next gap's distances, so that two
    gaps are not filled from two clusters. Distances are multiplied by random `factors`, other ones
    for each gap: always taking the nearest donor would make near copies of it, and so clumps.
    For the same reason a value is jittered, by no more than a second donor's differs from it.
    """
    n_donors = points.shape[1] - window
    costs, totals = np.empty(window, np.float32), np.empty(window, np.float32)
    ranks = totals.view(np.int32)  # which order as non-negative floats do, and vectorise
    own = np.empty(rows.shape[1], np.float32)
    bits = own.view(np.uint32)
    for row in rows:
        state = np.uint64(0)
        for j in range(len(row)):
            if not np.isnan(row[j]):
                own[j] = min(max((row[j] - center[j]) / scale[j], -_FARTHEST), _FARTHEST) + 0.0
                state = _mix(state ^ np.uint64(bits[j]) ^ (np.uint64(j) << np.uint64(32)))
        start = np.int64(state % np.uint64(n_donors))
        costs[:], floor = 0, np.float32(0)
        for j in range(len(row)):
            if not np.isnan(row[j]):
                _add_column(costs, points[j, start : start + window], own[j], is_category[j])
                floor += _FLOOR
        for j in range(len(row)):
            if not np.isnan(row[j]):
                continue
            lacking = barred[j, start : start + window]
            donor = start
            for _ in range(2):
                other = donor
                state = _mix(state)
                luck = factors[np.int64(state % np.uint64(len(factors) - window)) :]
                for at in range(window):
                    totals[at] = (costs[at] + floor) * luck[at] + lacking[at]
                least = ranks[0]
                for at in range(window):
                    least = min(least, ranks[at])
                donor = start
                while ranks[donor - start] != least:
                    donor += 1
            state = _mix(state)
            shift = np.float64(state >> np.uint64(11)) * 2.0**-52 - 1
            spread = min(reach[j, donor], abs(values[j, donor] - values[j, other]))
            row[j] = values[j, donor] + shift * spread
            _add_column(costs, points[j, start : start + window], points[j, donor], is_category[j])


@kernel
def expand_rows(rows: np.ndarray, starts: np.ndarray, heights: np.ndarray, out: np.ndarray) -> None:
    """Copy each column to its start in `out`, which is zero; one with a height becomes one-hot."""
    for i in range(len(rows)):
        for j in range(len(starts)):
            if heights[j]:
                out[i, starts[j] + np.int64(rows[i, j])] = heights[j]
            else:
                out[i, starts[j]] = rows[i, j]
