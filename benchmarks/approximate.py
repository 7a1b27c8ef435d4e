"""What `neighbors="approximate"` changes, and what it saves.

python -m benchmarks.approximate                      # accuracy at 50,000 x 128
python -m benchmarks.approximate --growth 50000 200000
python -m benchmarks.approximate --growth 1000000     # time and recall, with no exact run
python -m benchmarks.approximate --graph 50000 200000 --columns 384 --sets topics embeddings
"""

import argparse
import time
import tracemalloc
from typing import Any

import numpy as np

import gpucvi
from gpucvi.backend.types import Rule
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.data.rows import read_rows
from gpucvi.geometry.all_neighbors import find_all_neighbors
from gpucvi.indices.base import Batch
from gpucvi.indices.internal.dce_ivi import log_dce_ivi
from gpucvi.indices.internal.densities import shared_densities
from gpucvi.indices.internal.disco import DISCO

K, QUERIES, GROUPS, INTRINSIC = 12, 2000, 20, 16
GRAPH_K = 15


def embeddings(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw groups of unequal size that overlap, each in its own subspace, with noise all round."""
    random = np.random.default_rng(0)
    labels = random.choice(GROUPS, n, p=random.dirichlet(np.full(GROUPS, 5.0)))
    X = 0.15 * random.standard_normal((n, d), np.float32)
    common = np.linalg.qr(random.normal(size=(d, INTRINSIC)))[0].T
    for group in range(GROUPS):
        rows = np.flatnonzero(labels == group)
        axes = common + 0.4 * random.normal(size=common.shape) / np.sqrt(d)
        centre = 1.3 * random.normal(size=INTRINSIC) @ common
        X[rows] += centre + random.normal(size=(len(rows), INTRINSIC)) @ axes
    return X, labels


def gaussian(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows without structure, the worst case, and cut them into quadrants."""
    X = np.random.default_rng(0).standard_normal((n, d), np.float32)
    return X, 2 * (X[:, 0] > 0) + (X[:, 1] > 0)


def topics(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw 1,000 round groups, whose spread equals that of their centres."""
    random = np.random.default_rng(0)
    labels, X = random.integers(1000, size=n), random.standard_normal((n, d), np.float32)
    X += random.standard_normal((1000, d), np.float32)[labels]
    return X, labels


SETS = {"embeddings": embeddings, "gaussian": gaussian, "topics": topics}


def recall(data: Dataset) -> tuple[float, float]:
    """Return the share of true neighbours found, and how much farther the found ones are."""
    exact, host = Dataset(data.backend, data.X), data.backend.arrays.to_host
    rows = np.random.default_rng(1).choice(data.n_rows, min(QUERIES, data.n_rows), replace=False)
    queries = data.xp.sort(exact.positions[data.xp.asarray(rows)])
    true = host(exact.index.search(K, Rule(), queries).costs)
    found = host(data.neighbors(K).costs[:, data.positions[exact.rows[queries]]])
    return float((found <= true[-1]).mean()), float(np.sqrt(found / true).mean() - 1)


def measure(data: Dataset, labels: np.ndarray) -> dict[str, Any]:
    """Compute everything that is compared, sharing searches as `evaluate` does."""
    partition, host = read_labels(data.backend, labels, data.n_rows), data.backend.arrays.to_host
    clusters = gpucvi.HDBSCAN(25, min_samples=5).partition(data)
    densities = shared_densities(data, K)
    bou, chain_sum = densities.measure(partition)
    return {
        "boundary": host(densities.boundary_rows()),
        "hdbscan": host(clusters.labels),
        "bou": bou,
        "chain sum": chain_sum,
        "log of DCE-IVI's index": log_dce_ivi(data, partition),
        "DISCO": DISCO.compute(Batch(data, [partition]))[0],
        "HDBSCAN's clusters": clusters.n_clusters,
        "HDBSCAN's share of noise": float((clusters.labels < 0).mean()),
    }


def timed(X: np.ndarray, labels: np.ndarray, neighbors: str, backend: str) -> tuple[Dataset, dict]:
    """Measure, and print the times."""
    measure(read_dataset(X[:10_500], backend=backend, neighbors=neighbors), labels[:10_500])
    wall, cpu = time.perf_counter(), time.process_time()
    data = read_dataset(X, backend=backend, neighbors=neighbors)
    found = measure(data, labels)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"  {neighbors}: {wall:.1f} s, {cpu:.1f} s of CPU time", flush=True)
    return data, found


def report(name: str, n: int, d: int, backend: str, compare: bool) -> None:
    """Print one data set's figures."""
    print(f"{name}, {n:,} x {d}")
    X, labels = SETS[name](n, d)
    data, found = timed(X, labels, "approximate", backend)
    print("  recall of {} neighbours {:.3f}, farther by {:.2%}".format(K, *recall(data)))
    if not compare:
        return
    _, true = timed(X, labels, "exact", backend)
    same = (found.pop("boundary") == true.pop("boundary")).mean()
    agreement = gpucvi.adjusted_rand_score(true.pop("hdbscan"), found.pop("hdbscan"))
    print(f"  boundary marks equal {same:.1%}\n  HDBSCAN's labels, ARI {agreement:.3f}")
    for key, value in true.items():
        print(f"  {key}: exact {value:.6g}, approximate {found[key]:.6g}", flush=True)


def report_graph(name: str, n: int, d: int, backend: str) -> None:
    """Print the time, memory and recall of the approximate graph that `select` uses."""
    X = SETS[name](n, d)[0]

    def search(X: np.ndarray) -> Any:
        return find_all_neighbors(read_rows(X, "cosine", backend), GRAPH_K, "approximate").recall

    search(X[:10_500])
    tracemalloc.start()
    wall, cpu = time.perf_counter(), time.process_time()
    found = search(X)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{name}, {n:,} x {d}: {wall:.1f} s, {cpu:.1f} s of CPU time, {peak:,.0f} MB of host "
        f"memory, recall {found:.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, default=128)
    parser.add_argument("--growth", type=int, nargs="+", help="rows to time, approximate only")
    parser.add_argument("--graph", type=int, nargs="+", help="rows to time select's graph on")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["embeddings", "gaussian"])
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    for name in options.sets:
        for n in options.graph or options.growth or [options.rows]:
            if options.graph:
                report_graph(name, n, options.columns, options.backend)
            else:
                report(name, n, options.columns, options.backend, not options.growth)


if __name__ == "__main__":
    main()
