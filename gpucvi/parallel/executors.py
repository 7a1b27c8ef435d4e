"""The kinds of executor. Each schedules its own work; they differ in how data reaches a worker."""

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import gpucvi
from gpucvi._runtime.forks import CUDA_AFTER_FORK
from gpucvi.parallel import worker
from gpucvi.parallel.worker import MissingData, TaskBatch

_WAIT_SECONDS = 600  # for a cluster without workers to get one
_RECOUNT_SECONDS = 1.0


class Threads:
    """An executor whose workers read the shared objects in place."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def count_workers(self) -> int:
        """Return how many batches can run at once."""
        # concurrent.futures has no public count; mpi4py has the first.
        counts = (getattr(self._executor, name, None) for name in ("num_workers", "_max_workers"))
        return next(filter(None, counts), os.cpu_count() or 1)

    def submit(self, batch: TaskBatch, shared: Sequence[Any], missing: MissingData | None) -> Any:
        """Return the future of a batch's results, or of `MissingData`.

        `missing` is what the last attempt at this batch returned; the data then goes with it.
        """
        return self._executor.submit(worker.run_batch, batch, shared)

    def forget_copies(self) -> None:
        """Note that the executor has lost its copies of the data."""

    def close(self) -> None:
        """Free the data. The executor is the user's, and stays open."""


class _Remote(Threads):
    """Workers in other processes, which keep each shared object once it has reached them."""

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._call = uuid.uuid4().hex
        self._shared: dict[int, Any] = {}  # kept alive, since their ids are their keys
        self._copies: dict[int, Any] = {}

    def _arguments(self, batch: TaskBatch, shared: Sequence[Any]) -> tuple[Any, ...]:
        """Return the arguments of `run_pickled_batch`, except for the data."""
        self._shared |= {id(each): each for each in shared}
        return gpucvi.__version__, self._call, worker.pack(batch), list(map(id, shared))

    def _copy(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._store(worker.pack(value))
        return self._copies[id(value)]

    def _store(self, content: bytes) -> Any:
        raise NotImplementedError


class Processes(_Remote):
    """Workers that read the data from a private file, or are sent it if they cannot see that."""

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._folder = tempfile.TemporaryDirectory(prefix="gpucvi-", ignore_cleanup_errors=True)

    def _store(self, content: bytes) -> Path:
        file = Path(self._folder.name, str(len(self._copies)))
        try:
            file.write_bytes(content)
        except OSError as error:
            raise OSError(
                error.errno,
                f"The workers' copy of the data ({len(content):,} bytes) cannot be written in "
                f"{file.parent.parent}: {error.strerror}. Set TMPDIR to a folder with more room.",
            ) from error
        return file

    def submit(self, batch: TaskBatch, shared: Sequence[Any], missing: MissingData | None) -> Any:
        arguments = self._arguments(batch, shared)
        data = [file.read_bytes() if missing else file for file in map(self._copy, shared)]
        return self._executor.submit(worker.run_pickled_batch, *arguments, *data)

    def close(self) -> None:
        self._folder.cleanup()


class Dask(_Remote):
    """A Dask client. The data is scattered once, and fetched by each worker that asks for it.

    A batch does not otherwise depend on the data. If it did, Dask would prefer the worker that
    holds the data to an idle one, and would drop and resend spare copies between batches.
    """

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._n_workers, self._counted = 0, -np.inf

    def count_workers(self) -> int:
        if time.monotonic() > self._counted + _RECOUNT_SECONDS:
            while not (workers := self._executor.nthreads()):
                try:
                    self._executor.wait_for_workers(1, timeout=_WAIT_SECONDS)
                except TimeoutError:
                    raise RuntimeError(
                        f"The Dask cluster has had no worker for {_WAIT_SECONDS} seconds. "
                        "Start some."
                    ) from None
            self._n_workers, self._counted = len(workers), time.monotonic()
        return self._n_workers

    def _store(self, content: bytes) -> Any:
        array = np.frombuffer(content, np.uint8)  # which Dask sends without copying it
        return self._executor.scatter([array], hash=False, timeout=_WAIT_SECONDS)[0]

    def submit(self, batch: TaskBatch, shared: Sequence[Any], missing: MissingData | None) -> Any:
        import dask

        version, call, packed, keys = self._arguments(batch, shared)
        arguments = [version, call, np.frombuffer(packed, np.uint8), keys]
        options: dict[str, Any] = {"pure": False}
        if missing:
            arguments += map(self._copy, shared)
            options |= {"workers": [missing.address], "allow_other_workers": True}
        # A batch may hold labels. Dask would advise scattering them, but they are used only once.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._executor.submit(worker.run_pickled_batch, *arguments, **options)

    def forget_copies(self) -> None:
        self._copies.clear()

    def close(self) -> None:
        self._copies.clear()
        if np.isfinite(self._counted):  # otherwise nothing was submitted
            with suppress(Exception):  # a cluster that is gone holds nothing
                self._executor.run(worker.forget, self._call, on_error="ignore")


def wrap_executor(executor: Any, backend: str) -> Threads | None:
    """Check an `executor=` option. Return None if the work is best done in this thread."""
    dask = sys.modules.get("distributed")  # whoever has a client has imported it
    if dask is not None and isinstance(executor, dask.Client):
        if executor.asynchronous:
            raise ValueError("executor is an asynchronous Dask client; give a blocking one.")
        return Dask(executor)
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(executor) if backend == "cpu" else None  # threads would share one GPU
    if isinstance(executor, Executor):
        if backend == "cuda" and _will_fork(executor):
            raise ValueError(
                f"executor forks its workers. {CUDA_AFTER_FORK}. Or use backend='cpu'."
            )
        return Processes(executor)
    raise TypeError(
        "executor must be a concurrent.futures executor, such as a ProcessPoolExecutor, or a "
        f"Dask Client, not {executor!r}."
    )


def _will_fork(executor: Any) -> bool:
    """Tell whether a process pool has yet to fork. Workers that it has will say if CUDA fails."""
    context = getattr(executor, "_mp_context", None)
    forks = context is not None and context.get_start_method() == "fork"
    return forks and not getattr(executor, "_processes", None)
