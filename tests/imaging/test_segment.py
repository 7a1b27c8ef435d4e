"""Segmenting images, from the library and the command line."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gpucvi
from gpucvi.cli import main
from gpucvi.imaging._intervals import best_intervals
from gpucvi.imaging.segment import segment
from tests.phantoms import SECRET, phantom, write_dicom, write_head

VALUES, TRUTH = phantom()
HEAD = np.where(TRUTH < 0, np.nan, VALUES)
SMOOTH = np.random.default_rng(1).gamma(3, 9, (60, 60)).round()  # no gap between any two classes


def squared_error(values, weights, labels):
    means = np.bincount(labels, weights * values) / np.bincount(labels, weights)
    return weights @ (values - means[labels]) ** 2


@pytest.mark.parametrize("seed", range(24))
def test_intervals_are_the_best_of_all(seed):
    random, n = np.random.default_rng(seed), 1 + seed % 12
    tied = seed >= 12
    values = np.arange(n) * 1.0 if tied else np.sort(random.normal(size=n) ** 3)
    weights = np.ones(n) if tied else random.uniform(0.1, 9, n)
    for k, labels in enumerate(best_intervals(values, weights, n), 1):
        cuts = itertools.combinations(range(1, n), k - 1)
        splits = (np.searchsorted(cut, np.arange(n), "right") for cut in cuts)
        least = min(squared_error(values, weights, split) for split in splits)
        assert labels.max() == k - 1
        assert_allclose(squared_error(values, weights, labels), least, atol=1e-10)


def test_density_peaks_follow_their_definition(backend):
    levels, level_of, counts = np.unique(SMOOTH, return_inverse=True, return_counts=True)
    gaps = abs(levels[:, None] - levels)
    density = np.exp(-((100 * gaps / np.ptp(levels)) ** 2)) @ np.log1p(counts)
    rank = np.argsort(np.argsort(-density.round(12), kind="stable"))
    gaps[rank[None, :] >= rank[:, None]] = np.inf
    distances = np.maximum(gaps.min(axis=1), np.ptp(levels) / 100)
    parents, centres = gaps.argmin(axis=1), np.argsort(-density * distances)[:4]
    parents[centres] = centres
    for _ in levels:
        parents = parents[parents]
    expected = np.unique(parents, return_inverse=True)[1][level_of]
    found = segment(SMOOTH, method="density_peaks", n_classes=4, backend=backend)
    assert_array_equal(found.labels, expected)


def test_curves_are_those_of_cvibi_on_every_pixel(backend):
    order = np.argsort(SMOOTH, axis=None)
    splits = [segment(SMOOTH, n_classes=k).labels.ravel()[order] for k in range(2, 8)]
    expected = gpucvi.cvibi(SMOOTH.ravel()[order, None], splits)
    found = segment(SMOOTH, max_classes=6, backend=backend)
    assert_allclose(found.table, expected.table[["bou", "chain_sum", "score"]], rtol=1e-9)
    assert found.n_classes == expected.n_clusters


@pytest.mark.parametrize("method", ["kmeans", "density_peaks"])
def test_ct_slice_with_padding(tmp_path, method, backend):
    found = segment(write_head(tmp_path / "slice"), method=method, backend=backend)
    assert_array_equal(found.labels, TRUTH)
    assert (found.n_classes, found.units, found.chosen_by) == (3, "HU", "cvibi")
    tissues = [VALUES[TRUTH == label] for label in range(3)]  # noqa: SIM300
    expected = [(t.min(), t.max(), t.mean(), t.size, t.size / (TRUTH >= 0).sum()) for t in tissues]
    assert_allclose(found.classes, expected)


def test_seed_pixel_order_and_origin_change_nothing():
    expected = segment(SMOOTH).labels
    assert_array_equal(segment(SMOOTH, random_state=7).labels, expected)
    assert_array_equal(segment(SMOOTH.T[::-1]).labels, expected.T[::-1])
    assert_array_equal(segment(SMOOTH + 1e9).labels, expected)


def test_device_input_gets_device_labels(cuda):
    import cupy

    found = segment(cupy.asarray(HEAD))
    assert isinstance(found.labels, cupy.ndarray)
    assert_array_equal(found.labels.get(), TRUTH)
    assert found.overlay().shape == (*TRUTH.shape, 3)


def test_ways_to_leave_pixels_out_and_the_input_is_kept():
    padded = np.where(TRUTH < 0, -3024, VALUES)
    stack = np.stack([padded, padded])
    for options in {"mask": TRUTH >= 0}, {"padding": -3024}, {"hounsfield": True}:
        assert_array_equal(segment(stack, **options).labels, [TRUTH, TRUTH])
    assert_array_equal(stack[0], padded)
    assert segment(padded).n_classes == 4


def test_three_classes_are_required_only_where_bone_is_present():
    assert segment(np.where(TRUTH == 2, np.nan, HEAD), hounsfield=True).n_classes == 2
    bone_without_a_peak = np.r_[np.zeros(900) - 1000, np.zeros(900), np.arange(-20, 400, 2)][None]
    assert segment(bone_without_a_peak, hounsfield=True).n_classes >= 3


@pytest.mark.parametrize("method", ["kmeans", "density_peaks"])
@pytest.mark.parametrize("side", [48, 96])
def test_narrow_classes_of_floats_keep_enough_bins(side, method):
    values, truth = phantom(side)
    values += np.random.default_rng(0).random(values.shape)
    assert_array_equal(segment(values, mask=truth >= 0, method=method).labels, truth)


def test_floats_are_binned_and_a_wild_pixel_spoils_nothing():
    values, truth = phantom(200)
    values += np.random.default_rng(0).random(values.shape)
    values[100, 100] = 1e12
    found = segment(values, mask=truth >= 0, n_classes=4)
    truth[100, 100] = 3
    assert_array_equal(found.labels, truth)
    assert 0 < found.bin_width < 10
    assert "binned" in found.notes[0]


@pytest.mark.parametrize("method", ["kmeans", "density_peaks"])
@pytest.mark.parametrize("n_levels", [1, 2, 3, 10])
def test_few_values_are_a_class_each(n_levels, method):
    image = np.arange(60).reshape(6, 10) % n_levels
    found = segment(image * 20, method=method)
    assert_array_equal(found.labels, image)
    assert found.chosen_by == "levels"
    assert found.to_png().startswith(b"\x89PNG")


def test_an_even_ramp_gets_the_fewest_classes():
    found = segment(np.tile(np.arange(200), (5, 1)), min_classes=4, max_classes=4)
    assert found.classes.pixels.tolist() == [250] * 4


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (HEAD, {"method": "otsu"}, "method must be one of"),
        (HEAD, {"n_classes": 65}, "at most 64"),
        (HEAD, {"n_classes": 0}, "at least 1"),
        (HEAD, {"min_classes": 11}, "above max_classes"),
        (HEAD, {"mask": TRUTH}, "mask must be a bool array"),
        (HEAD, {"mask": TRUTH > 5}, "nothing to segment"),
        (HEAD, {"padding": "air"}, "padding must be a number"),
        (HEAD, {"series": 1}, "no folder"),
        ([[1, 2]], {"n_classes": 3}, "has 2 levels"),
        ([[1, np.inf]], {}, r"infinity in pixel \(0, 1\)"),
    ],
)
def test_bad_input(image, options, message):
    with pytest.raises(ValueError, match=message):
        segment(image, **options)


def test_overlay_has_a_colour_a_class_and_shows_monochrome1_inverted(tmp_path):
    stored = np.array([[0, 100, 200, 7]] * 2, np.uint16)
    plain, inverted = (
        segment(write_dicom(tmp_path / kind, stored, kind, PixelPaddingValue=7)).overlay()[0]
        for kind in ("MONOCHROME2", "MONOCHROME1")
    )
    assert len(np.unique(plain, axis=0)) == 4
    assert not plain[3].any()
    assert (inverted[0] > plain[0]).all()
    assert (inverted[2] < plain[2]).all()


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(["segment", *command.split()]), *capfd.readouterr())


def test_command_writes_a_series_and_no_patient_detail(run):
    Path(SECRET).mkdir()
    for number in range(3):
        write_head(Path(SECRET, f"{SECRET}{number}.dcm"), InstanceNumber=-number)
    status, out, err = run(f"{SECRET} --out out --json")
    record = json.loads(out)
    assert (status, record) == (0, json.loads(Path("out/result.json").read_text()))
    assert (record["n_classes"], record["units"], record["file_order"]) == (3, "HU", [2, 1, 0])
    assert record["n_left_out"] == 3 * (TRUTH < 0).sum()
    assert_array_equal(tifffile.imread("out/labels.tif"), [np.where(TRUTH < 0, 255, TRUTH)] * 3)
    assert pd.read_csv("out/classes.csv").drop(columns="units").to_dict("records") == [
        pytest.approx(row) for row in record["classes"]
    ]
    with PIL.Image.open("out/overlay.png") as overlay:
        assert overlay.info == {}

    summary, missing = run(f"{SECRET} --out out --seed 5"), run(f"{SECRET}.dcm")
    assert summary[1].startswith("3 classes, chosen by CVIBI")
    assert missing[0] == 1
    assert SECRET not in f"{out}{err}{summary}{missing}{vars(segment(SECRET))}"
    assert not any(SECRET.encode() in file.read_bytes() for file in Path("out").iterdir())


def test_command_keeps_other_results_and_its_input(run):
    write_head(Path("slice"))
    assert run("slice --out out")[0] == 0
    before = Path("out/labels.tif").read_bytes()
    assert "--force" in run("slice --out out --classes 2")[2]
    assert "is an input" in run("out/labels.tif --out out --force")[2]
    assert Path("out/labels.tif").read_bytes() == before
    assert run("slice --out out --classes 2 --force")[0] == 0
    assert np.unique(tifffile.imread("out/labels.tif")).tolist() == [0, 1, 255]


def test_a_padding_value_that_no_pixel_has_is_pointed_out():
    assert gpucvi.segment(np.eye(8), padding=-2000).notes == [
        "No pixel has the padding value -2000."
    ]


def test_a_common_no_data_value_leaves_the_rest_their_classes():
    truth = np.arange(90)[:, None] // 30 + np.zeros(90, int)
    image = np.random.default_rng(0).normal(10.0 * truth).astype(np.float32)
    image[truth == 0] = np.finfo(np.float32).min
    np.testing.assert_array_equal(gpucvi.segment(image, n_classes=3).labels, truth)


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinite_pixels_can_be_left_out_as_advised(infinity):
    image = np.where(TRUTH < 0, infinity, VALUES)
    with pytest.raises(ValueError, match=f"--padding={infinity}"):
        segment(image)
    for advice in {"padding": infinity}, {"mask": np.isfinite(image)}:
        assert_array_equal(segment(image, n_classes=3, **advice).labels, TRUTH)
