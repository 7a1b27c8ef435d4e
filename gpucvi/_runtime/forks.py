"""What keeps gpucvi working in a forked process, such as a worker of a process pool on Linux.

A fork copies a process's memory, but only one of its threads and nothing of its GPU.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from importlib import import_module
from typing import Any, TypeVar

from gpucvi._runtime.threads import thread_count

Result = TypeVar("Result")

CUDA_AFTER_FORK = (
    "CUDA cannot start in a process that is forked from one that has used it; start the workers "
    'afresh, as in ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))'
)

_cuda_process: int | None = None


def note_cuda_started() -> None:
    """Remember that this process has used CUDA."""
    global _cuda_process
    _cuda_process = os.getpid()


def forked_after_cuda() -> bool:
    """Tell whether this process was forked from one in which gpucvi had used CUDA."""
    return _cuda_process not in (None, os.getpid())


def on_new_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Return `work(*arguments)`, for work that may use OpenMP.

    GNU OpenMP keeps a team of threads for each thread that calls it. After a fork the team is
    gone, and that thread would wait for it for ever. A new thread gets a new team, which ends with
    it, so this also leaves nothing to hang a later fork.
    """
    with ThreadPoolExecutor(1, thread_name_prefix="gpucvi-openmp") as thread:
        return thread.submit(copy_context().run, work, *arguments).result()


def call_faiss(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function of FAISS on the CPU, within the caller's number of threads."""

    def call() -> Result:
        import_module("faiss").omp_set_num_threads(thread_count())  # for this thread only
        return function(*arguments)

    return on_new_thread(call)


def process_lock() -> threading.Lock:
    """Return a lock for a module to keep. A forked child finds it free, whoever held it."""
    lock = threading.Lock()

    def free() -> None:
        if lock.locked():
            lock.release()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=free)
    return lock
