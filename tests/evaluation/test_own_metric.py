"""Candidates are scored by the metric that made them, unless another is given."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.metrics.pairwise import cosine_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

import gpucvi

RANDOM = np.random.default_rng(0)
TOPICS = np.repeat([0, 1, 2], 40)
X = (np.eye(6)[TOPICS] + RANDOM.normal(0, 0.05, (120, 6))) * RANDOM.lognormal(0, 1.5, (120, 1))
COSINE = gpucvi.KMeans(3, metric="cosine")
SCORER = gpucvi.make_scorer("silhouette")


def silhouette(labels, metric):
    return pytest.approx(silhouette_score(X, labels, metric=metric))


def test_topics_of_uneven_length_are_found_by_every_judge():
    rows = np.arange(len(X))
    search = GridSearchCV(COSINE, {"n_clusters": [2, 3, 4]}, scoring=SCORER, cv=[(rows, rows)])
    assert search.fit(X).best_params_ == {"n_clusters": 3}
    found = gpucvi.sweep(X, COSINE, n_clusters=range(2, 7))
    table = gpucvi.evaluate(X, found, indices="silhouette")
    assert table.attrs["best"]["silhouette"] == ["KMeans(n_clusters=3)"]
    assert table.attrs["metric"] == gpucvi.cvnn(X, found).attrs["metric"] == "cosine"
    result = gpucvi.cvibi(X, found)
    assert (result.n_clusters, result.metric) == (3, "cosine")
    best = gpucvi.select(X, candidates=found, criterion="silhouette")
    assert (best.n_clusters, best.metric) == (3, "cosine")
    merged = gpucvi.consensus(found, method="dce_ivi", X=X)
    expected = gpucvi.consensus(found, method="dce_ivi", X=X, metric="cosine")
    np.testing.assert_array_equal(merged, expected)


def test_a_given_metric_wins_and_plain_labels_follow_the_sweep():
    found = gpucvi.sweep(X, COSINE)
    assert gpucvi.evaluate(X, found, metric="l1").silhouette.item() == silhouette(TOPICS, "l1")
    assert gpucvi.evaluate(X, [found, TOPICS]).attrs["metric"] == "cosine"
    assert gpucvi.evaluate(X, [TOPICS]).attrs["metric"] == "euclidean"
    scorer = gpucvi.make_scorer("silhouette", metric="euclidean")
    assert scorer(gpucvi.TreeCut(3, metric="cosine").fit(X), X) == silhouette(TOPICS, "euclidean")


def linkage(metric):
    return cluster.AgglomerativeClustering(3, metric=metric, linkage="average")


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (linkage("cosine"), "cosine"),
        (linkage("l1"), "manhattan"),
        (cluster.KMeans(3, random_state=0), "euclidean"),
        (cluster.DBSCAN(1, min_samples=1, metric="minkowski", p=1), "manhattan"),
        (cluster.DBSCAN(1, min_samples=1, metric="minkowski", p=2), "euclidean"),
        (Pipeline([("scale", "passthrough"), ("cluster", linkage("cosine"))]), "cosine"),
        (make_pipeline(FunctionTransformer(cosine_distances), linkage("precomputed")), "cosine"),
        (
            make_pipeline(
                KNeighborsTransformer(n_neighbors=20, metric="cosine"),
                gpucvi.DBSCAN(0.2, metric="precomputed"),
            ),
            "cosine",
        ),
    ],
)
def test_other_libraries_and_pipelines_declare_their_metric(model, metric):
    expected = silhouette(model.fit_predict(X), metric)
    table = gpucvi.evaluate(X, gpucvi.sweep(X, model), indices="silhouette")
    assert (table.attrs["metric"], table.silhouette.item()) == (metric, expected)
    assert SCORER(model, X) == expected


def test_a_matrix_behind_passthrough_is_scored_as_distances():
    model = Pipeline([("nothing", "passthrough"), ("cluster", linkage("precomputed"))])
    matrix, expected = cdist(X, X, "cosine"), silhouette(TOPICS, "cosine")
    assert SCORER(model, matrix) == expected
    assert gpucvi.evaluate(matrix, gpucvi.sweep(matrix, model)).silhouette.item() == expected
    with pytest.raises(ValueError, match="rows' features"):
        gpucvi.make_scorer("calinski_harabasz")(model, matrix)
    with pytest.raises(ValueError, match="read X as distances"):
        gpucvi.cvibi(matrix, gpucvi.sweep(matrix, model))


def test_an_index_of_centroids_scores_the_rows_behind_a_pipelines_matrix():
    model = make_pipeline(FunctionTransformer(cosine_distances), linkage("precomputed"))
    expected = calinski_harabasz_score(normalize(X), TOPICS)
    assert gpucvi.make_scorer("calinski_harabasz")(model, X) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "grid", "message"),
    [
        (COSINE, {"metric": ["cosine", "euclidean"]}, "different metrics"),
        (linkage("chebyshev"), {}, "metric chebyshev"),
        (cluster.DBSCAN(1, metric="minkowski", p=3), {}, "p=3"),
        (
            make_pipeline(FunctionTransformer(lambda X: cdist(X, X)), linkage("precomputed")),
            {},
            "step",
        ),
    ],
)
def test_no_single_known_metric_is_an_error_until_one_is_given(model, grid, message):
    found = gpucvi.sweep(X, model, **grid)
    for call in gpucvi.evaluate, gpucvi.cvibi, lambda X, found: gpucvi.select(X, candidates=found):
        with pytest.raises(ValueError, match=message):
            call(X, found)
    assert gpucvi.evaluate(X, found, metric="cosine").attrs["metric"] == "cosine"


def test_similarities_are_not_scored_as_features_or_distances():
    model = cluster.SpectralClustering(3, affinity="precomputed", random_state=0)
    similarities = rbf_kernel(normalize(X))
    with pytest.raises(ValueError, match="read X as similarities"):
        SCORER(model, similarities)
    found = gpucvi.sweep(similarities, model)
    with pytest.raises(ValueError, match="read X as similarities"):
        gpucvi.evaluate(similarities, found)
    table = gpucvi.evaluate(X, found, metric="cosine")
    assert table.silhouette.item() == silhouette(TOPICS, "cosine")
