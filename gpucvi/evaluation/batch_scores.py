"""Scoring one batch of partitions by several indices, with any failure as a reason."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpucvi._runtime.errors import TooLargeError, UndefinedScoreError
from gpucvi._runtime.progress import Report
from gpucvi.indices.base import Batch, InternalIndex, Score, as_numbers

Options: TypeAlias = Mapping[str, Any]
Wanted: TypeAlias = Sequence[tuple[InternalIndex, Options]]
# An index's scores, and its ratings of them if it has a rule of choice.
Column: TypeAlias = tuple[list[Score], np.ndarray | None]


def score_batch(batch: Batch, wanted: Wanted, is_whole: bool, report: Report) -> list[Column]:
    """Return each index's column. A batch that is not `is_whole` is one partition of some rows."""
    anticipate(batch, wanted)
    return [score_column(batch, index, options, is_whole, report) for index, options in wanted]


def anticipate(batch: Batch, wanted: Wanted) -> None:
    """Let the indices plan the work that they share."""
    for index, options in wanted:
        if index.anticipate:
            index.anticipate(batch, **options)


def score_column(
    batch: Batch, index: InternalIndex, options: Options, is_whole: bool, report: Report
) -> Column:
    """Return one index's column."""
    if index.relative and not is_whole:
        reason = "It compares partitions of the same rows; use noise='assign'."
        return [UndefinedScoreError(reason)], None
    report(f"Computing {index.name}")
    values = _compute(index, batch, options)
    if index.merit and is_whole and not np.isnan(numbers := as_numbers(values)).all():
        return values, index.rate(batch, numbers)
    return values, None


def _compute(index: InternalIndex, batch: Batch, options: Options) -> list[Score]:
    """Score a batch. If memory runs out, try each partition alone: one may be the cause."""
    scores = attempt(index.compute, batch, **options)
    if not isinstance(scores, UndefinedScoreError):
        return scores
    if len(batch.partitions) == 1 or index.relative or index.merit:
        return [scores] * len(batch.partitions)
    return [_compute(index, Batch(batch.data, [each]), options)[0] for each in batch.partitions]


def attempt(function: Any, *arguments: Any, **options: Any) -> Any:
    """Return a call's result, or an UndefinedScoreError that says why it has none."""
    try:
        return function(*arguments, **options)
    except UndefinedScoreError as error:
        return error.with_traceback(None)  # which would keep the data alive
    except MemoryError as error:
        advice = f"Out of memory ({error}). Score a sample of the rows."
        undefined = UndefinedScoreError(str(error) if isinstance(error, TooLargeError) else advice)
        # No checkpoint keeps a result with this cause. A new error holds on to no arrays.
        undefined.__cause__ = MemoryError()
        return undefined
