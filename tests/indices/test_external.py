import math
from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.metrics import cluster as peer

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend import get_backend
from gpucvi.data.labels import read_labels
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.indices import external
from gpucvi.indices.registry import EXTERNAL

SHARED = [name for name in external.__all__ if hasattr(peer, name)]
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(-1, 6, 300)
CASES = {
    "random": (TRUTH, RANDOM.integers(-1, 4, 300)),
    "close": (TRUTH, np.where(RANDOM.random(300) < 0.2, 2, TRUTH).astype(np.int16)),
    "equal": (TRUTH, 9 - TRUTH),
    "many": (RANDOM.integers(0, 150, 300), RANDOM.integers(-70, 70, 300)),
    "huge": (TRUTH * 2**60, RANDOM.integers(-1, 3, 300) * 10**9),
    "strings": (np.array(["z", "-1", "+", "b"])[TRUTH % 4], TRUTH % 3 == 0),
    "shuffled": (RANDOM.permutation(300) * 3 - 9, RANDOM.permutation(300) // 2 * 1.0),
    "nested": (TRUTH, TRUTH // 2),
    "independent": ([0, 0, 1, 1], [0, 1, 0, 1]),
    "one cluster": (TRUTH, np.zeros(300, int)),
    "one class": (np.full(300, -1), TRUTH),
    "both one": ([3, 3, 3], [-1, -1, -1]),
    "singletons": (TRUTH, np.arange(300)),
    "both singletons": ([0, 1, 2], [5, 4, 3]),
    "one row": ([0], [1]),
    "empty": (np.empty(0, int), np.empty(0, int)),
}


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("case", CASES)
def test_values_are_scikit_learns(case, backend):
    assert len(SHARED) == 12
    for name in SHARED:
        if case == "empty" and name == "mutual_info_score":  # scikit-learn takes log(0)
            assert external.mutual_info_score(*CASES[case], backend=backend) == 0
            continue
        actual = getattr(external, name)(*CASES[case], backend=backend)
        expected = getattr(peer, name)(*CASES[case])
        # scikit-learn's expected information goes through the logarithms of factorials.
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-11, err_msg=name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (f"{kind}_mutual_info_score", {"average_method": method})
            for kind in ("normalized", "adjusted")
            for method in ("min", "geometric", "max")
        ),
        ("v_measure_score", {"beta": 0}),
        ("homogeneity_completeness_v_measure", {"beta": 2.5}),
        ("contingency_matrix", {"eps": 0.25}),
        ("contingency_matrix", {"dtype": np.float32}),
    ],
)
def test_options_are_scikit_learns(name, options):
    actual, expected = (getattr(m, name)(*CASES["close"], **options) for m in (external, peer))
    np.testing.assert_allclose(actual, expected, rtol=1e-11)
    assert np.asarray(actual).dtype == np.asarray(expected).dtype


def test_mutual_information_of_a_given_table():
    expected = metrics.mutual_info_score(*CASES["many"])
    sparse = external.contingency_matrix(*CASES["many"], sparse=True)
    np.testing.assert_array_equal(sparse.toarray(), peer.contingency_matrix(*CASES["many"]))
    for table in sparse, np.pad(sparse.toarray(), 1), sparse.toarray() + 1e-10:
        assert external.mutual_info_score(None, None, contingency=table) == pytest.approx(expected)


def test_adjusted_information_against_every_shuffle():
    first, second = [0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 1, 1]
    chance = np.mean([external.mutual_info_score(first, other) for other in permutations(second)])
    entropies = [external.mutual_info_score(labels, labels) for labels in (first, second)]
    expected = (external.mutual_info_score(first, second) - chance) / (np.mean(entropies) - chance)
    assert external.adjusted_mutual_info_score(first, second) == pytest.approx(expected, abs=1e-14)


