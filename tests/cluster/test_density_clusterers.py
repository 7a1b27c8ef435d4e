"""DBSCAN, HDBSCAN and OPTICS against dense definitions and scikit-learn."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from gpucvi import DBSCAN, HDBSCAN, OPTICS
from gpucvi.data import effort
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry import reachability
from gpucvi.geometry.hierarchy import cut, hierarchy
from tests.reference.dense import KINDS, by_first_row, kruskal, make_rows, squared


def mutual_reachability(X, min_samples):
    cores = np.sort(squared(X), axis=1)[:, min_samples - 1]
    return np.maximum(squared(X), np.maximum(cores[:, None], cores))


def dense_dbscan(distances, eps, min_samples, weights=None, min_cluster_size=1):
    near = distances <= eps
    cores = np.flatnonzero(
        near @ (np.ones(len(near)) if weights is None else weights) >= min_samples
    )
    if len(cores) == 0:
        return np.full(len(near), -1), cores
    components = connected_components(near[np.ix_(cores, cores)])[1]
    labels = np.where(near[:, cores].any(1), components[distances[:, cores].argmin(1)], -1)
    labels[(labels[:, None] == labels).sum(1) < min_cluster_size] = -1
    return by_first_row(labels), cores


def dense_hdbscan(X, min_samples, least, method, epsilon):
    """Nested (rows, level, children) from Kruskal's merges, condensed and chosen by recursion."""
    nodes = [([row], np.inf, ()) for row in range(len(X))]
    for cost, i, j in kruskal(mutual_reachability(X, min_samples)):
        merged = nodes[i][0] + nodes[j][0], cost**-0.5 if cost else np.inf, (nodes[i], nodes[j])
        nodes = [merged if row in merged[0] else node for row, node in enumerate(nodes)]

    def choose(top, birth):
        node, stability = top, 0.0
        while True:
            rows, level, children = node
            large = [child for child in children if len(child[0]) >= least]
            stability += (level - birth) * (
                len(rows) - (len(large[0][0]) if len(large) == 1 else 0)
            )
            if len(large) != 1:
                break
            node = large[0]
        below = [choose(child, level) for child in large]
        offer = sum(value for value, _ in below)
        too_close = 1 / level < epsilon  # its children are born at a distance under epsilon
        if birth == 0 or (offer > stability if method == "eom" else below):
            if birth and too_close:
                return offer, [top[0]]
            return offer, [rows for _, clusters in below for rows in clusters]
        return stability, [top[0]]

    labels = np.full(len(X), -1)
    for number, rows in enumerate(choose(nodes[0], 0)[1]):
        labels[rows] = number
    return by_first_row(labels)


def dense_optics(distances, min_samples, limit=np.inf):
    n, distances = len(distances), np.where(distances <= limit, distances, np.inf)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reaches, sources, waiting, order = np.full(n, np.inf), np.full(n, -1), np.ones(n, bool), []
    for _ in range(n):
        row = np.flatnonzero(waiting)[reaches[waiting].argmin()]
        order.append(row)
        waiting[row] = False
        offers = np.maximum(distances[row], cores[row])
        better = waiting & (offers < reaches)
        reaches[better], sources[better] = offers[better], row
    return order, reaches, cores, sources


