"""Per-cluster Jaccard stability, against its definition on sets of rows."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpucvi
from gpucvi import UndefinedScoreError, stability

GROUPS = np.arange(150) % 3
X = np.random.default_rng(0).normal(size=(150, 2)) + 20 * np.eye(3, 2)[GROUPS]


@pytest.fixture(scope="module")
def best():
    return gpucvi.select(pd.DataFrame(X, columns=["a", "b"]), backend="cpu")


def members(rows, labels):
    return {label: set(rows[labels == label]) for label in set(labels)}


@pytest.mark.parametrize("method", ["bootstrap", "subset"])
@pytest.mark.parametrize("noise", ["separate", "cluster"])
def test_matches_the_definition(method, noise):
    calls, random = [], np.random.default_rng(1)
    reference = np.array([7] * 20 + [-1] * 10 + [3] * 9 + [5])

    def cluster(part):
        rows = part[:, 0]
        labels = reference[rows]
        if calls:  # rename at random, so that noise and clusters trade places, and then spoil
            labels = random.permutation([-1, 0, 1, 2])[np.searchsorted([-1, 3, 5, 7], labels)]
            labels[random.random(len(rows)) < random.random() / 2] = 0
        calls.append((rows, labels))
        return labels

    found = stability(np.arange(40)[:, None], cluster, method=method, noise=noise, n_resamples=60)
    expected, absent = np.zeros((4, 60)), np.zeros(4, int)
    for column, (rows, labels) in enumerate(calls[1:]):
        assert len(set(rows)) == len(rows)
        for place, name in enumerate([3, 5, 7, -1]):
            ours = members(rows, reference[rows]).get(name, set())
            absent[place] += not ours
            for label, theirs in members(rows, labels).items():
                if noise == "cluster" or (label == -1) == (name == -1):
                    jaccard = len(ours & theirs) / len(ours | theirs)
                    expected[place, column] = max(expected[place, column], jaccard)
    sizes = [len(rows) for rows, _ in calls[1:]]
    assert set(sizes) == {20} if method == "subset" else 24 < np.mean(sizes) < 27  # 1 - 1/e
    np.testing.assert_array_equal(found.jaccard, expected)
    assert found.table.index.tolist() == [3, 5, 7, -1]
    assert absent[1] > 0
    assert found.table.to_dict("list") == {
        "size": [9, 1, 20, 10],
        "mean": pytest.approx(expected.mean(axis=1)),
        "dissolved": (expected <= 0.5).sum(axis=1).tolist(),
        "recovered": (expected > 0.75).sum(axis=1).tolist(),
        "absent": absent.tolist(),
    }


def test_a_split_of_one_group_is_unstable_and_the_seed_decides(backend):
    def run(**options):
        return stability(X, gpucvi.KMeans(4), n_resamples=8, **options)

    found = run(backend=backend)
    whole = found.table["size"] == 50
    assert found.table["mean"][whole].min() > found.table["mean"][~whole].max()
    assert found.jaccard.equals(run(backend="cpu").jaccard)
    assert not found.jaccard.equals(run(backend="cpu", random_state=1).jaccard)


def test_other_estimators_and_forms_of_data():
    pipeline = make_pipeline(StandardScaler(), sklearn.cluster.KMeans(3, n_init=3))
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.array(["b", "a", "c"])[GROUPS]})
    for data, method in [
        (X.tolist(), pipeline),
        (pairwise_distances(X), gpucvi.DBSCAN(5.0, metric="precomputed")),
        (X, gpucvi.AutoCluster()),
        (frame, lambda part: part.kind),
    ]:
        table = stability(data, method, n_resamples=2).table
        assert table["mean"].tolist() == [1, 1, 1]
    assert table.index.tolist() == ["a", "b", "c"]
    assert pipeline[-1].random_state is None
    assert not hasattr(pipeline[-1], "labels_")


def test_a_selection_is_refitted_in_its_view(backend, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    rows[:, 0] += np.arange(200) % 2 * 30
    rows *= [1e-3, 1e3]
    gpucvi.select(rows, n_clusters=2, scale="standard", algorithms="KMeans", backend="cpu").save(
        tmp_path
    )
    found = stability(rows, gpucvi.load(tmp_path), n_resamples=4, backend=backend)
    assert found.table["size"].tolist() == [100, 100]
    assert found.table["mean"].min() > 0.8


def test_columns_go_by_name_and_other_rows_are_refused(best):
    frame = pd.DataFrame({"b": X[:, 1], "name": "x", "a": X[:, 0]})
    assert stability(frame, best, n_resamples=5).table["mean"].min() > 0.95
    for other in X[::-1], X[:100], X + 1:
        with pytest.raises(ValueError, match="the 150 rows that the selection was made on"):
            stability(other, best)


@pytest.mark.parametrize(("algorithm", "sample_size"), [("KMeans", 500), ("Leiden", None)])
def test_a_winner_of_large_data_is_refitted_as_it_was_made(monkeypatch, algorithm, sample_size):
    monkeypatch.setattr("gpucvi.data.sampling.SAMPLE_SIZE", 500)
    rows = np.random.default_rng(0).normal(size=(6000, 8)) + 12 * (np.arange(6000) % 2)[:, None]
    best = gpucvi.select(rows, algorithms=algorithm)
    found = stability(rows, best, n_resamples=4)
    assert (found.sample_size, found.table["size"].tolist()) == (sample_size, [3000, 3000])
    assert found.table["mean"].min() > 0.95


@pytest.mark.parametrize("n_groups", [1, 2])
def test_a_group_that_a_sample_would_miss_comes_back(n_groups, backend):
    rows = np.random.default_rng(0).normal(size=(12_000, 2))
    rows[:-60, 0] += np.arange(12_000 - 60) % n_groups * 12
    rows[-60:] = rows[-60:] / 20 + [6, 14]
    best = gpucvi.select(rows, scale="raw", backend="cpu")
    assert best.n_clusters == n_groups + 1
    table = stability(rows, best, n_resamples=3, backend=backend).table
    assert table["size"].iloc[-1] == 60
    assert table["mean"].min() > 0.95


def test_rounded_values_are_spread_as_they_were_for_the_vote():
    rows = np.random.default_rng(0).normal(size=(1500, 2)) * 2
    rows = (rows + np.arange(1500)[:, None] % 2 * 16).round()
    best = gpucvi.select(rows, algorithms="DBSCAN")
    assert any("Rounded" in note for note in best.notes)
    assert stability(rows, best, n_resamples=5).table["mean"].min() > 0.9


def test_a_winner_from_a_sweep(tmp_path):
    swept = gpucvi.DBSCAN(min_samples=12)
    best = gpucvi.select(X, candidates=gpucvi.sweep(X, swept, eps=[0.9]), scale="standard")
    best.save(tmp_path)
    with pytest.raises(UndefinedScoreError, match="estimator="):
        stability(X, gpucvi.load(tmp_path))  # the estimator is not saved
    found = stability(X, gpucvi.load(tmp_path), estimator=swept, noise="separate", n_resamples=5)
    assert found.jaccard.equals(stability(X, best, noise="separate", n_resamples=5).jaccard)
    direct = stability(X, gpucvi.DBSCAN(0.9, min_samples=12), n_resamples=5)
    assert sorted(found.table["mean"]) == sorted(direct.table["mean"])
    assert -1 in found.table.index
    assert stability(X, best, estimator=swept, n_resamples=2).table["size"].tolist() == [50] * 3

    ward = gpucvi.sweep(X, sklearn.cluster.AgglomerativeClustering(), n_clusters=[3, 5])
    assert not hasattr(ward.records[0].estimator, "labels_")
    found = stability(X, gpucvi.select(X, candidates=ward), n_resamples=2)
    assert found.table["mean"].tolist() == [1, 1, 1]


def test_a_sweep_of_other_data_is_no_recipe():
    elsewhere = gpucvi.sweep(X / 100, gpucvi.DBSCAN(min_samples=12), eps=[0.009])
    with pytest.raises(UndefinedScoreError, match="does not give the labels"):
        stability(X, gpucvi.select(X, candidates=elsewhere))


def test_small_clusters_that_were_asked_for_are_not_specks():
    triples = np.repeat(np.arange(8) * 50.0, 3)[:, None] + np.random.default_rng(0).random((24, 2))
    best = gpucvi.select(triples, n_clusters=8, algorithms="KMeans")
    found = stability(triples, best, method="subset", row_share=1, n_resamples=2)
    assert found.table["mean"].tolist() == [1] * 8


def test_bare_labels_need_a_recipe_and_one_cluster_has_none():
    best = gpucvi.select(X, candidates={"mine": GROUPS})
    with pytest.raises(UndefinedScoreError, match=r"'mine'.*estimator="):
        stability(X, best)
    found = stability(X, best, estimator=lambda part: part[:, 0] > 10, n_resamples=5)
    assert found.table["mean"][0] == 1
    assert found.table["mean"][1:].max() < 0.6
    with pytest.raises(UndefinedScoreError, match="AutoCluster"):
        stability(X, gpucvi.select(X, n_clusters=1))


def test_each_resample_pickles(best, monkeypatch):
    task = sys.modules["gpucvi.selection.stability"].Resample
    swept = gpucvi.select(X, candidates=gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[5]))
    cases = [(best, None), (gpucvi.KMeans(5), None), (swept, gpucvi.KMeans())]

    def run_all():
        return [stability(X, a, estimator=b, n_resamples=3).jaccard.to_numpy() for a, b in cases]

    expected, run = run_all(), task.run
    monkeypatch.setattr(task, "run", lambda self: run(pickle.loads(pickle.dumps(self))))
    np.testing.assert_equal(run_all(), expected)


@pytest.mark.parametrize(
    ("clustering", "options", "message"),
    [
        (GROUPS, {}, "clustered anew"),
        (gpucvi.KMeans, {}, "clustered anew"),
        (gpucvi.KMeans(3), {"n_resamples": 0}, "n_resamples"),
        (gpucvi.KMeans(3), {"method": "jitter"}, "'subset'"),
        (gpucvi.KMeans(3), {"row_share": 0.8}, "method='subset'"),
        (gpucvi.KMeans(3), {"method": "subset", "row_share": 0.001}, "leaves none"),
        (gpucvi.KMeans(3), {"noise": "assign"}, "for a Selection"),
        (gpucvi.KMeans(140), {}, r"A resample of \d+ rows failed"),
        (gpucvi.DBSCAN(1e-9), {}, "Every row is noise"),
        (lambda part: GROUPS, {}, "150 labels"),
    ],
)
def test_bad_input(clustering, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stability(X, clustering, **options)
