"""K-means on sparse rows, against scikit-learn and against the same rows made dense."""

import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from scipy.sparse import coo_matrix, csc_array, csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

import gpucvi
from gpucvi import KMeans
from tests.reference.dense import by_first_row


def make(n=400, d=120, stored=12, seed=0):
    random = np.random.default_rng(seed)
    columns = (random.geometric(0.06, (n, stored)) + random.integers(5, size=(n, 1)) * d // 5) % d
    rows = np.arange(n, dtype=np.int32).repeat(stored)
    return csr_array((random.random(n * stored), (rows, columns.ravel().astype(np.int32))), (n, d))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [1, 5, 19])
def test_the_same_start_gives_scikit_learns_result(metric, weighted, k):
    X, new = make(), make(50, seed=1)
    seen, seen_new = (normalize(X), normalize(new)) if metric == "cosine" else (X, new)
    weights = np.random.default_rng(2).random(400) * 3 if weighted else None
    start = seen[:k].toarray() + np.random.default_rng(3).random((k, 120)) / 100
    ours = KMeans(k, init=start, metric=metric).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(k, init=start, n_init=1).fit(seen, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, by_first_row(theirs.labels_))
    order = theirs.labels_[np.unique(ours.labels_, return_index=True)[1]]
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_[order], atol=1e-12)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)
    np.testing.assert_array_equal(order[ours.predict(new)], theirs.predict(seen_new))
    np.testing.assert_allclose(ours.transform(new), theirs.transform(seen_new)[:, order], 1e-9)
    assert ours.score(new) == pytest.approx(theirs.score(seen_new), rel=1e-12)


@pytest.mark.parametrize("kind", [csr_array, csc_array, coo_matrix])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_gives_the_labels_of_the_dense_rows(kind, init, backend):
    X, model = make(), KMeans(6, init=init, n_init=2, backend=backend)
    expected = KMeans(6, init=init, n_init=2, backend="cpu").fit_predict(X.toarray())
    np.testing.assert_array_equal(model.fit_predict(kind(X)), expected)
    np.testing.assert_array_equal(model.predict(X.toarray()), expected)
    found = gpucvi.sweep(kind(X), model, n_clusters=[3, 6])
    np.testing.assert_array_equal(found["KMeans(n_clusters=6)"], expected)


def test_an_empty_cluster_takes_the_farthest_row():
    X = make()
    start = np.vstack([X[:3].toarray() * 1.01, np.full(120, 50.0)])
    labels = KMeans(4, init=start).fit_predict(X)
    np.testing.assert_array_equal(labels, KMeans(4, init=start).fit_predict(X.toarray()))
    assert labels.max() == 3


def test_equal_rows_are_their_own_centre():
    X = csr_array(np.tile([[0.1, 0, 0.7], [0, 0, 0], [0.3, 0.2, 0]], (37, 1)))
    with pytest.warns(ConvergenceWarning, match="Found 3 clusters"):
        model = KMeans(5).fit(X)
    assert model.inertia_ == 0
    assert model.labels_.tolist() == [0, 1, 2] * 37


def test_the_rows_are_never_made_dense():
    X = make(4000, 20_000)  # 640 MB when dense
    KMeans(3).fit(X[:50]).transform(X[:5])  # compiles
    tracemalloc.start()
    try:
        KMeans(3).fit(X).transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6
