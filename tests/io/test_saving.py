"""Saving a selection, and opening it again."""

import dataclasses
import hashlib
import io
import json
import os
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpucvi
from gpucvi.explain.excerpt import Measurements
from gpucvi.io.folder import ResultFolder
from gpucvi.selection.result import Alternative

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "selection_format_1"
GROUPS = np.arange(160) % 4
CENTRES = np.array([[0, 0], [9, 0], [60, 60], [69, 60]])
X = pd.DataFrame(CENTRES[GROUPS] + np.random.default_rng(0).normal(size=(160, 2)), None, ["a", "b"])


@pytest.fixture(scope="module")
def best():
    pairs = Alternative("pairs", 2, support=1.5, labels=GROUPS // 2, confidence=0.25)
    return dataclasses.replace(gpucvi.select(X, backend="cpu"), alternatives=[pairs])


def assert_same(found, expected):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, float):
        np.testing.assert_equal(found, expected)  # NaN equals NaN
    elif isinstance(expected, list | Measurements):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {}),
        (X.to_numpy("float32"), {"scale": "standard", "n_clusters": (2, 3)}),
        (X + 5, {"scale": "pca", "metric": "cosine", "algorithms": ["KMeans"]}),
        (X, {"candidates": {"=four": GROUPS, "two": GROUPS // 2, "none": GROUPS * 0 - 1}}),
        (X, {"time_budget": 1e-9, "criterion": "silhouette"}),
        (np.zeros((2, 1)), {}),
    ],
)
def test_everything_comes_back(tmp_path, data, options):
    best = gpucvi.select(data, backend="cpu", **options)
    best.save(tmp_path / "new" / "folder")
    loaded = gpucvi.load(str(tmp_path / "new" / "folder"))
    assert_same(loaded, best)
    np.testing.assert_array_equal(loaded.predict(data), best.labels)


def test_a_result_on_the_device_loads_on_the_host(tmp_path, cuda):
    import cupy

    best = gpucvi.select(cupy.asarray(X.to_numpy()[:40]), time_budget=1e-9)
    best.save(tmp_path)
    assert_same(gpucvi.load(tmp_path).labels, cupy.asnumpy(best.labels))


def test_unusual_parameters(tmp_path, best):
    params = {"eps": np.inf, "pair": (1, np.int8(2)), "weights": {0: 0.5}, "$type": None}
    odd = {"init": np.eye(2, dtype="float32"), "metric": len}
    table = best.table.iloc[:2].assign(params=[params, odd])
    dataclasses.replace(best, params=odd, table=table).save(tmp_path)
    loaded = gpucvi.load(tmp_path)
    assert loaded.table.params.iloc[0] == params
    assert_same(loaded.params["init"], odd["init"])
    assert loaded.params["metric"] == repr(len)


def test_columns_are_matched_by_name(tmp_path, best):
    best.save(tmp_path)
    loaded = gpucvi.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict(X.assign(c="text")[["c", "b", "a"]]), best.labels)
    with pytest.raises(ValueError, match="'b'"):
        loaded.predict(X.rename(columns={"b": "B"}))


def test_the_tables_open_without_gpucvi(tmp_path, best):
    best.save(tmp_path)
    labels, rows = (pd.read_csv(tmp_path / name) for name in ("labels.csv", "certainty.csv"))
    assert list(labels) == ["row", "cluster", "noise"]
    np.testing.assert_array_equal(labels.cluster, best.labels)
    np.testing.assert_allclose(rows.certainty, best.certainty, atol=5.1e-4)
    np.testing.assert_array_equal(rows.alternative_1, best.alternatives[0].labels)


