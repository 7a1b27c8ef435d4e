"""What users may pass as data, and that the number of threads changes nothing."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpucvi
from gpucvi._runtime import threads
from gpucvi.data.dataset import read_dataset
from tests.reference import dense

GRID = dense.make_rows("tied", 80)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return GRID.__dlpack__(**options)

    def __dlpack_device__(self):
        return GRID.__dlpack_device__()


@pytest.mark.parametrize(
    "X",
    [
        GRID.tolist(),
        GRID.astype(np.int16),
        GRID.astype(np.float16),
        GRID.astype(">f8"),
        np.asfortranarray(GRID),
        np.repeat(GRID, 2, axis=1)[:, ::2],
        np.broadcast_to(GRID, GRID.shape),
        pd.DataFrame(GRID).astype("Int64"),
        OnlyDLPack(),
    ],
    ids=[
        "list",
        "int16",
        "half",
        "big-endian",
        "Fortran",
        "strided",
        "read-only",
        "nullable",
        "DLPack",
    ],
)
def test_every_form_gives_the_same_answer(X, backend):
    np.testing.assert_array_equal(
        gpucvi.boundary_points(X, backend=backend), dense.landscape(GRID)[0]
    )


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [2, np.nan]], "NaN in row 1, column 1"),
        (pd.DataFrame({"a": [0, 1], "b": [-np.inf, 2]}), "infinity in row 0, column 'b'"),
        (pd.DataFrame({"a": [0, 1], "b": [2, None]}, dtype="Int64"), "NaN in row 1, column 'b'"),
        (pd.DataFrame({"a": [0, 1], "b": [2, "n/a"]}), "'n/a' in row 1, column 'b'"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column 0"),
        ([[0, 1], [2]], "differ in length"),
        ([0, 1, 2], r"reshape\(-1, 1\)"),
        (np.empty((0, 2)), r"\(0, 2\)"),
        ([[1j]], "real numbers"),
        ([[0], [1e200]], "Rescale"),
        ([[0], [1e-200]], "Rescale"),
    ],
)
def test_bad_data_names_the_cell_or_the_cause(X, message, backend):
    with pytest.raises(ValueError, match=message):
        gpucvi.boundary_points(X, backend=backend)


def test_sparse_data_and_zero_rows_are_refused_by_name():
    with pytest.raises(TypeError, match="toarray"):
        gpucvi.boundary_points(scipy.sparse.csr_array(GRID))
    with pytest.raises(ValueError, match="Row 1 of X is all zeros"):
        gpucvi.boundary_points([[1, 2], [0, 0]], metric="cosine")


def test_the_environment_sets_the_default_backend(monkeypatch):
    monkeypatch.setenv("GPUCVI_BACKEND", "tpu")
    with pytest.raises(ValueError, match="GPUCVI_BACKEND"):
        gpucvi.boundary_points(GRID)
    assert gpucvi.boundary_points(GRID, backend="cpu").any()


def test_device_input_gets_device_output(cuda):
    import cupy

    X, labels = cupy.asarray(GRID), cupy.asarray(np.arange(80) % 3 - 1)
    best = gpucvi.select(X)
    results = [best.labels, best.noise, best.certainty, best.predict(X), gpucvi.boundary_points(X)]
    results += [gpucvi.assign_noise(X, labels), gpucvi.cvibi(X, [labels]).labels]
    assert all(isinstance(result, cupy.ndarray) for result in results)


def test_the_thread_count_changes_nothing(monkeypatch):
    X = (
        np.random.default_rng(0).integers(300, size=(40_000, 2))
        + 400 * (np.arange(40_000) % 3)[:, None]
    )

    monkeypatch.setattr("gpucvi.data.dataset._SMALL", 0)  # so that tasks run side by side

    def answers(n_threads):
        monkeypatch.setattr(threads, "thread_count", lambda: n_threads)
        threads._pool.cache_clear()
        sweep = gpucvi.sweep(X, gpucvi.DBSCAN(), eps=[3, 5, 9]) + gpucvi.sweep(X, gpucvi.KMeans(5))
        curves = gpucvi.cvibi(X, sweep).candidates[["bou", "chain_sum"]].to_numpy()
        return [*sweep.values(), curves, gpucvi.dce_ivi_score(X, sweep[3]), gpucvi.select(X).labels]

    for alone, together in zip(answers(1), answers(5), strict=True):
        np.testing.assert_array_equal(alone, together)
    threads._pool.cache_clear()


def test_a_million_equal_rows():
    X = np.zeros((1_000_000, 2))
    assert gpucvi.boundary_points(X).all()
    assert gpucvi.select(X).n_clusters == 1


@pytest.mark.parametrize(
    "call", [gpucvi.boundary_points, gpucvi.select, gpucvi.DCEIVI().fit_predict]
)
def test_a_call_lets_go_of_the_data_without_a_collection(call):
    X = dense.make_rows("random", 300)
    call(X)  # compiling leaves cycles of its own
    gc.disable()
    try:
        X = X.copy()
        alive = weakref.ref(X)
        call(X)
        del X
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [2, 16, 83, 150])  # less than a vector, and ragged tiles
def test_a_matrix_is_checked_and_evened_out_in_every_cell(backend, dtype, n):
    random = np.random.default_rng(n)
    even = (random.integers(4, 8, (n, n)) / 4).astype(dtype)
    even = np.minimum(even, even.T)
    np.fill_diagonal(even, 0)

    def read(matrix):
        data = read_dataset(matrix, "precomputed", backend, ["precomputed"])
        return data.backend.arrays.to_host(data.X)

    np.testing.assert_array_equal(read(even), even)
    rounded = even + (1e-6 * random.random((n, n))).astype(dtype)
    np.testing.assert_array_equal(read(rounded), np.minimum(rounded, rounded.T))
    for row, column in (0, n - 1), (n - 1, n - 2), random.choice(n, 2, replace=False):
        wrong = even.copy()
        wrong[row, column] += 0.01
        with pytest.raises(
            ValueError, match=rf"X\[{min(row, column)}, {max(row, column)}\] differ"
        ):
            read(wrong)
        wrong[row, column] = -2
        with pytest.raises(ValueError, match=f"holds -2 in row {row}, column {column},"):
            read(wrong)


@pytest.mark.parametrize(
    "call",
    [
        gpucvi.disco_score,
        gpucvi.dcsi_score,
        gpucvi.assign_noise,
        lambda X, _, **options: gpucvi.DBSCAN(**options).fit(X),
    ],
)
def test_similarities_and_condensed_distances_are_refused_by_name(call, backend):
    x, labels = np.arange(8.0), [0, 0, 0, -1, 1, 1, 1, 1]
    distances = abs(x - x[:, None])
    with pytest.raises(ValueError, match="rather than similarities"):
        call(np.exp(-distances), labels, metric="precomputed", backend=backend)
    with pytest.raises(ValueError, match="squareform"):
        call(distances[np.triu_indices(8, 1)], labels, metric="precomputed", backend=backend)


@pytest.mark.parametrize(
    "model", [gpucvi.GraphLinkage(2), gpucvi.TreeCut(2), gpucvi.DensityPeaks(2, cutoff=3)]
)
def test_rows_repeated_by_the_thousand_stay_in_their_groups(model):
    random = np.random.default_rng(0)
    groups = np.arange(300_000) % 2
    X = random.integers(6, size=(len(groups), 2)) + 30 * groups[:, None]
    np.testing.assert_array_equal(model.fit_predict(X), groups)
