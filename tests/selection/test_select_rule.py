"""What `select` finds, by kind of data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine, make_circles, make_moons

import gpucvi
from gpucvi.data import sampling as sample
from tests.selection.support import ari, blobs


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
    assert (best.n_clusters, best.name, len(best.alternatives)) == (1, "one cluster", 1)
    assert best.table.index[0] == best.name
    assert not best.labels.any()


def test_small_uniform_samples_are_seldom_split():
    draws = np.random.default_rng(0).random((25, 200, 2))
    assert sum(gpucvi.select(X).n_clusters > 1 for X in draws) <= 1


def test_separate_groups_in_many_columns_are_not_sliced():
    truth = np.arange(6000) % 7
    X = np.random.default_rng(0).normal(size=(6000, 10)) + 9 * np.eye(10)[truth]
    assert ari(truth, gpucvi.select(X).labels) == 1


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


def test_columns_of_few_values_count_when_asked_and_are_no_sure_groups_alone():
    X, truth = blobs(300)
    flag = np.arange(300) % 2
    assert ari(2 * truth + flag, gpucvi.select(np.c_[X, 12 * flag], scale="raw").labels) == 1
    best = gpucvi.select(np.c_[blobs(300, gap=0)[0] / 12, flag])
    assert best.n_clusters == 1 or (ari(flag, best.labels) == 1 and best.confidence <= 0.5)


def test_a_finer_level_is_offered_and_a_slicing_is_less_sure():
    assert {2, 3} <= {each.n_clusters for each in gpucvi.select(load_iris().data).levels}
    moons = gpucvi.select(make_moons(400, noise=0.05, random_state=0)[0])
    assert all(each.confidence < moons.confidence - 0.1 for each in moons.alternatives)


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
    assert ari(truth, best.labels) > 0.75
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
    assert (best.sample_size, best.n_clusters, ari(truth, best.labels)) == (None, 4, 1)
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


@pytest.mark.parametrize("n_rows", [4, 6, 8, 12, 20])
def test_a_handful_of_rows_in_two_far_groups_is_split(n_rows):
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(n_rows, 2))
        X[n_rows // 2 :] += 30
        assert gpucvi.select(X).labels.tolist() == [0] * (n_rows // 2) + [1] * (n_rows // 2)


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


@pytest.mark.parametrize(("side", "sizes"), [(14, (15, 25)), (15, (22, 45))])
def test_hundreds_of_clusters_are_found(side, sizes):
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(side**2), random.integers(*sizes, side**2))
    X = 12 * np.c_[truth // side, truth % side] + random.normal(size=(len(truth), 2))
    np.testing.assert_array_equal(gpucvi.select(X).labels, truth)


@pytest.mark.parametrize(("n_rows", "rates"), [(500, [40]), (500, [2]), (200, [3, 25]), (80, [5])])
def test_one_group_of_counts_is_not_cut_at_each_value(n_rows, rates):
    X = np.random.default_rng(0).poisson(rates, (n_rows, len(rates)))
    assert gpucvi.select(X).n_clusters == 1


def test_a_rare_group_close_to_a_large_one_is_found():
    truth = np.repeat([0, 1], [2000, 90])
    X = np.random.default_rng(0).normal(size=(2090, 3)) + 4 * truth[:, None]
    assert ari(truth, gpucvi.select(X).labels) > 0.98


def test_far_outliers_do_not_get_one_group_sliced():
    random = np.random.default_rng(0)
    X = np.r_[random.normal(size=(4000, 2)), random.uniform(-30, 30, (150, 2))]
    assert not np.ptp(gpucvi.select(X).labels[:4000])


def test_background_is_noise_and_no_cluster(backend):
    random, truth = np.random.default_rng(0), np.arange(240) % 3
    groups = 12 * np.eye(4)[truth] + random.normal(size=(240, 4))
    best = gpucvi.select(np.r_[groups, random.uniform(-10, 22, (80, 4))], backend=backend)
    assert (best.n_clusters, best.table.index[0]) == (3, best.name)
    np.testing.assert_array_equal(best.labels[:240], truth)
    assert best.noise[240:].mean() > 0.6 > 0.1 > best.noise[:240].mean()


def test_a_sparse_ring_around_dense_groups_is_no_background():
    X, truth = blobs(600, 4)
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ring = X.mean(axis=0) + 60 * np.c_[np.cos(angles), np.sin(angles)]
    assert ari(np.r_[truth, [4] * 200], gpucvi.select(np.r_[X, ring]).labels) == 1


def test_a_wider_gap_does_not_hide_a_narrower_one():
    truth = np.arange(375) % 5
    X = np.array([0, 7, 19, 31, 43])[truth] + np.random.default_rng(0).normal(size=375)
    assert ari(truth, gpucvi.select(X[:, None]).labels) == 1


def test_a_heavy_background_is_noise_among_many_rows():
    random, truth = np.random.default_rng(0), np.arange(14_000) % 5
    centres = 30 * np.c_[np.cos(2 * np.pi * truth / 5), np.sin(2 * np.pi * truth / 5)]
    X = np.r_[centres + random.normal(size=(14_000, 2)), random.uniform(-50, 50, (6000, 2))]
    best = gpucvi.select(X)
    assert (best.n_clusters, ari(truth, best.labels[:14_000])) == (5, 1)
    assert best.noise[14_000:].mean() > 0.9 > 0.05 > best.noise[:14_000].mean()


def test_clean_groups_have_hardly_any_noise():
    for n_rows, n_columns in (300, 2), (3000, 2), (1000, 10), (600, 100):
        assert gpucvi.select(blobs(n_rows, 4, n_columns)[0]).noise.mean() < 0.02


def test_a_few_rows_that_repeat_often_are_not_clusters():
    X, truth = blobs(5000, 3, 10)
    rows = np.r_[np.arange(5000), np.repeat(np.arange(10), 19)]
    np.testing.assert_array_equal(gpucvi.select(X[rows]).labels, truth[rows])


@pytest.mark.parametrize("kind", ["helix", "arc", "ring", "sparse counts"])
def test_one_even_shape_is_not_split_with_confidence(kind):
    random = np.random.default_rng(0)
    t = random.uniform(0, {"helix": 6 * np.pi, "arc": np.pi}.get(kind, 2 * np.pi), 1000)
    X = np.c_[np.cos(t), np.sin(t), t / 4][:, : 2 + (kind == "helix")]
    X += 0.05 * random.normal(size=X.shape)
    best = gpucvi.select(random.poisson(0.1, (1000, 10)) if kind == "sparse counts" else X)
    assert best.n_clusters == 1 or best.confidence < 0.5


def test_stretched_moons_are_two_clusters():
    X, truth = make_moons(1000, noise=0.05, random_state=0)
    assert ari(truth, gpucvi.select(X * [5, 1]).labels) == 1


def test_vectors_of_uneven_length_are_compared_by_direction():
    random, truth = np.random.default_rng(0), np.arange(600) % 12
    X = random.normal(size=(12, 128))[truth] + random.normal(size=(600, 128))
    best = gpucvi.select(X * random.lognormal(0, 1, (600, 1)))
    assert ari(truth, best.labels) == 1
    assert any("directions" in note for note in best.notes)


def test_cosine_gives_rows_of_unit_length_the_default_answer():
    X = np.random.default_rng(0).normal(size=(400, 128)) + 3 * np.eye(128)[np.arange(400) % 9]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    assert ari(gpucvi.select(X).labels, gpucvi.select(X, metric="cosine").labels) == 1
