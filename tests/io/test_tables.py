"""Binary formats, the choice of columns, labels, and the result folder."""

import csv
import io
import json
import os
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpucvi._runtime.archive import encode_json
from gpucvi.io.cells import read_text
from gpucvi.io.encoding import encode_csv
from gpucvi.io.folder import ResultFolder
from gpucvi.io.formats import read_table
from gpucvi.io.labels import read_classes
from gpucvi.io.table import Table
from tests.io.support import prepare

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30, 2)).round(6)
KINDS = ["a", "b", "c"] * 10
FRAME = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": KINDS})


def test_npy_stays_on_disk(tmp_path):
    np.save(tmp_path / "a.npy", X.astype(np.float32))
    found = prepare(read_table(tmp_path / "a.npy")).X
    np.testing.assert_array_equal(found, X.astype(np.float32))
    assert not found.flags.writeable  # as the mapped file is, and no copy would be


@pytest.mark.parametrize(
    "array", [X.astype(">f8"), np.asfortranarray(X), FRAME[["x", "y"]].to_records(index=False)]
)
def test_npy_layouts(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(prepare(read_table(tmp_path / "a.npy")).X, X)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (X.astype(complex), "complex128"),
        (X.astype(object), "cannot be read as a NumPy array of numbers"),
        (X[:0], "no rows"),
    ],
)
def test_npy_refusals(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".parquet", ".xlsx", ".h5ad", ".csv.gz"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=f"a{suffix} (cannot be read as|needs)"):
        read_table(tmp_path / f"a{suffix}")


def test_npz_keeps_vectors_out_of_the_features(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.arange(30) % 3)
    table = read_table(tmp_path / "a.npz")
    np.testing.assert_array_equal(prepare(table).X, X)
    assert read_classes(table, "y").tolist() == [0, 1, 2] * 10
    np.savez(tmp_path / "a.npz", first=X, second=2 * X)
    with pytest.raises(ValueError, match="--array from 'first', 'second'"):
        read_table(tmp_path / "a.npz")
    np.testing.assert_array_equal(read_table(tmp_path / "a.npz", part="second").matrix, 2 * X)


def test_parquet_with_an_index_categories_and_vectors(tmp_path):
    frame = FRAME.astype({"kind": "category"}).assign(vector=list(2 * X))
    frame.set_index(pd.Index(RANDOM.permutation(30) * 7)).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    features = prepare(table)
    np.testing.assert_array_equal(features.X, 2 * X)
    assert features.left_out["__index_level_0__"] == "annotation"
    assert prepare(table, ignore=["vector"]).uses["kind"] == "category"
    assert read_text(table, "kind").to_pylist() == KINDS


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float32())])
def test_parquet_vectors_keep_constant_entries_and_gaps(tmp_path, kind, missing):
    vectors = np.c_[X, np.ones(30)].astype(np.float32)
    cells = [None if missing and row == 7 else vector for row, vector in enumerate(vectors)]
    arrow = pa.table({"kind": pa.array(KINDS, pa.string_view()), "e": pa.array(cells, kind)})
    parquet.write_table(arrow, tmp_path / "a.parquet", row_group_size=8)
    features = prepare(read_table(tmp_path / "a.parquet"))
    vectors[[7] * missing] = np.nan
    np.testing.assert_array_equal(features.X, vectors, strict=True)
    assert (features.names, list(features.left_out)) == (["e"], ["kind"])


def test_an_array_keeps_its_constant_columns(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[X, np.ones(30)])
    assert prepare(read_table(tmp_path / "a.npy")).names == ["1", "2", "3"]


