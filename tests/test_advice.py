"""Doing what an error of the clusterers or indices advises gives the right result."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

import gpucvi
from gpucvi.indices.registry import INTERNAL

X, BLOBS = make_blobs(90, centers=[[20, 0], [0, 20], [-20, -20]], random_state=0)
MATRIX = cdist(X, X)


@pytest.mark.parametrize("name", [name for name, index in INTERNAL.items() if index.relative])
def test_an_index_that_cannot_be_a_scorer_can_be_a_criterion(name):
    with pytest.raises(ValueError, match=f"criterion='{name}'"):
        gpucvi.make_scorer(name)
    found = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(1, 13))
    ratings = gpucvi.evaluate(X, found, indices=name).attrs["best"][name]
    assert gpucvi.select(X, candidates=found, criterion=name, scale="raw").name in ratings


def test_sparse_features_made_dense():
    for call in gpucvi.DBSCAN(3).fit_predict, lambda X: gpucvi.disco_score(X, BLOBS):
        with pytest.raises(TypeError, match="toarray"):
            call(csr_array(X))
        np.testing.assert_array_equal(call(csr_array(X).toarray()), call(X))


def test_another_metric_through_its_distances():
    with pytest.raises(ValueError, match="give its distances"):
        gpucvi.silhouette_score(X, BLOBS, metric="chebyshev")
    score = gpucvi.silhouette_score(cdist(X, X, "chebyshev"), BLOBS, metric="precomputed")
    assert score == pytest.approx(silhouette_score(X, BLOBS, metric="chebyshev"))


def test_dbcv_of_a_matrix_with_the_number_of_features():
    with pytest.raises(ValueError, match="n_features"):
        gpucvi.dbcv_score(MATRIX, BLOBS, metric="precomputed")
    score = gpucvi.dbcv_score(MATRIX, BLOBS, metric="precomputed", n_features=2)
    assert score == pytest.approx(gpucvi.dbcv_score(X, BLOBS))


@pytest.mark.parametrize("between", [1, 2, 3, 6])
@pytest.mark.parametrize("within", [1, 2])
def test_dunn_variants_without_centroids(between, within):
    score, options = gpucvi.generalized_dunn_score, {"between": between, "within": within}
    with pytest.raises(ValueError, match="between=1, 2, 3 or 6 with within=1 or 2"):
        score(MATRIX, BLOBS, metric="precomputed", between=4, within=3)
    assert score(MATRIX, BLOBS, metric="precomputed", **options) == pytest.approx(
        score(X, BLOBS, **options)
    )


def test_a_matrix_is_searched_exactly_and_not_by_another_metric():
    model = gpucvi.DBSCAN(3, metric="precomputed", neighbors="approximate")
    with pytest.raises(ValueError, match="neighbors='exact'") as caught:
        model.fit(MATRIX)
    assert "euclidean" not in str(caught.value)
    assert adjusted_rand_score(model.set_params(neighbors="exact").fit_predict(MATRIX), BLOBS) == 1


def test_counts_lowered_to_the_number_that_the_message_gives():
    copies = np.repeat(X[:3], 5, axis=0)
    with pytest.raises(ValueError, match="only 3 distinct rows"):
        gpucvi.DensityPeaks(4).fit(copies)
    with pytest.warns(UserWarning, match="Found 3 clusters"):
        gpucvi.KMeans(4).fit(copies)
    for model in gpucvi.DensityPeaks(3), gpucvi.KMeans(3):
        assert model.fit_predict(copies).tolist() == [0] * 5 + [1] * 5 + [2] * 5


def test_optics_with_a_raised_max_eps():
    model = gpucvi.OPTICS(max_eps=0.01, cluster_method="dbscan")
    with pytest.warns(UserWarning, match="Raise max_eps"):
        model.fit(X)
    assert adjusted_rand_score(model.set_params(max_eps=9).fit_predict(X), BLOBS) == 1


def test_memberships_transposed_and_divided_by_their_sums():
    memberships = 2 * np.eye(3)[:, BLOBS]
    with pytest.raises(ValueError, match="transposing"):
        gpucvi.xie_beni_score(X, memberships)
    with pytest.raises(ValueError, match="Divide each row"):
        gpucvi.xie_beni_score(X, memberships.T)
    assert gpucvi.xie_beni_score(X, memberships.T / 2) == pytest.approx(
        gpucvi.xie_beni_score(X, BLOBS)
    )


def test_a_relative_index_with_noise_assigned():
    noisy = [np.r_[-1, BLOBS[1:]], BLOBS % 2]
    table = gpucvi.evaluate(X, noisy, indices="cvnn", noise="exclude")
    assert "noise='assign'" in table.reason.iloc[0]
    assert (
        gpucvi.evaluate(X, noisy, indices="cvnn").cvnn.tolist()
        == gpucvi.cvnn(X, [BLOBS, BLOBS % 2]).score.tolist()
    )
