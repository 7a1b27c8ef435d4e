"""Preparing real data for `select`.

python -m benchmarks.preparation table     # CPU time, beside that of reading the table's CSV
python -m benchmarks.preparation sparse    # peak memory of select on sparse counts
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

import gpucvi
from gpucvi.data.preprocessing import fit_encoder


def make_table(n_rows: int) -> pa.Table:
    """Return an identifier, 12 numbers, 6 categories and a flag; six columns have 5% gaps."""
    random = np.random.default_rng(0)
    group = random.integers(5, size=n_rows)

    def gaps(wanted: bool) -> np.ndarray:
        return (random.random(n_rows) < 0.05) & wanted

    columns = {"customer_id": pa.array(np.arange(n_rows))}
    for j in range(12):
        values = random.normal(size=n_rows) + 3 * random.normal(size=5)[group]
        columns[f"amount_{j}"] = pa.array(values.round(4), mask=gaps(j < 4))
    for j, n_levels in enumerate([2, 3, 5, 8, 12, 50]):
        levels = pa.array([f"level {level}" for level in range(n_levels)])
        codes = (group + random.geometric(2 / (n_levels + 1), n_rows)) % n_levels
        columns[f"choice_{j}"] = levels.take(pa.array(codes, mask=gaps(j in (2, 3))))
    return pa.table(columns | {"member": random.random(n_rows) < 0.3})


def cpu_time(what: str, work: Callable[[], Any], repeats: int) -> Any:
    """Print the median and the range of the CPU time of all threads, and return the result."""
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    print(f"{what}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")
    return result


def time_table(n_rows: int, repeats: int) -> None:
    """Time reading the CSV, and preparing what was read, with pandas and with Arrow."""
    fit_encoder(make_table(1000))  # compiles
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    readers = {
        "pandas": pd.read_csv,
        "Arrow": lambda file: pyarrow.csv.read_csv(file, convert_options=options),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.csv"
        pyarrow.csv.write_csv(make_table(n_rows), file)
        for name, read in readers.items():
            table = cpu_time(f"{name}, reading", lambda read=read: read(file), repeats)
            cpu_time(f"{name}, preparing", lambda table=table: fit_encoder(table)[0], repeats)


def measure_sparse(n_rows: int, n_words: int = 50_000, length: int = 100) -> None:
    """Run `select` on word counts of ten topics, each with a tenth of its words from its own."""
    random = np.random.default_rng(0)
    topics = random.integers(10, size=n_rows)
    words = random.integers(n_words, size=(n_rows, length), dtype=np.int32)
    words[:, : length // 10] = 200 * topics[:, None] + words[:, : length // 10] % 200
    starts = np.arange(n_rows + 1) * length
    X = scipy.sparse.csr_array((np.ones(words.size), words.ravel(), starts), (n_rows, n_words))
    X.sum_duplicates()
    best = cpu_time("select", lambda: gpucvi.select(X), 1)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    agreement = gpucvi.adjusted_rand_score(topics, best.labels)
    print(f"{X.shape}, {X.nnz / n_rows / n_words:.2%} filled: {peak:.2f} GB, ARI {agreement:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["table", "sparse"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.kind == "table":
        time_table(arguments.rows or 1_000_000, arguments.repeats)
    else:
        measure_sparse(arguments.rows or 100_000)
