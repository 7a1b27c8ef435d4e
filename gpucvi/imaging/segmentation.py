"""The result of `segment`."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpucvi._runtime.notebook import Shown
from gpucvi.backend.types import Array
from gpucvi.data.frames import on_host
from gpucvi.imaging.pictures import choose_tiles, encode_labels, encode_overlay, tint


@dataclass(frozen=True, eq=False)
class Segmentation(Shown):
    """An image's pixels in classes of value. It holds neither a file's name nor its header.

    Attributes
    ----------
    n_classes : int
    labels : int8 array of shape (rows, columns) or (slices, rows, columns)
        Classes from 0, in order of value; -1 where a pixel is padding or masked.
    classes : DataFrame
        For each class: its `low` and `high` value (inclusive), `mean`, `pixels` and their `share`.
    units : "HU" or None
    method : str
    chosen_by : {"cvibi", "n_classes", "levels", "min_classes"}
        "levels": the image has so few values that each is a class. "min_classes": CVIBI preferred
        no number in the range.
    table : DataFrame
        CVIBI's curves by `n_classes`: `bou`, `chain_sum` and `score` (F).
    values : float array, shaped as `labels`
        What was segmented, rescaled; NaN where `labels` is -1.
    window : (float, float)
        The values that the overlay shows as black and as white.
    bin_width : float or None
        The width of the bins that stood in for the values, if those were too many.
    source : {"DICOM", "PNG", "TIFF", "array"}
    file_order : list of int or None
        For a folder: the files in the order that they were stacked, each as its place from 0 among
        the sorted names of the files that are not hidden.
    frame_order : list of (int, int) or None
        For multi-frame DICOM, each slice's file (as in `file_order`; 0 for a single file) and its
        frame in that file, counted from 0.
    notes : list of str
        What was assumed, left out or approximated.
    backend : str
    """

    _shown = "classes"

    n_classes: int
    labels: Array = field(repr=False)
    classes: pd.DataFrame = field(repr=False)
    units: str | None
    method: str
    chosen_by: str
    table: pd.DataFrame = field(repr=False)
    values: np.ndarray = field(repr=False)
    window: tuple[float, float] = field(repr=False)
    bin_width: float | None = field(repr=False)
    source: str
    file_order: list[int] | None = field(repr=False)
    frame_order: list[tuple[int, int]] | None = field(repr=False)
    notes: list[str]
    backend: str

    def overlay(self, index: int | None = None) -> np.ndarray:
        """Return the image tinted by class, as 8-bit RGB; `index` takes one slice of a stack."""
        if index is not None and self.values.ndim == 2:
            raise ValueError(f"The image is a single slice, so leave out index={index!r}.")
        part = slice(None) if index is None else index
        return tint(self.values[part], on_host(self.labels[part]), self.n_classes, self.window)

    def to_png(self) -> bytes:
        """Return the overlay with a legend as a PNG file; of a stack, up to 16 slices."""
        if self.values.ndim == 2:
            tiles = {"": self.overlay()}
        else:
            tiles = {f"slice {n}": self.overlay(n) for n in choose_tiles(len(self.values))}
        units = f" {self.units}" if self.units else ""
        legend = [
            f"{row.Index}:  {row.low:.6g} to {row.high:.6g}{units}  ({row.share:.1%})"
            for row in self.classes.itertuples()
        ]
        return encode_overlay(tiles, legend)

    def to_tiff(self) -> bytes:
        """Return the labels as an 8-bit TIFF file of one page a slice, with 255 for -1."""
        return encode_labels(on_host(self.labels))
