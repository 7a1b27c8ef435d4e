"""`predict` of the clusterers that have no centres, against dense definitions."""

import pickle

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import gpucvi
from gpucvi import DBSCAN, HDBSCAN, OPTICS

BY_DENSITY = [
    DBSCAN(0.5, min_cluster_size=8),
    HDBSCAN(12, min_samples=4),
    HDBSCAN(100, min_samples=4, allow_single_cluster=True),
    OPTICS(min_samples=8),
    OPTICS(cluster_method="dbscan", eps=0.5),
]
BY_NEAREST = [
    gpucvi.Leiden(),
    gpucvi.GraphLinkage(3),
    gpucvi.TreeCut(3),
    gpucvi.Ward(3),
    gpucvi.DensityPeaks(3),
]


def make(n=180, seed=0, spread=0.7):
    random = np.random.default_rng(seed)
    return np.array([[0, 0], [7, 0], [0, 9]])[np.arange(n) % 3] + random.normal(0, spread, (n, 2))


X, NEW = make(), make(300, 1, 2.0)


@pytest.mark.parametrize("model", BY_DENSITY + BY_NEAREST, ids=repr)
def test_the_fitted_rows_get_their_labels_whatever_becomes_of_the_arrays(model, backend):
    rows = X.copy()
    fitted = clone(model).set_params(backend=backend).fit(rows)
    labels, expected = fitted.labels_.copy(), clone(model).fit(X).predict(NEW)
    rows[:], fitted.labels_[:] = 0, 0
    np.testing.assert_array_equal(fitted.predict(X), labels)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(NEW), expected)


@pytest.mark.parametrize("model", BY_NEAREST, ids=repr)
def test_a_new_row_follows_the_nearest_fitted_row(model):
    fitted = clone(model).fit(X)
    np.testing.assert_array_equal(fitted.predict(NEW), fitted.labels_[cdist(NEW, X).argmin(axis=1)])


@pytest.mark.parametrize("model", BY_DENSITY, ids=repr)
def test_a_far_row_is_noise_and_one_beside_a_dense_row_is_not(model):
    fitted = clone(model).fit(X)
    clustered = np.flatnonzero(fitted.labels_ >= 0)
    densest = clustered[np.sort(cdist(X[clustered], X))[:, 7].argmin()]
    assert fitted.predict([[90, 90], X[densest] + 1e-6]).tolist() == [-1, fitted.labels_[densest]]


@pytest.mark.parametrize("kind", [DBSCAN, OPTICS])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_core_point_within_eps_passes_its_label_on(kind, metric, dtype):
    eps, rows = 0.001 if metric == "cosine" else 0.5, X.astype(dtype)
    options = {"cluster_method": "dbscan"} if kind is OPTICS else {}
    fitted = kind(eps=eps, metric=metric, **options).fit(rows)
    cores = np.flatnonzero((cdist(rows, rows, metric) <= eps).sum(axis=1) >= 5)
    D = cdist(NEW, rows[cores], metric)
    expected = np.where(D.min(axis=1) <= eps, fitted.labels_[cores[D.argmin(axis=1)]], -1)
    assert 0 < (expected < 0).mean() < 1
    np.testing.assert_array_equal(fitted.predict(NEW), expected)


def test_hdbscan_reaches_as_far_as_where_a_cluster_split_off():
    fitted, new = HDBSCAN(30, min_samples=4).fit(X), make(600, 2, 4.0)
    labels, cores = fitted.labels_, np.sort(cdist(X, X))[:, 3]
    assert labels.tolist() == [0, 1, 2] * 60
    mutual = np.maximum(cdist(X, X), np.maximum.outer(cores, cores))
    joins = squareform(cophenet(linkage(squareform(mutual, checks=False), "single")))
    splits = np.array([joins[labels == c][:, labels != c].min() for c in range(3)])
    D = cdist(new, X)
    nearest = labels[D.argmin(axis=1)]
    expected = np.where(np.sort(D)[:, 2] <= splits[nearest], nearest, -1)
    assert 0 < (expected < 0).mean() < 1
    np.testing.assert_array_equal(fitted.predict(new), expected)


def test_wide_rows_and_a_fit_without_clusters():
    wide = np.random.default_rng(0).normal(size=(300, 70)).astype(np.float32)
    fitted = gpucvi.Ward(4).fit(wide[:200])
    expected = fitted.labels_[cdist(wide, wide[:200]).argmin(axis=1)]
    for dtype in np.float32, np.float64:
        np.testing.assert_array_equal(fitted.predict(wide.astype(dtype)), expected)
    assert (DBSCAN(1e-3).fit(X).predict(NEW) == -1).all()


def test_device_rows_get_device_labels(cuda):
    import cupy

    fitted = DBSCAN().fit(cupy.asarray(X))
    np.testing.assert_array_equal(fitted.predict(cupy.asarray(NEW)).get(), fitted.predict(NEW))


def test_a_scorer_predicts_with_a_fitted_estimator_and_fits_a_copy_of_another():
    scorer, model = gpucvi.make_scorer("silhouette"), gpucvi.Ward(3)
    assert scorer(model, NEW) == gpucvi.silhouette_score(NEW, clone(model).fit_predict(NEW))
    assert scorer(model.fit(X), NEW) == gpucvi.silhouette_score(NEW, model.predict(NEW))


def test_misuse_is_named():
    assert not hasattr(DBSCAN(metric="precomputed"), "predict")
    with pytest.raises(NotFittedError):
        HDBSCAN().predict(X)
    with pytest.raises(ValueError, match="X has 1 features"):
        DBSCAN().fit(X).predict(X[:, :1])
    with pytest.raises(ValueError, match="Call fit again"):
        DBSCAN().fit(X).set_params(metric="cosine").predict(X)


@pytest.mark.parametrize("model", BY_NEAREST[:4], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(model):
    check_estimator(clone(model).set_params(backend="cpu"))
