"""Matrix products inside our own threads, where BLAS must start none of its own.

Some BLAS builds keep one thread limit for the process, and some keep one for each thread. Limits
that overlap without nesting would restore each other's values, so one caller at a time sets them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from gpucvi.backend.cpu.threads import Result, run_ranges

_owner = threading.Lock()


def run_products(work: Callable[[int, int], Result], n: int, step: int) -> list[Result]:
    """Do as `run_ranges` does, with BLAS held to one thread. Calls may nest and overlap."""
    with _try_limit() as owned:

        def limited(start: int, stop: int) -> Result:
            # A call that is not the owner takes over, a block at a time, once the owner has left.
            with _blas().limit(limits=1) if owned else _try_limit():
                return work(start, stop)

        return run_ranges(limited, n, step)


def setting_limits() -> AbstractContextManager[bool]:
    """Return the lock under which other code may change BLAS's thread count."""
    return _owner


@contextmanager
def _try_limit() -> Iterator[bool]:
    if not _owner.acquire(blocking=False):
        yield False
        return
    try:
        with _blas().limit(limits=1):
            yield True
    finally:
        _owner.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
