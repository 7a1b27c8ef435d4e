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
def nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"NVRTC does not load ({error}); install gpucvi with its dev extra")
    return nvrtc


def compile_cuda(nvrtc, source, options):
    """Compile down to machine code, with the options that CuPy adds, and return the PTX."""
    flags = [flag.encode() for flag in (*options, "-ftz=true", f"-arch={ARCHITECTURE}")]
    program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])[1]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log, assembly = (
        bytearray(measure(program)[1] or 1)
        for measure in (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetPTXSize)
    )
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcGetPTX(program, assembly)
    nvrtc.nvrtcDestroyProgram(program)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())
    return assembly.decode()


@pytest.mark.parametrize("file", FILES)
def test_every_kernel_is_declared(kernels, file):
    pattern = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)"
    written = set(re.findall(pattern, (FOLDER / "cuda" / file).read_text()))
    assert written
    assert written == {kernel.name for kernel in kernels if kernel.file == file}


@pytest.mark.parametrize("file", FILES)
def test_every_specialisation_compiles(kernels, nvrtc, file, pytestconfig):
    declared = [kernel for kernel in kernels if kernel.file == file]
    variants = sorted({(source, k.options) for k in declared for source in k.sources()})
    assert variants
    # pytest's cache remembers what this NVRTC has passed already.
    cache = getattr(pytestconfig, "cache", None)
    digest = hashlib.sha256(f"{nvrtc.nvrtcVersion()}{ARCHITECTURE}{variants}".encode()).hexdigest()
    if cache is None or cache.get(f"nvrtc/{file}", None) != digest:
        for source, options in variants:
            assert ".entry" in compile_cuda(nvrtc, source, options)
    if cache is not None:
        cache.set(f"nvrtc/{file}", digest)


def test_searches_fuse_no_multiply_with_an_add(kernels, nvrtc):
    search = next(kernel for kernel in kernels if kernel.file == "search.cu")
    assembly = compile_cuda(nvrtc, next(search.sources()), search.options)
    assert "mul.rn.f64" in assembly  # a stated rounding, which the assembler may not fuse either
    assert "fma." not in assembly


def test_the_trial_kernel_compiles_only_for_cards_that_nvrtc_supports(nvrtc, monkeypatch):
    with emulated_cupy():
        source = import_module("gpucvi.backend.cuda.device").TRIAL_KERNEL
    assert ".entry" in compile_cuda(nvrtc, source, ("--std=c++17",))
    monkeypatch.setitem(globals(), "ARCHITECTURE", "sm_70")
    with pytest.raises(RuntimeError, match="architecture"):
        compile_cuda(nvrtc, source, ())


def test_a_broken_kernel_does_not_compile(nvrtc):
    with pytest.raises(RuntimeError, match="missing"):
        compile_cuda(nvrtc, 'extern "C" __global__ void broken() { missing(); }', ())


def describe(module):
    """Return the parameters, with their kinds and defaults, of each public function."""
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and name[0] != "_"
    ]
    return {
        name: [(p.name, p.kind, p.default) for p in inspect.signature(value).parameters.values()]
        for name in names
        if inspect.isfunction(value := inspect.unwrap(getattr(module, name)))
    }


def list_families():
    """Return the families that Backend names, and any other public module that exists twice."""
    named = re.search(r"cpu import \(([^)]*)", (FOLDER / "__init__.py").read_text())
    twins = {name for name in list_modules("cpu") & list_modules("cuda") if name[0] != "_"}
    return sorted(twins | set(re.findall(r"\w+", named[1])))


@pytest.mark.parametrize("family", list_families())
def test_families_have_the_same_functions(family):
    with emulated_cupy():
        cpu, cuda = (import_module(f"gpucvi.backend.{name}.{family}") for name in ("cpu", "cuda"))
    assert describe(cpu)
    assert describe(cuda) == describe(cpu)
