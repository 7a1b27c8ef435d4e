"""A text table, however it was saved, gives the clean file's numbers or names the cause."""

import gzip

import numpy as np
import pytest

from gpucvi.io.formats import read_table
from tests.io.support import prepare

VALUES = [[0.5, -12.25], [1500.75, 3.0], [2.0, 4.5], [-7.125, 0.001]]
ROWS = "0.5,-12.25\n1500.75,3\n2,4.5\n-7.125,1e-3\n"
CLEAN = "width,humid\n" + ROWS


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        table = read_table(tmp_path / name, **options)
        return table, prepare(table)

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": "  " + CLEAN.replace(",", " \t ").replace("\n", "\n   "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "space after comma": CLEAN.replace(",", ", "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "thousands": CLEAN.replace("1500.75", '"1,500.75"'),
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title": "Survey,\n,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by hand\n# 4 2\n" + CLEAN.replace(",", " "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "blank lines": CLEAN.replace("\n2,", "\n\n  \n2,") + "\n\n,\n,\n",
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends each row": "width,humid\n" + ROWS.replace("\n", ",\n"),
    "row names of R": "width,humid\n"
    + "".join(f"r{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "lists in a cell": "width,humid,tags\n" + ROWS.replace("\n", ",1;200;3000;40000;500000\n"),
    "text over two lines": "width,humid,note\n" + ROWS.replace("\n", ',"a, b\nc; d"\n'),
}


@pytest.mark.parametrize("variant", SAME)
def test_variants_give_the_clean_result(read, variant):
    table, features = read(SAME[variant])
    assert features.X.tolist() == VALUES
    assert features.names == ["width", "humid"]
    assert table.n_rows == 4


@pytest.mark.parametrize("text", [ROWS, "\ufeff" + ROWS, "Survey,\n,\n" + ROWS, "# note\n" + ROWS])
def test_without_a_header_the_first_row_is_kept(read, text):
    table, features = read(text)
    assert features.X.tolist() == VALUES
    assert features.names == ["1", "2"]
    assert "No header" in table.notes[-1]


def test_a_heading_may_start_with_a_number_sign(read):
    assert read("# of visits,age\n" + ROWS)[1].names == ["# of visits", "age"]


def test_gzip_and_the_header_that_pandas_gives_an_array(read):
    _, features = read(gzip.compress(b"0,1\n" + ROWS.encode()), "DATA.CSV.GZ")
    assert features.X.tolist() == VALUES


REFUSED = {
    "": "is empty",
    "a,b\n": "no rows of data",
    CLEAN + "\n5,6,7\n": "Line 7 of data.csv has 3 cells, but the table has 2",
    CLEAN + "5\n": "Line 6 of data.csv has 1 cell,",
    "a,b,c,d\n" + ROWS: "Line 1 of data.csv has 4 cells, but the rows have 2",
    "9\n" + ROWS: "Line 1 of data.csv has 1 cell",
    "x\n1,5\n2,25\n3,75\n": "if commas are decimal marks",
    "Title\n\n" + CLEAN.replace("\n2,", "\n\noops,"): "line 7, column 'width' holds 'oops'",
    "a,b\ncm,kg\n" + ROWS: "line 2, column 'a' holds 'cm'.*units",
    "a,b\n1,2 kg\n3,4 kg\n7,5 kg\n": "line 2, column 'b' holds '2 kg'",
    "a,b\n1,(2.5)\n3,(4)\n7,5\n": r"holds '\(2.5\)'",
    CLEAN + "inf,1\n": "line 6, column 'width' holds infinity",
    "a;b\n1,234;7\n5,678;3\n": "'1,234' could separate decimals or thousands",
    'a,b\n"1,234",7\n5,3\n': "holds '1,234'.*--decimal",
    "oops,1\n" + ROWS: "Line 1 .* --header or --no-header",
    "land,2019,2020\nA,5,1\nB,7,3\n": "Line 1 .* --header or --no-header",
    "0\n1.5\n2.25\n7.5\n": r"Line 1 of data.csv \(0\) .* --header or --no-header",
    "1,2\n" + ROWS: r"Line 1 of data.csv \(1, 2\) .* --header or --no-header",
    "0,1,2\n1,2,3\n5,5,1\n": r"Line 1 of data.csv \(0, 1, 2\) .* --header or --no-header",
    'a,b,c\n1,2,"open\n3,4,x\n5,7,y\n': "line 2, column 'c' opens a quote",
    "n,a\np,1\nq,5\nTotal,6\n": r"last row of data.csv \(line 4\) is labelled 'Total'",
    "a,b\n" + "1,5\n3,2\n" * 5 + "20,35\n": "is the sum of the rows above",
    "id,class\nx,1\ny,1\nz,2\n": r"no column to cluster \(id: identifier, class: class column",
    "µm,b\n1,2\n".encode("cp1252"): "not UTF-8",
    CLEAN.encode("utf-16"): "not UTF-8",
    b"a,b\n" + b"1,x\n2,y\n" * 9000 + b"3,\xb5\n": "not UTF-8",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_ambiguous_or_broken_files_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8", "utf-8-sig"])
def test_an_encoding_is_used_when_it_is_named(read, encoding):
    _, features = read(CLEAN.replace("width", "µm").encode(encoding), encoding=encoding)
    assert (features.names, features.X.tolist()) == (["µm", "humid"], VALUES)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [(None, "not UTF-8.*--encoding"), ("ascii", "not ascii"), ("zip", "not a text encoding")],
)
def test_a_wrong_encoding_names_the_option(read, encoding, message):
    with pytest.raises(ValueError, match=message):
        read("µm,b\n1,2\n".encode("cp1252"), encoding=encoding)


