"""Ward's linkage, its micro-clusters, and principal axes."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import gpucvi
from gpucvi import Ward
from gpucvi.cluster import _ward_tree, ward
from gpucvi.cluster._micro_clusters import micro_clusters
from gpucvi.data import effort
from gpucvi.data.dataset import read_dataset
from gpucvi.data.principal_axes import find_axes, principal_axes
from tests.reference.dense import KINDS, by_first_row, make_rows, squared


def scatter(X, labels):
    return sum(((X[labels == c] - X[labels == c].mean(axis=0)) ** 2).sum() for c in set(labels))


def cheapest_merge(X, labels):
    sizes = np.bincount(labels)
    means = np.array([X[labels == c].mean(axis=0) for c in range(len(sizes))])
    costs = squared(means) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    return costs[np.triu_indices(len(sizes), 1)].min()


@pytest.mark.parametrize(("n", "d"), [(2, 1), (64, 1), (65, 3), (300, 17), (40, 500)])
def test_it_equals_scikit_learn(n, d, backend):
    X = make_rows("random", n, d)
    for k in sorted({1, 2, min(7, n), n // 2, n}):
        model = Ward(k, backend=backend).fit(X)
        expected = by_first_row(AgglomerativeClustering(k).fit_predict(X))
        np.testing.assert_array_equal(model.labels_, expected)
        assert (model.n_clusters_, model.backend_) == (k, backend)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_leaves", [None, 25])
def test_every_merge_is_a_cheapest_one(kind, max_leaves):
    X = make_rows(kind, 70)
    data = read_dataset(X, backend="cpu")
    counts = range(1, (max_leaves or 70) + 1)
    cuts = [Ward(k, max_leaves=max_leaves).partition(data).labels for k in counts]
    for k, coarse, fine in zip(counts, cuts, cuts[1:], strict=False):
        np.testing.assert_array_equal(fine, by_first_row(fine))
        assert len(set(zip(coarse, fine, strict=True))) == k + 1 == fine.max() + 1
        growth = scatter(X, coarse) - scatter(X, fine)
        assert growth == pytest.approx(cheapest_merge(X, fine), abs=1e-8)  # sums of about 1e4


@pytest.mark.parametrize("gap", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("unit", [1e-120, 1, 1e120])
def test_detail_that_float32_cannot_hold_is_kept(gap, unit):
    X = make_rows("random", 200, 3) + gap * (np.arange(200) % 2)[:, None]
    expected = hierarchy.fcluster(hierarchy.ward(X), 60, "maxclust")
    np.testing.assert_array_equal(Ward(60).fit_predict(X * unit), by_first_row(expected))


@pytest.mark.parametrize("d", [1, 2, 3, 6, 20])
def test_many_leaves_give_scipys_tree(d):
    X = np.random.default_rng(d).standard_t(2, (2500, d)) + 9 * (np.arange(2500) % 4)[:, None]
    tree, data = hierarchy.ward(X), read_dataset(X, backend="cpu")
    for k in 2, 40, 900:
        expected = by_first_row(hierarchy.fcluster(tree, k, "maxclust"))
        np.testing.assert_array_equal(Ward(k).partition(data).labels, expected)


def test_copies_are_linked_once_unless_they_must_part():
    X = make_rows("random", 50)[np.random.default_rng(0).integers(50, size=2500)]
    expected = by_first_row(hierarchy.fcluster(hierarchy.ward(X), 7, "maxclust"))
    np.testing.assert_array_equal(Ward(7).fit_predict(X), expected)
    assert Ward(60).fit(X).n_clusters_ == 60


def test_the_chain_goes_on_between_calls_of_the_kernel(monkeypatch):
    X = make_rows("random")
    expected = Ward(20).fit_predict(X)
    monkeypatch.setattr(_ward_tree, "_CALL", 1000)
    np.testing.assert_array_equal(Ward(20).fit_predict(X), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"n_axes": 2}, {"max_leaves": 30}])
def test_the_origin_does_not_matter(kind, options):
    X, model = make_rows(kind, d=4) + 1e9, Ward(12, **options)
    np.testing.assert_array_equal(model.fit_predict(X), model.fit_predict(X - 1e9))


def test_axes_cosine_and_float32(backend):
    X = make_rows("random", 120, 9).astype(np.float32)
    wide = X.astype(np.float64)
    for options, seen in [
        ({"n_axes": 3}, PCA(3).fit_transform(wide)),
        ({"metric": "cosine"}, normalize(wide)),
    ]:
        expected = by_first_row(AgglomerativeClustering(9).fit_predict(seen))
        np.testing.assert_array_equal(Ward(9, backend=backend, **options).fit_predict(X), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 19])
def test_micro_clusters_are_summarised_and_keep_equal_rows_together(kind, d):
    X = make_rows(kind, 200, d)
    groups, means, sizes = micro_clusters(X, 120)
    assert len(sizes) == min(120, len(np.unique(X, axis=0)))
    np.testing.assert_array_equal(groups, by_first_row(groups))
    np.testing.assert_array_equal(sizes, np.bincount(groups))
    expected = [X[groups == group].mean(axis=0) for group in range(len(sizes))]
    np.testing.assert_allclose(means, expected, atol=1e-12)
    assert (groups[:, None] == groups)[squared(X) == 0].all()


def test_micro_clusters_keep_a_small_distant_cluster():
    X = np.random.default_rng(0).normal(size=(3000, 10))
    truth = np.arange(3000) % 2
    truth[[7, 8, 9]] = 2
    X += np.array([0, 5, -30])[truth, None]
    np.testing.assert_array_equal(Ward(3, max_leaves=40).fit_predict(X), truth)


def test_equal_rows():
    X = np.full((100, 3), 0.1)
    assert Ward(3, n_axes=2).fit(X).n_clusters_ == 3
    assert Ward(3, max_leaves=10).fit(X).n_clusters_ == 1


def test_a_sweep_builds_one_tree(monkeypatch):
    calls = []
    monkeypatch.setattr(ward, "link", lambda *given: calls.append(1) or _ward_tree.link(*given))
    found = gpucvi.sweep(make_rows("random"), Ward(), n_clusters=[2, 3, 9])
    assert (found.table.n_clusters.tolist(), len(calls)) == ([2, 3, 9], 1)


def test_long_work_is_announced(monkeypatch):
    monkeypatch.setattr(effort, "_CORE_RATE", 100)
    with pytest.warns(UserWarning, match="hours. Set max_leaves"):
        Ward().fit(make_rows("random"))
    Ward(max_leaves=20).fit(make_rows("random"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ward(0), "n_clusters must be an integer"),
        (Ward(21), "n_clusters=21 needs at least 21 rows"),
        (Ward(n_axes=0), "n_axes must be an integer"),
        (Ward(5, max_leaves=4), "max_leaves must be an integer of at least 5"),
        (Ward(metric="manhattan"), "metric must be one of"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(make_rows("random", 20))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"n_axes": 2, "max_leaves": 12}])
def test_scikit_learn_checks(options):
    check_estimator(Ward(backend="cpu", **options))


@pytest.mark.parametrize("shape", [(200, 7), (30, 400), (300, 270), (270, 300)])
def test_principal_axes_equal_scikit_learn(shape, backend):
    X = make_rows("random", *shape)
    found = principal_axes(read_dataset(X, backend=backend), 5)
    expected = PCA(5, svd_solver="full").fit(X)  # whose axes also have their largest entry positive
    np.testing.assert_allclose(found.axes, expected.components_.T, atol=1e-9)
    np.testing.assert_allclose(found.rows, expected.transform(X), atol=1e-8)
    np.testing.assert_allclose(found.spreads, found.rows.std(axis=0))
    np.testing.assert_allclose(found.mean, X.mean(axis=0), atol=1e-12)


def test_principal_axes_depend_on_no_threads_and_no_earlier_request():
    X, found = make_rows("random", 1800, 300), []
    for n_jobs, earlier in (1, 3), (3, 70):
        with threadpool_limits(n_jobs), gpucvi.limits(n_jobs=n_jobs):
            data = read_dataset(X, backend="cpu")
            principal_axes(data, earlier)
            found.append(principal_axes(data, 8).rows)
    np.testing.assert_array_equal(*found)


def test_axes_without_variance_are_left_out():
    spreads, axes = find_axes(np.array([[3.0, -4, 0], [-3, 4, 0]]))
    np.testing.assert_allclose(spreads, [5])
    np.testing.assert_allclose(axes, [[-0.6], [0.8], [0]])
    spreads, axes = find_axes(np.zeros((4, 2)), 2)
    assert (spreads.tolist(), axes.tolist()) == ([0], [[1], [0]])


def test_axes_of_equal_variance_are_orthonormal():
    axes = find_axes(np.eye(300) - 1 / 300, 5)[1]
    np.testing.assert_allclose(axes.T @ axes, np.eye(5), atol=1e-12)
