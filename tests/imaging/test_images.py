"""Reading DICOM, PNG, TIFF and arrays."""

import sys

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pydicom.encaps import encapsulate

from gpucvi.imaging import pixels
from gpucvi.imaging.images import read_image
from tests.phantoms import SECRET, item, write_dicom

STORED = np.arange(30, dtype=np.int16).reshape(5, 6)
WIDE = STORED.astype(np.uint16) * 2001
RGB = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
LUMA = np.rint(0.299 * RGB[..., 0] + 0.587 * RGB[..., 1] + 0.114 * RGB[..., 2])
AXIAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / SECRET


def test_padding_is_matched_as_stored_and_the_rest_rescaled(path):
    tags = {"PixelPaddingValue": 3, "PixelPaddingRangeLimit": 1}
    image = read_image(write_dicom(path, STORED, RescaleSlope=0.1, RescaleIntercept=-7, **tags))
    assert_array_equal(image.values, np.where(np.isin(STORED, [1, 2, 3]), np.nan, STORED * 0.1 - 7))
    assert (image.hounsfield, image.inverted, image.notes) == (True, False, [])


@pytest.mark.parametrize("padding", [-2, 65534])
def test_negative_padding_may_be_written_unsigned(path, padding):
    image = read_image(write_dicom(path, STORED - 2, PixelPaddingValue=padding))
    assert np.flatnonzero(np.isnan(image.values)).tolist() == [0]


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": "MR"},
        {"RescaleType": "US"},
        {"RescaleIntercept": None, "RescaleSlope": None},
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
    ],
)
def test_other_units_are_not_called_hounsfield(path, tags):
    assert not read_image(write_dicom(path, STORED, **tags)).hounsfield


def test_monochrome1_keeps_its_values(path):
    image = read_image(write_dicom(path, STORED, "MONOCHROME1"))
    assert_array_equal(image.values, STORED)
    assert image.inverted


def test_frames_have_their_own_rescaling(path):
    scales = [item(RescaleSlope=s, RescaleIntercept=-9, RescaleType="HU") for s in (1, 2)]
    groups = [item(PixelValueTransformationSequence=scale)[0] for scale in scales]
    write_dicom(path, np.stack([STORED] * 2), PerFrameFunctionalGroupsSequence=groups)
    assert_array_equal(read_image(path).values, [STORED - 9, 2 * STORED - 9])


def test_modality_table(path):
    table = item(ModalityLUTType="HU")
    table[0].add_new("LUTDescriptor", "US", [30, 0, 16])
    table[0].add_new("LUTData", "US", [n * n for n in range(30)])
    image = read_image(write_dicom(path, STORED, ModalityLUTSequence=table))
    assert_array_equal(image.values, STORED**2)


def test_colour_dicom_and_a_file_without_a_marker(path):
    assert_array_equal(read_image(write_dicom(path, RGB, "RGB")).values, LUMA)
    dataset = pydicom.dcmread(write_dicom(path, STORED))
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(path.with_suffix(".dcm"), implicit_vr=True, little_endian=True)
    assert_array_equal(read_image(path.with_suffix(".dcm")).values, STORED)


def test_jpeg_2000_is_read_and_a_failed_decoder_is_named(path):
    dataset = pydicom.dcmread(write_dicom(path, WIDE))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    dataset.PixelData = encapsulate([imagecodecs.jpeg2k_encode(WIDE, codecformat="j2k")])
    dataset.save_as(path)
    assert_array_equal(read_image(path).values, WIDE)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    dataset.save_as(path)
    with pytest.raises(ValueError, match=r"JPEG Lossless.*python-gdcm"):
        read_image(path)


def test_twelve_bit_jpeg_needs_no_other_decoder(path):
    stack = np.stack([np.full((8, 8), value, np.uint16) for value in (3000, 70)])
    dataset = pydicom.dcmread(write_dicom(path, stack, BitsStored=12, HighBit=11))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
    parts = [imagecodecs.jpeg8_encode(frame, level=100, bitspersample=12) for frame in stack]
    dataset.PixelData = encapsulate(parts)
    dataset.save_as(path)
    assert_array_equal(read_image(path).values, stack)


def test_slices_go_by_position_before_number_and_name(tmp_path):
    for name, x in ("a", 5), ("b", 20), ("c", -3):
        place = {"ImageOrientationPatient": SAGITTAL, "ImagePositionPatient": [x, 0, 0]}
        write_dicom(tmp_path / name, STORED, RescaleIntercept=x, InstanceNumber=x, **place)
    (tmp_path / "notes.txt").write_text("no image")
    image = read_image(tmp_path)
    assert_array_equal(image.values, [STORED + 20, STORED + 5, STORED - 3])  # the normal is -x
    assert (image.file_order, image.notes) == ([1, 0, 2], ["Skipped 1 file without a DICOM image."])


