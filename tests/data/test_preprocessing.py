"""The encoder: tables, gaps, vectors, sparse rows and metrics."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import gpucvi
from gpucvi.data.preprocessing import fit_encoder
from tests.cudf_stand_in import stand_in_cudf

LIBRARIES = pytest.mark.parametrize(
    "convert", [lambda table: table, pl.from_pandas, pa.table], ids=["pandas", "polars", "arrow"]
)


def blobs(n=300, width=2, seed=0):
    random, truth = np.random.default_rng(seed), np.arange(n) % 3
    return random.normal(size=(n, width)) + 10 * np.eye(3, width)[truth] + 10 * truth[
        :, None
    ], truth


def customers(n=300):
    (X, truth), random = blobs(n), np.random.default_rng(1)
    sizes = ["small", "medium", "large"]
    table = pd.DataFrame(
        {
            "customer_id": random.permutation(n),
            "name": [f"N{row}" for row in range(n)],
            "spend": np.where(random.random(n) < 0.1, np.nan, X[:, 0]),
            "plan": np.where(random.random(n) < 0.1, None, np.array(["a", "b", "c"])[truth]),
            "visits": X[:, 1],
            "size": pd.Categorical.from_codes(truth, sizes, ordered=True),
            "member": truth == 0,
            "joined": pd.date_range("2020-01-01", periods=n),
            "seen": pd.date_range("2020-01-01", periods=5).astype(str)[np.arange(n) % 5],
            "remark": [f"called us {row} times this year" for row in range(n)],
            "country": "NL",
            "label": truth,
        }
    )
    return table, truth


def test_a_finite_array_passes_through():
    for X in blobs()[0], blobs()[0].astype(np.float32), np.arange(12).reshape(6, 2):
        encoder, encoded = fit_encoder(X)
        assert encoded.X is X
        assert encoded.usable is None
        assert not encoder.notes
        assert encoder.encode(X).X is X


@LIBRARIES
def test_each_column_is_used_or_left_out_alike_in_every_library(convert):
    table = customers()[0]
    encoder, encoded = fit_encoder(convert(table))
    ordered = encoder.uses.pop("size")
    assert encoder.uses == {
        "customer_id": "left out: identifier",
        "name": "left out: identifier",
        "spend": "number",
        "plan": "category",
        "visits": "number",
        "size": ordered,
        "member": "category",
        "joined": "left out: dates or times",
        "seen": "left out: dates or times",
        "remark": "left out: free text",
        "country": "left out: constant",
        "label": "left out: class column",
    }
    if convert is not pl.from_pandas:  # which drops the order
        assert ordered == "ordered category"
        assert encoder.sources.tolist() == [0, 1, 1, 1, 2, 3, 4, 4]
        assert encoder.weighted.tolist() == [0, 1, 1, 1, 0, 0, 1, 1]
        assert encoder.names[-3:] == ["size", "member=False", "member=True"]
        np.testing.assert_array_equal(encoded.X[:, 5], np.arange(300) % 3)
        np.testing.assert_array_equal(encoded.X, fit_encoder(table)[1].X)
    needed = table[encoder.columns[::-1]]
    np.testing.assert_array_equal(encoder.encode(convert(needed)).X, encoded.X)


def test_an_enum_is_ranks():
    table = pl.DataFrame({"size": ["L", "S", "M"]}, {"size": pl.Enum(["S", "M", "L"])})
    assert fit_encoder(table)[1].X.ravel().tolist() == [2, 0, 1]


@pytest.mark.parametrize("n_levels", [2, 5, 30, 90])
def test_a_category_weighs_as_one_column(n_levels):
    table = pd.DataFrame({"town": [f"t{row % n_levels}" for row in range(900)]})
    encoder, encoded = fit_encoder(table)
    assert encoded.X.var(axis=0).sum() == pytest.approx(1)
    assert encoder.width == min(n_levels, 32)


def test_rare_levels_are_pooled_and_a_rare_flag_stays_light():
    table = pd.DataFrame({"town": ["a"] * 997 + ["b", "c", "d"]})
    encoder, encoded = fit_encoder(table)
    assert encoder.names == ["town=a", "town=(other)"]
    np.testing.assert_allclose(encoded.X[-4:], np.sqrt(2) * np.eye(2)[[0, 1, 1, 1]])


def test_columns_overrides_the_rule():
    table = customers()[0]
    encoder, encoded = fit_encoder(table, ["label", "customer_id"])
    np.testing.assert_array_equal(encoded.X, table[["label", "customer_id"]])
    np.testing.assert_array_equal(encoder.encode(table).X, encoded.X)
    np.testing.assert_array_equal(encoder.encode(encoded.X).X, encoded.X)
    with pytest.raises(ValueError, match="'joined' holds dates"):
        fit_encoder(table, ["joined"])
    with pytest.raises(ValueError, match=r"\['spent'\]"):
        fit_encoder(table, ["spent"])
    with pytest.raises(ValueError, match="no column to cluster"):
        fit_encoder(table[["name", "joined"]])
    X = blobs(width=3)[0]
    encoder, encoded = fit_encoder(X, [2, 0, 1])
    np.testing.assert_array_equal(encoded.X, X[:, [2, 0, 1]])
    np.testing.assert_array_equal(encoder.encode(X).X, encoded.X)


@LIBRARIES
def test_numbers_written_as_text(convert):
    cells = [str(row / 4) for row in range(40)]
    table = pd.DataFrame({"x": [*cells, "NA"], "rooms": ["1", "2", "3+", "1"] * 10 + ["2"]})
    encoder, encoded = fit_encoder(convert(table))
    assert encoder.uses == {"x": "number", "rooms": "category"}
    np.testing.assert_array_equal(encoded.X[:40, 0], np.arange(40) / 4)
    with pytest.raises(ValueError, match="'1o' in row 40, column 'x'"):
        fit_encoder(convert(table.assign(x=[*cells, "1o"])))
    with pytest.raises(ValueError, match="infinity in row 40, column 'x'"):
        fit_encoder(convert(table.assign(x=[*np.arange(40) / 4, np.inf])))


def test_a_row_is_filled_alike_in_any_company():
    X = blobs(6000, 4)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    given = X.copy()
    encoder, encoded = fit_encoder(X)
    np.testing.assert_array_equal(X, given)
    whole = encoded.spread(encoded.X, np.nan)
    np.testing.assert_array_equal(whole[~np.isnan(X)], X[~np.isnan(X)])
    for rows in np.arange(6000)[::-7], [3]:
        part = encoder.encode(X[rows])
        np.testing.assert_array_equal(part.spread(part.X, np.nan), whole[rows])


@pytest.mark.parametrize("width", [2, 6])
def test_gaps_make_no_cluster(width):
    random = np.random.default_rng(width)
    gaps = random.random((900, width)) < 0.3
    assert gpucvi.select(np.where(gaps, np.nan, random.normal(size=gaps.shape))).n_clusters == 1
    X, truth = blobs(900, width)
    best = gpucvi.select(np.where(gaps, np.nan, X))
    np.testing.assert_array_equal(best.labels < 0, gaps.all(axis=1))
    assert best.n_clusters == 3
    certain = (
        ~gaps[:, :2].any(axis=1) if width == 2 else best.labels >= 0
    )  # blobs share an x or a y
    assert adjusted_rand_score(truth[certain], best.labels[certain]) > 0.95


def test_gaps_in_a_category_make_no_cluster():
    X, truth = blobs(600)
    plan = np.where(np.random.default_rng(0).random(600) < 0.3, None, np.array([*"abc"])[truth])
    best = gpucvi.select(pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "plan": plan}), scale=True)
    assert adjusted_rand_score(truth, best.labels) == 1


def test_equal_rows_with_a_gap_make_no_spike():
    random = np.random.default_rng(0)
    x = np.where(random.random(900) < 0.3, np.nan, random.normal(size=900))
    table = pd.DataFrame(
        {"x": x, "plan": random.choice(["a", "b", None], 900, p=[0.5, 0.48, 0.02])}
    )
    assert gpucvi.select(table).n_clusters <= 2  # the plans are all that could be called groups
    best = gpucvi.select(table, n_clusters=2)
    assert abs(adjusted_rand_score(np.isnan(x), best.labels)) < 0.05
    np.testing.assert_array_equal(best.predict(table), best.labels)
    sizes = gpucvi.stability(table, best, n_resamples=1).table["size"]
    assert sizes.tolist() == np.bincount(best.labels[best.labels >= 0]).tolist()


@pytest.mark.parametrize("dtype", [np.int8, bool, np.float16, np.float64])
@pytest.mark.parametrize("form", ["arrays", "lists", "arrow", "tensor", "polars", "series"])
def test_a_column_of_vectors_is_what_is_clustered(form, dtype):
    X = np.random.default_rng(0).integers(0, 3, (20, 6)).astype(dtype)
    cells = [*X, None]
    if form == "tensor":
        kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(dtype), (2, 3))
        column = pa.ExtensionArray.from_storage(kind, pa.array(cells, kind.storage_type))
    elif form in ("arrow", "polars"):
        column = pa.array(cells)
    else:
        column = [[], *X.tolist()[::-1]][::-1] if form == "lists" else cells
    table = {"price": np.arange(21) / 2, "vector": column}
    table = pd.DataFrame(table) if isinstance(column, list) else pa.table(table)
    table = pl.from_arrow(table) if form == "polars" else table
    encoder, encoded = fit_encoder(table["vector"] if form == "series" else table)
    np.testing.assert_array_equal(encoded.X, X)
    assert encoded.usable.tolist() == [True] * 20 + [False]
    assert encoder.columns == ["vector"]
    assert encoder.sources.tolist() == list(range(6))
    np.testing.assert_array_equal(encoder.encode(table).X, X)
    assert not encoder.encode(table[20:]).usable.any()


@LIBRARIES
def test_vectors_written_as_text_or_of_the_wrong_length(convert):
    table = pd.DataFrame({"v": ["[0.5, 1]", None, "[ 2. -3e1]", "[]"], "x": [1.5, 2, 3, 4]})
    assert fit_encoder(convert(table))[1].X.tolist() == [[0.5, 1], [2, -30]]
    assert fit_encoder(convert(table), ["x"])[0].uses["v"] == "left out: not in columns"
    with pytest.raises(ValueError, match="row 19, column 'v' has 1 entries"):
        fit_encoder(convert(pd.DataFrame({"v": [[1.0, 2.0]] * 19 + [[1.0]]})))


def test_which_zero_rows_are_missing():
    X = blobs(100, 64)[0]
    X[7] = 0
    assert np.flatnonzero(~fit_encoder(X)[1].usable).tolist() == [7]
    assert fit_encoder(X[:, :3])[1].usable is None
    assert np.flatnonzero(~fit_encoder(X[:, :3], metric="cosine")[1].usable).tolist() == [7]
    X[:30] = 0  # too many to be failures
    assert fit_encoder(X)[1].usable is None
    with pytest.raises(ValueError, match="No row of X can be clustered"):
        fit_encoder(X[:30], metric="cosine")


def documents(n=300, n_words=3000):
    random, truth = np.random.default_rng(0), np.arange(n) % 3
    rates = np.full((3, n_words), 0.003)
    for topic in range(3):
        rates[topic, 100 * topic : 100 * topic + 100] = 0.3
    return sp.csr_array(random.poisson(rates[truth] * random.uniform(1, 5, (n, 1)))), truth


@pytest.mark.parametrize("form", ["counts", "tf-idf"])
def test_sparse_rows_are_reduced(form, tmp_path):
    X, truth = documents()
    X = sp.vstack([X, sp.csr_array((1, X.shape[1]), dtype=X.dtype)])
    X = X.tocoo() if form == "counts" else TfidfTransformer().fit_transform(X)
    best = gpucvi.select(X)
    assert adjusted_rand_score(truth, best.labels[:-1]) == 1
    assert best.labels[-1] == -1
    best.save(tmp_path)
    for rows in X.tocsc(), X.toarray():
        np.testing.assert_array_equal(gpucvi.load(tmp_path).predict(rows), best.labels)
    with pytest.raises(ValueError, match="has 20 columns"):
        best.predict(X.tocsr()[:, :20])


def test_narrow_sparse_rows_keep_their_columns():
    X = blobs()[0]
    np.testing.assert_array_equal(fit_encoder(sp.csr_matrix(X))[1].X, X)


def test_a_town_on_the_date_line_stays_whole():
    random, truth = np.random.default_rng(0), np.arange(300) % 2
    north, east = (np.array([[-17, 180], [-10, 170]])[truth] + random.normal(0, 0.2, (300, 2))).T
    table = pd.DataFrame({"Longitude": (east + 180) % 360 - 180, "Latitude": north})
    best = gpucvi.select(table)
    assert best.metric == "haversine"
    assert adjusted_rand_score(truth, best.labels) == 1
    np.testing.assert_array_equal(best.predict(table.to_numpy()), best.labels)
    radians = np.radians(np.c_[north, east])
    points = fit_encoder(radians, metric="haversine")[1].X
    chords = np.linalg.norm(points[:, None] - points, axis=2)
    np.testing.assert_allclose(2 * np.arcsin(chords / 2), haversine_distances(radians), atol=1e-12)
    np.testing.assert_allclose(fit_encoder(table)[1].X, points, atol=1e-12)
    assert fit_encoder(table, metric="euclidean")[0].width == 2
    encoder, encoded = fit_encoder(table.assign(price=random.random(300)))
    assert encoder.sources.tolist() == [0, 0, 0, 1]
    assert encoder.weighted.tolist() == [1, 1, 1, 0]
    assert encoded.X[:, :3].var(axis=0).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="itude in radians"):
        fit_encoder(table.to_numpy(), metric="haversine")


def test_correlation_ignores_each_rows_level_and_scale():
    random, truth = np.random.default_rng(0), np.arange(300) % 3
    X = random.normal(size=(3, 12))[truth] + random.normal(0, 0.1, (300, 12))
    X = X * random.uniform(1, 9, (300, 1)) + random.normal(0, 50, (300, 1))
    X[5] = 0.1
    best = gpucvi.select(X, metric="correlation")
    kept = np.arange(300) != 5
    assert best.labels[5] == -1
    assert adjusted_rand_score(truth[kept], best.labels[kept]) == 1
    seen = best.transform(X[kept])
    np.testing.assert_allclose(seen @ seen.T, np.corrcoef(X[kept]), atol=1e-12)


def test_device_arrays_stay_on_the_device(cuda):
    import cupy

    X = blobs(60)[0]
    there = cupy.asarray(X)
    assert fit_encoder(there)[1].X is there
    X[3], X[4, 0] = np.nan, np.nan
    for metric in None, "correlation":
        encoded, expected = (fit_encoder(each, metric=metric)[1] for each in (cupy.asarray(X), X))
        np.testing.assert_allclose(encoded.X.get(), expected.X)
    assert np.isnan(encoded.spread(encoded.X, np.nan).get()[3]).all()


def test_a_cudf_table_is_encoded_as_pandas_is(emulated):
    table = customers(60)[0]
    with stand_in_cudf() as to_cudf:
        for part in table, table[["customer_id", "spend", "visits"]]:
            encoder, encoded = fit_encoder(to_cudf(part))
            np.testing.assert_array_equal(encoded.X.get(), fit_encoder(part)[1].X)
            np.testing.assert_array_equal(encoder.encode(to_cudf(part)).X.get(), encoded.X.get())
