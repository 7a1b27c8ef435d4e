"""Every kernel compiles under NVRTC in every specialisation, and every family has its twin."""

import hashlib
import inspect
import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import gpucvi.backend
from tests.emulation import emulated_cupy

FOLDER = Path(gpucvi.backend.__file__).parent
FILES = sorted(path.name for path in (FOLDER / "cuda").glob("*.cu"))
ARCHITECTURE = "sm_75"  # the oldest that CUDA 13 supports


def list_modules(device):
    return {module.name for module in pkgutil.iter_modules([str(FOLDER / device)])}


@pytest.fixture(scope="module")
def kernels():
    with emulated_cupy():
        modules = [import_module(f"gpucvi.backend.cuda.{name}") for name in list_modules("cuda")]
        kernel_type = import_module("gpucvi.backend.cuda.launch").Kernel
    values = [value for module in modules for value in vars(module).values()]
    return [value for value in values if isinstance(value, kernel_type)]


@pytest.fixture(scope="module")
def compile_cuda(request):
    """Compile to machine code as CuPy does, unless this NVRTC has passed the same source before."""
    try:
        from cuda.bindings.nvrtc import nvrtcVersion
        from cuda.core import Program, ProgramOptions

        version = nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"NVRTC does not load ({error}); install gpucvi with its dev extra")
    cache = getattr(request.config, "cache", None)

    def compile_cuda(source, fma):
        digest = hashlib.sha256(f"{version}{ARCHITECTURE}{fma}{source}".encode()).hexdigest()
        if not (cache and cache.get(f"nvrtc/{digest}", False)):
            options = ProgramOptions(arch=ARCHITECTURE, std="c++17", fma=fma, ftz=True)
            assert Program(source, "c++", options).compile("cubin").code
            if cache:
                cache.set(f"nvrtc/{digest}", True)

    return compile_cuda


@pytest.mark.parametrize("file", FILES)
def test_every_kernel_is_declared(kernels, file):
    pattern = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)"
    written = set(re.findall(pattern, (FOLDER / "cuda" / file).read_text()))
    assert written
    assert written == {kernel.name for kernel in kernels if kernel.file == file}


@pytest.mark.parametrize("file", FILES)
def test_every_specialisation_compiles(kernels, compile_cuda, file):
    variants = {
        (source, "--fmad=true" in kernel.options)
        for kernel in kernels
        if kernel.file == file
        for source in kernel.sources()
    }
    assert variants
    for source, fma in variants:
        compile_cuda(source, fma)


@pytest.mark.usefixtures("compile_cuda")
def test_searches_fuse_no_multiply_with_an_add(kernels):
    from cuda.core import Program, ProgramOptions

    (search,) = (kernel for kernel in kernels if kernel.name == "search")
    options = ProgramOptions(arch=ARCHITECTURE, fma="--fmad=false" not in search.options)
    assembly = Program(next(search.sources()), "c++", options).compile("ptx").code.decode()
    assert "mul.rn.f64" in assembly  # a stated rounding, which the assembler may not fuse either
    assert "fma." not in assembly


def test_a_broken_kernel_does_not_compile(compile_cuda):
    with pytest.raises(Exception, match="missing"):
        compile_cuda('extern "C" __global__ void broken() { missing(); }', False)


def describe(module):
    """Return the parameters, with their kinds and defaults, of each public function."""
    return {
        name: [(p.name, p.kind, p.default) for p in inspect.signature(value).parameters.values()]
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_"
    }


def list_families():
    """Return the families that Backend names, and any other public module that exists twice."""
    named = re.search(r"from gpucvi.backend.cpu import (.*)", (FOLDER / "__init__.py").read_text())
    twins = {name for name in list_modules("cpu") & list_modules("cuda") if name[0] != "_"}
    return sorted(twins | set(named[1].split(", ")))


@pytest.mark.parametrize("family", list_families())
def test_families_have_the_same_functions(family):
    with emulated_cupy():
        cpu, cuda = (import_module(f"gpucvi.backend.{name}.{family}") for name in ("cpu", "cuda"))
    assert describe(cpu)
    assert describe(cuda) == describe(cpu)
