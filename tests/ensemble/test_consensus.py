"""The nine consensus methods, against dense definitions and the properties of their cuts."""

import itertools
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import block_diag
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.data.memory import TooLargeError
from gpucvi.ensemble import cuts, dendrogram
from gpucvi.ensemble.consensus import consensus, fit_consensus
from gpucvi.ensemble.link_based import cluster_similarities
from gpucvi.ensemble.overlap import jaccard
from gpucvi.ensemble.reading import read_groups
from gpucvi.ensemble.result import ApproximationWarning
from tests.reference import dense_consensus as dense
from tests.reference.dense_consensus import random_members

METHODS = ["eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme"]
FLAWS = [{}, {"noise": 0.15}, {"gaps": 0.3}, {"noise": 0.1, "gaps": 0.2}]
flaws = pytest.mark.parametrize("flaws", FLAWS, ids=["plain", "noise", "gaps", "both"])


def numbered(labels):
    return pd.factorize(labels)[0].tolist()


def read(members):
    groups, _ = read_groups(members, "cpu", stacklevel=1)
    return groups.votes, groups.of_rows


def planted(n=240, k=4, m=12, seed=0):
    """Return equal classes, and members that split each in two and misplace a few rows."""
    random, truth = np.random.default_rng(seed), np.arange(n) % k
    members = 2 * truth + (random.random((m, n)) < 0.1)
    wrong = random.random((m, n)) < 0.02
    return truth, np.where(wrong, random.integers(2 * k, size=(m, n)), members)


@flaws
@pytest.mark.parametrize(("m", "neighbors"), [(3, 24), (7, 2), (140, 5)])
def test_every_merge_is_one_that_dense_average_linkage_makes(
    backend, monkeypatch, flaws, m, neighbors
):
    monkeypatch.setattr(dendrogram, "_NEIGHBORS", neighbors)
    for seed in range(3):
        members = random_members(seed, 210, m, **flaws)
        votes, of_rows = read(members)
        tree = dendrogram.link_votes(get_backend(backend), votes)
        dense.check_linkage(*dense.pair_counts(members), of_rows, tree)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_cluster_that_takes_in_rows_one_by_one_needs_few_rounds(monkeypatch, gaps):
    random, rounds, merge = np.random.default_rng(0), [], dendrogram.merge_round
    monkeypatch.setattr(dendrogram, "_NEIGHBORS", 6)
    monkeypatch.setattr(dendrogram, "merge_round", lambda *a: rounds.append(a[-1]) or merge(*a))
    strays = random.random((200, 400)) < random.random(400) / 2
    members = np.where(strays, random.integers(9, size=strays.shape), 0.0)
    members[random.random(strays.shape) < gaps] = np.nan
    votes, of_rows = read(members)
    tree = dendrogram.link_votes(get_backend("cpu"), votes)
    dense.check_linkage(*dense.pair_counts(members), of_rows, tree)
    assert any(rounds)
    assert len(rounds) < 20


def test_linkage_of_groups_whose_sums_need_64_bits(backend):
    members = random_members(0, 60)
    votes, of_rows = read(members)
    votes.sizes[:] *= 50_000
    tree = dendrogram.link_votes(get_backend(backend), votes)
    dense.check_linkage(*dense.pair_counts(members), of_rows, tree)


def test_eac_cuts_and_chooses_as_scipy_does(backend):
    members = random_members(1, 150, 1000, k=9)  # so many that no tie reaches the top of the tree
    tree = linkage(squareform(1 - dense.pair_counts(members)[0] / 1000), "average")
    for k in 2, 7:
        found = consensus(members, n_clusters=k, backend=backend)
        assert found.tolist() == numbered(fcluster(tree, k, "maxclust"))
    chosen, lifetimes = fit_consensus(members, backend=backend), -np.diff([1, *tree[::-1, 2]])[:9]
    np.testing.assert_allclose(chosen.lifetimes, lifetimes, atol=1e-12)
    assert chosen.n_clusters == lifetimes.argmax() + 1
    assert "lasts longest" in chosen.reason