@pytest.mark.parametrize("kind", KINDS)
def test_hierarchy_cuts_are_components_and_runs(kind, backend):
    X = make_rows(kind, 90)
    data, costs = read_dataset(X, backend=backend), mutual_reachability(X, 3)
    tree = hierarchy(data, 3)
    assert_array_equal(data.export(tree.costs), [edge[0] for edge in kruskal(costs)])
    for cost in data.export(tree.costs)[::11]:
        labels = data.export(cut(data, tree, float(cost)))
        assert np.all(np.diff(labels[data.export(tree.places).argsort()]) >= 0)
        expected = connected_components(costs <= cost)[1]
        assert_array_equal(
            by_first_row(labels[data.export(data.positions)]), by_first_row(expected)
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples", [1, 5, 70, 151])
def test_dbscan_matches_definition(kind, min_samples, backend):
    X = make_rows(kind)
    data = read_dataset(X, backend=backend)
    for eps, least in [(0.4, 1), (1, 1), (1, 8), (5, 1), (np.inf, 1)]:
        labels, cores = dense_dbscan(squared(X), eps * eps, min_samples, min_cluster_size=least)
        model = DBSCAN(eps, min_samples=min_samples, min_cluster_size=least, backend=backend)
        found = model.set_params(engine="native").partition(data)
        assert found.n_clusters == labels.max() + 1
        assert_array_equal(data.export(found.labels), labels)
        assert_array_equal(model.fit_predict(X), labels)
        assert_array_equal(model.core_sample_indices_, cores)
        assert_array_equal(model.components_, X[cores])


@pytest.mark.parametrize(("low", "eps", "min_samples"), [(0, 2, 4), (-3, 3, 5), (0, 6, 30)])
def test_weighted_dbscan_matches_definition(low, eps, min_samples, backend):
    X = make_rows("tied")
    weights = np.random.default_rng(0).integers(low, 9, len(X)) / 4
    labels, cores = dense_dbscan(squared(X), eps * eps, min_samples, weights)
    model = DBSCAN(eps, min_samples=min_samples, backend=backend, engine="native")
    assert 0 < len(cores) < len(X)
    assert_array_equal(model.fit_predict(X, sample_weight=weights), labels)
    assert_array_equal(model.core_sample_indices_, cores)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
def test_every_metric_matches_scikit_learn(metric, backend):
    X = make_rows("random", 120, 3)
    distances = cdist(
        X, X, {"manhattan": "cityblock", "precomputed": "chebyshev"}.get(metric, metric)
    )
    np.fill_diagonal(distances, 0)
    X, eps = distances if metric == "precomputed" else X, np.quantile(distances, 0.05)
    options, dense = {"metric": metric, "backend": backend}, {"metric": "precomputed"}

    ours, theirs = DBSCAN(eps, **options).fit(X), cluster.DBSCAN(eps, **dense).fit(distances)
    cores = theirs.core_sample_indices_
    assert_array_equal(ours.core_sample_indices_, cores)
    assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
    assert_array_equal(by_first_row(ours.labels_[cores]), by_first_row(theirs.labels_[cores]))

    theirs = cluster.HDBSCAN(min_samples=2, copy=True, **dense).fit(distances)
    ours = HDBSCAN(min_samples=2, **options).fit(X)
    assert_array_equal(ours.labels_, by_first_row(theirs.labels_))
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-9)

    ours, theirs = OPTICS(**options).fit(X), cluster.OPTICS(**dense).fit(distances)
    assert_array_equal(ours.ordering_, theirs.ordering_)
    assert_array_equal(ours.predecessor_, theirs.predecessor_)
    assert_allclose(ours.reachability_, theirs.reachability_, rtol=1e-9)
    assert_array_equal(ours.labels_, by_first_row(theirs.labels_))


def test_dbscan_on_unix_times(backend):
    X = 1527000000 + np.array([[0], [0.3], [0.6], [5], [5.3], [5.6]])
    assert DBSCAN(0.5, min_samples=2, backend=backend).fit_predict(X).tolist() == [0, 0, 0, 1, 1, 1]


def test_one_row_and_equal_rows(backend):
    data = read_dataset([[1.0]], backend=backend)
    assert data.export(DBSCAN(min_samples=1).partition(data).labels).tolist() == [0]
    assert DBSCAN(backend=backend).fit_predict([[1.0]]).tolist() == [-1]
    X = np.ones((40, 2))
    assert not DBSCAN(backend=backend).fit_predict(X).any()
    assert not OPTICS(backend=backend).fit_predict(X).any()
    assert (HDBSCAN(backend=backend).fit_predict(X) == -1).all()
    assert (HDBSCAN(allow_single_cluster=True, backend=backend).fit(X).probabilities_ == 1).all()


@pytest.mark.parametrize("kind", KINDS)
def test_hdbscan_matches_definition(kind, backend):
    X = make_rows(kind, 100)
    data = read_dataset(X, backend=backend)
    settings = itertools.product([1, 4], [2, 6, 60], ["eom", "leaf"], [0, 0.6, 2.1])
    for min_samples, least, method, epsilon in settings:
        model = HDBSCAN(least, min_samples=min_samples, cluster_selection_method=method)
        model.set_params(cluster_selection_epsilon=epsilon)
        expected = dense_hdbscan(X, min_samples, least, method, epsilon)
        assert_array_equal(data.export(model.partition(data).labels), expected)


@pytest.mark.parametrize("seed", range(30))
def test_hdbscan_options_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    X = make_rows("random", seed=seed) if seed % 2 else random.normal(size=(150, 2))
    options = {
        "min_samples": 2,  # a larger one makes ties, which scikit-learn breaks in another order
        "min_cluster_size": int(random.choice([3, 8, 20, 90])),
        "cluster_selection_method": str(random.choice(["eom", "leaf"])),
        "allow_single_cluster": bool(random.integers(2)),
        "max_cluster_size": [None, 40][random.integers(2)],
    }
    ours, theirs = HDBSCAN(**options).fit(X), cluster.HDBSCAN(copy=True, **options).fit(X)
    assert_array_equal(ours.labels_, by_first_row(theirs.labels_))
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-9)


def test_hdbscan_rises_to_the_root_only_if_allowed():
    X, options = [[0], [1], [2], [6], [7], [8], [40]], {"cluster_selection_epsilon": 5}
    assert HDBSCAN(2, **options).fit_predict(X).tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert HDBSCAN(2, allow_single_cluster=True, **options).fit_predict(X).tolist() == [0] * 6 + [
        -1
    ]


