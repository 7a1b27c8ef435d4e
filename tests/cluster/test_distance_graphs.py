"""Sparse graphs of distances in DBSCAN and HDBSCAN, and their refusal elsewhere."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import gpucvi

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
X, BLOBS = make_blobs(240, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
MATRIX = cdist(X, X)
GRAPH = radius_neighbors_graph(X, 1.5, mode="distance")
PRECOMPUTED = {"metric": "precomputed"}


def stored(matrix, mask):
    return sparse.csr_array((matrix[mask], np.nonzero(mask)), shape=matrix.shape)


@pytest.mark.parametrize("kind", ["radius", "with diagonal", "nearest"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("eps", [0.3, 0.6, 5.0])
def test_dbscan_finds_scikit_learns_cores_clusters_and_noise(kind, weighted, eps):
    graph = {
        "radius": GRAPH,
        "with diagonal": stored(MATRIX, MATRIX < 1.5),
        "nearest": kneighbors_graph(X, 6, mode="distance"),
    }[kind]
    weights = np.random.default_rng(0).integers(-1, 4, len(X)) if weighted else None
    ours, theirs = (
        library.DBSCAN(eps, **PRECOMPUTED).fit(graph, sample_weight=weights)
        for library in (gpucvi, cluster)
    )
    cores = theirs.core_sample_indices_
    np.testing.assert_array_equal(ours.core_sample_indices_, cores)
    assert adjusted_rand_score(ours.labels_[cores], theirs.labels_[cores]) == 1
    np.testing.assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
    assert (ours.components_ != theirs.components_).nnz == 0


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_a_swept_radius_graph_gives_the_labels_of_the_rows(form, backend):
    grid = {"eps": [0.3, 0.6, 1.5], "min_samples": [1, 5], "min_cluster_size": [1, 10]}
    model = gpucvi.DBSCAN(**PRECOMPUTED, backend=backend)
    found, expected = (
        gpucvi.sweep(GRAPH.asformat(form), model, **grid),
        gpucvi.sweep(X, gpucvi.DBSCAN(), **grid),
    )
    np.testing.assert_array_equal(list(found.values()), list(expected.values()))
    assert model.fit(GRAPH).backend_ == "cpu"


def test_a_graph_goes_to_workers_and_checkpoints(tmp_path):
    model = gpucvi.HDBSCAN(**PRECOMPUTED)
    with ThreadPoolExecutor(2) as pool:
        found = gpucvi.sweep(
            GRAPH, model, min_cluster_size=[5, 9], executor=pool, checkpoint=tmp_path
        )
    np.testing.assert_array_equal(found[0], model.fit_predict(GRAPH))


def test_stored_zeros_are_distances_and_the_input_is_kept():
    groups = np.array([0, 0, 0, 1, 1, 1, 2])
    graph = stored(np.zeros((7, 7)), groups[:, None] == groups)
    for model in gpucvi.DBSCAN(min_samples=3, **PRECOMPUTED), gpucvi.HDBSCAN(3, **PRECOMPUTED):
        assert model.fit_predict(graph).tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert (graph.nnz, graph.data.max()) == (19, 0)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("min_samples", [1, 2, 5])
def test_hdbscan_matches_scikit_learn_on_a_connected_graph(min_samples, diagonal):
    graph = stored(MATRIX, (MATRIX < 7) & ((MATRIX > 0) | diagonal))
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    options = {"min_cluster_size": 15, "min_samples": min_samples, **PRECOMPUTED}
    ours, theirs = (
        gpucvi.HDBSCAN(**options).fit(graph),
        cluster.HDBSCAN(copy=True, **options).fit(graph),
    )
    np.testing.assert_array_equal(ours.labels_, pd.factorize(theirs.labels_)[0])
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_)


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_hdbscan_on_a_full_graph_is_hdbscan_on_the_matrix(method):
    model = gpucvi.HDBSCAN(cluster_selection_method=method, **PRECOMPUTED)
    np.testing.assert_array_equal(
        model.fit_predict(stored(MATRIX, MATRIX >= 0)), model.fit_predict(MATRIX)
    )


def test_hdbscan_takes_a_graph_of_nearest_neighbours_that_falls_apart():
    graph = kneighbors_graph(X, 20, mode="distance")
    assert sparse.csgraph.connected_components(graph)[0] == 3
    assert adjusted_rand_score(gpucvi.HDBSCAN(15, **PRECOMPUTED).fit_predict(graph), BLOBS) == 1
    with pytest.raises(ValueError, match="more neighbours"):
        gpucvi.HDBSCAN(21, **PRECOMPUTED).fit(graph)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("sizes", [[2] * 9, [2, 6, 2, 2, 1, 7, 2, 2], [3, 3, 5, 5, 5, 3, 1]])
def test_small_parts_of_a_graph_are_noise(sizes, single):
    parts = np.repeat(np.arange(len(sizes)), sizes)
    graph = stored(1 - np.eye(len(parts)), parts[:, None] == parts)
    model = gpucvi.HDBSCAN(4, min_samples=2, allow_single_cluster=single, **PRECOMPUTED).fit(graph)
    large = np.array(sizes)[parts] >= 4
    np.testing.assert_array_equal(model.labels_, pd.factorize(np.where(large, parts, np.nan))[0])
    np.testing.assert_array_equal(model.probabilities_, large)


def test_a_graph_too_large_to_be_dense():
    n = 300_000
    steps = np.where(np.arange(1, n) % 1000, 1.0, 50.0)
    graph = sparse.diags_array([steps, steps], offsets=[1, -1], format="csr")
    for model in gpucvi.DBSCAN(1, min_samples=2), gpucvi.HDBSCAN(500, min_samples=1):
        labels = model.set_params(**PRECOMPUTED).fit_predict(graph)
        np.testing.assert_array_equal(labels, np.arange(n) // 1000)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (GRAPH[:5], "square"),
        (-GRAPH, "negative"),
        (GRAPH * np.nan, "NaN in row 0"),
        (stored(np.exp(-MATRIX), MATRIX < 1), "similarities"),
    ],
)
def test_bad_graphs_are_refused(graph, message):
    with pytest.raises(ValueError, match=message) as caught:
        gpucvi.DBSCAN(**PRECOMPUTED).fit(graph)
    assert "toarray" not in str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda D: gpucvi.OPTICS(**PRECOMPUTED).fit_predict(D),
        lambda D: gpucvi.TreeCut(3, **PRECOMPUTED).fit_predict(D),
        lambda D: gpucvi.sweep(D, gpucvi.GraphLinkage(3, **PRECOMPUTED))[0],
        lambda D: gpucvi.silhouette_score(D, BLOBS, **PRECOMPUTED),
        lambda D: gpucvi.disco_score(D, BLOBS, **PRECOMPUTED),
        lambda D: gpucvi.evaluate(D, [BLOBS], **PRECOMPUTED).silhouette,
        lambda D: gpucvi.assign_noise(D, np.r_[-1, BLOBS[1:]], **PRECOMPUTED),
    ],
)
def test_elsewhere_the_advice_is_to_give_all_distances(call):
    with pytest.raises(ValueError, match="pairwise_distances") as caught:
        call(GRAPH)
    assert "toarray" not in str(caught.value)
    np.testing.assert_allclose(call(pairwise_distances(X)), call(MATRIX))


def test_a_sweep_of_a_graph_is_scored_on_the_features():
    found = gpucvi.sweep(GRAPH, gpucvi.DBSCAN(1.5, min_samples=1, **PRECOMPUTED))
    for call in gpucvi.evaluate, gpucvi.cvibi:
        with pytest.raises(ValueError, match="rows' features"):
            call(GRAPH, found)
    table = gpucvi.evaluate(X, found, indices="silhouette")
    assert table.silhouette.item() == pytest.approx(silhouette_score(X, found[0]))
