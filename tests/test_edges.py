"""Every public call outside the index registry, on the smallest and oddest inputs.

Each case names the answer or the error that it expects. No call may change its input, or let
NumPy warn of arithmetic that went wrong.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics

import gpucvi
from gpucvi import UndefinedScoreError
from gpucvi._runtime.errors import TooFewRowsError
from tests.reference import dense, dense_density, dense_pairwise

GROUPS = np.repeat(np.arange(3), 20)
BLOBS = np.random.default_rng(0).normal(size=(60, 2)) + 20 * np.eye(3, 2)[GROUPS]


def halves(X):
    """Two labelings for any number of rows: the blobs' own, and a coarser one."""
    fine = np.arange(len(X)) * 3 // max(len(X), 1)
    return [fine, np.minimum(fine, 1)]


def with_noise(X):
    return np.where(np.arange(len(X)) % 7 == 1, -1, halves(X)[0])


def selected(X, **options):
    best = gpucvi.select(X, **options)
    assert 0 <= best.confidence <= 1
    assert np.isfinite(best.certainty).all()
    assert np.isfinite(best.transform(X)).all()
    assert best.n_clusters == len(np.unique(best.labels))
    if not options:  # given labels may part equal rows, which no prediction can
        np.testing.assert_array_equal(best.predict(X), best.labels)
    return best.labels


def k_means(X, unit):
    model = gpucvi.KMeans(3).fit(X)
    assert np.isfinite(model.cluster_centers_).all()
    assert not np.isnan(model.inertia_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    return model.labels_


def swept(X, unit):
    candidates = gpucvi.sweep(X, gpucvi.DBSCAN(), eps=[5 * unit, 6 * unit], min_samples=[2])
    return gpucvi.cvibi(X, candidates).labels


# Each takes the rows and their unit of length, and gives one value a row.
ROW_CALLS = {
    "KMeans": k_means,
    "DBSCAN": lambda X, unit: gpucvi.DBSCAN(5 * unit).fit_predict(X),
    "OPTICS": lambda X, unit: gpucvi.OPTICS(min_cluster_size=15).fit_predict(X),
    "HDBSCAN": lambda X, unit: gpucvi.HDBSCAN(10).fit_predict(X),
    "DensityPeaks": lambda X, unit: gpucvi.DensityPeaks().fit_predict(X),
    "TreeCut": lambda X, unit: gpucvi.TreeCut(3).fit_predict(X),
    "GraphLinkage": lambda X, unit: gpucvi.GraphLinkage(3).fit_predict(X),
    "DCEIVI": lambda X, unit: gpucvi.DCEIVI().fit_predict(X),
    "DCEIVI with members": lambda X, unit: gpucvi.DCEIVI(halves(X)).fit_predict(X),
    "AutoCluster": lambda X, unit: gpucvi.AutoCluster(n_clusters=3).fit_predict(X),
    "select": lambda X, unit: selected(X),
    "select among candidates": lambda X, unit: selected(X, candidates=halves(X)),
    "sweep": swept,
    "cvibi": lambda X, unit: gpucvi.cvibi(X, halves(X)).labels,
    "boundary_points": lambda X, unit: gpucvi.boundary_points(X),
    "assign_noise": lambda X, unit: gpucvi.assign_noise(X, with_noise(X)),
    "gap_statistic": lambda X, unit: gpucvi.gap_statistic(X, max_clusters=4, n_references=3).labels,
    "make_members": lambda X, unit: gpucvi.make_members(X, n_members=2, n_clusters=3)[0],
    "resampled_consensus": lambda X, unit: (
        gpucvi.resampled_consensus(X, n_clusters=[2, 3], n_resamples=6).labels
    ),
    "stability": lambda X, unit: gpucvi.stability(X, gpucvi.KMeans(3), n_resamples=3).labels,
    "consensus": lambda X, unit: gpucvi.consensus(halves(X), method="dce_ivi", X=X),
    "silhouette_samples": lambda X, unit: gpucvi.silhouette_samples(X, halves(X)[0]),
    "disco_samples": lambda X, unit: gpucvi.disco_samples(X, halves(X)[0]),
}
SMALL = {
    "no rows": BLOBS[:0],
    "one row": BLOBS[:1],
    "two rows": BLOBS[[0, 30]],
    "one column": BLOBS[:, :1],  # the first blob lies apart, and the other two coincide
    "equal rows": np.full((60, 2), 3.7),
    "two distinct rows": BLOBS[np.repeat([0, 30], 30)],
}


class Error(NamedTuple):
    """The exception that is expected, and a pattern that its message holds."""

    kind: type
    pattern: str


def check(expected, call, *inputs):
    """Make the call, and require an `Error`, an array, or a result that a function accepts."""
    arrays = [value for value in inputs if isinstance(value, np.ndarray)]
    before = [array.copy() for array in arrays]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Our own warnings explain an answer; a RuntimeWarning means that arithmetic went wrong.
        warnings.simplefilter("ignore", UserWarning)
        if isinstance(expected, Error):
            with pytest.raises(expected.kind, match=expected.pattern):
                call(*inputs)
        elif callable(expected):
            assert expected(call(*inputs))
        else:
            result = np.asarray(call(*inputs), float)
            assert result.shape == np.shape(expected)
            np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-12, equal_nan=False)
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)


