"""Indices on all pairs measure each distinct row once, and still equal their definitions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpucvi
from gpucvi.data import distinct, pair_sources
from gpucvi.data.dataset import read_dataset
from gpucvi.indices.internal import dbcv
from tests.reference import dense, dense_density, dense_pairwise


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(distinct, "_MANY_ROWS", 0)


def make(seed, n=400, n_points=70, k=4, d=2):
    """Copies of points on a grid, of which some are in two clusters."""
    random = np.random.default_rng(seed)
    points, classes = random.integers(1, 12, (n_points, d)), random.integers(k, size=n_points)
    rows = random.integers(n_points, size=n)
    return points[rows].astype(float), classes[rows]


def test_equal_rows_are_numbered_by_first_row(backend):
    X = make(0)[0] - 1
    X[(X == 0) & (np.arange(400) % 2 == 0)[:, None]] = -0.0
    data = read_dataset(X, backend=backend)
    expected = dense.by_first_row(np.unique(X + 0.0, axis=0, return_inverse=True)[1])
    np.testing.assert_array_equal(data.export(distinct.equal_rows(data).labels), expected)
    assert distinct.equal_rows(read_dataset(dense.make_rows("random"), backend=backend)) is None


def test_rows_with_equal_hashes_are_not_taken_for_copies(monkeypatch):
    monkeypatch.setattr(distinct, "hash_rows", lambda X: X[:, 0].astype(np.uint64))
    assert distinct.equal_rows(read_dataset(make(0)[0], backend="cpu")) is None


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("seed", "n_points"), [(0, 70), (1, 70), (2, 9)])
def test_sums_and_extremes_over_pairs(seed, n_points, metric, backend, monkeypatch):
    X, labels = make(seed, n_points=n_points)
    labels[0] = 9  # alone, though it equals other rows
    sizes, opened = [], pair_sources.Coordinates.__init__
    monkeypatch.setattr(
        pair_sources.Coordinates, "__init__", lambda *a: sizes.append(a[1].n_rows) or opened(*a)
    )
    D, options = dense_pairwise.distances(X, metric), {"metric": metric, "backend": backend}
    found = gpucvi.silhouette_samples(X, labels, **options)
    np.testing.assert_allclose(found, dense_pairwise.silhouettes(D, labels), atol=1e-12)
    expected = dense_pairwise.c_index(D, labels)
    assert gpucvi.c_index_score(X, labels, **options) == pytest.approx(expected, abs=1e-12)
    for between, within in (1, 1), (2, 1), (3, 2), (6, 2):
        found = gpucvi.generalized_dunn_score(X, labels, between=between, within=within, **options)
        assert found == pytest.approx(dense_pairwise.dunn(D, labels, between, within), abs=1e-12)
    assert max(sizes) <= n_points + 1


def test_a_c_index_whose_least_sum_is_that_of_copies(backend):
    X, labels = np.c_[np.repeat([0.0, 1, 5], 100)], np.arange(300) % 60
    expected = dense_pairwise.c_index(dense_pairwise.distances(X, "euclidean"), labels)
    assert gpucvi.c_index_score(X, labels, backend=backend) == pytest.approx(expected)


def test_workers_give_the_same_scores():
    (X, labels), indices = make(3), ["silhouette", "generalized_dunn", "c_index"]
    expected = gpucvi.evaluate(X, [labels, labels % 2], indices=indices)
    with ThreadPoolExecutor(2) as executor:
        found = gpucvi.evaluate(X, [labels, labels % 2], indices=indices, executor=executor)
    np.testing.assert_array_equal(found[indices], expected[indices])


def test_dbcv_keeps_its_ties(backend, monkeypatch):
    grown, prim_trees = [], dbcv.prim_trees
    monkeypatch.setattr(dbcv, "prim_trees", lambda *a: grown.append(len(a[2])) or prim_trees(*a))
    for seed in range(40 if backend == "cpu" else 6):
        X, labels = make(seed, 90, 3 + seed % 20, 3 + seed % 3, 1 + seed % 2)
        labels[::11] = -1
        expected = dense_density.dbcv(dense.squared(X), labels, X.shape[1], exact=True)
        assert gpucvi.dbcv_score(X, labels, backend=backend) == pytest.approx(expected, abs=1e-10)
    assert max(grown) <= 44


def test_dbcv_of_places(monkeypatch):
    X, labels = make(0)
    X = np.radians(X + 20 * labels[:, None])
    found = gpucvi.dbcv_score(X, labels, metric="haversine")
    monkeypatch.setattr(distinct, "_MANY_ROWS", 1000)
    assert found == pytest.approx(gpucvi.dbcv_score(X, labels, metric="haversine"), abs=1e-12)
