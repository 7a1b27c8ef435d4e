"""Whether the parts of a `Selection` that was read from files fit together.

NumPy would broadcast an array of the wrong shape, and `predict` would then be wrong without a word.
"""

from typing import Any

import numpy as np

from gpucvi.selection.choices import SCALES
from gpucvi.selection.result import Selection

_KINDS = {"iu": "whole numbers", "b": "booleans", "f": "float32 or float64 numbers"}


def check_selection(best: Selection) -> None:
    """Raise a ValueError that names the first part of the wrong shape, type or range."""
    for name in "n_clusters", "n_features":
        if type(count := getattr(best, name)) is not int or count < 1:
            raise ValueError(f"{name} is {count!r}, which is not a count")
    if best.columns is not None and len(best.columns) != best.n_features:
        raise ValueError(f"it names {len(best.columns)} columns, but has {best.n_features}")
    _check_labels("labels", best.labels, None, best.n_clusters)
    n_rows = len(best.labels)
    _check_array("noise", best.noise, "b", n_rows)
    _check_array("certainty", best.certainty, "f", n_rows)
    for number, other in enumerate(best.alternatives, 1):
        _check_labels(f"alternative_{number}", other.labels, n_rows, other.n_clusters)
    marks = best.landmarks
    _check_labels("landmark_rows", marks.rows, None, n_rows)
    _check_labels("landmark_labels", marks.labels, len(marks.rows), best.n_clusters)
    if not np.array_equal(marks.labels, best.labels[marks.rows]):
        raise ValueError("landmark_labels differ from the labels of landmark_rows")
    _check_coordinates("landmark_points", marks.points, len(marks.rows), _check_view(best))


def _check_view(best: Selection) -> int:
    """Check the view, and return the number of columns that it gives."""
    view, width = best.view, best.n_features
    if view.name not in SCALES:
        raise ValueError(f"scale is {view.name!r}, which is none of {SCALES}")
    needs = {
        "center": view.name != "raw" and best.metric != "cosine",
        "scale": view.name == "standard" and best.metric != "cosine",
        "components": view.name == "pca",
    }
    for part, is_needed in needs.items():
        if is_needed and getattr(view, part) is None:
            raise ValueError(f"it lacks view_{part}, which the view {view.name!r} needs")
    if view.center is not None:
        _check_coordinates("view_center", view.center, width)
    if view.scale is not None:
        _check_array("view_scale", view.scale, "f", width)
        if not (view.scale > 0).all():  # infinity marks a column that was left out
            raise ValueError("view_scale has a value that is not above 0")
    if view.components is None:
        return width
    _check_coordinates("view_components", view.components, width, None)
    return view.components.shape[1]


def _check_array(name: str, array: Any, kinds: str, *shape: int | None) -> None:
    """Check an array's type and shape, in which None stands for any length above 0."""
    if array.dtype.kind not in kinds or (kinds == "f" and array.dtype.itemsize not in (4, 8)):
        raise ValueError(f"{name} has the type {array.dtype}, but must hold {_KINDS[kinds]}")
    lengths = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or not all(n and wanted in (n, None) for n, wanted in lengths):
        expected = " x ".join("n" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} has the shape {array.shape}, but must have {expected} values")


def _check_labels(name: str, labels: Any, length: int | None, count: int) -> None:
    _check_array(name, labels, "iu", length)
    if labels.min() < 0 or labels.max() >= count:
        raise ValueError(f"{name} has a value outside 0 to {count - 1}")


def _check_coordinates(name: str, array: Any, *shape: int | None) -> None:
    _check_array(name, array, "f", *shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a value that is not finite")
