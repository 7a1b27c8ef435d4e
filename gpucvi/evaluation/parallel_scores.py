"""Scoring in tasks, for an executor to share out and a checkpoint to keep."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend.pair_types import SUM, Windows, whole_spans
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise, treat_noise
from gpucvi.evaluation.batch_scores import (
    Column,
    Options,
    Wanted,
    anticipate,
    score_batch,
    score_column,
)
from gpucvi.geometry.pair_pass import PairPass, Survey, survey_pairs
from gpucvi.geometry.pair_ranks import Pairs, open_pairs, tally_runs
from gpucvi.indices.base import Batch
from gpucvi.indices.internal.pairwise import SharedPass
from gpucvi.indices.registry import INTERNAL
from gpucvi.parallel.runner import Runner

# The indices that read the pass over pairs. One left out is still right, but is not split by rows.
_PAIRED = "silhouette", "dunn", "generalized_dunn", "c_index", "cvnn"
_TASK_PAIRS = 1 << 27
_MOST_RANGES = 512

_Named = list[tuple[str, Options]]  # an entry of the registry need not pickle


def score_in_tasks(runner: Runner, batch: Batch, wanted: Wanted, report: Report) -> list[Column]:
    """Do as `score_batch` does for a whole batch, in tasks if the runner has a use for them.

    Indices that compare candidates are a task each. Those that read the pass over pairs run here,
    with the pass split by rows. The rest are one task a candidate.
    """
    if runner.is_plain:
        return score_batch(batch, wanted, True, report)
    data, partitions = batch.data, batch.partitions
    paired = [pair for pair in wanted if pair[0].name in _PAIRED]
    joint = [p for p in wanted if p not in paired and (p[0].relative or p[0].merit)]
    single = [pair for pair in wanted if pair not in paired and pair not in joint]
    if runner.has_workers:
        survey = partial(survey_pairs, run=partial(_split_pass, runner))
        batch.shared("pass over pairs", lambda: SharedPass(survey))
        batch.shared("tally", lambda: partial(_split_tally, runner, data))
    anticipate(batch, wanted)

    columns: dict[str, Column] = {}
    for index, options in paired:
        compute = partial(score_column, batch, index, options, True, report)
        # What the others ask of the pass can change how it rounds.
        task = index.name, _name(paired)
        columns[index.name] = runner.remember("paired", (data, partitions), task, compute)
    found = runner.run(
        _score_together,
        (data, partitions),
        _name(joint),
        admit=lambda number: report(f"Computing {joint[number][0].name}"),
        side_by_side=False,
    )
    columns |= {index.name: column for (index, _), column in zip(joint, found, strict=True)}
    each = score_separately(runner, data, partitions, single, None, report)
    for at, (index, _) in enumerate(single):
        columns[index.name] = [own[at][0][0] for own in each], None
    return [columns[index.name] for index, _ in wanted]


def score_separately(
    runner: Runner,
    data: Dataset,
    partitions: Sequence[Partition],
    wanted: Wanted,
    noise: Noise | None,
    report: Report,
) -> list[list[Column]]:
    """Return each partition's columns as a batch of its own, after any rule for noise."""
    tasks = [(partition, _name(wanted), noise) for partition in partitions if wanted]
    return runner.run(
        _score_alone,
        (data,),
        tasks,
        admit=lambda number: report(f"Scoring candidate {number + 1} of {len(tasks)}"),
    )


def _name(wanted: Wanted) -> _Named:
    return [(index.name, dict(options)) for index, options in wanted]


def _score_together(data: Dataset, partitions: list[Partition], task: tuple[str, Any]) -> Column:
    wanted = [(INTERNAL[task[0]], task[1])]
    return score_batch(Batch(data, partitions), wanted, True, reporter(False))[0]


def _score_alone(data: Dataset, task: tuple[Partition, _Named, Noise | None]) -> list[Column]:
    partition, named, noise = task
    if noise is not None:
        data, partition = treat_noise(data, partition, noise)
    wanted = [(INTERNAL[name], options) for name, options in named]
    return score_batch(Batch(data, [partition]), wanted, False, reporter(False))


@dataclass(frozen=True, eq=False)
class _PassPlan:
    """What a pass is to find."""

    partitions: list[Partition]
    extremes: bool
    links: list[Collection[int]]

    def open(self, data: Dataset) -> PairPass:
        """Return the pass, which each process prepares once."""
        return data.shared(self, lambda: PairPass(data, self.partitions, self.extremes, self.links))


def _split_pass(
    runner: Runner, data: Dataset, partitions: list[Partition], extremes: bool, links: list[Any]
) -> list[Survey]:
    """Make a pass over pairs, of which each task surveys a range of rows."""
    plan = _PassPlan(partitions, extremes, [sorted(own) for own in links])
    work = plan.open(data)  # first, to check the data and announce long work here
    n = work.n_queries
    step = whole_spans(max(_TASK_PAIRS // n, n // _MOST_RANGES, 1))
    if any(SUM in own for own in links):  # these add up over rows, so parts would round apart
        step = n
    ranges = [(start, min(start + step, n)) for start in range(0, n, step)]
    parts = runner.run(_survey_rows, (data, plan), ranges, side_by_side=False)
    return work.join([[Survey(rows, dict(own)) for rows, own in part] for part in parts])


def _split_tally(
    runner: Runner, data: Dataset, _: Pairs, runs: list[range], *bins: Any
) -> list[Any]:
    return runner.run(_tally_run, (data,), [(run, *bins) for run in runs], side_by_side=False)


def _tally_run(data: Dataset, task: tuple[range, Windows, int]) -> Any:
    pairs = data.shared("pairs in the rows' order", lambda: open_pairs(data))
    return tally_runs(pairs, [task[0]], *task[1:])[0]


def _survey_rows(data: Dataset, plan: _PassPlan, rows: tuple[int, int]) -> list[Any]:
    return [(each.rows, list(each.links.items())) for each in plan.open(data).survey(*rows)]
