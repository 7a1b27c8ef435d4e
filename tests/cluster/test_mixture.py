"""Gaussian mixtures."""

import pickle

import numpy as np
import pytest
from sklearn import mixture as reference
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import gpucvi
from gpucvi import GaussianMixture, KMeans
from gpucvi.cluster import _em, kmeans, mixture
from gpucvi.data.dataset import read_dataset
from tests.reference.dense import KINDS, by_first_row, make_rows

each_type = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])


def standardised(n, d):
    """Overlapping, correlated groups, on which `reg_covar` means what it does in scikit-learn."""
    rng = np.random.default_rng(1)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(3, d))[np.arange(n) % 3]) @ rng.random((d, d))
    return (X - X.mean(axis=0)) / X.std(axis=0)


def fit_reference(X, start, **options):
    class FromPartition(reference.GaussianMixture):
        def _initialize_parameters(self, X, *others, **keywords):
            self._initialize(X, np.eye(self.n_components)[start])

    return FromPartition(start.max() + 1, **options).fit(X)


@each_type
@pytest.mark.parametrize(("n", "d"), [(50, 1), (128, 2), (301, 5), (400, 18)])
def test_it_equals_scikit_learn_from_the_same_start(covariance_type, n, d, backend):
    X = standardised(n, d)
    model = GaussianMixture(4, covariance_type=covariance_type, backend=backend).fit(X)
    expected = fit_reference(X, KMeans(4).fit_predict(X), covariance_type=covariance_type)
    order = [np.abs(expected.means_ - mean).sum(axis=1).argmin() for mean in model.means_]
    covariances = expected.covariances_[slice(None) if covariance_type == "tied" else order]

    assert (model.n_iter_, model.converged_) == (expected.n_iter_, True)
    np.testing.assert_array_equal(model.labels_, by_first_row(expected.predict(X)))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    new = X[:37] + 0.1
    # Both use float64; the correlated columns amplify rounding by up to 1 / reg_covar.
    for actual, wanted in [
        (model.weights_, expected.weights_[order]),
        (model.means_, expected.means_[order]),
        (model.covariances_, covariances),
        (model.predict_proba(new), expected.predict_proba(new)[:, order]),
        (model.score_samples(new), expected.score_samples(new)),
        (model.score(new), expected.score(new)),
        (model.bic(new), expected.bic(new)),
        (model.bic_, expected.bic(X)),
    ]:
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
def test_shrinkage_matches_its_definition(covariance_type):
    truth = np.repeat([0, 1, 2], [60, 20, 2])
    X = np.random.default_rng(0).normal(size=(82, 3)) * [1, 2, 3] + 100 * truth[:, None]
    model = GaussianMixture(3, covariance_type=covariance_type, shrinkage=5).fit(X)
    sizes = np.bincount(truth)[:, None, None]
    scatters = sizes * np.array([np.cov(X[truth == c].T, bias=True) for c in range(3)])
    full = (scatters + 5 * scatters.sum(axis=0) / 82) / (sizes + 5) + np.diag(1e-6 * X.var(axis=0))
    diagonals = np.einsum("cii->ci", full)
    expected = {"full": full, "diag": diagonals, "spherical": diagonals.mean(axis=1)}
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_allclose(model.covariances_, expected[covariance_type], atol=1e-10)


@each_type
@pytest.mark.parametrize("kind", KINDS)
def test_origin_units_and_constant_columns_do_not_matter(covariance_type, kind):
    X = make_rows(kind, d=3) + 1e9 - 1e9
    model = GaussianMixture(5, covariance_type=covariance_type)
    labels, bic = model.fit_predict(X), model.bic_
    for changed, unit in (X + 1e9, 1), (X * 2.0**-400, 2.0**-400), (X * 2.0**400, 2.0**400):
        np.testing.assert_array_equal(model.fit_predict(changed), labels)
        assert model.bic_ - 2 * X.size * np.log(unit) == pytest.approx(bic)
    np.testing.assert_array_equal(model.fit_predict(np.insert(X, 1, 0.1, axis=1)), labels)
    assert model.bic_ == pytest.approx(bic)
    np.testing.assert_array_equal(model.means_[:, 1], 0.1)


