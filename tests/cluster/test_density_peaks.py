"""Density peaks against the literal definition."""

import numpy as np
import pytest

import gpucvi
from tests.reference import dense


def peaks(X, density, k):
    d2, n = dense.squared(X), len(X)
    order = sorted(range(n), key=lambda i: (-density[i], i))
    parent = {i: min(order[:at], key=lambda j: (d2[i, j], j)) for at, i in enumerate(order) if at}
    score = {i: density[i] * np.sqrt(d2[i, j]) for i, j in parent.items()}
    centres = [order[0], *sorted(score, key=lambda i: (-score[i], i))[: k - 1]]
    labels = np.zeros(n, int)
    for i in order:
        labels[i] = i if i in centres else labels[parent[i]]
    return dense.by_first_row(labels), centres


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("density", ["cutoff", "gaussian", "neighbors"])
@pytest.mark.parametrize("k", [1, 4, 66])
def test_matches_the_definition(kind, density, k, backend):
    X = dense.make_rows(kind, 220)
    d2 = dense.squared(X) + np.diag(np.full(len(X), np.inf))
    expected = {
        "cutoff": (d2 < 9).sum(axis=1),
        "gaussian": np.exp(-d2 / 9).sum(axis=1),
        "neighbors": dense.landscape(X)[2],
    }[density]
    model = gpucvi.DensityPeaks(k, density=density, cutoff=3, backend=backend).fit(X)

    np.testing.assert_allclose(model.density_, expected, rtol=1e-12)
    labels, centres = peaks(X, model.density_, k)  # its own densities, so that ties fall alike
    np.testing.assert_array_equal(model.labels_, labels)
    assert sorted(model.center_indices_) == sorted(centres)
    assert model.labels_[model.center_indices_].tolist() == list(range(k))


def test_defaults_find_separate_groups(backend):
    truth = np.arange(400) % 4
    X = np.random.default_rng(0).normal(size=(400, 2)) + 12 * truth[:, None]
    model = gpucvi.DensityPeaks(backend=backend).fit(X)
    np.testing.assert_array_equal(model.labels_, truth)
    assert np.median((dense.squared(X) < model.cutoff_**2).sum(axis=1) - 1) == pytest.approx(
        8, abs=1
    )


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("n_rows", [24, 60])
def test_the_closest_pairs_of_few_rows_do_not_set_the_number_of_clusters(n_rows, copies):
    truth = np.repeat(np.arange(n_rows) % 2, copies)
    X = np.repeat(np.random.default_rng(0).normal(size=(n_rows, 2)), copies, axis=0)
    np.testing.assert_array_equal(gpucvi.DensityPeaks().fit_predict(X + 20 * truth[:, None]), truth)


@pytest.mark.parametrize("density", ["cutoff", "gaussian", "neighbors"])
def test_equal_rows_are_one_cluster_and_cannot_be_more(density, backend):
    X = np.ones((30, 2))
    assert gpucvi.DensityPeaks(density=density, backend=backend).fit(X).n_clusters_ == 1
    with pytest.raises(ValueError, match="only 1 distinct"):
        gpucvi.DensityPeaks(2, density=density, backend=backend).fit(X)


def test_a_numpy_integer_serves_as_n_clusters():
    X = dense.make_rows("random", 50)
    found = gpucvi.DensityPeaks(np.int64(3)).fit(X)
    np.testing.assert_array_equal(found.labels_, gpucvi.DensityPeaks(3).fit_predict(X))
