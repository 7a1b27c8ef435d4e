"""Profile every CUDA kernel against the card's limits, and print a table.

    python -m benchmarks.kernels    # needs Nsight Compute's `ncu`, and leave to read its counters

Each piece of work runs twice: once to find the longest launch of its kernels, and once to profile
those launches. The card's clocks are left as they are.
"""

import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gpucvi
from benchmarks.speed import case as work
from benchmarks.speed import rivals
from benchmarks.speed.case import external, fit, score
from benchmarks.speed.inputs import Data
from benchmarks.speed.timing import upload
from gpucvi.backend import get_backend
from gpucvi.cluster.shrunk_graph import shrink
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry.list_forest import graph_tree

_PEAK = "avg.pct_of_peak_sustained_elapsed"
METRICS = {
    "Time, µs": "gpu__time_duration.sum",
    "Arithmetic, %": f"sm__throughput.{_PEAK}",
    "Bandwidth, %": f"dram__throughput.{_PEAK}",
    "Caches, %": f"gpu__compute_memory_throughput.{_PEAK}",
    "Threads of 32": "smsp__thread_inst_executed_per_inst_executed.ratio",
}


def _rank_candidates(_, d):
    """Measure 24 points for each row, as the search through FAISS does."""
    backend = get_backend("auto", d.X)
    positions = np.random.default_rng(0).integers(len(d.X), size=(len(d.X), 24))
    return backend.tiles.measure(d.X.astype(np.float64), d.X, backend.arrays.asarray(positions))


def _precomputed_silhouette(gpucvi, d):
    return gpucvi.silhouette_score(abs(d.X - d.X.T), d.y, metric="precomputed")


def _kmeans(gpucvi, d):
    return gpucvi.KMeans(d.k, max_iter=2, engine="native").fit_predict(d.X)


def _pass_over_lists(_, d):
    """Shrink the graph of 15 neighbours, refine its micro-clusters, and span it."""
    data = read_dataset(d.X)
    positions, costs = data.neighbors(15)
    near, costs = data.by_row(data.rows[positions.T]), data.by_row(costs.T)
    shrunk = shrink(data.backend, near, costs)
    tails = graph_tree(data.backend, near, costs).tails
    return data.xp.concatenate([shrunk.refine(shrunk.groups), tails])


F32 = "float32"
WIDE = Data(100_000, 128, "uniform", dtype=F32)
SILHOUETTE = score("silhouette_score")

# fmt: off
WORK = [
    ("12 neighbours", Data(4_000_000), work.neighbors,
     "choose_columns make_keys fill_ranges search"),
    ("spanning tree", Data(4_000_000, 3), work.spanning_tree,
     "search scan mark_open narrow_exits climb move_at"),
    ("neighbour graph", Data(4_000_000), _pass_over_lists,
     "weigh_shared higher_neighbors heaviest_labels cheapest_edges"),
    ("boundary_points", Data(4_000_000), lambda g, d: g.boundary_points(d.X), "count"),
    ("DBSCAN", Data(4_000_000), fit("DBSCAN", eps=0.05, min_samples=100, engine="native"),
     "sum_within find_first_rows"),
    ("12 neighbours", WIDE, work.neighbors, "pack_halves gaps update_top_k"),
    ("12 neighbours", WIDE._replace(columns=127), work.neighbors, "pack update_top_k"),
    ("DBSCAN", WIDE, fit("DBSCAN", eps=38, min_samples=100, engine="native"), "tally"),
    ("ranking candidates", WIDE, _rank_candidates, "measure"),
    ("KMeans", Data(4_000_000), _kmeans, "cap_costs assign add_rows add_parts"),
    ("KMeans", Data(500_000, 50, clusters=100, dtype=F32), rivals.lloyd, "assign"),
    ("KMeans", Data(500_000, 128, clusters=100, dtype=F32), _kmeans, "cap_costs assign add_rows"),
    ("davies_bouldin_score", Data(2_000_000, 16), score("davies_bouldin_score"), "own_distances"),
    ("silhouette_score", Data(100_000, 16, dtype=F32), SILHOUETTE, "fold join_parts"),
    ("silhouette_score", Data(30_000, 128), SILHOUETTE, "fold"),
    ("silhouette_score", Data(50_000, 512, dtype=F32), SILHOUETTE, "split_digits join_digits"),
    ("silhouette_score of a matrix", Data(10_000, 1), _precomputed_silhouette, "fold_tile"),
    ("c_index_score", Data(20_000, 8), score("c_index_score"), "distances fill_bins"),
    ("dbcv_score", Data(200_000, 8), score("dbcv_score"), "inverse_sums"),
    ("adjusted_rand_score", Data(10_000_000, 0), external("adjusted_rand_score"), "count_cells"),
    ("pairwise_scores", Data(200_000, 8, "uniform", members=50),
     lambda g, d: g.pairwise_scores(list(d.members)), "sum_squares"),
]
# fmt: on


