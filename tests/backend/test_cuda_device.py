"""Cards that cannot compile our kernels, and CuPy's allocator beside cuML and cuDF."""

import json
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from gpucvi import KMeans
from gpucvi.backend import cuda_problem, get_backend
from gpucvi.cli import main
from tests import cuml_stand_in


@pytest.fixture
def cupy(emulated, monkeypatch):
    import cupy

    monkeypatch.delenv("GPUCVI_BACKEND", raising=False)
    monkeypatch.setattr(cupy, "_allocators", dict(cupy._allocators))
    monkeypatch.setattr(import_module("gpucvi.backend.cuda.allocator"), "_seen", set())
    import_module("gpucvi.backend.cuda.device")._compile_trial.cache_clear()
    return cupy


def refuse_to_compile(cupy, monkeypatch, major, minor):
    def fail(module, name):
        raise Exception("nvrtc: error: invalid value for --gpu-architecture (-arch)\n")

    card = {"name": b"Tesla", "major": major, "minor": minor}
    monkeypatch.setattr(cupy.RawModule, "get_function", fail)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda device: card)


@pytest.mark.parametrize(
    ("major", "minor", "fix"),
    [(7, 0, "with its cuda12 extra"), (5, 2, "6.0 or more"), (9, 0, "matches the driver")],
)
def test_a_card_that_cannot_compile_is_not_usable(cupy, monkeypatch, major, minor, fix):
    large = np.broadcast_to(0.0, (10**6, 10))
    with monkeypatch.context() as patch:
        refuse_to_compile(cupy, patch, major, minor)
        assert get_backend("auto", large).name == "cpu"
        with pytest.raises(RuntimeError, match=rf"{major}\.{minor}.*gpu-architecture.*{fix}"):
            get_backend("cuda")
    assert get_backend("auto", large).name == "cuda"


def test_doctor_names_the_card_and_the_fix(cupy, monkeypatch, capsys):
    refuse_to_compile(cupy, monkeypatch, 7, 0)
    assert main(["doctor", "--backend=cuda"]) == 1
    assert "cuda12" in capsys.readouterr().err
    assert main(["doctor", "--json"]) == 0
    assert "Tesla" in json.loads(capsys.readouterr().out)["cuda_problem"]


@pytest.fixture
def rmm(cupy, monkeypatch):
    """RMM as it starts, with `load`, which does what importing cuML or cuDF does."""
    plain = type("CudaMemoryResource", (), {})
    rmm = SimpleNamespace(resource=plain(), rmm_cupy_allocator=lambda size: ("rmm", size))
    rmm.mr = SimpleNamespace(
        CudaMemoryResource=plain, get_current_device_resource=lambda: rmm.resource
    )

    def load(name):
        if name.partition(".")[0] not in sys.modules:
            monkeypatch.setitem(sys.modules, name.partition(".")[0], cuml_stand_in)
            cupy.cuda.set_allocator(rmm.rmm_cupy_allocator)
        return cuml_stand_in

    rmm.load = load
    for name in "rmm", "rmm.allocators.cupy":
        monkeypatch.setitem(sys.modules, name, rmm)
    for name in "cuml", "cudf":
        monkeypatch.delitem(sys.modules, name, raising=False)
    return rmm


def source_of_memory(cupy):
    return cupy.cuda.get_allocator()(8)[0]


@pytest.mark.parametrize("own_pool", [False, True])
def test_our_import_of_cuml_leaves_the_allocator_alone(cupy, rmm, monkeypatch, own_pool):
    pool = cupy.cuda.MemoryPool() if own_pool else cupy.get_default_memory_pool()
    cupy.cuda.set_allocator(pool.malloc)
    monkeypatch.setattr(get_backend("cuda").cuml, "import_module", rmm.load)
    assert KMeans(2, backend="cuda").fit(np.arange(20.0)[:, None]).engine_ == "cuml"
    assert source_of_memory(cupy) is pool


def test_the_pool_comes_back_after_each_of_the_users_imports(cupy, rmm):
    for name in "cudf", "cuml":
        rmm.load(name)
        assert source_of_memory(cupy) == "rmm"
        assert cuda_problem() is None
        assert source_of_memory(cupy) is cupy.get_default_memory_pool()


def test_what_the_user_chose_stays(cupy, rmm):
    rmm.load("cudf")
    get_backend("cuda")
    plain, rmm.resource = rmm.resource, "a pool that the user made"
    assert source_of_memory(cupy) == "rmm"
    rmm.resource = plain
    cupy.cuda.set_allocator(rmm.rmm_cupy_allocator)
    get_backend("cuda")
    assert source_of_memory(cupy) == "rmm"


def test_free_memory_counts_only_the_pool_in_use(cupy, rmm, monkeypatch):
    free, free_bytes = cupy.cuda.runtime.memGetInfo()[0], get_backend("cuda").memory.free_bytes
    monkeypatch.setattr(cupy.get_default_memory_pool(), "free_bytes", lambda: 1000)
    assert free_bytes() == free + 1000
    rmm.load("cudf")
    get_backend("cuda")
    assert free_bytes() == free + 1000
    rmm.resource = "a pool that the user made"
    assert free_bytes() == free
    own = cupy.cuda.MemoryPool()
    own.get_limit = lambda: 500
    cupy.cuda.set_allocator(own.malloc)
    assert free_bytes() == 500
