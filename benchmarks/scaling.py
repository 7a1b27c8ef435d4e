"""How a sweep scales over Dask workers of one thread each, and what a task costs beside its work.

    python -m benchmarks.scaling                 # needs two idle cores
    python -m benchmarks.scaling --rows 20000    # a quick look

The cluster is started here, on loopback. Imports and compilation are left out by a warm-up; sending
the data and collecting the labels are included.

Each worker repeats what all settings share: the k-means seeds, or the search for neighbours. The
processor seconds show how much that is, and the last sweep shares nothing.
"""

import argparse
import os
import platform
import statistics
import tempfile
import time

import distributed
import numpy as np

import gpucvi
from gpucvi._runtime.threads import thread_count
from gpucvi.backend import get_backend
from gpucvi.parallel.runner import Runner

SWEEPS = {
    "k-means, 48 values of k": (gpucvi.KMeans(max_iter=30), {"n_clusters": range(20, 68)}),
    "HDBSCAN, 8 trees of 6 cuts": (
        gpucvi.HDBSCAN(),
        {"min_samples": range(4, 20, 2), "min_cluster_size": [25, 50, 100, 200, 400, 800]},
    ),
    "k-means, 48 seeds": (gpucvi.KMeans(30, max_iter=30), {"random_state": range(48)}),
}
EMPTY_TASKS, ROUND_TRIPS = 2000, 50


def make_rows(n_rows):
    random = np.random.default_rng(0)
    centres = 4 * random.normal(size=(20, 4))
    return centres[random.integers(20, size=n_rows)] + random.normal(size=(n_rows, 4))


def timed(call, repeats):
    """Return the last result, and the median, least and most of the seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, (statistics.median(seconds), min(seconds), max(seconds))


def time_sweeps(X, client, repeats):
    def sweep(rows, estimator, grid):
        with gpucvi.limits(n_jobs=1):
            return gpucvi.sweep(rows, estimator, backend="cpu", executor=client, **grid)

    def clocks():
        """Return the processor seconds of the caller with the scheduler, and of the workers."""
        workers = sum(client.run(time.process_time).values()) if client else 0
        return np.array([time.process_time(), workers])

    found = {}
    for name, case in SWEEPS.items():
        if client:  # on every worker, whatever tasks it gets
            client.run(lambda case=case, rows=X[:5000]: len(gpucvi.sweep(rows, case[0], **case[1])))
        sweep(X[:5000], *case)
        before = clocks()
        labels, seconds = timed(lambda case=case: sweep(X, *case), repeats)
        found[name] = labels, seconds, (clocks() - before) / repeats
    return found


def time_overhead(client, repeats):
    """Return the milliseconds of tasks that do nothing, by what they are measured as."""

    def batched(checkpoint=None):
        with Runner(get_backend("cpu"), client, checkpoint) as runner:
            runner.run(abs, [], range(EMPTY_TASKS))

    def kept():
        with tempfile.TemporaryDirectory() as folder:
            batched(folder)

    def one_by_one():
        with Runner(get_backend("cpu"), client) as runner:
            for number in range(ROUND_TRIPS):
                runner.run(abs, [], [number])

    cases = {
        "a task in a batch": (batched, EMPTY_TASKS),
        "the same with a checkpoint": (kept, EMPTY_TASKS),
        "a batch's round trip": (one_by_one, ROUND_TRIPS),
    }
    return {name: 1000 * timed(call, repeats)[1][0] / n for name, (call, n) in cases.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    X = make_rows(options.rows)
    print(f"{platform.platform()}, {os.cpu_count()} cores, {len(X):,} rows of 4 columns, seed 0")
    print(f"gpucvi {gpucvi.__version__}, distributed {distributed.__version__}")

    runs = {"no executor": time_sweeps(X, None, options.repeats)}
    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    for count in 1, 2:
        cluster = distributed.LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=None,
            env={**threads, "GPUCVI_BACKEND": "cpu"},
        )
        with cluster, cluster.get_client() as client:
            assert set(client.run(thread_count).values()) == {1}
            runs[f"{count} worker" + "s" * (count > 1)] = time_sweeps(X, client, options.repeats)
            if count == 1:
                overhead = time_overhead(client, options.repeats)

    print("\nSeconds: median (least to most); processor seconds here + on the workers")
    for name in SWEEPS:
        print(name)
        expected = runs["no executor"][name][0]
        for title, run in runs.items():
            labels, (median, least, most), (here, there) = run[name]
            same = all(np.array_equal(labels[key], expected[key]) for key in expected)
            print(
                f"  {title:12} {median:7.2f} ({least:.2f} to {most:.2f}); "
                f"{here:.2f} + {there:.2f}; same labels: {same}"
            )
        print(f"  speed-up     {runs['1 worker'][name][1][0] / runs['2 workers'][name][1][0]:7.2f}")
    print("\nOverhead in milliseconds")
    for name, milliseconds in overhead.items():
        print(f"  {name:28} {milliseconds:6.2f}")


if __name__ == "__main__":
    main()
