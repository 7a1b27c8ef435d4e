"""The kinds of executor, behind one interface. They differ in how data reaches a worker."""

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import gpucvi
from gpucvi._runtime.forks import CUDA_AFTER_FORK
from gpucvi.parallel import worker
from gpucvi.parallel.worker import Bundle

_PATIENCE = 600  # seconds for a cluster without workers to get one
_LARGE = 1 << 22  # bytes of tasks that Dask would rather have scattered than submitted
_FRESH = 1.0  # seconds for which the list of workers is trusted


class Crew:
    """An executor's threads, which read the shared objects in place."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def places(self) -> Sequence[Hashable]:
        """Name the workers. Each is given one bundle at a time."""
        # concurrent.futures has no public count; mpi4py has the first.
        counts = (getattr(self._executor, name, None) for name in ("num_workers", "_max_workers"))
        return range(next(filter(None, counts), os.cpu_count() or 1))

    def submit(self, place: Hashable, bundle: Bundle, shared: Sequence[Any]) -> Any:
        """Return the future of a `Done`, or of None if the worker lacks the data."""
        return self._executor.submit(worker.perform, bundle, shared)

    def resupply(self, place: Hashable, lost: bool) -> None:
        """Note that a worker lacked the data, or that the executor has `lost` it."""

    def close(self) -> None:
        """Free the data. The executor is the user's, and stays open."""


class _Remote(Crew):
    """Workers in other processes, which hold each shared object once it has reached them."""

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._run = uuid.uuid4().hex
        self._shared: list[Any] = []  # kept alive, since their ids number them
        self._parcels: dict[int, Any] = {}

    def _address(self, bundle: Bundle, shared: Sequence[Any]) -> tuple[Any, ...]:
        """Return the first arguments of `serve`."""
        self._shared += [each for each in shared if id(each) not in self._parcels]
        for each in shared:
            if id(each) not in self._parcels:
                self._parcels[id(each)] = self._wrap(worker.pack(each))
        return gpucvi.__version__, self._run, worker.pack(bundle), list(map(id, shared))

    def _wrap(self, content: bytes) -> Any:
        raise NotImplementedError


class Processes(_Remote):
    """An executor that cannot address its workers, so they read the data from a private file.

    One on another machine does not find the file, and its bundle is sent again with the data.
    """

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._folder = tempfile.TemporaryDirectory(prefix="gpucvi-", ignore_cleanup_errors=True)
        self._lacking: set[Hashable] = set()

    def _wrap(self, content: bytes) -> Path:
        file = Path(self._folder.name, str(len(self._parcels)))
        try:
            file.write_bytes(content)
        except OSError as error:
            raise OSError(
                error.errno,
                f"The workers' copy of the data ({len(content):,} bytes) cannot be written in "
                f"{file.parent.parent}: {error.strerror}. Set TMPDIR to a folder with more room.",
            ) from error
        return file

    def submit(self, place: Hashable, bundle: Bundle, shared: Sequence[Any]) -> Any:
        arguments = self._address(bundle, shared)
        parcels = [self._parcels[id(each)] for each in shared]
        if place in self._lacking:
            self._lacking.remove(place)
            parcels = [file.read_bytes() for file in parcels]
        return self._executor.submit(worker.serve, *arguments, *parcels)

    def resupply(self, place: Hashable, lost: bool) -> None:
        self._lacking.add(place)

    def close(self) -> None:
        self._folder.cleanup()


class Cluster(_Remote):
    """A Dask client. Only a worker's first bundle depends on the scattered data.

    Dask drops spare copies between tasks, and would otherwise send them again and again.
    """

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._supplied: dict[Hashable, set[int]] = {}
        self._workers: list[str] = []
        self._listed = -np.inf

    def places(self) -> Sequence[Hashable]:
        if time.monotonic() > self._listed + _FRESH:
            while not (workers := sorted(self._executor.nthreads())):
                try:
                    self._executor.wait_for_workers(1, timeout=_PATIENCE)
                except TimeoutError:
                    raise RuntimeError(
                        f"The Dask cluster has had no worker for {_PATIENCE} seconds. Start some."
                    ) from None
            self._workers, self._listed = workers, time.monotonic()
        return self._workers

    def _wrap(self, content: bytes) -> Any:
        # Dask sends an array without copying it.
        return self._executor.scatter([np.frombuffer(content, np.uint8)], hash=False)[0]

    def submit(self, place: Hashable, bundle: Bundle, shared: Sequence[Any]) -> Any:
        version, run, packed, numbers = self._address(bundle, shared)
        arguments = version, run, self._wrap(packed) if len(packed) > _LARGE else packed, numbers
        has = self._supplied.setdefault(place, set())
        parcels = [None if id(each) in has else self._parcels[id(each)] for each in shared]
        has.update(numbers)
        placing = {"workers": [place], "allow_other_workers": True, "pure": False}
        return self._executor.submit(worker.serve, *arguments, *parcels, **placing)

    def resupply(self, place: Hashable, lost: bool) -> None:
        self._supplied.pop(place, None)
        self._listed = -np.inf
        if lost:
            self._parcels.clear()

    def close(self) -> None:
        self._parcels.clear()
        if self._shared or self._supplied:
            with suppress(Exception):  # a cluster that is gone holds nothing
                self._executor.run(worker.forget, self._run, on_error="ignore")


def hire(executor: Any, backend: str) -> Crew | None:
    """Return the crew for an `executor=` option, or None if the work is best done here."""
    dask = sys.modules.get("distributed")  # whoever has a client has imported it
    if dask is not None and isinstance(executor, dask.Client):
        if executor.asynchronous:
            raise ValueError("executor is an asynchronous Dask client; give a blocking one.")
        return Cluster(executor)
    if isinstance(executor, ThreadPoolExecutor):
        return Crew(executor) if backend == "cpu" else None  # threads would share one GPU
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
