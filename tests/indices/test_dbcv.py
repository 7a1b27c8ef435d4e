import numpy as np
import pytest
from sklearn.datasets import make_moons

from gpucvi.backend import get_backend
from gpucvi.data import effort
from gpucvi.indices.internal.dbcv import dbcv_score
from gpucvi.neighbors import search_index as index
from tests.reference import dense, dense_density

# Core distances are kept to 40 bits.
TOLERANCE = 1e-10


def noisy_labels(n, seed=0):
    """The groups of `make_rows`, with noise, a singleton, a pair and a triple."""
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(n) < 0.1, -1, np.arange(n) % 3)
    labels[rng.choice(n, 6, replace=False)] = [7, 8, 8, 9, 9, 9]
    return labels


def test_known_values(backend):
    X, labels = make_moons(300, noise=0.05, random_state=1782)
    assert dbcv_score(X, labels, backend=backend) == pytest.approx(0.909423, abs=1e-6)
    X, labels = np.c_[[0, 0, 1, 3, 7, 20, 21, 30, 30, 30, 50]], [0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 3]
    assert dbcv_score(X, labels, backend=backend) == pytest.approx(0.895081, abs=1e-6)


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
@pytest.mark.parametrize("d", [3, 7])
def test_matches_the_definition(kind, metric, d, backend):
    X, labels = dense.make_rows(kind, d=d) + 0.5, noisy_labels(150)
    matrix = dense_density.distances(X, metric)
    given, options = (matrix, {"n_features": d}) if metric == "precomputed" else (X, {})
    actual = dbcv_score(given, labels, metric=metric, backend=backend, **options)
    assert actual == pytest.approx(dense_density.dbcv(matrix**2, labels, d), abs=TOLERANCE)


def test_ties_fall_as_in_exact_arithmetic(backend):
    for seed in range(150 if backend == "cpu" else 25):
        rng = np.random.default_rng(seed)
        n, d = rng.integers(4, 40), rng.integers(1, 4)
        labels = rng.integers(-1, rng.integers(2, 6), size=n)
        X = rng.integers(rng.integers(2, 8), size=(n, d)) + 3 * (seed % 3) * labels[:, None]
        expected = dense_density.dbcv(dense.squared(X), labels, int(d), exact=True)
        assert dbcv_score(X, labels, backend=backend) == pytest.approx(expected, abs=TOLERANCE)


def test_row_order_decides_as_defined_on_symmetric_grids(backend):
    grid = np.indices((5, 6)).reshape(2, -1).T
    X, labels, seen = np.r_[grid, grid[:, ::-1] + [6, 2]], np.arange(60) // 30, set()
    for seed in range(6):
        order = np.random.default_rng(seed).permutation(60)
        expected = dense_density.dbcv(dense.squared(X[order]), labels[order], 2, exact=True)
        for shift in 0, 1e9:
            actual = dbcv_score(X[order] + shift, labels[order], backend=backend)
            assert actual == pytest.approx(expected, abs=TOLERANCE)
        seen.add(round(expected, 6))
    assert len(seen) > 1


@pytest.mark.parametrize(("d", "power"), [(2, 2), (5, 5), (5, 1536)])
def test_sums_have_the_same_bits_in_any_order_and_on_every_backend(d, power, backend):
    X = dense.make_rows("repeated", 301, d)
    runs = np.zeros(301, np.int32), np.full(301, 301, np.int32)
    rows = np.arange(301, dtype=np.int32)
    nearest, sums = get_backend("cpu").powers.inverse_sums(X, "euclidean", rows, *runs, power)
    s = np.where(dense.squared(X) > 0, dense.squared(X), np.inf)
    np.testing.assert_array_equal(nearest, s.min(axis=1))
    np.testing.assert_allclose(sums, ((nearest[:, None] / s) ** power).sum(axis=1), rtol=1e-12)

    chosen, order = get_backend(backend), np.random.default_rng(0).permutation(rows)
    points, *members = map(chosen.arrays.asarray, (X, order, *runs))
    shuffled = chosen.powers.inverse_sums(points, "euclidean", *members, power)
    np.testing.assert_array_equal(chosen.arrays.to_host(shuffled[1]), sums[order])


