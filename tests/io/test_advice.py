"""Files as R, pandas and spreadsheets write them are read rightly, or once the advice is taken."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpucvi.cli import main
from gpucvi.io.formats import read_table
from gpucvi.io.labels import read_labelings
from tests.io.support import prepare

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3)).round(4)
GROUPS = np.arange(40) % 3
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
ROW_NAMES = {
    "counted": [str(row + 1) for row in range(40)],
    "filtered": [str(3 * row + 2) for row in range(40)],
    "resampled": [f"{row // 2 + 1}{'.1' * (row % 2)}" for row in range(40)],
    "words": [f"Mazda RX{row}" for row in range(40)],
    "mixed": [*map(str, range(100, 139)), "extra"],
}
R_WRITERS = {  # the separator, the decimal mark, and whether the row names have a heading
    "write.csv": (",", ".", True),
    "write.csv2": (";", ",", True),
    "write.table": (" ", ".", False),
    "write.table with tabs": ("\t", ".", False),
    "write.table with commas": (",", ".", False),
    "write.table with decimal commas": (" ", ",", False),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_r_writes(frame, names, writer):
    separator, mark, headed = R_WRITERS[writer]
    lines = [[f'"{name}"' for name in [""] * headed + list(frame.columns)]]
    for name, row in zip(names, frame.itertuples(index=False), strict=True):
        lines.append([f'"{name}"', *(str(cell).replace(".", mark) for cell in row)])
    return "".join(separator.join(line) + "\n" for line in lines)


def read(text=None, file="data.csv", columns=(), ignore=(), **options):
    if text is not None:
        Path(file).write_text(text)
    return prepare(read_table(Path(file), **options), columns=columns, ignore=ignore)


@pytest.mark.parametrize("writer", R_WRITERS)
@pytest.mark.parametrize("names", ROW_NAMES)
@pytest.mark.parametrize("values", [X, (30 * X).astype(int)], ids=["fractions", "integers"])
def test_row_names_of_r_and_a_class_are_left_out(writer, names, values):
    frame = pd.DataFrame(values, columns=FRAME.columns).assign(**{"class": GROUPS})
    features = read(as_r_writes(frame, ROW_NAMES[names], writer))
    np.testing.assert_array_equal(features.X, values)
    assert list(features.left_out) == ["unnamed 1", "class"]
    text = as_r_writes(frame.drop(columns="class"), ROW_NAMES[names], writer)
    np.testing.assert_array_equal(read(text).X, values)


@pytest.mark.parametrize("writer", R_WRITERS)
@pytest.mark.parametrize("names", ROW_NAMES)
def test_labels_from_r_beside_data_from_r(writer, names):
    names = ROW_NAMES[names]
    Path("data.csv").write_text(as_r_writes(FRAME, names, writer))
    table, labels = read_table(Path("data.csv")), pd.DataFrame({"x": GROUPS})
    Path("labels.csv").write_text(as_r_writes(labels, names, writer))
    assert read_labelings(table, ["labels.csv"], "--labels").arrays["x"].tolist() == [*GROUPS]
    Path("labels.csv").write_text(as_r_writes(labels[::-1], names[::-1], writer))
    with pytest.raises(ValueError, match="same order"):
        read_labelings(table, ["labels.csv"], "--labels")


SPARSE_INDEX = FRAME.set_axis(range(5, 125, 3))
YEARS = FRAME.set_axis([2019, 2020, 2021], axis=1)
THREE_PLACES = 1.001 + RANDOM.integers(800, size=(40, 3)) / 100


@pytest.mark.parametrize(
    ("text", "advice", "options", "expected"),
    [
        (SPARSE_INDEX.to_csv(index_label=False), "add --header", {"header": True}, X),
        (SPARSE_INDEX.to_csv(sep=" "), "add --header", {"header": True}, X),
        (as_r_writes(YEARS, ROW_NAMES["words"], "write.table"), "--header", {"header": True}, X),
        (as_r_writes(YEARS, ROW_NAMES["filtered"], "write.csv2"), "--header", {"header": True}, X),
        (
            "Survey\n" + YEARS[[2019, 2020]].to_csv(index=False),
            "--header",
            {"header": True},
            X[:, :2],
        ),
        (
            FRAME.a.to_csv(index=False, sep=";", decimal=","),
            "--decimal ','",
            {"decimal": ","},
            X[:, :1],
        ),
        (
            pd.DataFrame(THREE_PLACES)
            .add_prefix("c")
            .to_csv(sep=";", decimal=",", float_format="%.3f"),
            "--decimal ','",
            {"decimal": ","},
            THREE_PLACES,
        ),
        (FRAME.assign(w=[f"{n} kg" for n in range(40)]).to_csv(), "--ignore", {"ignore": ["w"]}, X),
        (FRAME.assign(w=[np.inf, *X[1:, 0]]).to_csv(), "--ignore", {"ignore": ["w"]}, X),
    ],
    ids=range(9),
)
def test_the_option_that_an_error_names_gives_the_right_table(text, advice, options, expected):
    with pytest.raises(ValueError, match=advice):
        read(text)
    np.testing.assert_allclose(read(**options).X, expected, rtol=1e-14)


@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize("cell", ["#DIV/0!", "inf"])
def test_writing_na_in_a_cell_keeps_its_row(separator, cell):
    text = FRAME.to_csv(sep=separator, index=False)
    with pytest.raises(ValueError, match=r"line 7, column 'b' .* write NA"):
        read(text.replace(str(X[5, 1]), cell))
    assert np.flatnonzero(~read(text.replace(str(X[5, 1]), "NA")).complete).tolist() == [5]


def test_a_gap_between_spaces_is_to_be_written_as_na():
    frame = FRAME.mask(np.equal(X, X[5, 1]))
    with pytest.raises(ValueError, match=r"Line 7 .* missing value as NA"):
        read(frame.to_csv(sep=" ", index=False))
    features = read(frame.to_csv(sep=" ", index=False, na_rep="NA"))
    np.testing.assert_array_equal(features.X, frame)


def test_a_last_row_that_only_looks_like_totals_can_be_moved():
    frame = FRAME.assign(name=[*ROW_NAMES["words"][:-1], "Mean"])
    with pytest.raises(ValueError, match="move it above another row"):
        read(frame.to_csv(index=False))
    np.testing.assert_array_equal(read(frame[::-1].to_csv(index=False)).X, X[::-1])


def test_the_decimal_mark_reaches_text_in_parquet():
    FRAME.map(lambda value: str(value).replace(".", ",")).to_parquet("data.parquet")
    with pytest.raises(ValueError, match="--decimal"):
        read(file="data.parquet")
    np.testing.assert_array_equal(read(file="data.parquet", decimal=",").X, X)


def test_a_file_of_labels_is_not_sent_to_the_options_of_the_data():
    FRAME.to_csv("data.csv")
    table = read_table(Path("data.csv"))
    np.savez("labels.npz", centres=X[:3], rows=X, labels=GROUPS)
    with pytest.raises(ValueError, match=r"several arrays\. Save the labels alone"):
        read_labelings(table, ["labels.npz"], "--labels")
    pd.Series(GROUPS, name="k").to_csv("labels.csv", index=False)
    assert read_labelings(table, ["labels.csv"], "--labels").arrays["k"].tolist() == [*GROUPS]


def test_quoted_row_names_without_a_header_are_left_out():
    text = as_r_writes(FRAME, ROW_NAMES["filtered"], "write.table").partition("\n")[2]
    np.testing.assert_array_equal(read(text).X, X)


def test_a_second_line_of_headings_is_to_be_deleted():
    headings = pd.MultiIndex.from_tuples([("x", "mean"), ("x", "max"), ("y", "mean")])
    lines = FRAME.set_axis(headings, axis=1).to_csv().splitlines(keepends=True)
    with pytest.raises(ValueError, match=r"line 2.*Delete any row that holds .* more headings"):
        read("".join(lines))
    np.testing.assert_array_equal(read("".join(lines[:1] + lines[2:])).X, X)


def test_labels_from_pandas_after_the_advice():
    def read_labels(text):
        Path("labels.csv").write_text(text)
        found = read_labelings(read_table(Path("data.csv")), ["labels.csv"], "--labels")
        return [labels.tolist() for labels in found.arrays.values()]

    FRAME.to_csv("data.csv")
    labels = pd.DataFrame(GROUPS)
    with pytest.raises(ValueError, match="such as the 0 of pandas, delete it"):
        read_labels(labels.to_csv(index=False))
    assert read_labels(labels.to_csv(index=False, header=False)) == [[*GROUPS]]
    with pytest.raises(ValueError, match="Transpose it"):
        read_labels(labels.add_prefix("k").T.to_csv(header=False))
    assert read_labels(labels.add_prefix("k").to_csv(index=False)) == [[*GROUPS]]


def test_select_runs_on_integers_with_row_names_and_a_class_without_any_extra(monkeypatch):
    for module in "anndata", "h5py", "python_calamine", "faiss", "distributed":
        monkeypatch.setitem(sys.modules, module, None)
    groups = np.arange(120) % 3
    values = (40 * groups[:, None] + np.random.default_rng(0).integers(10, size=(120, 4))).clip(3)
    frame = pd.DataFrame(values).add_prefix("c").assign(**{"class": groups})
    Path("data.csv").write_text(as_r_writes(frame, map(str, range(1, 121)), "write.csv"))
    assert main(["select", "data.csv", "--out", "result", "--backend", "cpu"]) == 0
    assert pd.read_csv("result/labels.csv").cluster.tolist() == groups.tolist()
    record = json.loads(Path("result/result.json").read_text())
    assert record["left_out"] == {"unnamed 1": "row numbers", "class": "class column"}
