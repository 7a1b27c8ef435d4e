"""How much longer each feature takes on ten times the rows.

    python -m benchmarks.growth               # every feature on every kind of input
    python -m benchmarks.growth dbcv copies   # those with all these words in their line

Sorting alone takes 12 times as long, and the larger input leaves the cache, so up to 15 counts as
linear. Indices that are defined on all pairs are timed only on copies, where few pairs differ.
"""

import argparse
import time

import numpy as np

from benchmarks.speed.inputs import SHAPES
from benchmarks.speed.workers import Worker

LINEAR = 15
_CLUSTERS = 6
_ON_ALL_PAIRS = "silhouette", "dunn", "generalized_dunn", "c_index", "cvnn", "dbcv"
_CLUSTERERS = {
    "KMeans": {"n_clusters": _CLUSTERS},
    "GaussianMixture": {"n_clusters": _CLUSTERS},
    "Ward": {"n_clusters": _CLUSTERS},
    "DensityPeaks": {"n_clusters": _CLUSTERS},
    "GraphLinkage": {"n_clusters": _CLUSTERS},
    "TreeCut": {"n_clusters": _CLUSTERS},
    "DBSCAN": {"eps": 0.3},
    "HDBSCAN": {"min_cluster_size": 200},
    "OPTICS": {},
    "Leiden": {},
    "DCEIVI": {},
    "AutoCluster": {},
}
INPUTS = {
    "copies of 60 rows": ("blobs", 3, 60),
    "blobs": ("blobs", 2, None),
    "heavy tails": ("heavy-tailed", 3, None),
    "counts": ("counts", 4, None),
}


def make(kind, rows):
    shape, columns, distinct = INPUTS[kind]
    random = np.random.default_rng(0)
    labels = np.arange(distinct or rows) % _CLUSTERS
    X = SHAPES[shape](random, labels, columns).astype(np.float64)
    chosen = random.integers(distinct, size=rows) if distinct else slice(None)
    return X[chosen], labels[chosen]


def run(feature, X, labels):
    import gpucvi

    if feature in _CLUSTERERS:
        return getattr(gpucvi, feature)(**_CLUSTERERS[feature]).fit_predict(X)
    return gpucvi.evaluate(X, [labels, labels // 2, labels // 3], indices=[feature])


def _time(stage, feature, kind, rows):
    """Return the least of a few timings. A call that compiles is always followed by another."""
    inputs, times = make(kind, rows), []
    run(feature, *make(kind, 1_000))
    while len(times) < 2 or (sum(times) < 0.2 and len(times) < 9):
        stage("call")
        start = time.perf_counter()
        run(feature, *inputs)
        times.append(time.perf_counter() - start)
    return {"seconds": min(times)}


def main():
    from gpucvi.indices.registry import INTERNAL

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", type=int, default=20_000, help="of the smaller input")
    parser.add_argument("--limit", type=float, default=60, help="seconds after which a call ends")
    options = parser.parse_args()
    sizes, worker = (options.rows, 10 * options.rows), Worker()
    print("| Feature | Input | {:,} rows | {:,} rows | Growth |".format(*sizes))
    print("|---|---|---|---|---|")
    for feature in *INTERNAL, *_CLUSTERERS:
        for kind, (*_, distinct) in INPUTS.items():
            wanted = all(word.lower() in f"{feature} {kind}".lower() for word in options.words)
            if not wanted or (feature in _ON_ALL_PAIRS and not distinct):
                continue
            found = []
            for rows in sizes:
                worker = worker if worker.alive else Worker()
                found.append(worker.run(options.limit, _time, feature, kind, rows))
            print(f"| {feature} | {kind} | {_cells(*found)} |", flush=True)
    worker.close()


def _cells(small, large):
    if error := small.get("error") or large.get("error"):
        return f"**failed**: {error}"
    growth, more = large["seconds"] / small["seconds"], "over " * ("stopped" in large)
    mark = "**" * bool(more or growth > LINEAR)
    times = (f"{1e3 * each['seconds']:,.1f} ms" for each in (small, large))
    return f"{' | '.join(times)} | {mark}{more}{growth:.1f}x{mark}"


if __name__ == "__main__":
    main()
