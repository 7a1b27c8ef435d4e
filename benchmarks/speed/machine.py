"""What the timings were taken on."""

import os
import platform
import re
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

from benchmarks.speed.inputs import SEED

_PACKAGES = (
    *("gpucvi", "numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow", "quitefastmst"),
    *("genieclust", "fast_hdbscan", "hdbscan", "faiss-cpu", "faiss-gpu", "cuml-cu12", "torch"),
)


# What holds numba, NumPy, OpenBLAS and FAISS to AVX2. The other peers' wheels go no further.
_AVX2_FEATURES = "avx avx2 bmi bmi2 cmov cx16 f16c fma lzcnt movbe popcnt sse4.1 sse4.2 ssse3"
AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in _AVX2_FEATURES.split()),
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def blas(_, module):
    """Return the kernel of the BLAS that importing a module adds, or of NumPy's."""
    from threadpoolctl import threadpool_info

    known = [] if module == "numpy" else threadpool_info()
    import_module(module)
    added = [each for each in threadpool_info() if each["user_api"] == "blas" and each not in known]
    if not added:
        return {"kernel": None, "text": f"{module}: none of its own"}
    kernel, library = added[0].get("architecture"), "{internal_api} {version}".format(**added[0])
    return {"kernel": kernel, "text": f"{module}: {library}, {kernel or 'default'} kernel"}


def describe(_, cuda):
    """Return the lines of the heading, by title."""
    import numba
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    installed = {each.name.lower().replace("_", "-"): each for each in metadata.distributions()}
    found = (installed.get(name.replace("_", "-")) for name in _PACKAGES)
    pools = ", ".join(f"{p['internal_api']} {p['num_threads']}" for p in threadpool_info())
    lines = {
        "Hardware": f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{memory:.0f} GB, {platform.system()}",
        "Versions": f"Python {platform.python_version()}, "
        + ", ".join(f"{each.name} {each.version}" for each in found if each),
        "Threads": f"gpucvi {numba.config.NUMBA_NUM_THREADS}, {pools}",
        "Seed": SEED,
    }
    if cuda:
        from gpucvi.backend import cuda_problem

        if problem := cuda_problem():
            return {"error": problem}
        cupy = import_module("cupy")
        card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        size = card["totalGlobalMem"] / 1e9
        lines["GPU"] = f"{card['name'].decode()}, {size:.0f} GB, CuPy {cupy.__version__}"
    return lines


def is_installed(module):
    return find_spec(module.partition(".")[0]) is not None
