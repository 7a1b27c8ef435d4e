"""The map of `Selection.layout` beside UMAP's, in one run: pip install umap-learn

python -m benchmarks.layout                 # scikit-learn's digits
python -m benchmarks.layout a.npz b.npz     # files with the arrays X and y, the classes

Quality is the share of a row's ten nearest on the map that have its class. Both libraries go from
the rows to the map, so both search for neighbours, although `select` has already done that. Times
are warm, and count the CPU's seconds in all threads.

The exit status is 1 if gpucvi is slower than UMAP, or its quality is over 0.02 lower.
"""

import argparse
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.datasets import load_digits

from benchmarks.speed.machine import describe
from gpucvi.explain.layout import lay_out

LEAST_SPEEDUP, MOST_LOSS = 1, 0.02


def quality(positions, classes):
    nearest = KDTree(positions).query(positions, 11)[1][:, 1:]
    return (classes[nearest] == classes[:, None]).mean()


def ours(X, seed):
    return lay_out(X, seed=seed)


def peer(X, seed):
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):  # that a seed means one thread
        return UMAP(random_state=seed).fit_transform(X)


def measure(name, method, X, classes, repeats):
    """Print and return the median quality and seconds."""
    method(X if len(X) > 4000 else X[:300], 0)  # UMAP compiles another search for many rows
    qualities, seconds = [], []
    for seed in range(repeats):
        start = time.process_time()
        positions = method(X, seed)
        seconds.append(time.process_time() - start)
        qualities.append(quality(positions, classes))
    low, median, high = np.percentile(seconds, [0, 50, 100])
    print(
        f"  {name:7} quality {np.median(qualities):.3f}, {median:.3g} s ({low:.3g} to {high:.3g})"
    )
    return np.median(qualities), median


def read_sets(files):
    if not files:
        yield "digits", *load_digits(return_X_y=True)
    for file in files:
        with np.load(file) as arrays:
            yield file.stem, arrays["X"], arrays["y"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options, passed = parser.parse_args(), True
    machine = describe(None, False)
    for title in "Hardware", "Versions", "Threads":
        print(f"{title}: {machine[title]}")
    print(f"Peer: umap-learn {version('umap-learn')}")
    for name, X, classes in read_sets(options.files):
        print(f"{name}, {len(X):,} x {X.shape[1]}")
        data = X.astype(np.float32), classes, options.repeats
        own_quality, own_seconds = measure("gpucvi", ours, *data)
        their_quality, their_seconds = measure("UMAP", peer, *data)
        speedup = their_seconds / own_seconds
        print(f"  {speedup:.1f} times as fast")
        passed &= speedup >= LEAST_SPEEDUP and own_quality >= their_quality - MOST_LOSS
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
