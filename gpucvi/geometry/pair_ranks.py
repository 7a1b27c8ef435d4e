"""The sums of the smallest and of the largest pair distances, without storing the distances.

A pass counts and sums the distances in bins. That settles all but the bin in which a sum's last
term lies, and the next pass cuts that bin finer. It ends when the bin is used whole, or holds equal
distances, or is so narrow that the choice among them is lost in the rounding of the sum.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucvi.backend.pair_types import COUNT, GREATEST, LEAST, SPAN, SUM, Windows
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.pair_sources import Source, merge_copies, open_source

_BIN_BITS = 16  # all windows together have about this many bits of bins
_FEWEST_BITS = 8
_FIRST_KEYS = 56  # bits of keys that the first bins cover: distances over a factor of 65,536
_ROUNDING = 2.0**-48
_TASK_PAIRS = 1 << 24
_TASKS = 64  # whose bins are held at once
_RUN = 8  # tasks whose bins are merged first, so that any process can do a run with equal rounding


class Pairs(NamedTuple):
    """The distances among points in their own order, and how many rows each stands for."""

    source: Source
    counts: Array | None  # None if the points are the rows


Tally = Callable[[Pairs, list[range], Windows, int], Iterable[np.ndarray]]


@dataclass
class _Goal:
    """A sum that still lacks `missing` of the distances whose keys are in `window`."""

    missing: int
    largest: bool
    total: float = 0.0
    window: tuple[int, int] = (0, 2**63 - 1)

    def take(self, bins: np.ndarray) -> None:
        """Use the window's bins, with their whole sums, and narrow it to the one left open."""
        bins = bins[::-1] if self.largest else bins
        reached = np.cumsum(bins[:, COUNT])
        last = int(np.searchsorted(reached, self.missing))
        total, least, greatest, count = bins[last].tolist()
        self.total += float(bins[:last, SUM].sum())
        self.missing -= int(reached[last] - count)
        doubt = self.missing * (greatest - least)
        if self.missing == count or doubt <= _ROUNDING * self.total:
            self.total, self.missing = self.total + total * (self.missing / count), 0
        self.window = _key(least), _key(greatest)


def open_pairs(data: Dataset) -> Pairs:
    """Prepare the distances between all rows, with any copies merged."""
    if copies := merge_copies(data):
        return Pairs(open_source(copies.points), copies.counts)
    return Pairs(open_source(data), None)


def extreme_sums(
    data: Dataset, counts: Sequence[int], tally: Tally | None = None
) -> list[tuple[float, float]]:
    """Return, for each count q from 1 up, the sums of the q smallest and q largest distances."""
    pairs = open_pairs(data)
    source, n = pairs.source, pairs.source.data.n_rows
    goals = [(_Goal(count, False), _Goal(count, True)) for count in counts]
    most_bits = min(_BIN_BITS, max(n.bit_length(), _FEWEST_BITS) + 2)
    # Only speed rests on this guess at the largest distance, since the end bins take any excess.
    guess = 2 * abs(float(source.against(0, min(SPAN, n))(0, min(16 * SPAN, n)).max()))
    first = max(_key(guess) - (1 << _FIRST_KEYS), 0), _FIRST_KEYS - most_bits
    while unmet := [goal for pair in goals for goal in pair if goal.missing]:
        ranges = sorted({goal.window for goal in unmet})
        bits = min(most_bits, max(_BIN_BITS + 2 - len(ranges).bit_length(), _FEWEST_BITS))
        cuts = [(low, max((high - low).bit_length() - bits, 0)) for low, high in ranges]
        if ranges == [_Goal.window]:
            cuts = [first]
        windows = Windows(*np.hstack([ranges, cuts], dtype=np.int64).T.copy())
        bins = dict(
            zip(ranges, _histogram(pairs, windows, 1 << bits, tally or tally_runs), strict=True)
        )
        for goal in unmet:
            goal.take(bins[goal.window])
    return [(smallest.total, largest.total) for smallest, largest in goals]


def tally_rows(pairs: Pairs, start: int, stop: int, windows: Windows, n_bins: int) -> np.ndarray:
    """Bin the distances from rows `start:stop` to all earlier rows: the unit of work.

    `start` is a multiple of SPAN. The windows and the result are on the host.
    """
    source, counts = pairs
    backend, xp = source.data.backend, source.data.xp
    width, height = backend.pairs.shape()
    windows = Windows(*map(backend.arrays.asarray, windows))
    bins: Array = xp.zeros((len(windows.lows), n_bins, 4))
    bins[:, :, LEAST] = np.inf
    for low in range(start, stop, width):
        high = min(low + width, stop)
        tiles = source.against(low, high)
        for first in range(0, high, height):
            last = min(first + height, high)
            tile, repeats = tiles(first, last), None
            if counts is not None:
                repeats = counts[first:last, None] * counts[low:high]
            if last > low:
                is_earlier = xp.arange(first, last)[:, None] < xp.arange(low, high)
                tile, repeats = tile[is_earlier], None if repeats is None else repeats[is_earlier]
            if source.data.metric == "precomputed":
                tile = xp.abs(tile)  # -0.0 has the key of a negative number
            backend.pairs.tally(tile, windows, bins, repeats)
    if counts is not None and (n_equal := float((counts * (counts - 1))[start:stop].sum()) / 2):
        backend.pairs.tally(xp.zeros(1), windows, bins, xp.full(1, n_equal))
    return backend.arrays.to_host(bins)


def tally_runs(pairs: Pairs, runs: list[range], windows: Windows, n_bins: int) -> list[np.ndarray]:
    """Return the bins of each run. A run holds its tasks' first rows, and steps by their length."""
    data = pairs.source.data
    tasks = [(start, min(start - run.step, data.n_rows)) for run in runs for start in run]

    def tally(task: int, _: int) -> np.ndarray:
        return tally_rows(pairs, *tasks[task], windows, n_bins)

    parts = iter(data.backend.tiles.run(tally, len(tasks), 1))
    return [_merge(next(parts) for _ in run) for run in runs]


def _merge(parts: Iterable[np.ndarray]) -> np.ndarray:
    bins = next(parts := iter(parts))
    for part in parts:
        for field, merge in enumerate((np.add, np.minimum, np.maximum, np.add)):
            merge(bins[:, :, field], part[:, :, field], out=bins[:, :, field])
    return bins


def _histogram(pairs: Pairs, windows: Windows, n_bins: int, tally: Tally) -> np.ndarray:
    """Bin all pairs, and give each bin the whole sum of its distances."""
    n, width = pairs.source.data.n_rows, pairs.source.data.backend.pairs.shape()[0]
    starts = range(0, n, -(-_TASK_PAIRS // (n * width)) * width)[::-1]  # the longest tasks first
    runs = [starts[at : at + _RUN] for at in range(0, len(starts), _RUN)]
    held = _TASKS // _RUN if tally is tally_runs else _TASKS
    bins = _merge(
        part
        for at in range(0, len(runs), held)
        for part in tally(pairs, runs[at : at + held], windows, n_bins)
    )
    keys = windows.origins[:, None] + (np.arange(n_bins) << windows.shifts[:, None])
    counts, least = bins[:, :, COUNT], np.minimum(bins[:, :, LEAST], bins[:, :, GREATEST])
    sums = bins[:, :, SUM] + counts * np.where(counts > 0, keys.view(np.float64), 0)
    bins[:, :, SUM] = np.clip(sums, counts * least, counts * bins[:, :, GREATEST])
    return bins


def _key(distance: float) -> int:
    return int(np.float64(distance).view(np.int64))