def write_enhanced(path, heights, axes=AXIAL, **tags):
    """Write frames whose values, once each is rescaled in its own way, are STORED + height."""
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
            PixelValueTransformationSequence=item(RescaleSlope=1 / 2**n, RescaleIntercept=z),
        )[0]
        for n, z in enumerate(heights)
    ]
    stored = np.stack([STORED * 2**n for n in range(len(heights))])
    return write_dicom(
        path,
        stored if len(heights) > 1 else stored[0],
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=item(
            PlaneOrientationSequence=item(ImageOrientationPatient=axes)
        ),
        **tags,
    )


@pytest.mark.parametrize("files", [[[20], [0], [10]], [[20, 0, 10]], [[30, 10], [0, 40, 20]]])
def test_enhanced_files_go_by_their_functional_groups(tmp_path, files):
    for number, heights in enumerate(files):
        write_enhanced(tmp_path / str(number), heights, InstanceNumber=number)
    image = read_image(tmp_path if len(files) > 1 else tmp_path / "0")
    heights = sorted(z for file in files for z in file)
    assert_array_equal(image.values, [STORED + z for z in heights])
    if len(heights) == len(files):
        assert (image.file_order, image.frame_order, image.notes) == ([1, 2, 0], None, [])
    else:
        assert [files[file][frame] for file, frame in image.frame_order] == heights
        assert "frame_order" in image.notes[0]


def test_an_enhanced_scout_view_is_another_series(tmp_path):
    for name, axes in ("a", SAGITTAL), ("b", AXIAL), ("c", AXIAL):
        write_enhanced(tmp_path / name, [ord(name)], axes)
    assert read_image(tmp_path, 1).file_order == [1, 2]


def test_frames_without_one_plane_or_own_positions_keep_their_order(path):
    stack, place = np.stack([STORED + 1, STORED]), {"ImagePositionPatient": [0, 0, 5]}
    image = read_image(write_dicom(path, stack, ImageOrientationPatient=AXIAL, **place))
    assert_array_equal(image.values, stack)
    assert image.notes == []
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
            PlaneOrientationSequence=item(ImageOrientationPatient=axes),
        )[0]
        for z, axes in [(9, AXIAL), (0, SAGITTAL)]
    ]
    image = read_image(write_dicom(path, stack, PerFrameFunctionalGroupsSequence=groups))
    assert_array_equal(image.values, stack)
    assert "several planes" in image.notes[0]


@pytest.mark.parametrize("modality", ["CT", "MR"])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("dtype", "total"), [(np.uint16, 4095), (np.int16, -1)])
def test_a_series_of_both_polarities_gets_one(tmp_path, modality, first, dtype, total):
    tags = {"Modality": modality, "RescaleSlope": 2, "RescaleIntercept": -1000}
    tags |= {"BitsStored": 12, "HighBit": 11}
    write_dicom(tmp_path / str(first), (STORED + 50).astype(dtype), **tags)
    opposite = (total - STORED - 50).astype(dtype)
    padding = {"PixelPaddingValue": int(opposite[0, 0])}
    write_dicom(tmp_path / str(1 - first), opposite, "MONOCHROME1", **tags, **padding)
    image = read_image(tmp_path)
    assert_array_equal(image.values[first], 2 * STORED - 900)
    assert_array_equal(image.values[1 - first], np.where(STORED, 2 * STORED - 900, np.nan))
    assert not image.inverted
    assert "Mirrored the values of 1 MONOCHROME1 file" in image.notes[-1]


def test_true_hounsfield_units_are_not_mirrored(tmp_path):
    write_dicom(tmp_path / "a", WIDE)
    write_dicom(
        tmp_path / "b", 65535 - WIDE, "MONOCHROME1", RescaleSlope=-1, RescaleIntercept=65535
    )
    write_dicom(tmp_path / "c", WIDE, "MONOCHROME1")
    assert_array_equal(read_image(tmp_path).values, [WIDE] * 3)


def test_slices_without_positions_go_by_number(tmp_path):
    for name, number in ("a", 10), ("b", 9):
        write_dicom(tmp_path / name, STORED + number, InstanceNumber=number)
    image = read_image(tmp_path)
    assert image.values[:, 0, 0].tolist() == [9, 10]
    assert "instance number" in image.notes[0]


@pytest.mark.parametrize(
    "other", [{"SeriesInstanceUID": "1.2.4"}, {"ImageOrientationPatient": SAGITTAL}]
)
def test_series_and_scout_views_are_never_mixed(tmp_path, other):
    for number, tags in enumerate([other, {}, {}]):
        tags = {"ImageOrientationPatient": AXIAL, **tags}
        write_dicom(tmp_path / f"{SECRET}{number}", STORED + number, **tags)
    for series in None, 3:
        with pytest.raises(ValueError, match=r"2 series \(1: 2 CT files of 5 x 6") as caught:
            read_image(tmp_path, series)
        assert SECRET not in str(caught.value)
    assert read_image(tmp_path, 1).values[:, 0, 0].tolist() == [1, 2]
    assert_array_equal(read_image(tmp_path, 2).values, STORED)


