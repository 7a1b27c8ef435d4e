"""Whether the parts of a `Selection` that was read from files fit together.

NumPy would broadcast an array of the wrong shape, and `predict` would then be wrong without a word.
"""

from typing import Any

import numpy as np

from gpucvi.data.preprocessing import METRICS, Encoder
from gpucvi.data.preprocessing.gaps import WINDOW
from gpucvi.data.preprocessing.parts import CATEGORY, KINDS, NUMBER, ORDERED, PLACE
from gpucvi.explain import Excerpt
from gpucvi.selection.choices import SCALES
from gpucvi.selection.result import Selection

_KINDS = {"iu": "whole numbers", "b": "booleans", "f": "float32 or float64 numbers"}


def check_selection(best: Selection) -> None:
    """Raise a ValueError that names the first part of the wrong shape, type or range."""
    _check_count("n_clusters", best.n_clusters)
    _check_encoder(best.encoder)
    _check_array("labels", best.labels, "iu", None)
    n_rows = len(best.labels)
    _check_array("noise", best.noise, "b", n_rows)
    labelled = (best.labels != -1) | ~best.noise  # a row without a usable value is also noise
    _check_labels("labels", best.labels[labelled], None, best.n_clusters)
    _check_array("certainty", best.certainty, "f", n_rows)
    for number, other in enumerate(best.alternatives, 1):
        _check_array(f"alternative_{number}", other.labels, "iu", n_rows)
        _check_labels(f"alternative_{number}", other.labels[labelled], None, other.n_clusters)
    marks = best.landmarks
    _check_labels("landmark_rows", marks.rows, None, n_rows)
    _check_labels("landmark_labels", marks.labels, len(marks.rows), best.n_clusters)
    if not np.array_equal(marks.labels, best.labels[marks.rows]):
        raise ValueError("landmark_labels differ from the labels of landmark_rows")
    if marks.hashes is not None:
        _check_array("landmark_hashes", marks.hashes, "iu", n_rows)
    _check_coordinates("landmark_points", marks.points, len(marks.rows), _check_view(best))
    if best.sampled is not None:
        _check_excerpt(best.sampled, labelled)


def _check_excerpt(excerpt: Excerpt, labelled: np.ndarray) -> None:
    """Check the excerpt. The compiled loop of the map trusts its neighbour lists."""
    _check_labels("excerpt_rows", excerpt.rows, None, len(labelled))
    size = len(excerpt.rows)
    _check_coordinates("excerpt_points", excerpt.points, size, None)
    _check_array("excerpt_anchors", excerpt.anchors, "iu", len(labelled))
    _check_labels("excerpt_anchors", excerpt.anchors[labelled], None, size)
    if type(excerpt.seed) is not int or excerpt.seed < 0:
        raise ValueError(f"the excerpt's seed is {excerpt.seed!r}, which is no whole number")
    if excerpt.near is not None:
        _check_array("excerpt_near", excerpt.near, "iu", size, None)
        _check_labels("excerpt_near", excerpt.near.ravel(), None, size)
    if excerpt.plane is not None:
        _check_array("excerpt_plane", excerpt.plane, "f", len(labelled), 2)
    if excerpt.texts is not None and len(excerpt.texts) != size:
        raise ValueError(f"it has {len(excerpt.texts)} texts for {size} sampled rows")
    if excerpt.measurements is not None:
        places, values, columns = excerpt.measurements
        _check_labels("excerpt_places", places, None, size)
        _check_array("excerpt_values", values, "f", len(places), len(columns))


def _check_count(name: str, count: Any) -> None:
    if type(count) is not int or count < 1:
        raise ValueError(f"{name} is {count!r}, which is not a count")


def _check_encoder(encoder: Encoder) -> None:
    """Check the encoder. Its compiled loops trust these shapes and codes."""
    _check_count("n_inputs", encoder.n_inputs)
    if encoder.inputs is not None and len(encoder.inputs) != encoder.n_inputs:
        raise ValueError(f"it names {len(encoder.inputs)} columns, but has {encoder.n_inputs}")
    if encoder.metric not in METRICS:
        raise ValueError(f"metric is {encoder.metric!r}, which is none of {METRICS}")
    for part in encoder.parts:
        _check_count("a part's width", part.width)
        _check_labels("a part's places", np.array(part.places), None, encoder.n_inputs)
        shape = {NUMBER: (part.width,) * 2, PLACE: (2, 3), ORDERED: (1, 1)}.get(part.kind)
        fits = (len(part.places), part.width) == (shape or (1, part.width))
        has_levels = part.kind != CATEGORY or len(part.levels) >= part.width
        if not (part.kind in KINDS and fits and has_levels and 0 < part.scale < np.inf):
            raise ValueError(f"its part of the kind {part.kind!r} does not fit its columns")
    if (imputer := encoder.imputer) is not None:
        sizes = [part.n_values for part in encoder.parts]
        _check_array("imputer_donors", imputer.donors, "f", None, sum(sizes))
        _check_array("imputer_is_category", imputer.is_category, "b", sum(sizes))
        _check_count("the imputer's window", imputer.window)
        codes = imputer.donors[:, encoder.is_category]
        widths = [part.width for part in encoder.parts if part.kind == CATEGORY]
        if (
            imputer.window > min(len(imputer.donors), WINDOW[1])
            or (imputer.is_category != encoder.is_category).any()
            or np.isinf(imputer.donors).any()
            or ((codes < 0) | (codes >= widths)).any()
        ):
            raise ValueError("its imputer does not fit its columns")
    if (reduction := encoder.reduction) is not None:
        _check_labels("reduction_features", reduction.features, None, encoder.n_inputs)
        size = len(reduction.features)
        _check_coordinates("reduction_components", reduction.components, size, encoder.width)
        if reduction.idf is not None:
            _check_coordinates("reduction_idf", reduction.idf, size)
    if encoder.cells is not None and (loadings := encoder.cells.loadings) is not None:
        _check_labels("loadings_used", loadings.used, None, len(loadings.genes))
        size = len(loadings.used)
        _check_coordinates("loadings_mean", loadings.mean, size)
        _check_coordinates("loadings_components", loadings.components, size, encoder.n_inputs)


def _check_view(best: Selection) -> int:
    """Check the view, and return the number of columns that it gives."""
    view, width = best.view, best.encoder.width
    is_cosine = best.encoder.encoded_metric == "cosine"
    if view.name not in SCALES:
        raise ValueError(f"scale is {view.name!r}, which is none of {SCALES}")
    needs = {
        "center": view.name not in ("raw", "unit") and not is_cosine,
        "scale": view.name in ("standard", "log", "whitened") and not is_cosine,
        "components": view.name in ("pca", "whitened", "angles"),
        "floor": view.name == "log" or view.knee is not None,
        "knee": view.name == "log",
    }
    for part, is_needed in needs.items():
        if is_needed and getattr(view, part) is None:
            raise ValueError(f"it lacks view_{part}, which the view {view.name!r} needs")
    for part in "center", "floor":
        if (values := getattr(view, part)) is not None:
            _check_coordinates(f"view_{part}", values, width)
    for part in "scale", "knee":
        if (values := getattr(view, part)) is not None:
            _check_array(f"view_{part}", values, "f", width)
            if not (values > 0).all():  # infinity marks a column that is left alone
                raise ValueError(f"view_{part} has a value that is not above 0")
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
