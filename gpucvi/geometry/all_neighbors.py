"""The nearest neighbours of all rows, found exactly or approximately, here or by workers."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpucvi._runtime.progress import Report
from gpucvi.backend.tile_sources import choose_scale
from gpucvi.backend.types import Array, Neighbors, Rule
from gpucvi.data.dataset import NEIGHBOR_SEARCHES, Dataset
from gpucvi.data.file_maps import UnreachableFileError
from gpucvi.data.rows import Rows
from gpucvi.data.validation import check_choice, check_integer
from gpucvi.geometry.ivf_graph import IVFGraph, cut_range
from gpucvi.geometry.ivf_tasks import single_costs
from gpucvi.neighbors.engines import gains_by_approximation

Spread = Callable[..., list[Any]]

# The work of an exact search, in multiply-adds: each pair once, at some more than its columns.
_PAIR_OVERHEAD = 40
_NOTICEABLE, _LONG = 1e11, 1e13  # about a second, and about a minute, on two cores
_EFFORTS = 4, 32  # a row is compared with about these times the root of the rows
_GOOD_RECALL, _HOPELESS = 0.95, 0.4  # from the second, refinement does not reach the first
_GOOD_SCAN = 1 / 5  # of the rows; an exact search compares each with half of them
_ORDINARY = 2.0**32  # differences within this factor of 1 have squares that float32 holds
_PARTS = 16  # of a stage, or more if that keeps them to these many rows
_PART_ROWS = {"cpu": 1 << 15, "cuda": 1 << 20}


class NeighborLists(NamedTuple):
    """Each row's nearest other rows, the nearest first, on the backend."""

    near: Array  # (n, k) int32 row numbers
    costs: Array  # (n, k) float32 squared distances
    recall: float | None  # on a seeded sample, against exact search; None if this one was exact
    engine: str  # an exact engine, or "ivf"
    data: Dataset | None  # the whole dataset, if an exact search has left its lists there
    unit: float = 1.0  # of the costs: 1, unless the data's squares are far out of float32's range


def find_all_neighbors(
    rows: Rows,
    k: int,
    neighbors: str = "auto",
    spread: Spread | None = None,
    report: Report = lambda _: None,
) -> NeighborLists:
    """Find the k nearest other rows of every row.

    Parameters
    ----------
    neighbors : {"auto", "exact", "approximate"}
        Few rows or columns are always searched exactly. Otherwise "auto" is approximate if a sample
        shows that to be much faster at a recall of 0.95, or if an exact search would take minutes.
    spread
        `Runner.run` of a runner that has workers, which then do the search. The result is the same.
    report
        Receives a line whenever a part of the work starts.
    """
    check_choice("neighbors", neighbors, ("auto", *NEIGHBOR_SEARCHES))
    check_integer("k", k, 1, rows.n_rows - 1)
    n, d = rows.n_rows, rows.n_features
    work, is_large = n * n / 2 * (d + _PAIR_OVERHEAD), gains_by_approximation(n, d)
    spread, unit = spread if is_large else None, _choose_unit(rows)
    if is_large and (neighbors == "approximate" or (neighbors == "auto" and work > _NOTICEABLE)):
        may_decline = neighbors == "auto" and work <= _LONG
        if found := _search_approximately(rows, k, unit, spread, report, may_decline):
            return found
    return _search_exactly(rows, k, unit, _Tasks(rows, spread, report))


def _search_approximately(
    rows: Rows, k: int, unit: float, spread: Spread | None, report: Report, may_decline: bool
) -> NeighborLists | None:
    """Search with little effort and, if that misses too much, with more; or else decline."""
    report(f"Training an inverted file for the neighbours of {rows.n_rows:,} rows")
    tasks = _Tasks(rows.copy(), spread, report)  # the codes are kept there, and go with it
    graph = IVFGraph(tasks.rows, k, tasks.run, tasks.n_parts)
    first, second = map(graph.plan, _EFFORTS)
    if may_decline and (first.recall < _HOPELESS or first.scanned > _GOOD_SCAN * rows.n_rows):
        return None
    near, costs, recall = graph.search(first, unit)
    if recall < _GOOD_RECALL and may_decline:
        return None
    if recall < _GOOD_RECALL and second.reach > first.reach:
        near, costs, _ = graph.search(second, unit)
    return NeighborLists(near, costs, graph.measure_recall(near), "ivf", None, unit)


def _choose_unit(rows: Rows) -> float:
    """Return 1, or for very large or small values a power of two near a typical cost."""
    scale = choose_scale(rows.backend, rows.take(slice(None, None, -(-rows.n_rows // 64))).X)
    return 1.0 if 1 / _ORDINARY < scale < _ORDINARY else scale**-2


class _Tasks:
    """Runs the tasks of each stage, here or through `spread`, and tells how far they are."""

    def __init__(self, rows: Rows, spread: Spread | None, report: Report) -> None:
        self.rows, self.spread, self.report = rows, spread, report
        fewest = 1 if rows.backend.name == "cuda" and spread is None else _PARTS
        self.n_parts = max(fewest, -(-rows.n_rows // _PART_ROWS[rows.backend.name]))

    def run(
        self,
        stage: str | None,
        work: Callable[..., Any],
        shared: Sequence[Any],
        tasks: Sequence[Any],
    ) -> list[Any]:
        """Return `work(rows, *shared, task)` for each task."""
        started = itertools.count(1)

        def announce(_: Any) -> None:
            if stage is not None:
                self.report(f"{stage}: part {next(started)} of {len(tasks)}")

        def run_here(task: Any) -> Any:
            announce(task)
            return work(self.rows, *shared, task)

        if self.spread is None:
            return self.rows.backend.tiles.run(lambda at, _: run_here(tasks[at]), len(tasks), 1)
        try:
            return self.spread(work, [self.rows, *shared], tasks, admit=announce)
        except UnreachableFileError:
            self.rows = self.rows.copy(send_values=True)
            return self.run(stage, work, shared, tasks)


def _search_exactly(rows: Rows, k: int, unit: float, tasks: _Tasks) -> NeighborLists:
    xp, data, stage = rows.xp, rows.whole(), f"Finding the exact neighbours of {rows.n_rows:,} rows"
    if tasks.spread is None:
        tasks.report(stage)
    else:
        ranges = [(k, *ends) for ends in cut_range(rows.n_rows, tasks.n_parts)]
        parts = tasks.run(stage, _search_positions, (), ranges)
        data.keep_neighbors(
            Neighbors(*(xp.concatenate(each, axis=1) for each in zip(*parts, strict=True)))
        )
    found = data.neighbors(k)
    near, costs = (xp.empty((data.n_rows, k), dtype) for dtype in (xp.int32, xp.float32))
    order = data.rows

    def arrange(block: slice) -> None:
        near[order[block]] = order[found.positions[:, block]].T
        costs[order[block]] = single_costs(xp, found.costs[:, block].T, unit)

    rows.backend.arrays.run_blocks(arrange, len(order), k)
    return NeighborLists(near, costs, None, data.index.engine, data, unit)


def _search_positions(rows: Rows, task: tuple[int, int, int]) -> tuple[Array, Array]:
    k, start, stop = task
    queries = rows.xp.arange(start, stop, dtype=rows.xp.int32)
    return rows.whole().index.search(k, Rule(), queries)
