"""The cuML engine gives the CPU's answers: with a stand-in, and with cuML where there is a GPU."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucvi import DBSCAN, KMeans
from gpucvi.geometry.dataset import read_dataset
from tests import cuml_stand_in
from tests.dense import make_rows


@pytest.fixture
def cuml(cuda, request, monkeypatch):
    if request.node.get_closest_marker("gpu"):
        pytest.importorskip("cuml")
    else:
        monkeypatch.setitem(sys.modules, "cuml.cluster", cuml_stand_in)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1, 1e9)])
@pytest.mark.parametrize("k", [3, 8])
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"max_iter": 1}, {"max_iter": 3}])
def test_kmeans(k, options, scale, shift, cuml):
    X, weights = make_rows("random", 300) * scale + shift, np.arange(300) % 4 + 0.5
    model = KMeans(k, backend="cuda", **options).fit(X, sample_weight=weights)
    expected = KMeans(k, backend="cpu", **options).fit(X, sample_weight=weights)
    assert (model.engine_, expected.engine_) == ("cuml", "native")
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.inertia_, expected.inertia_, rtol=1e-6)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (make_rows("random") + 1e9, {"eps": 0.5}),
        (make_rows("random") * 1e-60, {"eps": 0.5e-60}),
        (make_rows("tied"), {"eps": 2**0.5}),  # float32 rounds this eps down
        (make_rows("tied").astype(np.float32) + 1e6, {"eps": 2}),
        (make_rows("repeated", d=12).astype(np.float32), {"eps": 3.5}),
        (make_rows("random", d=3), {"eps": 0.003, "metric": "cosine"}),
        (make_rows("random"), {"eps": 0.1, "min_samples": 100}),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(150) % 3])
def test_dbscan(X, options, weights, cuml):
    model = DBSCAN(engine="cuml", **options).fit(X, sample_weight=weights)
    expected = DBSCAN(backend="cpu", **options).fit(X, sample_weight=weights)
    assert (model.backend_, model.engine_) == ("cuda", "cuml")
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)


@pytest.mark.parametrize("model", [KMeans(4, engine="cuml"), DBSCAN(engine="cuml")])
def test_partition_obeys_the_engine(model, cuml):
    X = make_rows("random")
    labels = model.partition(read_dataset(X, backend="cuda")).labels
    assert_array_equal(labels.get(), model.fit_predict(X))
    with pytest.raises(ValueError, match="needs backend='cuda'"):
        model.partition(read_dataset(X, backend="cpu"))


@pytest.mark.parametrize(
    ("options", "message"), [({"metric": "manhattan"}, "manhattan"), ({"eps": 1e-6}, "times eps")]
)
def test_what_cuml_cannot_do_goes_to_our_kernels_or_is_refused(options, message, cuml):
    X = make_rows("random")
    assert DBSCAN(backend="cuda", **options).fit(X).engine_ == "native"
    with pytest.raises(ValueError, match=message):
        DBSCAN(engine="cuml", **options).fit(X)


def test_a_missing_cuml_names_the_extra(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.cluster", None)
    X = make_rows("random")
    assert KMeans(backend="cuda").fit(X).engine_ == "native"
    with pytest.raises(ValueError, match="rapids extra"):
        KMeans(engine="cuml").fit(X)
