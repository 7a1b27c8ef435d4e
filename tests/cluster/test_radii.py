"""A distance that equals a radius counts as equal, however the radius's square rounds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import pairwise_distances

import gpucvi

DTYPES = pytest.mark.parametrize("dtype", [np.float64, np.float32])
LINE = np.arange(30.0)[:, None]


def within(X, eps, **options):
    """Count the clusters that each way of applying a radius finds."""
    models = [
        gpucvi.DBSCAN(eps, min_samples=2, **options),
        gpucvi.OPTICS(min_samples=2, max_eps=eps, cluster_method="dbscan", **options),
        gpucvi.OPTICS(min_samples=2, eps=eps, cluster_method="dbscan", **options),
    ]
    swept = gpucvi.sweep(X, models[0], eps=[eps])[0]
    weighted = models[0].fit_predict(X, sample_weight=np.ones(len(X)))
    return {tuple(labels) for labels in [swept, weighted, *(m.fit_predict(X) for m in models)]}


@DTYPES
@pytest.mark.parametrize("columns", [2, 3, 6, 13])
def test_rows_a_radius_apart_are_one_cluster(columns, dtype, backend):
    X = np.tile(LINE, columns).astype(dtype)
    for eps in np.sqrt(columns), np.sqrt(dtype(columns)):
        assert within(X, eps, backend=backend) == {(0,) * 30}
    below = np.nextafter(np.sqrt(dtype(columns)), dtype(0))
    assert gpucvi.DBSCAN(below, min_samples=2, backend=backend).fit(X).n_clusters_ == 0


@DTYPES
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_any_distance_as_the_radius_gives_the_core_points_of_the_matrix(metric, dtype):
    X = np.random.default_rng(0).normal(size=(40, 3)).astype(dtype)
    matrix = cdist(X, X, metric).astype(dtype)
    for eps in np.sort(matrix, axis=1)[:, 3]:
        cores = gpucvi.DBSCAN(eps, min_samples=4, metric=metric).fit(X).core_sample_indices_
        np.testing.assert_array_equal(cores, np.flatnonzero((matrix <= eps).sum(axis=1) >= 4))


def test_a_float32_matrix_is_compared_in_float32(backend):
    matrix = np.full((4, 4), 0.1, np.float32) * (1 - np.eye(4, dtype=np.float32))
    expected = cluster.DBSCAN(0.1, min_samples=2, metric="precomputed").fit_predict(matrix)
    assert within(matrix, 0.1, metric="precomputed", backend=backend) == {tuple(expected)}


@DTYPES
@pytest.mark.parametrize("width", [2, 3, 5, 7, 10])
def test_cosine_ties_are_within_the_radius(width, dtype, backend):
    X = (abs(np.arange(40) - LINE - (width - 1) / 2) < width / 2).astype(dtype)
    for eps in 1 / width, pairwise_distances(X, metric="cosine")[0, 1]:
        assert within(X, eps, metric="cosine", backend=backend) == {(0,) * 30}
    model = gpucvi.DBSCAN(0.9999 / width, min_samples=2, metric="cosine", backend=backend)
    assert model.fit(X).n_clusters_ == 0


@DTYPES
@pytest.mark.parametrize("columns", [2, 3, 5])
def test_density_peaks_leaves_out_rows_at_the_cutoff(columns, dtype, backend):
    X, cutoff = np.tile(LINE, columns).astype(dtype), np.sqrt(dtype(columns))
    model = gpucvi.DensityPeaks(1, density="cutoff", cutoff=cutoff, backend=backend)
    assert model.fit(X).density_.max() == 0
    assert model.set_params(cutoff=np.nextafter(cutoff, dtype(9))).fit(X).density_.max() == 2


def test_hdbscan_keeps_apart_clusters_that_part_exactly_at_epsilon():
    gaps = range(20, 200)
    assert any(1 / (1 / gap) < gap for gap in gaps)
    for gap in gaps:
        X = np.array([0, 1, 2, 2 + gap, 3 + gap, 4 + gap, 1000, 1001, 1002.0])[:, None]
        for epsilon, expected in (gap, 3), (gap + 1e-9, 2):
            model = gpucvi.HDBSCAN(3, min_samples=1, cluster_selection_epsilon=epsilon)
            assert model.fit(X).n_clusters_ == expected


@pytest.mark.parametrize("eps", [5e-324, 1e-170, 1e200, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_extreme_radii(metric, eps):
    X = [[1.0, 0], [1, 0], [0, 1]]
    labels = gpucvi.DBSCAN(eps, min_samples=2, metric=metric).fit_predict(X)
    assert labels.tolist() == [0, 0, 0 if eps > 1 else -1]
    model = gpucvi.HDBSCAN(2, cluster_selection_epsilon=eps, metric=metric)
    assert model.fit_predict([*X, [0, 1]]).tolist() == [0, 0, 1, 1]
