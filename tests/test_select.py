"""Choosing a clustering: the answer, its honesty, and what the user may say."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine, make_circles, make_moons

import gpucvi
from gpucvi.candidates import sample
from gpucvi.candidates.leaks import measure_cuts
from gpucvi.candidates.pool import graph_neighbors
from gpucvi.geometry.dataset import read_dataset
from gpucvi.geometry.labels import read_labels
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection import hearing
from tests import dense

ari = gpucvi.adjusted_rand_score


def blobs(n=150, k=3, d=2, gap=12, seed=0):
    truth = np.arange(n) % k
    angles = 2 * np.pi * truth / k
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[:, :2] += gap / (2 * np.sin(np.pi / k)) * np.c_[np.cos(angles), np.sin(angles)][:, :d]
    return X, truth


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


@pytest.mark.parametrize(
    ("X", "truth"),
    [
        make_moons(400, noise=0.05, random_state=0),
        make_circles(400, noise=0.04, factor=0.5, random_state=0),
        blobs(12, 2),
        blobs(900, 12),
        blobs(3000, 2, gap=300),
        blobs(400, 2, d=1),
        blobs(400, 5, d=40),
    ],
    ids=["moons", "circles", "tiny", "many", "far apart", "one column", "wide"],
)
def test_clear_structure_is_found(X, truth):
    assert ari(truth, gpucvi.select(X).labels) == 1


@pytest.mark.parametrize("d", [2, 5, 50])
@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_data_without_structure_is_one_cluster(d, draw):
    best = gpucvi.select(getattr(np.random.default_rng(d), draw)(size=(600, d)))
    assert (best.n_clusters, best.name, best.alternatives) == (1, "one cluster", [])
    assert best.table.index[0] == best.name
    assert not best.labels.any()


def test_small_uniform_samples_are_seldom_split():
    draws = np.random.default_rng(0).random((25, 200, 2))
    assert sum(gpucvi.select(X).n_clusters > 1 for X in draws) <= 1


def test_separate_groups_in_many_columns_are_not_sliced():
    truth = np.arange(6000) % 7
    X = np.random.default_rng(0).normal(size=(6000, 10)) + 9 * np.eye(10)[truth]
    assert ari(truth, gpucvi.select(X).labels) == 1


@pytest.mark.parametrize("kind", ["tied", "plain"])
def test_leak_and_modularity_match_their_definitions(kind, backend):
    X = dense.make_rows("tied", 130) if kind == "tied" else blobs(130, gap=2)[0]
    labels = np.r_[np.digitize(X[:-4, 0], np.quantile(X[:, 0], [0.3, 0.6])), [3] * 4]
    data = read_dataset(X, backend=backend)
    k, distances = graph_neighbors(data), dense.squared(X, X) + np.diag(np.full(130, np.inf))
    listed = np.zeros((130, 130), bool)
    np.put_along_axis(listed, distances.argsort(axis=1, kind="stable")[:, :k], True, axis=1)
    members = labels[:, None] == np.unique(labels)
    flows = members.T @ (listed & listed.T).astype(float) @ members
    volumes, total = flows.sum(axis=1), flows.sum()
    borders = (flows - np.diag(flows.diagonal())) / np.minimum.outer(volumes, volumes)
    worst = np.maximum(borders.max(axis=1), 1 - members.sum(axis=0) / k)

    cuts = measure_cuts(data, [read_labels(data.backend, labels)])
    np.testing.assert_allclose(cuts.leak, np.sqrt(np.mean(worst**2)))
    np.testing.assert_allclose(
        cuts.modularity, flows.trace() / total - volumes @ volumes / total**2
    )


@pytest.mark.parametrize("unit", [0.1, 1000])
def test_columns_of_few_values_do_not_split_real_clusters(unit, backend, tmp_path):
    X, truth = blobs(120)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(unit * X, columns=["x", "y"])
    table = table.assign(member=rng.integers(2, size=120), region=rng.integers(4, size=120))
    best = gpucvi.select(table, backend=backend)
    np.testing.assert_array_equal(best.labels, truth)
    assert best.notes == [best.notes[0]]
    assert "left out: member, region" in best.notes[0]
    assert not best.transform(table)[:, 2:].any()
    assert "3 clusters" in best.to_html()
    best.save(tmp_path)
    np.testing.assert_array_equal(gpucvi.load(tmp_path).predict(table.assign(region=99)), truth)


def test_columns_of_few_values_count_when_asked_or_when_nothing_else_does():
    X, truth = blobs(300)
    flag = np.arange(300) % 2
    assert ari(2 * truth + flag, gpucvi.select(np.c_[X, 12 * flag], scale="raw").labels) == 1
    best = gpucvi.select(np.c_[blobs(300, gap=0)[0] / 12, flag])
    assert ari(flag, best.labels) == 1
    assert best.confidence <= 0.5
    assert "only repeat the few values of: column 2" in best.notes[0]


def test_a_finer_level_is_an_alternative_and_a_slicing_is_not():
    assert [each.n_clusters for each in gpucvi.select(load_iris().data).alternatives] == [3]
    assert gpucvi.select(make_moons(400, noise=0.05, random_state=0)[0]).alternatives == []


@pytest.mark.parametrize("options", [{"min_cluster_size": 160}, {"n_clusters": 1}])
def test_one_cluster_that_the_options_force_has_no_confidence(options):
    forced = gpucvi.select(blobs(300)[0], **options)
    assert (forced.n_clusters, forced.confidence, forced.supported) == (1, 0, False)
    assert "options rule them out" in forced.notes[-1]
    true = gpucvi.select(blobs(300, gap=0)[0], **options)
    assert true.supported
    assert true.confidence > 0.5


@pytest.mark.parametrize("X", [[[1.0]], [[0, 0], [1, 1]], np.ones((400, 3))])
def test_too_few_distinct_rows_are_one_cluster(X, backend):
    best = gpucvi.select(X, backend=backend)
    assert best.predict(X).tolist() == best.labels.tolist() == [0] * len(X)


def test_a_column_in_other_units_does_not_decide():
    X, truth = blobs(300)
    rng = np.random.default_rng(1)
    for column in 1e4 * rng.normal(size=300), 100 * rng.integers(6, size=300):
        best = gpucvi.select(np.c_[X, column])
        assert (best.scale, ari(truth, best.labels)) == ("standard", 1)
    np.testing.assert_allclose(best.transform(np.c_[X, column]).std(axis=0), 1)
    assert ari(truth, gpucvi.select(np.c_[X, column], scale="raw").labels) < 0.5


def test_a_real_table():
    X, truth = load_wine(return_X_y=True, as_frame=True)
    best = gpucvi.select(X)
    assert ari(truth, best.labels) > 0.8
    np.testing.assert_array_equal(best.predict(X.iloc[:, ::-1].assign(note="x")), best.labels)
    with pytest.raises(ValueError, match="alcohol"):
        best.predict(X.drop(columns="alcohol"))
    with pytest.raises(ValueError, match="12 columns"):
        best.predict(X.to_numpy()[:, 1:])


@pytest.mark.parametrize("scale", ["auto", "pca"])
def test_cosine_ignores_length(scale):
    X, truth = blobs(200, 4, d=768, gap=40)
    X = (X * np.random.default_rng(0).lognormal(0, 3, (200, 1))).astype(np.float32)
    best = gpucvi.select(X, metric="cosine", scale=scale)
    assert ari(truth, best.labels) == 1
    np.testing.assert_array_equal(best.predict(3 * X), best.labels)


def test_the_origin_does_not_matter():
    X, _ = make_moons(200, noise=0.07, random_state=1)
    np.testing.assert_array_equal(gpucvi.select(X + 1e9).labels, gpucvi.select(X).labels)


def test_repeated_rows_are_not_clusters(backend):
    X, truth = blobs(60)
    repeated = gpucvi.select(np.repeat(X, 20, axis=0), backend=backend)
    np.testing.assert_array_equal(repeated.labels, np.repeat(truth, 20))


def test_rounded_values_are_not_clusters():
    X, truth = blobs(5000)
    assert ari(truth, gpucvi.select(X.round()).labels) == 1


@pytest.mark.parametrize("n_groups", [1, 3])
def test_a_few_outliers_are_not_a_cluster(n_groups):
    X = blobs(600, 3)[0] if n_groups == 3 else np.random.default_rng(0).normal(size=(600, 2))
    assert gpucvi.select(np.r_[X, 200 + X[:6] / 10]).n_clusters == n_groups


def test_a_sample_does_not_lose_a_small_separate_group(monkeypatch, backend):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 80)
    X, truth = blobs(6000)
    X, truth = np.r_[X, 25 + blobs(30, gap=0, seed=1)[0] / 2], np.r_[truth, [3] * 30]
    best = gpucvi.select(X, backend=backend)
    assert (best.sample_size, best.n_clusters, ari(truth, best.labels)) == (80, 4, 1)
    assert best.table.n_clusters[best.name] == 4
    np.testing.assert_array_equal(best.predict(X), best.labels)
    assert gpucvi.select(X, min_cluster_size=31).n_clusters == 3


def test_the_other_level_of_nested_groups_is_an_alternative():
    X, fine = blobs(900, 5)
    coarse = np.arange(900) % 3
    best = gpucvi.select(X + 200 * np.eye(3)[coarse, :2])
    assert ari(5 * coarse + fine, best.labels) == 1
    assert ari(coarse, best.alternatives[0].labels) == 1
    assert all(other.n_clusters < 15 for other in best.alternatives)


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
        ({"algorithms": ["ward"]}, "'ward'"),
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


@pytest.mark.parametrize("n_rows", [4, 6, 8, 12, 20])
def test_a_handful_of_rows_in_two_far_groups_is_split(n_rows):
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(n_rows, 2))
        X[n_rows // 2 :] += 30
        assert gpucvi.select(X).labels.tolist() == [0] * (n_rows // 2) + [1] * (n_rows // 2)


@pytest.mark.parametrize("sample_size", [150, 1000])
def test_auto_hears_device_input_on_the_cpu_and_answers_on_the_device(
    cuda, sample_size, monkeypatch
):
    import cupy

    monkeypatch.delenv("GPUCVI_BACKEND", raising=False)
    monkeypatch.setattr("gpucvi.candidates.sample.SAMPLE_SIZE", sample_size)
    X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 9, 18], 100)[:, None]
    X[:, 1] = (1000 * X[:, 1]).round(-2)  # standardised, and with rounding undone
    fitted, fit_pool = [], hearing.fit_pool
    monkeypatch.setattr(hearing, "fit_pool", lambda *all: fitted.append(all[1]) or fit_pool(*all))
    for options in {}, {"candidates": [np.arange(300) // 100, np.arange(300) // 200]}:
        expected, found = gpucvi.select(X, **options), gpucvi.select(cupy.asarray(X), **options)
        assert (expected.backend, found.backend, found.name) == ("cpu", "cuda", expected.name)
        np.testing.assert_array_equal(found.labels.get(), expected.labels)
        np.testing.assert_allclose(found.certainty.get(), expected.certainty)
    merged = gpucvi.DCEIVI().fit(cupy.asarray(X)).labels_
    np.testing.assert_array_equal(merged.get(), gpucvi.DCEIVI().fit(X).labels_)
    assert {data.backend.name for data in fitted} == {"cpu"}


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "k"), [(600, 50, 4), (600, 768, 4), (1500, 128, 10)]
)
def test_far_apart_blobs_in_many_columns_are_not_sliced(n_rows, n_columns, k):
    random = np.random.default_rng(5)
    truth = np.arange(n_rows) % k
    X = 3 * random.normal(size=(k, n_columns))[truth] + random.normal(size=(n_rows, n_columns))
    np.testing.assert_array_equal(gpucvi.select(X).labels, truth)


@pytest.mark.parametrize("beside", ["age", "two measures", "two humps"])
def test_answers_that_go_together_are_the_data(beside):
    random = np.random.default_rng(0)
    truth, patterns = random.integers(4, size=600), random.random((4, 16)) < 0.5
    answers = patterns[truth] ^ (random.random((600, 16)) < 0.03)
    others = {
        "age": random.normal(40, 10, 600).round(),
        "two measures": np.c_[random.normal(40, 10, 600), random.lognormal(10, 0.5, 600)],
        "two humps": random.normal(size=600) + 8 * (truth > 1),
    }
    best = gpucvi.select(np.c_[answers, others[beside]])
    assert gpucvi.adjusted_rand_score(truth, best.labels) > 0.97


def test_a_column_of_whole_numbers_beside_a_flag_is_not_cut_at_each_value():
    random = np.random.default_rng(0)
    X = np.c_[random.integers(2, size=600), random.integers(18, 70, 600)]
    assert gpucvi.select(X).n_clusters <= 2


def test_many_clusters_shorter_than_the_lists_are_found():
    random, truth = np.random.default_rng(0), np.arange(600) % 50
    X = random.uniform(-10, 10, (50, 10))[truth] + random.normal(size=(600, 10))
    assert gpucvi.adjusted_rand_score(truth, gpucvi.select(X).labels) > 0.97
