"""Doing what a message about data, labels, members or stability advises gives the right result."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpucvi
from gpucvi.io.formats import read_table
from gpucvi.io.labels import read_labelings

TRUTH = np.repeat([0, 1, 2], 30)
X = np.random.default_rng(0).normal(size=(90, 2)) + np.array([[0, 0], [20, 0], [0, 40]])[TRUTH]
SCORE = pytest.approx(silhouette_score(X, TRUTH))


def advises(text, kind=ValueError):
    return pytest.raises(kind, match=text)


def test_sparse_features_and_distances():
    with advises(r"For features, use X.toarray\(\).* absent pairs at 0", TypeError):
        gpucvi.boundary_points(scipy.sparse.csr_array(X))
    found = gpucvi.boundary_points(scipy.sparse.csr_array(X).toarray())
    assert found.tolist() == gpucvi.boundary_points(X).tolist()


def test_a_vector_as_one_column_or_one_row():
    model = gpucvi.KMeans(3).fit(X)
    with advises(r"np.asarray\(X\).reshape\(-1, 1\) .* \(1, -1\) for a single row"):
        model.predict([20, 0])
    assert model.predict(np.asarray([20, 0]).reshape(1, -1)).tolist() == [1]


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_rescaling(factor):
    with advises("Rescale"):
        gpucvi.silhouette_score(X * factor, TRUTH)
    assert gpucvi.silhouette_score(X * factor / factor, TRUTH) == SCORE


@pytest.mark.parametrize("kind", [float, "Int64", object])
def test_a_missing_label_becomes_noise(kind):
    labels = pd.Series(
        [None, *(TRUTH[1:].astype(str) if kind is object else TRUTH[1:])], dtype=kind
    )
    with advises("or -1 for noise"):
        gpucvi.silhouette_score(X, labels)
    expected = pytest.approx(silhouette_score(X[1:], TRUTH[1:]))
    assert gpucvi.silhouette_score(X, labels.fillna(-1)) == expected


def test_a_row_of_unknown_class_is_left_out():
    known = np.where(np.arange(90) % 10, TRUTH, np.nan)
    with advises("or leave the row out"):
        gpucvi.adjusted_rand_score(known, TRUTH)
    assert gpucvi.adjusted_rand_score(known[known >= 0], TRUTH[known >= 0]) == 1


def test_labels_of_a_fitted_model():
    model = gpucvi.KMeans(3).fit(X)
    with advises(r"give its \.labels_"):
        gpucvi.silhouette_score(X, model)
    assert gpucvi.silhouette_score(X, model.labels_) == SCORE


def test_members_in_columns_and_alone():
    members = np.c_[TRUTH, TRUTH]
    with pytest.warns(UserWarning, match="transpose it"):
        gpucvi.coassociation(members)
    assert gpucvi.consensus(members.T, n_clusters=3).tolist() == TRUTH.tolist()
    with advises("Put a single array in a list"):
        gpucvi.consensus(TRUTH)
    assert gpucvi.consensus([TRUTH], n_clusters=3).tolist() == TRUTH.tolist()


def test_consensus_by_the_index():
    with advises("pass that as X"):
        gpucvi.consensus([TRUTH] * 2, method="dce_ivi")
    with advises("Leave that out"):
        gpucvi.consensus([TRUTH] * 2, method="dce_ivi", X=X, n_clusters=3)
    assert gpucvi.consensus([TRUTH] * 2, method="dce_ivi", X=X).tolist() == TRUTH.tolist()


def test_members_of_an_estimator_without_a_number_of_clusters():
    with advises("without n_clusters"):
        gpucvi.make_members(X, gpucvi.DBSCAN(3), n_members=1, n_clusters=3)
    assert gpucvi.make_members(X, gpucvi.DBSCAN(3), n_members=1)[0].tolist() == TRUTH.tolist()


def test_stability_of_a_sweep_on_scaled_rows():
    swept = gpucvi.sweep(StandardScaler().fit_transform(X), gpucvi.DBSCAN(), eps=[0.4])
    best = gpucvi.select(X, candidates=swept)
    with advises("pass a pipeline or a function that includes that step"):
        gpucvi.stability(X, best)
    pipeline = make_pipeline(StandardScaler(), gpucvi.DBSCAN(eps=100))
    found = gpucvi.stability(X, best, estimator=pipeline, n_resamples=3)
    assert found.table["mean"].tolist() == [1, 1, 1]


def test_stability_of_one_cluster():
    blob = np.random.default_rng(0).normal(size=(150, 2))
    with advises(r"stability\(X, AutoCluster\(\)\)"):
        gpucvi.stability(blob, gpucvi.select(blob))
    assert gpucvi.stability(blob, gpucvi.AutoCluster(), n_resamples=1).table["size"][0] == 150


def test_three_axes():
    result = gpucvi.cvibi(X, [TRUTH, TRUTH // 2])
    with advises(r"subplots\(3\)\[1\]"):
        gpucvi.plot_cvibi(result, ax=Figure().subplots())
    assert all(each.has_data() for each in gpucvi.plot_cvibi(result, ax=Figure().subplots(3)))


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1",5\n"2",-2\n"3",5\n"4",7\n',
        '"";"x"\n"1";5\n"2";-2\n"3";5\n"4";7\n',
        ",0\n0,5.0\n1,-2.0\n2,5.0\n3,7.0\n",
        "5.0e+00\n-2.0e+00\n5.0e+00\n7.0e+00\n",
        "\ufeffcluster\r\n5\r\n-2\r\n5\r\n7\r\n",
    ],
    ids=["R", "R with semicolons", "pandas", "NumPy", "spreadsheet"],
)
def test_a_file_of_labels_once_transposed(tmp_path, text):
    data, file = tmp_path / "data.csv", tmp_path / "labels.csv"
    data.write_text("a,b\n0.5,1.5\n2.5,0.5\n1.5,3.5\n4.5,2.5\n")
    file.write_text("5,-2,5,7\n")
    with advises("Transpose it"):
        read_labelings(read_table(data), [str(file)], "--labels")
    file.write_bytes(text.encode())
    (labels,) = read_labelings(read_table(data), [str(file)], "--labels").arrays.values()
    assert labels.tolist() == [0, -1, 0, 1]
