"""The result of `select`, its honesty, and what the user may say."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_moons
from sklearn.preprocessing import scale

import gpucvi
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection import pool
from tests.reference import dense
from tests.selection.support import ari, blobs


def test_the_result_holds_together(backend):
    X, truth = blobs(60)
    best = gpucvi.select(X, backend=backend)
    np.testing.assert_array_equal(best.labels, truth)
    np.testing.assert_array_equal(best.predict(X + 0.01, backend=backend), truth)
    winner = best.table.iloc[0]
    assert (winner.name, winner.n_clusters, winner.params) == (best.name, 3, best.params)
    assert best.table.index.is_unique
    assert best.table.score.is_monotonic_decreasing
    refit = getattr(gpucvi, best.algorithm)(**best.params).fit_predict(best.transform(X))
    np.testing.assert_array_equal(refit < 0, best.noise)
    assert (best.backend, best.sample_size, best.supported, best.skipped) == (
        backend,
        None,
        True,
        [],
    )
    assert best.confidence > 0.8


def test_both_backends_give_the_same_table(cuda):
    X = dense.make_rows("tied", 70)
    on_cpu, on_cuda = (gpucvi.select(X, backend=name) for name in ("cpu", cuda))
    np.testing.assert_array_equal(on_cpu.labels, on_cuda.labels)
    pd.testing.assert_frame_equal(on_cpu.table, on_cuda.table, rtol=1e-7)


@pytest.mark.parametrize("options", [{"min_cluster_size": 160}, {"n_clusters": 1}])
def test_one_cluster_that_the_options_force_has_no_confidence(options):
    forced = gpucvi.select(blobs(300)[0], **options)
    assert (forced.n_clusters, forced.supported) == (1, False)
    assert forced.confidence < 0.01
    assert "options rule them out" in forced.notes[-1]
    true = gpucvi.select(blobs(300, gap=0)[0], **options)
    assert true.supported
    assert true.confidence > 0.5


def test_confidence_and_certainty_fall_where_groups_touch():
    X, _ = blobs(800, 2, gap=4.5)
    touching = gpucvi.select(X)
    assert touching.confidence < gpucvi.select(blobs(800, 2)[0]).confidence
    middle, cores = np.abs(X[:, 0]) < 0.3, np.hypot(np.abs(X[:, 0]) - 2.25, X[:, 1]) < 1
    assert 0 <= touching.certainty[middle].mean() < touching.certainty[cores].mean() - 0.2
    assert touching.certainty.max() <= 1


@pytest.mark.parametrize(
    ("n_clusters", "allowed"),
    [(1, {1}), (2, {2}), (40, {40}), ((4, 6), {4, 5, 6}), (range(2, 9), {3})],
)
def test_the_number_of_clusters_can_be_given(n_clusters, allowed):
    assert gpucvi.select(blobs(300)[0], n_clusters=n_clusters).n_clusters in allowed


def test_algorithms_and_sizes_can_be_limited():
    X, _ = make_moons(300, noise=0.05, random_state=0)
    assert gpucvi.select(X, algorithms=["k-means"]).algorithm == "KMeans"
    assert np.bincount(gpucvi.select(blobs(300, 6)[0], min_cluster_size=80).labels).min() >= 80


def test_a_time_budget_lists_what_it_skipped():
    X, truth = blobs(300)
    best = gpucvi.select(X, time_budget=1e-6)
    assert len(best.skipped) > 100
    assert best.table.reason[best.skipped].str.contains("time budget").all()
    assert ari(truth, best.labels) == 1


def test_given_candidates_are_judged_by_name(backend):
    X, truth = blobs(60)
    given = pd.DataFrame({"0.1": truth == 0, "0.5": pd.Categorical(np.array([*"abc"])[truth])})
    best = gpucvi.select(X, candidates=given, backend=backend)
    assert (best.name, best.supported, sorted(best.table.index)) == ("0.5", True, ["0.1", "0.5"])
    np.testing.assert_array_equal(best.labels, truth)


def test_given_candidates_get_the_same_choice_of_scaling_as_the_pool():
    X, _ = load_wine(return_X_y=True)
    kmeans = gpucvi.KMeans(3)
    given = {"raw": kmeans.fit_predict(X), "standardised": kmeans.fit_predict(scale(X))}
    best = gpucvi.select(X, candidates=given)
    assert (best.name, best.scale) == ("standardised", gpucvi.select(X).scale)
    assert "The columns were standardised." in best.notes
    assert gpucvi.select(X, candidates=given, scale="raw").name == "raw"


def test_a_winner_without_support_is_reported():
    best = gpucvi.select(blobs()[0], candidates=[np.arange(150) % 2, np.arange(150) % 5])
    assert not best.supported
    assert best.confidence < 0.05
    assert "no support" in best.notes[0]


@pytest.mark.parametrize("criterion", ["agreement", "cvibi", "dce_ivi", "silhouette", "dbcv"])
def test_discarding_rows_does_not_win(criterion):
    X, truth = make_moons(300, noise=0.05, random_state=0) if criterion == "dbcv" else blobs(300, 2)
    specks = np.full(300, -1)
    for label, row in enumerate(np.flatnonzero(truth == 0)[:2]):
        specks[np.argsort(dense.squared(X[[row]], X)[0])[:15]] = label
    best = gpucvi.select(X, candidates={"specks": specks, "true": truth}, criterion=criterion)
    assert best.name == "true"


@pytest.mark.parametrize("criterion", ["agreement", "cvibi", "dce_ivi"])
def test_a_sweep_with_degenerate_settings_ends_with_reasons(criterion):
    X, truth = blobs()
    sweep = gpucvi.sweep(X, gpucvi.DBSCAN(), eps=[1e-9, 2.0, 1e9], min_samples=[1, 5])
    best = gpucvi.select(X, candidates=sweep, criterion=criterion)
    degenerate = best.table[~best.table.index.str.contains("eps=2")]
    assert degenerate.score.isna().all()
    assert (degenerate.reason != "").all()
    assert ari(truth, best.labels) == 1


@pytest.mark.parametrize("criterion", INTERNAL)
def test_every_index_is_a_criterion(criterion):
    X, _ = blobs(120)
    sweep = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 7))
    best = gpucvi.select(X, candidates=sweep, criterion=criterion)
    scores = gpucvi.evaluate(X, sweep, indices=[criterion])[criterion]
    np.testing.assert_allclose(best.table.score[scores.index], scores)
    if not INTERNAL[criterion].merit:
        assert scores[best.name] == (
            scores.max() if INTERNAL[criterion].better == "higher" else scores.min()
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "best"}, "criterion must be one of"),
        ({"n_clusters": (5, 2)}, "at least 5"),
        ({"n_clusters": 500}, "too few"),
        ({"algorithms": ["birch"]}, "'birch'"),
        ({"scale": "standard", "metric": "cosine"}, "angles"),
        ({"time_budget": 0}, "time_budget"),
        ({"candidates": [[0, 1]]}, "150"),
        ({"candidates": [0, 1] * 75}, "single array in a list"),
        ({"candidates": [[0] * 150]}, "only one cluster"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        gpucvi.select(blobs()[0], **options)


def test_it_is_silent_unless_asked(capsys):
    gpucvi.select(blobs(30)[0])
    assert capsys.readouterr() == ("", "")
    gpucvi.select(blobs(30)[0], progress=True)
    assert "settings" in capsys.readouterr().err


def test_min_cluster_size_counts_all_rows_and_not_the_sample(backend):
    groups = np.repeat([0, 1, 2], [150, 120, 30])
    X = np.random.default_rng(0).normal(size=(300, 2)) + 30 * np.eye(3, 2)[groups]
    # Thinning these repeats leaves the small group a larger share of the rows voted on.
    X = np.repeat(X, np.where(groups == 2, 1, 4), axis=0)
    best = gpucvi.select(X, min_cluster_size=31, backend=backend)
    assert best.sample_size
    assert np.bincount(best.labels).min() >= 31
    assert gpucvi.select(X, min_cluster_size=30, backend=backend).n_clusters == 3


def test_options_that_the_data_cannot_meet_are_named():
    X = np.repeat([[0.0, 0], [1, 1]], 100, axis=0)
    with pytest.raises(gpucvi.UndefinedScoreError, match=r"they have 2 to 2.*distinct rows"):
        gpucvi.select(X, n_clusters=3)
    with pytest.raises(gpucvi.UndefinedScoreError, match="two clusters of min_cluster_size"):
        gpucvi.select(X[20:], n_clusters=2, min_cluster_size=85)
    assert "clusters of 101 rows or more" in gpucvi.select(X, min_cluster_size=101).notes[0]


def test_the_pool_skips_a_setting_only_for_lack_of_rows(monkeypatch):
    X = np.repeat([[0.0, 0], [1, 1]], 100, axis=0)
    assert "DensityPeaks(n_clusters=3, density=neighbors)" not in gpucvi.select(X).table.index
    assert "DensityPeaks(n_clusters=2, density=neighbors)" in gpucvi.select(X).table.index

    def fail(self, data):
        raise ValueError("another fault")

    monkeypatch.setattr(gpucvi.TreeCut, "_partition", fail)
    with pytest.raises(ValueError, match="another fault"):
        gpucvi.select(X)


@pytest.mark.parametrize("sample_size", [150, 1000])
def test_auto_fits_device_input_on_the_cpu_and_answers_on_the_device(
    cuda, sample_size, monkeypatch
):
    import cupy

    monkeypatch.delenv("GPUCVI_BACKEND", raising=False)
    monkeypatch.setattr("gpucvi.data.sampling.SAMPLE_SIZE", sample_size)
    X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    X[:, 1] = (1000 * X[:, 1]).round(-2)  # standardised, and with rounding undone
    fitted, fit = [], pool._fit_setting
    monkeypatch.setattr(
        pool, "_fit_setting", lambda data, task: fitted.append(data) or fit(data, task)
    )
    for options in {}, {"candidates": [np.arange(300) // 100, np.arange(300) // 200]}:
        expected, found = gpucvi.select(X, **options), gpucvi.select(cupy.asarray(X), **options)
        assert (expected.backend, found.backend, found.name) == ("cpu", "cuda", expected.name)
        np.testing.assert_array_equal(found.labels.get(), expected.labels)
        np.testing.assert_allclose(found.certainty.get(), expected.certainty)
    merged = gpucvi.DCEIVI().fit(cupy.asarray(X)).labels_
    np.testing.assert_array_equal(merged.get(), gpucvi.DCEIVI().fit(X).labels_)
    assert {data.backend.name for data in fitted} == {"cpu"}
