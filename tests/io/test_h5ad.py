"""An .h5ad file gives its principal components or X, in any layout that anndata reads."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpucvi
from gpucvi._runtime.errors import TooLargeError
from gpucvi.cli import main
from gpucvi.io.cells import read_text
from gpucvi.io.formats import read_table
from tests.io.support import prepare

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson(1, (30, 5)).astype(np.float32)
PCA, FLAT = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=(30, 2))
CELLS, CODES, KINDS = [f"cell{row}" for row in range(30)], [1, 0, -1] * 10, ["B", "T", None] * 10
OBS = pd.DataFrame(
    {
        "kind": pd.Categorical.from_codes(CODES, ["T", "B"]),
        "n_genes": np.arange(30) * 7,
        "batch": pd.array([1, 2, None] * 10, "Int64"),
        "group": np.arange(30) % 2,
    },
    index=CELLS,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5ad"


def write(path, X, **obsm):
    anndata.AnnData(X, obs=OBS, obsm=obsm).write_h5ad(path)
    return path


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("other", ["spatial", "X_umap", "X_tsne", "X_pca_umap", "pcaps"])
def test_x_is_read_rather_than_positions_or_a_picture(path, store, other):
    table = read_table(write(path, store(X), **{other: FLAT}))
    assert sparse.issparse(table.matrix) == (store is not np.asarray)
    np.testing.assert_array_equal(sparse.csr_matrix(table.matrix).toarray(), X)
    assert table.part == "X"
    np.testing.assert_array_equal(read_table(path, part=other).matrix, FLAT)


@pytest.mark.parametrize("name", ["X_pca", "PCA"])
@pytest.mark.parametrize(
    "store", [np.asarray, lambda values: pd.DataFrame(values, CELLS, [*"abc"])]
)
def test_principal_components_come_first(path, name, store):
    write(path, sparse.csr_matrix(X), spatial=FLAT, X_pca_harmony=2 * PCA, **{name: store(PCA)})
    frame = gpucvi.read_features(path)
    np.testing.assert_array_equal(frame, PCA)
    assert frame.attrs["part"] == name
    np.testing.assert_array_equal(gpucvi.read_features(path, part="X").X.toarray(), X)


def test_positions_alone_must_be_asked_for(path):
    with pytest.raises(ValueError, match=r"neither X nor principal.*--embedding from 'spatial'"):
        read_table(write(path, None, spatial=FLAT))
    np.testing.assert_array_equal(read_table(path, part="spatial").matrix, FLAT)


def test_obs_gives_names_and_labels(path):
    table = read_table(write(path, X))
    assert read_text(table, "kind").to_pylist() == KINDS
    assert read_text(table, "batch").to_pylist() == ["1", "2", None] * 10
    assert read_text(table, "_index").to_pylist() == CELLS
    assert set(prepare(table).left_out) == {"_index", *OBS}


def test_categories_as_version_0_7_stored_them(path):
    with h5py.File(path, "w") as file:
        file["X"], file["obs/_index"], file["obs/kind"] = X, CELLS, np.int8(CODES)
        file["obs/__categories/kind"] = ["T", "B"]
        file["obs/__categories/kind"].attrs["ordered"] = False
        file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref
        file["obs"].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        file["obs"].attrs.update({"_index": "_index", "column-order": ["kind"]})
    assert read_text(read_table(path), "kind").to_pylist() == KINDS


def test_the_layout_before_version_0_7(path):
    matrix = sparse.csr_matrix(X)
    obsm = np.empty(30, [("X_pca", float, 3), ("X_umap", float, 2)])
    obsm["X_pca"], obsm["X_umap"] = PCA, FLAT
    with h5py.File(path, "w") as file:
        file["obs"] = np.rec.fromarrays([np.bytes_(CELLS), np.int8(CODES)], names="index,kind")
        file["var"] = np.rec.fromarrays([np.array([*"abcde"], "S")], names="index")
        file["obsm"], file["uns/kind_categories"] = obsm, np.array(["T", "B"], "S")
        for name in "data", "indices", "indptr":
            file[f"X/{name}"] = getattr(matrix, name)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
    table = read_table(path)
    np.testing.assert_array_equal(prepare(table).X, PCA)
    assert read_text(table, "kind").to_pylist() == KINDS
    assert read_text(table, "index").to_pylist() == CELLS
    np.testing.assert_array_equal(read_table(path, part="X").matrix.toarray(), X)


def test_a_matrix_past_the_limits_is_refused_and_its_components_are_read(path, monkeypatch):
    write(path, np.zeros((30, 100_001), np.int8))
    with pytest.raises(TooLargeError, match=r"'X' of a.h5ad .* limit of 100,000.*scanpy.pp.pca"):
        read_table(path)
    monkeypatch.setattr("gpucvi.io.limits.MOST_BYTES", 0)
    monkeypatch.setattr("gpucvi.io.limits._ORDINARY_EXPANSION", 1)
    wide = np.zeros((30, 30_000), np.int8)
    with pytest.raises(TooLargeError, match=r"'X' of a.h5ad would expand.*scanpy.pp.pca"):
        read_table(write(path, wide))
    np.testing.assert_array_equal(read_table(write(path, wide, X_pca=PCA)).matrix, PCA)


def test_the_output_names_the_part(path, tmp_path, capsys):
    write(path, sparse.csr_matrix(X), X_pca=PCA)
    command = ["score", str(path), "--labels=group", "--indices=calinski_harabasz"]
    assert main([*command, "--backend=cpu", f"--out={tmp_path / 'out'}"]) == 0
    assert "3 columns of a.h5ad (X_pca)" in capsys.readouterr().out
    assert json.loads((tmp_path / "out" / "result.json").read_text())["part"] == "X_pca"
