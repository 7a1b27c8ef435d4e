"""Every public call outside the index registry, on the smallest and oddest inputs.

Each gives a right answer or a clear error, warns of nothing, and leaves its input alone.
"""

import warnings

import numpy as np
import pytest
from sklearn import metrics

import gpucvi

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
# These give back the labels that they were handed, so equal rows may differ.
FOLLOW_LABELS = {
    "DCEIVI with members",
    "select among candidates",
    "assign_noise",
    "consensus",
    "silhouette_samples",
    "disco_samples",
}
SMALL = {
    "no rows": BLOBS[:0],
    "one row": BLOBS[:1],
    "two rows": BLOBS[[0, 30]],
    "one column": BLOBS[:, :1],
    "equal rows": np.full((60, 2), 3.7),
    "two distinct rows": BLOBS[np.repeat([0, 30], 30)],
}
# What a NumPy or pandas failure from deep inside says, where we owe the user a cause.
FOREIGN = ("zero-size", "empty sequence", "broadcast", "cannot reshape", "cannot convert", "high")


def answer_or_none(call, *inputs):
    """The call's result, or None if it refused clearly."""
    arrays = [value for value in inputs if isinstance(value, np.ndarray)]
    before = [array.copy() for array in arrays]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Our own warnings explain an answer; a RuntimeWarning means that arithmetic went wrong.
        warnings.simplefilter("ignore", UserWarning)
        try:
            result = call(*inputs)
        except (ValueError, TypeError) as error:
            message = str(error)
            assert len(message.split()) >= 6, message
            assert not any(words in message for words in FOREIGN), message
            result = None
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)
    return result


@pytest.fixture(scope="module", params=ROW_CALLS)
def case(request):
    """A call's name, the call, and its answer on the plain blobs."""
    call = ROW_CALLS[request.param]
    return request.param, call, call(BLOBS, 1.0)


@pytest.mark.parametrize("shape", SMALL)
def test_small_and_degenerate_rows(case, shape):
    name, call, _ = case
    X = SMALL[shape]
    result = answer_or_none(call, X, 1.0)
    if shape == "no rows":
        assert result is None
    if shape == "one column":
        assert result is not None
    if result is None:
        return
    assert result.shape == (len(X),)
    assert np.isfinite(result).all()
    if name not in FOLLOW_LABELS:
        assert len(np.unique(np.column_stack([X, result]), axis=0)) == len(np.unique(X, axis=0))


@pytest.mark.parametrize("exponent", [-1000, -400, -60, 60, 400, 1000])
def test_huge_and_tiny_values(case, exponent):
    _, call, expected = case
    unit = 2.0**exponent  # a power of two, so that scaling rounds nothing
    result = answer_or_none(call, BLOBS * unit, unit)
    if result is not None or abs(exponent) <= 60:
        np.testing.assert_allclose(result, expected, atol=1e-9)


def test_constant_column_changes_no_clear_clustering(case):
    _, call, expected = case
    result = answer_or_none(call, np.column_stack([BLOBS, np.full(60, 7.3)]), 1.0)
    np.testing.assert_allclose(result, expected, atol=1e-9)


@pytest.mark.parametrize("layout", ["read-only", "strided", "column-major"])
def test_memory_layout_changes_nothing(case, layout):
    _, call, expected = case
    X = {
        "read-only": BLOBS.copy(),
        "strided": np.repeat(BLOBS[::-1], 2, axis=0)[::-2],
        "column-major": np.asfortranarray(BLOBS),
    }[layout]
    X.flags.writeable = False
    np.testing.assert_array_equal(answer_or_none(call, X, 1.0), expected)


COMPARISONS = {
    "cvnn": lambda X: gpucvi.cvnn(X, halves(X)).query("reason == ''").score,
    "hartigan_score": lambda X: gpucvi.hartigan_score(X, halves(X)[1], finer=halves(X)[0]),
    "krzanowski_lai_score": lambda X: gpucvi.krzanowski_lai_score(
        X, halves(X)[1], coarser=np.zeros(len(X), int), finer=halves(X)[0]
    ),
}


@pytest.mark.parametrize("name", COMPARISONS)
def test_scores_that_compare_partitions(name):
    call = COMPARISONS[name]
    for X in SMALL.values():
        result = answer_or_none(call, X)
        assert result is None or not np.isnan(np.asarray(result)).any()
    for exponent in (-1000, -400, 400, 1000):
        result = answer_or_none(call, BLOBS * 2.0**exponent)
        if result is not None:
            np.testing.assert_allclose(result, call(BLOBS), rtol=1e-9)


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


@pytest.mark.parametrize("labels", LABELINGS, ids=str)
def test_a_labeling_against_itself(labels):
    labels = frozen(labels)
    for name in [*EXTERNAL, *PERFECT]:
        result = answer_or_none(getattr(gpucvi, name), labels, labels)
        if not len(labels):  # scikit-learn's own conventions for no rows vary by version
            assert result is None or np.isfinite(result).all()
        elif result is not None:
            expected = PERFECT[name] if name in PERFECT else getattr(metrics, name)(labels, labels)
            np.testing.assert_allclose(result, expected, atol=1e-12, err_msg=name)
    table = answer_or_none(gpucvi.contingency_matrix, labels, labels)
    if table is not None:
        np.testing.assert_array_equal(table, np.diag(np.unique(labels, return_counts=True)[1]))
    scores = answer_or_none(gpucvi.pairwise_scores, [labels, labels])
    assert scores is None or (np.asarray(scores) == 1).all()


@pytest.mark.parametrize("labels", LABELINGS, ids=str)
@pytest.mark.parametrize("method", ["eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme"])
def test_members_that_all_agree(method, labels):
    if method in {"cspa", "hgpa", "mcla"}:
        pytest.importorskip("mtkahypar" if method == "hgpa" else "pymetis")
    labels = frozen(labels)
    together = (labels[:, None] == labels) & (labels >= 0)
    apart = ~np.eye(len(labels), dtype=bool)
    shares = answer_or_none(gpucvi.coassociation, [labels] * 3)
    if shares is not None:
        np.testing.assert_array_equal(shares[apart], together[apart])
    result = answer_or_none(lambda one: gpucvi.consensus([one] * 3, method=method), labels)
    if result is not None:
        np.testing.assert_array_equal((result[:, None] == result) & (result != -1), together)


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**-60, 1.0, 2.0**60, 2.0**1000])
@pytest.mark.parametrize("image", [np.zeros((0, 0)), [[1]], [[1, 2]], np.ones((4, 4)), np.eye(4)])
def test_segment(image, unit):
    image = np.array(image) * unit
    image.flags.writeable = False
    result = answer_or_none(gpucvi.segment, image)
    if result is not None:
        assert result.labels.shape == image.shape
        assert len(set(zip(image.flat, result.labels.flat, strict=True))) == len(np.unique(image))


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
    "reachability": lambda X, ax: gpucvi.plot_reachability(gpucvi.OPTICS(2).fit(X), ax=ax),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots(name):
    from matplotlib.figure import Figure

    for X in [*SMALL.values(), BLOBS * 2.0**-400, BLOBS * 2.0**1000]:
        ax = answer_or_none(PLOTS[name], X, Figure().add_subplot())
        assert ax is None or np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
