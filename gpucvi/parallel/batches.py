"""Cutting tasks into batches, and mapping the batches over an executor."""

import math
import queue
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from gpucvi.parallel.executors import Threads
from gpucvi.parallel.results import Encoded
from gpucvi.parallel.worker import MissingData, TaskBatch

# A batch is what a killed job loses, and what a time budget cannot stop.
_MOST_GROUPED, _MOST_UNGROUPED = 32, 8
_ATTEMPTS = 5


def make_batches(groups: Mapping[int, Hashable], n_workers: int) -> list[list[int]]:
    """Cut tasks into batches. `groups` maps each task's number to its group's key, or to None.

    A group is one batch, unless it is more than one worker's share of all tasks. The other tasks
    come last, in batches that shrink, so that the workers finish together.
    """
    members: dict[Hashable, list[int]] = {}
    for number, key in groups.items():
        members.setdefault(key, []).append(number)
    ungrouped = members.pop(None, [])
    size = min(math.ceil(len(groups) / n_workers), _MOST_GROUPED)
    batches = [
        each[at : at + size] for each in members.values() for at in range(0, len(each), size)
    ]
    start = 0
    while start < len(ungrouped):
        size = min(math.ceil((len(ungrouped) - start) / (4 * n_workers)), _MOST_UNGROUPED)
        batches.append(ungrouped[start : start + size])
        start += size
    return batches


def map_batches(
    executor: Threads,
    shared: Sequence[Any],
    batches: Iterable[list[int]],
    admit: Callable[[int], bool],
    describe: Callable[[list[int]], TaskBatch],
) -> Generator[tuple[int, Encoded], None, None]:
    """Yield each admitted task's number and result, as the batches finish.

    No more batches are submitted than there are workers, so that `admit` is asked about a task
    when it can start. That is what progress messages and time budgets need.
    """
    waiting = deque(batches)
    running: dict[int, tuple[Any, list[int], int]] = {}  # by the batch's first task
    finished: queue.SimpleQueue[int] = queue.SimpleQueue()

    def submit(numbers: list[int], attempt: int = 1, missing: MissingData | None = None) -> None:
        if attempt > _ATTEMPTS:
            raise RuntimeError(
                f"The executor lost or cancelled one task {_ATTEMPTS} times. Check that it "
                "is still running, and its workers' logs for a lack of memory."
            )
        future = executor.submit(describe(numbers), shared, missing)
        running[numbers[0]] = future, numbers, attempt
        future.add_done_callback(lambda _: finished.put(numbers[0]))

    def collect() -> list[tuple[int, Encoded]]:
        try:
            future, numbers, attempt = running.pop(finished.get(timeout=1))
        except queue.Empty:  # go and see whether workers have joined
            return []
        try:
            outcome = future.result()
        except CancelledError:  # the only worker that had the data has died
            executor.forget_copies()
            submit(numbers, attempt + 1)
            return []
        if isinstance(outcome, MissingData):
            submit(numbers, attempt, outcome)
            return []
        return list(zip(numbers, outcome, strict=True))

    try:
        while waiting or running:
            results = collect() if running else []
            n_workers = executor.count_workers()
            while waiting and len(running) < n_workers:
                if numbers := list(filter(admit, waiting.popleft())):
                    submit(numbers)
            yield from results  # only now, so that no worker waits while they are stored
    finally:
        for future, *_ in running.values():
            with suppress(Exception):  # a closed Dask client would hide the first error
                future.cancel()
