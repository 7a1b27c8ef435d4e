"""Segmenting an image by value, with the number of classes chosen by CVIBI."""

import numbers
from typing import Any

import numpy as np
import pandas as pd

from gpucvi._runtime.progress import Report, reporter
from gpucvi._runtime.wording import count
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import BackendName
from gpucvi.data.frames import on_host
from gpucvi.data.validation import check_choice, check_integer, check_values, make_random
from gpucvi.imaging.histogram import METHODS, judge, make_histogram, quantiles, split_levels
from gpucvi.imaging.images import read_image
from gpucvi.imaging.pixels import Image
from gpucvi.imaging.segmentation import Segmentation

MOST_CLASSES = 64
_BELOW_AIR = -1500.0  # HU. A vacuum is -1000, so this is further down than noise reaches.
_MATERIALS, _PRESENT = (-500.0, 300.0), 0.001  # HU between air, soft tissue and bone; least share
_WINDOW = 0.005, 0.995


def segment(
    image: Any,
    *,
    method: str = "kmeans",
    n_classes: int | None = None,
    min_classes: int | None = None,
    max_classes: int = 10,
    mask: Any = None,
    padding: float | None = None,
    hounsfield: bool = False,
    series: int | None = None,
    allow_burned_in: bool = False,
    random_state: Any = 0,
    backend: BackendName = "auto",
    progress: bool | Report = False,
) -> Segmentation:
    """Split an image's pixels into classes of value, such as the tissues of a CT scan.

    The distinct values, weighed by log(1 + count), are clustered into each number of classes, and
    CVIBI chooses among these with every pixel counted. Where a pixel lies plays no part, and all
    slices of a stack share their classes.

    Parameters
    ----------
    image : path or array
        A DICOM file, a folder with a DICOM series, a PNG or a TIFF. Or an array of shape (rows,
        columns) or (slices, rows, columns), in which NaN is padding; a last axis of 3 or 4 is
        colour. Colour is reduced to brightness.
    method : {"kmeans", "density_peaks"}
        k-means is solved exactly. Density peaks cuts at the histogram's valleys, and misses a
        class that has no peak of its own.
    n_classes : int, optional
        Use this number, and not CVIBI's.
    min_classes : int, optional
        By default 2; or 3 for an image in Hounsfield units with air, soft tissue and bone in it.
    max_classes : int, default=10
        At most 64.
    mask : bool array, optional
        True for the pixels to segment. One slice's mask serves a whole stack.
    padding : float, optional
        One more value to leave out, after rescaling.
    hounsfield : bool, default=False
        Take the values for Hounsfield units, where no header says so.
    series : int, optional
        Which of a folder's several series to read, counted from 1 with the largest first.
    allow_burned_in : bool, default=False
        Read a DICOM file whose header says that patient details are written into its pixels.
    random_state : int, NumPy generator or None, default=0
        Every seed gives the same result, for neither method draws anything.
    backend : {"auto", "cpu", "cuda"}
        Where CVIBI and density peaks run. Pixels are counted and labelled on the host.
    progress : bool or callable
        Print each stage, or pass it to this function.

    Returns
    -------
    Segmentation

    Examples
    --------
    >>> scan = np.repeat([-1000, 40, 700], [40, 20, 4]) + np.zeros((64, 1))
    >>> found = segment((scan + np.random.default_rng(0).normal(0, 10, scan.shape)).round())
    >>> found.classes.pixels.tolist()
    [2560, 1280, 256]
    """
    check_choice("method", method, METHODS)
    _check_counts(n_classes, min_classes, max_classes)
    _check_reading(padding, hounsfield, series, allow_burned_in)
    make_random(random_state)
    report, chosen = reporter(progress), get_backend(backend)

    report("Reading the image")
    read = read_image(on_host(image) if on_device(image) else image, series, allow_burned_in)
    hounsfield, notes = hounsfield or read.hounsfield, read.notes
    values, counts = _count_values(read, mask, padding, hounsfield)
    histogram = make_histogram(values, counts)
    n_levels = len(histogram.levels)
    if histogram.bin_width:
        notes.append(f"{len(values):,} distinct values were binned by {histogram.bin_width:.4g}.")
    for name, number in ("n_classes", n_classes), ("min_classes", min_classes):
        if number and number > n_levels:
            raise ValueError(f"{name}={number}, but the image has {count(n_levels, 'level')}.")

    report("Choosing the classes")
    # One more than the most, since the last point of a curve has no bend.
    splits = split_levels(chosen, histogram, method, min((n_classes or max_classes) + 1, n_levels))
    table = judge(chosen, histogram, splits).table.rename(columns={"n_clusters": "n_classes"})
    table = table.set_index("n_classes").drop(columns="algorithm")
    if n_classes:
        chosen_by = "n_classes"
    elif n_levels <= max_classes:
        n_classes, chosen_by = n_levels, "levels"
    else:
        least = min_classes or min(_least_classes(values, counts, hounsfield), max_classes)
        n_classes, chosen_by = _choose(table, least, max_classes)
        if n_classes == max_classes > least:
            notes.append("That is the most classes allowed; the values may have no clear groups.")

    classes = _describe(values, counts, splits[n_classes - 1][histogram.level_of])
    labels = _label(read.values, classes.low.to_numpy())
    black, white = quantiles(values, counts, _WINDOW)
    return Segmentation(
        n_classes=n_classes,
        labels=get_backend("cuda").arrays.asarray(labels) if on_device(image) else labels,
        classes=classes,
        units="HU" if hounsfield else None,
        method=method,
        chosen_by=chosen_by,
        table=table,
        values=read.values,
        window=(white, black) if read.inverted else (black, white),
        bin_width=histogram.bin_width,
        source=read.kind,
        file_order=read.file_order,
        frame_order=read.frame_order,
        notes=notes,
        backend=chosen.name,
    )


