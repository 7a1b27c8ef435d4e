"""Approximate neighbours of all rows, from an inverted file of their int16 codes.

The stages are: train the lists; search a sample of rows exactly; choose from that sample how far a
row must probe; find each row's lists; search them; and, if that finds too few true neighbours, try
the neighbours of neighbours. Each stage is a set of tasks, whose results rest on exact arithmetic,
so that it does not matter where or in what pieces they run.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gpucvi.backend.code_types import Codes, Ragged
from gpucvi.backend.types import Array
from gpucvi.data.rows import Rows
from gpucvi.geometry.ivf_tasks import (
    Plan,
    assign_range,
    centre_costs,
    group_by_label,
    probe_range,
    refine_rows,
    reverse_links,
    running_totals,
    search_lists,
    search_range,
    training_codes,
    without_self,
)
from gpucvi.neighbors.ivf import (
    Grid,
    fit_grid,
    nearest_centres,
    train_lists,
    training_rows,
)

# run(stage, work, shared, tasks) returns work(rows, *shared, task) for each task.
RunTasks = Callable[[str | None, Callable[..., Any], Sequence[Any], Sequence[Any]], list[Any]]

_TUNING_ROWS = _MEASURED_ROWS = 192
_RECALL = 0.965  # that is aimed at, so that a small sample's error still leaves about 0.95
_CHEAP_RECALL, _CHEAP_SCAN = 0.995, 2000  # and while a row is compared with at most so many
_LEAST_BUDGET = 2500  # rows that a row may be compared with, on average
_ROUNDS, _LEAST_GAIN = 4, 0.005  # of refinement, and the recall that each must add
_TRAINING_SHARE = 4  # a round of k-means has this many times fewer tasks than other stages


class IVFGraph:
    """The search for the k nearest other rows of every row, in `n_parts` tasks a stage."""

    def __init__(self, rows: Rows, k: int, run: RunTasks, n_parts: int) -> None:
        self.rows, self.k, self._run, self._n_parts = rows, k, run, n_parts
        self.backend, self.xp = rows.backend, rows.xp
        size = min(_TUNING_ROWS + _MEASURED_ROWS, rows.n_rows)
        self._sample = np.random.default_rng(1).choice(rows.n_rows, size, replace=False)
        self._tuning, self._measured = slice(size // 2), slice(size // 2, size)

    def plan(self, effort: float) -> Plan:
        """Choose the least reach that finds most neighbours, or else scans effort √n rows."""
        grid, centres, ratios, needed, sizes = self._lists
        budget = max(effort * math.sqrt(self.rows.n_rows), _LEAST_BUDGET)
        return Plan(grid, centres, *_choose_reach(ratios, needed, sizes, budget))

    @cached_property
    def _lists(self) -> tuple[Grid, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The grid, the centres, and the arguments of `_choose_reach`."""
        rows, backend, to_host = self.rows, self.backend, self.backend.arrays.to_host
        training = training_rows(rows.n_rows)
        grid = fit_grid(backend, lambda numbers: rows.take(numbers).X, training)
        parts = cut_range(len(training), -(-self._n_parts // _TRAINING_SHARE))

        def assign(centres: np.ndarray) -> Array:
            tasks = [(grid, centres, *ends) for ends in parts]
            return self.xp.concatenate(self._run(None, assign_range, (), tasks))

        centres, sizes = train_lists(backend, training_codes(rows, grid), rows.n_rows, assign)

        def encode(numbers: Array) -> Codes:
            return grid.encode(backend, rows.take(numbers).X)[0]

        near = encode(self._truth[0][self._tuning].reshape(-1))
        homes = to_host(nearest_centres(backend, near, centres)).reshape(-1, self.k)
        costs = to_host(centre_costs(backend, encode(self._sample[self._tuning]).values, centres))
        ratios = costs / np.maximum(costs.min(axis=1, keepdims=True), 1)
        sizes = sizes * (rows.n_rows / sizes.sum())
        needed = np.take_along_axis(ratios, homes, axis=1)
        return grid, centres, ratios, needed, sizes

    @cached_property
    def _truth(self) -> tuple[Array, Array]:
        """The exact neighbours of the sample's rows, and their costs."""
        xp, tasks = self.xp, [(self._sample, self.k + 1, *ends) for ends in self._ranges()]
        parts = self._run("Searching a sample of rows exactly", search_range, (), tasks)
        near, costs = (xp.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        order = xp.argsort(costs, axis=1, kind="stable")[:, : self.k + 1]
        near, costs = (xp.take_along_axis(each, order, axis=1) for each in (near, costs))
        return without_self(xp, xp.asarray(self._sample), near, costs)

    def search(self, plan: Plan, unit: float) -> tuple[Array, Array, float]:
        """Return each row's neighbours as (n, k) int32, their `single_costs`, and the recall.

        That is the tuning rows' recall, which has steered the search and so is a little high.
        """
        xp, n = self.xp, self.rows.n_rows
        parts = self._run("Dividing the rows among lists", probe_range, [plan], self._ranges())
        homes, counts, others = (xp.concatenate(each) for each in zip(*parts, strict=True))
        del parts
        lists = group_by_label(xp, homes, xp.arange(n, dtype=xp.int32), len(plan.centres))
        probes = Ragged(running_totals(xp, counts), others)
        starts = self.backend.arrays.to_host(lists.starts)
        cuts = np.unique(starts[np.searchsorted(starts, [0, *(b for _, b in self._ranges())])])
        tasks = [(self.k, unit, *ends) for ends in pairwise(cuts.tolist())]
        parts = self._run("Finding neighbours", search_lists, [plan, lists, probes], tasks)
        near, costs = xp.empty((n, self.k), xp.int32), xp.empty((n, self.k), xp.float32)
        for (*_, start, stop), part in zip(tasks, parts, strict=True):
            near[lists.entries[start:stop]], costs[lists.entries[start:stop]] = part
        del parts

        recall, gain = plan.recall, 1.0
        for number in range(1, _ROUNDS + 1):
            if recall >= _RECALL - _LEAST_GAIN or gain < _LEAST_GAIN:
                break
            # Rows go in the order of the lists, so that those of a task share most candidates.
            pieces = [(lists.entries[start:stop], unit) for start, stop in self._ranges()]
            stage, shared = (
                f"Refining neighbours, round {number}",
                [plan, near, reverse_links(xp, near)],
            )
            near = near.copy()  # workers know a shared array by its identity
            for own, *part in self._run(stage, refine_rows, shared, pieces):
                near[own], costs[own] = part
            before, recall = recall, self._recall(near, self._tuning)
            gain = recall - before
        return near, costs, recall

    def measure_recall(self, near: Array) -> float:
        """Return the share of true neighbours in `near`, on sample rows that did not tune it."""
        return self._recall(near, self._measured)

    def _recall(self, near: Array, some: slice) -> float:
        xp, own = self.xp, self.xp.asarray(self._sample[some])
        points = self.rows.take(near[own].reshape(-1)).X
        places = xp.arange(len(points), dtype=xp.int64).reshape(-1, self.k)
        costs = self.backend.tiles.measure(self.rows.take(own).X.astype(xp.float64), points, places)
        limits = self._truth[1][some, -1:]
        return int((costs <= limits).sum()) / costs.size

    def _ranges(self) -> list[tuple[int, int]]:
        return cut_range(self.rows.n_rows, self._n_parts)


def cut_range(n: int, n_parts: int) -> list[tuple[int, int]]:
    """Return the starts and stops of up to `n_parts` nearly equal parts of range(n)."""
    return list(pairwise(sorted({n * part // n_parts for part in range(n_parts + 1)})))


def _choose_reach(
    ratios: np.ndarray, needed: np.ndarray, sizes: np.ndarray, budget: float
) -> tuple[float, float, float]:
    """Return a reach, with the mean number of rows that it scans and its recall.

    `ratios` holds the reach at which each tuning row probes each list, and `needed` that at which
    it finds each of its neighbours.
    """
    order = np.argsort(ratios, axis=None, kind="stable")
    reaches, scans = ratios.ravel()[order], np.cumsum(sizes[order % len(sizes)]) / len(ratios)

    at_home = scans[len(ratios) - 1]  # which no reach can spare

    def affordable(scan: float) -> float:
        return reaches[min(np.searchsorted(scans, at_home + scan), len(scans) - 1)]

    enough, ample = np.quantile(needed, [_RECALL, _CHEAP_RECALL], method="higher")
    reach = max(enough, min(ample, affordable(_CHEAP_SCAN)))
    if reach > affordable(2 * budget):  # up to there, more probes cost less than refinement
        reach = affordable(budget)
    reach = max(reach, 1.0)
    scanned = scans[np.searchsorted(reaches, reach, "right") - 1]
    return float(reach), float(scanned), float((needed <= reach).mean())
