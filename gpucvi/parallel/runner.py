"""The one way to run tasks under the options `executor=` and `checkpoint=`."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from typing import Any, Self, TypeAlias

from gpucvi.backend import Backend
from gpucvi.data.dataset import Dataset, is_small
from gpucvi.parallel.batches import make_batches, map_batches
from gpucvi.parallel.checkpoint import Checkpoint
from gpucvi.parallel.executors import wrap_executor
from gpucvi.parallel.keys import code_digest, digest
from gpucvi.parallel.results import Encoded, decode_result, encode_result
from gpucvi.parallel.worker import TaskBatch

Folder: TypeAlias = str | os.PathLike[str] | None


class Runner:
    """Runs one call's tasks. With neither option, nothing is copied, digested or encoded."""

    def __init__(self, backend: Backend, executor: Any = None, checkpoint: Folder = None) -> None:
        self.backend = backend
        self._executor = None if executor is None else wrap_executor(executor, backend.name)
        self._checkpoint = None if checkpoint is None else Checkpoint(checkpoint)
        self._digests: dict[int, tuple[Any, str]] = {}  # the object keeps its id from reuse
        self.has_workers = self._executor is not None
        self.is_plain = self._executor is None and checkpoint is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._executor is not None:
            self._executor.close()

    def run(
        self,
        work: Callable[..., Any],
        shared: Sequence[Any],
        tasks: Sequence[Any],
        *,
        group: Callable[[Any], Hashable] = lambda _: None,
        admit: Callable[[int], bool | None] = lambda _: True,
        side_by_side: bool = True,
        priority: Callable[[Any], float] = lambda _: 0,
    ) -> list[Any]:
        """Return `work(*shared, task)` for each task, in order.

        Parameters
        ----------
        work
            A function at the top level of a module, whose result rests on its arguments alone and
            suits `encode_result`. Its named tuples may come back as plain ones.
        shared
            Large objects. Each reaches a worker once, and stays there with whatever it caches.
        group
            Gives equal keys to tasks that share costly work, and None to those that share none.
        admit
            Called here with a task's number as it is submitted, unless the checkpoint has it.
            If it returns False the task is skipped, and its result is None.
        side_by_side
            Whether a process may run several tasks on gpucvi's own threads, where that gains.
        priority
            Tasks start from the highest. If it is above 0, the first task prepares something for
            all the others, and so has its process's threads to itself.
        """
        results: list[Any] = [None] * len(tasks)
        side_by_side &= not any(isinstance(each, Dataset) and is_small(each.X) for each in shared)
        keys = [self._key(work.__name__, shared, task) for task in tasks]

        def run_here(number: int) -> None:
            if admit(number) is not False:
                results[number] = work(*shared, tasks[number])
                if key := keys[number]:
                    self._keep(key, encode_result(results[number]))

        def describe(numbers: list[int]) -> TaskBatch:
            return TaskBatch(work, [tasks[at] for at in numbers], self.backend.name, side_by_side)

        left = []
        for number, key in enumerate(keys):
            if (content := self._recall(key)) is None:
                left.append(number)
            else:
                results[number] = decode_result(content)
        left.sort(key=lambda number: -priority(tasks[number]))
        groups = {number: group(tasks[number]) for number in left}
        if self._executor is None:
            order = _leaders_first(groups)
            if order and priority(tasks[order[0]]) > 0:
                run_here(order.pop(0))
            list((self.backend.arrays.run_tasks if side_by_side else map)(run_here, order))
            return results
        batches = make_batches(groups, self._executor.count_workers()) if groups else []
        finishing = map_batches(
            self._executor, shared, batches, lambda n: admit(n) is not False, describe
        )
        with closing(finishing):
            for number, encoded in finishing:
                self._keep(keys[number], encoded)
                results[number] = decode_result(encoded.content)
        return results

    def remember(
        self, name: str, shared: Sequence[Any], task: Any, compute: Callable[[], Any]
    ) -> Any:
        """Return `compute()`, run here unless it was kept. The other arguments must decide it."""
        key = self._key(name, shared, task)
        if (content := self._recall(key)) is not None:
            return decode_result(content)
        result = compute()
        if key:
            self._keep(key, encode_result(result))
        return result

    def _key(self, name: str, shared: Sequence[Any], task: Any) -> str | None:
        if self._checkpoint is None:
            return None
        for each in shared:
            if id(each) not in self._digests:
                self._digests[id(each)] = each, digest(each)
        known = [self._digests[id(each)][1] for each in shared]
        return digest([code_digest(), self.backend.name, name, known, task])

    def _recall(self, key: str | None) -> bytes | None:
        return self._checkpoint.read(key) if self._checkpoint and key else None

    def _keep(self, key: str | None, encoded: Encoded) -> None:
        if self._checkpoint and key and encoded.lasting:
            self._checkpoint.write(key, encoded.content)


def _leaders_first(groups: dict[int, Hashable]) -> list[int]:
    """Put each group's first task ahead: a thread that took its second would only wait."""
    firsts = {key: number for number, key in reversed(groups.items()) if key is not None}
    return sorted(groups, key=lambda number: firsts.get(groups[number]) != number)