def too_few(option):
    return Error(TooFewRowsError, f"{option} needs at least .* rows, but X has n_samples=[12]")


def undefined(pattern):
    return Error(UndefinedScoreError, pattern)


def three_intervals(labels):
    """Accept, on the one column, a cut at the gap and any single cut on either side of it."""
    steps = np.count_nonzero(np.diff(labels[BLOBS[:, 0].argsort()]))
    apart = set(labels[GROUPS == 0]).isdisjoint(labels[GROUPS > 0])
    return apart and steps == 2 and set(labels) == {0, 1, 2}


def first_apart_but_for_tails(labels):
    """Accept noise, on the one column, only over two standard deviations from a blob's centre."""
    in_tail = np.abs(BLOBS[:, 0] - 20 * (GROUPS == 0)) > 2
    return np.array_equal(np.where(in_tail & (labels < 0), FIRST_APART, labels), FIRST_APART)


def as_scikit_learn_optics(labels):
    expected = cluster.OPTICS(min_cluster_size=15).fit_predict(SMALL["one column"])
    return np.array_equal(labels, dense.by_first_row(expected))


def nearest_labels(shape):
    return dense.assign_noise(SMALL[shape], with_noise(SMALL[shape]))


NO_ROWS = Error(ValueError, r"X has shape \(0, 2\)")
NO_LABELS = Error(ValueError, r"(labels|members\[0\]|partitions\[0\]) is empty; give one label")
OUT_OF_RANGE = Error(ValueError, r"The largest value of .* is outside 1e-140 to 1e\+140")
ONE_CLUSTER = undefined("There is only one cluster")
ALL_ALONE = undefined("Each of the 2 rows is a cluster of its own")
NO_BOX = undefined("All rows are equal, so there is no box")
SMALL_MEMBER = Error(ValueError, "n_clusters includes [23], but a member sees (1 row|2 rows)\\.")

# Labels of 60 rows.
TOGETHER, HALVES, FIRST_APART = np.zeros(60), np.repeat([0, 1], 30), np.minimum(GROUPS, 1)
# With the labels of the blobs, the middle cluster holds ten copies of each of two distinct rows.
TORN = np.repeat([1, -1, 1], 20)

