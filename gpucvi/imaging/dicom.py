"""DICOM slices and series, as measured values. No text of a header leaves this module."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.imaging.dicom_frames import (
    count_frames,
    described_frames,
    frame_group,
    order_frames,
    planes,
)
from gpucvi.imaging.pixels import (
    Image,
    ImageError,
    as_floats,
    brightness,
    check_size,
    discreetly,
    require,
)

_SCANS = "CT", "MR", "PT", "NM"  # others, such as ultrasound, often have names in their pixels
_SAMPLE = 4096  # pixels of each frame by which two polarities are compared


class _File(NamedTuple):
    place: int  # among the folder's sorted names, which stands for the name in every message
    path: Path
    header: Any


def is_dicom(path: Path) -> bool:
    """Tell by the marker in the file, or by the suffix, since old files have no marker."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (path.suffix.lower() == ".dcm" and start[1:2] == b"\0")


def read_dicom(path: Path, series: int | None, allow_burned_in: bool) -> Image:
    """Read a file, or one series of a folder in the order of its slices."""
    notes: list[str] = []
    in_folder = path.is_dir()
    if in_folder:
        files = _choose_series(_list_images(path, notes), series, notes)
    else:
        files = [_File(0, path, _open(path, stop_before_pixels=True))]
    headers = [file.header for file in files]
    first = headers[0]
    if "Rows" not in first:
        raise ImageError("The DICOM file holds no image.")
    _check_annotations(headers, allow_burned_in, notes)
    check_size([sum(map(count_frames, headers)), first.Rows, first.Columns])
    hounsfield = _is_hounsfield(first)
    if not hounsfield and first.get("Modality") == "CT":
        notes.append("The header does not give these CT values in Hounsfield units.")

    frames = []
    for file in files:
        with discreetly(f"File {file.place} of the folder" if in_folder else "The image"):
            frames.append(_read_frames(_open(file.path), notes))
    order = order_frames(headers, notes)
    inverted = _unify_polarity(headers, frames, hounsfield, notes)
    slices = [frames[at][number] for at, number in order]
    sources = [(files[at].place, number) for at, number in order]
    return Image(
        slices[0] if len(slices) == 1 else np.stack(slices),
        "DICOM",
        hounsfield,
        inverted,
        list(dict.fromkeys(notes)),
        list(dict.fromkeys(place for place, _ in sources)) if in_folder else None,
        sources if len(sources) > len(files) else None,
    )


def _open(path: Path, stop_before_pixels: bool = False) -> Any:
    pydicom = require("pydicom")
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        uid = pydicom.uid
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _list_images(folder: Path, notes: list[str]) -> list[_File]:
    paths = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    files = []
    for place, path in enumerate(paths):
        with discreetly(f"File {place} of the folder"):
            if is_dicom(path) and "Rows" in (header := _open(path, stop_before_pixels=True)):
                files.append(_File(place, path, header))
    if not files:
        raise ImageError(
            "The folder holds no DICOM image. Give the folder that has the slices directly in it, "
            "or one PNG or TIFF file."
        )
    if len(files) < len(paths):
        notes.append(f"Skipped {count(len(paths) - len(files), 'file')} without a DICOM image.")
    return files


def _choose_series(files: list[_File], series: int | None, notes: list[str]) -> list[_File]:
    """Group the files that can be stacked. A scout view often shares its series with the slices."""
    groups: dict[tuple[Any, ...], list[_File]] = {}
    for file in files:
        header = file.header
        key = header.get("SeriesInstanceUID"), header.Rows, header.Columns, planes(header)
        groups.setdefault((*key, _is_hounsfield(header)), []).append(file)
    found = sorted(groups.values(), key=len, reverse=True)
    if series is None and len(found) == 1:
        return found[0]
    if series is None or not 1 <= series <= len(found):
        listed = "; ".join(f"{n}: {_describe(group)}" for n, group in enumerate(found, 1))
        raise ImageError(
            f"The folder holds {len(found)} series ({listed}). "
            "Choose one by its number here, with --series or series=."
        )
    notes.append(f"Read series {series} of the folder's {len(found)}.")
    return found[series - 1]


def _describe(files: list[_File]) -> str:
    header = files[0].header
    modality = header.get("Modality") if header.get("Modality") in _SCANS else "image"
    size = f"{header.Rows:d} x {header.Columns:d}"
    return f"{count(len(files), f'{modality} file')} of {size}, from file {files[0].place}"


def _check_annotations(headers: list[Any], allowed: bool, notes: list[str]) -> None:
    answers = {str(header.get("BurnedInAnnotation", "")).upper() for header in headers}
    if "YES" in answers and not allowed:
        raise ImageError(
            "The header says that patient details are written into the pixels, so the labels and "
            "the overlay would show them. To go on, use --allow-burned-in or allow_burned_in=True."
        )
    is_capture = "ConversionType" in headers[0] or headers[0].get("Modality") not in _SCANS
    if "YES" in answers or (answers != {"NO"} and is_capture):
        notes.append("The pixels may hold text about the patient; look before you share results.")


def _scale(header: Any, frame: int) -> Any:
    """Return what holds a frame's rescaling."""
    return frame_group(header, frame, "PixelValueTransformationSequence")


def _is_hounsfield(header: Any) -> bool:
    frames = described_frames(header)
    return all(_gives_hounsfield(header, _scale(header, frame)) for frame in frames)


