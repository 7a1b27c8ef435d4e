"""Leiden beside igraph and Scanpy, in one run: pip install igraph scanpy

python -m benchmarks.leiden                     # both comparisons, on 100,000 x 50
python -m benchmarks.leiden graph --rows 1000   # modularity and time on the same graph
python -m benchmarks.leiden rows                # from rows to labels

The exit status is 1 if the modularity is over 1% below igraph's, or if the way from rows to labels
is not twice as fast as Scanpy's.
"""

import argparse
import random
import sys
import time
from functools import partial
from importlib.metadata import version

import numpy as np
from scipy.sparse import csr_array, triu

import gpucvi
from benchmarks.approximate import SETS
from benchmarks.speed.machine import describe
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry.neighbor_graph import neighbor_graph

NEIGHBORS, ITERATIONS = 15, 2
RESOLUTIONS = 0.02, 0.3, 1, 5, 30
LEAST_MODULARITY, LEAST_SPEEDUP = 0.99, 2
WARM_UP_ROWS = 10_000  # enough for Scanpy to compile its approximate search


def timed(run, repeats):
    """Return `run(seed)` for each seed, the median seconds, and those with their range as text."""
    results, seconds = [], []
    for seed in range(repeats):
        start = time.perf_counter()
        results.append(run(seed))
        seconds.append(time.perf_counter() - start)
    low, median, high = np.percentile(seconds, [0, 50, 100])
    return results, median, f"{median:.3g} s ({low:.3g} to {high:.3g})"


def model(resolution, seed, **options):
    return gpucvi.Leiden(
        resolution, n_neighbors=NEIGHBORS, n_iterations=ITERATIONS, random_state=seed, **options
    )


def on_one_graph(X, _, options):
    """Give both libraries gpucvi's graph, and let igraph score both answers."""
    import igraph

    data = read_dataset(X, backend="cpu")
    graph, nodes = neighbor_graph(data, NEIGHBORS)
    # In shares of 1, for which igraph's default randomness in refinement is meant.
    edges = triu(csr_array((graph.weights / graph.weights.max(), graph.ends, graph.starts)))
    peer = igraph.Graph(len(X), np.argsort(nodes)[np.c_[edges.row, edges.col]].tolist())
    peer.es["weight"] = edges.data.tolist()

    def ours(resolution, seed):
        return model(resolution, seed).partition(data).labels

    def theirs(resolution, seed):
        random.seed(seed)  # igraph draws from Python's generator
        return peer.community_leiden(
            "modularity", "weight", resolution=resolution, n_iterations=ITERATIONS
        ).membership

    def quality(resolution, answers):
        lists = (np.asarray(labels).tolist() for labels in answers)
        return np.mean([peer.modularity(labels, "weight", resolution) for labels in lists])

    ours(1, 0)
    passed = True
    for resolution in RESOLUTIONS:
        found, seconds, text = timed(partial(ours, resolution), options.repeats)
        expected, peer_seconds, peer_text = timed(partial(theirs, resolution), options.repeats)
        own, other = quality(resolution, found), quality(resolution, expected)
        passed &= own >= other - (1 - LEAST_MODULARITY) * abs(other)
        print(
            f"  resolution {resolution}: modularity {own:.4f}, igraph {other:.4f}, "
            f"{(own - other) / abs(other):+.2%}; {text}, igraph {peer_text}, "
            f"{peer_seconds / seconds:.1f}x",
            flush=True,
        )
    return passed


def from_rows(X, truth, options):
    """Time each library's own neighbours and Leiden. Scanpy's neighbours are approximate."""
    import scanpy

    def ours(rows, seed):
        return model(1, seed, neighbors=options.neighbors, backend="cpu").fit_predict(rows)

    def theirs(rows, seed):
        cells = scanpy.AnnData(rows)
        scanpy.pp.neighbors(cells, n_neighbors=NEIGHBORS, use_rep="X", random_state=seed)
        scanpy.tl.leiden(cells, flavor="igraph", n_iterations=ITERATIONS, random_state=seed)
        return cells.obs["leiden"].cat.codes.to_numpy()

    scanpy.settings.n_jobs = -1  # all cores, as gpucvi has
    answers, times = [], []
    for name, run in {f"gpucvi, {options.neighbors} neighbours": ours, "Scanpy": theirs}.items():
        first = timed(partial(run, X[:WARM_UP_ROWS]), 1)[1]
        (labels, *_), seconds, text = timed(partial(run, X), options.repeats)
        answers.append(labels)
        times.append(seconds)
        print(
            f"  {name}: {text}, after {first:.1f} s of warm-up; {labels.max() + 1} clusters, "
            f"ARI {gpucvi.adjusted_rand_score(truth, labels):.3f} with the truth",
            flush=True,
        )
    speedup = times[1] / times[0]
    print(f"  {speedup:.1f}x Scanpy; ARI {gpucvi.adjusted_rand_score(*answers):.3f} between them")
    return speedup >= LEAST_SPEEDUP


COMPARISONS = {"graph": on_one_graph, "rows": from_rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", choices=COMPARISONS)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["embeddings"])
    parser.add_argument("--neighbors", choices=["exact", "approximate"], default="exact")
    parser.add_argument("--repeats", type=int, default=3, help="each has its own seed")
    options = parser.parse_args()
    chosen = [options.only] if options.only else list(COMPARISONS)
    machine = describe(None, False)
    for title in "Hardware", "Versions", "Threads":
        print(f"{title}: {machine[title]}")
    peers = ["igraph", "scanpy"] if "rows" in chosen else ["igraph"]
    print("Peers: " + ", ".join(f"{name} {version(name)}" for name in peers))
    passed = True
    for name in options.sets:
        X, truth = SETS[name](options.rows, options.columns)
        for comparison in chosen:
            print(f"{name}, {options.rows:,} x {options.columns}: {comparison}")
            passed &= COMPARISONS[comparison](X, truth, options)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
