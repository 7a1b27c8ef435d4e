"""What runs on a worker, and the form in which data reaches it."""

import multiprocessing
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import gpucvi
from gpucvi._runtime.forks import on_new_thread, process_lock
from gpucvi.backend import get_backend
from gpucvi.data.dataset import Dataset
from gpucvi.parallel.heap import reuse_freed_memory
from gpucvi.parallel.results import Encoded, encode_result

_RUNS_HELD = 2  # so that two jobs on one cluster do not evict each other

_held: dict[str, dict[int, Any]] = {}  # each run's shared objects, with all that they have cached
_opening = process_lock()
_gpu = process_lock()  # a process has one GPU, which one bundle at a time fills


class Bundle(NamedTuple):
    """Tasks that go to a worker together."""

    work: Callable[..., Any]
    tasks: Sequence[Any]
    backend: str
    side_by_side: bool


class Done(NamedTuple):
    """A bundle's results, and the time that they took."""

    results: list[Encoded]
    seconds: float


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


def perform(bundle: Bundle, shared: Sequence[Any]) -> Done:
    """Do a bundle's tasks."""
    each = get_backend(bundle.backend).arrays.run_tasks if bundle.side_by_side else map
    with _gpu if bundle.backend == "cuda" else nullcontext():
        start = time.perf_counter()
        results = list(each(lambda task: encode_result(bundle.work(*shared, task)), bundle.tasks))
        return Done(results, time.perf_counter() - start)


def serve(version: str, run: str, bundle: bytes, numbers: list[int], *parcels: Any) -> Done | None:
    """Do a packed bundle, or return None if some shared object is neither held nor supplied.

    The run's shared objects are numbered. A parcel is one of them packed, its file, or None.
    """
    if version != gpucvi.__version__:
        raise RuntimeError(
            f"A worker has gpucvi {gpucvi.__version__}, but the caller has {version}. "
            "Install the same version on both."
        )
    with _opening:
        if not _held:
            reuse_freed_memory(True)
        held = _held[run] = _held.pop(run, {})
        for stale in list(_held)[:-_RUNS_HELD]:
            del _held[stale]
        for number, parcel in zip(numbers, parcels, strict=True):
            if number not in held:
                if parcel is None or (isinstance(parcel, Path) and not parcel.exists()):
                    return None
                held[number] = _unpack(parcel.read_bytes() if isinstance(parcel, Path) else parcel)
    tasks, shared = pickle.loads(bundle), [held[number] for number in numbers]
    if tasks.backend == "cpu" and multiprocessing.get_start_method(allow_none=True) == "fork":
        return on_new_thread(perform, tasks, shared)  # an estimator may use OpenMP
    return perform(tasks, shared)


def forget(run: str) -> None:
    """Free what a run has left on this worker."""
    with _opening:
        if _held.pop(run, None) is not None and not _held:
            reuse_freed_memory(False)
