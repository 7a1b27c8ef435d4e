"""A selection of a mixed table or of cells: new rows, saving, reports and stability."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import gpucvi

TRUTH = np.arange(300) % 3


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, y = (random.normal(size=(300, 2)) + 10 * TRUTH[:, None]).T
    plan = np.array(["a", "b", "c"], object)[TRUTH]
    x[::11], plan[::7], x[4], y[4], plan[4] = np.nan, None, np.nan, np.nan, None
    return pd.DataFrame({"id": np.arange(300), "x": x, "plan": plan, "y": y})


@pytest.fixture(scope="module")
def best(table):
    return gpucvi.select(table)


def test_only_a_row_without_any_value_has_no_label(best):
    assert np.flatnonzero(best.labels < 0).tolist() == [4]
    assert best.noise[4]
    assert adjusted_rand_score(np.delete(TRUTH, 4), np.delete(best.labels, 4)) == 1
    assert any("row 4" in note and "-1" in note for note in best.notes)
    assert best.columns == ["x", "plan", "y"]
    assert best.column_uses["id"] == "left out: identifier"


def test_a_saved_result_repeats_its_labels(best, table, tmp_path):
    best.save(tmp_path)
    again = gpucvi.load(tmp_path)
    assert again.column_uses == best.column_uses
    np.testing.assert_array_equal(again.predict(table), best.labels)
    np.testing.assert_array_equal(again.transform(table), best.transform(table))
    assert np.isnan(again.transform(table)[4]).all()


def test_new_rows_with_gaps_unseen_levels_and_far_values(best):
    new = pd.DataFrame({"y": [20, None, None, 90], "plan": ["new", "b", None, "c"], "x": None})
    labels, certainty, far = best.predict(new, details=True)
    assert labels.tolist() == [2, 1, -1, 2]
    assert far.tolist() == [False, False, False, True]
    assert certainty[:2].min() > 0.5
    assert not certainty[2:].any()
    assert best.predict(new[2:3]).tolist() == [-1]
    assert best.predict([[10, "b", 10]]).tolist() == [1]
    with pytest.raises(ValueError, match="plan"):
        best.predict(new[["x", "y"]])


@pytest.mark.parametrize("width", [2, 100])
def test_far_rows_in_few_and_in_many_dimensions(width):
    random = np.random.default_rng(0)
    centres = 10 * np.eye(2, width)
    X, fresh = centres[TRUTH % 2] + random.normal(size=(2, 300, width))
    best = gpucvi.select(X)
    assert best.predict(fresh, details=True).far.mean() < 0.02
    assert best.predict(fresh - 16 * np.eye(2, width).sum(axis=0), details=True).far.all()


def test_plots_reports_and_stability_encode_the_table(best, table):
    assert best.plot(table).has_data()
    assert best.plot().has_data()
    assert "3 clusters" in best.to_html(table)
    assert "3 clusters" in best.to_html()
    found = gpucvi.stability(table, best, n_resamples=2)
    assert found.table.index.tolist() == [0, 1, 2]
    assert found.table["mean"].min() > 0.9
    np.testing.assert_array_equal(found.labels, best.labels)


def test_candidates_label_all_rows(table):
    best = gpucvi.select(table, candidates={"good": TRUTH, "bad": np.arange(300) % 2})
    assert best.name == "good"
    assert best.labels[4] == -1
    found = gpucvi.stability(table, best, estimator=lambda rows: rows["id"] % 3, n_resamples=2)
    assert found.table["mean"].tolist() == [1, 1, 1]


def test_the_estimator_takes_the_table(best, table):
    model = gpucvi.AutoCluster().set_output(transform="pandas").fit(table)
    np.testing.assert_array_equal(model.predict(table), best.labels)
    assert model.transform(table).columns.tolist() == best.encoder.names


def test_other_input_does_not_import_anndata():
    code = (
        "import sys; from gpucvi.data.preprocessing import fit_encoder; "
        "fit_encoder([[1.0, 2.0]]); sys.exit('anndata' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def adata():
    anndata, random = pytest.importorskip("anndata"), np.random.default_rng(0)
    rates = random.gamma(1, 1, (3, 200))[TRUTH] * random.uniform(1, 3, (300, 1))
    cells = anndata.AnnData(sp.csr_matrix(random.poisson(rates).astype(np.float32)))
    cells.var_names = [f"gene{number}" for number in range(200)]
    return cells


def test_raw_counts_are_normalised_and_genes_matched_by_name(adata, tmp_path):
    import anndata

    best = gpucvi.select(adata)
    assert adjusted_rand_score(TRUTH, best.labels) == 1
    assert "raw counts" in best.notes[0]
    counts = adata.X.toarray()
    totals = counts.sum(axis=1, keepdims=True)
    logs = np.log1p(counts / totals * np.median(totals))
    left, values, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    found = best.encoder.encode(adata).X
    np.testing.assert_allclose(abs(found[:, :2]), abs(left * values)[:, :2], atol=1e-3)

    best.save(tmp_path / "result")
    again = gpucvi.load(tmp_path / "result")
    np.testing.assert_array_equal(again.predict(adata[:, :4:-1]), best.labels)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    np.testing.assert_array_equal(again.encoder.encode(backed).X, found)
    np.testing.assert_array_equal(gpucvi.select(backed).labels, best.labels)
    with pytest.raises(ValueError, match="only 100 of the 200 genes"):
        again.predict(adata[:, :100])
    with pytest.raises(ValueError, match="holds normalised values"):
        again.predict(anndata.AnnData(logs, var=adata.var))

    again.annotate(adata)
    assert adata.obs["gpucvi"].cat.codes.tolist() == best.labels.tolist()
    with pytest.raises(ValueError, match="same order"):
        again.annotate(adata[::-1].copy())


def test_cells_of_another_pca_are_projected_or_refused(adata):
    from sklearn.decomposition import PCA

    def add_pca(cells):
        pca = PCA(5, random_state=0).fit(X := cells.X.toarray())
        cells.obsm["X_pca"], cells.varm["PCs"] = pca.transform(X), pca.components_.T
        return cells

    adata.X = adata.X.log1p()
    best = gpucvi.select(add_pca(adata))
    assert best.encoder.part == "X_pca"
    other = add_pca(adata[TRUTH > 0].copy())
    expected = adata.obsm["X_pca"][TRUTH > 0]
    np.testing.assert_allclose(best.encoder.encode(other).X, expected, atol=1e-3)
    adata.X = adata.X * 2  # the loadings no longer lead to X_pca
    best = gpucvi.select(adata)
    np.testing.assert_array_equal(best.predict(adata[:9]), best.labels[:9])
    with pytest.raises(ValueError, match="another PCA"):
        best.predict(other)
