"""A file past the limits is refused before it is expanded, and one within them is read."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpucvi._runtime.errors import TooLargeError
from gpucvi.io.cells import read_text
from gpucvi.io.formats import read_table
from tests.io.support import prepare

X = np.random.default_rng(0).normal(size=(30, 2))


def pack_zip(content, name="a.csv"):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
        archive.writestr(f"__MACOSX/._{name}", b"")
    return packed.getvalue()


PACK = {
    ".gz": gzip.compress,
    ".bz2": lambda content: bz2.compress(content, 1),
    ".xz": lambda content: lzma.compress(content, preset=0),
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".zip": pack_zip,
}


def refusal_peak(path, message):
    """Return the most bytes that Python and NumPy held while a file was refused."""
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match=message):
            read_table(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize("kept", [True, False])
def test_compressed_text_is_read_whole(tmp_path, monkeypatch, suffix, kept):
    if not kept:  # measured first, and then decompressed again
        monkeypatch.setattr("gpucvi.io.compression._FEWEST_JUDGED", 1000)
        monkeypatch.setattr("gpucvi.io.compression._CHUNK_BYTES", 700)
    rows = np.tile(X, (200, 1))
    path = tmp_path / f"a.csv{suffix}"
    path.write_bytes(PACK[suffix](pd.DataFrame(rows, columns=["x", "y"]).to_csv().encode()))
    np.testing.assert_array_equal(prepare(read_table(path)).X, rows)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="cannot be read as text"):
        read_table(path)


@pytest.mark.parametrize("suffix", PACK)
def test_every_compression_has_the_limit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("gpucvi.io.limits.MOST_BYTES", 10**5)
    text = b"a,b\n" + b"1,2\n7,5\n" * 10_000  # 80 kB as text, but 320 kB as a table
    (tmp_path / f"a{suffix}").write_bytes(PACK[suffix](text))
    with pytest.raises(TooLargeError, match=r"over the limit.*decompress it"):
        read_table(tmp_path / f"a{suffix}")
    (tmp_path / "a.csv").write_bytes(text)
    assert read_table(tmp_path / "a.csv").n_rows == 20_000


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"1.5,2.5\n", "GB or more, over the limit of 16 GB"), (b"11111111", "10,000,000 char")],
)
def test_25_gb_of_text_are_refused_in_little_memory(tmp_path, text, message):
    (tmp_path / "a.gz").write_bytes(gzip.compress(text * 625_000) * 5000)
    assert refusal_peak(tmp_path / "a.gz", message) < 500e6


def test_free_memory_is_a_limit_too(tmp_path, monkeypatch):
    monkeypatch.setattr("gpucvi.backend.cpu.memory.free_bytes", lambda: 100)
    np.savez(tmp_path / "a.npz", X=X)
    with pytest.raises(TooLargeError, match="of free memory"):
        read_table(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.h5ad.gz", "a.tar.gz", "a.zip"])
def test_a_packed_binary_file_is_to_be_unpacked(tmp_path, name):
    (tmp_path / name).write_bytes(pack_zip(b"", "a.xlsx"))
    with pytest.raises(ValueError, match="Unpack it"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("separator", ",;\t ")
def test_a_million_columns_of_text(tmp_path, separator):
    (tmp_path / "a.csv").write_text((separator.join("12" * 500_000) + "\n") * 6)
    assert refusal_peak(tmp_path / "a.csv", "limit of 100,000.*transpose") < 20e6


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".parquet"])
def test_a_million_columns_of_an_array(tmp_path, suffix):
    wide, path = np.zeros((6, 1_000_000), np.float16), tmp_path / f"a{suffix}"
    if suffix == ".parquet":
        parquet.write_table(pa.table({"vector": list(wide.astype(np.float32))}), path)
    else:
        (np.save if suffix == ".npy" else np.savez)(path, wide)
    assert refusal_peak(path, "limit of 100,000") < 5e6


@pytest.mark.parametrize("n_columns", [11, 40])
def test_too_many_columns_of_parquet(tmp_path, monkeypatch, n_columns):
    monkeypatch.setattr("gpucvi.io.limits.MOST_COLUMNS", 10)
    parquet.write_table(pa.table({f"c{j}": [1.5] for j in range(n_columns)}), tmp_path / "a.pq")
    with pytest.raises(TooLargeError, match="more columns than the limit of 10"):
        read_table(tmp_path / "a.pq")


def test_30_000_genes_are_within_the_limits(tmp_path):
    counts = np.random.default_rng(0).poisson(0.1, (6, 30_000))
    np.savez_compressed(tmp_path / "a.npz", counts)
    np.testing.assert_array_equal(prepare(read_table(tmp_path / "a.npz")).X, counts)


@pytest.mark.parametrize("column", [[0.0] * 200_000, [[0.0] * 100] * 2000, ["x" * 10_000] * 200])
def test_parquet_counts_each_copy_of_a_value(tmp_path, monkeypatch, column):
    parquet.write_table(pa.table({"a": column}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").n_rows == len(column)
    monkeypatch.setattr("gpucvi.io.limits.MOST_BYTES", 10**6)
    with pytest.raises(TooLargeError, match="would expand"):
        read_table(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    "cells", [{"A1": 1, "Z1000": 2}, {f"A{r}": " " * 30_000 + str(r) for r in range(1, 50)}]
)
def test_a_workbook_counts_its_text_and_its_empty_cells(tmp_path, monkeypatch, cells):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for place, value in cells.items():
        book.active[place] = value
    book.save(tmp_path / "a.xlsx")
    monkeypatch.setattr("gpucvi.io.limits.MOST_BYTES", 10**6)
    with pytest.raises(TooLargeError, match="would expand"):
        read_table(tmp_path / "a.xlsx")


def write_headers(path, **shapes):
    """Write X and y, and arrays that lack their values, so that reading one fails."""
    np.savez_compressed(path, X=X, y=np.arange(30) % 3, notes=np.array([{}] * 30))
    with zipfile.ZipFile(path, "a") as archive:
        for name, shape in shapes.items():
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "<f8", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)


def test_an_archive_is_read_only_where_it_is_needed(tmp_path):
    write_headers(tmp_path / "a.npz", huge=(3_000_000, 1000), weights=(30,))
    table = read_table(tmp_path / "a.npz", part="X")
    features = prepare(table)
    np.testing.assert_array_equal(features.X, X)
    assert (table.part, list(features.left_out)) == ("X", ["y", "notes", "weights"])
    assert read_text(table, "y").to_pylist() == ["0", "1", "2"] * 10
    with pytest.raises(ValueError, match="cannot be read"):
        read_text(table, "weights")
    with pytest.raises(TooLargeError, match="24 GB or more, over the limit of 16 GB"):
        read_table(tmp_path / "a.npz", part="huge")