def _check_counts(n_classes: int | None, min_classes: int | None, max_classes: int) -> None:
    check_integer("max_classes", max_classes, 2)
    given = {"n_classes": n_classes, "min_classes": min_classes, "max_classes": max_classes}
    for name, number in given.items():
        if number is not None:
            check_integer(name, number)
            if number > MOST_CLASSES:
                raise ValueError(f"{name} must be at most {MOST_CLASSES}, not {number}.")
    if min_classes and min_classes > max_classes:
        raise ValueError(f"min_classes={min_classes} is above max_classes={max_classes}.")


def _check_reading(padding: Any, hounsfield: Any, series: Any, allow_burned_in: Any) -> None:
    for name, flag in ("hounsfield", hounsfield), ("allow_burned_in", allow_burned_in):
        if flag not in (True, False):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    if series is not None:
        check_integer("series", series)
    if padding is not None and not isinstance(padding, numbers.Real):
        raise ValueError(f"padding must be a number, not {padding!r}.")


def _count_values(
    image: Image, mask: Any, padding: float | None, hounsfield: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Set what is left out to NaN, and return the other distinct values and their counts."""
    pixels = image.values
    if mask is not None:
        mask = np.asarray(on_host(mask))
        if mask.dtype != bool or mask.shape not in (pixels.shape, pixels.shape[-2:]):
            raise ValueError(
                f"mask must be a bool array of shape {pixels.shape}, not {mask.dtype} {mask.shape}."
            )
        pixels[..., ~mask] = np.nan
    if padding is not None:
        padded = pixels == pixels.dtype.type(padding)
        pixels[padded] = np.nan
        if not padded.any():
            image.notes.append(f"No pixel has the padding value {padding:g}.")
    if hounsfield and (outside := pixels < _BELOW_AIR).any():
        pixels[outside] = np.nan
        found = count(int(outside.sum()), "pixel")
        image.notes.append(f"Took {found} below {_BELOW_AIR:g} HU for padding.")
    values, counts = np.unique(pixels[~np.isnan(pixels)], return_counts=True)
    if not len(values):
        raise ValueError("Every pixel is padding, masked or NaN, so there is nothing to segment.")

    def name_pixel(at: int) -> str:
        return f"pixel {tuple(np.argwhere(pixels == values[at])[0].tolist())}"

    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise ValueError(
            f"The image holds infinity in {name_pixel(infinite[0])}. Leave such pixels out with "
            f"--padding={values[infinite[0]]}, padding= or mask=, or set them to NaN."
        )
    check_values(np, values, name_pixel, "the image")
    return values.astype(np.float64), counts


def _least_classes(values: np.ndarray, counts: np.ndarray, hounsfield: bool) -> int:
    """The step from air to body is so long that it can hide every other from CVIBI."""
    pixels = np.bincount(np.searchsorted(_MATERIALS, values), counts, 3)
    return 3 if hounsfield and pixels.min() >= _PRESENT * counts.sum() else 2


def _choose(table: pd.DataFrame, least: int, most: int) -> tuple[int, str]:
    """Apply CVIBI's rule within a range: the largest F, or else the finest perfect match."""
    allowed = table[(table.index >= least) & (table.index <= most)]
    if allowed.score.max() > 0:
        return int(allowed.score.idxmax()), "cvibi"
    matches = allowed.index[allowed.bou.round(12) == 1]
    return (int(matches.max()), "cvibi") if len(matches) else (least, "min_classes")


def _describe(values: np.ndarray, counts: np.ndarray, class_of: np.ndarray) -> pd.DataFrame:
    starts = np.flatnonzero(np.diff(class_of, prepend=-1))
    pixels = np.add.reduceat(counts, starts)
    columns = {
        "low": values[starts],
        "high": np.maximum.reduceat(values, starts),
        "mean": np.add.reduceat(values * counts, starts) / pixels,
        "pixels": pixels,
        "share": pixels / pixels.sum(),
    }
    return pd.DataFrame(columns).rename_axis("class")


def _label(pixels: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Count the classes that start at or below each pixel; NaN passes none."""
    labels = np.full(pixels.shape, -1, np.int8)
    for low in lows.astype(pixels.dtype):
        labels += pixels >= low
    return labels
