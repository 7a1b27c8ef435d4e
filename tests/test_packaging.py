"""The extras on other platforms, the images' CPU levels, and the Slurm examples."""

import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("darwin", "arm64", True),
        ("linux", "aarch64", False),
        ("win32", "AMD64", False),
    ],
)
def test_pymetis_is_required_only_where_it_has_a_wheel(system, machine, has_wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = map(Requirement, project["optional-dependencies"]["graph"])
    (pymetis,) = (requirement for requirement in extra if requirement.name == "pymetis")
    platform = {"sys_platform": system, "platform_machine": machine}
    assert pymetis.marker.evaluate(platform) == has_wheel
    assert "2025.2" not in pymetis.specifier  # it lacks zero_copy_dtype


# The function is compiled and never run, since this CPU may lack the level.
FITS_REGISTERS = """
import numba
from gpucvi._runtime.simd import fit_registers
fits = numba.njit("int64(float32[::1])")(lambda X: 123456789 if fit_registers(X) else 0)
print("123456789" in fits.inspect_llvm(fits.signatures[0]))
"""


@pytest.mark.skipif(
    not hasattr(os, "uname") or os.uname().machine != "x86_64", reason="the images are for x86-64"
)
@pytest.mark.parametrize(("level", "has_avx512"), [("x86-64-v4", True), ("x86-64-v3", False)])
def test_kernels_see_avx512_in_the_images(level, has_avx512, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", level)
    features = runpy.run_path(ROOT / "docker/gpucvi_cpu_level.py")["FEATURES"]
    monkeypatch.setenv("NUMBA_CPU_FEATURES", features.get(level, ""))
    printed = subprocess.check_output([sys.executable, "-c", FITS_REGISTERS], text=True, cwd=ROOT)
    assert printed.strip() == str(has_avx512)


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
def test_srun_is_given_the_jobs_cpus(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "6"}
    command = ["bash", ROOT / "docker/examples/slurm.sh", "data.csv", "result"]
    printed = subprocess.check_output(command, env=variables, text=True)
    assert printed.startswith("--cpus-per-task=6 apptainer ")


def test_an_exclusive_job_asks_for_all_memory():
    lines = (ROOT / "docker/examples/slurm-dask.sh").read_text().splitlines()
    assert {"#SBATCH --exclusive", "#SBATCH --mem=0"} <= set(lines)
