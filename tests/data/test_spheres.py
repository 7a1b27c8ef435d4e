"""The haversine and correlation metrics, against scikit-learn and matrices of distances."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from scipy.sparse import csr_array
from sklearn.base import clone

import gpucvi
from gpucvi.data.dataset import ALL_METRICS, read_dataset
from gpucvi.indices.registry import INTERNAL
from tests.reference.dense import by_first_row

METRE = 1 / 6_371_000
each_kind = pytest.mark.parametrize("kind", ["globe", "street", "profiles"])


def make(kind, n=150):
    """Return rows in three groups, the groups, the metric and all distances."""
    random, groups = np.random.default_rng(0), np.arange(n) % 3
    if kind == "globe":  # near a pole, across the date line, and far from both
        X = np.array([[1.2, 0], [0, np.pi], [-0.7, -1]])[groups] + random.normal(0, 0.12, (n, 2))
        X[:, 1] = (X[:, 1] + np.pi) % (2 * np.pi) - np.pi
    elif kind == "street":
        X = [0.9, 2.1] + (12 * groups[:, None] + random.normal(size=(n, 2))) * METRE
    else:
        X = 4 * random.normal(size=(3, 7))[groups] + random.normal(size=(n, 7))
        X = X * random.uniform(1, 9, (n, 1)) + random.normal(0, 50, (n, 1))
    metric = "correlation" if kind == "profiles" else "haversine"
    return X, groups, metric, sklearn.metrics.pairwise_distances(X, metric=metric)


@each_kind
def test_estimators_equal_their_fits_to_the_matrix(kind, backend):
    X, _, metric, D = make(kind)
    eps = float(np.median(np.sort(D)[:, 4]))
    models = gpucvi.DBSCAN(eps), gpucvi.HDBSCAN(8, min_samples=2), gpucvi.TreeCut(3)
    for model in (*models, gpucvi.Leiden(), gpucvi.GraphLinkage(3)):
        fitted = clone(model).set_params(metric=metric, backend=backend).fit(X)
        expected = clone(model).set_params(metric="precomputed", backend="cpu").fit_predict(D)
        np.testing.assert_array_equal(fitted.labels_, expected)
        np.testing.assert_array_equal(fitted.predict(X), expected)
        assert fitted.n_features_in_ == X.shape[1]


@each_kind
def test_distances_and_radii_are_scikit_learns(kind):
    X, _, metric, D = make(kind)
    optics = gpucvi.OPTICS(metric=metric).fit(X)
    # A place on the unit sphere is rounded by 1e-16, which is 1e-9 of a metre.
    np.testing.assert_allclose(optics.core_distances_, np.sort(D)[:, 4], rtol=1e-7)
    assert np.isinf(optics.reachability_[0])
    for eps in np.sort(D)[:12, 4]:  # each is exactly some pair's distance
        ours = gpucvi.DBSCAN(eps, metric=metric).fit(X)
        theirs = sklearn.cluster.DBSCAN(eps, metric="precomputed").fit(D)
        np.testing.assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    if metric == "haversine":
        np.testing.assert_array_equal(ours.components_, X[ours.core_sample_indices_])
    peaks = gpucvi.DensityPeaks(3, density="cutoff", cutoff=1.01 * eps, metric=metric).fit(X)
    np.testing.assert_array_equal(peaks.density_, (1.01 * eps > D).sum(axis=1) - 1)


def test_opposite_points_are_half_a_turn_apart():
    X = [[0.3, 0.5], [-0.3, 0.5 - np.pi]]
    for eps, expected in (3.14, [-1, -1]), (np.pi, [0, 0]), (7, [0, 0]), (np.inf, [0, 0]):
        model = gpucvi.DBSCAN(eps, min_samples=2, metric="haversine")
        assert model.fit_predict(X).tolist() == expected


@each_kind
def test_indices_equal_their_scores_of_the_matrix(kind, backend):
    X, groups, metric, D = make(kind)
    candidates = {"true": groups, "noisy": np.where(np.arange(len(X)) % 11, groups.clip(0, 1), -1)}
    names = {name: {} for name, index in INTERNAL.items() if index.metrics == ALL_METRICS}
    found = gpucvi.evaluate(X, candidates, indices=names, metric=metric, backend=backend)
    names["dbcv"] = {"n_features": X.shape[1]}
    expected = gpucvi.evaluate(D, candidates, indices=names, metric="precomputed", backend="cpu")
    assert np.isfinite(expected[list(names)].to_numpy()).all()
    np.testing.assert_allclose(found[list(names)], expected[list(names)], 1e-7, 1e-12)
    np.testing.assert_array_equal(
        gpucvi.assign_noise(X, candidates["noisy"], metric=metric, backend=backend),
        gpucvi.assign_noise(D, candidates["noisy"], metric="precomputed"),
    )


@each_kind
def test_a_sweep_and_a_scorer_use_the_estimators_metric(kind):
    X, groups, metric, D = make(kind)
    expected = sklearn.metrics.silhouette_score(D, groups, metric="precomputed")
    model = gpucvi.TreeCut(3, metric=metric)
    found = gpucvi.sweep(X, model, n_clusters=[2, 3, 4], min_share=0.05)
    table = gpucvi.evaluate(X, found, indices="all")
    assert table.attrs["metric"] == gpucvi.cvibi(X, found).metric == metric
    assert table.silhouette.iloc[1] == pytest.approx(expected, rel=1e-7)
    assert gpucvi.make_scorer("silhouette")(model.fit(X), X) == pytest.approx(expected, rel=1e-7)


def test_float32_places_metres_apart_are_not_blurred():
    X, groups, metric, _ = make("street")
    X = X.astype(np.float32)
    expected = sklearn.metrics.silhouette_samples(X.astype(float), groups, metric=metric)
    np.testing.assert_allclose(gpucvi.silhouette_samples(X, groups, metric=metric), expected, 1e-6)


def test_correlation_is_cosine_on_centred_rows():
    X, groups, metric, _ = make("profiles")
    centred = X - X.mean(axis=1, keepdims=True)
    names = [name for name, index in INTERNAL.items() if index.serves(metric) and name != "gap"]
    candidates = [groups, groups.clip(0, 1), np.arange(len(X)) % 4]
    found = gpucvi.evaluate(X, candidates, indices=names, metric=metric)
    expected = gpucvi.evaluate(centred, candidates, indices=names, metric="cosine")
    np.testing.assert_allclose(found[names], expected[names], rtol=1e-9, atol=1e-12)
    for kind in gpucvi.KMeans, gpucvi.Ward, gpucvi.GaussianMixture:
        np.testing.assert_array_equal(kind(3, metric=metric).fit_predict(X), by_first_row(groups))


@each_kind
def test_both_backends_place_the_rows_alike(kind, cuda):
    X, _, metric, _ = make(kind)
    host, device = (read_dataset(X, metric, name, ALL_METRICS) for name in ("cpu", cuda))
    np.testing.assert_array_equal(device.export(device.X), host.X)


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        ([[0, 0], [48.9, 2.4]], "haversine", r"Row 1 .* latitude 48.9.*degrees.*np.radians"),
        ([[1.3, 103.8], [0, 0]], "haversine", r"Row 0 .* longitude 103.8.*degrees"),
        ([[0, 0, 0], [1, 1, 1]], "haversine", "needs 2 columns"),
        ([[1, 2, 3], [0.1, 0.1, 0.1]], "correlation", "Row 1 of X has the same value"),
    ],
)
def test_rows_without_such_a_distance_are_named(X, metric, message):
    with pytest.raises(ValueError, match=message):
        gpucvi.DBSCAN(metric=metric).fit(X)


def test_what_cannot_take_a_metric_says_so():
    X, groups, metric, _ = make("globe")
    with pytest.raises(ValueError, match="calinski_harabasz index cannot use metric='haversine'"):
        gpucvi.calinski_harabasz_score(X, groups, metric=metric)
    with pytest.raises(ValueError, match="not 'haversine'"):
        gpucvi.KMeans(metric=metric).fit(X)
    with pytest.raises(TypeError, match="metric='correlation' needs dense data"):
        gpucvi.silhouette_score(csr_array(X), groups, metric="correlation")


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_dce_ivi_takes_the_metric_of_its_members(metric):
    X = make("profiles")[0]
    found = gpucvi.sweep(X, gpucvi.KMeans(metric=metric), n_clusters=[3, 4])
    for members in found, [found], {"one": gpucvi.KMeans(3, metric=metric)}:
        scores = [gpucvi.DCEIVI(members, metric=m).fit(X).log_score_ for m in (None, metric)]
        assert scores[0] == scores[1] != gpucvi.DCEIVI(found, metric="euclidean").fit(X).log_score_
    with pytest.raises(ValueError, match="different metrics"):
        gpucvi.DCEIVI([found, gpucvi.KMeans(3)]).fit(X)