THREE_CLUSTERS = [*[too_few("n_clusters=3")] * 2, three_intervals, TOGETHER, HALVES]
# DCE-IVI calls a group of up to three rows noise, and otherwise follows its members.
GIVEN_MEMBERS = [[-1], [-1, -1], GROUPS, GROUPS, GROUPS]
# Two equally dense points have no boundary, so CVIBI cannot rate a split and keeps one cluster.
BY_CVIBI = [[0], [0, 0], FIRST_APART, TOGETHER, TOGETHER]
# For one row, two rows, one column, equal rows and two distinct rows.
ON_SMALL = {
    "KMeans": THREE_CLUSTERS,
    "DBSCAN": [[-1], [-1, -1], FIRST_APART, TOGETHER, HALVES],
    "OPTICS": [*[too_few("min_samples=5")] * 2, as_scikit_learn_optics, TOGETHER, HALVES],
    # As in scikit-learn, the root of the hierarchy is no cluster, so equal rows are noise.
    "HDBSCAN": [*[too_few("min_cluster_size=10")] * 2, FIRST_APART, TOGETHER - 1, HALVES],
    "DensityPeaks": [[0], [0, 1], FIRST_APART, TOGETHER, HALVES],
    "TreeCut": THREE_CLUSTERS,
    "GraphLinkage": THREE_CLUSTERS,
    "DCEIVI": [[-1], [-1, -1], first_apart_but_for_tails, TOGETHER, HALVES],
    "DCEIVI with members": GIVEN_MEMBERS,
    "AutoCluster": [
        *[Error(ValueError, "X has [12] rows?, too few for that n_clusters")] * 2,
        three_intervals,
        undefined("X may have too few distinct rows"),
        undefined("None has a number of clusters that n_clusters allows"),
    ],
    "select": [[0], [0, 0], FIRST_APART, TOGETHER, HALVES],
    "select among candidates": [
        ONE_CLUSTER,
        undefined("2 of 2 rows are alone in their cluster"),
        FIRST_APART,
        GROUPS,  # nothing tells the candidates apart, and the first wins the tie
        FIRST_APART,
    ],
    "sweep": BY_CVIBI,
    "cvibi": BY_CVIBI,
    "boundary_points": [
        [True],
        [False, False],
        dense.landscape(SMALL["one column"])[0],
        np.full(60, True),
        np.full(60, False),
    ],
    "assign_noise": [
        [0],
        [0, 0],
        *map(nearest_labels, ["one column", "equal rows", "two distinct rows"]),
    ],
    "gap_statistic": [NO_BOX, [0, 0], FIRST_APART, NO_BOX, HALVES],
    "make_members": [SMALL_MEMBER, SMALL_MEMBER, three_intervals, TOGETHER, HALVES],
    "resampled_consensus": [
        SMALL_MEMBER,
        SMALL_MEMBER,
        FIRST_APART,
        undefined("No subsample was split into 2 clusters"),
        HALVES,
    ],
    "stability": THREE_CLUSTERS,
    "consensus": GIVEN_MEMBERS,
    "silhouette_samples": [
        ONE_CLUSTER,
        ALL_ALONE,
        dense_pairwise.silhouettes(cdist(BLOBS[:, :1], BLOBS[:, :1]), GROUPS),
        np.zeros(60),
        TORN,
    ],
    "disco_samples": [
        [0],
        undefined("min_samples=5 exceeds the 2 rows"),
        dense_density.disco(cdist(BLOBS[:, :1], BLOBS[:, :1]), GROUPS),
        np.zeros(60),
        TORN,
    ],
}
# The other calls give NO_ROWS and GROUPS.
ON_NO_ROWS = {
    "stability": Error(ValueError, r"X must have rows, but its shape is \(0, 2\)"),
    "consensus": NO_LABELS,
}
ON_BLOBS = {
    "boundary_points": dense.landscape(BLOBS)[0],
    "silhouette_samples": dense_pairwise.silhouettes(cdist(BLOBS, BLOBS), GROUPS),
    "disco_samples": dense_density.disco(cdist(BLOBS, BLOBS), GROUPS),
}


@pytest.fixture(params=ROW_CALLS)
def case(request):
    """A call's name, the call, and what it must give on the plain blobs."""
    return request.param, ROW_CALLS[request.param], ON_BLOBS.get(request.param, GROUPS)


@pytest.mark.parametrize("shape", SMALL)
def test_small_and_degenerate_rows(case, shape):
    name, call, _ = case
    expected = dict(zip(SMALL, [ON_NO_ROWS.get(name, NO_ROWS), *ON_SMALL[name]], strict=True))
    check(expected[shape], call, SMALL[shape], 1.0)


@pytest.mark.parametrize("exponent", [-1000, -400, -60, 0, 60, 400, 1000])
def test_huge_and_tiny_values(case, exponent):
    _, call, expected = case
    unit = 2.0**exponent  # a power of two, so that scaling rounds nothing
    check(OUT_OF_RANGE if abs(exponent) == 1000 else expected, call, BLOBS * unit, unit)


def test_constant_column_changes_no_clear_clustering(case):
    _, call, expected = case
    check(expected, call, np.column_stack([BLOBS, np.full(60, 7.3)]), 1.0)


@pytest.mark.parametrize("layout", ["read-only", "strided", "column-major"])
def test_memory_layout_changes_nothing(case, layout):
    _, call, _ = case
    X = {
        "read-only": BLOBS.copy(),
        "strided": np.repeat(BLOBS[::-1], 2, axis=0)[::-2],
        "column-major": np.asfortranarray(BLOBS),
    }[layout]
    X.flags.writeable = False
    expected = call(BLOBS, 1.0)
    check(lambda result: np.array_equal(result, expected), call, X, 1.0)


COMPARISONS = {
    "cvnn": lambda X: gpucvi.cvnn(X, halves(X)).query("reason == ''").score,
    "hartigan_score": lambda X: gpucvi.hartigan_score(X, halves(X)[1], finer=halves(X)[0]),
    "krzanowski_lai_score": lambda X: gpucvi.krzanowski_lai_score(
        X, halves(X)[1], coarser=np.zeros(len(X), int), finer=halves(X)[0]
    ),
}