def test_published_values(backend):
    labels = [0, 0, 0, 0, 1, 1, 1, 2, 2, 2], [0, 0, 0, 1, 1, 1, 1, 1, 2, 2]
    for name, value in {
        "purity": 0.8,
        "pair_sets": 0.531746,
        "normalized_clustering_accuracy": 0.708333,
        "variation_of_information": 0.891024,
    }.items():
        score = getattr(external, f"{name}_score")(*labels, backend=backend)
        assert score == pytest.approx(value, abs=1e-6)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("shape", [(4, 4), (3, 7), (7, 3), (5, 1), (1300, 1100), (1100, 1300)])
def test_matching_indices_match_their_definitions(shape, backend):
    random = np.random.default_rng(1)
    first = random.integers(0, shape[0], 5000)
    second = np.where(random.random(5000) < 0.5, first, random.integers(0, 9999, 5000)) % shape[1]
    table = peer.contingency_matrix(first, second)
    a, b = table.sum(axis=1), table.sum(axis=0)

    def match(shares):
        return shares[linear_sum_assignment(-shares)].sum()

    chance = sum(map(min, sorted(a)[::-1], sorted(b)[::-1])) / 5000
    entropies = sum(metrics.mutual_info_score(labels, labels) for labels in (first, second))
    for name, value in {
        "purity": table.max(axis=0).sum() / 5000,
        "pair_sets": (match(table / np.maximum.outer(a, b)) - chance) / (max(table.shape) - chance),
        "normalized_clustering_accuracy": (match(table / a[:, None]) - 1) / (len(a) - 1),
        "variation_of_information": entropies - 2 * metrics.mutual_info_score(first, second),
    }.items():
        score = getattr(external, f"{name}_score")(first, second, backend=backend)
        assert score == pytest.approx(value, abs=1e-11), name


def test_the_matching_is_the_best_on_tables_of_every_kind():
    random = np.random.default_rng(2)
    for _ in range(300):
        shape, most = random.integers(2, 25, 2), random.choice([2, 4, 30])
        table = random.integers(1, most, shape) * (random.random(shape) < random.uniform(0.05, 1))
        table[0, 0] = table[-1, -1] = 1
        first, second = (np.repeat(side, table[table > 0]) for side in table.nonzero())
        table = peer.contingency_matrix(first, second)
        shares = table / table.sum(axis=1, keepdims=True)
        expected = (shares[linear_sum_assignment(-shares)].sum() - 1) / (len(table) - 1)
        score = external.normalized_clustering_accuracy_score(first, second)
        assert score == pytest.approx(expected, abs=1e-13)


def exact_adjusted_rand(cells):
    rows, columns = Counter(), Counter()
    for (row, column), count in cells.items():
        rows[row] += count
        columns[column] += count
    both, a, b = (sum(math.comb(n, 2) for n in part.values()) for part in (cells, rows, columns))
    chance = Fraction(a * b, math.comb(sum(cells.values()), 2))
    return float((both - chance) / (Fraction(a + b, 2) - chance))


def test_ten_million_int32_labels_do_not_overflow():
    cells = {(0, 0): 6_000_001, (0, 1): 999_999, (1, 1): 2_000_000, (1, -1): 1_000_000}
    first, second = np.repeat(np.array(list(cells), np.int32).T, list(cells.values()), axis=1)
    assert external.adjusted_rand_score(first, second) == exact_adjusted_rand(cells)


@pytest.mark.parametrize("rare", [40, -40, 2**63 - 1, -(2**63)])
def test_a_rare_label_outside_the_guessed_range(rare, backend):
    first, second = np.random.default_rng(2).integers(0, 3, (2, 9000))
    first[4001] = second[8999] = rare
    expected = exact_adjusted_rand(Counter(zip(first.tolist(), second.tolist(), strict=True)))
    assert external.adjusted_rand_score(first, second, backend=backend) == expected


def make_pool():
    random = np.random.default_rng(3)
    x = random.random(90)[random.integers(0, 90, 150)]
    cuts = random.random(12)
    nested = [np.searchsorted(np.sort(cuts[:k]), x) for k in range(12)]
    noisy = [np.where(x < 0.2, -1, labels) for labels in nested[::4]]
    others = [random.integers(-1, k, 150) for k in (2, 120)]
    return [*nested, *noisy, *others, nested[3] + 7, np.full(150, -1), np.arange(150)]


