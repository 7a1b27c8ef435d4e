"""`select` above 10,000 rows, where the graph of all rows decides."""

import numpy as np
import pytest

import gpucvi
from benchmarks.large import planted
from gpucvi.data import sampling
from gpucvi.selection import _measures
from tests.selection.support import ari, blobs


def grid(k, n_rows):
    random, side = np.random.default_rng(0), int(np.ceil(k**0.5))
    truth = np.arange(n_rows) % k
    return 20.0 * np.c_[truth // side, truth % side] + random.normal(size=(n_rows, 2)), truth


@pytest.fixture(scope="module")
def thousand():
    X, truth = grid(1000, 100_000)
    return X, truth, gpucvi.select(X)


def test_more_clusters_are_found_than_a_sample_could_show(thousand):
    _, truth, best = thousand
    assert (best.n_clusters, best.sample_size, best.recall) == (1000, None, None)
    np.testing.assert_array_equal(best.labels, truth)
    assert best.confidence > 0.8


def test_a_saved_result_is_small_and_predicts_every_cluster(thousand, tmp_path):
    X, truth, best = thousand
    best.save(tmp_path)
    loaded = gpucvi.load(tmp_path)
    assert len(loaded.landmarks.rows) < len(X) / 3
    np.testing.assert_array_equal(loaded.predict(X[:3000] + 0.01), truth[:3000])


def test_the_true_labels_win_among_given_candidates(thousand):
    X, truth, _ = thousand
    given = {"pairs": truth // 2, "rows": truth // 32, "true": truth}
    given["halves"] = 2 * truth + (X[:, 0] > 20 * (truth // 32))
    assert gpucvi.select(X, candidates=given).name == "true"


def test_the_rows_that_were_clustered_keep_their_labels_at_borders():
    X, _ = blobs(15_000, 3, 6, gap=3.5)
    best = gpucvi.select(X, n_clusters=3)
    assert len(best.landmarks.rows) < len(X)
    np.testing.assert_array_equal(best.predict(X[::-1]), best.labels[::-1])


def test_small_groups_beside_large_ones_are_all_found():
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 101)
    truth = random.choice(100, 40_000, p=shares / shares.sum())
    X = random.uniform(-50, 50, (100, 10))[truth] + random.normal(size=(40_000, 10))
    assert ari(truth, gpucvi.select(X).labels) == 1


def test_rings_that_only_many_rows_tell_apart():
    random = np.random.default_rng(0)
    truth, angles = random.integers(2, size=60_000), random.uniform(0, 2 * np.pi, 60_000)
    radii = 1 + 0.01 * truth + random.uniform(-0.001, 0.001, 60_000)
    assert (
        ari(truth, gpucvi.select(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]).labels)
        == 1
    )


def test_far_outliers_are_flagged_wherever_they_stand():
    X, truth = blobs(40_000, 4, 5)
    X[::500] = np.random.default_rng(1).uniform(-80, 80, (80, 5))
    best, is_far = gpucvi.select(X), np.arange(40_000) % 500 == 0
    assert ari(truth[~is_far], best.labels[~is_far]) == 1
    assert best.noise[is_far].all()
    assert best.noise[~is_far].mean() < 0.02


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_many_rows_without_structure_are_one_cluster(draw):
    assert gpucvi.select(getattr(np.random.default_rng(0), draw)(size=(20_000, 3))).n_clusters == 1


@pytest.mark.slow
def test_mapped_int8_vectors_are_searched_approximately_unless_told_not_to(tmp_path):
    X, truth = planted(30_000, 300)
    np.save(tmp_path / "X.npy", (X * 400).round().astype(np.int8))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    best, exact = gpucvi.select(mapped), gpucvi.select(mapped, neighbors="exact")
    assert ari(truth, best.labels) == ari(truth, exact.labels) == 1
    assert best.recall > 0.95
    assert f"{best.recall:.1%}" in " ".join(best.notes)
    assert exact.recall is None


def test_both_backends_judge_the_graph_alike(cuda, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 60)
    X, _ = blobs(900, 4, gap=6)
    on_cpu, on_cuda = (gpucvi.select(X, backend=name) for name in ("cpu", cuda))
    assert on_cpu.name == on_cuda.name
    np.testing.assert_array_equal(on_cpu.labels, on_cuda.labels)
    np.testing.assert_array_equal(on_cpu.noise, on_cuda.noise)


def test_noise_takes_the_first_cluster_that_it_meets_along_the_tree():
    ends = np.array([[1, 0, 3, 2], [2, 1, 4, 3]])  # a chain, in the order of its edges' lengths
    filled = _measures.fill_along_tree(np.array([0, -1, -1, -1, 1], np.int32), ends)
    assert filled.tolist() == [0, 0, 0, 1, 1]


def test_a_row_of_zeros_is_not_taken_for_a_row_without_values():
    X = np.r_[blobs(10_500)[0], [[np.nan, np.nan]]]
    best = gpucvi.select(X)
    assert best.predict([[0, 0]])[0] >= 0 > best.labels[-1]


@pytest.mark.parametrize("n_rows", [900, 10_500])
def test_equal_rounded_rows_share_a_cluster(n_rows):
    X = blobs(n_rows, gap=4.5)[0].round()
    best = gpucvi.select(X, n_clusters=3)
    np.testing.assert_array_equal(best.predict(X), best.labels)


def test_a_proposal_keeps_its_count_and_its_view():
    X = blobs(10_500, 3, 4)[0] * [1, 1, 3, 9]
    best = gpucvi.select(X, algorithms=["KMeans"], n_clusters=150)
    assert (best.n_clusters, best.table.view[best.name]) == (150, best.scale)
    named = best.table[best.table.index.str.endswith(" view")]
    assert len(named)
    assert all(name.endswith(f"{view} view") for name, view in named.view.items())
