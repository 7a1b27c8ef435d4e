"""Drawing a segmented image. The files that are written hold pixels and no metadata."""

import colorsys
import io
import math
from collections.abc import Sequence

import numpy as np

from gpucvi.imaging.pixels import require

NO_CLASS = 255  # in a label file
# Dark and cool for low values, bright and warm for high, with neighbours far apart in hue.
_COLOURS = "1f3a93 2ab7ca 8e5bd1 3fb950 e5484d 4f8cff ff8c1a f78fd0 b5e853 ffe14d"
_TINT = 0.55
_MOST_TILES, _LEAST_SIDE, _MOST_SIDE = 16, 512, 1536
_LINE, _MARGIN, _LEGEND_WIDTH = 26, 16, 340


def class_colours(n_classes: int) -> np.ndarray:
    """Return one RGB row a class."""
    colours = np.array([list(bytes.fromhex(code)) for code in _COLOURS.split()], np.uint8)
    if n_classes <= len(colours):
        return colours[np.linspace(0, len(colours) - 1, n_classes).round().astype(int)]
    hues = (0.62 + 0.382 * np.arange(n_classes)) % 1
    return (255 * np.array([colorsys.hsv_to_rgb(hue, 0.7, 0.95) for hue in hues])).astype(np.uint8)


def tint(
    values: np.ndarray, labels: np.ndarray, n_classes: int, window: tuple[float, float]
) -> np.ndarray:
    """Blend class colours into the grey image, shown from black at window[0] to white at window[1].

    Pixels without a class are black.
    """
    black, white = window
    grey = np.nan_to_num((values - black) / (white - black or 1.0)).clip(0, 1).astype(np.float32)
    colours = class_colours(n_classes) * np.float32(_TINT)
    picture = (colours[labels] + 255 * (1 - _TINT) * grey[..., None]).round().astype(np.uint8)
    picture[labels < 0] = 0
    return picture


def choose_tiles(n_slices: int) -> list[int]:
    """Return the evenly spaced slices that a picture of a stack shows."""
    return np.linspace(0, n_slices - 1, min(n_slices, _MOST_TILES)).round().astype(int).tolist()


def encode_overlay(tiles: dict[str, np.ndarray], legend: Sequence[str]) -> bytes:
    """Write tinted slices under their titles as one PNG, beside a line of legend for each class."""
    pil, drawing = require("PIL.Image"), require("PIL.ImageDraw")
    font = require("PIL.ImageFont").load_default(15)
    across = math.ceil(math.sqrt(len(tiles)))
    down, shape = -(-len(tiles) // across), next(iter(tiles.values())).shape[:2]
    side = across * max(shape)
    zoom = _MOST_SIDE / side if side > _MOST_SIDE else -(-_LEAST_SIDE // side)
    height, width = (max(round(length * zoom), 1) for length in shape)

    size = across * width + _LEGEND_WIDTH, max(down * height, len(legend) * _LINE + 2 * _MARGIN)
    canvas = pil.new("RGB", size)
    draw = drawing.Draw(canvas)
    for number, (title, tile) in enumerate(tiles.items()):
        left, top = number % across * width, number // across * height
        canvas.paste(pil.fromarray(tile).resize((width, height), pil.NEAREST), (left, top))
        draw.text((left + 6, top + 4), title, "white", font)
    left = across * width + _MARGIN
    for number, (line, colour) in enumerate(zip(legend, class_colours(len(legend)), strict=True)):
        top = _MARGIN + number * _LINE
        draw.rectangle((left, top, left + 17, top + 17), tuple(colour.tolist()))
        draw.text((left + _LINE, top), line, "white", font)
    file = io.BytesIO()
    canvas.save(file, "PNG")
    return file.getvalue()


def encode_labels(labels: np.ndarray) -> bytes:
    """Write labels as an 8-bit TIFF of one page a slice."""
    file, pixels = io.BytesIO(), np.where(labels < 0, np.uint8(NO_CLASS), labels.astype(np.uint8))
    require("tifffile").imwrite(
        file, pixels, photometric="minisblack", compression="zlib", metadata=None, software=False
    )
    return file.getvalue()