def test_hdbscan_defaults_match_scikit_learn_up_to_ties():
    X = make_rows("random", 600)
    theirs = cluster.HDBSCAN(20, copy=True).fit_predict(X)
    assert adjusted_rand_score(HDBSCAN(20).fit_predict(X), theirs) > 0.98


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("by_tree", [False, True])
def test_optics_ordering_matches_definition(kind, by_tree, monkeypatch):
    monkeypatch.setattr(reachability, "_uses_tree", lambda data: by_tree)
    settings = itertools.product([1, 2, 5], [2, 9], [np.inf, 4], ["euclidean", "manhattan"])
    for seed, (d, min_samples, max_eps, metric) in enumerate(settings):
        X = make_rows(kind, 200 + seed, d, seed)
        if metric == "euclidean":
            order, reaches, cores, sources = dense_optics(squared(X), min_samples, max_eps**2)
            reaches, cores = np.sqrt(reaches), np.sqrt(cores)
        else:
            distances = sum(abs(column[:, None] - column) for column in X.T)
            order, reaches, cores, sources = dense_optics(distances, min_samples, max_eps)
        if np.isinf(reaches).all():
            continue
        model = OPTICS(min_samples=min_samples, max_eps=max_eps, metric=metric).fit(X)
        assert_array_equal(model.ordering_, order)
        assert_array_equal(model.reachability_, reaches)
        assert_array_equal(model.core_distances_, cores)
        assert_array_equal(model.predecessor_, sources)


@pytest.mark.parametrize("seed", range(6))
def test_optics_ordering_of_heavy_tails(seed, monkeypatch):
    """Waiting points then search for their own best offers."""
    monkeypatch.setattr(reachability, "_uses_tree", lambda data: True)
    X = np.random.default_rng(seed).standard_t(1, (900, 2 + seed % 2))
    X, max_eps = X.round() if seed < 3 else X, 30.0 if seed % 3 == 0 else np.inf
    order, reaches, _, sources = dense_optics(squared(X), 4 + 5 * seed, max_eps**2)
    model = OPTICS(min_samples=4 + 5 * seed, max_eps=max_eps).fit(X)
    assert_array_equal(model.ordering_, order)
    assert_array_equal(model.reachability_, np.sqrt(reaches))
    assert_array_equal(model.predecessor_, sources)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_optics_extraction_matches_scikit_learn(kind):
    X = make_rows(kind, 400)
    settings = itertools.product([2, 0.02], [0, 0.02, 0.2], [None, 0.1], [True, False], [np.inf, 1])
    for min_samples, xi, size, correct, max_eps in settings:
        options = {"min_samples": min_samples, "xi": xi, "min_cluster_size": size}
        ours = OPTICS(predecessor_correction=correct, max_eps=max_eps, **options).fit(X)
        plot = {"reachability": ours.reachability_, "ordering": ours.ordering_}
        labels, valleys = cluster.cluster_optics_xi(
            predecessor=ours.predecessor_, predecessor_correction=correct, **plot, **options
        )
        assert_array_equal(ours.cluster_hierarchy_, valleys.reshape(-1, 2))
        assert_array_equal(ours.labels_, by_first_row(labels))
    for eps in 0.3, 1:
        labels = cluster.cluster_optics_dbscan(core_distances=ours.core_distances_, eps=eps, **plot)
        ours.set_params(cluster_method="dbscan", eps=eps).fit(X)
        assert_array_equal(ours.labels_, by_first_row(labels))
        assert not hasattr(ours, "cluster_hierarchy_")


def test_optics_warns_of_all_noise_and_of_long_runs(monkeypatch):
    X = make_rows("random", 30)
    with pytest.warns(UserWarning, match="Raise max_eps"):
        assert (OPTICS(max_eps=1e-6).fit_predict(X) == -1).all()
    monkeypatch.setattr(effort, "_CORE_RATE", 0.25)
    with pytest.warns(UserWarning, match="may take 2.0 hours"):
        OPTICS().fit(X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("min_samples", [4, 70])
def test_dbscan_takes_the_lesser_half_of_a_rounded_matrix(dtype, min_samples, backend):
    rng = np.random.default_rng(0)
    grid = rng.integers(24, size=(300, 2))
    exact = np.abs(grid[:, None] - grid).sum(axis=2)
    rounded = (exact * (1 + 1e-6 * rng.integers(-1, 3, exact.shape))).astype(dtype)
    eps = 2 if min_samples == 4 else 9  # many pairs lie within it from one end only
    model = DBSCAN(eps, min_samples=min_samples, metric="precomputed", backend=backend)
    expected = model.fit_predict(np.minimum(rounded, rounded.T)), model.core_sample_indices_
    np.testing.assert_array_equal(model.fit_predict(rounded), expected[0])
    np.testing.assert_array_equal(model.core_sample_indices_, expected[1])
