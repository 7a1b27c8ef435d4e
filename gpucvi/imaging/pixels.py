"""Pixels as one number each, and nothing else of the file that held them."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

MOST_PIXELS = 1 << 30
_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


@dataclass(frozen=True, eq=False)
class Image:
    """A slice, or a stack of slices. No field holds text from the file, or its name."""

    values: np.ndarray  # ([slices,] rows, columns), floats; NaN where there is no measurement
    kind: str  # "DICOM", "PNG", "TIFF" or "array"
    hounsfield: bool = False
    inverted: bool = False  # low values are shown bright
    notes: list[str] = field(default_factory=list)
    file_order: list[int] | None = None  # of a folder: each file's place among the sorted names
    frame_order: list[tuple[int, int]] | None = None  # each slice's file and frame


class ImageError(ValueError):
    """A complaint of our own, which is known to name no file and no patient."""


def require(module: str) -> Any:
    """Import a library of the images extra."""
    try:
        return import_module(module)
    except ImportError:
        raise ImageError(
            f"Images need {module}. Install gpucvi with its images extra: "
            "pip install 'gpucvi[images]'."
        ) from None


@contextmanager
def discreetly(what: str) -> Iterator[None]:
    """Withhold the libraries' errors, warnings and logs, which quote file names and headers."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in ("pydicom", "tifffile", "imagecodecs")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ImageError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None)
        damage = f"it is damaged or of a kind that is not supported ({type(error).__name__})"
        raise ImageError(f"{what} cannot be read: {cause or damage}.") from None
    finally:
        for logger in loggers:
            logger.removeFilter(drop)


def check_size(shape: Iterable[int]) -> None:
    """Refuse, before anything is decoded, an image that is too large."""
    if (size := math.prod(shape)) > MOST_PIXELS:
        raise ImageError(
            f"The image has {size:,} values, and the limit is {MOST_PIXELS:,}. Give a part of it."
        )


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """Copy pixels into floats that hold them: float32 for up to 16 bits."""
    return pixels.astype(np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64)


def brightness(pixels: np.ndarray, notes: list[str]) -> np.ndarray:
    """Reduce a last axis of grey or RGB, either perhaps with alpha, to one value."""
    channels = pixels.shape[-1]
    colours = pixels[..., : 3 if channels > 2 else 1]
    if all(np.array_equal(colours[..., 0], c, equal_nan=True) for c in np.moveaxis(colours, -1, 0)):
        values = as_floats(colours[..., 0])
    else:
        red, green, blue = (colours[..., channel] * share for channel, share in enumerate(_LUMA))
        values = red + green + blue
        values = np.rint(values) if pixels.dtype.kind in "iu" else values
        notes.append("Colour was reduced to brightness, so equally bright colours share a class.")
    if channels in (2, 4):
        values[pixels[..., -1] == 0] = np.nan
    return values