def squared_error(X, labels):
    return sum(((X[labels == own] - X[labels == own].mean(axis=0)) ** 2).sum() for own in {*labels})


def cvnn(X):
    terms = np.array([dense_pairwise.cvnn_terms(cdist(X, X), labels) for labels in halves(X)])
    return (terms / np.where(terms.any(axis=0), terms.max(axis=0), 1)).sum(axis=1)


def hartigan(X):
    return (squared_error(X, FIRST_APART) / squared_error(X, GROUPS) - 1) * (len(X) - 3)


def krzanowski_lai(X):
    errors = [squared_error(X, labels) for labels in (TOGETHER, FIRST_APART, GROUPS)]
    steps = np.diff(np.arange(1, 4) ** (2 / X.shape[1]) * errors)
    return abs(steps[0] / steps[1])


NOT_FINER = Error(ValueError, "so finer needs [23], but it has [12]")
# The definition, and what one row, two rows and equal rows give instead.
COMPARED = {
    # No partition of so few rows has a score. Equal rows leave only the separation.
    "cvnn": (cvnn, [], [], [1, 1]),
    "hartigan_score": (hartigan, NOT_FINER, NOT_FINER, undefined("all rows are equal")),
    "krzanowski_lai_score": (
        krzanowski_lai,
        NOT_FINER,
        NOT_FINER,
        undefined("leaves the scaled squared error at 0"),
    ),
}


@pytest.mark.parametrize("name", COMPARISONS)
def test_scores_that_compare_partitions(name):
    call, (definition, *degenerate) = COMPARISONS[name], COMPARED[name]
    check(NO_ROWS, call, SMALL["no rows"])
    for shape, expected in zip(["one row", "two rows", "equal rows"], degenerate, strict=True):
        check(expected, call, SMALL[shape])
    if name == "krzanowski_lai_score":  # in two columns, two distinct rows make its ratio 0 / 0
        for shift in 0, 0.1, 1e6:
            check(undefined("leaves the scaled"), call, SMALL["two distinct rows"] + shift)
    for X in SMALL["one column"], SMALL["two distinct rows"][:, :1]:
        check(definition(X), call, X)
    for exponent in -400, 0, 400:
        check(definition(BLOBS), call, BLOBS * 2.0**exponent)
    for exponent in -1000, 1000:
        check(OUT_OF_RANGE, call, BLOBS * 2.0**exponent)


def frozen(labels):
    """The labels as a read-only, strided array."""
    array = np.repeat(np.array(labels, dtype=np.int64), 2)[::2]
    array.flags.writeable = False
    return array


HUGE = 2**63 - 1
LABELINGS = [[], [0], [0, 0], [0, 1], [-1, -1], [4] * 9, [HUGE, HUGE, -HUGE, -HUGE, 0, 0]]
EXTERNAL = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "completeness_score",
    "fowlkes_mallows_score",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "rand_score",
    "v_measure_score",
]
PERFECT = {
    "purity_score": 1,
    "pair_sets_score": 1,
    "normalized_clustering_accuracy_score": 1,
    "variation_of_information_score": 0,
}


# Two empty labelings agree. These are named here because scikit-learn's vary by version.
ON_NO_LABELS = dict.fromkeys(EXTERNAL, 1) | {
    "fowlkes_mallows_score": 0,
    "homogeneity_completeness_v_measure": [1, 1, 1],
    "mutual_info_score": 0,
    "pair_confusion_matrix": np.zeros((2, 2)),
    "purity_score": undefined("Purity is undefined for empty labels"),
    "pair_sets_score": undefined("The pair sets index is undefined for empty labels"),
    "variation_of_information_score": 0,
}


@pytest.mark.parametrize("labels", LABELINGS, ids=str)
@pytest.mark.parametrize("name", [*EXTERNAL, *PERFECT])
def test_a_labeling_against_itself(name, labels):
    n_classes, labels = len(set(labels)), frozen(labels)
    if name == "normalized_clustering_accuracy_score" and n_classes < 2:
        expected = undefined(f"needs 2 reference classes or more, not {n_classes}")
    elif n_classes == 0:
        expected = ON_NO_LABELS[name]
    else:
        expected = PERFECT[name] if name in PERFECT else getattr(metrics, name)(labels, labels)
    check(expected, getattr(gpucvi, name), labels, labels)


