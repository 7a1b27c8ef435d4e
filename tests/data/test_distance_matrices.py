"""Rounding error in a matrix is accepted, real faults are not, and the advice mends them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import cosine_similarity

import gpucvi

X, BLOBS = make_blobs(90, 30, centers=3, random_state=0)
X[1], BLOBS[1] = X[0], BLOBS[0]
MATRIX = cdist(X, X)


def results(matrix, eps, backend="cpu"):
    options = {"metric": "precomputed", "backend": backend}
    indices = {"silhouette": {}, "dunn": {}, "c_index": {}, "disco": {}, "dbcv": {"n_features": 3}}
    return [
        gpucvi.silhouette_score(matrix, BLOBS, **options),
        *gpucvi.evaluate(matrix, [BLOBS], indices=indices, **options)[list(indices)].iloc[0],
        *gpucvi.DBSCAN(eps, **options).fit_predict(matrix),
        *gpucvi.HDBSCAN(10, **options).fit_predict(matrix),
    ]


def by_products(rows):
    lengths = (rows * rows).sum(axis=1)
    return np.sqrt(np.maximum(lengths[:, None] - 2 * rows @ rows.T + lengths, 0))


@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f4"), ("f4", "f8")])
@pytest.mark.parametrize("kind", ["cosine", "nearly parallel", "products"])
def test_rounding_error_changes_no_result(kind, dtypes, backend):
    rows = X + 100 * (kind == "nearly parallel")
    rounded = rows.astype(dtypes[0])
    if kind == "products":
        matrix, exact = by_products(rounded), MATRIX
    else:
        matrix, exact = 1 - cosine_similarity(rounded), cdist(rows, rows, "cosine")
    matrix = matrix.astype(dtypes[1])
    assert matrix.diagonal().any()
    before, eps = matrix.copy(), exact.max() / 3
    # In float32, the distances between nearly parallel rows have only two or three digits.
    np.testing.assert_allclose(
        results(matrix, eps, backend), results(exact, eps), rtol=0.02, atol=1e-3
    )
    np.testing.assert_array_equal(matrix, before)


def test_similarities_may_be_negative_by_rounding():
    similarities = np.exp(-(MATRIX**2) / 50)
    similarities[similarities < 1e-12] = 0
    scores = [
        gpucvi.dce_ivi_score(matrix, BLOBS, affinity="precomputed")
        for matrix in (similarities, np.where(similarities, similarities, -1e-17))
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (cosine_similarity(X), "1 - X"),
        (cosine_similarity(X + 100), "1 - X"),
        (np.exp(-MATRIX) * 1e-9, "similarities"),
        (X @ X.T, "similarities"),
        (np.where(MATRIX > 50, -1, MATRIX * 1e6), "negative"),
        (np.triu(MATRIX), r"np.maximum\(X, X.T\)"),
        (np.tril(MATRIX), r"np.maximum\(X, X.T\)"),
        (np.where(MATRIX.argsort().argsort() < 6, MATRIX, 0), "absent pair"),
        (MATRIX + 0.02 * np.triu(MATRIX), r"\(X \+ X.T\) / 2"),
        (pdist(X), "squareform"),
    ],
)
def test_real_faults_are_refused_with_the_advice_that_fits(matrix, message):
    with pytest.raises(ValueError, match=message):
        gpucvi.silhouette_score(matrix, BLOBS, metric="precomputed")
    with pytest.raises(ValueError, match=message):
        gpucvi.DBSCAN(metric="precomputed").fit(matrix)


def test_following_the_advice_gives_the_right_result():
    half, expected = np.triu(MATRIX), results(MATRIX, 12)
    for mended in np.maximum(half, half.T), squareform(pdist(X)):
        assert results(mended, 12) == expected
    assert expected[6:96] == gpucvi.DBSCAN(12).fit_predict(X).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: gpucvi.KMeans(3, **options).fit(MATRIX),
        lambda **options: gpucvi.davies_bouldin_score(MATRIX, BLOBS, **options),
        lambda **options: gpucvi.cvibi(MATRIX, [BLOBS], **options),
    ],
)
def test_what_needs_features_asks_for_them_and_not_only_for_another_metric(call):
    with pytest.raises(ValueError, match="Give the rows' features"):
        call(metric="precomputed")
