from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from gpucvi.backend import get_backend
from gpucvi.data.labels import read_labels
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.ensemble import components, thresholds
from gpucvi.ensemble.coassociation import coassociation
from gpucvi.ensemble.groups import group_members


def dense_counts(members):
    return sum((row[:, None] == row) & (row != -1) for row in np.asarray(members))


def dense_consensus(members, percent, min_size):
    """Greedy average linkage over rows, with like rows first and ties to the lowest rows."""
    counts, n_members = dense_counts(members), len(members)
    counts[counts * 100 <= percent * n_members] = 0
    alike = {}
    for row, votes in enumerate(np.transpose(members)):
        if 2 * counts[row, row] > n_members:
            alike.setdefault(tuple(votes), []).append(row)
    clusters = list(alike.values())
    while len(clusters) > 1:
        holds = np.array([np.bincount(rows, minlength=len(counts)) for rows in clusters])
        sums, pairs = np.triu(holds @ counts @ holds.T, 1), np.outer(*[holds.sum(axis=1)] * 2)
        # Equal fractions of small integers round to equal floats, and argmax takes the first.
        i, j = np.unravel_index(np.argmax(sums / pairs), sums.shape)
        if Fraction(int(sums[i, j]), int(pairs[i, j]) * n_members) <= Fraction(1, 2):
            break
        clusters[i] += clusters.pop(j)
    labels = np.full(len(counts), -1)
    for label, rows in enumerate(rows for rows in clusters if len(rows) > min_size):
        labels[rows] = label
    return labels


def consensus(backend, members, percents, min_size=3):
    device = get_backend(backend)
    groups = group_members(device, [read_labels(device, member) for member in members])
    results = thresholds.threshold_partitions(groups, min_size, percents)
    assert all(result.n_clusters == result.labels.max() + 1 for result in results.values())
    return {threshold: result.labels.tolist() for threshold, result in results.items()}


