"""Graphs and forests that are made from neighbour lists, against dense definitions."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

import gpucvi
from gpucvi._runtime.budget import Budget, current
from gpucvi.backend import get_backend
from gpucvi.cluster.shrunk_graph import shrink
from gpucvi.data.dataset import read_dataset
from gpucvi.data.rows import Rows
from gpucvi.geometry.list_forest import TreeDataset, graph_tree, spread_donors

CPU = get_backend("cpu")


def lists_of(X, k):
    squares = ((X[:, None] - X[None]) ** 2).sum(axis=2).astype(np.float32)
    np.fill_diagonal(squares, np.inf)
    near = np.argsort(squares, axis=1, kind="stable")[:, :k].astype(np.int32)
    return near, np.take_along_axis(squares, near, 1)


def blobs(sizes, n_columns=2, apart=30, seed=0):
    random = np.random.default_rng(seed)
    y = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return random.normal(size=(len(y), n_columns)) + apart * y[:, None], y


def spoiled_lists(seed):
    """Return lists with ties, far neighbours and missing ones, as an approximate search gives."""
    random = np.random.default_rng(seed)
    X = np.unique(blobs([70, 50, 31], apart=[3, 30][seed % 2], seed=seed)[0].round(1), axis=0)
    near, costs = lists_of(random.permutation(X), 9)
    kept = np.sort(np.argsort(random.random(near.shape), axis=1)[:, :6], axis=1)
    near, costs = (np.take_along_axis(part, kept, 1) for part in (near, costs))
    near[::7, -2:], costs[::7, -2:] = -1, np.inf
    return near, costs


def dense_weights(near):
    n, k = near.shape
    sets = [{row, *near[row]} - {-1} for row in range(n)]
    weights = np.zeros((n, n), np.int64)
    for row in range(n):
        for other in sets[row] - {row}:
            shared = len(sets[row] & sets[other])
            weights[row, other] = math.ceil(1024 * shared / (2 * (k + 1) - shared))
    return weights


def dense_costs(near, costs, cores):
    dense = np.full((len(near),) * 2, np.inf)
    for (row, slot), other in np.ndenumerate(near):
        if other >= 0:
            dense[row, other] = dense[other, row] = max(costs[row, slot], cores[row], cores[other])
    return dense


def same(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.mark.parametrize("seed", range(2))
def test_the_shrunk_graph_adds_up_the_jaccard_weights(backend, seed):
    backend, (near, costs) = get_backend(backend), spoiled_lists(seed)
    shrunk = shrink(backend, near, costs)
    groups, weights = backend.arrays.to_host(shrunk.groups), dense_weights(near)
    members = np.eye(shrunk.n_groups, dtype=np.int64)[groups]
    expected = members.T @ (weights + weights.T) @ members
    starts, ends, sums, volumes = shrunk.graph
    assert 3 <= shrunk.n_groups < len(near) / 2
    assert sums.min() > 0
    np.testing.assert_array_equal(shrunk.sizes, members.sum(axis=0))
    np.testing.assert_array_equal(volumes, expected.sum(axis=1))
    np.fill_diagonal(expected, 0)
    np.testing.assert_array_equal(
        csr_array((sums, ends, starts), expected.shape).toarray(), expected
    )
    assert shrunk.n_components == connected_components(weights)[0]


@pytest.mark.parametrize("seed", range(2))
def test_refining_is_a_weighted_vote(backend, seed):
    backend, (near, costs) = get_backend(backend), spoiled_lists(seed)
    weights = dense_weights(near)
    labels = expected = np.random.default_rng(seed).integers(-1, 4, len(near))
    for _ in range(2):
        votes = [
            max([row, *near[row][near[row] >= 0]], key=lambda x: own[expected == expected[x]].sum())
            for row, own in enumerate(weights)
        ]
        expected = expected[votes]
    found = shrink(backend, near, costs).refine(labels, 2)
    np.testing.assert_array_equal(backend.arrays.to_host(found), expected)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (4, 3), (40, 15), (40, 16), (40, 17), (50, 35)])
def test_lists_of_any_length_are_weighed(backend, n, k):
    backend, (near, costs) = get_backend(backend), lists_of(blobs([n])[0], k)
    weights = backend.arrays.to_host(shrink(backend, near, costs).lists.weights)
    np.testing.assert_array_equal(weights, np.take_along_axis(dense_weights(near), near, 1))


def test_linkage_merges_the_closest_groups():
    shrunk = shrink(CPU, *lists_of(blobs([150, 100], apart=2)[0], 8))
    starts, ends, sums, volumes = shrunk.graph
    weights, labels = csr_array((sums, ends, starts)).toarray(), np.arange(shrunk.n_groups)
    for k in range(shrunk.n_groups - 1, 0, -1):
        members = np.eye(shrunk.n_groups)[labels][:, np.unique(labels)]
        totals = volumes @ members
        closeness = np.triu(members.T @ weights @ members / np.outer(totals, totals), 1)
        a, b = np.unique(labels)[list(np.unravel_index(closeness.argmax(), closeness.shape))]
        labels[labels == b] = a
        assert shrunk.strengths[-k] == pytest.approx(closeness.max(), rel=1e-12)
        assert same(shrunk.linkage_cut(k), labels)
    np.testing.assert_array_equal(shrunk.linkage_cut(10**6), np.arange(shrunk.n_groups))


@pytest.mark.parametrize("n_columns", [1, 2, 20])
def test_clusters_of_any_size_are_made_of_whole_micro_clusters(n_columns):
    X, y = blobs([400, 100, 50, 20, 20, 12, 12], n_columns)
    shrunk = shrink(CPU, *lists_of(X, 15))
    assert len(set(zip(shrunk.groups, y, strict=True))) == shrunk.n_groups


def test_cuts_and_leiden_find_blobs():
    X, y = blobs([100, 60, 40, 20], 5)
    shrunk = shrink(CPU, *lists_of(X, 15))
    for labels in shrunk.linkage_cut(4), shrunk.leiden(0.1, seed=1):
        assert same(shrunk.refine(shrunk.by_row(labels)), y)


@pytest.mark.parametrize("n_copies", [3, 20, 60])
def test_copies_stay_together_and_in_their_cluster(backend, n_copies):
    backend, (X, y) = get_backend(backend), blobs([120, 120], 3)
    repeated = np.argsort(((X - 30 * y[:, None]) ** 2).sum(axis=1))[:80:20]
    rows = np.r_[np.arange(len(X)), np.repeat(repeated, n_copies)]
    rows = np.random.default_rng(0).permutation(rows)
    shrunk = shrink(backend, *lists_of(X[rows], 15))
    groups = backend.arrays.to_host(shrunk.groups)
    assert len(set(zip(rows, groups, strict=True))) == len(X)
    assert shrunk.sizes.sum() == len(rows)
    for labels in shrunk.linkage_cut(2), shrunk.leiden(0.05):
        assert same(backend.arrays.to_host(shrunk.refine(shrunk.by_row(labels))), y[rows])
    listed = backend.arrays.to_host(shrunk.lists.near)
    for point, others in enumerate(listed):
        assert len(set(others) - {point}) == (others != point).sum()


@pytest.mark.parametrize("n_repeated", [10, 270])  # a search for a few points, and for all
def test_points_that_copies_cut_off_are_searched_again(backend, n_repeated):
    backend, (X, y) = get_backend(backend), blobs([140, 140], 3)
    X[0] += 5  # no other row lists it
    rows = np.r_[np.arange(len(X)), np.repeat(np.arange(n_repeated), 6)]
    lists, order = lists_of(X[rows], 6), np.arange(len(rows))[::-1]
    assert shrink(backend, *lists).n_components > 2
    shrunk = shrink(backend, *lists, order, Rows(backend, backend.arrays.asarray(X[rows])))
    assert shrunk.n_components == 2
    assert same(backend.arrays.to_host(shrunk.by_row(shrunk.linkage_cut(2))), y[rows])
    near, _, first_rows, point_of = map(backend.arrays.to_host, shrunk.lists[1:])
    found = first_rows[near[point_of[:n_repeated]]]
    np.testing.assert_array_equal(found, lists_of(X, 6)[0][:n_repeated])


def test_a_cut_into_few_clusters_keeps_the_largest_components_apart():
    X, y = blobs([20, 60, 25, 80], 3)
    shrunk = shrink(CPU, *lists_of(X, 10))
    assert same(shrunk.by_row(shrunk.linkage_cut(2)), y == 1)


def test_copies_are_found_whichever_of_them_a_list_names(backend):
    backend = get_backend(backend)
    near = np.array([[4], [3], [4], [2], [2], [6], [5]])
    shrunk = shrink(backend, near, np.zeros(near.shape))
    assert backend.arrays.to_host(shrunk.groups).tolist() == [0, 0, 0, 0, 0, 1, 1]
    assert shrunk.leiden(1.0).tolist() == [0, 1]


def test_rows_that_are_all_equal_are_one_cluster(backend):
    backend, lists = get_backend(backend), lists_of(np.zeros((30, 2)), 5)
    shrunk = shrink(backend, *lists)
    assert shrunk.n_components == 1
    assert shrunk.linkage_cut(2).tolist() == shrunk.leiden(1.0).tolist() == [0]
    assert backend.arrays.to_host(graph_tree(backend, *lists).costs).tolist() == [0] * 29


@pytest.mark.parametrize(("seed", "min_samples"), [(0, 1), (1, 1), (2, 5), (3, 4)])
def test_the_tree_is_the_minimum_spanning_forest_joined_up(backend, seed, min_samples):
    backend, (near, costs) = get_backend(backend), spoiled_lists(seed)
    n = len(near)
    dense = dense_costs(near, costs, np.c_[np.zeros(n), costs][:, min_samples - 1])
    expected = minimum_spanning_tree(csr_array(np.where(dense < np.inf, dense, 0)))
    tree = graph_tree(backend, near, costs, min_samples)
    tails, heads, reaches, components = map(backend.arrays.to_host, tree)
    within = slice(expected.nnz)
    assert len(reaches) == n - 1
    assert connected_components(csr_array((np.ones(n - 1), (tails, heads)), (n, n)))[0] == 1
    assert same(components, connected_components(expected)[1])
    np.testing.assert_array_equal(reaches[within], np.sort(expected.data))
    np.testing.assert_array_equal(reaches[within], dense[tails[within], heads[within]])
    assert (reaches[expected.nnz :] > expected.data.max()).all()


def test_hdbscan_and_tree_cut_take_the_tree_without_a_search(backend, monkeypatch):
    X, y = blobs([90, 60, 40], 4)
    data = read_dataset(X, backend=backend)
    monkeypatch.setattr("gpucvi.data.dataset.SearchIndex", None)
    spanned = TreeDataset(data, graph_tree(data.backend, *lists_of(X, 15)))
    for model in gpucvi.HDBSCAN(25, min_samples=5), gpucvi.TreeCut(3):
        assert same(data.backend.arrays.to_host(model.partition(spanned)[0]), y)


@pytest.mark.parametrize(("seed", "n_sources"), [(0, 0), (0, 4), (1, 1), (2, 12), (3, 5), (3, 999)])
def test_donors_come_by_the_path_with_the_shortest_longest_edge(backend, seed, n_sources):
    backend, (near, costs) = get_backend(backend), spoiled_lists(seed)
    n = len(near)
    is_source = np.arange(n) < n_sources
    donors = backend.arrays.to_host(spread_donors(backend, near, costs, is_source))
    direct = np.array(
        [next((x for x in (row, *near[row]) if 0 <= x < n_sources), -1) for row in range(n)]
    )
    paths = dense_costs(near, costs, np.zeros(n))
    for via in range(n):
        paths = np.minimum(paths, np.maximum(paths[:, via, None], paths[via]))
    for row in range(n):
        least = paths[row, direct >= 0].min(initial=np.inf)
        if direct[row] >= 0 or least == np.inf:
            assert donors[row] == direct[row]
        else:
            assert donors[row] in direct[(direct >= 0) & (paths[row] == least)]


def everything(backend, near, costs, order=None):
    shrunk = shrink(backend, near, costs, order)
    on_backend = [
        shrunk.groups,
        shrunk.refine(shrunk.by_row(shrunk.leiden(2.0))),
        spread_donors(backend, near, costs, np.arange(len(near)) % 90 == 0, order),
        *graph_tree(backend, near, costs, 5, order),
    ]
    return [*shrunk.graph, shrunk.linkage_cut(7), *map(backend.arrays.to_host, on_backend)]


def test_backends_agree(cuda):
    lists = lists_of(blobs([200, 150], apart=3)[0].round(1), 10)
    found = everything(get_backend(cuda), *lists, np.random.default_rng(0).permutation(350))
    np.testing.assert_equal(found, everything(CPU, *lists))


def test_the_thread_count_and_the_order_of_visits_change_nothing():
    X = blobs([9000, 5000], apart=3)[0].round(2)
    distances, near = KDTree(X).query(X, 11)
    found = []
    for n_threads, order in (1, None), (3, np.argsort(X[:, 0])):
        token = current.set(Budget(n_threads=n_threads))
        try:
            found.append(everything(CPU, near[:, 1:], distances[:, 1:] ** 2, order))
        finally:
            current.reset(token)
    np.testing.assert_equal(*found)


def test_bad_arguments_are_named():
    near, costs = lists_of(blobs([20])[0], 3)
    with pytest.raises(ValueError, match="same shape"):
        shrink(CPU, near, costs[:, :2])
    with pytest.raises(ValueError, match="min_samples must be from 1 to 4"):
        graph_tree(CPU, near, costs)
    with pytest.raises(ValueError, match="n_clusters must be at least 1"):
        shrink(CPU, near, costs).linkage_cut(0)
