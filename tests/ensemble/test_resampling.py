"""Making members, and choosing the number of clusters from resampled ones."""

from typing import ClassVar

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import AgglomerativeClustering
from sklearn.mixture import GaussianMixture

import gpucvi
from gpucvi.ensemble.consensus import consensus
from gpucvi.ensemble.generation import Maker, make_members
from gpucvi.ensemble.resampling import resampled_consensus
from tests.reference.dense_consensus import pair_counts

TRUTH = np.arange(100) % 4
X = np.random.default_rng(0).normal(size=(100, 4)) + 15 * np.eye(4)[TRUTH]


class Spy(ClusterMixin, BaseEstimator):
    """Labels rows by the sign of their first value, and keeps what it was shown."""

    shown: ClassVar = []

    def fit(self, X):
        self.shown.append(X)
        self.labels_ = (X[:, 0] > 0).astype(int)
        return self


def test_members_are_seeded_k_means_with_random_k(backend):
    members = make_members(X, n_members=12, backend=backend)
    numbers = set(members.table.n_clusters)
    assert len(numbers) > 3
    assert numbers <= set(range(2, 11))
    for record in members.records:
        assert record.labels.tolist() == gpucvi.KMeans(**record.params).fit(X).labels_.tolist()
    assert list(members) == list(make_members(X, n_members=12))
    assert list(members) != list(make_members(X, n_members=12, random_state=1))


@pytest.mark.parametrize(("given", "drawn"), [(3, {3}), ((2, 4), {2, 3, 4}), ([2, 4], {2, 4})])
def test_the_numbers_drawn(given, drawn):
    assert set(make_members(X, n_members=20, n_clusters=given).table.n_clusters) == drawn


def test_a_member_labels_the_rows_that_it_saw(backend):
    Spy.shown.clear()
    members = make_members(X, Spy(), n_members=5, row_share=0.07, column_share=0.5, backend=backend)
    for labels, seen in zip(members.values(), Spy.shown, strict=True):
        assert seen.shape == (7, 2)
        assert np.isin(seen, X[~labels.mask]).all()
        assert (labels.compressed() == 0).tolist() == (
            (seen[:, 0] > 0) == (seen[0, 0] > 0)
        ).tolist()
    assert len({labels.mask.tobytes() for labels in members.values()}) == 5


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(4),
        gpucvi.DBSCAN(eps=5),
        gpucvi.KMeans(4, metric="cosine"),
        AgglomerativeClustering(4, metric="precomputed", linkage="average"),
    ],
)
def test_any_estimator_makes_members(model):
    data = cdist(X, X) if isinstance(model, AgglomerativeClustering) else X
    members = make_members(data, model, n_members=8, row_share=0.8)
    assert consensus(members).tolist() == TRUTH.tolist()


def test_pac_and_cdf_match_the_dense_consensus_matrix(backend, monkeypatch):
    made, make = [], Maker.make
    monkeypatch.setattr(Maker, "make", lambda *a: made.append(make(*a)) or made[-1])
    found = resampled_consensus(X, n_clusters=(3, 5), n_resamples=6, row_share=0.6, backend=backend)
    for k, members in zip((3, 4, 5), made, strict=True):
        labels = np.array([member.astype(float).filled(np.nan) for member in members.values()])
        joined, held = (counts[np.triu_indices(100, 1)] for counts in pair_counts(labels))
        shares = joined[held > 0] / held[held > 0]
        cdf = [(shares <= value).mean() for value in found.cdf.index]
        np.testing.assert_allclose(found.cdf[k], cdf)
        assert found.table.pac[k] == pytest.approx(cdf[90] - cdf[10])
        assert found.table.area[k] == pytest.approx(1 - shares.mean())
        assert found.results[k].labels.tolist() == consensus(members, n_clusters=k).tolist()
    area = found.table.area.to_numpy()
    np.testing.assert_allclose(found.table.delta_area, [area[0], *np.diff(area) / area[:-1]])
    assert found.n_clusters == 4


def test_resampling_finds_the_classes_by_default():
    assert resampled_consensus(X, n_resamples=12).labels.tolist() == TRUTH.tolist()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (make_members, {"row_share": 0}, "row_share must be"),
        (make_members, {"column_share": 80}, "column_share must be a number from 0 to 1"),
        (make_members, {"n_members": 0}, "n_members must be"),
        (make_members, {"n_clusters": (5, 2)}, "holds no number"),
        (make_members, {"n_clusters": 60, "row_share": 0.5}, "a member sees 50 rows"),
        (make_members, {"estimator": gpucvi.DBSCAN(), "n_clusters": 3}, "DBSCAN has no n_clusters"),
        (make_members, {"estimator": gpucvi.KMeans(500)}, "needs at least 500 rows"),
        (resampled_consensus, {"n_clusters": (1, 3)}, "start from 2"),
        (resampled_consensus, {"n_resamples": 1}, "n_resamples must be"),
        (resampled_consensus, {"ambiguous": (0.9, 0.1)}, "two ascending numbers"),
    ],
)
def test_bad_options(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(X, **options)
