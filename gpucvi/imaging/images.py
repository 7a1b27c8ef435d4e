"""Reading an image from a DICOM file or folder, a PNG, a TIFF or an array."""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi.imaging.dicom import is_dicom, read_dicom
from gpucvi.imaging.pixels import (
    Image,
    ImageError,
    as_floats,
    brightness,
    check_size,
    discreetly,
    require,
)

_PNG = b"\x89PNG\r\n\x1a\n"
_TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_JPEG, _ALPHA = 7, (1, 2)  # TIFF's codes for that compression and for such extra samples


def read_image(source: Any, series: int | None = None, allow_burned_in: bool = False) -> Image:
    """Read a path, whose content decides its format, or an array."""
    is_path = isinstance(source, str | os.PathLike)
    if series is not None and not (is_path and os.path.isdir(source)):
        raise ImageError("series chooses within a folder of DICOM files, and this is no folder.")
    if not is_path:
        return _read_array(source)
    path = Path(source)
    with discreetly("The image"):
        if path.is_dir() or is_dicom(path):
            return read_dicom(path, series, allow_burned_in)
        with path.open("rb") as file:
            start = file.read(len(_PNG))
        if start == _PNG:
            return _read_png(path)
        if start.startswith(_TIFF):
            return _read_tiff(path)
    raise ImageError("The image is not a DICOM, PNG or TIFF file. Convert it to one of these.")


def _read_array(source: Any) -> Image:
    pixels, notes = np.asarray(source), list[str]()
    is_colour = pixels.ndim in (3, 4) and pixels.shape[-1] in (3, 4)
    if pixels.ndim - is_colour not in (2, 3) or pixels.size == 0:
        raise ImageError(
            "An image has shape (rows, columns) or (slices, rows, columns), with a last axis of 3 "
            f"or 4 more for colour; this {type(source).__name__} has shape {pixels.shape}."
        )
    _check_numbers(pixels.dtype)
    check_size(pixels.shape)
    values = brightness(pixels, notes) if is_colour else as_floats(pixels)
    if np.ma.isMaskedArray(source):
        hidden = np.ma.getmaskarray(source)
        values[hidden.any(axis=-1) if is_colour else hidden] = np.nan
    return Image(values, "array", notes=notes)


def _check_numbers(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise ImageError(f"An image must hold real numbers, not {dtype}.")


def _read_png(path: Path) -> Image:
    content, notes = path.read_bytes(), list[str]()
    check_size(struct.unpack(">II", content[16:24]))
    # Pillow would drop the low byte of 16-bit colour.
    pixels = require("imagecodecs").png_decode(content)
    if b"acTL" in content[: content.find(b"IDAT")]:
        notes.append("The PNG is animated, and only its first frame was read.")
    return Image(brightness(np.atleast_3d(pixels), notes), "PNG", notes=notes)


def _read_tiff(path: Path) -> Image:
    notes: list[str] = []
    with require("tifffile").TiffFile(path) as file:
        parts = [part for part in file.series if not part.keyframe.is_reduced] or file.series
        first, page = parts[0], parts[0].keyframe
        if len({(part.shape, part.axes, part.keyframe.photometric) for part in parts}) > 1:
            raise ImageError("The TIFF holds images of different sizes or kinds. Save each apart.")
        _check_numbers(first.dtype)
        check_size([len(parts), *first.shape])
        if "C" in first.axes or not _is_grey_or_rgb(page):
            raise ImageError(
                "The TIFF has several channels that are not red, green and blue. "
                "Save the one to segment apart."
            )
        pixels = np.stack([part.asarray() for part in parts])
        no_data = page.tags.valueof("GDAL_NODATA")
        if page.photometric.name == "PALETTE":
            pixels = page.colormap.T[pixels]
        elif "S" in first.axes:
            pixels = np.moveaxis(pixels, 1 + first.axes.index("S"), -1)
        else:
            pixels = pixels[..., None]
    values = brightness(pixels, notes)
    if no_data is not None and pixels.shape[-1] == 1:
        with suppress(ValueError):  # such as Windows' "1.#QNAN", whose pixels are left out anyway
            values[values == values.dtype.type(no_data.replace(",", "."))] = np.nan
    values = values.reshape(-1, *values.shape[-2:])
    inverted = page.photometric.name == "MINISWHITE"
    return Image(values[0] if len(values) == 1 else values, "TIFF", inverted=inverted, notes=notes)


def _is_grey_or_rgb(page: Any) -> bool:
    """Tell whether a TIFF page decodes to one value or to RGB, with at most alpha beside it."""
    colour = page.photometric.name
    is_rgb = colour == "RGB" or (colour == "YCBCR" and page.compression == _JPEG)
    alphas = sum(extra in _ALPHA for extra in page.extrasamples)
    return alphas <= 1 and page.samplesperpixel == (3 if is_rgb else 1) + alphas