def test_only_force_overwrites_other_work(tmp_path, best):
    (tmp_path / "notes.txt").write_text("mine")
    best.save(tmp_path)
    gpucvi.load(tmp_path).save(tmp_path)  # the same result
    before, other = contents(tmp_path), dataclasses.replace(best, confidence=0.125)
    with pytest.raises(ValueError, match="force=True"):
        other.save(tmp_path)
    assert contents(tmp_path) == before
    (tmp_path / "labels.csv").write_text("edited")
    assert gpucvi.load(tmp_path).name == best.name
    with pytest.raises(ValueError, match=r"labels.csv has changed.*force=True"):
        best.save(tmp_path)
    other.save(tmp_path, force=True)
    assert gpucvi.load(tmp_path).confidence == 0.125
    with pytest.raises(ValueError, match=r"is not a folder. Give another folder\.$"):
        best.save(tmp_path / "notes.txt", force=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_force_removes_what_is_left_of_the_earlier_result(tmp_path, best):
    folder, names = tmp_path / "out", ["report.html", "edited.csv", "input.csv", "../outside.csv"]
    folder.mkdir()
    for name in names:
        (folder / name).write_bytes(b"old")
    digests = dict.fromkeys(names, hashlib.sha256(b"old").hexdigest())
    (folder / "edited.csv").write_bytes(b"mine")
    earlier = json.dumps({"run": "earlier", "files": digests})

    (folder / "result.json").write_text(earlier)
    ResultFolder(folder, [], "later", True, [folder / "input.csv"]).write({}, {})
    assert [(folder / name).exists() for name in names] == [False, True, True, True]

    (folder / "result.json").write_text(earlier)
    best.save(folder, force=True)
    assert [(folder / name).exists() for name in names] == [False, True, False, True]


def test_a_full_disk_leaves_the_earlier_result(tmp_path, best, monkeypatch):
    best.save(tmp_path)
    before, room = contents(tmp_path), [1, 2, 3]

    def fsync(_):
        if room.pop() == 1:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        dataclasses.replace(best, name="other").save(tmp_path, force=True)
    assert contents(tmp_path) == before


def test_the_first_format_still_opens():
    # Every release must pass this with the folder as it is: never write it anew.
    old = gpucvi.load(FORMAT_1)
    assert (old.n_clusters, old.name, old.scale) == (4, "four", "standard")
    assert (old.columns, old.options["n_clusters"]) == (["a", "b"], (2, 6))
    assert (old.from_pool, old.n_small_groups, old.estimator) == (False, 0, None)
    assert old.labels.tolist() == [0, 1, 2, 3] * 15
    assert old.table.index.tolist() == ["four", "two", "DBSCAN(eps=0.001)"]
    assert old.table.params.iloc[2] == {"eps": 0.001}
    assert old.alternatives[0].labels.tolist() == [0, 0, 1, 1] * 15
    new = pd.DataFrame({"b": [6000, 0, 6000, 0], "a": [69, 9, 60, 0]})
    assert old.predict(new).tolist() == [3, 1, 2, 0]


@pytest.mark.parametrize("view", ["cosine", "pca", "ignored"])
def test_every_view_of_the_first_format_predicts_as_it_did(view, tmp_path):
    source = FORMAT_1.with_name(f"selection_format_1_{view}")
    with np.load(source / "predicted.npz") as then:  # by the release that wrote the folder
        new, labels, seen = then["new"], then["labels"], then["seen"]
    gpucvi.load(source).save(tmp_path)
    for old in gpucvi.load(source), gpucvi.load(tmp_path):
        rows = new if old.columns is None else pd.DataFrame(new, columns=old.columns).iloc[:, ::-1]
        np.testing.assert_array_equal(old.predict(rows), labels)
        np.testing.assert_allclose(old.transform(rows), seen, atol=1e-12)


@pytest.mark.parametrize("fault", ["code", "width"])
def test_an_encoder_that_does_not_fit_is_refused(fault, tmp_path):
    made = gpucvi.select(X.assign(plan=np.array([*"abcd"])[GROUPS]), candidates=[GROUPS])
    donors = made.encoder.imputer.donors
    imputer = dataclasses.replace(
        made.encoder.imputer, donors=donors + 1 if fault == "code" else donors[:, :2]
    )
    encoder = dataclasses.replace(made.encoder, imputer=imputer)
    dataclasses.replace(made, encoder=encoder).save(tmp_path)
    with pytest.raises(ValueError, match=r"valid selection.*imputer"):
        gpucvi.load(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1, tmp_path / "copy"))