@pytest.mark.parametrize("split", [None, 1, 6, 17])
def test_adjusted_rand_matrix_matches_single_scores(split, backend):
    device, pool = get_backend(backend), make_pool()
    partitions = [read_labels(device, labels) for labels in pool]
    expected = np.array(
        [[external.adjusted_rand_score(a, b, backend="cpu") for b in pool] for a in pool]
    )
    if split is None:
        actual = external.adjusted_rand_matrix(device, partitions)
        np.testing.assert_array_equal(actual, actual.T)
    else:
        actual = external.adjusted_rand_matrix(device, partitions[:split], partitions[split:])
        expected = expected[:split, split:]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-15)


def test_adjusted_rand_matrix_of_many_clusters(backend):
    device, random = get_backend(backend), np.random.default_rng(4)
    pool = [random.integers(0, k, 2500).repeat(2) for k in (3, 200, 1500, 1500)]
    actual = external.adjusted_rand_matrix(device, [read_labels(device, a) for a in pool])
    expected = [[external.adjusted_rand_score(a, b, backend="cpu") for b in pool] for a in pool]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-15)


def test_device_labels_get_a_device_table(cuda):
    import cupy

    first, second = (cupy.asarray(labels) for labels in CASES["close"])
    table = external.contingency_matrix(first, second)
    np.testing.assert_array_equal(table.get(), peer.contingency_matrix(*CASES["close"]))
    expected = metrics.adjusted_rand_score(*CASES["close"])
    for where in "auto", "cpu":
        score = external.adjusted_rand_score(first, CASES["close"][1], backend=where)
        assert score == pytest.approx(expected)


@pytest.mark.parametrize("index", EXTERNAL)
def test_pairwise_scores_match_single_scores(index, backend):
    named = dict(zip("abcd", [*CASES["random"], CASES["close"][1], TRUTH // 2], strict=True))
    scores = external.pairwise_scores(named, index=index, backend=backend)
    score = getattr(external, f"{index}_score")
    assert list(scores.index) == list(scores.columns) == list(named)
    expected = [[score(a, b) for b in named.values()] for a in named.values()]
    np.testing.assert_allclose(scores, expected, atol=1e-13)


def test_pairwise_scores_record_what_is_undefined():
    records = [Candidate("one", [0, 0]), Candidate("failed", None), Candidate("two", [0, 1])]
    scores = external.pairwise_scores(Candidates(records), index="normalized_clustering_accuracy")
    np.testing.assert_array_equal(scores, [[np.nan] * 3, [np.nan] * 3, [0, np.nan, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: external.rand_score([0, 1], [0]), "labels_pred has 1 labels, but there are 2"),
        (lambda: external.rand_score([0, None], [0, 1]), "labels_true has a missing value"),
        (lambda: external.adjusted_mutual_info_score([0], [0], average_method="x"), "'geometric'"),
        (lambda: external.v_measure_score([0], [0], beta=-1), "beta must be"),
        (lambda: external.contingency_matrix([0], [0], eps=1, sparse=True), "drop eps"),
        (lambda: external.contingency_matrix(*[np.arange(10**6)] * 2), "sparse=True"),
        (lambda: external.mutual_info_score(None, None, contingency=[[1, -1]]), "row 0, column 1"),
        (lambda: external.mutual_info_score(None, None, contingency=[[0.5, 0.5]]), "not shares"),
        (lambda: external.mutual_info_score(None, None, contingency=[1, 2]), "matrix of counts"),
        (lambda: external.pairwise_scores([[0]], index="ari"), "'adjusted_rand'"),
    ],
)
def test_bad_input_gets_a_named_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_undefined_scores_raise():
    with pytest.raises(UndefinedScoreError, match="2 reference classes"):
        external.normalized_clustering_accuracy_score([0, 0], [0, 1])
    with pytest.raises(UndefinedScoreError, match="empty"):
        external.purity_score([], [])
