"""Have numba compile for a level of x86-64, and not for one CPU model.

numba keys its cache by model, so code compiled when an image is built would serve only machines
like the builder. The images import this at every start of Python, which also covers Dask workers
and `apptainer exec`. It does nothing if NUMBA_CPU_NAME is set, or on a CPU without AVX2.
"""

import os

_V3 = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

# A level's name implies its features, but gpucvi's kernels look for AVX-512 in this list.
FEATURES = {"x86-64-v4": "+avx512f"}


def levels() -> list[str]:
    """Return the levels that this CPU can run, the best first."""
    try:
        with open("/proc/cpuinfo") as lines:
            flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    except OSError:
        return []
    return [name for name, needed in (("x86-64-v4", _V4), ("x86-64-v3", _V3)) if needed <= flags]


if "NUMBA_CPU_NAME" not in os.environ and (found := levels()):
    os.environ.update(NUMBA_CPU_NAME=found[0], NUMBA_CPU_FEATURES=FEATURES.get(found[0], ""))
