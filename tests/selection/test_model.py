"""The fitted model: its quality and calibration on new draws, and the code that fits it."""

import numpy as np
import pytest
from scipy.stats import spearmanr

import gpucvi
from benchmarks import families
from benchmarks.ranker import networks, realistic, shapes
from gpucvi.selection.model import FILE

SEED = 77  # no draw with it played a part in fitting


def test_the_model_is_small():
    assert FILE.stat().st_size < 1_000_000


def test_quality_and_calibration_hold_on_new_draws():
    scores = []
    kinds = realistic.measurements, realistic.survey, realistic.records, shapes.drawing
    for number, generator in enumerate(kinds * 12):
        X, truth = generator(np.random.default_rng([SEED, number]))
        rows = np.random.default_rng(0).permutation(len(X))[:400]
        best = gpucvi.select(X.iloc[rows] if hasattr(X, "iloc") else X[rows])
        known, split = truth[rows] >= 0, best.levels[-1] if best.n_clusters == 1 else best
        scores.append(
            (gpucvi.adjusted_rand_score(truth[rows][known], split.labels[known]), split.confidence)
        )
    ari, confidence = np.array(scores).T
    assert ari.mean() > 0.55
    assert np.abs(ari - confidence).mean() < 0.2
    assert spearmanr(ari, confidence).statistic > 0.5


@pytest.mark.parametrize("distance", [1e2, 1e3, 1e6])
def test_groups_are_found_however_far_apart(distance):
    truth = np.arange(120) % 3
    best = gpucvi.select(
        np.random.default_rng(SEED).normal(size=(120, 3)) + distance * np.eye(3)[truth]
    )
    assert best.labels.tolist() == truth.tolist()
    assert best.confidence > 0.9


def test_one_cluster_comes_with_the_best_split():
    best = gpucvi.select(np.random.default_rng(SEED).normal(size=(300, 3)))
    one, split = best.levels
    assert (one.n_clusters, one.confidence, best.imposed) == (1, best.confidence, False)
    assert split.n_clusters == split.labels.max() + 1 > 1
    assert best.confidence > 0.8 > 0.2 > split.confidence


def test_levels_run_from_coarse_to_fine_and_survive_saving(tmp_path):
    X, _ = families.touching(np.random.default_rng(SEED))
    best = gpucvi.select(np.r_[X[::4], X[1::4] + 40])
    counts = [level.n_clusters for level in best.levels]
    assert counts == sorted({best.n_clusters, *(each.n_clusters for each in best.alternatives)})
    assert 2 <= len(counts) <= 5
    best.save(tmp_path)
    for before, after in zip(best.levels, gpucvi.load(tmp_path).levels, strict=True):
        assert (before.name, before.confidence) == (after.name, after.confidence)
        np.testing.assert_array_equal(before.labels, after.labels)


@pytest.mark.parametrize(
    ("n_clusters", "imposed"), [(3, True), (7, True), ((4, 6), True), ((2, 6), False)]
)
def test_a_number_that_the_user_set_is_called_imposed(n_clusters, imposed):
    X = np.random.default_rng(0).normal(size=(150, 2)) + 12 * np.eye(3, 2)[np.arange(150) % 3]
    best = gpucvi.select(X, n_clusters=n_clusters)
    assert best.imposed == any("imposed" in note for note in best.notes) == imposed
    truth = gpucvi.adjusted_rand_score(np.arange(150) % 3, best.labels)
    assert best.confidence == pytest.approx(truth, abs=0.15)


def test_a_network_learns_to_choose_by_a_figure_that_is_not_monotonic():
    random = np.random.default_rng(0)
    tables = [{"x": random.normal(size=30), "idle": random.normal(size=30)} for _ in range(60)]
    targets = [np.exp(-np.square(table["x"] - 0.5)) for table in tables]
    network = networks.train_to_choose(tables[:40], targets[:40], [1] * 40, units=16, steps=500)
    chosen = [
        target[network(table).argmax()] for table, target in zip(tables, targets, strict=True)
    ]
    assert np.mean(chosen[40:]) > 0.9
