"""Handing tasks to workers: a group to one worker, unless another would be idle."""

import queue
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gpucvi.parallel.executors import Crew
from gpucvi.parallel.results import Encoded
from gpucvi.parallel.worker import Bundle

_BUNDLE_SECONDS = 0.5  # long beside a round trip, and little to lose or to wait for
_LEAST_SECONDS = 0.1  # to halve a shorter bundle would cost more than it could even out
_GROWTH = 4  # a few quick tasks are weak evidence that the rest are
_ATTEMPTS = 5


@dataclass(eq=False)
class _Group:
    """Tasks that share something costly, such as a tree, which each of their workers must build."""

    shares: bool
    waiting: deque[int] = field(default_factory=deque)
    builders: set[Hashable] = field(default_factory=set)
    setup: float | None = None  # seconds that the first bundle took
    pace: float | None = None  # seconds a task since then
    most: int = 1  # tasks in a bundle, as far as that pace is trusted

    def record(self, count: int, seconds: float, first: bool) -> None:
        if first and self.shares:
            self.setup = self.setup or seconds
        else:
            self.pace, self.most = max(seconds / count, 1e-6), _GROWTH * count

    def bundle_size(self, takers: int, like: "_Group") -> int:
        """Count tasks at the pace of `like`. Bundles shrink at the end, so all finish together."""
        if like.pace is None:
            return 1
        half_share = like.pace * len(self.waiting) / (2 * takers)
        seconds = min(max(half_share, _LEAST_SECONDS), _BUNDLE_SECONDS)
        return min(max(round(seconds / like.pace), 1), like.most, len(self.waiting))


class Dealer:
    """Decides which tasks a free worker gets next. `groups` maps each task to a key, or None."""

    def __init__(self, groups: dict[int, Hashable]) -> None:
        by_key = {key: _Group(key is not None) for key in groups.values()}
        for number, key in groups.items():
            by_key[key].waiting.append(number)
        self.groups = list(by_key.values())
        self._started = False  # whether any bundle has come back

    def deal(self, place: Hashable, places: Sequence[Hashable]) -> tuple[_Group, list[int]] | None:
        """Return a worker's next tasks, or None if it would only repeat another's work."""
        living = set(places)

        def crew(group: _Group) -> int:
            return len(group.builders & living)

        def gains(group: _Group) -> bool:
            if not (group.shares and self._started):  # trees begun together end together
                return True
            left = (group.pace or 0) * len(group.waiting) / crew(group)
            return group.setup is not None and left > group.setup

        open_ = [group for group in self.groups if group.waiting]
        # Tasks that share nothing go last, since they best fill the gaps at the end.
        choices = (
            [group for group in open_ if group.shares and place in group.builders]
            or [group for group in open_ if group.shares and not crew(group)]
            or [group for group in open_ if not group.shares]
            or sorted(filter(gains, open_), key=lambda group: crew(group) / len(group.waiting))
        )
        if not choices:
            return None
        group = choices[0]
        count = 1  # a worker's first task shows what the setup costs
        if place in group.builders:
            like = next((each for each in (group, *self.groups) if each.pace), group)
            count = group.bundle_size(crew(group) if group.shares else len(places), like)
        return group, [group.waiting.popleft() for _ in range(count)]

    def run(
        self,
        crew: Crew,
        shared: Sequence[Any],
        admit: Callable[[int], bool],
        bundle: Callable[[Iterable[int]], Bundle],
    ) -> Iterator[tuple[int, Encoded]]:
        """Yield each admitted task's number and result, as they finish."""
        busy: dict[Hashable, tuple[Any, _Group, list[int], bool]] = {}
        finished: queue.SimpleQueue[Hashable] = queue.SimpleQueue()
        setbacks: dict[int, int] = {}

        def start(place: Hashable, places: Sequence[Hashable]) -> None:
            while place not in busy and (dealt := self.deal(place, places)):
                group, numbers = dealt[0], list(filter(admit, dealt[1]))
                if numbers:
                    future = crew.submit(place, bundle(numbers), shared)
                    busy[place] = future, group, numbers, place not in group.builders
                    group.builders.add(place)
                    future.add_done_callback(lambda _: finished.put(place))

        def collect(place: Hashable) -> list[tuple[int, Encoded]]:
            future, group, numbers, first = busy.pop(place)
            try:
                done, lost = future.result(), False
            except CancelledError:  # the only worker that had the data has died
                done, lost = None, True
            if done is not None:
                self._started = True
                group.record(len(numbers), done.seconds, first)
                return list(zip(numbers, done.results, strict=True))
            setbacks[numbers[0]] = setbacks.get(numbers[0], 0) + 1
            if setbacks[numbers[0]] == _ATTEMPTS:
                raise RuntimeError(
                    f"The executor lost or cancelled one task {_ATTEMPTS} times. Check that it "
                    "is still running, and its workers' logs for a lack of memory."
                )
            group.waiting.extendleft(reversed(numbers))
            crew.resupply(place, lost)
            return []

        results: list[tuple[int, Encoded]] = []
        try:
            while busy or results or any(group.waiting for group in self.groups):
                places = crew.places()
                for place in places:
                    start(place, places)
                yield from results  # only now, so that no worker waits while they are stored
                results = []
                if busy:
                    try:
                        place = finished.get(timeout=1)
                    except queue.Empty:  # workers may have joined
                        continue
                    results = collect(place)
        finally:
            for future, *_ in busy.values():
                with suppress(Exception):  # a closed Dask client would hide the first error
                    future.cancel()