@flaws
def test_neighbours_and_pair_counts_match_the_dense_matrix(backend, monkeypatch, flaws):
    device = get_backend(backend)
    if backend == "cuda":
        monkeypatch.setattr(device.overlaps, "_SIDE", 100)
    members = random_members(2, 600, 9, k=12, **flaws)
    (votes, of_rows), (joined, held) = read(members), dense.pair_counts(members)
    upper, table = np.triu_indices(600, 1), np.zeros((10, 10), int)
    np.add.at(table, (held[upper], joined[upper]), 1)
    np.testing.assert_array_equal(device.overlaps.count_pairs(votes.profiles, votes.sizes), table)

    shares = joined / np.maximum(held, 1)
    np.testing.assert_array_equal(gpucvi.coassociation(members, backend=backend), shares)
    firsts = np.unique(of_rows, return_index=True)[1]
    shares = shares[np.ix_(firsts, firsts)] * (1 - np.eye(len(firsts)))
    neighbors, similarities = device.overlaps.strongest(votes.profiles, 6)
    for own, line in enumerate(shares):
        order = np.roll(np.arange(len(line)), -(own // 128 * 128))
        best = order[np.argsort(-line[order], kind="stable")[:6]]
        assert neighbors[own].tolist() == np.where(line[best] > 0, best, -1).tolist()
        assert similarities[own].tolist() == line[best].tolist()


@flaws
def test_agreement_is_the_pooled_coassociation_within_clusters(backend, flaws):
    members = random_members(3, m=4, **flaws)
    found = fit_consensus(members, n_clusters=3, backend=backend)
    assert (found.labels >= 0).tolist() == dense.clustered(members).tolist()
    same = (found.labels[:, None] == found.labels) & ~np.eye(90, dtype=bool)
    joined, held = ((counts * same).sum(axis=1) for counts in dense.pair_counts(members))
    kept = found.labels >= 0
    np.testing.assert_allclose(found.row_agreement[kept], joined[kept] / held[kept])
    assert np.isnan(found.row_agreement[~kept]).all()
    for cluster, size, agreement in found.clusters.itertuples():
        rows = found.labels == cluster
        assert (size, agreement) == (rows.sum(), joined[rows].sum() / held[rows].sum())


def test_wct_on_a_small_example():
    votes, _ = read([[0, 0, 1, 1, 2, 2], [0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 1, 2]])
    first = votes.incidence[[0]] @ block_diag(*cluster_similarities(votes, "wct"))
    np.testing.assert_allclose(first[0], [1, 0.623077, 0.276923, 1, 0.9, 1, 0.738462, 0], atol=1e-6)


@flaws
@pytest.mark.parametrize("method", ["wct", "wtq", "csm"])
def test_link_methods_are_k_means_of_the_refined_matrix(method, flaws):
    members = random_members(4, m=5, **flaws)
    members = members[:, dense.clustered(members)]
    (votes, of_rows), R = read(members), dense.refined(members, method)
    np.testing.assert_allclose(jaccard(votes).toarray(), dense.jaccard(members))
    ours = votes.incidence @ block_diag(*cluster_similarities(votes, method))
    np.testing.assert_allclose(ours[of_rows], np.nan_to_num(R))
    labels = consensus(members, method=method, n_clusters=4)
    means = [np.nanmean(R[labels == cluster], axis=0) for cluster in range(4)]
    costs = np.array([np.nansum((R - mean) ** 2, axis=1) for mean in means])
    assert costs.argmin(axis=0).tolist() == labels.tolist()


@pytest.mark.parametrize("k", [3, 6])
def test_dsme_matches_its_dense_definition(backend, k):
    members = random_members(5, 80, 21)
    reference = consensus(members, n_clusters=k).astype(float)
    joined, held = dense.dsme_counts(members, reference)
    tree = linkage(squareform(1 - joined / held, checks=False), "average")
    found = consensus(members, method="dsme", n_clusters=k, backend=backend)
    assert found.tolist() == numbered(fcluster(tree, k, "maxclust"))


@flaws
def test_dsme_weighs_members_with_noise_and_gaps(flaws):
    from gpucvi.ensemble.dsme import cluster_weights, diverse_half

    members = random_members(6, 60, 8, **flaws)
    (votes, of_rows), reference = read(members), np.nan_to_num(members[0]).clip(0, 1)
    by_group = reference[np.unique(of_rows, return_index=True)[1]].astype(int)
    kept = votes.of_members(diverse_half(votes, by_group))
    H = kept.incidence.toarray()[of_rows]
    expected = dense.dsme_counts(members, reference)[0]
    np.testing.assert_allclose((H * cluster_weights(kept)) @ H.T, expected)


@pytest.mark.parametrize("method", ["mcla", "wct", "dsme"])
def test_only_clusters_that_overlap_take_memory(method):
    rows = np.arange(4000)
    members = [(rows % 2000 + shift) // 20 * 2 + rows // 2000 for shift in range(20)]
    consensus(random_members(0, 300, k=400), method=method, n_clusters=2)  # compiles
    tracemalloc.start()
    labels = consensus(members, method=method, n_clusters=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 4000**2  # half a dense table of the clusters
    assert labels.max() == 1
    assert method == "wct" or labels.tolist() == (rows // 2000).tolist()


def test_links_between_too_many_clusters_are_refused():
    with pytest.raises(TooLargeError, match="up to 500,000 clusters"):
        consensus([np.arange(500_000)], method="wct", n_clusters=2)


@flaws
def test_cspa_cuts_the_coassociation_graph(backend, flaws):
    members = random_members(7, **flaws)
    (votes, of_rows), (joined, held) = read(members), dense.pair_counts(members)
    parts = np.eye(votes.n_groups)[of_rows]
    expected = parts.T @ (joined / np.maximum(held, 1)) @ parts * (1 - np.eye(votes.n_groups))
    graph = cuts.association_graph(get_backend(backend), votes)
    np.testing.assert_allclose(graph.toarray(), expected)


@pytest.mark.parametrize("method", ["cspa", "hgpa"])
def test_a_cut_is_balanced_and_near_the_least_of_all_halvings(method):
    members = np.arange(14) // np.array([[2], [3], [4], [5], [7]])
    members = np.vstack([members, (np.arange(14) + 1) // 2]).astype(float)
    joined, edges = dense.pair_counts(members)[0], dense.clusters(members)

    def cut(side):
        if method == "cspa":
            return joined[np.ix_(side, ~side)].sum()
        return sum(len(set(side[list(rows)])) > 1 for _, rows in edges)

    side = consensus(members, method=method, n_clusters=2) == 0
    halves = (np.isin(np.arange(14), rows) for rows in itertools.combinations(range(14), 7))
    assert side.sum() == 7
    assert cut(side) <= 1.1 * min(map(cut, halves))


@flaws
def test_mcla_gives_each_row_its_strongest_metacluster(monkeypatch, flaws):
    members, seen, cut = random_members(8, **flaws), [], cuts._cut_graph
    members = members[:, dense.clustered(members)]
    monkeypatch.setattr(cuts, "_cut_graph", lambda *a: seen.extend([*a, cut(*a)]) or seen[-1])
    labels, found = consensus(members, method="mcla", n_clusters=3), dense.clusters(members)
    np.testing.assert_allclose(seen[0].toarray(), dense.jaccard(members))
    assert seen[1].tolist() == [len(rows) for _, rows in found]
    H = np.array([np.isin(np.arange(len(labels)), list(rows)) for _, rows in found], float)
    H[np.isnan(members[[number for number, _ in found]])] = np.nan
    means = [np.ma.masked_invalid(H[seen[-1] == part]).mean(axis=0).filled(0) for part in range(3)]
    assert labels.tolist() == numbered(np.argmax(means, axis=0))


@pytest.mark.parametrize("method", METHODS)
def test_planted_classes_are_found_with_their_number(backend, method):
    truth, members = planted()
    if method == "hgpa":  # one stray row in each cluster, and every partition cuts them all
        members = np.vstack([members, truth, truth + 4 * (np.arange(240) < 120)])
    found = fit_consensus(members, method=method, backend=backend)
    assert found.labels.tolist() == truth.tolist()
    assert (found.exact, found.n_clusters, found.backend) == (True, 4, backend)


@pytest.mark.parametrize("method", METHODS)
def test_labels_depend_on_neither_backend_nor_threads(backend, monkeypatch, method):
    monkeypatch.setattr(cuts, "WHOLE_GRAPH", 50)
    members = random_members(9, 500, 8, noise=0.1, gaps=0.1)
    before, options = members.copy(), {"method": method, "n_clusters": 5, "random_state": 3}
    expected = fit_consensus(members, backend="cpu", **options).labels
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setattr("gpucvi.data.dataset._SMALL", 0)
    assert fit_consensus(members, backend=backend, **options).labels.tolist() == expected.tolist()
    assert expected[expected >= 0].tolist() == numbered(expected[expected >= 0])
    np.testing.assert_array_equal(members, before)


@pytest.mark.parametrize("method", METHODS)
def test_tiny_and_lopsided_ensembles_give_valid_labels_in_silence(capfd, method):
    random = np.random.default_rng(0)
    for seed in range(60):
        n, m = random.integers(1, 30), random.integers(1, 6)
        members = random_members(seed, n, m, noise=seed % 3 * 0.2, gaps=seed % 2 * 0.3)
        members = members.repeat(random.choice([1, 1, 1, 60], n), axis=1)
        k = [None, 2, 3, 5, 9, 20][random.integers(6)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning)
            found = fit_consensus(members, method=method, n_clusters=k)
        assert found.labels.max() + 1 == found.n_clusters <= (k or 6)
        assert found.clusters["size"].sum() == (found.labels >= 0).sum()
        differs = (found.labels >= 0) != dense.clustered(members)
        if method == "dsme":  # it cannot place a row that is linked to none that it placed
            differs &= dense.pair_counts(members)[0][:, found.labels >= 0].any(axis=1)
        assert not differs.any()
    assert capfd.readouterr() == ("", "")


def test_cspa_past_its_budget_says_so(backend, monkeypatch):
    monkeypatch.setattr(cuts, "WHOLE_GRAPH", 20)
    truth, members = planted()
    with pytest.warns(ApproximationWarning, match="32 nearest neighbours"):
        labels = consensus(members, method="cspa", n_clusters=4, backend=backend)
    assert adjusted_rand_score(truth, labels) == 1
    assert not fit_consensus(members, method="cspa", n_clusters=4, backend=backend).exact


def test_dce_ivi_is_the_estimator_or_says_that_it_is_not(backend, monkeypatch):
    truth, members = planted()
    X, options = truth[:, None] + np.arange(240)[:, None] / 1e3, {"method": "dce_ivi"}
    found = fit_consensus(members, X=X, backend=backend, **options)
    assert found.labels.tolist() == gpucvi.DCEIVI(members).fit(X).labels_.tolist()
    assert found.exact
    with pytest.warns(ApproximationWarning, match="leave rows out"):
        labels = consensus(np.where(np.eye(3, 240), np.nan, truth), X=X, backend=backend, **options)
    assert labels.tolist() == truth.tolist()

    def refuse(*_):
        raise TooLargeError

    monkeypatch.setattr("gpucvi.ensemble.thresholds._check_size", refuse)
    with pytest.warns(ApproximationWarning, match="too many"):
        labels = consensus(members, X=X, backend=backend, **options)
    assert adjusted_rand_score(labels, found.labels) > 0.95


@pytest.mark.parametrize(
    "gapped",
    [
        [0, None, 2**60, 2**60 + 1],
        ["a", np.nan, "b", "c"],
        np.array([0, np.nan, 1, 2], np.float32),
        np.ma.array([0, 0, 1, 2], np.uint8, mask=[0, 1, 0, 0]),
        np.ma.array(["a", "a", "b", "c"], mask=[0, 1, 0, 0]),
        pd.Series([0, None, 1, 2], dtype="Int64"),
        pd.Series(["a", None, "b", "c"], dtype="category"),
        pd.Series(["a", None, "b", "c"], dtype="string"),
    ],
)
def test_every_spelling_of_a_gap(backend, gapped):
    shares = gpucvi.coassociation([gapped, [0, 0, 1, 1]], backend=backend)
    assert shares.tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0.5], [0, 0, 0.5, 1]]


def test_device_members_get_device_results(cuda):
    import cupy

    members = random_members(0, gaps=0.2)
    found = fit_consensus(cupy.asarray(members), n_clusters=3)
    assert isinstance(found.row_agreement, cupy.ndarray)
    assert found.labels.get().tolist() == consensus(members, n_clusters=3, backend="cpu").tolist()


def test_degenerate_ensembles():
    assert consensus([[7]]).tolist() == [0]
    assert consensus([[0, 0, 0], [0, 0, 0], [0, 0, 1]]).tolist() == [0, 0, 0]
    assert consensus([np.arange(3000)] * 2).tolist() == list(range(3000))
    assert consensus([[0, 1, 1, 1, 2, 3, 3]], n_clusters=3).tolist() == [0, 1, 1, 1, 0, 2, 2]
    with pytest.warns(UserWarning, match="Every row is noise"):
        assert consensus([[-1, None], [0, None]]).tolist() == [-1, -1]
    with pytest.warns(UserWarning, match="found 2 clusters for n_clusters=3"):
        assert consensus([[0, 0, 1, 1]], n_clusters=3).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ([[0, 1]], {"method": "ward"}, "method must be one of 'eac'"),
        ([[0, 1]], {"n_clusters": 0}, "n_clusters must be an integer"),
        ([[0, 1]], {"method": "dce_ivi"}, "pass that as X"),
        ([[0, 1]], {"method": "dce_ivi", "X": [[0]]}, "X has 1 rows, but the members label 2"),
        ([[0, 1]], {"method": "dce_ivi", "X": [[0], [1]], "n_clusters": 2}, "its own number"),
        ([[0, 1], [0, None, 1]], {}, r"members\[1\] has 3 labels"),
        ([[None, 0.5]], {}, "0.5 in row 1"),
        ([0, 1], {}, "list of label arrays"),
        ([np.arange(400_000) // 2], {"method": "wct", "n_clusters": 2}, "200,000 clusters"),
    ],
)
def test_bad_input(members, options, message):
    with pytest.raises(ValueError, match=message):
        consensus(members, **options)


def test_a_missing_partitioner_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ImportError, match="graph extra"):
        consensus([[0, 1]], method="mcla")