def test_burned_in_details_need_consent(path):
    write_dicom(path, STORED, BurnedInAnnotation="YES")
    with pytest.raises(ValueError, match="allow_burned_in"):
        read_image(path)
    assert "text about the patient" in read_image(path, allow_burned_in=True).notes[0]
    assert "text about the patient" in read_image(write_dicom(path, STORED, Modality="US")).notes[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (WIDE, WIDE),
        (np.dstack([WIDE] * 3), WIDE),
        (RGB, LUMA),
        (np.dstack([RGB, STORED.astype(np.uint8)]), np.where(STORED, LUMA, np.nan)),
    ],
    ids=["16-bit", "16-bit grey as RGB", "colour", "transparent"],
)
def test_png_tiff_and_arrays_agree(path, given, expected):
    path.write_bytes(imagecodecs.png_encode(given))
    png = read_image(path)
    tifffile.imwrite(path, given, photometric="rgb" if given.ndim == 3 else None, compression="lzw")
    for image in png, read_image(path), read_image(given):
        assert_array_equal(image.values, expected)
        assert bool(image.notes) == (given.dtype == np.uint8)


def test_palettes_give_their_colours(path):
    picture = PIL.Image.fromarray(STORED.astype(np.uint8))
    picture.putpalette(RGB.tobytes())
    picture.save(path, "PNG")
    assert_array_equal(read_image(path).values, LUMA)
    picture.save(path, "TIFF")
    np.testing.assert_allclose(read_image(path).values / 256, LUMA, atol=1.5)  # 16-bit entries


@pytest.mark.parametrize(
    ("no_data", "value"),
    [
        ("-9999", -9999),
        ("-9999,5", -9999.5),
        ("-3.4028234663852886e+38", np.finfo(np.float32).min),
        ("nan", np.nan),
        ("1.#QNAN", np.nan),
    ],
)
def test_a_geotiffs_no_data_value_is_left_out(path, no_data, value):
    heights = np.array([[value, 1.5], [2, 7]], np.float32)
    tifffile.imwrite(path, heights, extratags=[(42113, "s", 0, no_data, True)])
    assert_array_equal(read_image(path).values, [[np.nan, 1.5], [2, 7]])


def test_tiff_stacks_planes_and_channels(path):
    stack = np.stack([STORED / 7] * 3)
    tifffile.imwrite(path, stack, photometric="miniswhite")
    assert_array_equal(read_image(path).values, stack)
    assert read_image(path).inverted
    tifffile.imwrite(path, stack[0], photometric="miniswhite", append=True)
    with pytest.raises(ValueError, match="different sizes"):
        read_image(path)
    tifffile.imwrite(path, np.moveaxis(RGB, -1, 0), photometric="rgb", planarconfig="separate")
    assert_array_equal(read_image(path).values, LUMA)
    tifffile.imwrite(path, np.stack([WIDE] * 2), imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(ValueError, match="several channels"):
        read_image(path)


def test_masked_arrays_and_wrong_arrays():
    assert np.isnan(read_image(np.ma.masked_less(STORED, 4)).values).sum() == 4
    for wrong in np.zeros(5), np.zeros((0, 5)), np.zeros((2,) * 4), STORED + 1j, [["a"]], None:
        with pytest.raises(ValueError, match=r"shape|real numbers"):
            read_image(wrong)


def test_errors_name_the_cause_and_not_the_file(path, caplog, recwarn):
    def fail(cause):
        with pytest.raises(ValueError, match=cause) as caught:
            read_image(path)
        assert SECRET not in str(caught.value) + caplog.text

    fail("No such file")
    whole = write_dicom(path, STORED).read_bytes()
    for content in whole[:-20], imagecodecs.png_encode(WIDE)[:50], b"II*\0\xff\xff\0\0":
        path.write_bytes(content)
        fail("damaged")
    path.write_text("x,y")
    fail("not a DICOM, PNG or TIFF")
    path.unlink()
    path.mkdir()
    fail("no DICOM image")
    (path / SECRET).write_bytes(whole[:-20])
    fail("File 0 of the folder cannot be read")
    assert not recwarn


def test_size_limit_and_missing_extra(path, monkeypatch):
    monkeypatch.setattr(pixels, "MOST_PIXELS", 29)
    writers = write_dicom, tifffile.imwrite, lambda p, a: p.write_bytes(imagecodecs.png_encode(a))
    for write in writers:
        write(path, WIDE)
        with pytest.raises(ValueError, match="30 values"):
            read_image(path)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ValueError, match=r"gpucvi\[images\]"):
        read_image(write_dicom(path, WIDE))
