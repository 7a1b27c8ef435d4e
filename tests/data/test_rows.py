"""`Rows` gives what `read_dataset` gives, a block at a time."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpucvi
from gpucvi.data import rows as module
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.file_maps import UnreachableFileError
from gpucvi.data.preprocessing import fit_encoder
from gpucvi.data.rows import read_rows
from gpucvi.io import parquet as parquet_reader

NARROW = [np.int8, np.uint8, np.float16]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_VALUES", {"cpu": 200, "cuda": 200})


def matrix(dtype, n=90, d=7):
    return np.random.default_rng(0).uniform(1, 100, (n, d)).astype(dtype)


def first_columns(data):
    return Dataset(data.backend, data.X[:, :2] * 2, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [*NARROW, np.int64, np.float32, np.float64, ">f4"])
def test_values_are_those_of_read_dataset(backend, metric, dtype):
    X = np.asfortranarray(matrix(dtype))
    rows = read_rows(X, metric, backend)
    host = rows.backend.arrays.to_host
    expected = host(read_dataset(X, metric, backend).X)
    expected = expected.astype(np.float32) if dtype in NARROW else expected
    np.testing.assert_array_equal(host(rows.whole().X), expected, strict=True)
    for numbers in np.array([80, 3, 3]), rows.xp.asarray([80, 3, 3]):
        np.testing.assert_array_equal(host(rows.take(numbers).X), expected[[80, 3, 3]])
    seen = rows.mapped(first_columns)
    assert (seen.n_rows, seen.n_features, seen.metric) == (90, 2, "euclidean")
    np.testing.assert_array_equal(host(seen.whole().X), 2 * expected[:, :2])


def test_whole_is_kept_and_not_copied(backend):
    X = gpucvi.backend.get_backend(backend).arrays.asarray(matrix(np.float32))
    rows = read_rows(X, backend=backend)
    assert rows.whole() is rows.whole()
    assert rows.xp.shares_memory(rows.whole().X, X)
    assert rows.xp.shares_memory(rows.mapped(lambda data: data).whole().X, X)
    assert type(rows.export(rows.xp.zeros(2))) is type(X)


def spoiled(value, dtype=np.float64, whole_row=False):
    X = matrix(dtype)
    X[71, slice(None) if whole_row else 4] = value
    return X


@pytest.mark.parametrize(
    "X",
    [
        spoiled(np.nan),
        spoiled(np.inf, np.float16),
        spoiled(1e200),
        matrix(float) * 1e-200,
        spoiled(0, np.int8, whole_row=True),
        pd.DataFrame(spoiled(np.nan)).add_prefix("x"),
        np.ones(5),
        np.ones((0, 3)),
        np.ones((3, 3), complex),
    ],
)
def test_errors_are_those_of_read_dataset(X):
    messages = []
    for read in read_dataset, read_rows:
        with pytest.raises(ValueError, match="X") as error:
            read(X, "cosine", "cpu")
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_a_mapped_file_is_pickled_by_name(tmp_path):
    X, path = matrix(np.int8, 5000), tmp_path / "rows.npy"
    np.save(path, X)
    rows = read_rows(np.load(path, mmap_mode="r")[:99:-2, 1:], backend="cpu")
    by_name, by_value = pickle.dumps(rows), pickle.dumps(rows.copy(send_values=True))
    assert len(by_name) < 1000
    np.testing.assert_array_equal(pickle.loads(by_name).whole().X, X[:99:-2, 1:])

    changed = np.load(path, mmap_mode="c")
    changed[7] = 0
    assert not pickle.loads(pickle.dumps(read_rows(changed, backend="cpu"))).X[7].any()

    np.save(tmp_path / "other.npy", X + 1)
    (tmp_path / "other.npy").replace(path)
    with pytest.raises(UnreachableFileError):
        pickle.loads(by_name)
    np.testing.assert_array_equal(pickle.loads(by_value).whole().X, X[:99:-2, 1:])


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_files_are_never_widened(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(module, "_BLOCK_VALUES", {"cpu": 1 << 16})
    np.save(tmp_path / "rows.npy", matrix(dtype, 60_000, 128))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    read_rows(fit_encoder(X[:2000], metric="cosine")[1].X, "cosine", "cpu")  # loads the kernels
    tracemalloc.start()
    with gpucvi.limits(n_jobs=2):
        rows = read_rows(fit_encoder(X, metric="cosine")[1].X, "cosine", "cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(rows.X, X)
    assert peak < X.size


@pytest.mark.parametrize("dtype", NARROW)
def test_parquet_vectors_keep_their_type(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(parquet_reader, "_BATCH", 100)
    X = matrix(dtype)
    column = pa.FixedSizeListArray.from_arrays(X.ravel(), 7)
    parquet.write_table(pa.table({"embedding": column}), tmp_path / "rows.parquet")
    encoded = fit_encoder(gpucvi.read_features(tmp_path / "rows.parquet"))[1]
    np.testing.assert_array_equal(encoded.X, X, strict=True)


def test_narrow_rows_are_filled_and_centred_in_float32():
    X = spoiled(np.nan, np.float16)
    for metric in "euclidean", "correlation":
        narrow, wide = (fit_encoder(rows, metric=metric)[1].X for rows in (X, X.astype("f4")))
        np.testing.assert_array_equal(narrow, wide, strict=True)
    with pytest.raises(ValueError, match="infinity in row 71"):
        fit_encoder(spoiled(-np.inf, np.float16))
