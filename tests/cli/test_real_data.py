"""A file gets the labels of the data that was saved in it, and `predict` labels new rows."""

import gzip
import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io, sparse
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

import gpucvi
from tests.cli.support import GROUPS, X

FIXTURES = Path(__file__).parents[1] / "fixtures"
RANDOM = np.random.default_rng(0)
VECTORS = (20 * RANDOM.normal(size=(3, 24))[GROUPS] + 3 * RANDOM.normal(size=(120, 24))).round()
MIXED = pd.DataFrame(
    {
        "customer id": [f"c{row}" for row in range(120)],
        "spend": np.where(np.arange(120) % 17 == 5, np.nan, X[:, 0].round(3)),
        "age": X[:, 1].round(3),
        "plan": np.where(
            np.arange(120) % 19 == 7, None, np.array(["007", "1.10", "basic"])[GROUPS]
        ),
        "member": GROUPS == 1,
        "class": GROUPS,
    }
)


def labels(folder):
    return pd.read_csv(f"{folder}/labels.csv").cluster.fillna(-1).astype(int).tolist()


def select(run, file, *options):
    """Select, and check that the page's code and `predict` give the same labels."""
    status, out, err = run(f"select {file} --out out --json", *options)
    assert status == 0, err
    page, known = Path("out/report.html").read_text("utf-8"), {}
    exec(html.unescape(re.search("<pre><code>(.*)</code></pre>", page, re.S)[1]), known)
    assert known["labels"].tolist() == labels("out")
    status, _, err = run(f"predict out {file} --out new")
    assert status == 0, err
    assert labels("new") == labels("out")
    return json.loads(out)


@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_a_mixed_table_gets_the_labels_of_its_dataframe(run, file):
    (MIXED.to_csv if file == "a.csv" else MIXED.to_parquet)(file, index=False)
    select(run, file)
    assert labels("out") == gpucvi.select(MIXED).labels.tolist()
    assert min(labels("out")) == 0
    shutil.rmtree("new")
    result = select(run, file, "--scale=standard", "--force")  # which leaves no category out
    assert result["column_uses"] == {
        "customer id": "left out: identifier",
        **dict.fromkeys(["spend", "age"], "number"),
        **dict.fromkeys(["plan", "member"], "category"),
        "class": "left out: class column",
    }
    assert result["missing"] == {"spend": 7, "plan": 6}
    page = html.unescape(re.sub("<[^>]*>", "", Path("out/report.html").read_text("utf-8")))
    for text in run(f"select {file} --scale standard")[1], page:
        assert "category: 'plan', 'member'" in text
    assert "plan is 1.10" in page


@pytest.mark.parametrize("command", ["score --labels class", "ensemble", "ensemble --method eac"])
def test_the_other_commands_use_the_same_columns(run, command):
    MIXED.to_csv("a.csv", index=False)
    result = json.loads(run(f"{command} a.csv --json --out out")[1])
    assert (result["columns"], result["n_missing"]) == (["spend", "age", "plan", "member"], 0)
    assert result["columns"] == gpucvi.read_features("a.csv").columns.tolist()


def _with_gap(cells, gap):
    return [gap if row == 4 else cell for row, cell in enumerate(cells)]


