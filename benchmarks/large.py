"""`select` on large data: its answers, time and memory, beside EVoC.

Usage: python -m benchmarks.large DATA CACHE [PART ...]

The parts are topics, planted, memory, narrow, growth, workers and hard; by default all.
For `topics`, the judge of the sample is refitted without the three sources of that file, from the
CACHE of `benchmarks.ranker`. The judge of large data is fitted to generated sets only.
"""

import argparse
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from sklearn.datasets import make_blobs

import gpucvi

SOURCES = "banking77", "clinc150", "stackoverflow"


def planted(n_rows, n_topics=1000):
    """Unit vectors around their topics, with noise of half a topic's size."""
    random = np.random.default_rng(0)
    topics, truth = (
        random.standard_normal((n_topics, 384), np.float32),
        random.integers(n_topics, size=n_rows),
    )
    X = np.empty((n_rows, 384), np.float32)
    for start in range(0, n_rows, 10_000):
        part = topics[truth[start : start + 10_000]]
        part += 0.5 * random.standard_normal(part.shape, np.float32)
        X[start : start + 10_000] = part / np.linalg.norm(part, axis=1, keepdims=True)
    return X, truth


def timed(function, X):
    began = time.perf_counter()
    return function(X), time.perf_counter() - began


def describe(best, seconds, truth):
    ari = gpucvi.adjusted_rand_score(truth[truth >= 0], best.labels[truth >= 0])
    found = f"{best.n_clusters:,} clusters, ARI {ari:.3f}"
    return f"{found}, confidence {best.confidence:.2f}, {seconds:.1f} s"


def beside_evoc(title, X, truth):
    from evoc import EVoC

    def theirs(rows):
        return EVoC(random_state=0).fit_predict(rows)

    gpucvi.select(X[:25_000]), theirs(X[:12_000])  # so that neither compiles while it is timed
    (best, ours), (labels, their_time) = timed(gpucvi.select, X), timed(theirs, X)
    ari = gpucvi.adjusted_rand_score(truth, gpucvi.assign_noise(X, labels))
    print(f"{title}: {describe(best, ours, truth)}, recall {best.recall}")
    print(
        f"  EVoC: {labels.max() + 1:,} clusters, ARI {ari:.3f}, {their_time:.1f} s; "
        f"{their_time / ours:.2f}x"
    )


def run_topics(arguments):
    from benchmarks.quality import using_model
    from benchmarks.ranker.cache import load_cases
    from benchmarks.ranker.fitting import encode_model, fit_judge
    from benchmarks.ranker.sets import load_all
    from gpucvi.selection.model import load_model

    if not (file := arguments.cache / "model without topics.json").exists():
        cases = load_cases(load_all(arguments.data), arguments.cache)
        judge = fit_judge([case for case in cases if case.family not in SOURCES])
        file.write_text(encode_model(load_model()._replace(rows=judge)))
    table = pd.read_parquet(arguments.data / "corpus" / "topics.parquet")
    X = np.stack(table["embedding"]).astype(np.float32)
    with using_model(file):
        beside_evoc(
            "topics", X / np.linalg.norm(X, axis=1, keepdims=True), table["class"].factorize()[0]
        )


def run_planted(_):
    beside_evoc("500,000 x 384", *planted(500_000))


def run_memory(_):
    """Run this part alone or first, since the peak belongs to the process."""
    gpucvi.select(planted(25_000)[0])
    X, truth = planted(1_000_000)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"1,000,000 x 384: {describe(*timed(gpucvi.select, X), truth)}", end="; ")
    print(
        f"{(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6:.2f} GB "
        "beyond the input"
    )


def run_narrow(_):
    X, truth = make_blobs(1_000_000, 2, centers=10, random_state=0)
    gpucvi.select(X[:30_000])
    best, seconds = timed(gpucvi.select, X)
    unit = timed(lambda rows: cKDTree(rows).query(rows, 12, workers=-1), X)[1]
    print(f"1,000,000 x 2: {describe(best, seconds, truth)}, which is {seconds / unit:.2f} T")


def run_growth(_):
    gpucvi.select(planted(25_000)[0])
    small, large = (timed(gpucvi.select, planted(n)[0])[1] for n in (50_000, 500_000))
    print(f"Ten times the rows: {small:.1f} s to {large:.1f} s, {large / small:.1f}x")


def run_workers(_):
    """Time the graph of all rows on one and on two Dask workers of one thread each."""
    from distributed import LocalCluster

    from gpucvi.data.rows import read_rows
    from gpucvi.geometry.all_neighbors import find_all_neighbors
    from gpucvi.parallel.runner import Runner

    def search(client, values):
        rows = read_rows(values)
        with gpucvi.limits(n_jobs=1), Runner(rows.backend, client) as runner:
            return find_all_neighbors(rows, 15, "approximate", runner.run).near

    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    options = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": None}
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "X.npy"), X := planted(300_000)[0])
        inputs, runs = {"in memory": X, "mapped": np.load(file, mmap_mode="r")}, {}
        for count in 1, 2:
            cluster = LocalCluster(n_workers=count, host="127.0.0.1", env=threads, **options)
            with cluster, cluster.get_client() as client:
                search(client, X[:40_000])
                runs[count] = [timed(partial(search, client), each) for each in inputs.values()]
    for name, (first, one), (second, two) in zip(inputs, runs[1], runs[2], strict=True):
        print(f"{name}: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x", end="; ")
        print("equal" if np.array_equal(first, second) else "NOT EQUAL")


def hard_inputs(random):
    for k, n in (2000, 300_000), (10_000, 1_000_000):
        truth, side = random.integers(k, size=n), int(np.ceil(k**0.5))
        yield (
            f"{k:,} blobs on a grid",
            20.0 * np.c_[truth // side, truth % side] + random.normal(size=(n, 2)),
            truth,
        )
    shares = 1 / np.arange(1, 201)
    truth = random.choice(200, 300_000, p=shares / shares.sum())
    yield (
        "200 blobs of sizes 1/rank",
        random.uniform(-50, 50, (200, 10))[truth] + random.normal(size=(300_000, 10)),
        truth,
    )
    truth, angles = random.integers(2, size=300_000), random.uniform(0, 2 * np.pi, 300_000)
    radii = 1 + 0.01 * truth + random.uniform(-0.001, 0.001, 300_000)
    yield "two thin rings", radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], truth
    yield "1,000 topics", *planted(200_000)
    X, truth = make_blobs(200_000, 5, centers=4, random_state=1)
    X[:200], truth[:200] = random.uniform(-80, 80, (200, 5)), -1
    yield "far outliers", X, truth


def run_hard(_):
    for title, X, truth in hard_inputs(np.random.default_rng(0)):
        best, seconds = timed(gpucvi.select, X)
        flagged = (
            f", and {best.noise[truth < 0].mean():.0%} of the outliers" if truth.min() < 0 else ""
        )
        print(
            f"{title}: {describe(best, seconds, truth)}; "
            f"noise: {best.noise[truth >= 0].mean():.1%}{flagged}"
        )


def main():
    parts = {name[4:]: run for name, run in globals().items() if name.startswith("run_")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=["memory", *(name for name in parts if name != "memory")]
    )
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
