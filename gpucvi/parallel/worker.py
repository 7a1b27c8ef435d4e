"""What runs on a worker, and the form in which data reaches it."""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import gpucvi
from gpucvi._runtime.forks import on_new_thread, process_lock
from gpucvi._runtime.malloc import reuse_freed_memory
from gpucvi.backend import get_backend
from gpucvi.data.dataset import Dataset
from gpucvi.parallel.results import Encoded, encode_result

_CALLS_HELD = 2  # so that two jobs on one cluster do not evict each other

_held: dict[str, dict[int, Any]] = {}  # each call's shared objects, with all that they have cached
_opening = process_lock()
_gpu = process_lock()  # a process has one GPU, which one batch at a time fills


class TaskBatch(NamedTuple):
    """Tasks that go to a worker together."""

    work: Callable[..., Any]
    tasks: Sequence[Any]
    backend: str
    side_by_side: bool


class MissingData(NamedTuple):
    """A worker's answer to a batch whose shared objects it does not have."""

    address: str | None  # of a Dask worker


class _Rows(NamedTuple):
    """A dataset without its caches and locks."""

    X: Any
    metric: str
    backend: str
    approximate: bool


def pack(value: Any) -> bytes:
    """Pickle for a worker; with cloudpickle, also what a notebook or a function defines."""
    if isinstance(value, Dataset):
        X = value.X if value.is_sparse else value.backend.arrays.to_host(value.X)
        value = _Rows(X, value.metric, value.backend.name, value.approximate)
    library = import_module("cloudpickle") if find_spec("cloudpickle") else pickle
    try:
        return library.dumps(value, protocol=5)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"The work cannot be sent to another process ({error}). Use an estimator or function "
            "that pickles, or a ThreadPoolExecutor."
        ) from error


def _unpack(content: Any) -> Any:
    value = pickle.loads(content)
    if not isinstance(value, _Rows):
        return value
    data = Dataset(get_backend(value.backend), value.X, value.metric)
    if data.is_sparse:
        return data
    X = data.backend.arrays.asarray(value.X)
    return Dataset(data.backend, X, value.metric, approximate=value.approximate)


def run_batch(batch: TaskBatch, shared: Sequence[Any]) -> list[Encoded]:
    """Return the results of a batch's tasks."""
    each = get_backend(batch.backend).arrays.run_tasks if batch.side_by_side else map
    with _gpu if batch.backend == "cuda" else nullcontext():
        return list(each(lambda task: encode_result(batch.work(*shared, task)), batch.tasks))


def run_pickled_batch(
    version: str, call: str, packed: Any, keys: list[int], *data: Any
) -> list[Encoded] | MissingData:
    """Do as `run_batch` in another process, which keeps the shared objects under `keys`.

    `data` is empty, or holds each shared object, packed or as the file that it was packed into.
    """
    if version != gpucvi.__version__:
        raise RuntimeError(
            f"A worker has gpucvi {gpucvi.__version__}, but the caller has {version}. "
            "Install the same version on both."
        )
    with _opening:
        if not _held:
            reuse_freed_memory(True)
        held = _held[call] = _held.pop(call, {})
        for stale in list(_held)[:-_CALLS_HELD]:
            del _held[stale]
        for key, copy in zip_longest(keys, data):
            if key not in held:
                if copy is None or (isinstance(copy, Path) and not copy.exists()):
                    return MissingData(_dask_address())
                held[key] = _unpack(copy.read_bytes() if isinstance(copy, Path) else copy)
    batch, shared = pickle.loads(packed), [held[key] for key in keys]
    if batch.backend == "cpu" and multiprocessing.get_start_method(allow_none=True) == "fork":
        return on_new_thread(run_batch, batch, shared)  # an estimator may use OpenMP
    return run_batch(batch, shared)


def _dask_address() -> str | None:
    try:
        return sys.modules["distributed"].get_worker().address
    except (KeyError, ValueError):  # this is no Dask worker
        return None


def forget(call: str) -> None:
    """Free what a call has left on this worker."""
    with _opening:
        if _held.pop(call, None) is not None and not _held:
            reuse_freed_memory(False)