COLUMNS = {
    "list with an empty one": lambda: pa.array(_with_gap(VECTORS.tolist(), [])),
    "int8": lambda: pa.array(_with_gap(VECTORS.astype(np.int8), None), pa.list_(pa.int8())),
    "float16": lambda: pa.FixedSizeListArray.from_arrays(VECTORS.astype(np.float16).ravel(), 24),
    "bool": lambda: pa.array((VECTORS > 0).tolist()),
    "tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS.reshape(120, 4, 6)),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_vectors_of_parquet_are_what_is_clustered(run, kind):
    parquet.write_table(pa.table({"other": RANDOM.random(120), "e": COLUMNS[kind]()}), "a.parquet")
    result = select(run, "a.parquet", "--n-clusters=3")
    has_gap = kind in ("list with an empty one", "int8")
    assert (result["column_uses"]["e"], result["columns"]) == ("vector", ["e"])
    assert labels("out") == (_with_gap(GROUPS, -1) if has_gap else GROUPS.tolist())


@pytest.mark.parametrize("write", [lambda v: str(v.tolist()), str], ids=["list", "numpy"])
@pytest.mark.parametrize("width", [3, 24])
@pytest.mark.parametrize("beside", [{}, {"text": "a few words", "price": "$5"}])
def test_vectors_written_in_cells(run, write, width, beside):
    vectors = VECTORS[:, :width] / 8
    pd.DataFrame({"e": list(map(write, vectors)), **beside}).to_csv("a.csv", index=False)
    assert select(run, "a.csv")["columns"] == ["e"]
    assert labels("out") == gpucvi.select(vectors).labels.tolist()


def test_a_partitioned_folder(run):
    frame = pd.DataFrame({"e": list(VECTORS), "day": np.arange(120) // 60, "x": X[:, 0]})
    frame.to_parquet("folder", partition_cols=["day"])
    assert select(run, "folder", "--columns=e")["n_rows"] == 120
    assert labels("out") == GROUPS.tolist()


def _counts(width):
    rates = 0.02 + 2 * (np.arange(width) % 20 == GROUPS[:, None])
    return sparse.csr_matrix(np.random.default_rng(0).poisson(rates).astype(np.float32))


@pytest.mark.parametrize("file", ["a.npz", "a.mtx", "a.mtx.gz"])
def test_sparse_files_stay_sparse(run, monkeypatch, file):
    rows = _counts(3000)
    sparse.save_npz("a.npz", rows)
    io.mmwrite("a.mtx", rows)
    Path("a.mtx.gz").write_bytes(gzip.compress(Path("a.mtx").read_bytes()))
    assert sparse.issparse(gpucvi.read_features(file))
    monkeypatch.setattr(sparse.csr_matrix, "toarray", None)
    assert select(run, file)["n_columns"] == 3000
    assert labels("out") == GROUPS.tolist()


@pytest.mark.parametrize("obsm", [{}, {"X_pca": VECTORS}], ids=["counts", "components"])
def test_cells_keep_their_barcodes(run, obsm):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame(index=[f"AAC-{row}" for row in range(120)])
    cells = anndata.AnnData(_counts(300), obs, obsm=obsm)
    cells.write_h5ad("a.h5ad")
    result = select(run, "a.h5ad")
    assert labels("out") == gpucvi.select(cells).labels.tolist()
    assert any("raw counts" in note for note in result["notes"]) == (not obsm)
    for folder in "out", "new":
        assert pd.read_csv(f"{folder}/labels.csv").barcode.tolist() == obs.index.tolist()


@pytest.mark.parametrize("options", [[], ["--metric=haversine"], ["--metric=euclidean"]])
def test_a_town_on_the_date_line(run, options):
    degrees = np.array([[-17, 180], [10, 20], [50, -70]])[GROUPS] + RANDOM.normal(size=(120, 2))
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    pd.DataFrame(degrees, columns=["lat", "lon"]).assign(label=GROUPS).to_csv("a.csv", index=False)
    select(run, "a.csv", *options)
    assert (labels("out") == GROUPS.tolist()) == (options != ["--metric=euclidean"])
    out = run("score a.csv --labels label --indices silhouette --metric haversine --json")[1]
    expected = silhouette_score(np.radians(degrees), GROUPS, metric="haversine")
    assert json.loads(out)["candidates"][0]["silhouette"] == pytest.approx(expected)


def test_correlation_ignores_each_rows_level(run):
    rows = VECTORS + 500 * RANDOM.random((120, 1))
    np.save("a.npy", rows)
    assert select(run, "a.npy", "--metric=correlation")["metric"] == "correlation"
    assert labels("out") == GROUPS.tolist()
    np.save("labels.npy", GROUPS)
    out = run("score a.npy --labels labels.npy --metric correlation --json")[1]
    expected = silhouette_score(rows, GROUPS, metric="correlation")
    assert json.loads(out)["candidates"][0]["silhouette"] == pytest.approx(expected)


def test_a_table_without_a_header(run):
    MIXED[["spend", "plan", "age"]].to_csv("a.csv", index=False, header=False)
    assert select(run, "a.csv")["columns"] == ["1", "2", "3"]


def test_new_rows_with_gaps_new_categories_and_other_columns(run):
    MIXED.to_csv("a.csv", index=False)
    assert run("select a.csv --n-clusters 3 --out out")[0] == 0
    rows = (
        "member,plan,age,spend,who",
        "TRUE,1.10,20,,é",
        "false,99,0,20,b",
        ",,,,c",
        ",007,9e3,0,d",
    )
    Path("b.csv").write_text("\n".join(rows), "cp1252")
    assert run("predict out b.csv --id who --encoding cp1252 --out new")[0] == 0
    found = pd.read_csv("new/labels.csv")
    assert list(found) == ["row", "cluster", "certainty", "far", "who"]
    assert (labels("new")[:3], found.who.tolist()) == ([1, 0, -1], [*"ébcd"])
    assert (found.far[0], found.far[3], found.certainty[3]) == (0, 1, 0)

    Path("c.csv").write_text("plan\n1.10\n007\n")  # which look like numbers
    assert "lacks 'spend', 'age', 'member'" in run("predict out c.csv")[2][-1]
    assert run("select a.csv --columns plan --n-clusters 3 --out plans")[0] == 0
    assert run("predict plans c.csv --out new --force")[0] == 0
    assert labels("new") == [1, 0]


def test_predict_never_replaces_the_result_that_it_reads(run):
    MIXED.to_csv("a.csv", index=False)
    assert run("select a.csv --out out")[0] == 0
    assert "an input of this command" in run("predict out a.csv --out out --force")[2][-1]
    MIXED.assign(age=["old", *X[1:, 1]]).to_csv("b.csv", index=False)
    assert "line 2, column 'age' holds 'old'" in run("predict out b.csv")[2][-1]


def test_a_result_in_format_1_predicts_the_rows_without_gaps(run):
    best = gpucvi.load(FIXTURES / "selection_format_1")
    rows = pd.DataFrame(X, columns=best.columns)
    expected = _with_gap(best.predict(rows).tolist(), -1)
    rows = rows.copy()  # X is shared with other tests
    rows.loc[rows.index[4], best.columns[0]] = np.nan
    rows.iloc[:, ::-1].to_csv("a.csv", index=False)
    status, _, err = run("predict", str(FIXTURES / "selection_format_1"), "a.csv", "--out=new")
    assert status == 0, err
    assert labels("new") == expected


@pytest.mark.parametrize("has_own_components", [False, True])
def test_new_cells_are_placed_by_the_loadings_of_x_pca(run, has_own_components):
    pytest.importorskip("anndata")

    def reduce(cells):
        pca = PCA(10, random_state=0)
        cells.obsm["X_pca"] = pca.fit_transform(cells.X.toarray())
        cells.varm["PCs"] = pca.components_.T

    cells = gpucvi.load_example("cells")[:300].copy()
    cells.X = cells.X.log1p()
    new = cells[::-4].copy()
    for each in [cells, new][: 1 + has_own_components]:
        reduce(each)
    cells.write_h5ad("a.h5ad")
    new.write_h5ad("b.h5ad")
    assert run("select a.h5ad --n-clusters 5 --out out")[0] == 0
    assert run("predict out b.h5ad --out new")[0] == 0
    assert labels("new") == labels("out")[::-4]


def test_a_category_that_the_view_ignores_is_listed_as_left_out(run, monkeypatch):
    choose = gpucvi.select

    def without_the_category(*args, **options):
        best = choose(*args, **options)
        return replace(best, view=best.view.without(best.encoder.weighted))

    monkeypatch.setattr(gpucvi, "select", without_the_category)
    MIXED[["spend", "plan", "age"]].to_csv("a.csv", index=False)
    status, out, _ = run("select a.csv --scale standard")
    assert status == 0
    assert "'plan' (the clusters are clearer without)" in out
    assert "category: 'plan'" not in out
