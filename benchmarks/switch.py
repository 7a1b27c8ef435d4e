"""Find the sizes from which a GPU beats the CPU on host data, which "auto" goes by.

    python -m benchmarks.switch [PATTERN]

Each cell is the CPU's time over the GPU's, transfers included, for the best of a few warm calls.
A row ends once a call has taken `--longest` seconds.
"""

import argparse
import os
import tempfile
import time

import gpucvi
from benchmarks.speed import case as work
from benchmarks.speed import rivals
from benchmarks.speed.case import external, fit, score
from benchmarks.speed.inputs import Data
from benchmarks.speed.runner import compare
from gpucvi.backend import cuda_problem
from gpucvi.backend.work import Work

ROWS = 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000
_MOST_VALUES = 40_000_000
_HDBSCAN = fit("HDBSCAN", min_cluster_size=50, min_samples=10)
_WIDTHS = Data(0, 2), Data(0, 8), Data(0, 128, dtype="float32")

WORK = [
    ("12 neighbours", work.neighbors, _WIDTHS),
    ("HDBSCAN", _HDBSCAN, _WIDTHS),
    ("select", work.select, _WIDTHS[::2]),
    ("KMeans", rivals.lloyd, (Data(0, 2, "uniform"), Data(0, 128, "curves", 100, "float32"))),
    ("silhouette_score", score("silhouette_score"), _WIDTHS[::2]),
    ("dbcv_score", score("dbcv_score"), _WIDTHS[1:2]),
    ("calinski_harabasz_score", score("calinski_harabasz_score"), _WIDTHS[::2]),
    ("adjusted_rand_score", external("adjusted_rand_score"), [Data(0, 0)]),
    ("consensus, eac", work.consensus("eac"), [Data(0, 2, members=10)]),
]


def best_time(call, inputs, backend):
    """Return the answer, and the least time of up to five calls."""
    os.environ["GPUCVI_BACKEND"], times = backend, []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 0.05):
        start = time.perf_counter()
        answer = call(gpucvi, inputs)
        answer = answer.get() if hasattr(answer, "get") else answer
        times.append(time.perf_counter() - start)
    return answer, min(times)


def measure(call, data, folder, fewest, longest):
    """Yield a cell for each number of rows."""
    for rows in ROWS:
        sized = data._replace(rows=rows)
        if rows < fewest:
            yield "", "", 0
            continue
        if rows * data.columns > _MOST_VALUES:
            return
        sized.write(folder)
        inputs = sized.load(folder)
        (ours, cpu), (theirs, gpu) = (best_time(call, inputs, name) for name in ("cpu", "auto"))
        cell = f"{cpu / gpu:.2g}" if cpu < 100 * gpu else f"{cpu / gpu:.0f}"
        yield cell, compare(ours, theirs), cpu
        if max(cpu, gpu) > longest:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--fewest", type=int, default=0, metavar="ROWS")
    parser.add_argument("--longest", type=float, default=0.3, metavar="SECONDS")
    options = parser.parse_args()
    if problem := cuda_problem():
        parser.error(problem)
    Work.gains = lambda _, data: data is not None  # "auto" takes the GPU at any size
    print("| Work | Columns |", *(f"{rows:,} |" for rows in ROWS), "Last CPU time | Answers |")
    print("|---" * (4 + len(ROWS)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, call, inputs in WORK:
            for data in inputs if options.pattern in name else ():
                cells, answers, times = zip(
                    *measure(call, data, folder, options.fewest, options.longest), strict=True
                )
                cells = [*cells, *[""] * (len(ROWS) - len(cells)), f"{times[-1] * 1e3:,.0f} ms"]
                print(
                    f"| {name} | {data.columns or ''} |",
                    *(f"{cell} |" for cell in cells),
                    f"{answers[-1]} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