def _gives_hounsfield(header: Any, scale: Any) -> bool:
    """A CT image that leaves out its rescale type is in HU, unless it is a scout view."""
    if tables := scale.get("ModalityLUTSequence"):
        return tables[0].get("ModalityLUTType") == "HU"
    if scale.get("RescaleIntercept") is None:
        return False
    if scale.get("RescaleType"):
        return scale.RescaleType == "HU"
    return header.get("Modality") == "CT" and "LOCALIZER" not in (header.get("ImageType") or ())


def _decode(dataset: Any) -> np.ndarray:
    """Return the stored values; colour comes as RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == require("pydicom").uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        # Neither Pillow nor GDCM decodes this for pydicom.
        split, decode = (
            require("pydicom.encaps").generate_frames,
            require("imagecodecs").jpeg8_decode,
        )
        parts = split(dataset.PixelData, number_of_frames=count_frames(dataset))
        return np.stack([decode(part) for part in parts])
    try:
        return require("pydicom.pixels").pixel_array(dataset)
    except NotImplementedError:
        raise
    except RuntimeError:  # pydicom has no decoder for this compression, or each has failed
        name = syntax.name
        if "JPEG" not in name:  # no other decoder would help
            raise
        library = "pylibjpeg[openjpeg]" if "JPEG 2000" in name else "python-gdcm"
        raise ImageError(
            f"The pixels are compressed as {name}. They are damaged, or need one more decoder: "
            f"try pip install '{library}', or export the image uncompressed."
        ) from None


def _read_frames(dataset: Any, notes: list[str]) -> list[np.ndarray]:
    stored = _decode(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = require("pydicom.pixels").apply_color_lut(stored, dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR" or dataset.SamplesPerPixel > 1:
        return list(brightness(stored, notes).reshape(-1, dataset.Rows, dataset.Columns))
    frames = []
    for number, frame in enumerate(stored.reshape(-1, dataset.Rows, dataset.Columns)):
        values = _rescale(frame, _scale(dataset, number))
        values[_is_padding(frame, dataset)] = np.nan
        frames.append(values)
    return frames


def _rescale(frame: np.ndarray, scale: Any) -> np.ndarray:
    if scale.get("ModalityLUTSequence"):
        # Widened, because pydicom subtracts the table's first value in the pixels' own type.
        return as_floats(require("pydicom.pixels").apply_modality_lut(frame.astype(int), scale))
    slope, intercept = (
        float(scale.get("RescaleSlope") or 1),
        float(scale.get("RescaleIntercept") or 0),
    )
    return _narrow(frame.astype(np.float64) * slope + intercept)


def _narrow(values: np.ndarray) -> np.ndarray:
    """Return values as float32, if that holds them exactly."""
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _unify_polarity(
    headers: list[Any], frames: list[list[np.ndarray]], hounsfield: bool, notes: list[str]
) -> bool:
    """Mirror each file's MONOCHROME1 frames in place, if the series also has others.

    Return whether the whole series shows low values bright.
    """
    inverted = [header.get("PhotometricInterpretation") == "MONOCHROME1" for header in headers]
    if all(inverted) or not any(inverted):
        return all(inverted)
    mirrored = {
        at: [_mirror(frame, headers[at], number) for number, frame in enumerate(frames[at])]
        for at in np.flatnonzero(inverted)
    }
    # Hounsfield units are a measurement however they are shown, so such slices should need no
    # mirroring. But a program that mirrors stored values may leave the rescaling as it was.
    if hounsfield:
        usual = _deciles(own for at, own in enumerate(frames) if at not in mirrored)
        as_given, as_mirrored = (
            np.abs(_deciles(version[at] for at in mirrored) - usual).sum()
            for version in (frames, mirrored)
        )
        if not as_mirrored < as_given:
            notes.append("The MONOCHROME1 files' Hounsfield units fit the others' and were kept.")
            return False
    for at, own in mirrored.items():
        frames[at] = own
    notes.append(f"Mirrored the values of {count(len(mirrored), 'MONOCHROME1 file')} to match.")
    return False


def _mirror(values: np.ndarray, header: Any, frame: int) -> np.ndarray:
    """Exchange the least and the greatest value that the file can store, and all between."""
    n_levels = 1 << header.BitsStored
    stored = np.array([0, n_levels - 1]) - (n_levels // 2 if header.PixelRepresentation else 0)
    ends = _rescale(stored, _scale(header, frame))
    return _narrow(ends.sum(dtype=np.float64) - values.astype(np.float64))


def _deciles(files: Iterable[list[np.ndarray]]) -> np.ndarray:
    """Return the deciles of a sample of the pixels of some files' frames."""
    sample = [f.ravel()[:: f.size // _SAMPLE + 1] for frames in files for f in frames]
    return np.nanquantile(np.concatenate(sample), np.arange(1, 10) / 10)


def _is_padding(frame: np.ndarray, dataset: Any) -> np.ndarray:
    """Mark the padding value, or its range; both are given as stored, before rescaling."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(frame.dtype.str[1:], "")
    found = (dataset.get(f"{prefix}PixelPadding{end}") for end in ("Value", "RangeLimit"))
    ends = [end for end in found if end is not None]
    if not ends:
        return np.zeros(frame.shape, bool)
    if frame.dtype.kind == "i":  # scanners often write a negative value as unsigned
        ends = np.array(ends).astype(np.int16).tolist()
    return (frame >= min(ends)) & (frame <= max(ends))
