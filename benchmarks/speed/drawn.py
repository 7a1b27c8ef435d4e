"""The common kinds of work, on inputs drawn at random: a new `--seed` gives unseen ones.

Sizes are such that the fastest peer takes from a few hundredths of a second to a few seconds.
"""

import math
import os
import random

from benchmarks.speed import case as work
from benchmarks.speed import rivals
from benchmarks.speed.case import Case, external, fit, score
from benchmarks.speed.inputs import SHAPES, Data
from benchmarks.speed.rivals import sklearn

_ROUNDS = 6
_COLUMNS = 2, 3, 4, 6, 10, 16, 24, 32, 50, 64, 100, 128, 256, 384, 784, 1536
_METRICS = "euclidean", "euclidean", "cosine", "manhattan"

_random = random.Random(int(os.environ.get("BENCHMARK_SEED", "0")))  # the same in every worker


def _between(low, high):
    """Draw a whole number, evenly on a scale of logarithms."""
    return int(low * (high / low) ** _random.random())


def _data(rows, most_clusters, **more):
    """Draw an input whose rows are up to three times `rows(columns, clusters)`."""
    columns, clusters = _random.choice(_COLUMNS), _between(2, most_clusters)
    least = max(min(rows(columns, clusters), 1_000_000), 20 * clusters)
    shape = _random.choice([name for name in SHAPES if name != "binary" or columns >= 16])
    dtype, order = _random.choice(["float32", "float64"]), _random.choice("CCF")
    return Data(_between(least, 3 * least), columns, shape, clusters, dtype, order=order, **more)


def _searchable(columns, _):
    return 100_000 if columns <= 4 else 25_000 / math.sqrt(1 + columns / 16)


def _few(columns, clusters):
    return min(_searchable(columns, clusters) / 3, 5_000)


def _against_centres(products):
    return lambda columns, clusters: products / ((columns + 8) * (clusters + 20))


def _metric(data):
    """Draw a metric; a row of few columns may be all zeros, which has no cosine distance."""
    return _random.choice(_METRICS) if data.columns >= 50 else "euclidean"


def _neighbors():
    data = _data(_searchable, 200)
    peers = rivals.TREE_NEIGHBORS * (data.columns <= 16)
    peers += rivals.DENSE_NEIGHBORS * (data.columns >= 10)
    return Case("12 neighbours", data, work.neighbors, peers)


def _spanning_tree():
    data = _data(lambda *shape: _searchable(*shape) / 2, 200)
    return Case("spanning tree", data, work.spanning_tree, rivals.SPANNING_TREE)


def _lloyd():
    data = _data(_against_centres(3e8), 1000)
    return Case(f"KMeans, {rivals.ITERATIONS} iterations", data, rivals.lloyd, rivals.LLOYD)


def _kmeans():
    return Case("KMeans", _data(_against_centres(1e8), 300), rivals.kmeans, rivals.KMEANS)


def _predict():
    return Case(
        "KMeans.predict", _data(_against_centres(1e9), 1000), rivals.predict, rivals.PREDICT
    )


def _dbscan():
    data, size = _data(lambda *shape: _searchable(*shape) / 2, 200), _between(3, 100)
    metric = _metric(data)
    if metric == "manhattan":
        data = data.scaled(1 / 2)

    def call(module, d):
        options = {} if module.__name__ == "gpucvi" else {"n_jobs": -1}
        model = module.DBSCAN(float(d.eps), min_samples=size, metric=metric, **options)
        return model.fit_predict(d.X)

    name, data = f"DBSCAN, {metric}, min_samples={size}", data._replace(reach=(metric, size))
    return Case(name, data, call, (sklearn("cluster", call),))


def _hdbscan():
    data, size = _data(lambda *shape: _searchable(*shape) / 4, 200), _between(2, 500)
    # In many columns fast_hdbscan turns to approximate neighbours, and a matrix beats the trees.
    peers = rivals.hdbscans(50, size)[:1] if data.columns <= 24 else rivals.brute_hdbscan(50, size)
    call = fit("HDBSCAN", min_cluster_size=50, min_samples=size)
    return Case(f"HDBSCAN, min_samples={size}", data, call, peers)


def _silhouette():
    data = _data(_few, 100)
    metric = _metric(data)
    call = score("silhouette_score", metric=metric)
    peers = rivals.SILHOUETTE if metric == "euclidean" else (sklearn("metrics", call),)
    return Case(f"silhouette_score, {metric}", data, call, peers)


def _centroid_index():
    name, peers = _random.choice(
        [("calinski_harabasz", rivals.CALINSKI_HARABASZ), ("davies_bouldin", rivals.DAVIES_BOULDIN)]
    )
    data = _data(lambda columns, _: 1e7 / columns, 300)
    return Case(f"{name}_score", data, score(f"{name}_score"), peers)


def _external_index():
    name, peers = _random.choice([("rand", rivals.ARI), ("mutual_info", rivals.AMI)])
    data = Data(_between(1e5, 1e7 if name == "rand" else 5e5), 0, clusters=_between(2, 300))
    return Case(f"adjusted_{name}_score", data, external(f"adjusted_{name}_score"), peers)


_KINDS = _neighbors, _spanning_tree, _lloyd, _kmeans, _predict, _dbscan, _hdbscan, _silhouette
CASES = [draw() for draw in (*_KINDS, _centroid_index, _external_index) for _ in range(_ROUNDS)]
