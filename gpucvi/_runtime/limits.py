"""Keeping a call within a number of threads and an amount of memory."""

import functools
import math
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

from gpucvi._runtime.budget import Budget, current
from gpucvi._runtime.threads import default_threads, thread_count

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SIZE = re.compile(r"\s*(\d+(?:\.\d*)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_capping = threading.RLock()


@contextmanager
def limits(*, n_jobs: int | None = None, memory_limit: int | str | None = None) -> Iterator[None]:
    """Limit the threads and the working memory of every gpucvi call in a `with` block.

    The limits belong to the thread that enters the block. BLAS, OpenMP and Arrow are capped too;
    they may have one setting for the process, so where blocks of several threads overlap, the first
    sets it. Workers of an executor keep their own limits.

    Parameters
    ----------
    n_jobs : int, optional
        CPU threads; -1 is all that the process is allowed, and -2 all but one.
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB" or "512MiB", for tiles of distances on the host or the GPU.
        The data and arrays of linear size come on top. A dense result that is larger is refused.

    Notes
    -----
    An option that is None keeps the value of the enclosing block.

    Examples
    --------
    >>> import gpucvi
    >>> with gpucvi.limits(n_jobs=1, memory_limit="200MB"):
    ...     gpucvi.dunn_score([[0], [1], [5], [7]], [0, 0, 1, 1])
    2.0
    """
    outer = current.get()
    budget = Budget(
        outer.n_threads if n_jobs is None else _read_threads(n_jobs),
        outer.n_bytes if memory_limit is None else _read_bytes(memory_limit),
    )
    with ExitStack() as stack:
        stack.callback(current.reset, current.set(budget))
        if thread_count() < (os.cpu_count() or 1) and _capping.acquire(blocking=False):
            stack.callback(_capping.release)
            stack.enter_context(_cap_libraries(thread_count()))
        yield


def limited(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function under the `limits` that its `n_jobs` and `memory_limit` options give."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        given: dict[str, Any] = {name: options.get(name) for name in ("n_jobs", "memory_limit")}
        with limits(**given):
            return function(*arguments, **options)

    return call


def _read_threads(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    count = int(n_jobs)
    return count if count > 0 else max(default_threads() + 1 + count, 1)


def _read_bytes(limit: Any) -> float:
    n_bytes = math.nan
    if isinstance(limit, str) and (found := _SIZE.fullmatch(limit)):
        power = " kmgt".index((found[2] or " ").lower())
        n_bytes = float(found[1]) * (1024 if found[3] else 1000) ** power
    elif isinstance(limit, Real) and not isinstance(limit, bool):
        n_bytes = float(limit)
    if not n_bytes >= 1:
        raise ValueError(
            f"memory_limit must be a number of bytes or a size such as '2GB', not {limit!r}."
        )
    return n_bytes


@contextmanager
def _cap_libraries(n_threads: int) -> Iterator[None]:
    """Lower other libraries' thread counts; they know of no quota and no NUMBA_NUM_THREADS."""
    import pyarrow
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, which must be loaded to be set
    from threadpoolctl import ThreadpoolController

    pools = [(pyarrow.cpu_count, pyarrow.set_cpu_count)]
    pools += [
        (p.get_num_threads, p.set_num_threads) for p in ThreadpoolController().lib_controllers
    ]
    lowered = [(put, count) for get, put in pools if (count := get() or 0) > n_threads]
    for put, _ in lowered:
        put(n_threads)
    try:
        yield
    finally:
        for put, count in lowered:
            put(count)
