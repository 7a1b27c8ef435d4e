import shutil
from importlib.util import find_spec

import pytest

from gpucvi.backend import cuda_problem
from tests.emulation import emulated_cupy

GPU = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_collection_modifyitems(items):
    """Skip the tests named for METIS's methods where pymetis, for lack of a wheel, is missing."""
    if find_spec("pymetis") is None:
        for item in items:
            if "cspa" in item.name or "mcla" in item.name:
                item.add_marker(pytest.mark.skip(reason="pymetis is not installed"))


def _provide(device):
    if device == "emulated":
        if shutil.which("g++") is None:
            pytest.skip("emulating CUDA needs g++")
        with emulated_cupy():
            yield "cuda"
    elif device == "gpu" and (problem := cuda_problem()):
        pytest.skip(problem)
    else:
        yield "cuda" if device == "gpu" else "cpu"


@pytest.fixture(params=["cpu", "emulated", GPU])
def backend(request):
    """The value of a `backend=` option: each test that takes it runs on every backend."""
    yield from _provide(request.param)


@pytest.fixture(params=["emulated", GPU])
def cuda(request):
    """As `backend`, without the CPU. The test may `import cupy`."""
    yield from _provide(request.param)


@pytest.fixture
def emulated():
    """As `cuda`, for tests of the emulation itself or with stand-ins for GPU libraries."""
    yield from _provide("emulated")
