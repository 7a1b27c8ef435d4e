import os
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpucvi.backend import cuda_problem
from tests.emulation import emulated_cupy

EMULATED = pytest.param("emulated", marks=pytest.mark.slow)
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
TESTS = Path(__file__).parent
SLOW_FIXTURES = {"client", "nvrtc"}
SLOW = tomllib.loads((TESTS / "slow.toml").read_text())


def pytest_xdist_auto_num_workers(config):
    """Use no workers for chosen files or tests, for `-s`, or for a GPU. `-n` overrides this."""
    chosen = config.args_source == config.ArgsSource.ARGS
    if chosen or config.option.capture == "no" or config.option.markexpr == "gpu":
        return 0
    return None  # one for each core


def pytest_configure():
    """Let idle threads sleep: by spinning they would take the cores of other workers."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    mark_slow(items)
    skip_without_metis(items)


def mark_slow(items):
    """Mark the tests that use one of the slow fixtures, and those that slow.toml lists."""
    listed = {TESTS / file: names for file, names in SLOW.items()}
    for item in items:
        names = listed.get(item.path, [])
        if names == "all" or item.originalname in names or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def skip_without_metis(items):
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


@pytest.fixture(params=["cpu", EMULATED, GPU])
def backend(request):
    """The value of a `backend=` option: each test that takes it runs on every backend."""
    yield from _provide(request.param)


@pytest.fixture(params=[EMULATED, GPU])
def cuda(request):
    """As `backend`, without the CPU. The test may `import cupy`."""
    yield from _provide(request.param)


@pytest.fixture
def emulated():
    """As `cuda`, for tests of the emulation itself or with stand-ins for GPU libraries."""
    yield from _provide("emulated")
