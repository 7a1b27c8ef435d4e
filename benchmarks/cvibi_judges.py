"""The candidates of the CVIBI paper's experiments, and the indices that it sets against CVIBI."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

import gpucvi
from gpucvi.data.dataset import read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.data.noise import fill_noise
from gpucvi.data.partitions import Candidates
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal.gap import GAP
from gpucvi.indices.internal.nearest_centroid import DUAL_CENTER
from gpucvi.indices.internal.separation import DAVIES_BOULDIN

ALGORITHMS = "k-means", "DBSCAN", "density peaks"
BASELINES = {"DB": DAVIES_BOULDIN, "DC": DUAL_CENTER, "GS": GAP}
MOST = 10  # sweeps go one further, since CVIBI and the gap statistic look ahead
MIN_SAMPLES, EPS_VALUES = 5, 50


def sweep_k(X, estimator=None):
    return gpucvi.sweep(X, estimator or gpucvi.KMeans(n_init=10), n_clusters=range(2, MOST + 2))


def dbscan_sweep(X, **options):
    """Evenly spaced eps, from where half the rows are core points to where all are connected."""
    distances = squareform(pdist(X))
    first = np.median(np.partition(distances, MIN_SAMPLES - 1)[:, MIN_SAMPLES - 1])
    eps = np.linspace(first, 1.01 * minimum_spanning_tree(distances).max(), EPS_VALUES)
    found = gpucvi.sweep(X, gpucvi.DBSCAN(min_samples=MIN_SAMPLES, **options), eps=eps)
    return Candidates(each for each in found.records if 0 <= each.labels.max() <= MOST)


def candidates(X):
    """Each algorithm's sweep. Density peaks has the paper's cutoff density."""
    sweeps = sweep_k(X), dbscan_sweep(X), sweep_k(X, gpucvi.DensityPeaks(density="cutoff"))
    return dict(zip(ALGORITHMS, sweeps, strict=True))


def ask_baselines(X, sweeps, judges=tuple(BASELINES)):
    """Return the labels that each index picks from each sweep; one cluster if it scores none."""
    data, picks = read_dataset(X), {}  # one dataset, so that the gap's references serve every sweep
    for algorithm, sweep in sweeps.items():
        offered = [np.zeros(len(X), int), *sweep.values()]
        found = [fill_noise(data, read_labels(data.backend, each, len(X))) for each in offered]
        batch, picks[algorithm] = Batch(data, found), {}
        too_many = np.array([partition.n_clusters > MOST for partition in found])
        for judge in judges:
            index = BASELINES[judge]
            scores = as_numbers(index.compute(batch))
            merits = index.merit(batch, scores) if index.merit else -scores
            best = np.where(np.isnan(merits) | too_many, -np.inf, merits).argmax()
            picks[algorithm][judge] = data.export(found[best].labels)
    return picks


def _printed(factor, unit):
    def curvature(f):
        return (f[2:] + f[:-2] - factor * f[1:-1]) ** 2 / (1 + (f[2:] - f[:-2]) ** 2) ** 1.5

    return lambda curve: curvature(curve.bou.values) * curvature(unit / curve.chain_sum.values)


# Each gives F at the inner points of a curve. Scaling the data changes only the chain sums.
FORMS = {
    "as printed": _printed(1, 1),
    "factor 2 restored": _printed(2, 1),
    "factor 2 restored, data divided by 1,000": _printed(2, 1000),
    "gpucvi, in any units": lambda curve: curve.score.values[1:-1],
    "no F: the most clusters with bou = 1": lambda curve: np.zeros(0),
}


def ask_form(curve, form):
    """Return the number of clusters under a form of F, with the same fallback for all of them."""
    scores, counts = FORMS[form](curve), curve.n_clusters.values
    if scores.max(initial=0) > 0:
        return counts[1 + scores.argmax()]
    return counts[curve.bou.round(12) == 1].max(initial=1)


def markdown(table):
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
