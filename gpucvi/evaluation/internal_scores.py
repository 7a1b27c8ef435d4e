"""The internal indices' scores of all candidates, under a rule for noise."""

from collections.abc import Sequence

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.progress import Report
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import Noise, treat_noise
from gpucvi.evaluation.batch_scores import Column, Wanted, attempt, score_batch
from gpucvi.evaluation.parallel_scores import score_in_tasks, score_separately
from gpucvi.indices.base import Batch, Score
from gpucvi.parallel.runner import Runner


def score_candidates(
    runner: Runner,
    data: Dataset,
    partitions: Sequence[Partition],
    wanted: Wanted,
    noise: Noise,
    report: Report,
) -> tuple[dict[str, list[Score]], dict[str, np.ndarray]]:
    """Return each index's scores, and the ratings of those that have a rule of choice.

    The partitions that keep every row are scored in one batch, and the others one by one.
    """
    scores: dict[str, list[Score]] = {index.name: [np.nan] * len(partitions) for index, _ in wanted}
    ratings = {index.name: np.full(len(partitions), np.nan) for index, _ in wanted if index.merit}
    # DBCV and DISCO have a rule for noise of their own, and see the partitions as they were given.
    own_rule = [pair for pair in wanted if pair[0].own_noise and noise != "assign"]
    treated = [pair for pair in wanted if not pair[0].own_noise or noise == "assign"]

    def record(numbers: list[int], indices: Wanted, columns: list[Column]) -> None:
        for (index, _), (values, rated) in zip(indices, columns, strict=True):
            for number, value in zip(numbers, values, strict=True):
                scores[index.name][number] = value
            if rated is not None and not apart:  # a rule reads one curve, of the same rows
                ratings[index.name][numbers] = rated

    whole: dict[int, Partition] = {}  # those that keep every row
    apart: dict[int, Partition] = {}  # those whose noise is left out
    for number, partition in enumerate(partitions if treated else ()):
        outcome = attempt(treat_noise, data, partition, noise)
        if isinstance(outcome, UndefinedScoreError):
            record([number], treated, [([outcome], None)] * len(treated))
        elif outcome[0] is data:
            whole[number] = outcome[1]
        else:
            apart[number] = partition
            if runner.is_plain:  # at once, so that only one copy of the rows is held
                batch = Batch(outcome[0], [outcome[1]])
                record([number], treated, score_batch(batch, treated, False, report))
    if not runner.is_plain:
        each = score_separately(runner, data, list(apart.values()), treated, noise, report)
        for number, columns in zip(apart, each, strict=True):
            record([number], treated, columns)
    for members, indices in (whole, treated), (dict(enumerate(partitions)), own_rule):
        if members and indices:
            batch = Batch(data, list(members.values()))
            record(list(members), indices, score_in_tasks(runner, batch, indices, report))
    return scores, ratings
