"""KMeans and the primitives under it."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from gpucvi import KMeans
from gpucvi.backend import get_backend
from gpucvi.backend.cpu import _centre_products, _centre_tree
from gpucvi.backend.cpu import centres as cpu_centres
from gpucvi.cluster._seeding import Seeding
from tests.reference.dense import KINDS, by_first_row, make_rows, squared


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (4200, 3, 7), (67, 128, 2), (301, 135, 5)])
def test_primitives_match_definitions(n, d, k, dtype, backend):
    random, chosen = np.random.default_rng(0), get_backend(backend)
    X, centres = random.normal(size=(n, d)).astype(dtype), random.normal(size=(k, d))
    weights, labels = random.integers(3, size=n) / 3, random.integers(-1, k, n, np.int32)
    put, host = chosen.arrays.asarray, chosen.arrays.to_host
    costs, rtol = squared(centres.astype(dtype), X), 50 * np.finfo(dtype).eps

    measured = host(chosen.centres.distances(put(X), put(centres)))
    assert_allclose(measured, costs, rtol)
    found, least = host(chosen.centres.nearest(put(X), put(centres))), measured.min(0)
    assert_array_equal(found, measured.argmin(0))
    assert_array_equal(host(chosen.centres.nearest_costs(put(X), put(centres), put(found))), least)

    capped, blocks = chosen.centres.try_seeds(put(X), put(weights), put(centres), put(measured[0]))
    assert_array_equal(host(capped), np.minimum(measured, measured[0]))
    assert_allclose(host(blocks), np.add.reduceat(host(capped) * weights, range(0, n, 256), axis=1))

    sums = host(chosen.centres.sums(put(X), put(weights), put(labels), put(centres)))
    for j, centre in enumerate(centres):
        own = weights * (labels == j)
        assert_allclose(sums[j], [*own @ (X - centre), own.sum(), (own > 0).sum()], atol=1e-10)
    assert_array_equal(sums, cpu_centres.sums(X, weights, labels, centres))


@pytest.mark.parametrize("d", [1, 2, 20, 130])
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"max_iter": 3}])
def test_iterations_match_scikit_learn(d, options, backend):
    X = make_rows("random", 400, d)
    weights = np.random.default_rng(0).random(len(X)) if d == 2 else None
    ours = KMeans(7, init=X[:7], backend=backend, engine="native", **options)
    theirs = cluster.KMeans(7, init=X[:7], **options).fit(X, sample_weight=weights)
    assert_array_equal(ours.fit_predict(X, sample_weight=weights), by_first_row(theirs.labels_))
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.cluster_centers_[ours.labels_], theirs.cluster_centers_[theirs.labels_])
    assert_allclose([ours.inertia_, -ours.score(X, sample_weight=weights)], theirs.inertia_)
    assert_allclose(ours.transform(X), np.sqrt(squared(X, ours.cluster_centers_)))


def test_transform_measures_many_centres_block_by_block(backend):
    X = make_rows("random", 530, 35)
    model = KMeans(300, init=X[:300], backend=backend, engine="native").fit(X[:300])
    assert_allclose(model.transform(X), np.sqrt(squared(X, model.cluster_centers_)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_result_is_a_fixed_point_on_every_backend(kind, dtype, backend):
    X = make_rows(kind, 2500).astype(dtype)
    model = KMeans(12, tol=0, backend=backend, engine="native").fit(X)
    means = [X[model.labels_ == j].mean(0, dtype=float) for j in range(12)]
    assert_allclose(model.cluster_centers_, means, atol=200 * np.finfo(dtype).eps)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.labels_, KMeans(12, tol=0, backend="cpu").fit_predict(X))


def test_the_split_into_tasks_changes_nothing(monkeypatch):
    X = make_rows("random", 9000)
    whole = KMeans(9, backend="cpu").fit(X)
    monkeypatch.setattr(cpu_centres, "_TASK", 1)
    assert_array_equal(KMeans(9, backend="cpu").fit(X).cluster_centers_, whole.cluster_centers_)


@pytest.mark.parametrize("kind", KINDS)
def test_seeds_are_distinct_prefixes_with_weight(kind, backend):
    X, weights = make_rows(kind, 700), np.arange(700) % 2 * 1.0

    def seeds(name, k):
        chosen = get_backend(name)
        arrays = map(chosen.arrays.asarray, (X, weights))
        return Seeding(chosen, *arrays, np.random.default_rng(0)).first(k)

    rows = seeds(backend, 25)
    assert rows[:6] == seeds(backend, 6)
    assert rows == seeds("cpu", 25)
    assert weights[rows].all()
    assert len(np.unique(X[rows], axis=0)) == 25


def test_seeds_find_separate_groups():
    groups = np.arange(2000) // 100
    X = np.random.default_rng(0).normal(size=(2000, 20)) + 100 * np.eye(20)[groups]
    for seed in range(5):
        assert_array_equal(KMeans(20, random_state=seed).fit_predict(X), groups)


def test_an_empty_cluster_takes_the_farthest_row(backend):
    X, init = make_rows("random"), np.array([[0, 0], [500.0, 0], [1, 1]])
    ours = KMeans(3, init=init, backend=backend, engine="native").fit(X)
    assert_array_equal(ours.labels_, by_first_row(cluster.KMeans(3, init=init).fit_predict(X)))


def test_empty_clusters_take_rows_that_differ(backend):
    X, init = np.c_[np.repeat([0.0, 10, 20, 30], [150, 9, 9, 9])], np.c_[[0.0, -100, -200, -300]]
    model = KMeans(4, init=init, max_iter=1, backend=backend, engine="native").fit(X)
    assert_array_equal(model.labels_, np.repeat(range(4), [150, 9, 9, 9]))


@pytest.mark.parametrize("init", ["k-means++", "random", np.arange(5.0)[:, None]])
def test_fewer_distinct_rows_than_clusters(init, backend):
    X = np.tile([[0.7], [0.1], [0.3]], (11, 1))
    with pytest.warns(ConvergenceWarning, match="Found 3 clusters for n_clusters=5"):
        model = KMeans(5, init=init, backend=backend, engine="native").fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 1, 2] * 11
    assert model.cluster_centers_.shape == (5, 1)
    assert model.n_iter_ < 10
    assert_allclose(model.cluster_centers_[:3], X[:3])


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_float32_of_any_size(scale):
    X = make_rows("random").astype(np.float32)
    assert_array_equal(KMeans(3).fit_predict(X * np.float32(scale)), KMeans(3).fit_predict(X))


def test_more_starts_never_lose_and_a_callable_may_start():
    X = make_rows("random")
    inertias = [KMeans(9, n_init=n_init).fit(X).inertia_ for n_init in (1, 3, 12)]
    assert inertias[0] >= inertias[1] >= inertias[2] != inertias[0]
    by_callable = KMeans(4, init=lambda X, k, random_state: X[:k]).fit(X)
    assert_array_equal(by_callable.labels_, KMeans(4, init=X[:4]).fit_predict(X))


def test_cosine_ignores_the_length_of_rows():
    X, lengths = make_rows("random", d=4), 2.0 ** (np.arange(150)[:, None] % 9)
    model = KMeans(3, metric="cosine").fit(X * lengths)
    assert_array_equal(model.labels_, KMeans(3).fit_predict(X / np.linalg.norm(X, axis=1)[:, None]))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(1, 512), (2, 513), (3, 1030), (8, 2049), (5, 4100)])
def test_the_tree_over_many_centres_finds_the_first_nearest(d, k, kind, dtype):
    X = make_rows(kind, 600 + k, d).astype(dtype)
    X, centres = X[:600], X[600:].astype(np.float64)
    assert _centre_tree.is_worthwhile(X, centres)
    measured = cpu_centres.distances(X, centres)
    assert_array_equal(cpu_centres.nearest(X, centres), measured.argmin(0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [1, 17, 150])
def test_the_tree_over_many_centres_changes_no_fit(k, kind, dtype, backend, monkeypatch):
    X = make_rows(kind, 2500, 3).astype(dtype)
    weights = np.random.default_rng(0).integers(4, size=len(X)) / 3
    options = {"init": X[:k], "tol": 0, "max_iter": 12}
    plain = KMeans(k, backend=backend, engine="native", **options).fit(X, sample_weight=weights)
    monkeypatch.setattr(_centre_tree, "is_worthwhile", lambda X, centres: True)
    searched = KMeans(k, backend="cpu", **options).fit(X, sample_weight=weights)
    assert_array_equal(searched.labels_, plain.labels_)
    assert_array_equal(searched.cluster_centers_, plain.cluster_centers_)
    assert searched.n_iter_ == plain.n_iter_


def make_hard_rows(kind, n, d, dtype):
    random = np.random.default_rng(d)
    if kind in KINDS:
        return make_rows(kind, n, d).astype(dtype)
    X = random.normal(size=(n, d))
    if kind == "tight":  # float32 products cannot tell a group's centres apart
        X = X * 1e-4 + random.normal(size=(3, d))[np.arange(n) % 3]
    elif kind == "outliers":
        X[::50] *= 1e13 if dtype == np.float32 else 1e100
    else:  # squared differences vanish
        X[1::2] *= 1e-23 if dtype == np.float32 else 1e-162
    return X.astype(dtype)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [*KINDS, "tight", "outliers", "tiny"])
@pytest.mark.parametrize(("d", "k"), [(3, 1), (30, 17), (30, 64), (133, 41)])
def test_products_change_no_label_and_no_fit(d, k, kind, dtype, monkeypatch):
    X = make_hard_rows(kind, 700, d, dtype)
    centres, options = X[:k].astype(np.float64), {"init": X[:k], "tol": 0, "max_iter": 8}
    plain = KMeans(k, backend="cpu", **options).fit(X)
    monkeypatch.setattr(_centre_products, "is_worthwhile", lambda X, n_rows, centres: n_rows > 0)
    measured = cpu_centres.distances(X, centres)
    assert_array_equal(cpu_centres.nearest(X, centres), measured.argmin(0))
    bounded = KMeans(k, backend="cpu", **options).fit(X)
    assert_array_equal(bounded.labels_, plain.labels_)
    assert_array_equal(bounded.cluster_centers_, plain.cluster_centers_)


def test_a_processor_without_avx512_gets_the_same_costs_and_products(tmp_path):
    script = """if True:
        import sys, numpy as np
        from gpucvi._runtime import lanes
        if sys.argv[1].endswith("narrow"):  # as on Arm
            lanes.register_bits = lambda: 128
        from gpucvi.backend.cpu import centres, tiles
        X = np.random.default_rng(0).integers(99, size=(80, 140)).astype(np.float32)
        costs = [centres.distances(X[:, :d] / 7, X[:7, :d] / 3.0) for d in (5, 37, 140)]
        factors = X[:, :9].copy(), X[:, :90].copy()  # wider ones may be rounded to int16
        products = [tiles.multiply(each[:7], tiles.condense(each)) for each in factors]
        np.savez(sys.argv[1], *costs, *products)
    """
    if not get_host_cpu_features().get("avx512f"):
        pytest.skip("the other tests run without AVX-512 here")
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    narrow = older | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name, environment in ("own", {}), ("older", older), ("narrow", narrow):
        command = [sys.executable, "-c", script, tmp_path / name]
        subprocess.run(command, env=os.environ | environment, check=True)
    for file in "older.npz", "narrow.npz":
        with np.load(tmp_path / "own.npz") as own, np.load(tmp_path / file) as other:
            for name in own:
                assert_array_equal(other[name], own[name])
