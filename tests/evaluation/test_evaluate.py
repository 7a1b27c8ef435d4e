"""evaluate, scorers, the drop-in for scikit-learn, and the reading of metrics that they share."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pyarrow
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, sqeuclidean
from sklearn import cluster
from sklearn import metrics as theirs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import gpucvi
from gpucvi import metrics
from gpucvi.data.dataset import ALL_METRICS, read_dataset
from gpucvi.geometry import pair_pass
from gpucvi.indices.registry import EXTERNAL, INTERNAL
from tests.indices.support import QUICK, SINGLE, make

X, GIVEN = make()
NOISY = np.where(np.arange(len(X)) % 7, GIVEN["three"], -1)
EVERY_ROW = [(np.arange(len(X)),) * 2]


def test_defaults_follow_the_input():
    def columns(X, **options):
        return list(gpucvi.evaluate(X, GIVEN, **options).columns[1:-1])

    assert columns(X) == ["silhouette", "calinski_harabasz", "davies_bouldin", "disco"]
    assert columns(csr_array(X), metric="l1", truth=NOISY)[:2] == ["silhouette", "adjusted_rand"]
    matrix = cdist(X, X)
    assert "dbcv" not in columns(matrix, metric="precomputed", indices="all")
    table = gpucvi.evaluate(
        matrix, GIVEN, metric="precomputed", indices={"dbcv": {"n_features": 2}}
    )
    assert table.dbcv["three"] == pytest.approx(gpucvi.dbcv_score(X, GIVEN["three"]))
    with pytest.raises(ValueError, match="n_features"):
        columns(matrix, metric="precomputed", indices="dbcv")


def test_the_pairwise_indices_share_one_pass(monkeypatch):
    passes, open_source = [], pair_pass.open_source
    monkeypatch.setattr(pair_pass, "open_source", lambda *a: passes.append(a) or open_source(*a))
    gpucvi.evaluate(
        X, GIVEN, indices=["silhouette", "cvnn", "dunn", "generalized_dunn"], backend="cpu"
    )
    assert len(passes) == 1


@pytest.mark.parametrize("error", [gpucvi.TooLargeError, MemoryError])
def test_a_refusal_for_size_loses_only_its_own_cell(error, monkeypatch):
    def compute(batch):
        if any(partition.n_clusters == 4 for partition in batch.partitions):
            raise error("It needs 9 GB.")
        return [0.5] * len(batch.partitions)

    monkeypatch.setitem(INTERNAL, "pbm", replace(INTERNAL["pbm"], compute=compute))
    table = gpucvi.evaluate(X, GIVEN, indices=["pbm", "silhouette"])
    np.testing.assert_array_equal(table.pbm, [0.5, 0.5, np.nan])
    assert table.silhouette.notna().all()
    assert ["9 GB" in reason for reason in table.reason] == [False, False, True]


def test_a_failed_candidate_keeps_its_row_and_is_never_best():
    candidates = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[2, 3, 1000])
    table = gpucvi.evaluate(X, candidates, indices=["disco", "rand"], truth=NOISY, noise="exclude")
    assert table.iloc[2][["disco", "rand"]].isna().all()
    assert table.reason.iloc[2] == candidates.records[2].reason != ""
    assert table.attrs["best"]["rand"] == [table.index[1]]


def test_best_follows_each_rule():
    candidates = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(1, 7))
    table = gpucvi.evaluate(X, candidates, indices=["davies_bouldin", "ball_hall", "gap"])
    assert table.ball_hall.idxmin() != table.index[2]
    assert table.attrs["best"] == {name: [table.index[2]] for name in table.columns[1:-1]}
    narrow = gpucvi.evaluate(X, GIVEN, indices={"dce_ivi": {"n_neighbors": 30}})
    assert narrow.attrs["best"] == {"dce_ivi": []}  # every score is infinite
    apart = gpucvi.evaluate(
        X, [NOISY, GIVEN["two"]], indices=["ball_hall", "cvnn"], noise="exclude"
    )
    assert apart.attrs["best"]["ball_hall"] == []
    assert "same rows" in apart.reason["0"]


def test_random_state_reaches_the_indices_that_draw():
    def gap(own, **options):
        indices = {"gap": QUICK["gap"] | own}
        return gpucvi.evaluate(X, [NOISY], indices=indices, **options).gap.item()

    expected = gpucvi.gap_score(X, NOISY, noise="assign", random_state=3, **QUICK["gap"])
    assert gap({}, random_state=3) == gap({"random_state": 3}) == expected != gap({})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indices": {"disco": {"min_sample": 3}}}, "no option 'min_sample'.*'min_samples'"),
        ({"indices": {"silhouette": {"noise": "assign"}}}, "none of its own"),
        ({"indices": {"disco": 3}}, "must be a dict"),
        ({"indices": {"dce_ivi": {"n_neighbors": 0}}}, "n_neighbors must be"),
        ({"indices": {"v_measure": {"beta": -1}}, "truth": NOISY}, "beta must be"),
        ({"indices": {"adjusted_mutual_info": {"average_method": "mode"}}, "truth": NOISY}, "mode"),
        ({"indices": ["silouette"]}, "'silhouette'.*not 'silouette'"),
        ({"indices": []}, "empty"),
        ({"indices": "purity"}, "give truth"),
        ({"indices": "bic", "metric": "manhattan"}, "cannot use metric='manhattan'"),
        ({"random_state": -1}, "random_state"),
        ({"truth": [0, 1]}, "truth has 2 labels"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gpucvi.evaluate(X, GIVEN, **options)


@pytest.mark.parametrize("name", [*SINGLE, *EXTERNAL])
def test_every_index_of_one_partition_is_a_scorer(name, backend):
    scorer = pickle.loads(
        pickle.dumps(gpucvi.make_scorer(name, backend=backend, **QUICK.get(name, {})))
    )
    model = cluster.AgglomerativeClustering()  # which cannot predict
    search = GridSearchCV(
        model, {"n_clusters": [3]}, scoring=scorer, cv=EVERY_ROW, error_score="raise"
    )
    labels = search.fit(X, NOISY).best_estimator_.labels_
    function, index = getattr(gpucvi, f"{name}_score"), (INTERNAL | EXTERNAL)[name]
    expected = function(X if name in INTERNAL else NOISY, labels, **QUICK.get(name, {}))
    assert search.best_score_ == pytest.approx(expected * (1 if index.better == "higher" else -1))


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_search_ranks_undefined_scores_last_and_says_why():
    scorer = gpucvi.make_scorer("davies_bouldin")
    search = GridSearchCV(gpucvi.KMeans(), {"n_clusters": [1, 2, 3]}, scoring=scorer, cv=2)
    with pytest.warns(UserWarning, match="only one cluster"):
        assert search.fit(X).cv_results_["rank_test_score"].tolist() == [3, 2, 1]


@pytest.mark.parametrize("last", [gpucvi.KMeans(3), gpucvi.TreeCut(3)])  # one cannot predict
def test_a_pipeline_is_scored_on_the_rows_that_it_clusters(last):
    stretched, scorer = X * [1, 1000], gpucvi.make_scorer("silhouette")
    model = make_pipeline(StandardScaler(), make_pipeline(last)).fit(stretched)
    expected = theirs.silhouette_score(StandardScaler().fit_transform(X), last.labels_)
    assert scorer(model, stretched) == pytest.approx(expected)


def test_an_external_scorer_does_not_read_the_data():
    words = np.array(["a", "b", "c"])[GIVEN["three"], None]
    last = make_pipeline(OneHotEncoder(), cluster.KMeans(3)).fit(words)
    search = GridSearchCV(last, {}, scoring=gpucvi.make_scorer("rand"), cv=EVERY_ROW)
    assert search.scoring(search.fit(words, GIVEN["three"]), words, GIVEN["three"]) == 1
    with pytest.warns(UserWarning, match="2 reference classes"):
        assert np.isnan(
            gpucvi.make_scorer("normalized_clustering_accuracy")(last, words, NOISY * 0)
        )


def test_distances_that_an_estimator_read_are_not_scored_as_features():
    matrix, model = cdist(X, X), gpucvi.TreeCut(3, metric="precomputed")
    expected = pytest.approx(theirs.silhouette_score(X, model.fit_predict(matrix)))
    assert gpucvi.make_scorer("silhouette")(model, matrix) == expected
    assert gpucvi.make_scorer("silhouette")(make_pipeline(model), matrix) == expected
    measuring = make_pipeline(FunctionTransformer(theirs.pairwise_distances), model)
    assert gpucvi.make_scorer("silhouette")(measuring, X) == expected
    found = gpucvi.sweep(matrix, model)
    assert gpucvi.evaluate(X, found).silhouette.item() == expected
    assert gpucvi.evaluate(matrix, found, metric="precomputed").silhouette.item() == expected
    assert gpucvi.evaluate(matrix, found).silhouette.item() == expected
    with pytest.raises(ValueError, match="read X as distances"):
        gpucvi.evaluate(matrix, found, metric="euclidean")


def test_candidates_in_other_forms_are_read_or_explained():
    table = gpucvi.evaluate(X, pyarrow.table(GIVEN), truth=pyarrow.table({"class": NOISY}))
    assert table.equals(gpucvi.evaluate(X, GIVEN, truth=NOISY))
    assert gpucvi.evaluate(X, [None, NOISY]).reason.tolist() == ["Its labels are None.", ""]
    with pytest.raises(ValueError, match=r"is a KMeans; give its \.labels_"):
        gpucvi.evaluate(X, [gpucvi.KMeans(3).fit(X)])
    with pytest.warns(UserWarning, match="72 labelings of 3 rows.*transpose"):
        gpucvi.pairwise_scores(np.column_stack(list(GIVEN.values())))


def test_scorers_refuse_what_cannot_work():
    with pytest.raises(ValueError, match="noise must be"):
        gpucvi.make_scorer("silhouette", noise="drop")
    for name in INTERNAL.keys() - SINGLE:
        with pytest.raises(ValueError, match="cannot score one alone"):
            gpucvi.make_scorer(name)
    with pytest.raises(ValueError, match="no option 'k'"):
        gpucvi.make_scorer("disco", k=3)
    with pytest.raises(ValueError, match=r"fit\(X, y\)"):
        gpucvi.make_scorer("purity")(gpucvi.KMeans(2).fit(X), X)


@pytest.mark.parametrize("name", metrics.__all__)
def test_metrics_has_the_arguments_and_values_of_scikit_learn(name, backend):
    ours, reference = getattr(metrics, name), getattr(theirs.cluster, name)
    parameters = inspect.signature(ours).parameters
    for key, parameter in inspect.signature(reference).parameters.items():
        if parameter.kind != parameter.VAR_KEYWORD and key != "sparse":  # deprecated in places
            assert (parameters[key].kind, parameters[key].default) == (
                parameter.kind,
                parameter.default,
            )
    first = X if "X" in parameters else GIVEN["four"]
    np.testing.assert_allclose(ours(first, NOISY, backend=backend), reference(first, NOISY), 1e-9)
    assert pickle.loads(pickle.dumps(ours)) is ours


def test_metrics_takes_the_options_of_scikit_learn():
    for metric in "l1", "l2", "cityblock", "cosine":
        options = {"metric": metric, "sample_size": 40, "random_state": 1, "n_jobs": 1}
        expected = theirs.silhouette_score(X, NOISY, **options)
        assert metrics.silhouette_score(X, NOISY, **options) == pytest.approx(expected)
    assert metrics.silhouette_score(X, NOISY, noise="exclude") == gpucvi.silhouette_score(X, NOISY)
    for options in (
        {"metric": "chebyshev"},
        {"metric": "minkowski", "p": 3},
        {"metric": sqeuclidean},
    ):
        expected = theirs.silhouette_samples(X, NOISY, **options)
        np.testing.assert_array_equal(metrics.silhouette_samples(X, NOISY, **options), expected)
    for own in {"noise": "exclude"}, {"backend": "cpu"}:
        with pytest.raises(ValueError, match="give its distances with metric='precomputed'"):
            metrics.silhouette_score(X, NOISY, metric="chebyshev", **own)


def test_metrics_draws_its_sample_from_the_global_seed():
    found = []
    for module in theirs, metrics:
        np.random.seed(0)  # noqa: NPY002
        found.append(module.silhouette_score(X, NOISY, sample_size=20))
    assert found[1] == pytest.approx(found[0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_assign_noise_takes_every_kind_of_input(metric, backend):
    matrix = cdist(X, X, metric)
    expected = np.where(NOISY < 0, NOISY[np.where(NOISY < 0, np.inf, matrix).argmin(axis=1)], NOISY)
    for data, name in (X, metric), (csr_array(X), metric), (matrix, "precomputed"):
        assert gpucvi.assign_noise(data, NOISY, metric=name, backend=backend).tolist() == [
            *expected
        ]
    column = gpucvi.assign_noise(X, NOISY[:, None], metric=metric, backend=backend)
    assert column.tolist() == [*expected]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 3, 16, 37, 768])
def test_unit_rows_have_the_same_bits_everywhere(d, dtype, backend):
    random = np.random.default_rng(d)
    rows = (random.normal(size=(50, d)) * 10.0 ** random.integers(-30, 30, (50, 1))).astype(dtype)
    data = read_dataset(rows, "cosine", backend)
    np.testing.assert_array_equal(data.export(data.X), read_dataset(rows, "cosine", "cpu").X)
    expected = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(data.export(data.X), expected, 4 * np.finfo(dtype).eps)


def test_a_matrix_is_checked_in_every_tile_and_copied_only_if_uneven(backend):
    points = np.random.default_rng(0).random((600, 2))
    matrix = cdist(points, points)

    def read(matrix, backend=backend):
        data = read_dataset(matrix, "precomputed", backend, ALL_METRICS)
        return data.export(data.X)

    assert read(matrix, "cpu") is matrix
    for row, column in (3, 599), (599, 3), (300, 290), (598, 599):
        uneven = matrix.copy()
        uneven[row, column] += 1e-9
        np.testing.assert_array_equal(read(uneven), matrix)
        uneven[row, column] += 1
        with pytest.raises(ValueError, match=rf"X\[{row}, {column}\]"):
            read(uneven)
        uneven[row, column] = -1
        with pytest.raises(ValueError, match=f"row {row}, column {column}"):
            read(uneven)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_diagonal_is_ignored_and_a_large_one_refused(dtype):
    matrix, options = cdist(X, X).astype(dtype), {"metric": "precomputed"}
    matrix[4, 4] = 99 * np.finfo(dtype).eps
    expected = theirs.silhouette_score(matrix, NOISY, **options)
    assert metrics.silhouette_score(matrix, NOISY, **options) == pytest.approx(expected, 1e-5)
    matrix[4, 4] = matrix.max()
    for module in theirs, metrics:
        with pytest.raises(ValueError, match="fill_diagonal"):
            module.silhouette_score(matrix, NOISY, **options)


def test_a_mistyped_index_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"Did you mean 'silhouette'\?"):
        gpucvi.evaluate([[0], [1], [5]], [[0, 0, 1]], indices=["silouette"])
