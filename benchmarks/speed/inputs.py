"""Seeded inputs. They are written to files, so that making them costs the timed process nothing."""

from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

SEED = 0
_FEWEST_ROWS = 300
_WARMING_ROWS = 600  # more than any case's min_samples


def _blobs(random, labels, columns, spreads=1.0):
    count = labels.max() + 1
    centres = random.uniform(0, 10 * count ** (1 / columns), (count, columns))
    return centres[labels] + spreads * random.normal(size=(len(labels), columns))


def _uneven(random, labels, columns):
    spreads = np.geomspace(0.002, 2, labels.max() + 1)
    return _blobs(random, labels, columns, spreads[labels, None])


def _curves(random, labels, columns):
    speeds, phases = random.uniform(1, 6, (2, labels.max() + 1, columns))
    along = np.sin(speeds[labels] * random.random((len(labels), 1)) + phases[labels])
    return 10 * along + 0.02 * random.normal(size=along.shape)


def _repeated(random, labels, columns):
    """Each row occurs about 50 times."""
    distinct = max(len(labels) // 50, labels.max() + 1)
    sources = np.argsort(labels, kind="stable")[:: len(labels) // distinct]
    rows = random.permutation(np.resize(sources, len(labels)))
    X, labels[:] = _blobs(random, labels, columns)[rows], labels[rows]
    return X


def _sorted(random, labels, columns):
    X = _blobs(random, labels, columns)
    order = np.argsort(X[:, 0])
    labels[:] = labels[order]
    return X[order]


def _uniform(random, labels, columns):
    """The labels are slices of the first column."""
    X = random.random((len(labels), columns))
    labels[np.argsort(X[:, 0])] = np.sort(labels)
    return 10 * X


def _tailed(random, labels, columns):
    """Each value's distance from its centre follows Student's t with two degrees of freedom."""
    spreads = np.sqrt(2 / random.chisquare(2, (len(labels), columns)))
    return _blobs(random, labels, columns, spreads)


def _counts(random, labels, columns):
    return random.poisson(random.gamma(1, 3, (labels.max() + 1, columns))[labels])


def _embedded(random, labels, columns):
    """Overlapping clusters along axes whose spreads fall off, as a model's embeddings do."""
    X = _blobs(random, labels, columns, 3.0) / np.arange(1, columns + 1) ** 0.7
    return X @ np.linalg.qr(random.normal(size=(columns, columns)))[0]


def _units(random, labels, columns):
    return _blobs(random, labels, columns) * 10 ** random.uniform(-2, 3, columns)


def _one_hot(random, labels, columns):
    """Half of the columns, or at most 30, spell out a category."""
    X, count = _blobs(random, labels, columns) / 5, min(columns // 2, 30)
    X[:, :count] = np.eye(count)[labels % count]
    return X


def _mostly_zero(random, labels, columns):
    return _blobs(random, labels, columns) * (random.random((len(labels), columns)) < 0.3)


def _walk(random, labels, columns):
    """A random walk, of which the labels are stretches."""
    labels.sort()
    return random.normal(size=(len(labels), columns)).cumsum(axis=0)


# Each takes shuffled labels, and may rearrange them to fit the rows that it returns.
SHAPES = {
    "blobs": _blobs,
    "uniform": _uniform,
    "curves": _curves,
    "uneven": _uneven,
    "repeated": _repeated,
    "sorted": _sorted,
    "binary": lambda random, labels, columns: random.random((len(labels), columns)) < 0.5,
    "heavy-tailed": _tailed,
    "counts": _counts,
    "embedded": _embedded,
    "mixed units": _units,
    "one-hot": _one_hot,
    "mostly zero": _mostly_zero,
    "walk": _walk,
}


class Data(NamedTuple):
    """An input. Loaded, it has `X`, the true labels `y`, their number `k`, and what it asks for.

    Without columns it has `z`, which is `y` with a fifth of the labels redrawn.
    """

    rows: int
    columns: int = 2
    shape: str = "blobs"
    clusters: int = 10
    dtype: str = "float64"
    members: int = 0  # this many k-means partitions, as `members`
    most: int = 50  # their k is spread evenly from 2 to this
    csv: bool = False  # the rows and members as a file, at `csv`
    matrix: bool = False  # `X` holds the rows' distances, as scikit-learn rounds them
    order: str = "C"  # "F" keeps each column together, as a DataFrame does
    reach: tuple = ()  # a metric and a count: `eps` is a radius that holds about so many rows

    def __str__(self):
        if not self.columns:
            return f"{self.rows:,} labels, k={self.clusters:,}"
        kind = f"{self.rows:,} x {self.columns} {self.dtype} {self.shape}, k={self.clusters:,}"
        kind += ", by columns" * (self.order == "F")
        return kind + f", {self.members} partitions" * bool(self.members)

    def scaled(self, scale):
        rows = max(round(self.rows * scale), min(self.rows, _FEWEST_ROWS))
        return self._replace(rows=rows, clusters=min(self.clusters, rows // 10))

    def small(self):
        """The input of the first call, which loads and compiles."""
        return self.scaled(min(max(0.02, _WARMING_ROWS / self.rows), 5_000 / self.rows, 1))

    def write(self, folder):
        """Write the input unless it is there."""
        path = self._path(folder)
        if path.exists():
            return
        random = np.random.default_rng(SEED)
        y = random.permutation(self.rows) % self.clusters
        arrays = {"y": y}
        if self.columns:
            arrays["X"] = SHAPES[self.shape](random, y, self.columns).astype(self.dtype, self.order)
        else:
            arrays["z"] = np.where(random.random(self.rows) < 0.2, random.permutation(y), y)
        if self.members:
            arrays["members"] = self._partition(arrays["X"])
        if self.reach:
            near = np.sort(_distances(arrays["X"][:100], arrays["X"], metric=self.reach[0]))
            # A little more, so that no tie at the radius is left to rounding.
            arrays["eps"] = 1.001 * np.median(near[:, self.reach[1]]) + 1e-4
        if self.matrix:
            arrays["X"] = _distances(arrays["X"])
        if self.csv:
            _write_csv(path.with_suffix(".csv"), arrays["X"], arrays.get("members", ()))
        np.savez(path, **arrays)

    def load(self, folder):
        path = self._path(folder)
        with np.load(path) as arrays:
            return SimpleNamespace(**arrays, k=self.clusters, csv=path.with_suffix(".csv"))

    def _path(self, folder):
        return Path(folder, "-".join(map(str, self)) + ".npz")

    def _partition(self, X):
        import gpucvi

        counts = np.linspace(2, self.most, self.members).round().astype(int).tolist()
        # Ten iterations give partitions of the usual kind, and keep the preparation short.
        models = (
            gpucvi.KMeans(k, max_iter=10, random_state=seed, backend="cpu")
            for seed, k in enumerate(counts, SEED)
        )
        return np.stack([model.fit_predict(X) for model in models])


def _distances(*rows, **options):
    from sklearn.metrics import pairwise_distances

    return pairwise_distances(*rows, **options)


def _write_csv(path, X, members):
    import pyarrow.csv

    columns = {f"x{number}": column.round(6) for number, column in enumerate(X.T)}
    columns |= {f"run{number}": labels for number, labels in enumerate(members)}
    pyarrow.csv.write_csv(pyarrow.table(columns), path)
