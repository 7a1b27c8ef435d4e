"""`gpucvi.metrics` puts a row of zeros at cosine distance 1 from all others."""

import numpy as np
import pytest
import sklearn.metrics
from scipy.sparse import csr_array

from gpucvi import metrics


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_silhouettes_with_zero_rows_are_scikit_learns(kind, backend):
    random = np.random.default_rng(0)
    labels = np.arange(90) % 4 - 1
    X = random.normal(size=(90, 5)) + labels[:, None]
    X[[0, 4, 5, 50, 88, 89]], labels[88:] = 0, 9  # the last two are a cluster of their own
    X, options = kind(X), {"metric": "cosine"}
    np.testing.assert_allclose(
        metrics.silhouette_samples(X, labels, backend=backend, **options),
        sklearn.metrics.silhouette_samples(X, labels, **options),
        atol=1e-12,
    )
    for sample in {}, {"sample_size": 60, "random_state": 3}:
        expected = sklearn.metrics.silhouette_score(X, labels, **options, **sample)
        found = metrics.silhouette_score(X, labels, backend=backend, **options, **sample)
        assert found == pytest.approx(expected, abs=1e-12)
