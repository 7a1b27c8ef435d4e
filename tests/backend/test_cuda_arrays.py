"""Moving arrays to the device, and the stand-in's likeness to CuPy, which a real GPU checks too."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gpucvi.backend import cuda_problem, get_backend, on_device
from tests.emulation import emulated_cupy

VALUES = np.arange(6.0).reshape(3, 2)


def offer(array, *names):
    """Return an object that exposes an array by the named protocol alone."""
    return SimpleNamespace(owner=array, **{name: getattr(array, name) for name in names})


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        VALUES.tolist(),
        VALUES.astype(">f8"),
        VALUES.astype(np.longdouble),
        np.asfortranarray(VALUES),
        offer(VALUES, "__dlpack__", "__dlpack_device__"),
    ],
)
def test_host_data_goes_there_and_back(cuda, data):
    arrays = get_backend(cuda).arrays
    sent = arrays.asarray(data)
    assert on_device(sent)
    np.testing.assert_array_equal(arrays.to_host(sent), VALUES, strict=True)


@pytest.mark.parametrize(
    "protocol", [("__cuda_array_interface__",), ("__dlpack__", "__dlpack_device__")]
)
def test_device_data_is_not_copied(cuda, protocol):
    arrays = get_backend(cuda).arrays
    sent = arrays.asarray(VALUES)
    assert arrays.asarray(sent) is sent
    assert arrays.asarray(offer(sent, *protocol)).data.ptr == sent.data.ptr
    np.testing.assert_array_equal(get_backend("cpu").arrays.asarray(offer(sent, *protocol)), VALUES)


def test_cudf_tables_come_with_nulls_as_nan(cuda):
    import cupy

    class Table(np.ma.MaskedArray):
        __module__ = "cudf.core.dataframe"

        def to_cupy(self, na_value=None):
            if np.ma.is_masked(self) and na_value is None:
                raise ValueError("Column must have no nulls.")
            return cupy.asarray(np.asarray(self.filled(na_value)))

    arrays = get_backend(cuda).arrays
    np.testing.assert_array_equal(arrays.asarray(Table([1, 2])).get(), [1, 2], strict=True)
    np.testing.assert_array_equal(arrays.asarray(Table([1, 2], [0, 1])).get(), [1, np.nan])


def test_text_is_refused(cuda):
    with pytest.raises(ValueError, match="only numbers"):
        get_backend(cuda).arrays.asarray(np.array(["a"]))


def test_take_tasks_and_blocks(backend):
    arrays = get_backend(backend).arrays
    taken = arrays.take(arrays.asarray(VALUES), arrays.asarray(np.array([2, -1, 0], np.int32)))
    np.testing.assert_array_equal(arrays.to_host(taken), VALUES[[2, 2, 0]])
    assert arrays.run_tasks(str, range(3)) == ["0", "1", "2"]
    blocks = arrays.run_blocks(lambda block: range(100)[block], 100, width=1 << 20)
    assert len(blocks) > 1
    assert [row for block in blocks for row in block] == list(range(100))


@pytest.mark.parametrize(
    "mistake",
    [
        "np.asarray(x)",
        "np.ones(3)[x.argsort()]",
        "x + np.ones(3)",
        "np.ones(3) * x",
        "x == [1, 2, 3]",
        "cupy.sqrt(np.ones(3))",
        "cupy.where(np.ones(3, bool), x, x)",
        "cupy.concatenate([x, np.ones(3)])",
        "cupy.lexsort((x, x))",
        "range(x.argmax())",
        "round(x.sum())",
        "x.max(initial=0)",
        "cupy.divide(x, x, where=x > 0)",
        "cupy.maximum.accumulate(x)",
        "x.argsort(kind='mergesort')",
        "cupy.errstate",
        "x.flags.writeable",
    ],
)
def test_device_arrays_refuse_host_habits(cuda, mistake):
    import cupy

    with pytest.raises((TypeError, AttributeError, NotImplementedError, ValueError, IndexError)):
        eval(mistake, {"np": np, "cupy": cupy, "x": cupy.ones(3)})


def test_results_stay_on_the_device(cuda):
    import cupy

    x = cupy.arange(3.0)
    first = x[0]
    for result in first, x.sum(), np.max(x), cupy.count_nonzero(x), np.float64(1) < x[2], x @ x:
        assert isinstance(result, cupy.ndarray)
        assert result.shape == ()
    x += 5
    assert float(first) == 5  # an element is a view


def test_emulation_leaves_no_trace():
    def observe():
        modules = {name for name in sys.modules if name.startswith("gpucvi.backend.cuda")}
        return cuda_problem(), get_backend("auto", large).name, sys.modules.get("cupy"), modules

    large = np.empty(1_000_000)
    before = observe()
    with emulated_cupy():
        assert "emulated" in get_backend("cuda").trees.cupy.__version__
    assert observe() == before


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_extremes_by_index_keep_every_bit(backend, dtype, index_type):
    arrays, random = get_backend(backend).arrays, np.random.default_rng(0)
    indices = random.integers(40, size=300).astype(index_type)
    values = random.normal(size=344) * 1000
    if dtype == np.float64:  # float32 holds neither these digits nor these sizes
        values *= 10.0 ** random.choice([-200, 0, 200], 344)
        values[::23] = random.choice([0.0, -0.0, np.inf, -np.inf], 15)
    start, values = np.split(values.astype(dtype), [44])
    for move, pick in (arrays.lower_at, min), (arrays.raise_at, max):
        targets = arrays.asarray(start.copy())
        move(targets, arrays.asarray(indices), arrays.asarray(values))
        expected = [pick([first, *values[indices == i]]) for i, first in enumerate(start)]
        assert arrays.to_host(targets).tolist() == expected


def test_auto_takes_the_gpu_only_for_work_that_gains(cuda, monkeypatch):
    import cupy

    import gpucvi
    from gpucvi.backend import work

    monkeypatch.delenv("GPUCVI_BACKEND", raising=False)
    wide, tall = (np.broadcast_to(0.0, shape) for shape in [(300, 10**6), (10**8, 2)])
    for kind in work.CENTRES, work.NEIGHBORS, work.PAIRS, work.SELECTION:
        chosen = [get_backend("auto", data, kind).name for data in (wide, tall, [[0.0]], None)]
        assert chosen == ["cpu", "cuda", "cpu", "cpu"]
    assert get_backend("auto", tall, work.ONE_PASS).name == "cpu"
    assert get_backend("auto", cupy.zeros(1), work.ONE_PASS).name == "cuda"

    X = np.random.default_rng(0).normal(size=(100_000, 2))
    assert get_backend("auto", X, work.NEIGHBORS).name == "cuda"
    assert gpucvi.KMeans(2, max_iter=1).fit(X).backend_ == "cpu"


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda X: X[::-1, ::2]])
@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_large_array_arrives_whole(cuda, arrange, dtype):
    X = arrange(np.random.default_rng(0).random((20_000, 60)).astype(dtype))
    X.flags.writeable = False
    np.testing.assert_array_equal(get_backend(cuda).arrays.asarray(X).get(), X)