@pytest.mark.parametrize("name", ["result.json", "selection.json", "selection.npz"])
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        gpucvi.load(folder)
    (folder / name).unlink()
    with pytest.raises(ValueError, match=f"{name} is missing|has no {name}"):
        gpucvi.load(folder)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ([1], "not written by gpucvi"),
        ({"accuracy": 1}, "not written by gpucvi"),
        ({"format_version": "1"}, "not written by gpucvi"),
        ({"format_version": 3}, "format 3.*Upgrade"),
        ({"format_version": 1, "command": "ensemble", "files": {}}, "gpucvi ensemble"),
    ],
)
def test_foreign_and_newer_folders(folder, record, message):
    (folder / "result.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=message):
        gpucvi.load(folder)


def test_wrong_paths(folder):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        gpucvi.load(folder / "absent")
    with pytest.raises(ValueError, match="is not a folder"):
        gpucvi.load(folder / "labels.csv")


def vouch(folder):
    """List the files as they now are in result.json, as a program that writes the format would."""
    record = json.loads((folder / "result.json").read_text())
    for name in "selection.json", "selection.npz":
        record["files"][name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    (folder / "result.json").write_text(json.dumps(record))


def change_array(folder, name, change, write=np.savez):
    with np.load(folder / "selection.npz") as stored:
        arrays = {**stored, name: change(stored.get(name))}
    write(folder / "selection.npz", **{n: a for n, a in arrays.items() if a is not None})
    vouch(folder)


with np.load(FORMAT_1 / "selection.npz") as stored:
    ARRAYS = list(stored)
CHANGES = {
    "absent": lambda a: None,
    "one value": lambda a: a[:1],
    "short": lambda a: a[:-1],
    "empty": lambda a: a[:0],
    "scalar": lambda a: a.ravel()[0],
    "another axis": lambda a: a[..., None],
    "objects": lambda a: a.astype(object),
    "text": lambda a: a.astype(str),
    "complex": lambda a: a.astype(complex),
    "another kind": lambda a: a.astype(int if a.dtype.kind == "f" else float),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_array_of_the_wrong_shape_or_type_is_refused(folder, change):
    for name in ARRAYS:
        shutil.copy(FORMAT_1 / "selection.npz", folder)
        change_array(folder, name, CHANGES[change])
        with pytest.raises(ValueError, match="does not hold a valid selection"):
            gpucvi.load(folder)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("landmark_points", lambda a: a[:, :1]),
        ("landmark_points", lambda a: a * np.nan),
        ("landmark_labels", lambda a: np.roll(a, 1)),
        ("landmark_rows", lambda a: a - 1),
        ("labels", lambda a: a + 1),
        ("view_scale", lambda a: 0 * a),
        ("view_center", lambda a: a + np.inf),
        ("view_components", lambda _: np.ones((3, 2))),
    ],
)
def test_an_array_that_does_not_fit_the_others_is_named(folder, name, change):
    change_array(folder, name, change)
    with pytest.raises(ValueError, match=f"valid selection: {name}"):
        gpucvi.load(folder)


def test_compressed_arrays_and_the_other_byte_order_are_read(folder):
    change_array(folder, "landmark_points", lambda a: a.astype(">f8"), np.savez_compressed)
    assert gpucvi.load(folder).predict([[69, 6000], [9, 0]]).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("name", "stated", "held", "message"),
    [
        ("unrelated", 80 << 20, 80, None),
        ("view_components", 80 << 20, 80, "would expand to .* the limit is 100 times"),
        ("view_components", 1 << 45, 0, "does not hold the .* values that it states"),
    ],
)
def test_a_huge_array_is_never_expanded(folder, name, stated, held, message):
    header = io.BytesIO()
    layout = {"descr": "|u1", "fortran_order": False, "shape": (stated,)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(folder / "selection.npz", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{name}.npy", header.getvalue() + bytes(held << 20))
    vouch(folder)
    gpucvi.load(FORMAT_1)  # so that imports are not counted
    tracemalloc.start()
    try:
        if message is None:
            assert gpucvi.load(folder).n_clusters == 4
        else:
            with pytest.raises(ValueError, match=message):
                gpucvi.load(folder)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("damage", ["missing", "altered", "misshapen"])
def test_the_advice_for_a_damaged_result_mends_it(folder, damage):
    if damage == "missing":
        (folder / "selection.json").unlink()
    elif damage == "altered":
        (folder / "selection.npz").write_bytes(b"other")
    else:
        change_array(folder, "view_center", lambda a: a[:1])
    with pytest.raises(ValueError, match=r"the result again,? with force=True"):
        gpucvi.load(folder)
    gpucvi.load(FORMAT_1).save(folder, force=True)
    assert_same(gpucvi.load(folder), gpucvi.load(FORMAT_1))