def make_members(seed, n_rows, n_members, noise):
    """Cut points by their nearest of a few random ones."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 1 + seed % 3))
    members = []
    for _ in range(n_members):
        centres = X[random.choice(n_rows, random.integers(2, 7), replace=False)]
        labels = np.linalg.norm(X[:, None] - centres, axis=2).argmin(axis=1)
        members.append(np.where(random.random(n_rows) < noise, -1, labels))
    return np.array(members)


def check(backend, members, percents, min_size):
    expected = {}
    for percent in percents:
        if (
            labels := dense_consensus(members, percent, min_size).tolist()
        ) not in expected.values():
            expected[percent / 100] = labels
    assert consensus(backend, members, percents, min_size) == expected
    return len(expected)


@pytest.mark.parametrize("n_members", [1, 2, 4, 5, 10, 37])
@pytest.mark.parametrize("seed", range(6))
def test_consensus_matches_dense_linkage(seed, n_members, backend):
    members = make_members(seed, 50, n_members, noise=0.15 * (seed % 2))
    check(backend, members, [0, 19, 20, 30, 40, 50], min_size=seed % 4)


@pytest.mark.parametrize("seed", range(6))
def test_random_votes_are_full_of_ties(seed, backend):
    members = np.random.default_rng(seed).integers(-(seed % 2), 2, (3 + seed, 45))
    check(backend, members, [0, 20, 34, 50], min_size=1)


def test_thresholds_give_different_results(backend):
    assert check(backend, make_members(1, 110, 100, noise=0), [1, 29, 35, 43, 50], 3) > 2


@pytest.mark.parametrize("n_members", [255, 256])
def test_as_many_members_as_a_byte_counts(n_members, backend):
    check(backend, make_members(4, 40, n_members, noise=0.05), [10, 45], min_size=3)


def test_a_threshold_equal_to_a_share_removes_it(backend):
    # The first six rows merge. The last then has (5 * 56 + 29) / 600, or 5 * 56 / 600.
    members = [[0] * 7] * 29 + [[0] * 5 + [1, 0]] * 27 + [[0] * 6 + [1]] * 44
    results = consensus(backend, members, [28, 29], min_size=1)
    assert (results[0.28][-1], results[0.29][-1]) == (0, -1)


def test_rows_that_half_the_members_call_noise_are_noise(backend):
    assert consensus(backend, [[0] * 9, [-1] * 9], [10, 50]) == {0.1: [-1] * 9}


def test_heavy_groups_merge_like_light_ones():
    members = make_members(2, 60, 9, noise=0)
    votes, weights = (members + 1).astype(np.uint8), np.arange(1, 61)
    light = thresholds.link_groups(votes, weights, [0, 2, 4])
    np.testing.assert_array_equal(
        thresholds.link_groups(votes, weights * 500_003, [0, 2, 4]), light
    )


@pytest.mark.parametrize("n_members", [4, 7, 40, 255, 256])
@pytest.mark.parametrize("seed", range(3))
def test_components_match_the_dense_graph(seed, n_members, monkeypatch):
    monkeypatch.setattr(components, "_TILE", 37)
    members = make_members(seed, 150, n_members, noise=0.2)
    votes = (members + 1).astype(np.uint8 if n_members < 256 else np.int32)
    expected = connected_components(2 * dense_counts(members) > n_members)[1]
    np.testing.assert_array_equal(components.majority_components(votes), expected)


@pytest.mark.parametrize("seed", range(4))
def test_batches_of_components_change_nothing(seed, backend, monkeypatch):
    monkeypatch.setattr(thresholds, "_BATCH", 8)
    members, apart = make_members(seed, 90, 12, noise=0.1), 10 * (np.arange(90) % 5)
    check(backend, np.where(members < 0, -1, members + apart), [0, 25, 42, 50], min_size=1)


def test_too_many_groups_are_refused():
    with pytest.raises(MemoryError, match="400,000 groups"):
        consensus("cpu", [np.arange(400_000)] * 3, [10])


@pytest.mark.parametrize("seed", range(4))
def test_dropped_lists_change_nothing(seed, monkeypatch):
    votes = (make_members(seed, 400, 20, noise=0.02) + 1).astype(np.uint8)
    weights, cuts = np.arange(400) % 3 + 1, [0, 7, 10]
    expected = thresholds.link_groups(votes, weights, cuts)
    monkeypatch.setattr(thresholds, "_MOST_ENTRIES", 400)
    np.testing.assert_array_equal(thresholds.link_groups(votes, weights, cuts), expected)
    monkeypatch.setattr(thresholds, "_MOST_ENTRIES", 1)
    np.testing.assert_array_equal(thresholds.link_groups(votes, weights, [7]), expected[1:2])


def test_too_many_neighbours_are_refused(monkeypatch):
    monkeypatch.setattr(thresholds, "_MOST_ENTRIES", 2)
    with pytest.raises(MemoryError, match="over 2 pairs"):
        consensus("cpu", make_members(1, 300, 30, noise=0), [10, 50])


@pytest.mark.parametrize(("n_rows", "n_members"), [(7, 1), (601, 5), (40, 300)])
def test_coassociation_matches_the_definition(n_rows, n_members, backend):
    members = make_members(1, n_rows, n_members, noise=0.2)
    shares = coassociation(members, backend=backend)
    assert isinstance(shares, np.ndarray)
    np.testing.assert_array_equal(shares, dense_counts(members) / n_members)


def test_coassociation_stays_on_the_members_device(backend):
    device = get_backend(backend)
    shares = coassociation([device.arrays.asarray([0, 0, -1])], backend=backend)
    assert isinstance(shares, device.xp.ndarray)
    assert shares.tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_coassociation_refuses_what_cannot_fit():
    with pytest.raises(MemoryError, match=r"2,000,000 x 2,000,000 .* 32,000\.00 GB"):
        coassociation([np.zeros(2_000_000, np.int32)], backend="cpu")


def test_coassociation_names_a_bad_member():
    with pytest.raises(ValueError, match=r"members\[b\] has 3 labels, but there are 2 rows"):
        coassociation({"a": [0, 1], "b": [0, 1, 2]})


def test_coassociation_warns_of_a_failed_candidate():
    members = Candidates([Candidate("good", np.array([0, 0])), Candidate("bad", None)])
    with pytest.warns(UserWarning, match="without labels: bad"):
        assert coassociation(members).tolist() == [[1, 1], [1, 1]]
