"""Check what the cuML adapter assumes against the source in a cuML wheel. No GPU is needed.

    pip download --no-deps cuml-cu12 --dest wheels
    python scripts/check_cuml.py wheels/cuml_cu12-*.whl

The tests hold the adapter to the arguments of a stand-in; this holds the stand-in to the real
package. What happens inside libcuml, which the wheel only calls, is left to `pytest -m gpu`.
"""

import argparse
import ast
import re
import sys
import zipfile
from pathlib import Path

STAND_IN = Path(__file__).parents[1] / "tests" / "cuml_stand_in.py"

# Each assumption, and a pattern of the source that it rests on.
ASSUMPTIONS = {
    "KMeans": {
        "an array may be the first centres": r"InitMethod\.Array",
        "tol is passed on unscaled": r"params\.tol = kmeans\.tol\n",
        "distances come from a matrix product": r"params\.metric = DistanceType\.L2Expanded",
        "a batch is 32,768 rows": r"max_samples_per_batch=1 ?<< ?15",
        "it sets cluster_centers_": r"self\.cluster_centers_ = ",
        "it sets n_iter_": r"self\.n_iter_ = ",
    },
    "DBSCAN": {
        "eps is held as a float32": r"cdef float eps = self\.eps",
        "min_samples is held as an int32": r"cdef int min_samples",
        "'brute' is an algorithm": r"_SUPPORTED_ALGOS = \{[^}]*\"brute\"",
        "'euclidean' is a metric": r"_SUPPORTED_METRICS = \{[^}]*\"euclidean\"",
        "labels may be int64": r"out_dtype not in .*\"int64\"",
        "core indices come without padding": r"core_sample_indices\[:min_index\]",
        "it sets core_sample_indices_": r"self\.core_sample_indices_ = ",
        "it sets labels_": r"self\.labels_ = ",
    },
}


def parameters(source, name, method):
    """Return the parameter names of a method in Python or Cython source."""
    header = re.search(rf"^class {name}\b.*?def {method}(\(.*?\))[^\n]*:\n", source, re.S | re.M)
    arguments = ast.parse(f"def method{header[1]}: pass").body[0].args
    return {argument.arg for argument in arguments.args + arguments.kwonlyargs}


def check(wheel):
    """Yield each claim, and whether it holds."""
    stand_in = STAND_IN.read_text(encoding="utf-8")
    start = wheel.read("cuml/__init__.py").decode()
    yield "importing it sets CuPy's allocator", "set_allocator(rmm_cupy_allocator)" in start
    for name, assumptions in ASSUMPTIONS.items():
        source = wheel.read(f"cuml/cluster/{name.lower()}.pyx").decode()
        yield f"{name} is exported", name in wheel.read("cuml/cluster/__init__.py").decode()
        for method in "__init__", "fit":
            real = parameters(source, name, method)
            for parameter in sorted(parameters(stand_in, name, method) - {"self"}):
                yield f"{name}.{method} takes {parameter}", parameter in real
        for claim, pattern in assumptions.items():
            yield f"{name}: {claim}", re.search(pattern, source) is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wheel", type=Path)
    with zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        results = list(check(wheel))
    for claim, holds in results:
        print("ok    " if holds else "FAILED", claim)
    return not all(holds for _, holds in results)


if __name__ == "__main__":
    sys.exit(main())
