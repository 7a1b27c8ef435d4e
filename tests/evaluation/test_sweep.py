"""Sweeps, and the two clusterers that exist for the default pool."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpucvi
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry.communities import communities
from gpucvi.neighbors.search_index import SearchIndex
from tests.reference import dense


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (gpucvi.DBSCAN(), {"eps": np.array([1.0, 2.0]), "min_samples": [3, 6]}),
        (gpucvi.KMeans(), {"n_clusters": range(2, 5), "random_state": 3}),
        (gpucvi.HDBSCAN(), {"min_cluster_size": [5, 9], "metric": ["euclidean", "manhattan"]}),
        (gpucvi.OPTICS(), {"xi": [0.05, 0.2]}),
        (gpucvi.DensityPeaks(), {"n_clusters": [2, 5], "density": "cutoff"}),
        (cluster.AgglomerativeClustering(), {"n_clusters": [2, 3]}),
    ],
)
def test_a_sweep_equals_its_single_fits(estimator, grid, backend):
    X = dense.make_rows("tied", 90)
    found = gpucvi.sweep(X, estimator, backend=backend, **grid)
    assert len(found) > 1
    for record in found.records:
        single = clone(estimator).set_params(**record.params).fit_predict(X)
        np.testing.assert_array_equal(found[record.name], dense.by_first_row(single))


def test_settings_share_one_index(monkeypatch):
    built, build = [], SearchIndex.__init__
    monkeypatch.setattr(SearchIndex, "__init__", lambda *a, **k: built.append(build(*a, **k)))
    gpucvi.sweep(dense.make_rows("random"), gpucvi.DBSCAN(), eps=[0.3, 0.6, 1], min_samples=[3, 5])
    assert len(built) == 1


def test_a_setting_that_fails_gets_a_reason_unless_all_do():
    X = dense.make_rows("random", 20)
    found = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[2, 30])
    assert found[1] is None
    assert "30" in found.table.reason.iloc[1]
    with pytest.raises(ValueError, match="eps"):
        gpucvi.sweep(X, gpucvi.DBSCAN(), eps=[-1, -2])
    with pytest.raises(ValueError, match="radius"):
        gpucvi.sweep(X, gpucvi.DBSCAN(), radius=[1])
    with pytest.raises(TypeError, match="clusterer"):
        gpucvi.sweep(X, gpucvi.DBSCAN, eps=[1])


def test_joined_sweeps_keep_distinct_names():
    found = gpucvi.sweep(dense.make_rows("random", 20), gpucvi.KMeans(), n_clusters=2)
    assert list(found + found) == ["KMeans(n_clusters=2)", "KMeans(n_clusters=2) #2"]


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("k", [2, 6])
def test_tree_cut_matches_its_definition(kind, k, backend):
    X = dense.make_rows(kind, 100)
    costs = dense.squared(X)
    cores = np.sort(costs)[:, 4]
    edges = dense.kruskal(np.maximum(costs, np.maximum(cores[:, None], cores)))

    def parts(kept):
        labels = np.arange(100)
        for _, i, j in kept:
            labels[labels == labels[i]] = labels[j]
        return dense.by_first_row(labels)

    for edge in edges[::-1]:
        fewer = [other for other in edges if other != edge]
        if len(edges) > 100 - k and np.bincount(parts(fewer)).min() >= 25 / k:
            edges = fewer
    np.testing.assert_array_equal(gpucvi.TreeCut(k, backend=backend).fit_predict(X), parts(edges))


@pytest.mark.parametrize("kind", dense.KINDS)
def test_graph_linkage_always_merges_a_closest_pair(kind, backend):
    X, n, k = dense.make_rows(kind, 80), 80, 6
    near = np.eye(n, dtype=int)
    nearest = np.argsort(dense.squared(X) + np.diag([np.inf] * n), kind="stable")[:, :k]
    np.put_along_axis(near, nearest, 1, axis=1)
    shared = near @ near.T
    weights = np.ceil(1024 * shared / (2 * (k + 1) - shared)) * (
        (near + near.T > 0) & ~np.eye(n, dtype=bool)
    )
    volumes = weights.sum(axis=1)

    graph = communities(read_dataset(X, backend=backend), k)

    for kept, absorbed, strength in zip(graph.kept, graph.absorbed, graph.strengths, strict=True):
        closeness = weights / np.outer(volumes, volumes)
        assert (strength, strength) == pytest.approx((closeness[kept, absorbed], closeness.max()))
        volumes[kept] += volumes[absorbed]
        weights[kept] = weights[:, kept] = weights[kept] + weights[absorbed]
        weights[absorbed] = weights[:, absorbed] = weights[kept, kept] = 0


@parametrize_with_checks([gpucvi.GraphLinkage(), gpucvi.TreeCut(), gpucvi.DCEIVI()])
def test_estimator_protocol(estimator, check):
    check(estimator)


def test_a_pipeline_sees_column_names_and_is_seeded():
    frame = pd.DataFrame(np.random.default_rng(0).random((80, 3)), columns=["a", "b", "c"])
    pick = make_column_transformer(("passthrough", ["c", "a"]))
    found = gpucvi.sweep(frame, make_pipeline(pick, cluster.KMeans()), kmeans__n_clusters=[9])
    expected = cluster.KMeans(9, random_state=0).fit_predict(frame[["c", "a"]])
    assert gpucvi.adjusted_rand_score(*found.values(), expected) == 1
    pipeline = make_pipeline(pick, cluster.KMeans(9))
    assert gpucvi.make_members(frame, pipeline, n_members=1).table.n_clusters.tolist() == [9]
    kept = np.bincount(expected)[expected] > 3  # smaller groups are the ensemble's noise
    merged = gpucvi.DCEIVI([pipeline]).fit_predict(frame)
    assert gpucvi.adjusted_rand_score(merged[kept], expected[kept]) == 1


def test_members_made_by_a_pipeline_have_their_own_seeds():
    X = np.random.default_rng(0).random((80, 3))
    first, again = (
        gpucvi.make_members(X, make_pipeline(cluster.KMeans(9)), n_members=2) for _ in "ab"
    )
    assert gpucvi.adjusted_rand_score(*first.values()) < 1
    np.testing.assert_array_equal(list(first.values()), list(again.values()))


def test_members_vary_a_pipelines_last_step_and_subsample_an_affinity():
    X = np.random.default_rng(0).random((40, 3))
    pipeline = make_pipeline(PCA(2), cluster.KMeans())
    members = gpucvi.make_members(X, pipeline, n_clusters=3, n_members=2)
    assert members.table.n_clusters.tolist() == [3, 3]
    spectral = cluster.SpectralClustering(2, affinity="precomputed")
    members = gpucvi.make_members(X @ X.T, spectral, row_share=0.5, n_members=1)
    assert members[0].count() == 20


def test_rising_min_samples_need_one_search(monkeypatch):
    X, lengths, search = np.random.default_rng(0).normal(size=(500, 2)), [], SearchIndex.search

    def counted(index, k, *arguments, **options):
        lengths.append(k)
        return search(index, k, *arguments, **options)

    monkeypatch.setattr(SearchIndex, "search", counted)
    found = gpucvi.sweep(X, gpucvi.HDBSCAN(), min_samples=[3, 6, 9], min_cluster_size=[5, 20])
    assert len([k for k in lengths if k > 1]) == 1
    assert [params["min_samples"] for params in found.table.params] == [3, 3, 6, 6, 9, 9]


def test_sparse_rows_go_to_an_estimator_that_takes_them(backend):
    X = sparse.random_array((60, 40), density=0.2, format="csr", random_state=0)
    model = cluster.KMeans(n_init=1, random_state=0)
    found = gpucvi.sweep(X, model, n_clusters=[2, 3], backend=backend)
    for k, labels in zip([2, 3], found.values(), strict=True):
        expected = clone(model).set_params(n_clusters=k).fit_predict(X)
        np.testing.assert_array_equal(labels, pd.factorize(expected)[0])
    for refusing in gpucvi.TreeCut(), cluster.AgglomerativeClustering():
        with pytest.raises(TypeError, match="toarray"):
            gpucvi.sweep(X, refusing, n_clusters=[2], backend=backend)


def test_a_stored_zero_in_a_sparse_graph_stays_a_distance():
    graph = sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])), shape=(3, 3))
    found = gpucvi.sweep(graph, cluster.DBSCAN(metric="precomputed", min_samples=2), eps=[1])
    assert found[0].tolist() == [0, 0, -1]


def test_a_step_given_as_a_value_is_copied_and_seeded():
    X, step = np.random.default_rng(0).random((80, 3)), cluster.KMeans(n_init=1)
    pipeline = make_pipeline(cluster.KMeans())
    found = gpucvi.sweep(X, pipeline, kmeans=[step], kmeans__n_clusters=[7, 9])
    for k, labels in zip([7, 9], found.values(), strict=True):
        expected = cluster.KMeans(k, n_init=1, random_state=0).fit_predict(X)
        np.testing.assert_array_equal(labels, dense.by_first_row(expected))
    assert vars(step) == vars(cluster.KMeans(n_init=1))


def test_a_pipeline_gets_text_gaps_and_types_as_they_are(backend, tmp_path):
    frame = pd.DataFrame({"code": [1, 2, 90] * 4, "word": list("abc") * 4, "gap": np.nan})
    for columns in ["word"], make_column_selector(dtype_include=int):
        encode = make_column_transformer((OneHotEncoder(), columns))
        pipeline, options = make_pipeline(encode, cluster.KMeans(3)), {"backend": backend}
        assert gpucvi.sweep(frame, pipeline, **options)[0].tolist() == [0, 1, 2] * 4
    texts = ["red fox", "red hen", "blue sea", "blue sky"]
    pipeline = make_pipeline(CountVectorizer(), cluster.DBSCAN(1.5, min_samples=2))
    for _ in "written", "read":
        found = gpucvi.sweep(texts, pipeline, checkpoint=tmp_path, **options)
        assert found[0].tolist() == [0, 0, 1, 1]
