"""One pool of threads for all CPU work.

Kernels release the GIL and cover a range of rows, and Python threads share out the ranges. Unlike
numba's own parallel loops this compiles fast, nests, and is safe in forked and threaded programs.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TypeVar

from gpucvi._runtime.budget import current

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_TILE = 1 << 24  # bytes


def thread_count() -> int:
    """Return the caller's `n_jobs`, or else the default."""
    return current.get().n_threads or default_threads()


def default_threads() -> int:
    """Return NUMBA_NUM_THREADS, or else the cores allowed, up to OMP_NUM_THREADS."""
    if given := _count_in("NUMBA_NUM_THREADS"):
        return given
    return min(_count_in("OMP_NUM_THREADS") or _allowed_cores(), _allowed_cores())


def _count_in(variable: str) -> int:
    """Read a count, or 0. It is read at each call: Dask sets a worker's variables after imports."""
    outermost = os.environ.get(variable, "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


@cache
def _allowed_cores() -> int:
    """Count the cores that CPU affinity and a container's quota leave."""
    from joblib import cpu_count

    return cpu_count()


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    # glibc maps fresh pages for every tile until it has seen a block of that size or more freed.
    bytes(_LARGEST_TILE)
    # One pool for each count, so that nested calls together stay within it.
    return ThreadPoolExecutor(n_threads - 1, thread_name_prefix="gpucvi")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_allowed_cores.cache_clear)


def run_each(
    work: Callable[[Item], Result], items: Iterable[Item], *, at_once: int | None = None
) -> list[Result]:
    """Return `work(item)` for each item, in order, computed on up to `at_once` threads.

    The caller works too and never waits for a thread that has not started, so calls may nest.
    """
    pending = [(number, work, item) for number, item in enumerate(items)][::-1]
    if len(pending) <= 1:  # small input spends much of its time on what follows
        return [work(item) for _, _, item in pending]
    results: dict[int, Result] = {}
    allowed = thread_count()
    n_threads = min(allowed, len(pending), at_once or len(pending))
    job = partial(_drain, pending, results)
    helpers = [_pool(allowed).submit(copy_context().run, job) for _ in range(n_threads - 1)]
    try:
        job()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    # A cancelled helper stays in the pool's queue while that is busy: leave it no array to hold.
    return [results.pop(number) for number in range(len(results))]


def _drain(pending: list[Any], results: dict[int, Any]) -> None:
    while True:
        try:
            number, work, item = pending.pop()
        except IndexError:
            return
        try:
            results[number] = work(item)
        except BaseException:
            pending.clear()
            raise


def run_ranges(work: Callable[..., Result], n: int, step: int, *arguments: Any) -> list[Result]:
    """Return `work(start, stop, *arguments)` for each block of `step` in range(n), in order.

    The blocks do not depend on the number of threads, so neither does a sum over them.
    """
    return run_each(lambda start: work(start, min(start + step, n), *arguments), range(0, n, step))
