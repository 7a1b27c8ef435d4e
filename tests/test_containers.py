"""What a batch job meets: signals, folders that cannot be written, and the images' lock files."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpucvi._runtime import caches

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and users")

ENDLESS = """
import sys, numba, gpucvi, gpucvi.cli, signal

@numba.njit(nogil=True)
def spin(x):
    while x:
        x = x * 3 % 7
    return x

def select(X, progress, **options):
    spin(0)
    progress("Busy")
    spin(1)

gpucvi.select = select
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(gpucvi.cli.main())
"""


@pytest.mark.parametrize(
    ("number", "word"), [(signal.SIGTERM, "Terminated"), (signal.SIGINT, "Interrupted")]
)
def test_a_signal_ends_an_endless_kernel(tmp_path, number, word):
    command = [sys.executable, "-c", ENDLESS, "select", "--example=moons", "--out", tmp_path / "o"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert process.stderr.readline().startswith("Compiling")
            assert process.stderr.readline() == "Busy\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(number)
            assert process.wait(30) == 128 + number
            assert process.stderr.read() == f"{word}; no result was written.\n"
        finally:
            process.kill()
    assert not (tmp_path / "o").exists()


def test_sigterm_while_writing_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    from gpucvi.cli import main

    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        main(["select", "--example=moons", "--backend=cpu", "--out", str(tmp_path)])
    assert list(tmp_path.iterdir()) == []
    assert signal.getsignal(signal.SIGTERM) == before


# Modes do not bind root, so root first loads numba and then becomes another user.
CALL = """
import os, sys, numba
from gpucvi._runtime.jit import kernel
numba.njit(lambda x: 2 * x)(1)
if sys.argv[1:] and os.geteuid() == 0:
    os.setuid(54321)
from sample import double
print(double(eval(os.environ["VALUE"])), sum(double.stats.cache_hits.values()))
"""


def test_code_compiled_ahead_is_used_from_a_read_only_package():
    with tempfile.TemporaryDirectory() as scratch:
        package, temporary = Path(scratch, "package"), Path(scratch, "tmp")
        for folder, mode in (Path(scratch), 0o755), (package, 0o755), (temporary, 0o1777):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        source = package / "sample.py"
        source.write_text("from __main__ import kernel\n@kernel\ndef double(x): return 2 * x\n")
        variables = {"PYTHONPATH": str(package), "HOME": str(package), "TMPDIR": str(temporary)}

        def call(value, *as_another):
            command = [sys.executable, "-c", CALL, *as_another]
            output = subprocess.check_output(command, env=variables | {"VALUE": value}, umask=0o22)
            return output.decode().split()

        assert call("2") == ["4", "0"]
        os.utime(source, (0, 0))  # as an image's layers do
        for folder in package, package / "__pycache__":
            folder.chmod(0o555)
        assert call("2", "yes") == ["4", "1"]
        assert call("2.5", "yes") == ["5.0", "0"]
        assert call("2.5", "yes") == ["5.0", "1"]
        (code,) = temporary.glob("gpucvi-*/numba/*/*.nbc")
        code.write_bytes(code.read_bytes()[:40])
        assert call("2.5", "yes") == ["5.0", "0"]


@pytest.fixture
def usual_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caches.private_folder.cache_clear()
    yield tmp_path / f"gpucvi-{os.geteuid()}"
    caches.private_folder.cache_clear()


@pytest.mark.parametrize("kind", ["absent", "open to all", "link"])
def test_the_last_resort_is_private(usual_folder, tmp_path, kind):
    if kind == "open to all":
        usual_folder.mkdir()
        usual_folder.chmod(0o777)
    elif kind == "link":
        usual_folder.symlink_to(tmp_path)
    folder = caches.private_folder()
    assert (folder == usual_folder) == (kind == "absent")
    assert (folder.parent, folder.lstat().st_mode & 0o777) == (tmp_path, 0o700)


def test_only_a_cache_that_cannot_be_written_is_redirected(usual_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"CHOSEN": "mine"})
    (tmp_path / "file").touch()
    for variable, usual in ("CHOSEN", "file/a"), ("FINE", "new/b"), ("BLOCKED", "file/c"):
        caches.redirect_cache(variable, str(tmp_path / usual))
    assert dict(os.environ) == {"CHOSEN": "mine", "BLOCKED": str(usual_folder / "c")}


@pytest.mark.parametrize("image", ["cpu", "gpu"])
def test_the_locks_meet_the_requirements_and_name_no_host(image):
    text = (ROOT / f"docker/requirements-{image}.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = ["anndata", "dask", "excel", "graph", "images"] + ["rapids"] * (image == "gpu")
    wanted = project["dependencies"] + [
        r for e in extras for r in project["optional-dependencies"][e]
    ]
    for requirement in map(Requirement, wanted):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin is not None, f"{requirement} is not locked: run docker/lock.sh"
        assert pin in requirement.specifier, f"{requirement} is locked at {pin}: run docker/lock.sh"
    assert "://" not in text
