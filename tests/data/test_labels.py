from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gpucvi.backend import get_backend
from gpucvi.data.labels import group_like_rows, read_labels


def read(backend, labels, n_rows=None):
    device = get_backend(backend)
    partition = read_labels(device, labels, n_rows)
    assert partition.labels.dtype == np.int32
    return device.arrays.to_host(partition.labels).tolist(), partition.n_clusters


def by_first_row(values):
    seen = {}
    codes = [-1 if value == -1 else seen.setdefault(value, len(seen)) for value in values]
    return codes, len(seen)


WORDS = ["b", "-1", "a", "b", "c"]
NUMBERS = [7, -1, 3, 7, 2]


@pytest.mark.parametrize(
    "labels",
    [
        NUMBERS,
        tuple(WORDS),
        ["b", -1, 3, "b", 2.0],
        [2**63 + 1, -1, 2**63, 2**63 + 1, 0],
        [10**30, -1, 10**30 + 1, 10**30, 0],
        *(np.array(NUMBERS, dtype) for dtype in ("i1", "i2", ">i4", "i8", "f2", "f4", "f8", "O")),
        *(np.array(WORDS, dtype) for dtype in ("U", "S", "O", "T")),
        np.array([2**63 - 1, -1, 2**63 - 2, 2**63 - 1, 0]),
        np.array([1e300, -1, 2e300, 1e300, 0]),
        np.repeat(NUMBERS, 2)[::2],
        np.array(NUMBERS)[:, None],
        np.ma.array(NUMBERS),
        pd.Series(NUMBERS, index=[4, 3, 2, 1, 0]),
        pd.Series(NUMBERS, dtype="Int64"),
        pd.array(NUMBERS, dtype="int64[pyarrow]"),
        pd.Series(NUMBERS, dtype="category"),
        pd.Series(WORDS),
        pd.Index(WORDS),
        pd.Categorical(WORDS, categories=["unused", "c", "b", "a", "-1"]),
        pd.DataFrame({"label": WORDS}),
    ],
)
def test_every_kind_of_label_is_numbered_by_first_row(labels, backend):
    assert read(backend, labels, 5) == ([0, -1, 1, 0, 2], 3)


def test_unsigned_and_boolean_labels_have_no_noise(backend):
    assert read(backend, np.array([2**64 - 1, 0, 2**64 - 2], np.uint64)) == ([0, 1, 2], 3)
    assert read(backend, np.array([255, 0, 255], np.uint8)) == ([0, 1, 0], 2)
    assert read(backend, [True, False, True]) == ([0, 1, 0], 2)
    assert read(backend, [-1, -1]) == ([-1, -1], 0)


@pytest.mark.parametrize("stride", [1, 1000, 2**40])
@pytest.mark.parametrize("n_values", [3, 2000])
def test_random_labels_match_the_definition(n_values, stride, backend):
    labels = np.random.default_rng(0).integers(0, n_values, 3001) * stride - 1
    before = labels.copy()
    assert read(backend, labels) == by_first_row(labels.tolist())
    np.testing.assert_array_equal(labels, before)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.array([0, 1, np.nan]), "missing value .* row 2"),
        ([0, None, 1], "missing value .* row 1"),
        (["a", "b", float("nan")], "missing value .* row 2"),
        (pd.Series([0, None, 1], dtype="Int64"), "missing value .* row 1"),
        (pd.Categorical(["a", None, "b"]), "missing value .* row 1"),
        (np.ma.array([0, 1, 2], mask=[0, 1, 0]), "missing value .* row 1"),
        (np.array([0, 0.5, 1]), "0.5 in row 1"),
        ([0, 0, 1.5], "1.5 in row 2"),
        (np.array([0, np.inf, 1]), "inf in row 1"),
        ([0, float("inf"), 1], "inf in row 1"),
        (np.array([0, 1j, 1]), "1j in row 1"),
        (np.zeros((3, 2)), r"shape \(rows,\).*\(3, 2\)"),
        ([[0], [1, 2], [3]], "one label a row"),
        ([{}, {}, {}], "integers or strings"),
        ("abc", "not str"),
        (None, "not NoneType"),
        ([0, 1], "2 labels, but there are 3 rows"),
    ],
)
def test_bad_labels_get_a_named_error(labels, message, backend):
    with pytest.raises(ValueError, match=message):
        read(backend, labels, 3)


def test_empty_labels_are_refused(backend):
    with pytest.raises(ValueError, match="empty"):
        read(backend, [])


@pytest.mark.parametrize("n_partitions", [1, 3, 70])  # 70 digits do not fit one key
def test_like_rows_share_a_group(n_partitions, backend):
    random, device = np.random.default_rng(1), get_backend(backend)
    table = random.integers(-1, 4, (n_partitions, 60))[:, random.integers(0, 60, 200)]
    groups, rows = group_like_rows(device, [read_labels(device, row) for row in table])
    labels, rows = device.arrays.to_host(groups.labels), device.arrays.to_host(rows)
    assert (labels.tolist(), groups.n_clusters) == by_first_row(map(tuple, table.T))
    np.testing.assert_array_equal(labels[rows], np.arange(groups.n_clusters))


def test_device_arrays_are_read_on_both_backends(cuda):
    import cupy

    for where in cuda, "cpu":
        assert read(where, cupy.asarray(NUMBERS)) == ([0, -1, 1, 0, 2], 3)
        with pytest.raises(ValueError, match=r"missing value .* row 1"):
            read(where, cupy.asarray([0, np.nan]))


def test_cudf_series_are_encoded_on_the_device(cuda):
    import cupy

    def offer(values, dtype=None):
        series = pd.Series(values, dtype=dtype)
        codes, distinct = series.factorize()
        parts = {
            "__module__": "cudf.core.series",
            "__len__": lambda self: len(series),
            "dtype": series.dtype,
            "to_cupy": lambda self: cupy.asarray(series.to_numpy()),
            "factorize": lambda self: (
                cupy.asarray(codes),
                SimpleNamespace(to_pandas=lambda: distinct),
            ),
        }
        return type("Series", (), parts)()

    for series in offer(NUMBERS), offer(WORDS), offer(WORDS, "category"):
        assert read(cuda, series) == read("cpu", series) == ([0, -1, 1, 0, 2], 3)
    with pytest.raises(ValueError, match=r"missing value .* row 1"):
        read(cuda, offer(["a", None]))


def test_a_result_given_as_labels_is_named():
    import gpucvi

    X = np.arange(8.0)[:, None]
    result = gpucvi.cvibi(X, [[0, 0, 0, 0, 1, 1, 1, 1]])
    with pytest.raises(ValueError, match=r"give its \.labels"):
        gpucvi.silhouette_score(X, result)


@pytest.mark.parametrize(
    "labels",
    [
        [5, 5, 7, 9],
        [5, 5, 2**40, 9],
        [5, 5, 2**63, 2**63 + 1],
        [5, 5.0, 7, 9],
        [5, 5, "7", 7],
        np.array([5, 5, 2.0**40, 2.0**40 + 1]),
    ],
)
def test_numbers_that_outgrow_their_first_type(labels):
    assert read_labels(get_backend("cpu"), labels).labels.tolist() == [0, 0, 1, 2]