def test_workbook_with_a_title_and_two_sheets(tmp_path):
    pytest.importorskip("python_calamine")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="good", index=False, startrow=2, startcol=1)
        writer.sheets["good"]["B1"] = "Survey"
        FRAME.to_excel(writer, sheet_name="bad", index=False, startrow=2)
        writer.sheets["bad"]["A9"] = "oops"
    with pytest.raises(ValueError, match="--sheet from 'good', 'bad'"):
        read_table(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(prepare(read_table(tmp_path / "a.xlsx", part="good")).X[:, :2], X)
    with pytest.raises(ValueError, match="line 9, column 'x' holds 'oops'"):
        prepare(read_table(tmp_path / "a.xlsx", part="bad"))


def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    (tmp_path / "a.xlsx").touch()
    with pytest.raises(ValueError, match=r"gpucvi\[excel\]"):
        read_table(tmp_path / "a.xlsx")


DISTINCT = RANDOM.permutation(900)[:30]
FEW = np.arange(30) % 3


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        *((n, DISTINCT, None) for n in ["width", "humid", "acid", "valid", "2019", "heat_index"]),
        *((n, FEW, None) for n in ["class_size", "target_temperature", "NO", "grid", "y"]),
        *((n, X[:, 0], None) for n in ["ID", "index", "sales_target"]),
        ("age", np.sort(DISTINCT), None),
        ("year", np.arange(1990, 2020), None),
        *((n, FEW, "identifier") for n in ["Auction_ID", "customerId", "USERID", "id", "zip code"]),
        *((n, DISTINCT, "identifier") for n in ["Unnamed: 0", "index", "#", "patient"]),
        *((n, FEW, "identifier") for n in ["unnamed 1", "Unnamed: 0.1", "level_0", "...1"]),
        ("index", np.arange(30) % 15, "identifier"),
        ("index", FEW, None),
        *((n, FEW, "class column") for n in ["run2", "leiden_0.5", "RNA_snn_res.1", "KMeans"]),
        *((n, FEW, None) for n in ["runs", "home_run", "n_clusters"]),
        ("InvoiceID", pa.array(["1", "2", "C3"] * 10), "identifier"),
        *((n, FEW, "class column") for n in ["Class", "true_label", "cluster_2", "species"]),
        ("target", X[:, 0], "class column"),
        ("label", pa.array(["1", "2", "other"] * 10), "class column"),
        ("n", np.arange(1, 31), "row numbers"),
        ("n", np.arange(30.0), "row numbers"),
        ("visit_date", DISTINCT + 45_000, "dates or times"),
        ("Date of birth", DISTINCT + 21_000, "dates or times"),
        ("created_at", pa.chunked_array([DISTINCT + 45_000.25]), "dates or times"),
        ("date_gap", DISTINCT, None),
        ("salary", FEW * 500 + 45_000, None),
        ("when", pa.array(DISTINCT.astype("datetime64[s]")), "dates or times"),
        ("town", pa.array(KINDS), None),
        ("dose", np.r_[np.nan, np.ones(29)], "constant"),
        ("dose", pa.nulls(30), "empty"),
    ],
)
def test_only_measurements_become_features(name, values, reason):
    features = prepare(Table("t", {"x": X[:, 1], name: values}))
    assert features.left_out.get(name) == reason
    assert (name in features.names) == (reason is None)


def test_numbers_that_may_be_a_spreadsheets_days_are_not_guessed_at():
    table = Table("t", {"x": X[:, 1], "sold": 45_000 + FEW})
    with pytest.raises(ValueError, match=r"'sold'.*the dates 2023-03-15 to 2023-03-17"):
        prepare(table)
    assert prepare(table, ignore=["sold"]).names == ["x"]
    assert prepare(table, columns=["*"]).names == ["x", "sold"]


def test_true_and_false_count_among_spaces_and_gaps():
    cells = pa.array([" TRUE", "false ", "NA", "True"])
    features = prepare(Table("t", {"ok": cells}, is_written=True))
    assert features.uses == {"ok": "category"}
    np.testing.assert_array_equal(features.X.ravel(), [0, 1, np.nan, 0])


def test_options_choose_columns():
    table = Table("t", {"pc1": X[:, 0], "pc2": X[:, 1], "a,b": DISTINCT, "Class": FEW})

    def names(**options):
        return prepare(table, **options).names

    assert names(columns=["class, pc2"]) == ["Class", "pc2"]
    assert names(columns=["pc*", "a,b"], ignore=["pc1"]) == ["pc2", "a,b"]
    assert names(columns=["pc1,Class"], reserved={"Class": "--truth"}) == ["pc1"]
    with pytest.raises(ValueError, match=r"--ignore names 'pc22'.*Did you mean 'pc2'"):
        names(ignore=["pc22"])


def test_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "-1.5", 'a,"b"\n', "<script>", "é"]
    rows = list(csv.reader(io.StringIO(encode_csv({"=1+1": cells}).decode())))
    assert [cell for (cell,) in rows] == ["'=1+1", *("'" + c for c in cells[:6]), *cells[6:]]


def test_json_is_strict():
    value = {"a": np.array([np.inf, 1.5]), "b": (np.int32(2), float("nan"))}
    assert json.loads(encode_json(value)) == {"a": [None, 1.5], "b": [2, None]}


def test_a_folder_is_overwritten_only_by_the_same_run(tmp_path):
    def write(run, force=False):
        ResultFolder(tmp_path, ["a.csv"], run, force).write({"a.csv": run.encode()}, {})

    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"not part of a gpucvi result.*--force"):
        write("first")
    write("first", force=True)
    write("first")
    with pytest.raises(ValueError, match="another command or of other data"):
        write("second")
    (tmp_path / "a.csv").write_text("edited")
    with pytest.raises(ValueError, match="has changed since"):
        write("first")
    assert (tmp_path / "a.csv").read_text() == "edited"
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "notes.txt", "result.json"]
    with pytest.raises(ValueError, match="an input of this command"):
        ResultFolder(tmp_path, ["a.csv"], "first", True, [tmp_path / "a.csv"])
    with pytest.raises(ValueError, match="is not a folder"):
        ResultFolder(tmp_path / "a.csv" / "below", [], "first", True)


def test_a_failed_write_leaves_the_earlier_result(tmp_path, monkeypatch):
    folder = ResultFolder(tmp_path, ["a.csv"], "run", True)
    folder.write({"a.csv": b"old"}, {})

    def fail(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        folder.write({"a.csv": b"new"}, {})
    assert (tmp_path / "a.csv").read_bytes() == b"old"
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "result.json"]