@each_type
@pytest.mark.parametrize("n_distinct", [1, 3])
@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_components_without_rows_come_last(covariance_type, n_distinct, reg_covar):
    truth = np.arange(30) % n_distinct
    X = make_rows("random", 3, 6)[truth]
    model = GaussianMixture(5, covariance_type=covariance_type, reg_covar=reg_covar).fit(X)
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_allclose(model.weights_, (np.arange(5) < n_distinct) / n_distinct)
    assert model.n_clusters_ == n_distinct
    assert all(np.isfinite(each).all() for each in (model.bic_, model.means_, model.covariances_))
    np.testing.assert_allclose(model.predict_proba(X * 1e139).sum(axis=1), 1)


@each_type
def test_more_columns_than_rows(covariance_type):
    model = GaussianMixture(3, covariance_type=covariance_type).fit(make_rows("random", 12, 40))
    np.testing.assert_array_equal(model.labels_, np.arange(12) % 3)
    assert np.isfinite(model.bic_)


def test_axes(backend):
    X = make_rows("random", 200, 30)
    model = GaussianMixture(4, n_axes=3, reg_covar=0, backend=backend).fit(X)
    projected = PCA(3).fit_transform(X)
    expected = fit_reference(projected, KMeans(4).fit_predict(X), reg_covar=0)
    np.testing.assert_allclose((X - model.center_) @ model.axes_, projected, atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), by_first_row(expected.predict(projected)))
    assert model.bic_ == pytest.approx(expected.bic(projected))
    assert model.means_.shape == (4, 3)


def test_a_dataset_shares_the_start_and_the_fit(monkeypatch, backend):
    X = make_rows("random").astype(np.float32)
    expected = GaussianMixture(4, backend="cpu").fit(X)
    data, model = read_dataset(X, backend=backend), GaussianMixture(4)
    before = dict(vars(model))
    KMeans(4).partition(data)
    monkeypatch.delattr(kmeans, "lloyd")
    found = model.partition(data)
    monkeypatch.delattr(mixture, "fit_mixture")
    assert model.bic(data) == expected.bic_
    np.testing.assert_array_equal(data.export(found.labels), expected.labels_)
    assert (found.n_clusters, vars(model)) == (4, before)


def test_the_bic_finds_the_number_of_groups():
    data = read_dataset(make_rows("random", 300, 4), backend="cpu")
    assert min(range(1, 7), key=lambda k: GaussianMixture(k).bic(data)) == 3


def test_iterations_go_on_between_calls_of_the_kernel(monkeypatch):
    X = standardised(200, 3)
    expected = GaussianMixture(4).fit(X)
    monkeypatch.setattr(_em, "_CALL", 1)
    model = GaussianMixture(4).fit(X)
    assert (model.n_iter_, model.bic_) == (expected.n_iter_, expected.bic_)


def test_a_fit_that_stops_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = GaussianMixture(4, max_iter=2, tol=0).fit(standardised(200, 3))
    assert (model.n_iter_, model.converged_) == (2, False)


def test_covariances_that_cannot_fit_are_refused():
    with gpucvi.limits(memory_limit="10MB"), pytest.raises(MemoryError, match=r"2.00 GB"):
        GaussianMixture(3).fit(make_rows("random", 10, 5000))


def test_device_input_gets_device_output(cuda):
    import cupy

    X = cupy.asarray(make_rows("random"))
    model = GaussianMixture(3, n_axes=2).fit(X)
    arrays = model.labels_, model.means_, model.covariances_, model.axes_, model.predict_proba(X)
    assert all(isinstance(array, cupy.ndarray) for array in arrays)
    assert b"Dataset" not in pickle.dumps(GaussianMixture(backend=cuda).fit(X.get()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 21}, "n_clusters=21 needs at least 21 rows"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"n_axes": 0}, "n_axes must be an integer"),
        ({"reg_covar": -1}, "reg_covar must be"),
        ({"shrinkage": np.nan}, "shrinkage must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"metric": "precomputed"}, "metric must be one of"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(make_rows("random", 20))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"covariance_type": "diag", "n_axes": 2}])
def test_scikit_learn_checks(options):
    check_estimator(GaussianMixture(backend="cpu", **options))
