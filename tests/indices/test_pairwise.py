"""The silhouette, Dunn's indices, the C-index and CVNN, against their definitions."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.datasets import load_iris

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.indices.internal import pairwise
from gpucvi.indices.internal.c_index import c_index_score
from gpucvi.indices.internal.cvnn import cvnn
from gpucvi.indices.internal.dunn import dunn_score, generalized_dunn_score
from gpucvi.indices.internal.silhouette import silhouette_samples, silhouette_score
from tests.reference import dense_pairwise as dense

SCORES = [silhouette_score, dunn_score, generalized_dunn_score, c_index_score]
METRICS = ["euclidean", "cosine", "manhattan"]


def make(kind, n=150, d=5, k=4, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(k, size=n)
    labels[-1] = k + 3  # alone, after a gap
    X = random.normal(size=(n, d)) + labels[:, None] % 3
    if kind == "tied":
        X = np.round(X)
    elif kind == "repeated":
        X = X[random.integers(n // 6, size=n)]
    elif kind == "gappy":
        X *= random.random((n, d)) < 0.3
        X[: n // 8] = X[n // 8 : 2 * (n // 8)] * (1 + 1e-7)
    X[~X.any(axis=1), 0] = 1
    return X, labels


def check_all(given, labels, D, tolerance=1e-9, **options):
    close = {"rel": tolerance, "abs": tolerance / 10}
    found = silhouette_samples(given, labels, **options)
    np.testing.assert_allclose(found, dense.silhouettes(D, labels), atol=tolerance, rtol=0)
    found = c_index_score(given, labels, **options)
    assert found == pytest.approx(dense.c_index(D, labels), **close)
    for between, within in (1, 1), (2, 1), (3, 2), (6, 2):
        found = generalized_dunn_score(given, labels, between=between, within=within, **options)
        assert found == pytest.approx(dense.dunn(D, labels, between, within), **close)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["random", "tied", "repeated"])
def test_dense_rows(kind, metric, backend):
    X, labels = make(kind)
    check_all(X, labels, dense.distances(X, metric), metric=metric, backend=backend)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["gappy", "repeated"])
def test_sparse_rows(kind, metric, backend):
    X, labels = make(kind, d=12)
    check_all(csr_array(X), labels, dense.distances(X, metric), metric=metric, backend=backend)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_sparse_columns_both_common_and_rare(metric):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 40)) * (random.random((150, 40)) < np.geomspace(0.01, 0.9, 40))
    check_all(csr_array(X), np.arange(150) % 4, dense.distances(X, metric), metric=metric)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precomputed(dtype, backend):
    X, labels = make("tied")
    D = dense.distances(X, "euclidean").astype(dtype)
    given = np.where(D == 0, -D, D)
    check_all(given, labels, D.astype(np.float64), metric="precomputed", backend=backend)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_rows_that_span_many_tiles(form):
    X, labels = make("gappy", n=1100, k=7)
    D = dense.distances(X, "euclidean")
    given = {"dense": X, "sparse": csr_array(X), "precomputed": D}[form]
    check_all(given, labels, D, metric="precomputed" if given is D else "euclidean")


@pytest.mark.parametrize(
    ("metric", "d", "scale"),
    [("cosine", 768, 1), ("euclidean", 300, 1), ("manhattan", 3, 1)]
    + [("euclidean", 3, scale) for scale in (1e-30, 1e30)],
)
def test_float32(metric, d, scale, backend):
    X, labels = make("random", n=70, d=d)
    X = (X * scale).astype(np.float32)
    check_all(X, labels, dense.distances(X, metric), 1e-5, metric=metric, backend=backend)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(seed):
    random = np.random.default_rng(seed)
    n, d = random.integers(12, 140), random.integers(2, 20)
    X, labels = make(["random", "tied"][seed % 2], n, d, random.integers(2, n // 3), seed)
    metric = METRICS[seed % 3]
    check_all(X, labels, dense.distances(X, metric), metric=metric)


@pytest.mark.parametrize("far", [1e-9, 1e12])
@pytest.mark.parametrize("row", [0, -2])
def test_distances_of_very_different_sizes(far, row):
    X, labels = make("random", n=1100, d=2)
    X[:200] *= far if far < 1 else 1
    X[row] *= far
    D = dense.distances(X, "euclidean")
    assert c_index_score(X, labels) == pytest.approx(dense.c_index(D, labels), rel=1e-9, abs=1e-13)


def test_the_origin_does_not_matter(backend):
    X, labels = make("tied")
    for score in SCORES:
        shifted = score(X + 1e9, labels, backend=backend)
        assert shifted == pytest.approx(score(X, labels, backend=backend), rel=1e-13)


def test_published_values_on_iris(backend):
    X, labels = load_iris(return_X_y=True)
    found = [
        dunn_score(X, labels, backend=backend),
        generalized_dunn_score(X, labels, between=3, within=3, backend=backend),
        generalized_dunn_score(X, labels, between=3, within=2, backend=backend),
        c_index_score(X, labels, backend=backend),
        *cvnn(X, [labels], backend=backend).loc["0", ["separation", "compactness"]],
    ]
    expected = [0.058481, 1.124328, 1.565638, 0.046762, 0.088, 0.956986]
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("metric", [*METRICS, "l1", "l2", "cityblock"])
@pytest.mark.parametrize("sample", [{}, {"sample_size": 60, "random_state": 3}])
def test_silhouette_equals_scikit_learn(metric, sample, backend):
    X, labels = make("random")
    labels[:9] = -1
    found = silhouette_score(X, labels, metric=metric, noise="cluster", backend=backend, **sample)
    assert found == pytest.approx(metrics.silhouette_score(X, labels, metric=metric, **sample))


def test_silhouette_of_singletons_and_noise(backend):
    found = silhouette_samples([[0], [1], [7], [2], [10]], [0, 0, -1, 1, 3], backend=backend)
    np.testing.assert_array_equal(found, [0.5, 0, np.nan, 0, 0])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_all_generalisations_of_dunn(form, backend):
    X, labels = make("random", n=60, k=9)
    D = dense.distances(X, "euclidean")
    for between, within in itertools.product(range(1, 7), range(1, 4)):
        options = {"between": between, "within": within, "backend": backend}
        found = generalized_dunn_score(form(X), labels, **options)
        assert found == pytest.approx(dense.dunn(D, labels, between, within, X), rel=1e-9)


@pytest.mark.parametrize("between", [2, 3, 6])
def test_dunn_with_more_clusters_than_one_matrix_holds(between, backend, monkeypatch):
    monkeypatch.setattr(pairwise, "LINKED_CLUSTERS", 8)
    X, labels = make("random", n=60, k=12)
    expected = dense.dunn(dense.distances(X, "euclidean"), labels, between, 2)
    found = generalized_dunn_score(X, labels, between=between, backend=backend)
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["random", "tied"])
def test_dunn_by_pruning(kind, metric, backend, monkeypatch):
    monkeypatch.setattr("gpucvi.indices.internal.dunn.can_prune", lambda data, n_partitions: True)
    X, _ = make(kind, n=300, d=2)
    labels = np.digitize(np.arctan2(*X.T), [-1.1, 0.3, 0.9])
    expected = dense.dunn(dense.distances(X, metric), labels)
    assert dunn_score(X, labels, metric=metric, backend=backend) == pytest.approx(expected, 1e-9)


def test_dunn_of_many_repeated_rows():
    X = np.tile([[0.0], [1], [5], [7]], (50_000, 1))
    assert dunn_score(X, X[:, 0] > 2) == 2


@pytest.mark.parametrize("metric", [*METRICS, "precomputed"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_cvnn(metric, form, backend):
    X, labels = make("random" if metric == "cosine" else "tied", n=90)
    D = dense.distances(X, metric)
    valid = {"a": labels, "b": labels % 2, "c": np.arange(90) % 7}
    partitions = {"one": labels * 0, **valid, "alone": np.arange(90), "noise": labels * 0 - 1}
    given = D if metric == "precomputed" else form(X)
    table = cvnn(given, partitions, n_neighbors=3, metric=metric, backend=backend)
    terms = np.array([dense.cvnn_terms(D, each, 3) for each in valid.values()])
    np.testing.assert_allclose(table.loc[list(valid), ["separation", "compactness"]], terms)
    np.testing.assert_allclose(table.score[list(valid)], (terms / terms.max(axis=0)).sum(axis=1))
    undefined = [True, False, False, False, True, True]
    assert table.score.isna().tolist() == (table.reason != "").tolist() == undefined


def test_cvnn_of_perfect_and_of_tiny_partitions():
    X, labels = np.repeat([[0], [9]], 6, axis=0), np.repeat([0, 1], 6)
    assert cvnn(X, [labels]).score.tolist() == [0]
    assert "Lower n_neighbors" in cvnn(X, [labels], n_neighbors=12).reason.iloc[0]


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("labels", "cause"),
    [([0] * 4, "one cluster"), ([-1] * 4, "noise"), ([0, 1, 2, 3], "cluster of its own")],
)
def test_degenerate_partitions(score, labels, cause):
    with pytest.raises(UndefinedScoreError, match=cause):
        score([[0], [1], [3], [7]], labels)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_equal_rows(metric, form, backend):
    X, labels = form(np.tile([0.1, 0, 0.7], (30, 1))), np.arange(30) % 4
    assert silhouette_score(X, labels, metric=metric, backend=backend) == 0
    for score in SCORES[1:]:
        with pytest.raises(UndefinedScoreError, match="equal"):
            score(X, labels, metric=metric, backend=backend)


def test_bad_options():
    X, labels = make("random", n=20)
    for call, message in [
        (lambda: silhouette_score(X, labels, sample_size=0), "sample_size"),
        (lambda: silhouette_score(X, labels, metric="chebyshev"), "chebyshev"),
        (lambda: silhouette_score(np.ones((20, 20)), labels, metric="precomputed"), "itself"),
        (lambda: generalized_dunn_score(X, labels, between=7), "from 1 to 6"),
        (lambda: generalized_dunn_score(X, labels, within=3, metric="cosine"), "centroids"),
        (lambda: cvnn(X, [labels], noise="exclude"), "noise must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
