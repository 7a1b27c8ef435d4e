"""Every negative label is noise, as -2 and -3 from scikit-learn's HDBSCAN are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.cluster
import sklearn.metrics

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.data.labels import read_labels
from gpucvi.io.formats import read_table
from gpucvi.io.labels import UNLABELLED, read_labelings

LABELS = np.array([0, 0, 0, -2, 1, 1, 1, -3, -1, -2, -3, -1])
POOLED = np.maximum(LABELS, -1)
X = np.random.default_rng(0).normal(size=(12, 2)) + 9 * (LABELS[:, None] == 1)
FORMS = {
    "list": LABELS.tolist(),
    "int8": LABELS.astype(np.int8),
    "float": LABELS.astype(float),
    "huge": np.where(LABELS < 0, LABELS * 1e300, LABELS),
    "far": np.where(LABELS < 0, LABELS * 2**60, LABELS),
    "text": LABELS.astype(str),
    "bytes": LABELS.astype("S"),
    "decimal text": LABELS.astype(float).astype(str),
    "scientific text": [f"{label:.3e}" for label in LABELS],
    "category": pd.Categorical(LABELS),
    "polars": pl.Series(LABELS.astype(str)),
    "arrow": pa.array(LABELS),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_negative_label_is_noise(form, backend):
    device = get_backend(backend)
    found = read_labels(device, FORMS[form])
    assert (device.arrays.to_host(found.labels).tolist(), found.n_clusters) == (POOLED.tolist(), 2)


def test_names_that_only_begin_with_a_minus_are_clusters():
    names = ["-a", "-1_0", "-0", "-0.5", "-", "-inf"]
    assert read_labels(get_backend("cpu"), names).n_clusters == len(names)
    days = np.array(["1950-01-01", "1960-01-01"], "datetime64[ns]")
    assert read_labels(get_backend("cpu"), days).n_clusters == 2


@pytest.mark.parametrize("noise", ["exclude", "assign", "cluster"])
def test_internal_indices_pool_the_noise(noise):
    score = gpucvi.silhouette_score
    assert score(X, LABELS, noise=noise) == score(X, POOLED, noise=noise)


def test_candidates_members_and_stability():
    assert gpucvi.evaluate(X, [LABELS], indices=["silhouette"]).n_clusters.tolist() == [2]
    np.testing.assert_array_equal(gpucvi.assign_noise(X, LABELS), gpucvi.assign_noise(X, POOLED))
    with_gap = [None, *LABELS[1:]]
    np.testing.assert_array_equal(gpucvi.consensus([LABELS, with_gap], n_clusters=2), POOLED)
    found = gpucvi.stability(LABELS[:, None], lambda rows: rows[:, 0], n_resamples=2)
    assert found.table["size"].to_dict() == {0: 3, 1: 3, -1: 6}


@pytest.mark.parametrize("form", ["list", "float", "text", "polars"])
def test_external_indices_and_metrics_keep_scikit_learn_s_values(form):
    labels, other = FORMS[form], np.arange(12) // 4
    for name in "silhouette_score", "calinski_harabasz_score", "davies_bouldin_score":
        expected = getattr(sklearn.metrics, name)(X, LABELS)
        assert getattr(gpucvi.metrics, name)(X, labels=labels) == pytest.approx(expected)
    excluded = gpucvi.metrics.silhouette_score(X, labels, noise="exclude")
    assert excluded == gpucvi.silhouette_score(X, POOLED)
    expected = pytest.approx(sklearn.metrics.adjusted_rand_score(LABELS, other))
    assert gpucvi.adjusted_rand_score(labels, other) == expected
    assert gpucvi.pairwise_scores([labels, other]).iloc[0, 1] == expected


def test_rows_that_hdbscan_could_not_cluster():
    rows = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 20], 30)[:, None]
    rows[3, 0], rows[40, 1] = np.inf, np.nan
    labels = sklearn.cluster.HDBSCAN(10, copy=True).fit_predict(rows)
    assert (labels[3], labels[40]) == (-2, -3)
    with pytest.raises(ValueError, match=r"in row (3|40), .* Drop or fill .* any labels"):
        gpucvi.silhouette_score(rows, labels)
    kept = np.isfinite(rows).all(axis=1)
    dropped = gpucvi.silhouette_score(rows[kept], labels[kept])
    assert gpucvi.silhouette_score(np.where(kept[:, None], rows, 0), labels) == dropped


@pytest.mark.parametrize("cells", ["0 -2 1 -3 NA", "0.0 -2.0 1.0 -3e0 NA", "a -2.0 b \u22123 NA"])
def test_files_of_labels(tmp_path, cells):
    data, file = tmp_path / "data.csv", tmp_path / "labels.csv"
    data.write_text("x,k\n" + "".join(f"{i}.5,{c}\n" for i, c in enumerate(cells.split())), "utf-8")
    file.write_text("k\n" + "\n".join(cells.split()) + "\n", "utf-8")
    for wanted in "k", str(file):
        table = read_table(data, as_text=["k"])
        (found,) = read_labelings(table, [wanted], "--labels").arrays.values()
        assert found.tolist() == [0, -1, 1, -1, UNLABELLED]
        (found,) = read_labelings(table, [wanted], "--truth").arrays.values()
        assert found.tolist() == [0, 1, 2, 3, UNLABELLED]


def test_negative_known_classes_stay_apart_in_evaluate():
    X, labels = np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2]
    table = gpucvi.evaluate(X, [labels], indices=["adjusted_rand"], truth=[-2, -2, -1, -1, 0, 0])
    assert table.adjusted_rand.tolist() == [1]