def test_options_settle_what_is_ambiguous(read):
    text = "a;b\n1,234;7\n5,678;3\n"
    assert read(text, decimal=",")[1].X[:, 0].tolist() == [1.234, 5.678]
    assert read(text, decimal=".")[1].X[:, 0].tolist() == [1234, 5678]
    text = "land,2019,2020\nA,5,1\nB,7,3\n"
    assert read(text, header=True)[1].names[-2:] == ["2019", "2020"]
    assert read(text, header=False)[1].X[:, -2:].tolist() == [[2019, 2020], [5, 1], [7, 3]]


@pytest.mark.parametrize("gap", [",1", "NA,1", "NaN,1", " n/a ,1", "?,1", ",", "NA,NA"])
def test_rows_with_gaps_keep_their_place(read, gap):
    _, features = read(CLEAN.replace("\n2,", f"\n{gap}\n2,") + "NA,NA\n")
    assert features.X[features.complete].tolist() == VALUES
    assert features.complete.tolist() == [True, True, False, True, True, False]


def test_a_blank_line_in_one_column_is_a_gap(read):
    _, features = read("Title\n\nx\n1.5\n\n2.5\n7\n\n")
    assert features.complete.tolist() == [True, False, True, True]


def test_faults_far_past_the_first_lines_are_found(read):
    rows = "1,2\n3,5\n" * 400_000  # several of Arrow's blocks
    assert read(f"a,b\n{rows}0.5,7\n")[1].X[-1].tolist() == [0.5, 7]
    with pytest.raises(ValueError, match="line 40002, column 'b' holds 'x'"):
        read(f"a,b\n{rows[:160_000]}1,x\n")


@pytest.mark.parametrize(
    ("last", "cells"),
    [
        ('x,"8"\n', ["x", 8]),
        ('"x",8\n', ["x", 8]),
        ('"x, y",8\n', ["x, y", 8]),
        ('"x\ny",8\n', ["x\ny", 8]),
        ('5" nail,8\n', ['5" nail', 8]),
    ],
)
def test_a_first_quote_far_past_the_first_lines_is_honoured(read, last, cells):
    table, _ = read("a,b\n" + "u,2\nv,5\n" * 400_000 + last)
    assert table.n_rows == 800_001
    assert [column[-1].as_py() for column in table.columns.values()] == cells


def test_a_quote_left_open_far_past_the_first_lines_is_refused(read):
    rows = "1,2\n3,5\n" * 1000
    with pytest.raises(ValueError, match="line 2002, column 'b' opens a quote"):
        read(f'a,b\n{rows}1,"2\n{rows}')


@pytest.mark.parametrize("whole", [False, True])
def test_fractions_in_several_blocks_keep_their_rows_and_gaps(read, whole):
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    X[:, 2] = (9 * X[:, 2]).round() if whole else X[:, 2]
    X[[100, 30_001, 59_998], [0, 1, 0]] = np.nan
    rows = "\n".join(",".join(map(repr, row)) for row in X.tolist()).replace("nan", "")
    found = read(f"a,b,c\n{rows}\n")[1]
    np.testing.assert_array_equal(found.X, X)


@pytest.mark.parametrize(
    ("early", "late"),
    [("1", "2.5"), ("", "2.5"), ("2.5", "NA"), ("NA", "2.5"), ("1", "true"), ("2024-01-31", "7")],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
def test_pieces_give_the_columns_of_the_whole_file(tmp_path, monkeypatch, early, late, end):
    rows = [f"{row}.5,{early if row < 500 else late}" for row in range(1000)]
    (tmp_path / "data.csv").write_bytes(end.join(["Title", "a,b", *rows]).encode())
    whole = read_table(tmp_path / "data.csv").columns
    monkeypatch.setattr("gpucvi.io.parsing._PIECE_BYTES", 1)
    monkeypatch.setattr("gpucvi.io.parsing._PIECE_LINES", 10)
    assert read_table(tmp_path / "data.csv").columns == whole
    assert len(whole["a"]) == 1000


def test_many_padded_titles_above_a_wide_table(read):
    X = np.random.default_rng(0).normal(size=(50, 400))
    rows = [f"Title {n}" + "," * 399 for n in range(60)] + [",".join(f"c{j}" for j in range(400))]
    rows += [",".join(map(repr, row)) for row in X.tolist()]
    np.testing.assert_array_equal(read("\n".join(rows))[1].X, X)


def test_lines_longer_than_the_csv_module_allows_a_cell(read):
    X = np.random.default_rng(0).normal(size=(3, 7000))
    text = "\n".join(",".join(map(repr, row)) for row in X.tolist())
    np.testing.assert_array_equal(read(text)[1].X, X)


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_are_read_exactly(read, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(5, 300), random.integers(2, 7)
    X = random.normal(size=shape) * 10.0 ** random.integers(-6, 9)
    separator, mark = [",.", ";,", ";.", "\t.", "\t,", " ."][seed % 6]
    lines = [separator.join(repr(x).replace(".", mark) for x in row) for row in X.tolist()]
    if random.random() < 0.5:
        lines.insert(0, separator.join("abcdef"[: shape[1]]))
    np.testing.assert_array_equal(read("\n".join(lines))[1].X, X)


def test_a_late_quote_that_never_closes_is_located(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("a,b,c\n" + "1,2,x\n" * 1000 + '1,2,"x\n' + "1,2,x\n" * 30_000)
    with pytest.raises(ValueError, match=r"after line 1001 .* open quote"):
        read_table(path)