@pytest.mark.parametrize("labels", LABELINGS, ids=str)
def test_tables_of_a_labeling_against_itself(labels):
    labels = frozen(labels)
    sizes = np.unique(labels, return_counts=True)[1]
    check(np.diag(sizes), gpucvi.contingency_matrix, labels, labels)
    check(np.ones((2, 2)) if len(labels) else NO_LABELS, gpucvi.pairwise_scores, [labels, labels])


@pytest.mark.parametrize("labels", LABELINGS, ids=str)
@pytest.mark.parametrize("method", ["eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme"])
def test_members_that_all_agree(method, labels):
    if method in {"cspa", "hgpa", "mcla"}:
        pytest.importorskip("mtkahypar" if method == "hgpa" else "pymetis")
    labels = frozen(labels)
    apart = ~np.eye(len(labels), dtype=bool)
    if len(labels):
        shares = ((labels[:, None] == labels) & (labels >= 0))[apart]
        merged = dense.by_first_row(np.maximum(labels, -1))
    else:
        shares = merged = NO_LABELS
    check(shares, lambda one: gpucvi.coassociation([one] * 3)[apart], labels)
    check(merged, lambda one: gpucvi.consensus([one] * 3, method=method), labels)


@pytest.mark.parametrize("exponent", [-1000, -60, 0, 60, 1000])
@pytest.mark.parametrize(
    ("image", "expected"),  # segments are numbered from dark to bright
    [
        (np.zeros((0, 0)), Error(ValueError, r"An image has shape \(rows, columns\)")),
        ([[1]], [[0]]),
        ([[1, 2]], [[0, 1]]),
        (np.ones((4, 4)), np.zeros((4, 4))),
        (np.eye(4), np.eye(4)),
    ],
)
def test_segment(image, expected, exponent):
    image = np.array(image) * 2.0**exponent
    image.flags.writeable = False
    if image.size and abs(exponent) == 1000:
        expected = OUT_OF_RANGE
    check(expected, lambda pixels: gpucvi.segment(pixels).labels, image)


PLOTS = {
    "clusters": lambda X, ax: gpucvi.plot_clusters(X, halves(X)[0], ax=ax),
    "boundary": lambda X, ax: gpucvi.plot_boundary(X, ax=ax),
    "chains": lambda X, ax: gpucvi.plot_chains(X, ax=ax),
    "silhouettes": lambda X, ax: gpucvi.plot_silhouettes(X, halves(X)[0], ax=ax),
    "index": lambda X, ax: gpucvi.plot_index(X, halves(X), ax=ax),
    "agreement": lambda X, ax: gpucvi.plot_agreement(halves(X), ax=ax),
    "coassociation": lambda X, ax: gpucvi.plot_coassociation(halves(X), ax=ax),
    "cvibi": lambda X, ax: gpucvi.plot_cvibi(gpucvi.cvibi(X, halves(X)), ax=ax),
    "decision": lambda X, ax: gpucvi.plot_decision_graph(gpucvi.DensityPeaks().fit(X), ax=ax),
    "reachability": lambda X, ax: gpucvi.plot_reachability(
        gpucvi.OPTICS(min_samples=2).fit(X), ax=ax
    ),
}


PLOTTED = SMALL | {"tiny values": BLOBS * 2.0**-400, "huge values": BLOBS * 2.0**1000}


def is_drawn(axes):
    """Accept axes that show something, within finite limits."""
    axes = np.ravel(axes)
    limits = [[*ax.get_xlim(), *ax.get_ylim()] for ax in axes]
    return any(ax.has_data() for ax in axes) and np.isfinite(limits).all()


# Every other plot refuses no rows and huge values, and draws the rest.
ON_PLOTTED = {
    "silhouettes": {"no rows": NO_LABELS, "one row": ONE_CLUSTER, "two rows": ALL_ALONE},
    "agreement": {"no rows": NO_LABELS, "huge values": is_drawn},  # these two read only labels
    "coassociation": {"no rows": NO_LABELS, "huge values": is_drawn},
    "reachability": {"one row": too_few("min_samples=2")},
}


@pytest.mark.parametrize("shape", PLOTTED)
@pytest.mark.parametrize("name", PLOTS)
def test_plots(name, shape):
    from matplotlib.figure import Figure

    expected = {"no rows": NO_ROWS, "huge values": OUT_OF_RANGE} | ON_PLOTTED.get(name, {})
    axes = Figure().subplots(3 if name == "cvibi" else 1)
    check(expected.get(shape, is_drawn), lambda X: PLOTS[name](X, axes), PLOTTED[shape])
