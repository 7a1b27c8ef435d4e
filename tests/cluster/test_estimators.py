"""What holds for all the estimators."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import gpucvi
from gpucvi import DBSCAN, HDBSCAN, OPTICS, KMeans
from gpucvi.data.dataset import read_dataset
from tests.reference.dense import KINDS, by_first_row, make_rows

ESTIMATORS = [KMeans(3), DBSCAN(1.0), HDBSCAN(), OPTICS(), gpucvi.DensityPeaks()]
each_estimator = pytest.mark.parametrize(
    "model", ESTIMATORS, ids=lambda model: type(model).__name__
)


@each_estimator
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(model):
    # scikit-learn's own KMeans fails these too: weights and repeated rows draw other seeds.
    kinds = "dense", "sparse"
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": "random seeds" for kind in kinds}
    expected = excused if isinstance(model, KMeans) else {}
    check_estimator(type(model)(backend="cpu"), expected_failed_checks=expected)


@each_estimator
@pytest.mark.parametrize("kind", KINDS)
def test_partition_equals_the_fit_on_the_cpu_and_sets_nothing(model, kind, backend):
    X = make_rows(kind)
    expected = clone(model).set_params(backend="cpu").fit(X).labels_
    data, before = read_dataset(X, backend=backend), dict(vars(model))
    found = model.partition(data)
    assert vars(model) == before
    assert found.n_clusters == expected.max() + 1
    np.testing.assert_array_equal(data.export(found.labels), by_first_row(expected))
    np.testing.assert_array_equal(expected, by_first_row(expected))


@each_estimator
def test_a_fit_leaves_its_input_and_pickles_without_the_dataset(model, backend):
    X = make_rows("random")
    X.flags.writeable = False
    fitted = clone(model).set_params(backend=backend).fit(X)
    saved = pickle.dumps(fitted)
    assert b"Dataset" not in saved
    assert (fitted.backend_, type(fitted.labels_)) == (backend, np.ndarray)
    np.testing.assert_array_equal(pickle.loads(saved).labels_, fitted.labels_)


@each_estimator
def test_device_input_gets_device_output(model, cuda):
    import cupy

    fitted = clone(model).fit(cupy.asarray(make_rows("random")))
    arrays = [v for name, v in vars(fitted).items() if name.endswith("_") and hasattr(v, "shape")]
    assert arrays
    assert all(isinstance(array, cupy.ndarray) for array in arrays)


@each_estimator
def test_the_origin_does_not_matter(model):
    X = make_rows("random") + 1e9
    np.testing.assert_array_equal(clone(model).fit_predict(X), clone(model).fit_predict(X - 1e9))


def test_threads_share_one_dataset():
    X = make_rows("random", 600)
    models = [KMeans(k) for k in (9, 2, 20, 5)] + [DBSCAN(eps) for eps in (0.2, 0.3, 0.5)]
    models += [HDBSCAN(size, min_samples=4) for size in (5, 30)] + [OPTICS(xi=0.1), OPTICS()]
    data = read_dataset(X, backend="cpu")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda model: model.partition(data), models))
    for model, found in zip(models, results, strict=True):
        np.testing.assert_array_equal(found.labels, model.fit_predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(0), "n_clusters must be an integer"),
        (KMeans(21), "n_clusters=21 needs at least 21 rows"),
        (KMeans(init="first"), "init must be one of"),
        (KMeans(2, init=np.zeros((3, 2))), r"init has shape \(3, 2\)"),
        (KMeans(1, init=[[0, np.nan]]), "init holds NaN"),
        (KMeans(n_init=0), "n_init must be"),
        (KMeans(tol=-1), "tol must be"),
        (KMeans(metric="manhattan"), "metric must be one of"),
        (KMeans(engine="cuml", backend="cpu"), "needs backend='cuda'"),
        (DBSCAN(0), "eps must be a number above 0"),
        (DBSCAN(engine="faiss"), "engine must be one of"),
        (HDBSCAN(1), "min_cluster_size must be an integer of at least 2"),
        (HDBSCAN(min_samples=21), "min_samples=21 needs"),
        (HDBSCAN(allow_single_cluster="no"), "must be True or False"),
        (OPTICS(min_samples=1), "min_samples must be an integer of at least 2, or a share"),
        (OPTICS(min_cluster_size=21), "min_cluster_size=21 needs"),
        (OPTICS(xi=2), "xi must be a number from 0 to 1"),
        (OPTICS(cluster_method="dbscan", eps=2, max_eps=1), "eps must be a number from 0 to 1"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(make_rows("random", 20))


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "one weight a row"), ([1, np.nan, 1], "nan in row 1"), ([1, 1, -2], "not negative")],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit([[0], [1], [2]], sample_weight=weights)


def test_columns_are_named():
    table = pd.DataFrame({"x": [0.0, 1.0, 5.0], "y": [0.0, 1.0, 5.0]})
    with pytest.raises(ValueError, match="feature names should match"):
        KMeans(2).fit(table).predict(table[["y", "x"]])
    with pytest.raises(ValueError, match="'a' in row 0, column 'y'"):
        DBSCAN().fit(table.assign(y=list("abc")))
