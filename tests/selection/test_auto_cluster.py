"""`select` as a scikit-learn estimator."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import gpucvi
from gpucvi import AutoCluster

GROUPS = np.arange(120) % 3
X = np.random.default_rng(0).normal(size=(120, 2)) + 20 * np.eye(3, 2)[GROUPS]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    model = AutoCluster(backend="cpu")
    checks.check_estimator(model)
    checks.check_dataframe_column_names_consistency("AutoCluster", model)
    checks.check_transformer_get_feature_names_out_pandas("AutoCluster", model)


def test_its_parameters_are_those_of_select():
    options = inspect.signature(gpucvi.select).parameters
    expected = {name: each.default for name, each in options.items()}
    del expected["X"], expected["candidates"]
    assert AutoCluster().get_params() == expected


def test_clones_share_the_executor():
    with ThreadPoolExecutor(1) as pool:
        model = AutoCluster(executor=pool, n_jobs=1)
        assert clone(model).get_params() == model.get_params()
        assert model.executor is pool


def test_it_gives_what_select_gives():
    options = {"n_clusters": 2, "scale": "standard", "algorithms": ["KMeans"], "random_state": 4}
    model, best = AutoCluster(**options), gpucvi.select(X, **options)
    np.testing.assert_array_equal(model.fit_predict(X), best.labels)
    np.testing.assert_array_equal(model.predict(X + 1), best.predict(X + 1))
    np.testing.assert_allclose(model.transform(X), (X - X.mean(axis=0)) / X.std(axis=0))
    assert (model.n_clusters_, model.selection_.options) == (2, best.options)


@pytest.mark.parametrize(
    ("scale", "names"), [("raw", ["a", "b"]), ("pca", ["autocluster0", "autocluster1"])]
)
def test_in_a_pipeline(scale, names):
    frame = pd.DataFrame(X, columns=["a", "b"])
    pipeline = make_pipeline(SimpleImputer(), AutoCluster(scale=scale))
    pipeline.set_output(transform="pandas")
    np.testing.assert_array_equal(pipeline.fit_predict(frame), GROUPS)
    assert pipeline.predict(pd.DataFrame({"a": [np.nan], "b": [20.0]})).tolist() == [1]
    assert list(pipeline.transform(frame)) == names


def test_device_input_gets_device_output(cuda):
    import cupy

    rows = cupy.asarray(X[:45])
    model = AutoCluster(time_budget=1e-9).fit(rows)
    for result in model.labels_, model.predict(rows), model.transform(rows):
        assert isinstance(result, cupy.ndarray)
    assert model.n_features_in_ == 2
