"""The FAISS engine: faiss-cpu's candidates, and a stand-in for the call on device pointers."""

import ctypes
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

from gpucvi import limits
from gpucvi.backend import get_backend
from gpucvi.neighbors import faiss_search
from gpucvi.neighbors.faiss_search import FaissSearch, faiss_problem
from tests.neighbors.support import KINDS, check_search, dense_costs, hard_rows, make_index
from tests.reference.dense import squared


def _at(address, kind, shape):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), shape)


class Resources:
    """Records the most memory that the real search would hold."""

    peak = 0

    def __init__(self):
        self.scratch = 1536 << 20

    def setTempMemory(self, size):
        self.scratch = size

    def setPinnedMemory(self, size):
        pass

    def setDefaultStream(self, device, stream):
        pass


def _search_addresses(resources, request):
    # What does not fit the scratch memory is allocated beside it.
    height = min(request.numQueries, 1024 if request.dims <= 32 else 512)
    needed = 2 * height * (4 * request.numVectors + 12 * request.k)
    needed += 4 * (request.numVectors + request.numQueries)
    Resources.peak = max(Resources.peak, resources.scratch + needed * (needed > resources.scratch))
    queries = _at(request.queries, ctypes.c_float, (request.numQueries, request.dims))
    points = _at(request.vectors, ctypes.c_float, (request.numVectors, request.dims))
    estimates = (queries**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * queries @ points.T
    order = np.argsort(estimates, axis=1)[:, : request.k]
    _at(request.outIndices, ctypes.c_int64, order.shape)[:] = order
    _at(request.outDistances, ctypes.c_float, order.shape)[:] = np.sort(estimates)[:, : request.k]


def gpu_faiss():
    """What the adapter uses of faiss-gpu; scripts/check_faiss.py checks it against the real one."""
    return SimpleNamespace(
        __spec__=ModuleSpec("faiss", None),
        get_num_gpus=lambda: 1,
        StandardGpuResources=Resources,
        GpuDistanceParams=SimpleNamespace,
        bfKnn=_search_addresses,
        cast_integer_to_cudastream_t=int,
        cast_integer_to_float_ptr=int,
        cast_integer_to_idx_t_ptr=int,
        METRIC_L2=1,
        DistanceDataType_F32=1,
        IndicesDataType_I64=1,
    )


@pytest.fixture
def with_faiss(backend, monkeypatch):
    chosen = get_backend(backend)
    if "emulated" in chosen.xp.__version__:
        monkeypatch.setitem(sys.modules, "faiss", gpu_faiss())
    if problem := faiss_problem(chosen):
        pytest.skip(problem)
    return backend


@pytest.mark.parametrize("kind", KINDS)
def test_answers_are_exact(kind, with_faiss):
    X = hard_rows(kind)
    Y = np.vstack([X[:30], hard_rows(kind, 40, seed=1)])
    index, costs = make_index(with_faiss, X, engine="faiss"), dense_costs(squared(X))
    for k in 1, 12, len(X) + 2:
        check_search(index, costs, k)
    check_search(index, costs, 3, queries=np.arange(0, len(X), 7))
    check_search(index, squared(Y, X), 3, source=make_index(with_faiss, Y))


@pytest.mark.parametrize(("kind", "share"), [("random", 0), ("offset", 0), ("tight", 1)])
def test_only_rows_that_rounding_leaves_open_are_redone(kind, share, with_faiss):
    index = make_index(with_faiss, hard_rows(kind), engine="faiss")
    queries = index.backend.xp.arange(len(index.tree.rows), dtype=np.int32)
    _, unsettled = FaissSearch(index.backend, index.tree).search(5, queries, None)
    assert float(unsettled.mean()) == share


def test_rules_go_to_the_tiles(with_faiss):
    X, groups = hard_rows("random"), np.arange(203, dtype=np.int32) % 2
    index = make_index(with_faiss, X, engine="faiss")
    check_search(index, dense_costs(squared(X), groups), 4, groups=groups)


def test_the_gpu_takes_faiss_only_from_a_gpu_build(emulated, monkeypatch):
    X, faiss = np.random.default_rng(0).normal(size=(8000, 48)), gpu_faiss()
    monkeypatch.setitem(sys.modules, "faiss", faiss)
    assert make_index(emulated, X, engine="auto").engine == "faiss"
    del faiss.bfKnn
    assert "finds no GPU" in faiss_problem(get_backend(emulated))
    assert make_index(emulated, X, engine="auto").engine == "tiles"


@pytest.mark.parametrize("limit", [1e6, 2e7])
def test_faiss_keeps_to_the_memory_limit(limit, emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", gpu_faiss())
    monkeypatch.setattr(Resources, "peak", 0)
    X = np.random.default_rng(0).normal(size=(700, 10))
    index = make_index(emulated, X, engine="faiss")
    with limits(memory_limit=int(limit)):
        check_search(index, dense_costs(squared(X)), 5)
    assert 0 < Resources.peak <= limit


def test_a_faiss_that_lacks_a_cuda_wheel_is_passed_over(emulated, monkeypatch):
    def load(name):
        raise RuntimeError("faiss-gpu installed but nvidia-cublas-cu12 is missing")

    monkeypatch.setitem(sys.modules, "faiss", gpu_faiss())
    monkeypatch.setattr(faiss_search, "import_module", load)
    X = np.random.default_rng(0).normal(size=(8000, 48))
    assert make_index(emulated, X, engine="auto").engine == "tiles"
    with pytest.raises(RuntimeError, match=r"does not load.*cublas.*reinstall faiss-gpu"):
        make_index(emulated, X[:9], engine="faiss")


def test_a_missing_faiss_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert "not installed" in faiss_problem(get_backend("cpu"))
    with pytest.raises(RuntimeError, match="install faiss-cpu"):
        make_index("cpu", np.zeros((3, 3)), engine="faiss")