@contextmanager
def watching(watch):
    """Run each launch as `watch(name, number, launch)`, numbering each kernel's launches."""
    from gpucvi.backend.cuda.launch import Kernel

    launch, counts = Kernel.launch, defaultdict(int)

    def watched(kernel, *arguments, **options):
        counts[kernel.name] += 1
        watch(kernel.name, counts[kernel.name], lambda: launch(kernel, *arguments, **options))

    Kernel.launch = watched
    try:
        yield
    finally:
        Kernel.launch = launch


def load(data, folder):
    """Return an input, with its arrays on the device."""
    data.write(folder)
    return upload(data.load(folder))[0]


def _launch_under_profiler(title, call, inputs, names):
    """Let the profiler see the longest launch of each named kernel, and print its row's start."""
    from cupy import get_default_memory_pool
    from cupy.cuda import Event, get_elapsed_time, profiler

    timed = defaultdict(list)

    def time(name, _, launch):
        start, end = Event(), Event()
        start.record(), launch(), end.record(), end.synchronize()
        timed[name].append(get_elapsed_time(start, end))

    def profile(name, number, launch):
        if name not in names or number != np.argmax(timed[name]) + 1:
            return launch()
        get_default_memory_pool().free_all_blocks()  # or the profiler would save them too
        profiler.start(), launch(), profiler.stop()
        print(f"| `{name}` | {title}", flush=True)

    call(gpucvi, inputs)  # compiles
    for watch in time, profile:
        with watching(watch):
            call(gpucvi, inputs)


def read_counters(lines):
    """Return the METRICS of each launch in ncu's raw page; NaN for one that the card lacks."""
    _units, *launches = list(csv.DictReader(line for line in lines if line.startswith('"'))) or [{}]
    return [
        [float(launch.get(metric, "nan").replace(",", "")) for metric in METRICS.values()]
        for launch in launches
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["--inside"]:
            for title, data, call, names in WORK:
                _launch_under_profiler(f"{title}, {data}", call, load(data, folder), names.split())
            return
        log = Path(folder, "counters.csv")
        ncu = ["ncu", "--profile-from-start", "off", "--clock-control", "none", "--csv"]
        ncu += ["--page", "raw", "--print-units", "base", "--log-file", log]
        ncu += ["--metrics", ",".join(METRICS.values())]
        inside = [sys.executable, "-m", "benchmarks.kernels", "--inside"]
        done = subprocess.run([*ncu, *inside], stdout=subprocess.PIPE, text=True)
        lines = log.read_text().splitlines()
    print("| Kernel | Work |", *(f"{title} |" for title in METRICS))
    print("|---" * (2 + len(METRICS)) + "|")
    for start, values in zip(done.stdout.splitlines(), read_counters(lines), strict=False):
        nanoseconds, *shares = values
        print(f"{start} | {nanoseconds / 1e3:,.0f} |", *(f"{share:.0f} |" for share in shares))
    if done.returncode:
        sys.exit("\n".join(line for line in lines if line.startswith("==ERROR==")) or 1)


if __name__ == "__main__":
    main()
