"""Labels that the user brings mean what they were saved to mean, or the cause is named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpucvi.io.encoding import encode_csv
from gpucvi.io.formats import read_table
from gpucvi.io.labels import UNLABELLED, read_labelings
from gpucvi.io.table import Table

RANDOM = np.random.default_rng(0)
GROUPS, SHUFFLED = np.arange(60) % 3, RANDOM.permutation(60)
NAMES = np.array([f"-cell{row}" for row in range(60)])
DATA = pd.DataFrame({"x": RANDOM.normal(size=60), "cell": NAMES, "rank": SHUFFLED + 1})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(labels, data=DATA, file="labels.csv"):
    """Return the labels of a file, given as its text, beside data that is saved as CSV."""
    if labels is not None:
        Path(file).write_text(labels, "utf-8")
    data.to_csv("data.csv", index=data.index.tolist() != list(range(len(data))))
    found = read_labelings(read_table(Path("data.csv")), [file], "--labels")
    return {name: labels.tolist() for name, labels in found.arrays.items()}


@pytest.mark.parametrize(
    "text",
    [
        "a\nb\na\n-1\n",
        "kind\na\nb\na\n-1\n",
        "7\n3\n7.0\n-1\n",
        "7\n3\n07\n\N{MINUS SIGN}1\n",
        "7.000e+00\n3.000e+00\n7.000e+00\n-1.000e+00\n",
        "1.1\n1.10\n1.1\n-1.0\n",
        "n;k\np;1,0\nq;2,0\nr;1,0\ns;-1,0\n",
        "kind\nStage 1\nStage 2\nStage 1\n-1\nStage 1\nStage 2\nStage 1\n-1\n",
        ",k\n0,a b\n1,c\n2,a b\n3,-1\n",
        ",k\n0,7\n1,3\n0,7\n1,-1\n",
        '"x"\n"1" 7\n"2" 3\n"3" 7\n"4" -1\n',
        "k,batch,\n7,first,\n3,first,\n7,first,\n-1,first,\n",
    ],
)
def test_spellings_of_the_same_labels(text):
    expected = [0, 1, 0, -1] * (2 if "Stage" in text else 1)
    assert list(read(text, DATA[["x"]][: len(expected)]).values()) == [expected]


def test_among_words_na_is_a_gap_and_none_a_class():
    assert read("k\nT\nNA\nNone\nT\n", DATA[:4]) == {"k": [0, UNLABELLED, 1, 0]}


@pytest.mark.parametrize("header", ["", "0,1,2\n"])
def test_the_number_of_rows_settles_a_header_in_doubt(header):
    found = read(header + "0,1,2\n0,0,2\n1,1,0\n1,1,0\n", DATA[:4])
    assert list(found.values()) == [[0, 0, 1, 1], [0, 1, 0, 0], [0, 0, 1, 1]]


def test_an_archive_of_vectors_is_a_table_of_labels():
    np.savez("runs.npz", three=GROUPS, two=GROUPS // 2)
    assert read(None, file="runs.npz") == {"three": [*GROUPS], "two": [*GROUPS // 2]}


def test_measurements_are_left_out_of_a_file_and_pointed_out_in_a_column():
    ratio, dose = np.arange(60) % 40 / 7, GROUPS / 2
    pd.DataFrame({"ratio": ratio, "dose": dose}).to_csv("labels.csv", index=False)
    table = Table("t", {"ratio": ratio, "dose": dose})
    found = read_labelings(table, ["ratio,dose,labels.csv"], "--labels")
    assert list(found.arrays) == ["ratio", "dose", "labels.csv"]
    assert table.notes == [
        "Column 'ratio' serves as labels, but looks like a measurement.",
        "labels.csv: Left out column 'ratio' (measurement).",
    ]


def test_a_word_among_numbers_is_pointed_out():
    Path("labels.csv").write_text("k\n0\n1\nnoise\n2\n")
    table = Table("t", {"x": np.arange(4.0)})
    read_labelings(table, ["labels.csv"], "--labels")
    assert "Column 'k' has 'noise' among numbers" in table.notes[0]


def labelled(**columns):
    return pd.DataFrame({**columns, "cluster": GROUPS})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (labelled(cell=NAMES[::-1]), "line 2, column 'cell' holds '-cell59' where column 'cell'"),
        (labelled(Barcode=NAMES[::-1]), "column 'Barcode' holds '-cell59' where column 'cell'"),
        (labelled(Cell=np.char.add(NAMES, "b")), "column 'Cell' holds '-cell0b'"),
        (labelled(x=DATA.x.to_numpy()[::-1]), "line 2, column 'x' holds"),
        (labelled(row=np.arange(60)).assign(noise=0).iloc[SHUFFLED], "Sort them by 'row'"),
        (labelled().iloc[SHUFFLED].reset_index(), "Sort them by 'index'"),
        (labelled()[1:], "59 rows of labels, but data.csv has 60"),
        (labelled(other=GROUPS).T, "Transpose it"),
    ],
)
def test_labels_that_do_not_line_up_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        read(labels.to_csv(index=False))


OWN = {"row": range(60), "cluster": GROUPS, "noise": 0 * GROUPS, "cell": NAMES}
DAYS = pd.date_range("2024-01-01", periods=60, freq="h")


@pytest.mark.parametrize(
    ("labels", "data"),
    [
        (labelled().to_csv(), DATA.set_axis(range(0, 120, 2))),  # a filtered frame's index
        (labelled().set_axis(range(1, 61)).to_csv(), DATA),  # as R counts; a rank has those values
        (labelled(cell=NAMES).set_axis(SHUFFLED).to_csv(), DATA),
        (labelled(place=SHUFFLED).to_csv(index=False), DATA),
        (labelled(x=DATA.x.round(5)).to_csv(index=False), DATA),
        (labelled(id=[f"{n:04}" for n in SHUFFLED]).to_csv(index=False), DATA.assign(id=SHUFFLED)),
        (labelled(at=DAYS.strftime("%Y-%m-%dT%H:%M")).to_csv(index=False), DATA.assign(at=DAYS)),
        (
            labelled(cell=np.char.add(NAMES, "u\u0308")).to_csv(index=False),
            DATA.assign(cell=np.char.add(NAMES, "\xfc")),
        ),
        (encode_csv(OWN).decode(), DATA.assign(row=SHUFFLED)),
    ],
    ids=range(9),
)
def test_labels_that_line_up_are_taken(labels, data):
    assert read(labels, data) == {"cluster": [*GROUPS]}


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Oslo"])
@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
def test_times_line_up_however_their_files_spell_them(file, zone):
    times = pd.date_range("2020", periods=60, freq="h", tz=zone).as_unit("ns")
    data = DATA[["x"]].assign(when=times)
    (data.to_csv if file == "data.csv" else data.to_parquet)(file, index=False)
    table, labels = read_table(Path(file)), data[["when"]].assign(group=GROUPS)
    labels.to_csv("labels.csv", index=False)
    found = read_labelings(table, ["labels.csv"], "--labels")
    assert found.arrays["group"].tolist() == GROUPS.tolist()
    labels.iloc[SHUFFLED].to_csv("labels.csv", index=False)
    with pytest.raises(ValueError, match="same order"):
        read_labelings(table, ["labels.csv"], "--labels")
