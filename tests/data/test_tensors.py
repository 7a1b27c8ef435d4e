"""Tensors of PyTorch's kind: on a GPU without CuPy, of bfloat16, and with gradients."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.data.validation import read_points

TRUTH = np.repeat([0, 1, 2], 30)
ROWS = np.random.default_rng(0).normal(size=(90, 2)).astype(np.float32) + 20 * TRUTH[:, None]
ROWS = ROWS.astype(np.float32)


class Tensor:
    """A stand-in that refuses what a PyTorch tensor refuses."""

    def __init__(self, values, dtype=None, is_cuda=False, requires_grad=False):
        self._values, self.shape, self.ndim = values, values.shape, values.ndim
        self.dtype = dtype or f"torch.{values.dtype}"
        self.is_cuda, self.requires_grad = is_cuda, requires_grad

    def __len__(self):
        return len(self._values)

    def size(self):
        return self.shape

    def detach(self):
        return Tensor(self._values, self.dtype, self.is_cuda)

    def float(self):
        return Tensor(self._values.astype(np.float32), None, self.is_cuda, self.requires_grad)

    def cpu(self):
        return Tensor(self._values, self.dtype, False, self.requires_grad)

    def _export(self):
        if self.requires_grad:
            raise RuntimeError("The tensor requires a gradient.")
        if self.dtype == "torch.bfloat16":
            raise TypeError("The type is not supported.")
        return self._values

    def __array__(self, dtype=None, copy=None):
        if self.is_cuda:
            raise TypeError("The tensor is on a GPU.")
        return np.asarray(self._export(), dtype)

    def __dlpack_device__(self):
        return (2 if self.is_cuda else 1), 0

    def __dlpack__(self, **options):
        import cupy

        return cupy.asarray(self._export()).__dlpack__(**options)


KINDS = pytest.mark.parametrize(
    "options", [{}, {"dtype": "torch.bfloat16"}, {"requires_grad": True}], ids=str
)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setattr("gpucvi.backend.cuda_problem", lambda: "CuPy is not installed")


@KINDS
@pytest.mark.parametrize("is_cuda", [False, True])
def test_without_cupy_a_tensor_computes_on_the_host(no_cupy, options, is_cuda):
    X, labels = Tensor(ROWS, is_cuda=is_cuda, **options), Tensor(TRUTH, is_cuda=is_cuda)
    np.testing.assert_array_equal(read_points(get_backend("auto", X), X), ROWS, strict=True)
    best = gpucvi.select(X)
    weights = Tensor(np.ones(90), is_cuda=is_cuda, **options)
    results = [
        best.labels,
        best.predict(X),
        gpucvi.KMeans(3).fit(X, sample_weight=weights).predict(X),
        gpucvi.sweep(X, gpucvi.KMeans(3))[0],
        gpucvi.assign_noise(X, labels),
        gpucvi.consensus([labels, labels], n_clusters=3),
        gpucvi.stability(X, gpucvi.KMeans(3), n_resamples=2).labels,
    ]
    for result in results:
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, TRUTH)
    assert gpucvi.metrics.silhouette_score(X, labels) == gpucvi.silhouette_score(ROWS, TRUTH)
    assert gpucvi.contingency_matrix(labels, TRUTH).trace() == 90
    assert gpucvi.plot_clusters(X, labels, ax=Figure().add_subplot()).has_data()


def test_asking_for_cuda_without_cupy_names_the_cause(no_cupy):
    with pytest.raises(RuntimeError, match="CuPy is not installed"):
        gpucvi.select(Tensor(ROWS, is_cuda=True), backend="cuda")


@KINDS
def test_a_bad_cell_of_a_tensor_is_named(options):
    with pytest.raises(ValueError, match="NaN in row 1, column 0"):
        gpucvi.KMeans(1).fit(Tensor(np.array([[0], [np.nan]]), **options))


@KINDS
def test_with_cupy_a_tensor_stays_on_the_device(emulated, options):
    import cupy

    X = Tensor(ROWS, is_cuda=True, **options)
    points = read_points(get_backend("auto", X), X)
    assert isinstance(points, cupy.ndarray)
    np.testing.assert_array_equal(points.get(), ROWS, strict=True)
    assert isinstance(gpucvi.boundary_points(X, backend="cpu"), cupy.ndarray)


def test_cupy_arrays_come_to_the_host_if_the_card_is_not_usable(emulated, no_cupy):
    import cupy

    found = gpucvi.KMeans(3).fit(cupy.asarray(ROWS))
    assert (found.backend_, found.labels_.tolist()) == ("cpu", TRUTH.tolist())
