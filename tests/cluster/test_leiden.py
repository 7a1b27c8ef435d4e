"""Leiden against dense definitions of its graph and of modularity."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpucvi
from gpucvi import Leiden
from gpucvi.cluster import _leiden
from gpucvi.cluster._leiden import _refine, coarsen, leiden
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry import neighbor_graph as graphs
from gpucvi.geometry.communities import communities as communities_of
from tests.reference.dense import KINDS, by_first_row, make_rows, squared


def dense_graph(distances, k):
    """Jaccard overlaps in 1024ths, rounded up, where either row is a neighbour of the other."""
    n = len(distances)
    near = np.eye(n, dtype=int)
    nearest = np.argsort(distances + np.diag([np.inf] * n), kind="stable")[:, :k]
    np.put_along_axis(near, nearest, 1, axis=1)
    shared, linked = near @ near.T, (near + near.T > 0) & ~np.eye(n, dtype=bool)
    return np.ceil(1024 * shared / (2 * (k + 1) - shared)) * linked


def pair_terms(weights, resolution):
    """What each ordered pair of nodes adds to the modularity if the two share a community."""
    volumes, total = weights.sum(axis=1), weights.sum()
    return (weights - resolution * np.outer(volumes, volumes) / total) / total


def modularity(weights, labels, resolution=1.0):
    return pair_terms(weights, resolution)[labels[:, None] == labels].sum()


def all_connected(weights, labels):
    inside = weights * (labels[:, None] == labels)
    return connected_components(inside)[0] == len(set(labels))


def as_graph(weights):
    sparse = csr_array(weights.astype(np.int64))
    starts, ends = sparse.indptr.astype(np.int64), sparse.indices.astype(np.int32)
    return graphs.Graph(starts, ends, sparse.data, sparse.sum(axis=1))


def as_dense(graph):
    n, edges = len(graph.volumes), slice(graph.starts[-1])
    return csr_array((graph.weights[edges], graph.ends[edges], graph.starts), (n, n)).toarray()


def random_graph(seed, n, density):
    """Weights that are all equal, or far from it; every node has an edge."""
    random = np.random.default_rng(seed)
    linked = random.random((n, n)) < density
    linked[np.arange(n), (np.arange(n) + random.integers(1, n, n)) % n] = True
    upper = np.triu((linked | linked.T) * random.integers(1, 10, (n, n)) ** (seed % 4), 1)
    return upper + upper.T


def communities(weights, resolution=1.0, n_iterations=2, seed=0):
    return leiden(as_graph(weights), resolution, n_iterations, np.random.default_rng(seed))


def every_partition(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("block", [1, 4, 30, 89, 90])
def test_the_graph_matches_its_definition(kind, block, backend, monkeypatch):
    monkeypatch.setattr(graphs, "BLOCK", block)
    X = make_rows(kind, 90)
    graph, nodes = graphs.neighbor_graph(read_dataset(X, backend=backend), 7)
    expected = dense_graph(squared(X), 7)
    np.testing.assert_array_equal(np.sort(nodes), np.arange(90))
    np.testing.assert_array_equal(as_dense(graph)[np.ix_(nodes, nodes)], expected)
    np.testing.assert_array_equal(graph.volumes[nodes], expected.sum(axis=1))
    for rows in np.split(np.argsort(nodes), range(block, 90, block)):
        assert (np.diff(rows) > 0).all()


def test_most_edges_stay_in_their_block(monkeypatch):
    monkeypatch.setattr(graphs, "BLOCK", 250)
    X = np.random.default_rng(0).random((2000, 2))
    graph, _ = graphs.neighbor_graph(read_dataset(X, backend="cpu"), 10)
    sources = np.repeat(np.arange(2000), np.diff(graph.starts))
    assert (sources // 250 == graph.ends // 250).mean() > 0.7  # an eighth in row order


@pytest.mark.parametrize("model", [Leiden(), gpucvi.GraphLinkage(12)])
def test_blocks_do_not_depend_on_the_order_of_the_index(model, backend, monkeypatch):
    for module in graphs, _leiden:
        monkeypatch.setattr(module, "BLOCK", 64)
    X = make_rows("random", 600, 2)
    found = clone(model).set_params(backend=backend).fit_predict(X)
    without_tree = clone(model).set_params(metric="precomputed").fit_predict(cdist(X, X))
    np.testing.assert_array_equal(found, without_tree)


@pytest.mark.parametrize("model", [Leiden(0.1), gpucvi.GraphLinkage(5)])
def test_labels_come_back_by_row_from_many_blocks(model):
    random = np.random.default_rng(0)
    truth = random.integers(5, size=2 * graphs.BLOCK + 7)
    X = random.normal(size=(len(truth), 6)) + 20 * np.eye(5, 6)[truth]
    np.testing.assert_array_equal(model.fit_predict(X), by_first_row(truth))


@pytest.mark.parametrize("resolution", [0.5, 1, 2])
def test_some_seed_finds_the_best_partition_of_a_tiny_graph(resolution):
    partitions = every_partition(8)
    together = partitions[:, :, None] == partitions[:, None, :]
    for seed in range(12):
        weights = random_graph(seed, 8, 0.15)
        best = (together * pair_terms(weights, resolution)).sum(axis=(1, 2)).max()
        found = [communities(weights, resolution, -1, start) for start in range(10)]
        assert max(modularity(weights, each, resolution) for each in found) == pytest.approx(best)


@pytest.mark.parametrize("resolution", [0.02, 0.5, 1, 4, 30])
def test_at_the_end_no_move_and_no_merge_gains(resolution):
    for seed in range(12):
        weights = random_graph(seed, 80, 0.01 * (seed % 3))
        labels = communities(weights, resolution, -1, seed)
        terms = pair_terms(weights, resolution) * (1 - np.eye(80))
        members = np.eye(labels.max() + 2)[labels]  # the last community is empty
        pulls = terms @ members
        # Gains under 1e-9 of a node's volume are passed over.
        assert (pulls.max(axis=1) <= pulls[np.arange(80), labels] + 1e-9).all()
        assert np.triu(members.T @ pulls, 1).max() <= 1e-9


@pytest.mark.parametrize("resolution", [0.1, 1, 3])
def test_each_iteration_gives_connected_communities_and_loses_nothing(resolution):
    for seed in range(16):
        weights = random_graph(seed, 200, 0.003 * (seed % 3))
        found = [communities(weights, resolution, count, seed) for count in (1, 2, 3, -1)]
        assert all(all_connected(weights, labels) for labels in found)
        assert np.diff([modularity(weights, each, resolution) for each in found]).min() > -1e-12


@pytest.mark.parametrize("seed", range(4))
def test_refined_parts_are_connected_and_aggregate_to_their_sums(seed):
    weights, random = random_graph(seed, 100, 0.02), np.random.default_rng(seed)
    graph, parts = as_graph(weights), np.empty(100, np.uint32)
    labels = random.choice([3, 40, 99], 100).astype(np.uint32)
    assert not all_connected(weights, labels)

    n_parts = _refine(*graph, 0.5 / weights.sum(), random.permutation(100), labels, parts)
    coarse, coarse_labels = coarsen(graph, labels, parts, n_parts)

    assert 3 < n_parts < 100
    assert all_connected(weights, parts)
    np.testing.assert_array_equal(coarse_labels[parts], by_first_row(labels))
    members = np.eye(n_parts)[parts]
    sums = members.T @ weights @ members
    np.testing.assert_array_equal(as_dense(coarse), sums * (1 - np.eye(n_parts)))
    np.testing.assert_array_equal(coarse.volumes, sums.sum(axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_a_planted_partition_is_found(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(6, size=300)
    upper = np.triu(random.random((300, 300)) < np.where(truth[:, None] == truth, 0.5, 0.03), 1)
    labels = communities(upper + upper.T, seed=seed)
    np.testing.assert_array_equal(by_first_row(labels), by_first_row(truth))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
def test_separate_groups_are_found_under_each_metric(metric, backend):
    truth = np.arange(160) % 4
    X = np.random.default_rng(0).normal(size=(160, 20)) + 9 * np.eye(4, 20)[truth]
    model = Leiden(metric=metric, backend=backend).fit(
        cdist(X, X) if metric == "precomputed" else X
    )
    np.testing.assert_array_equal(model.labels_, truth)
    assert (model.n_clusters_, model.backend_, model.neighbors_) == (4, backend, "exact")


@pytest.mark.parametrize("kind", KINDS)
def test_every_backend_gives_the_same_connected_clusters(kind, backend):
    X = make_rows(kind)
    labels = Leiden(2, n_neighbors=10, backend=backend).fit_predict(X)
    np.testing.assert_array_equal(labels, Leiden(2, n_neighbors=10, backend="cpu").fit_predict(X))
    np.testing.assert_array_equal(labels, by_first_row(labels))
    weights = dense_graph(squared(X), 10)
    assert all_connected(weights, labels)
    assert modularity(weights, labels, 2) > modularity(weights, np.arange(150) % 3, 2)


def test_device_input_gets_device_output(cuda):
    import cupy

    assert isinstance(Leiden().fit_predict(cupy.asarray(make_rows("random"))), cupy.ndarray)


def test_resolution_runs_from_components_to_single_rows():
    X = make_rows("random")
    components = connected_components(dense_graph(squared(X), 15))[1]
    np.testing.assert_array_equal(Leiden(0).fit_predict(X), by_first_row(components))
    counts = [Leiden(value).fit(X).n_clusters_ for value in (0.02, 2, 10, 1e300, np.inf)]
    assert counts[0] < counts[1] < counts[2] < counts[3] == counts[4] == 150


def test_rows_with_many_copies_count_as_one(backend):
    X = make_rows("random", 60)
    rows = np.r_[np.arange(60), np.repeat([3, 7], 40)]
    model = Leiden(3, n_neighbors=8, backend=backend)
    np.testing.assert_array_equal(model.fit_predict(X[rows]), model.fit_predict(X)[rows])


@pytest.mark.parametrize("X", [[[1.0]], [[0.0], [1.0]], np.ones((40, 2))])
def test_the_smallest_graphs_are_one_cluster(X, backend):
    assert Leiden(backend=backend).fit_predict(X).tolist() == [0] * len(X)


def test_the_seed_decides_and_the_threads_do_not():
    X = np.random.default_rng(0).random((5000, 2))  # enough for the graph to be built in blocks
    with gpucvi.limits(n_jobs=1):
        expected = [Leiden(random_state=seed).fit_predict(X).tolist() for seed in range(3)]
    assert expected[0] != expected[1] != expected[2]
    data = read_dataset(X, backend="cpu")
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda seed: Leiden(random_state=seed).partition(data), range(3))
    assert [each.labels.tolist() for each in found] == expected


def test_a_sweep_builds_one_graph_and_equals_single_fits(backend, monkeypatch):
    X, resolutions, built, real = make_rows("random"), [0.1, 1, 5], [], graphs.Graph
    expected = [Leiden(value).fit_predict(X) for value in resolutions]
    monkeypatch.setattr(graphs, "Graph", lambda *arrays: built.append(1) or real(*arrays))
    found = gpucvi.sweep(X, Leiden(), resolution=resolutions, backend=backend)
    np.testing.assert_array_equal(list(found.values()), expected)
    assert len(built) == 1


def test_graph_linkage_shares_the_graph_and_neither_changes_it():
    X = make_rows("random")
    data = read_dataset(X, backend="cpu")
    for model in gpucvi.GraphLinkage(5), Leiden():
        np.testing.assert_array_equal(model.partition(data).labels, model.fit_predict(X))
    kept, fresh = (graphs.neighbor_graph(rows, 15)[0] for rows in (data, read_dataset(X)))
    assert communities_of(data, 15).weights is kept.weights
    for array, expected in zip(kept, fresh, strict=True):
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": -1}, "resolution must be a number of at least 0"),
        ({"resolution": np.nan}, "resolution must be"),
        ({"n_neighbors": 0}, "n_neighbors must be an integer"),
        ({"n_iterations": 0}, "n_iterations must be at least 1, or -1"),
        ({"n_iterations": 1.5}, "n_iterations must be an integer"),
        ({"random_state": "a"}, "random_state"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Leiden(**options).fit(make_rows("random", 20))


@parametrize_with_checks([Leiden(backend="cpu")])
def test_estimator_protocol(estimator, check):
    check(estimator)
