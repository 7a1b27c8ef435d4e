"""Helper processes that compile kernels, and the list of those that `select` needs."""

import subprocess
import sys
from pathlib import Path

import numba
import pytest

import gpucvi
from gpucvi._runtime import precompile

ROOT = Path(__file__).parents[2]
KERNELS = Path(gpucvi.__file__).with_name("selection") / "kernels.txt"


@pytest.fixture
def helpers(monkeypatch):
    started, start = [], precompile._start
    monkeypatch.setattr(precompile, "_start", lambda *a: started.append(start(*a)) or started[-1])
    return started


def compile_something():
    assert numba.njit(lambda x: x + 1)(1) == 2


def test_the_list_is_that_of_the_code():
    command = [sys.executable, "-m", "scripts.list_kernels", "--print"]
    listed = subprocess.check_output(command, text=True, cwd=ROOT).splitlines()
    assert set(listed) == set(KERNELS.read_text().splitlines()), "Run scripts/list_kernels.py."


def test_a_line_names_the_types_that_it_was_written_from():
    for line in KERNELS.read_text().splitlines():
        precompile.compile_line(line)
        module, name, arguments = line.split(maxsplit=2)
        signatures = getattr(sys.modules[module], name).signatures
        assert arguments in [", ".join(map(precompile.write_type, each)) for each in signatures]


def test_helpers_share_a_list_and_fill_the_cache(helpers, tmp_path, monkeypatch):
    lines = [line for line in KERNELS.read_text().splitlines() if " _number_small " in line]
    (tmp_path / "list").write_text("\n".join(lines))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    with gpucvi.limits(n_jobs=3), precompile.helpers_for(tmp_path / "list"):
        assert not helpers
        compile_something()
        compile_something()
        assert [helper.wait() for helper in helpers] == [0, 0]
    assert len(list((tmp_path / "cache").rglob("*_number_small*.nbc"))) == len(lines) > 1


def test_helpers_end_with_the_block(helpers, tmp_path, monkeypatch):
    def fail():
        with gpucvi.limits(n_jobs=2), precompile.helpers_for(KERNELS):
            compile_something()
            raise KeyboardInterrupt

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [helper.returncode not in (None, 0) for helper in helpers] == [True]


@pytest.mark.parametrize(
    ("limits", "program"),
    [
        ({"n_jobs": 1}, sys.executable),
        ({"n_jobs": 2, "memory_limit": "1GB"}, sys.executable),
        ({"n_jobs": 2}, "/usr/bin/some-server"),
        ({"n_jobs": 2}, "/no/such/python"),
    ],
)
def test_limits_and_other_programs_get_no_helper(limits, program, helpers, monkeypatch):
    monkeypatch.setattr(sys, "executable", program)
    with gpucvi.limits(**limits), precompile.helpers_for(KERNELS):
        compile_something()
    assert not helpers
