"""Every kernel, launched on small and ragged input: short enough for compute-sanitizer."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpucvi
from benchmarks import kernels
from gpucvi.backend import get_backend


def test_the_profile_names_every_kernel():
    files = Path(gpucvi.__file__).parent.glob("backend/cuda/*.cu")
    pattern = r"__global__ void (?:__launch_bounds__\S+ )?(\w+)"
    written = {name for file in files for name in re.findall(pattern, file.read_text())}
    assert {name for *_, names in kernels.WORK for name in names.split()} == written


@pytest.mark.parametrize(
    ("data", "call", "names"), [pytest.param(*work, id=title) for title, *work in kernels.WORK]
)
def test_its_work_launches_them_and_answers_as_the_cpu_does(
    cuda, data, call, names, tmp_path, monkeypatch
):
    data = data._replace(rows=531, clusters=min(data.clusters, 19), members=min(data.members, 5))
    monkeypatch.setattr(get_backend(cuda).tiles, "_SPAN", 256)  # several tiles
    monkeypatch.setenv("GPUCVI_BACKEND", cuda)
    monkeypatch.setenv("EMULATION_RACES", "1")
    launched, inputs = set(), kernels.load(data, tmp_path)
    with kernels.watching(lambda name, _, launch: (launched.add(name), launch())):
        found = call(gpucvi, inputs)
    assert launched >= set(names.split())

    monkeypatch.setenv("GPUCVI_BACKEND", "cpu")
    found, expected = map(
        get_backend("cpu").arrays.asarray, (found, call(gpucvi, data.load(tmp_path)))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5 if data.dtype == "float32" else 1e-9)
