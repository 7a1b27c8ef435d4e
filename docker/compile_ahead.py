"""Run the usual jobs on small data, so that their kernels are compiled and kept in the package."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np

from gpucvi.cli import main


def run(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as log, contextlib.redirect_stderr(log):
        status = main([*map(str, arguments), "--backend=cpu"])
    if status:
        raise SystemExit(f"gpucvi {arguments[0]} failed:\n{log.getvalue()}")


with tempfile.TemporaryDirectory() as scratch:
    random = np.random.default_rng(0)
    run("doctor")
    run("select", "--example=moons", "--out", Path(scratch, "moons"))
    run("select", "--example=embedding", "--metric=cosine")
    run("ensemble", "--example=moons")
    # Categories and gaps, in the rows that are clustered and in new ones.
    lines = [f"{'ab'[n % 2]},{n % 2 * 9 + random.normal() if n % 7 else ''}" for n in range(200)]
    (mixed := Path(scratch, "mixed.csv")).write_text("\n".join(["plan,spend", *lines]))
    run("select", mixed, "--out", Path(scratch, "mixed"))
    run("predict", Path(scratch, "mixed"), mixed)
    # Both precisions, few and many columns, and enough rows to be sampled.
    for dtype in np.float32, np.float64:
        for n_rows, n_columns in (30_000, 3), (1500, 64):
            data, labels = Path(scratch, "data.npy"), Path(scratch, "labels.npy")
            groups = random.integers(4, size=n_rows)
            X = 8 * random.normal(size=(4, n_columns))[groups]
            np.save(data, (X + random.normal(size=X.shape)).astype(dtype))
            np.save(labels, groups)
            run("select", data)
            run("score", data, "--labels", labels)
            if dtype is np.float64:  # a table's rows can be written, and a mapped file's cannot
                np.savetxt(table := Path(scratch, "data.csv"), np.load(data), delimiter=",")
                run("select", table)
                run("score", table, "--labels", labels)
