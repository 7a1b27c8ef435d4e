"""Boundary points, bou, chains and the choice by F."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

import gpucvi
from gpucvi.data.partitions import Candidate
from gpucvi.indices.internal.cvibi import eps_interval
from tests.reference import dense
from tests.reference.three_groups import GROUPS, POINTS


def test_reference_values(backend):
    result = gpucvi.cvibi(POINTS, GROUPS[["c2", "c3", "c4", "c5"]], backend=backend)
    table = result.table
    assert gpucvi.boundary_points(POINTS, backend=backend).sum() == 67
    assert table.n_clusters.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(table.bou, [1, 1, 1, 0.8903309539, 0.8131083712], rtol=1e-9)
    chains = [186.0097284, 108.5843075, 28.80511364, 29.03474631, 32.61556366]
    np.testing.assert_allclose(table.chain_sum, chains, rtol=1e-9)
    np.testing.assert_allclose(table.score, [np.nan, 0, 0.001698886703, 0, np.nan], rtol=1e-9)
    assert (result.n_clusters, result.name, result.eps_interval) == (3, "c3", None)
    np.testing.assert_array_equal(result.labels, dense.by_first_row(GROUPS.c3))


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize(("n", "d", "m"), [(1, 2, None), (5, 2, None), (200, 1, None), (200, 3, 5)])
def test_boundary_points_match_the_definition(kind, n, d, m, backend):
    X = dense.make_rows(kind, n, d)
    found = gpucvi.boundary_points(X, n_neighbors=m, backend=backend)
    np.testing.assert_array_equal(found, dense.landscape(X, m)[0])


def partitions_of(X):
    rng = np.random.default_rng(1)
    slabs = np.digitize(X[:, 0], np.quantile(X[:, 0], [0.02, 0.3, 0.6]))
    specks = np.where(rng.random(len(X)) < 0.03, 4 + rng.integers(3, size=len(X)), slabs)
    mingled = np.unique(X, axis=0, return_inverse=True)[1].ravel() % 25
    return {
        "slabs": slabs,
        "specks": specks,
        "mingled": mingled,
        "random": rng.integers(3, size=len(X)),
    }


@pytest.mark.parametrize("kind", dense.KINDS)
@pytest.mark.parametrize("shape", ["slabs", "specks", "mingled", "random"])
@pytest.mark.parametrize("d", [1, 2, 4])
def test_bou_and_chains_match_the_definition(kind, shape, d, backend):
    X = dense.make_rows(kind, 260, d, seed=d)
    labels = partitions_of(X)[shape]
    bou, chains = dense.bou_and_chains(X, labels)
    row = gpucvi.cvibi(X, [labels], backend=backend).candidates.iloc[0]
    assert (row.bou, row.chain_sum) == pytest.approx((bou, chains), rel=1e-12)


@pytest.mark.parametrize("noise", ["exclude", "assign", "cluster"])
def test_single_scores_treat_noise_as_asked(noise, backend):
    labels = np.where(np.arange(len(POINTS)) % 9 == 0, -1, GROUPS.c4)
    X, treated = {
        "exclude": (POINTS[labels >= 0], labels[labels >= 0]),
        "assign": (POINTS, dense.assign_noise(POINTS, labels)),
        "cluster": (POINTS, labels),
    }[noise]
    bou, chains = dense.bou_and_chains(X, treated)
    options = {"noise": noise, "backend": backend}
    assert gpucvi.boundary_matching_score(POINTS, labels, **options) == pytest.approx(bou)
    assert gpucvi.chain_connectivity_score(POINTS, labels, **options) == pytest.approx(1 / chains)


def test_cosine_ignores_length_and_sums_cosine_distances(backend):
    angles = np.array([0.0, 0.1, 0.3, 0.7])
    X = np.c_[np.cos(angles), np.sin(angles)] * [[1], [1e30], [1e-30], [7]]
    score = gpucvi.chain_connectivity_score(X, [0] * 4, metric="cosine", backend=backend)
    assert 1 / score == pytest.approx((1 - np.cos([0.2, 0.2, 0.4])).sum())


def test_units_and_origin_do_not_change_the_choice(backend):
    columns = GROUPS[["c2", "c3", "c4", "c5"]]
    plain = gpucvi.cvibi(POINTS, columns, backend=backend)
    moved = gpucvi.cvibi(POINTS * 1000 + 1e9, columns, backend=backend)
    np.testing.assert_allclose(moved.table.score, plain.table.score, rtol=1e-7)


def test_eps_interval_is_the_run_that_gives_the_chosen_number(backend):
    eps = np.geomspace(0.15, 8, 30)
    candidates = gpucvi.sweep(POINTS, gpucvi.DBSCAN(min_samples=3), eps=eps, backend=backend)
    result = gpucvi.cvibi(POINTS, candidates, backend=backend)
    low, high = result.eps_interval
    counts, inside = (
        candidates.table.n_clusters.to_numpy(),
        np.flatnonzero((eps >= low) & (eps <= high)),
    )
    assert result.n_clusters == 3
    assert low <= result.params["eps"] <= high
    assert set(counts[inside]) == {3}
    assert 3 not in counts[[inside[0] - 1, inside[-1] + 1]]


def test_eps_interval_takes_numpy_numbers():
    records = [Candidate("a", None, "DBSCAN", {"eps": eps}) for eps in np.float32([1, 2, 4])]
    assert eps_interval(records, [3, 3, 1], 0) == (1.0, 2.0)


def test_eps_interval_keeps_to_one_of_two_joined_sweeps():
    X, grid = [[0], [1], [5], [6]], {"eps": [1, 2, 3]}
    loose, strict = (gpucvi.sweep(X, gpucvi.DBSCAN(min_samples=m), **grid) for m in (2, 3))
    both = loose + strict
    assert eps_interval(both.records, both.table.n_clusters.tolist(), 0) == (1.0, 3.0)


def test_among_algorithms_the_finest_perfect_match_wins(backend):
    X, truth = make_moons(400, noise=0.04, random_state=0)
    kmeans = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 7), backend=backend)
    result = gpucvi.cvibi(X, {"k-means": kmeans, "shapes": [truth]}, backend=backend)
    assert (result.algorithm, result.n_clusters) == ("shapes", 2)
    assert set(result.suggestions) == {"k-means", "shapes"}


def test_without_a_perfect_match_the_suggestion_with_the_highest_bou_wins():
    X = np.random.default_rng(0).normal(size=(500, 2))
    cuts = {
        name: [np.digitize(X[:, axis], np.linspace(-2, 2, k + 1)[1:-1]) for k in range(2, 9)]
        for axis, name in enumerate("xy")
    }
    result = gpucvi.cvibi(X, cuts)
    offers = [gpucvi.cvibi(X, sweep) for sweep in cuts.values()]
    best = max(offers, key=lambda offer: offer.table.bou[offer.name])
    np.testing.assert_array_equal(result.labels, best.labels)


def test_degenerate_partitions_get_a_reason_and_the_rest_are_judged(backend):
    n = len(POINTS)
    given = {"noise": [-1] * n, "alone": np.arange(n), "one": [0] * n, **GROUPS[["c3", "c4", "c2"]]}
    result = gpucvi.cvibi(POINTS, given, backend=backend)
    assert result.name == "c3"
    assert result.candidates.bou[["noise", "alone"]].isna().all()
    assert "noise" in result.candidates.reason["noise"]
    assert "alone" in result.candidates.reason["alone"]


@pytest.mark.parametrize("X", [np.ones((6, 2)), np.array([[0.0], [1.0]] * 3)])
def test_nothing_defined_answers_one(X, backend):
    result = gpucvi.cvibi(X, [[0, 0, 0, 1, 1, 1]], backend=backend)
    assert (result.n_clusters, result.labels.tolist()) == (1, [0] * 6)


def test_undefined_single_scores_name_their_cause(backend):
    with pytest.raises(gpucvi.UndefinedScoreError, match="length 0"):
        gpucvi.chain_connectivity_score([[0], [0], [1], [1]], [0, 0, 1, 1], backend=backend)
    with pytest.raises(gpucvi.UndefinedScoreError, match="no boundary point"):
        gpucvi.boundary_matching_score([[0], [1]], [0, 0], backend=backend)
