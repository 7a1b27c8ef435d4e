"""Approximate neighbours of all rows, from an inverted file of their int16 codes.

The stages are: train the lists; search a sample of rows exactly; choose from that sample how far a
row must probe; find each row's lists; and search them. Each stage is a set of tasks, whose results
rest on exact arithmetic, so that it does not matter where or in what pieces they run.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.code_types import NO_MATCH, ROW_BITS, Codes, Ragged
from gpucvi.backend.types import NO_ROW, Array
from gpucvi.data.rows import Rows
from gpucvi.neighbors.ivf import (
    Grid,
    encode_centres,
    fit_grid,
    nearest_centres,
    train_lists,
    training_rows,
)
from gpucvi.neighbors.streamed import search_blocks

# run(stage, work, shared, tasks) returns work(rows, *shared, task) for each task.
RunTasks = Callable[[str | None, Callable[..., Any], Sequence[Any], Sequence[Any]], list[Any]]

_TUNING_ROWS = _MEASURED_ROWS = 192
_RECALL = 0.965  # that is aimed at, so that a small sample's error still leaves about 0.95
_CHEAP_RECALL, _CHEAP_SCAN = 0.995, 2000  # and while a row is compared with at most so many
_MOST_SCAN = 32  # times the root of the rows, on average
_FEW_CANDIDATES, _MANY_CANDIDATES = 2, 16  # for each neighbour
_TRAINING_SHARE = 4  # a round of k-means has this many times fewer tasks than other stages
_MOST_PAIRS = 1 << 20  # of a query and a centre, ranked at a time
# Rounding adds d / 6 to a cost c, and noise of 0.8 √c: from these costs on, a few parts in 1,000.
_FINE_COST, _FINE_COST_PER_COLUMN = 100_000, 200


class Plan(NamedTuple):
    """How rows are rounded and listed, and what a search is expected to cost and to find."""

    grid: Grid
    centres: np.ndarray
    reach: float  # a row probes the centres at up to this times its least squared distance
    scanned: float  # rows that each row is compared with, on average
    recall: float


class IVFGraph:
    """The search for the k nearest other rows of every row, in `n_parts` tasks a stage."""

    def __init__(self, rows: Rows, k: int, run: RunTasks, n_parts: int) -> None:
        self.rows, self.k, self._run, self._n_parts = rows, k, run, n_parts
        self.backend, self.xp = rows.backend, rows.xp
        size = min(_TUNING_ROWS + _MEASURED_ROWS, rows.n_rows)
        self._sample = np.random.default_rng(1).choice(rows.n_rows, size, replace=False)
        self._tuning, self._measured = slice(size // 2), slice(size // 2, size)

    @cached_property
    def plan(self) -> Plan:
        """The trained lists, and the least reach that finds most neighbours of the tuning rows."""
        rows, backend, to_host = self.rows, self.backend, self.backend.arrays.to_host
        training = training_rows(rows.n_rows)
        grid = fit_grid(backend, lambda numbers: rows.take(numbers).X, training)
        parts = cut_range(len(training), -(-self._n_parts // _TRAINING_SHARE))

        def assign(centres: np.ndarray) -> Array:
            tasks = [(grid, centres, *ends) for ends in parts]
            return self.xp.concatenate(self._run(None, _assign_range, (), tasks))

        centres, sizes = train_lists(backend, _training_codes(rows, grid), rows.n_rows, assign)

        def encode(numbers: Array) -> Codes:
            return grid.encode(backend, rows.take(numbers).X)[0]

        near = encode(self._truth[0][self._tuning].reshape(-1))
        homes = to_host(nearest_centres(backend, near, centres)).reshape(-1, self.k)
        costs = to_host(_centre_costs(backend, encode(self._sample[self._tuning]).values, centres))
        ratios = costs / np.maximum(costs.min(axis=1, keepdims=True), 1)
        sizes = sizes * (rows.n_rows / sizes.sum())
        needed = np.take_along_axis(ratios, homes, axis=1)
        return Plan(grid, centres, *_choose_reach(ratios, needed, sizes))

    @cached_property
    def _truth(self) -> tuple[Array, Array]:
        """The exact neighbours of the sample's rows, and their costs."""
        xp, tasks = self.xp, [(self._sample, self.k + 1, *ends) for ends in self._ranges()]
        parts = self._run("Searching a sample of rows exactly", _search_range, (), tasks)
        near, costs = (xp.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        order = xp.argsort(costs, axis=1, kind="stable")[:, : self.k + 1]
        near, costs = (xp.take_along_axis(each, order, axis=1) for each in (near, costs))
        return without_self(xp, xp.asarray(self._sample), near, costs)

    def search(self, unit: float) -> tuple[Array, Array]:
        """Return each row's neighbours as (n, k) int32, and their `single_costs`."""
        xp, n, plan = self.xp, self.rows.n_rows, self.plan
        parts = self._run("Dividing the rows among lists", _probe_range, [plan], self._ranges())
        homes, counts, others = (xp.concatenate(each) for each in zip(*parts, strict=True))
        del parts
        lists = _group(xp, homes, xp.arange(n, dtype=xp.int32), len(plan.centres))
        probes = Ragged(_starts(xp, counts), others)
        starts = self.backend.arrays.to_host(lists.starts)
        cuts = np.unique(starts[np.searchsorted(starts, [0, *(b for _, b in self._ranges())])])
        tasks = [(self.k, unit, *ends) for ends in pairwise(cuts.tolist())]
        parts = self._run("Finding neighbours", _search_lists, [plan, lists, probes], tasks)
        near, costs = xp.empty((n, self.k), xp.int32), xp.empty((n, self.k), xp.float32)
        for (*_, start, stop), part in zip(tasks, parts, strict=True):
            near[lists.entries[start:stop]], costs[lists.entries[start:stop]] = part
        return near, costs

    def measure_recall(self, near: Array) -> float:
        """Return the share of true neighbours in `near`, on sample rows that did not tune it."""
        xp, own = self.xp, self.xp.asarray(self._sample[self._measured])
        points = self.rows.take(near[own].reshape(-1)).X
        places = xp.arange(len(points), dtype=xp.int64).reshape(-1, self.k)
        costs = self.backend.tiles.measure(self.rows.take(own).X.astype(xp.float64), points, places)
        limits = self._truth[1][self._measured, -1:]
        return int((costs <= limits).sum()) / costs.size

    def _ranges(self) -> list[tuple[int, int]]:
        return cut_range(self.rows.n_rows, self._n_parts)


def cut_range(n: int, n_parts: int) -> list[tuple[int, int]]:
    """Return the starts and stops of up to `n_parts` nearly equal parts of range(n)."""
    return list(pairwise(sorted({n * part // n_parts for part in range(n_parts + 1)})))


def without_self(xp: Any, rows: Array, near: Array, costs: Array) -> tuple[Array, Array]:
    """Drop from each row's matches the row itself, or else the last."""
    later = xp.cumsum(near[:, :-1] == rows[:, None], axis=1, dtype=xp.int32) > 0
    return xp.where(later, near[:, 1:], near[:, :-1]), xp.where(later, costs[:, 1:], costs[:, :-1])


def single_costs(xp: Any, costs: Array, unit: float) -> Array:
    """Return costs as finite float32 multiples of `unit`."""
    return (xp.minimum(costs, float(np.finfo(np.float32).max) * unit) / unit).astype(xp.float32)


def _choose_reach(
    ratios: np.ndarray, needed: np.ndarray, sizes: np.ndarray
) -> tuple[float, float, float]:
    """Return a reach, with the mean number of rows that it scans and its recall.

    `ratios` holds the reach at which each tuning row probes each list, and `needed` that at which
    it finds each of its neighbours.
    """
    order = np.argsort(ratios, axis=None, kind="stable")
    reaches, scans = ratios.ravel()[order], np.cumsum(sizes[order % len(sizes)]) / len(ratios)

    def affordable(scan: float) -> float:
        return reaches[min(np.searchsorted(scans, scan), len(scans) - 1)]

    enough, ample = np.quantile(needed, [_RECALL, _CHEAP_RECALL], method="higher")
    reach = max(enough, min(ample, affordable(_CHEAP_SCAN)))
    reach = max(min(reach, affordable(_MOST_SCAN * math.sqrt(sizes.sum()))), 1.0)
    scanned = scans[np.searchsorted(reaches, reach, "right") - 1]
    return float(reach), float(scanned), float((needed <= reach).mean())


def _encode(rows: Rows, grid: Grid, numbers: np.ndarray | None = None) -> tuple[Codes, Array]:
    """Return the codes of some rows, or of all, and the mask of those that were shortened."""
    xp, n, d = rows.xp, rows.n_rows if numbers is None else len(numbers), rows.n_features
    codes = Codes(xp.empty((n, d + d % 2), xp.int16), xp.empty(n, xp.int32))
    shortened = xp.empty(n, xp.bool_)

    def fill(block: slice) -> None:
        X = rows.take(block if numbers is None else numbers[block]).X
        (codes.values[block], codes.norms[block]), shortened[block] = grid.encode(rows.backend, X)

    rows.backend.arrays.run_tasks(fill, rows.blocks(0, n))
    return codes, shortened


def _training_codes(rows: Rows, grid: Grid) -> Codes:
    return rows.shared("training", lambda: _encode(rows, grid, training_rows(rows.n_rows))[0])


def _all_codes(rows: Rows, grid: Grid) -> tuple[Codes, Array]:
    """Return `_encode` of all rows. Each process makes them once, which is faster than sending."""
    return rows.shared("codes", lambda: _encode(rows, grid))


def _assign_range(rows: Rows, task: tuple[Grid, np.ndarray, int, int]) -> Array:
    """Return the nearest centre to each training row in a range."""
    grid, centres, start, stop = task
    codes = Codes(*(each[start:stop] for each in _training_codes(rows, grid)))
    return nearest_centres(rows.backend, codes, centres)


def _search_range(rows: Rows, task: tuple[np.ndarray, int, int, int]) -> tuple[Array, Array]:
    """Search a range of rows exactly for the k nearest to each of some queries."""
    (queries, k, start, stop), xp = task, rows.xp
    blocks = (
        (xp.arange(block.start, block.stop, dtype=xp.int32), rows.take(block).X)
        for block in rows.blocks(start, stop)
    )
    return search_blocks(rows.backend, rows.take(queries).X, k, blocks)


def _probe_range(rows: Rows, plan: Plan, ends: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Return the list of each row in a range, and the other lists that it probes."""
    codes = Codes(*(each[slice(*ends)] for each in _all_codes(rows, plan.grid)[0]))
    centres = encode_centres(rows.backend, plan.centres)
    return rows.backend.codes.near_centres(codes, centres, plan.reach)


def _search_lists(
    rows: Rows, plan: Plan, lists: Ragged, probes: Ragged, task: tuple[int, float, int, int]
) -> tuple[Array, Array]:
    """Return the neighbours and costs of the rows in a range of whole lists."""
    (k, unit, start, stop), xp, n_lists = task, rows.xp, len(plan.centres)
    (codes, shortened), queries = _all_codes(rows, plan.grid), lists.entries[start:stop]
    at_home = Ragged(xp.clip(lists.starts - start, 0, stop - start), _numbers(xp, stop - start))
    askers, probed = _list_probes(rows, plan, lists, probes, queries, at_home, k)
    keys = xp.full((len(queries), k + 1), NO_MATCH, xp.int64)
    for wanted in at_home, _group(xp, probed, askers, n_lists):  # its own list rules out most
        rows.backend.codes.search_lists(codes, queries, wanted, lists, keys)
    near, costs = (keys & NO_ROW).astype(xp.int32), (keys >> ROW_BITS) * plan.grid.scale**-2

    # Where codes cannot tell a row's neighbours apart, the same lists are searched in the rows.
    fine = max(_FINE_COST, _FINE_COST_PER_COLUMN * rows.n_features)
    is_coarse = (keys[:, -1] >> ROW_BITS < fine) | shortened[near].any(axis=1) | shortened[queries]
    if len(coarse := xp.flatnonzero(is_coarse)):
        by_query = _group(xp, askers, probed, len(queries))
        edges = rows.backend.arrays.to_host(xp.searchsorted(coarse, at_home.starts))
        for home in np.flatnonzero(np.diff(edges)).tolist():
            own = coarse[int(edges[home]) : int(edges[home + 1])]
            wanted = xp.concatenate([xp.full(1, home, xp.int32), _expand(xp, by_query, own)[1]])
            among = xp.sort(_expand(xp, lists, xp.unique(wanted))[1])
            for some in (own[block] for block in rows.blocks(0, len(own))):
                blocks = ((among[at], rows.take(among[at]).X) for at in rows.blocks(0, len(among)))
                points = rows.take(queries[some]).X
                near[some], costs[some] = search_blocks(rows.backend, points, k + 1, blocks)
    near, costs = without_self(xp, queries, near, costs)
    return near, single_costs(xp, costs, unit)


def _list_probes(
    rows: Rows, plan: Plan, lists: Ragged, probes: Ragged, queries: Array, at_home: Ragged, k: int
) -> tuple[Array, Array]:
    """Return pairs of an index into `queries` and a list, not its own, that this query probes.

    A query whose lists hold few rows probes the nearest lists instead, until they hold plenty.
    """
    xp, sizes = rows.xp, rows.xp.diff(lists.starts)
    homes = _expand(xp, at_home, xp.arange(len(sizes)))[0]
    askers, probed = _expand(xp, probes, queries)
    totals = _starts(xp, sizes[probed])[xp.searchsorted(askers, _numbers(xp, len(queries) + 1))]
    is_short = sizes[homes] + xp.diff(totals) < _FEW_CANDIDATES * (k + 1)
    pairs, short = (
        [(askers[~is_short[askers]], probed[~is_short[askers]])],
        xp.flatnonzero(is_short),
    )
    values, step = _all_codes(rows, plan.grid)[0].values, -(-_MOST_PAIRS // len(sizes))
    for own in (short[at : at + step] for at in range(0, len(short), step)):
        costs = _centre_costs(rows.backend, values[queries[own]], plan.centres)
        order = xp.argsort(costs, axis=1, kind="stable")
        is_wanted = xp.cumsum(sizes[order], axis=1) - sizes[order] < _MANY_CANDIDATES * (k + 1)
        owners, ranks = xp.nonzero(is_wanted & (order != homes[own][:, None]))
        pairs.append((own[owners].astype(xp.int32), order[owners, ranks].astype(xp.int32)))
    askers, probed = (xp.concatenate(each) for each in zip(*pairs, strict=True))
    return askers, probed


def _centre_costs(backend: Backend, values: Array, centres: np.ndarray) -> Array:
    """Return the cost of every centre to each of a few codes."""
    xp = backend.xp
    everyone = xp.tile(xp.arange(len(centres), dtype=xp.int64), (len(values), 1))
    points = backend.arrays.asarray(centres).astype(xp.float64)
    return backend.tiles.measure(values.astype(xp.float64), points, everyone)


def _numbers(xp: Any, n: int) -> Array:
    return xp.arange(n, dtype=xp.int32)


def _starts(xp: Any, counts: Array) -> Array:
    return xp.concatenate([xp.zeros(1, xp.int64), xp.cumsum(counts, dtype=xp.int64)])


def _group(xp: Any, labels: Array, entries: Array, count: int) -> Ragged:
    """Gather the entries by their labels, which are below `count`, and keep their order."""
    labels = labels.astype(xp.uint16) if count < 1 << 16 else labels  # which NumPy sorts by radix
    order = xp.argsort(labels, kind="stable")
    starts = xp.searchsorted(labels[order], xp.arange(count + 1, dtype=labels.dtype))
    return Ragged(starts.astype(xp.int64), entries[order])


def _expand(xp: Any, ragged: Ragged, chosen: Array) -> tuple[Array, Array]:
    """Return the entries of the chosen sequences, after the index into `chosen` of each."""
    firsts = ragged.starts[chosen]
    starts = _starts(xp, ragged.starts[chosen + 1] - firsts)
    places = xp.arange(int(starts[-1]))
    owners = xp.searchsorted(starts, places, "right") - 1
    return owners.astype(xp.int32), ragged.entries[places + (firsts - starts[:-1])[owners]]