@pytest.mark.parametrize(("n", "d", "k"), [(900, 2, 2), (900, 2, 200), (1400, 50, 3)])
def test_large_and_many_clusters(n, d, k):
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, k, size=n)
    X = rng.normal(size=(n, d)) + 4 * rng.normal(size=(k, d))[labels]
    expected = dense_density.dbcv(dense.squared(X), labels, d)
    assert dbcv_score(X, labels, backend="cpu") == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("metric", "scale"), [("cosine", 1), ("euclidean", 1e-3), ("euclidean", 9)]
)
def test_embeddings_do_not_overflow(metric, scale, backend):
    X, labels = (scale * dense.make_rows("random", 90, 768)).astype(np.float32), np.arange(90) % 3
    expected = dense_density.dbcv(dense_density.distances(X, metric) ** 2, labels, 768)
    # Rows of length 1 are rounded to float32.
    assert dbcv_score(X, labels, metric=metric, backend=backend) == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_units_do_not_matter(metric, scale):
    X, labels = dense.make_rows("tied"), noisy_labels(150)
    assert dbcv_score(X * scale, labels, metric=metric) == dbcv_score(X, labels, metric=metric)


@pytest.mark.parametrize("labels", [[-1] * 4, [0] * 4, [0, 1, 2, 3], [0, 0, 1, -1]])
def test_under_two_clusters_score_0(labels, backend):
    assert dbcv_score([[0], [1], [5], [7]], labels, backend=backend) == 0


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_single_precision_searched_by_tiles(metric, backend, monkeypatch):
    monkeypatch.setattr(index, "choose_engine", lambda *_: "tiles")
    X, labels = dense.make_rows("repeated", d=40).astype(np.float32), noisy_labels(150)
    matrix, options = dense_density.distances(X, "euclidean"), {}
    if metric == "precomputed":
        X, options = matrix.astype(np.float32), {"n_features": 40}
        matrix = X.astype(float)
    actual = dbcv_score(X, labels, metric=metric, backend=backend, **options)
    assert actual == pytest.approx(dense_density.dbcv(matrix**2, labels, 40), abs=TOLERANCE)


def test_equal_rows(backend):
    labels = np.arange(40) % 2
    assert dbcv_score(np.ones((40, 2)), labels, backend=backend) == 0
    assert dbcv_score(labels[:, None], labels, backend=backend) == 1


def test_very_many_equal_rows_need_no_pass_over_pairs():
    labels = np.arange(300_000) % 3 - 1
    assert dbcv_score(labels[:, None], labels, backend="cpu") == pytest.approx(2 / 3)


def test_long_work_is_announced(monkeypatch):
    monkeypatch.setattr(effort, "_LONG", 0)
    with pytest.warns(UserWarning, match="clusters of up to 50 rows.*Use DISCO"):
        dbcv_score(dense.make_rows("random"), np.arange(150) % 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "precomputed"}, "exponent is the number of features"),
        ({"metric": "precomputed", "n_features": 0}, "n_features must be an integer"),
        ({"metric": "precomputed", "n_features": 2**70}, "n_features must be an integer from 1 to"),
        ({"n_features": 4}, "only for metric='precomputed'"),
        ({"metric": "chebyshev"}, "cannot use metric='chebyshev'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        dbcv_score(1 - np.eye(4), [0, 0, 1, 1], **options)


def test_a_precomputed_diagonal_is_ignored(backend):
    matrix, labels = dense_density.distances(dense.make_rows("random"), "l2"), noisy_labels(150)
    options = {"metric": "precomputed", "n_features": 2, "backend": backend}
    expected = dbcv_score(matrix, labels, **options)
    assert dbcv_score(matrix + 1e-9 * np.eye(150), labels, **options) == expected
