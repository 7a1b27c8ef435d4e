"""Threads and memory: what the system allows, and what the caller asks for."""

import json
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpucvi
from gpucvi._runtime.budget import Budget, current
from gpucvi._runtime.threads import default_threads, run_each, thread_count
from gpucvi.backend import get_backend
from gpucvi.backend.cpu import memory
from gpucvi.backend.profiles import Profiles
from gpucvi.backend.types import Rule
from gpucvi.cli import main
from gpucvi.neighbors.search_index import SearchIndex

X = np.random.default_rng(0).normal(size=(700, 40))
LABELS = np.arange(700) % 100

COUNT = """
import os, sys
if sys.argv[1:]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from gpucvi._runtime.threads import thread_count
print(thread_count())
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize(
    ("variables", "pin", "expected"),
    [
        ({"OMP_NUM_THREADS": "1,4"}, [], 1),
        ({"OMP_NUM_THREADS": "64"}, ["pin"], 1),
        ({"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "5"}, [], 5),
    ],
)
def test_the_default_follows_affinity_and_the_environment(variables, pin, expected):
    rest = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, "-c", COUNT, *pin]
    assert int(subprocess.check_output(command, env=rest | variables)) == expected


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_nested_work_stays_within_n_jobs_and_inherits_the_limits(n_jobs):
    together = threading.Barrier(n_jobs, timeout=60)

    def outer(_):
        together.wait()
        return run_each(lambda _: (threading.get_ident(), current.get()), range(20))

    with gpucvi.limits(n_jobs=n_jobs), gpucvi.limits(memory_limit="1.5 KiB"):
        seen = {item for items in run_each(outer, range(n_jobs)) for item in items}
    assert len(seen) == n_jobs
    assert {budget for _, budget in seen} == {Budget(n_jobs, 1536)}
    assert current.get() == Budget()


def library_threads():
    return [pyarrow.cpu_count(), *(pool["num_threads"] for pool in threadpool_info())]


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_overlapping_blocks_keep_their_own_limits_and_restore_the_libraries():
    entered, left = threading.Event(), threading.Event()

    def other():
        with gpucvi.limits(n_jobs=5):
            entered.set()
            left.wait(60)
            return thread_count()

    with gpucvi.limits(n_jobs=1):  # loads the libraries
        pass
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before = library_threads()
        with gpucvi.limits(n_jobs=1):
            future = pool.submit(other)
            entered.wait(60)
            inside = {thread_count(), *library_threads()}
        left.set()
        assert (inside, future.result()) == ({1}, 5)
        assert library_threads() == before


@pytest.mark.parametrize(
    ("given", "n_bytes"), [("2GB", 2e9), ("512mib", 2**29), ("3G", 3e9), ("70", 70), (1e6, 1e6)]
)
def test_sizes(given, n_bytes):
    with gpucvi.limits(n_jobs=-1, memory_limit=given):
        assert current.get() == Budget(default_threads(), n_bytes)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_jobs", value) for value in (0, 1.5, True, "2")]
    + [("memory_limit", value) for value in (0, -1, np.nan, True, "", "lots", "2 XB", "0GB")],
)
def test_bad_limits_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* not {value!r}"):
        gpucvi.select(X, **{name: value})


def test_the_main_calls_and_the_commands_take_limits(capsys):
    seen = set()
    options = {"n_jobs": 3, "memory_limit": "1GB", "progress": lambda _: seen.add(current.get())}
    gpucvi.select(X[:60, :2], **options)
    gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[2, 3], **options)
    gpucvi.evaluate(X, [LABELS], indices=["silhouette"], **options)
    gpucvi.stability(X, gpucvi.KMeans(2), n_resamples=2, **options)
    assert seen == {Budget(3, 1e9)}

    assert main(["doctor", "--backend=cpu", "--json", "--n-jobs=3"]) == 0
    assert json.loads(capsys.readouterr().out)["threads"] == 3
    assert main(["select", "--example=moons", "--memory-limit=lots"]) == 2
    assert "--memory-limit must be" in capsys.readouterr().err


def search(backend):
    device = get_backend(backend)
    index = SearchIndex(device, device.arrays.asarray(X), "euclidean", engine="tiles")
    return [device.arrays.to_host(part) for part in index.search(5, Rule())]


def silhouettes(backend):
    return gpucvi.silhouette_samples(X, LABELS, backend=backend)


@pytest.mark.parametrize("work", [search, silhouettes])
def test_the_size_that_the_error_names_gives_the_same_bits(backend, work):
    expected = work(backend)
    with (
        gpucvi.limits(n_jobs=2, memory_limit=1000),
        pytest.raises(MemoryError, match=r"needs .* but memory_limit is") as error,
    ):
        work(backend)
    with gpucvi.limits(n_jobs=2, memory_limit=str(error.value).split("needs ")[1].split(",")[0]):
        np.testing.assert_array_equal(work(backend), expected)


def test_memory_limit_bounds_the_table_of_pairs():
    rows, labels = np.random.default_rng(0).normal(size=(4000, 2)), np.arange(4000) % 1000

    def peak():
        tracemalloc.start()
        try:
            gpucvi.silhouette_score(rows, labels, backend="cpu")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    gpucvi.silhouette_score(rows, labels, backend="cpu")  # so that loading code is not counted
    with gpucvi.limits(n_jobs=2, memory_limit="2MB"):
        limited = peak()
    assert limited < 4e6 < 30e6 < peak()


def test_a_small_limit_gives_the_same_selection_or_an_error():
    rows = np.random.default_rng(0).normal(size=(1000, 128)) + 3 * (np.arange(1000)[:, None] % 2)
    expected = gpucvi.select(rows, scale="raw")
    found = gpucvi.select(rows, scale="raw", n_jobs=1, memory_limit="1MB")
    assert found.table.equals(expected.table)
    with pytest.raises(MemoryError, match="memory_limit"):
        gpucvi.select(rows, scale="raw", memory_limit=1000)


def test_a_dense_result_above_the_limit_is_refused():
    with gpucvi.limits(memory_limit="1MB"), pytest.raises(MemoryError, match="memory_limit"):
        gpucvi.coassociation([LABELS, LABELS])


def test_smaller_tiles_of_the_coassociation_change_nothing(cuda):
    clusters = np.random.default_rng(0).integers(6, size=(300, 8)) + 6 * np.arange(8)
    entries = 8 * np.arange(301), clusters.ravel().astype(np.int32), np.zeros(0, np.int64)
    profiles = Profiles(*entries, np.ones((300, 1), np.int64), np.ones(48, np.int64), 8)
    expected = get_backend("cpu").overlaps.strongest(profiles, 4)
    with gpucvi.limits(memory_limit="2MB"):
        np.testing.assert_array_equal(get_backend(cuda).overlaps.strongest(profiles, 4), expected)
    with gpucvi.limits(memory_limit=1000), pytest.raises(MemoryError, match="co-association needs"):
        get_backend(cuda).overlaps.strongest(profiles, 4)


def test_a_crowded_gpu_gets_smaller_tiles_or_the_size_needed(emulated, monkeypatch):
    import cupy

    tiles, heights = get_backend("cuda").tiles, []
    run, expected = tiles.run, search("cuda")
    monkeypatch.setattr(tiles, "run", lambda *given: heights.append(given[2]) or run(*given))
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (8_000_000, 8 << 30))
    np.testing.assert_array_equal(search("cuda"), expected)
    assert heights[-1] * tiles.span() * 8 <= 4_000_000
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (100_000, 8 << 30))
    with pytest.raises(MemoryError, match=r"needs [\d.]+ MB, but 0.10 MB"):
        search("cuda")


@pytest.mark.parametrize(
    ("entry", "mount", "names", "prefix"),
    [
        ("0::", "", ("memory.max", "memory.current"), ""),
        ("4:memory:", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_"),
    ],
)
def test_free_memory_is_that_of_the_tightest_group(
    tmp_path, monkeypatch, entry, mount, names, prefix
):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/cgroup").write_text(f"3:cpu,cpuacct:/other\n{entry}/job/step/task\n")
    for group, limit in ("", 9000), ("job", 5000), ("job/step", "max"), ("other", 1):
        folder = tmp_path / "groups" / mount / group
        folder.mkdir(parents=True)
        (folder / names[0]).write_text(f"{limit}\n")
        (folder / names[1]).write_text("3000\n")
        (folder / "memory.stat").write_text(f"{prefix}inactive_file 200\n{prefix}active_file 10\n")
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")
    assert memory.free_bytes() == 5000 - 3000 + 210
