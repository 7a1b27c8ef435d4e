"""An `Excerpt` as plain values and numeric arrays, in a saved result."""

from typing import Any

import numpy as np

from gpucvi.explain.excerpt import Column, Excerpt, Measurements
from gpucvi.selection.result import Landmarks

_OWN, _MEASURED = ("rows", "points", "anchors", "near", "plane"), ("places", "values")
EXCERPT_ARRAYS = {f"excerpt_{name}" for name in (*_OWN, *_MEASURED)}


def pack_excerpt(
    excerpt: Excerpt | None, marks: Landmarks
) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    """Return the values and the arrays. Points that the landmarks hold are not written again."""
    if excerpt is None:
        return None, {}
    arrays = {name: getattr(excerpt, name) for name in _OWN}
    if np.array_equal(excerpt.points, marks.points):
        del arrays["points"]
    values: dict[str, Any] = {"texts": excerpt.texts, "axes": excerpt.axes, "seed": excerpt.seed}
    if (measured := excerpt.measurements) is not None:
        arrays |= {name: getattr(measured, name) for name in _MEASURED}
        values["columns"] = [[name, kind, list(levels)] for name, kind, levels in measured.columns]
    return values, {f"excerpt_{name}": part for name, part in arrays.items() if part is not None}


def unpack_excerpt(values: dict[str, Any] | None, arrays: dict[str, np.ndarray]) -> Excerpt | None:
    """Undo `pack_excerpt`."""
    if values is None:
        return None
    measurements = None
    if "columns" in values:
        columns = [Column(name, kind, tuple(levels)) for name, kind, levels in values["columns"]]
        measurements = Measurements(arrays["excerpt_places"], arrays["excerpt_values"], columns)
    return Excerpt(
        rows=arrays["excerpt_rows"],
        points=arrays.get("excerpt_points", arrays["landmark_points"]),
        anchors=arrays["excerpt_anchors"],
        near=arrays.get("excerpt_near"),
        measurements=measurements,
        texts=values["texts"],
        plane=arrays.get("excerpt_plane"),
        axes=values["axes"],
        seed=values["seed"],
    )
