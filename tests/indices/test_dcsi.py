import numpy as np
import pytest
from sklearn.datasets import make_moons

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.indices.internal import dcsi
from gpucvi.indices.internal.dcsi import dcsi_score
from tests.reference import dense, dense_density


def test_known_values(backend):
    X, labels = make_moons(300, noise=0.05, random_state=1782)
    assert dcsi_score(X, labels, backend=backend) == pytest.approx(0.7766421634, abs=1e-9)
    X, labels = np.c_[[0, 1, 3, 6, 10, 30, 32, 35, 39, 44, 100]], [0] * 5 + [1] * 5 + [-1]
    for shift in 0, 1e9:
        assert dcsi_score(X + shift, labels, min_samples=2, backend=backend) == pytest.approx(0.8)


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
def test_matches_the_definition(kind, metric, backend):
    X, labels = dense.make_rows(kind, d=3) + 0.5, np.arange(150) % 3
    labels[:15], labels[15:26] = -1, 8
    matrix = dense_density.distances(X, metric)
    actual = dcsi_score(
        matrix if metric == "precomputed" else X, labels, metric=metric, backend=backend
    )
    assert actual == pytest.approx(dense_density.dcsi(matrix, labels), abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_any_partition_matches_the_definition(seed, monkeypatch):
    monkeypatch.setattr(dcsi, "_LIST_CELLS", 300)
    rng = np.random.default_rng(seed)
    n, min_samples = int(rng.integers(60, 300)), int(rng.integers(1, 6))
    X = dense.make_rows(dense.KINDS[seed % 3], n, int(rng.integers(2, 5)), seed)
    ranks = rng.permutation(n) if seed % 2 else X[:, 0].argsort().argsort()
    labels = ranks * rng.integers(2, n // 11) // n
    expected = dense_density.dcsi(dense_density.distances(X, "euclidean"), labels, min_samples)
    assert dcsi_score(X, labels, min_samples=min_samples) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("n", "d", "metric"), [(90, 768, "cosine"), (1500, 100, "euclidean")])
def test_many_columns(n, d, metric):
    X, labels = dense.make_rows("random", n, d).astype(np.float32), np.arange(n) % 3 // 2
    expected = dense_density.dcsi(dense_density.distances(X, metric), labels)
    assert dcsi_score(X, labels, metric=metric) == pytest.approx(expected, 1e-6)  # float32 rows


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
def test_noise_options(metric, backend):
    X, labels = dense.make_rows("random", d=1), np.arange(150) % 3
    labels[:20] = -1
    matrix = dense_density.distances(X, metric)
    given = matrix if metric == "precomputed" else X
    for noise, treated in ("assign", dense.assign_noise(X, labels)), ("cluster", labels + 1):
        actual = dcsi_score(given, labels, metric=metric, noise=noise, backend=backend)
        assert actual == pytest.approx(dense_density.dcsi(matrix, treated), abs=1e-12)


def test_clusters_of_equal_rows_score_1(backend):
    labels = np.arange(60) % 3
    assert dcsi_score(labels[:, None], labels, backend=backend) == 1


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([-1] * 30, "Every row is noise"),
        ([0] * 30, "only one cluster"),
        ([0] * 20 + [1] * 10, "smallest cluster has 10 row"),
        ([0, 1] * 15, "all the same point"),
    ],
)
def test_undefined(labels, message, backend):
    with pytest.raises(UndefinedScoreError, match=message):
        dcsi_score(np.ones((30, 2)), labels, backend=backend)


def test_bad_min_samples():
    with pytest.raises(ValueError, match="min_samples must be an integer of at least 1"):
        dcsi_score(np.eye(30), [0, 1] * 15, min_samples=2.5)
