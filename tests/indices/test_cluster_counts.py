"""The indices that choose a number of clusters by a rule: elbows and the gap statistic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

from gpucvi import UndefinedScoreError, assign_noise
from gpucvi.data import effort
from gpucvi.data.dataset import read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal import gap
from gpucvi.indices.internal.elbows import (
    BALL_HALL,
    HARTIGAN,
    KRZANOWSKI_LAI,
    hartigan_score,
    krzanowski_lai_score,
)
from gpucvi.indices.internal.gap import GAP, gap_score, gap_statistic
from tests.reference.dense_centroids import within

GROUPS = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "three_groups.csv")
POINTS = GROUPS[["x", "y"]].to_numpy()
N = len(POINTS)
CUTS = {1: np.zeros(N, int)} | {k: GROUPS[f"c{k}"].to_numpy() for k in range(2, 6)}
W = {k: within(POINTS, labels) for k, labels in CUTS.items()}
POOR = np.arange(N) % 3
QUICK = {"n_references": 3, "n_init": 1}
APART = POINTS + np.outer(CUTS[2] == CUTS[2][0], [30, 0])  # so that the gap rises from 1 to 2


def make_batch(members, backend="cpu", X=POINTS):
    data = read_dataset(X, backend=backend)
    return Batch(data, [read_labels(data.backend, member) for member in members])


def rate(index, batch, **options):
    return index.merit(batch, as_numbers(index.compute(batch, **options)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_reference_values(form, backend):
    X = form(POINTS)
    assert hartigan_score(X, CUTS[3], CUTS[4], backend=backend) == pytest.approx(11.346062)
    found = krzanowski_lai_score(X, CUTS[3], CUTS[2], CUTS[4], backend=backend)
    assert found == pytest.approx(19.026167)


def test_a_batch_supplies_the_tightest_neighbours(backend):
    batch = make_batch([POOR, CUTS[5], CUTS[2], CUTS[3], CUTS[4], np.arange(N)], backend)
    own = [(3, within(POINTS, POOR)), (2, W[2]), (3, W[3]), (4, W[4])]
    hartigan = [(error / W[k + 1] - 1) * (N - k - 1) for k, error in own]
    lai = [abs(((k - 1) * W[k - 1] - k * w) / (k * w - (k + 1) * W[k + 1])) for k, w in own]
    for index, expected in (HARTIGAN, hartigan), (KRZANOWSKI_LAI, lai):
        scores = index.compute(batch)
        assert "into 6 clusters, and there is none" in str(scores.pop(1))
        assert "cluster of its own" in str(scores.pop())
        assert scores == pytest.approx(expected, rel=1e-10)


def test_one_cluster(backend):
    found = hartigan_score(POINTS, CUTS[1], CUTS[2], backend=backend)
    assert found == pytest.approx((W[1] / W[2] - 1) * (N - 2))
    implied = krzanowski_lai_score(POINTS, CUTS[2], None, CUTS[3], backend=backend)
    assert implied == krzanowski_lai_score(POINTS, CUTS[2], CUTS[1], CUTS[3], backend=backend)
    with pytest.raises(UndefinedScoreError, match="only one cluster"):
        krzanowski_lai_score(POINTS, CUTS[1], None, CUTS[2], backend=backend)


def test_neighbours_are_scored_on_the_same_rows(backend):
    labels, finer = CUTS[3].copy(), CUTS[4].copy()
    labels[::9], finer[1::9] = -1, -1
    kept = (labels >= 0) & (finer >= 0)
    expected = hartigan_score(POINTS[kept], labels[kept], finer[kept], backend="cpu")
    assert hartigan_score(POINTS, labels, finer, backend=backend) == pytest.approx(expected)
    filled = [assign_noise(POINTS, member, backend="cpu") for member in (labels, finer)]
    found = hartigan_score(POINTS, labels, finer, noise="assign", backend=backend)
    assert found == pytest.approx(hartigan_score(POINTS, *filled, backend="cpu"))


def test_wrong_neighbours_and_degenerate_data(backend):
    with pytest.raises(ValueError, match="finer needs 4, but it has 5"):
        hartigan_score(POINTS, CUTS[3], CUTS[5], backend=backend)
    with pytest.raises(ValueError, match="coarser needs 2, but it has 1"):
        krzanowski_lai_score(POINTS, CUTS[3], CUTS[1], CUTS[4], backend=backend)
    with pytest.raises(ValueError, match="into 2 clusters, and there is none"):
        krzanowski_lai_score(POINTS, CUTS[3], None, CUTS[4], backend=backend)
    with pytest.raises(ValueError, match="finer has 2 labels"):
        hartigan_score(POINTS, CUTS[3], [0, 1], backend=backend)
    with pytest.raises(UndefinedScoreError, match="Every row is noise"):
        hartigan_score(POINTS, CUTS[3], np.full(N, -1), backend=backend)
    with pytest.raises(UndefinedScoreError, match="all rows are equal"):
        hartigan_score(np.ones((N, 2)), CUTS[3], CUTS[4], backend=backend)
    with pytest.raises(UndefinedScoreError, match="divides by its change"):
        krzanowski_lai_score(np.ones((N, 2)), CUTS[3], CUTS[2], CUTS[4], backend=backend)


@pytest.mark.parametrize(
    ("scores", "winner"),
    [([50, 30, 10, 2, np.nan], 2), ([50, 3, 9, 2, 1], 1), ([12, 90, 11, 40, np.nan], 3)],
)
def test_hartigans_rule(scores, winner):
    batch = make_batch([CUTS[2], POOR, CUTS[3], CUTS[4], CUTS[5]])
    ratings = HARTIGAN.merit(batch, np.array(scores, float))
    assert np.nanargmax(ratings) == winner
    np.testing.assert_array_equal(np.isnan(ratings), np.isnan(scores))


def test_ball_hall_is_chosen_at_its_elbow(backend):
    members = [CUTS[5], POOR, CUTS[2], np.arange(N), CUTS[3], CUTS[4], CUTS[1]]
    ratings = rate(BALL_HALL, make_batch(members, backend))
    assert np.nanargmax(ratings) == 4
    assert np.flatnonzero(np.isnan(ratings)).tolist() == [3]
    assert rate(BALL_HALL, make_batch([POOR, CUTS[3]], backend)).argmax() == 1
    pair = POINTS[CUTS[3] != CUTS[3][0]]
    cuts = [KMeans(k, random_state=0).fit_predict(pair) for k in (2, 3, 4)]
    assert rate(BALL_HALL, make_batch(cuts, backend, pair)).argmax() == 0


@pytest.mark.parametrize("reference", ["box", "pca"])
def test_gap_matches_its_definition(reference):
    """The references are redrawn here, so the two means agree only within their standard errors."""
    rng, mean = np.random.default_rng(0), POINTS.mean(axis=0)
    axes = np.linalg.svd(POINTS - mean)[2] if reference == "pca" else np.eye(2)
    turned = (POINTS - mean) @ axes.T
    draws = rng.uniform(turned.min(axis=0), turned.max(axis=0), (60, N, 2)) @ axes + mean
    table = gap_statistic(POINTS, max_clusters=3, n_references=60, reference=reference).table
    for k, row in table.set_index("n_clusters").iterrows():
        logs = np.log([KMeans(k, n_init=3, random_state=0).fit(rows).inertia_ for rows in draws])
        least = KMeans(k, n_init=20, random_state=0).fit(POINTS).inertia_
        assert row.log_within == pytest.approx(np.log(least))
        assert row.expected_log_within == pytest.approx(logs.mean(), abs=4 * logs.std() / 30**0.5)
        assert row.standard_error == pytest.approx(logs.std(), rel=0.4)
        assert row.gap == pytest.approx(row.expected_log_within - row.log_within)


@pytest.mark.parametrize("shape", [(50, 3), (6, 9)])
def test_the_principal_box(shape, monkeypatch):
    monkeypatch.setattr(gap, "_VALUES", 20)
    X = np.random.default_rng(0).normal(size=shape) + 100
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    found = gap._box_sides(read_dataset(X, backend="cpu"), "pca")
    np.testing.assert_allclose(found, np.ptp(left * values, axis=0), atol=1e-9)


def test_gap_statistic_is_the_same_on_every_backend(backend):
    result = gap_statistic(APART, max_clusters=5, backend=backend, **QUICK)
    assert (result.n_clusters, result.reached_limit, result.backend) == (3, False, backend)
    np.testing.assert_array_equal(result.labels, pd.factorize(CUTS[3])[0])
    expected = gap_statistic(APART, max_clusters=5, backend="cpu", **QUICK).table
    pd.testing.assert_frame_equal(result.table, expected, rtol=1e-9)
    found = gap_score(APART, CUTS[3], backend=backend, **QUICK)
    assert found == pytest.approx(expected.gap[2], rel=1e-9)
    assert gap_score(APART, CUTS[3], random_state=1, backend=backend, **QUICK) != found


@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_gap_finds_one_cluster_without_structure(draw):
    result = gap_statistic(getattr(np.random.default_rng(0), draw)(size=(300, 3)), max_clusters=4)
    assert (result.n_clusters, result.labels.any()) == (1, False)


def test_gap_ignores_origin_units_and_rotation():
    expected = gap_score(POINTS, CUTS[3], **QUICK)
    for X in POINTS + 1e9, POINTS * 1e100, POINTS @ [[0.6, 0.8], [-0.8, 0.6]]:
        assert gap_score(X, CUTS[3], **QUICK) == pytest.approx(expected, rel=1e-6)


def test_gap_of_embeddings():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(3, 768)), 20, axis=0) + 0.3 * rng.normal(size=(60, 768))
    X = (X * rng.uniform(0.1, 10, (60, 1))).astype(np.float32)
    labels = np.repeat([0, 1, 2], 20)
    expected = gap_score(X / np.linalg.norm(X, axis=1, keepdims=True), labels, **QUICK)
    assert gap_score(X, labels, metric="cosine", **QUICK) == pytest.approx(expected, rel=1e-4)


def test_gap_at_its_limits(backend):
    assert gap_statistic(APART, max_clusters=2, backend=backend, **QUICK).reached_limit
    X = np.repeat([[0.0, 0], [0, 1], [50, 0]], 10, axis=0)
    result = gap_statistic(X, max_clusters=5, backend=backend, **QUICK)
    assert result.table.n_clusters.tolist() == [1, 2, 3]
    assert (result.n_clusters, result.table.gap[2], result.reached_limit) == (3, np.inf, False)
    assert gap_statistic([[0], [1]], backend=backend, **QUICK).n_clusters == 1
    for X in np.ones((9, 2)), [[1.0]]:
        with pytest.raises(UndefinedScoreError, match="All rows are equal"):
            gap_statistic(X, backend=backend)
    with pytest.raises(UndefinedScoreError, match="All rows are equal"):
        gap_score(np.ones((4, 2)), [0, 0, 1, 1], backend=backend)


def test_the_one_standard_error_rule(monkeypatch):
    batch = make_batch([CUTS[5], POOR, CUTS[3], CUTS[1], np.arange(N), CUTS[2]], X=APART)
    assert np.nanargmax(rate(GAP, batch, **QUICK)) == 2
    monkeypatch.setattr(gap._References, "cluster", None)  # the references are kept
    ratings = rate(GAP, batch, **QUICK)
    assert np.flatnonzero(np.isnan(ratings)).tolist() == [4]
    error = batch.shared("gap errors", dict)[3]
    for at_two, winner in (2 - 0.99 * error, 5), (2 - 1.01 * error, 0):
        assert np.nanargmax(GAP.merit(batch, np.array([9, -1, 2, 0, np.nan, at_two]))) == winner


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_references": 1}, "n_references must be an integer of at least 2"),
        ({"reference": "ball"}, "reference must be one of"),
        ({"max_clusters": 0}, "max_clusters must be"),
        ({"n_init": 0}, "n_init must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"metric": "manhattan"}, "gap index cannot use"),
    ],
)
def test_gap_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        gap_statistic(POINTS, **options)


def test_gap_needs_dense_rows_and_announces_long_work(monkeypatch):
    with pytest.raises(TypeError, match="needs dense data"):
        gap_score(sparse.csr_array(POINTS), CUTS[3])
    monkeypatch.setattr(effort, "_LONG", 0)
    with pytest.warns(UserWarning, match="runs k-means 3 times on 90 rows"):
        gap_score(POINTS, CUTS[3], **QUICK)
