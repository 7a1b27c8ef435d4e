"""The DCE-IVI index and ensemble."""

import math

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_moons

import gpucvi
from gpucvi.data import sampling as sample
from gpucvi.data.dataset import read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.indices.internal.dce_ivi import log_index_bound
from tests.reference import dense
from tests.reference.three_groups import GROUPS, POINTS


def test_reference_values(backend):
    scores = [gpucvi.dce_ivi_score(POINTS, GROUPS[f"c{k}"], backend=backend) for k in range(2, 6)]
    expected = [0.001605341884, 0.1241939275, 4.093484818, 20.07460577]
    np.testing.assert_allclose(scores, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("n_clusters", [2, 5, 30])
@pytest.mark.parametrize(("n_neighbors", "sigma"), [(3, None), (1, 9.0), (5, 4.0)])
def test_index_matches_algorithm_2(kind, n_clusters, n_neighbors, sigma, backend):
    X = dense.make_rows(kind, 180)
    slabs = np.argsort(np.argsort(X[:, 0])) * n_clusters // 180
    labels = slabs if n_clusters < 30 else np.arange(180) % 30
    expected = dense.dce_ivi(dense.rbf(X, sigma), labels, n_neighbors)
    score = gpucvi.dce_ivi_score(X, labels, n_neighbors=n_neighbors, sigma=sigma, backend=backend)
    assert score == pytest.approx(expected, rel=1e-10)


def test_precomputed_similarities(backend):
    similarity = np.random.default_rng(0).uniform(0, 7, (40, 40))
    similarity = np.where(similarity + similarity.T < 5, 0, similarity + similarity.T)
    labels = np.arange(40) % 3
    score = gpucvi.dce_ivi_score(similarity, labels, affinity="precomputed", backend=backend)
    assert score == pytest.approx(dense.dce_ivi(similarity, labels), rel=1e-10)


def test_similarities_of_zero_part_or_break_clusters(backend):
    blocks, options = (
        np.kron(np.eye(3), np.ones((4, 4))),
        {"affinity": "precomputed", "backend": backend},
    )
    assert gpucvi.dce_ivi_score(blocks, np.arange(12) // 4, **options) == 0
    assert gpucvi.dce_ivi_score(blocks, np.arange(12) // 8, **options) == math.inf


def test_the_logarithm_stays_finite_where_the_index_underflows(backend):
    options = {"sigma": 0.01, "backend": backend}
    assert gpucvi.dce_ivi_score(POINTS, GROUPS.c2, **options) in (0, math.inf)
    assert math.isfinite(gpucvi.dce_ivi_score(POINTS, GROUPS.c2, log=True, **options))


def test_degenerate_partitions(backend):
    X = np.arange(8.0)[:, None]
    assert gpucvi.dce_ivi_score(X, [0] * 5 + [1] * 3, backend=backend) == math.inf
    with pytest.raises(gpucvi.UndefinedScoreError, match="one cluster"):
        gpucvi.dce_ivi_score(X, [0] * 7 + [-1], backend=backend)
    with pytest.raises(gpucvi.UndefinedScoreError, match="All rows are equal"):
        gpucvi.dce_ivi_score(np.full((8, 2), 0.1), [0, 1] * 4, backend=backend)


def test_the_lowest_index_wins_among_the_thresholds(backend):
    X = dense.make_rows("random", 120, seed=3)
    members = [gpucvi.KMeans(k, random_state=k).fit_predict(X) for k in range(2, 11)]
    model = gpucvi.DCEIVI(members, backend=backend).fit(X)
    expected = dense.dce_ivi(dense.rbf(X), dense.assign_noise(X, model.labels_))
    assert len(model.table_) > 1
    assert model.score_ == pytest.approx(expected) == model.table_.score.min()
    assert model.threshold_ == model.table_.threshold[model.table_.log_score.idxmin()]


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("n_clusters", [2, 5, 20])
def test_the_bound_is_under_the_index(kind, n_clusters, backend):
    X = dense.make_rows(kind, 180)
    data = read_dataset(X, backend=backend)
    for labels in np.argsort(np.argsort(X[:, 0])) * n_clusters // 180, np.arange(180) % n_clusters:
        bound = log_index_bound(data, read_labels(data.backend, labels))
        assert bound <= math.log(dense.dce_ivi(dense.rbf(X), labels)) + 1e-9


def test_the_bound_is_near_the_index_where_the_lists_hold_its_edges(backend):
    X = np.r_[np.arange(30.0), 40][::-1, None]
    data, labels = read_dataset(X, backend=backend), np.arange(31) // 16
    bound = log_index_bound(data, read_labels(data.backend, labels))
    assert bound == pytest.approx(gpucvi.dce_ivi_score(X, labels, log=True), abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_consensus_chooses_as_if_it_scored_every_result(seed, backend):
    X = dense.make_rows("random", 150, seed=seed)
    members = [gpucvi.KMeans(2 + run % 9, random_state=run).fit_predict(X) for run in range(24)]
    model = gpucvi.DCEIVI(members).fit(X)
    found = gpucvi.fit_consensus(members, method="dce_ivi", X=X, backend=backend)
    assert found.labels.tolist() == model.labels_.tolist()
    assert found.reason.endswith(f"{model.threshold_:.2f}")


def test_members_may_be_estimators_of_any_library(backend):
    members = [gpucvi.KMeans(3), AgglomerativeClustering(3), GROUPS.c3.map("group {}".format)]
    model = gpucvi.DCEIVI(members, backend=backend).fit(POINTS)
    np.testing.assert_array_equal(model.labels_, dense.by_first_row(GROUPS.c3))
    assert not hasattr(members[0], "labels_")


def test_default_members_find_shapes_without_labels(backend):
    X, truth = make_moons(200, noise=0.04, random_state=0)
    model = gpucvi.DCEIVI(backend=backend).fit(X)
    algorithms = set(model.members_.table.algorithm)
    assert {"DBSCAN", "HDBSCAN"} <= algorithms
    assert "KMeans" not in algorithms  # it cannot describe moons
    assert gpucvi.adjusted_rand_score(truth, model.labels_) > 0.97
    assert (model.sample_size_, model.scale_) == (None, "raw")


def test_touching_groups_are_neither_noise_nor_fragments():
    truth = np.arange(900) % 3
    X = np.random.default_rng(0).normal(size=(900, 30)) + 3.2 * np.eye(3, 30)[truth]
    model = gpucvi.DCEIVI().fit(X)
    assert model.n_clusters_ == 3
    assert (model.labels_ < 0).mean() < 0.1
    assert gpucvi.adjusted_rand_score(truth, model.labels_) > 0.7


@pytest.mark.parametrize("n_rows", [600, 12_000])
def test_outliers_are_noise_and_fringes_are_not(n_rows, backend):
    X = np.random.default_rng(0).normal(size=(n_rows, 2)) + 7 * (np.arange(n_rows) % 2)[:, None]
    X[:3] = [[40, 0], [0, -30], [-25, 25]]
    labels = gpucvi.DCEIVI(backend=backend).fit_predict(X)
    assert labels[:3].tolist() == [-1] * 3
    assert (labels[3:] < 0).mean() < 0.01


def test_default_members_see_through_units_unless_told_not_to():
    truth = np.arange(400) % 2
    X = (np.random.default_rng(0).normal(size=(400, 3)) + np.outer(truth, [8, 8, 0])) * [1, 1, 1e3]
    model = gpucvi.DCEIVI().fit(X)
    assert model.scale_ in ("standard", "whitened")
    assert gpucvi.adjusted_rand_score(truth, model.labels_) > 0.95
    assert model.log_score_ == gpucvi.dce_ivi_score(X, model.labels_, noise="assign", log=True)
    assert gpucvi.DCEIVI(scale="raw").fit(X).scale_ == "raw"
    with pytest.raises(ValueError, match="scale is for the default members"):
        gpucvi.DCEIVI([truth], scale="standard").fit(X)


def test_data_without_structure_is_one_cluster():
    model = gpucvi.DCEIVI().fit(np.random.default_rng(0).random((600, 3)))
    assert set(model.labels_) == {0}


def test_members_of_large_data_are_fitted_to_all_rows(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 400)
    X, truth = make_moons(2000, noise=0.04, random_state=0)
    model = gpucvi.DCEIVI().fit(X)
    assert model.sample_size_ is None
    assert gpucvi.adjusted_rand_score(truth, gpucvi.assign_noise(X, model.labels_)) > 0.97


def test_all_noise_warns(backend):
    with pytest.warns(UserWarning, match="Every row is noise"):
        model = gpucvi.DCEIVI([[-1] * len(POINTS), GROUPS.c3], backend=backend).fit(POINTS)
    assert set(model.labels_) == {-1}
    assert math.isnan(model.score_)


@pytest.mark.parametrize("sizes", [[1500, 30], [3000, 40, 40, 40], [1500, 1500, 30]])
def test_default_members_keep_small_far_groups(sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    X = 30 * np.c_[truth % 2, truth // 2] + np.random.default_rng(0).normal(size=(len(truth), 2))
    labels = gpucvi.DCEIVI().fit_predict(X)
    assert np.mean(labels < 0) < 0.02
    np.testing.assert_array_equal(labels[labels >= 0], truth[labels >= 0])
    assert labels.max() == truth.max()
