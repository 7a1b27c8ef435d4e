"""The cuML engine gives the CPU's answers: with a stand-in, and with cuML where there is a GPU."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucvi import DBSCAN, KMeans, limits
from gpucvi.cli import checks
from gpucvi.data.dataset import read_dataset
from tests import cuml_stand_in
from tests.reference.dense import make_rows, squared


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
        (make_rows("repeated") * 1e6, {"eps": 1e-6}),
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


def street_corners():
    """Return float32 latitudes and longitudes in one city."""
    random = np.random.default_rng(0)
    corners = np.array([40.7, -74.0]) + random.uniform(-0.2, 0.2, (20, 2))
    return (corners.repeat(20, axis=0) + random.normal(0, 3e-4, (400, 2))).astype(np.float32)


@pytest.mark.parametrize("far_rows", [0, 400])  # with a second city, centring does not help
def test_dbscan_of_float32_far_from_the_origin(far_rows, cuml):
    X = np.vstack([street_corners(), -street_corners()[:far_rows]])
    model = DBSCAN(3e-4, engine="cuml").fit(X)
    near = squared(X.astype(np.float64)) <= 3e-4**2
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(near.sum(axis=1) >= 5))
    assert_array_equal(model.labels_, DBSCAN(3e-4, backend="cpu").fit_predict(X))


def test_doctor_notices_distances_from_a_float32_product(emulated, monkeypatch):
    class Pruning(cuml_stand_in.DBSCAN):
        def fit(self, X, sample_weight, *, out_dtype):
            self.algorithm = "rbc"
            return super().fit(X.astype(np.float32), sample_weight, out_dtype=out_dtype)

    monkeypatch.setitem(sys.modules, "cuml.cluster", cuml_stand_in)
    assert "float32" in checks._compare_clusters("cuml")
    monkeypatch.setattr(cuml_stand_in, "DBSCAN", Pruning)
    with pytest.raises(RuntimeError, match="DBSCAN labels of float32"):
        checks._compare_clusters("cuml")


@pytest.mark.parametrize("model", [KMeans(4, engine="cuml"), DBSCAN(engine="cuml")])
def test_partition_obeys_the_engine(model, cuml):
    X = make_rows("random")
    labels = model.partition(read_dataset(X, backend="cuda")).labels
    assert_array_equal(labels.get(), model.fit_predict(X))
    with pytest.raises(ValueError, match="needs backend='cuda'"):
        model.partition(read_dataset(X, backend="cpu"))


def test_what_cuml_cannot_do_goes_to_our_kernels_or_is_refused(cuml):
    X = make_rows("random")
    assert DBSCAN(backend="cuda", metric="manhattan").fit(X).engine_ == "native"
    with pytest.raises(ValueError, match="manhattan"):
        DBSCAN(engine="cuml", metric="manhattan").fit(X)


def test_dbscans_batches_keep_to_the_memory_limit(emulated, monkeypatch):
    batches = []

    def build(**options):
        batches.append(options["max_mbytes_per_batch"])
        return cuml_stand_in.DBSCAN(**options)

    monkeypatch.setitem(sys.modules, "cuml.cluster", SimpleNamespace(DBSCAN=build))
    with limits(memory_limit="50MB"):
        DBSCAN(engine="cuml").fit(make_rows("random"))
    assert batches == [50]


def test_a_missing_cuml_names_the_extra(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.cluster", None)
    X = make_rows("random")
    assert KMeans(backend="cuda").fit(X).engine_ == "native"
    with pytest.raises(ValueError, match="rapids extra"):
        KMeans(engine="cuml").fit(X)
