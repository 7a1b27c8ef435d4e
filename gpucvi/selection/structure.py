"""Whether data has clusters at all, and how sure an answer is."""

import numpy as np

from gpucvi.candidates.agreement import measure_cuts
from gpucvi.candidates.pool import graph_neighbors
from gpucvi.cluster.kmeans import KMeans
from gpucvi.geometry.dataset import Dataset
from gpucvi.selection.views import principal_spreads

_EVEN_ODDS = 4.5  # the merit at which answers reached an ARI of about a half
_COUNTS = 2, 3, 4, 6, 9, 14, 20
_TIGHTER = 0.78  # chance seldom makes k-means leak less than this share of what references do
_TEST_ROWS = 3000


def confidence(merit: float) -> float:
    """Turn a merit into the ARI that answers of that merit tend to reach."""
    return merit**2 / (merit**2 + _EVEN_ODDS**2)


def chance_merit(n_rows: int) -> float:
    """Return the merit that uniform and Gaussian data seldom exceed."""
    return 4 + 450 / max(n_rows, 200)


def has_valleys(data: Dataset, random: np.random.Generator) -> bool:
    """Tell whether k-means cuts fewer edges here than in like uniform and Gaussian data."""
    if data.n_rows > _TEST_ROWS:
        data = data.subset(data.xp.asarray(np.sort(random.choice(data.n_rows, _TEST_ROWS, False))))
    counts = [k for k in _COUNTS if k <= max(data.n_rows / 15, 2)]

    def log_leaks(rows: Dataset) -> np.ndarray:
        partitions = [KMeans(k).partition(rows) for k in counts]
        leaks = measure_cuts(rows, partitions, graph_neighbors(rows))[:, 2]
        # A centre that is spent on a speck says nothing about valleys in the rest.
        smallest = np.array([int(rows.xp.bincount(each.labels).min()) for each in partitions])
        return np.log(np.where(10 * smallest * counts < rows.n_rows, 1.0, leaks + 0.003))

    def reference(noise: np.ndarray) -> np.ndarray:
        return log_leaks(Dataset(data.backend, data.backend.arrays.asarray(noise * spreads)))

    spreads, repeats = principal_spreads(data), min(max(_TEST_ROWS // data.n_rows, 2), 8)
    shape = repeats, data.n_rows, len(spreads)
    expected = [
        np.mean(data.backend.arrays.run_tasks(reference, draws), axis=0)
        for draws in (random.normal(size=shape), random.uniform(size=shape))
    ]
    return bool((log_leaks(data) - np.minimum(*expected) < np.log(_TIGHTER)).any())
