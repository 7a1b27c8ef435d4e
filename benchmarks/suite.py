"""Reading the clustering benchmark suite of Gagolewski (2022), and its scoring protocol."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

LARGEST, SAMPLE = 10_000, 3_000


class Problem(NamedTuple):
    battery: str
    name: str
    X: np.ndarray
    references: list  # label arrays in which -1 is noise

    def ari(self, labels):
        """The highest ARI over the references, without the rows that each calls noise."""
        return max(adjusted_rand_score(r[r >= 0], labels[r >= 0]) for r in self.references)


def load_suite(folder):
    """Yield the sets of at most 10,000 rows, cut to a fixed sample of 3,000."""
    for path in sorted(Path(folder).glob("*/*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        X = np.loadtxt(path, ndmin=2)
        if len(X) <= LARGEST:
            rows = np.sort(np.random.RandomState(0).permutation(len(X))[:SAMPLE])
            files = sorted(path.parent.glob(f"{name}.labels*.gz"))
            references = [np.loadtxt(file, int)[rows] - 1 for file in files]
            yield Problem(path.parent.name, name, X[rows], references)
