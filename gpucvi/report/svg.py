"""A scene as the parts of an SVG picture, for a notebook or a reader without scripts."""

import math
from typing import Any

import numpy as np

from gpucvi.report.colours import colour
from gpucvi.report.scene import Scene

_WIDTH, _HEIGHT, _STRIP_HEIGHT = 1600, 1000, 440
_MARGIN = 0.05
_UNITS_A_POINT = 3.0


def draw(scene: Scene) -> dict[str, Any]:
    """Return a path of dots for each colour, and the places of tags and ticks in percent."""
    size = np.array([_WIDTH, _STRIP_HEIGHT if scene.plane.is_strip else _HEIGHT])
    low, high = scene.frame
    span = (high - low) / (1 - 2 * _MARGIN)
    if scene.keeps_shape:
        span = size * (span / size).max()
    start = (low + high - span) / 2

    def shares(points: np.ndarray) -> np.ndarray:
        return (((points - start) / span - (0, 1)) * (1, -1)).clip(-1, 2)  # from the top left

    spots = (shares(scene.points) * size).round().astype(int)
    return {
        "size": size.tolist(),
        "dot": round(_UNITS_A_POINT * scene.dot, 1),
        "paths": [
            (colour(cluster), "".join(f"M{x} {y}h0" for x, y in spots[rows].tolist()))
            for cluster, rows in scene.layers()
        ],
        "tags": [(name, colour(c), *(100 * shares(at)).round(1)) for c, name, at in scene.tags()],
        "titles": scene.plane.titles,
        "x_ticks": _ticks(start[0], span[0]) if scene.plane.titles[0] else [],
        "y_ticks": _ticks(start[1], span[1]) if scene.plane.titles[1] else [],
    }


def _ticks(start: float, span: float) -> list[tuple[str, float]]:
    """Return a few round values, each with its place along the axis in percent."""
    power = math.floor(math.log10(span / 7))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if span / (m * 10.0**power) <= 7.5)
    decimals = -math.floor(math.log10(step) + 1e-9)
    spec = f"z,.{max(decimals, 0)}f" if -9 < decimals < 7 else "z.3g"
    first, last = math.ceil(start / step), math.floor((start + span) / step)
    ticks = [
        (format(n * step, spec), round(100 * (n * step - start) / span, 1))
        for n in range(first, last + 1)
    ]
    return ticks[::2] if max(len(text) for text, _ in ticks) > 6 else ticks
