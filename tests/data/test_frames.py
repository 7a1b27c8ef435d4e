"""pandas, Polars, Arrow and cuDF get the same names, type checks, gaps and backend."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.cluster
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import gpucvi
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.work import LABELINGS, NEIGHBORS
from gpucvi.data.frames import on_host
from gpucvi.data.validation import read_points
from tests.cudf_stand_in import stand_in_cudf

TRUTH = np.repeat([0, 1, 2], 30)
ROWS = np.random.default_rng(0).normal(size=(90, 2)) + np.array([[0, 0], [20, 0], [0, 40]])[TRUTH]
TABLE = pd.DataFrame(ROWS, columns=["width", "height"], index=np.arange(90)[::-1] * 7)
WORDS = pd.Series(np.array(["b", "a", "c"])[TRUTH], name="kind")


def to_arrow(data):
    """A table keeps the pandas index as a column, as it does for users."""
    return pa.Table.from_pandas(data) if data.ndim == 2 else pa.chunked_array([pa.array(data)])


def to_batch(data):
    return pa.RecordBatch.from_pandas(data) if data.ndim == 2 else pa.array(data)


HOST = {"pandas": pd.core.generic.NDFrame.copy, "polars": pl.from_pandas}
HOST |= {"arrow": to_arrow, "arrow batch": to_batch}


@pytest.fixture(params=[*HOST, "emulated cudf"])
def convert(request):
    """A function from a pandas frame or series to that of each library."""
    if request.param in HOST:
        yield HOST[request.param]
    else:
        request.getfixturevalue("emulated")
        with stand_in_cudf() as wrap:
            yield wrap


def read(X):
    return read_points(get_backend("cpu"), X)


def axes():
    return Figure().add_subplot()


def test_a_selection_matches_columns_by_name(convert):
    best = gpucvi.select(convert(TABLE), backend="cpu")
    assert best.columns == ["width", "height"]
    np.testing.assert_array_equal(on_host(best.labels), TRUTH)
    turned = convert(TABLE.assign(note="x")[["height", "note", "width"]])
    np.testing.assert_array_equal(on_host(best.predict(turned)), TRUTH)
    np.testing.assert_array_equal(on_host(best.transform(turned)), best.transform(ROWS))
    assert best.plot(turned, ax=axes()).get_xlabel() == "width"
    assert gpucvi.stability(turned, best, n_resamples=2, backend="cpu").table["mean"].min() > 0.9
    with pytest.raises(ValueError, match=r"one column of each name in \['height'\]"):
        best.predict(convert(TABLE[["width"]]))


@pytest.mark.parametrize("model", [gpucvi.KMeans(3), gpucvi.AutoCluster()], ids=["k-means", "auto"])
def test_estimators_record_and_compare_names(convert, model):
    model = sklearn.clone(model).set_params(backend="cpu").fit(convert(TABLE))
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (["width", "height"], 2)
    np.testing.assert_array_equal(model.predict(TABLE), TRUTH)
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(TABLE[["height", "width"]]))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.array([1, None, 3], "Int64"), "NaN in row 1, column 'b'"),
        (pd.array([True, None, False], "boolean"), "NaN in row 1, column 'b'"),
        ([1.0, np.nan, 3.0], "NaN in row 1, column 'b'"),
        (["1", None, "3"], "NaN in row 1, column 'b'"),
        ([1.0, np.inf, 3.0], "infinity in row 1, column 'b'"),
        (["1", "n/a", "3"], "'n/a' in row 1, column 'b'"),
        (pd.Categorical(["u", "v", "u"]), "'u' in row 0, column 'b'"),
        (pd.Categorical([1, None, 3]), "NaN in row 1, column 'b'"),
        (pd.date_range("2020", periods=3), "dates or times in column 'b'"),
        (pd.to_timedelta([1, 2, 3], "s"), "dates or times in column 'b'"),
        ([[1, 2], [3, 4], [5, 6]], "column 'b'.* not (a number|numbers)"),
    ],
)
def test_bad_cells_are_named(convert, column, message):
    table = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": column})
    for call in read, gpucvi.KMeans(2).fit:
        with pytest.raises(ValueError, match=message):
            call(convert(table))
    assert read(convert(table.drop(columns="b"))).tolist() == [[0], [1], [2]]


def test_kinds_of_numbers(convert):
    table = pd.DataFrame({"a": [True, False], "b": pd.array([2**60, 4], "Int64"), "c": [0.5, 1]})
    expected = np.array([[1, 2.0**60, 0.5], [0, 4, 1]])
    np.testing.assert_array_equal(read(convert(table)), expected, strict=True)
    assert read(convert(table.assign(c=[Decimal("0.5"), Decimal(1)]))).tolist() == expected.tolist()
    for kind in "float32", "Float32":
        assert read(convert(TABLE.astype(kind))).dtype == np.float32


def test_the_advice_for_a_single_column_works(convert):
    column = convert(TABLE.width)
    with pytest.raises(ValueError, match="single column") as caught:
        read(column)
    advice = str(caught.value).partition("use ")[2].partition(" for")[0].rstrip(".")
    np.testing.assert_array_equal(read(eval(advice, {"X": column, "np": np})), ROWS[:, :1])


@pytest.mark.parametrize("labels", [WORDS, WORDS.astype("category"), pd.Series(TRUTH, name="k")])
def test_labels_as_series_and_frames(convert, labels):
    expected = gpucvi.silhouette_score(ROWS, TRUTH)
    for given in convert(labels), convert(labels.to_frame()):
        assert gpucvi.silhouette_score(convert(TABLE), given) == pytest.approx(expected)
        assert gpucvi.metrics.silhouette_score(ROWS, given) == pytest.approx(expected)
        assert gpucvi.adjusted_rand_score(given, TRUTH) == 1
        assert on_host(gpucvi.assign_noise(ROWS, given)).tolist() == labels.tolist()
    with pytest.raises(ValueError, match="Put a single array in a list"):
        gpucvi.evaluate(ROWS, convert(labels))
    with pytest.raises(ValueError, match="Give one of its columns"):
        gpucvi.silhouette_score(ROWS, convert(TABLE))


GAPS = {
    "whole": pd.array([2**60, None, 2**60 + 1, 2**60 + 1], "Int64"),
    "float": [0, np.nan, 1, 1],
    "text": ["a", None, "b", "b"],
    "category": pd.Categorical(["a", None, "b", "b"]),
    "flag": pd.array([True, None, False, False], "boolean"),
}


@pytest.mark.parametrize("kind", GAPS)
def test_gaps_in_labels_and_members(convert, kind):
    members = pd.DataFrame({"a": GAPS[kind], "b": [0, 0, 0, 1]})
    with pytest.raises(ValueError, match=r"missing value .* row 1"):
        gpucvi.adjusted_rand_score(convert(members.a), [0, 0, 1, 1])
    expected = gpucvi.coassociation([[0, None, 1, 1], [0, 0, 0, 1]])
    columns = [convert(members.a), convert(members[["b"]])]
    for given in convert(members), columns, {"one algorithm": convert(members)}:
        np.testing.assert_array_equal(on_host(gpucvi.coassociation(given)), expected)
    assert on_device(gpucvi.coassociation(columns[:1])) == on_device(columns[0])


def test_candidates_sweeps_and_scorers(convert):
    X, candidates = convert(TABLE), convert(pd.DataFrame({"true": WORDS, "odd": TRUTH % 2}))
    table = gpucvi.evaluate(X, candidates, indices=["adjusted_rand"], truth=convert(WORDS))
    assert table.index.tolist() == ["true", "odd"]
    assert table.adjusted_rand["true"] == 1
    by_width = make_column_transformer(("passthrough", ["width"]))
    model = make_pipeline(by_width, sklearn.cluster.KMeans(2))
    found = gpucvi.make_members(X, model, n_members=1)[0]
    np.testing.assert_array_equal(on_host(found), TRUTH == 1)
    np.testing.assert_array_equal(on_host(gpucvi.sweep(X, gpucvi.KMeans(3))[0]), TRUTH)
    score = gpucvi.make_scorer("silhouette")(gpucvi.KMeans(3).fit(X), X)
    assert score == pytest.approx(gpucvi.silhouette_score(ROWS, TRUTH))


def test_resamples_keep_the_kind_of_frame(convert):
    X, seen = convert(TABLE), []

    def by_height(rows):
        seen.append(type(rows).__module__.partition(".")[0])
        return read(rows)[:, 1] > 20

    assert gpucvi.stability(X, by_height, n_resamples=2).table["mean"].tolist() == [1, 1]
    assert set(seen) == {type(X).__module__.partition(".")[0]}
    found = gpucvi.stability(X, sklearn.cluster.KMeans(3, n_init=3), n_resamples=2)
    assert found.table["mean"].tolist() == [1, 1, 1]


def test_plots(convert):
    X, labels = convert(TABLE), convert(WORDS)
    for plot in gpucvi.plot_clusters, gpucvi.plot_chains:
        assert plot(X, labels, ax=axes()).get_ylabel() == "height"
    assert gpucvi.plot_silhouettes(X, labels, max_rows=40, ax=axes()).has_data()
    assert gpucvi.plot_coassociation(convert(WORDS.to_frame()), labels, ax=axes()).has_data()


@pytest.mark.parametrize("library", HOST)
def test_the_size_of_any_frame_chooses_the_backend(library, emulated):
    convert = HOST[library]
    large = pd.DataFrame(np.zeros((10_000, 20))).add_prefix("x")
    assert get_backend("auto", convert(large), NEIGHBORS).name == "cuda"
    assert get_backend("auto", convert(large[:100]), NEIGHBORS).name == "cpu"
    assert get_backend("auto", convert(pd.Series(np.zeros(500_000))), LABELINGS).name == "cuda"


def test_names_may_repeat():
    for table in TABLE.set_axis(["a", "a"], axis=1), pa.table(list(ROWS.T), names=["a", "a"]):
        np.testing.assert_array_equal(read(table), ROWS)
        assert gpucvi.stability(table, lambda X: read(X)[:, 1] > 20, n_resamples=2).labels.any()
    members = pd.DataFrame(np.c_[TRUTH, TRUTH], columns=["a", "a"])
    assert gpucvi.pairwise_scores(members).index.tolist() == ["a", "a #2"]


def test_a_lazy_frame_is_refused_with_the_remedy():
    lazy = pl.from_pandas(TABLE).lazy()
    for call in gpucvi.select, gpucvi.KMeans(3).fit, gpucvi.consensus, gpucvi.plot_clusters:
        with pytest.raises(TypeError, match=r"\.collect\(\)"):
            call(lazy, *[TRUTH] * (call is gpucvi.plot_clusters))
    np.testing.assert_array_equal(read(lazy.collect()), ROWS)


def test_arrays_do_not_import_narwhals():
    code = (
        "import sys, numpy, gpucvi.data.validation as inputs, gpucvi.data.labels as labels;"
        "inputs.read_frame(numpy.eye(2)), labels.label_values([1]);"
        "sys.exit('narwhals' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
