import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.data.dataset import read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.indices.base import Batch
from gpucvi.indices.internal.disco import DISCO, disco_samples, disco_score
from tests.reference import dense, dense_density

LINE = np.c_[[0, 1, 3, 6, 10, 30, 32, 35, 39, 44, 100]]


@pytest.mark.parametrize(
    ("X", "labels", "min_samples", "expected"),
    [
        (*load_iris(return_X_y=True), 5, 0.2713381354),
        (*make_moons(300, noise=0.05, random_state=1782), 5, 0.7217877864),
        (LINE, [0] * 5 + [1] * 5 + [-1], 3, 0.7274962742),
        (LINE, [0] * 10 + [-1], 3, 0.7832422587),
        (LINE, [-1] * 11, 3, -1),
        (LINE, [4] * 11, 3, 0),
        (LINE, range(11), 3, 0),
        (np.ones((9, 2)), [0, 1, -1] * 3, 5, 0),
    ],
)
def test_known_values(X, labels, min_samples, expected, backend):
    options = {"min_samples": min_samples, "backend": backend}
    assert disco_score(X, list(labels), **options) == pytest.approx(expected, abs=1e-9)
    assert disco_samples(X, list(labels), **options).mean() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
def test_matches_the_definition(kind, metric, backend):
    X, rng = dense.make_rows(kind, d=3) + 0.5, np.random.default_rng(0)
    labels = np.where(rng.random(150) < 0.2, rng.integers(-9, 9, 150).clip(-1), np.arange(150) % 3)
    matrix = dense_density.distances(X, metric)
    given = matrix if metric == "precomputed" else X
    actual = disco_samples(given, labels, metric=metric, backend=backend)
    np.testing.assert_allclose(actual, dense_density.disco(matrix, labels), atol=1e-10)


@pytest.mark.parametrize("seed", range(120))
def test_any_partition_matches_the_definition(seed):
    rng = np.random.default_rng(seed)
    n, min_samples = int(rng.integers(6, 130)), int(rng.integers(1, 7))
    X = dense.make_rows(dense.KINDS[seed % 3], n, int(rng.integers(1, 4)), seed)
    k = [1, 2, 5, n // 3, n][seed % 5]
    labels = rng.integers(k, size=n) if seed % 2 else dense.squared(X, X[:k]).argmin(axis=1)
    labels[rng.random(n) < rng.choice([0, 0.1, 0.8])] = -1
    expected = dense_density.disco(dense_density.distances(X, "euclidean"), labels, min_samples)
    actual = disco_samples(X, labels, min_samples=min_samples, backend="cpu")
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_a_batch_scores_as_its_partitions_do_alone(backend):
    X = dense.make_rows("tied")
    candidates = [np.arange(150) % k - 1 for k in (1, 2, 4, 40)]
    data = read_dataset(X + 1e9, backend=backend)
    batch = Batch(data, [read_labels(data.backend, labels) for labels in candidates])
    assert DISCO.compute(batch) == [disco_score(X, labels, backend="cpu") for labels in candidates]


def test_embeddings(backend):
    X, labels = dense.make_rows("random", 90, 768).astype(np.float32), np.arange(90) % 3 - 1
    expected = dense_density.disco(dense_density.distances(X, "cosine"), labels)
    actual = disco_samples(X, labels, metric="cosine", backend=backend)
    np.testing.assert_allclose(actual, expected, atol=1e-5)  # unit rows are rounded to float32


def test_memory_is_linear_with_many_clusters():
    labels = np.arange(50_000) // 5
    X = (8 * labels + np.arange(50_000) % 5)[:, None]
    disco_score(X[:50], labels[:50], backend="cpu")  # compiles
    tracemalloc.start()
    try:
        score = disco_score(X, labels, min_samples=2, backend="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score == pytest.approx(0.75)
    assert peak < 1000 * len(X)


def test_device_input_gets_device_output(cuda):
    import cupy

    labels = np.arange(11) // 5
    values = disco_samples(cupy.asarray(LINE), cupy.asarray(labels))
    np.testing.assert_array_equal(values.get(), disco_samples(LINE, labels, backend="cpu"))


@pytest.mark.parametrize("function", [disco_score, disco_samples])
def test_bad_min_samples(function):
    with pytest.raises(UndefinedScoreError, match="min_samples=5 exceeds the 4 rows"):
        function(LINE[:4], [0, 0, 1, 1])
    with pytest.raises(ValueError, match="min_samples must be an integer of at least 1"):
        function(LINE[:4], [0, 0, 1, 1], min_samples=0)
