"""An excerpt for a result that was saved in format 1, and so has only its landmarks."""

from typing import Any

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data import sampling
from gpucvi.data.dataset import Dataset
from gpucvi.data.preprocessing import Encoder
from gpucvi.explain import Excerpt
from gpucvi.explain.columns import has_columns, name_columns, name_part
from gpucvi.explain.excerpt import Measurements
from gpucvi.explain.gathering import make_plane
from gpucvi.explain.sampling import cover_clusters, find_anchors, group_rows
from gpucvi.selection.views import View


def excerpt_of_landmarks(marks: Any, labels: np.ndarray, view: View, encoder: Encoder) -> Excerpt:
    """Return what a selection's landmarks can tell.

    Columns are known if the view can be undone. Of a row that is no landmark only the cluster is
    known, so on the map it lies beside any landmark of that cluster.
    """
    order = marks.rows.argsort(kind="stable")
    rows, points, own = marks.rows[order], marks.points[order], marks.labels[order]
    kept = cover_clusters([own], sampling.SAMPLE_SIZE, 0)

    members, bounds = group_rows(own[kept], labels.max() + 1)
    turns = np.arange(len(labels)) % np.maximum(np.diff(bounds), 1)[labels]
    anchors = np.where(labels < 0, -1, members.take(bounds[labels] + turns, mode="clip"))
    anchors[rows] = find_anchors(Dataset(get_backend("cpu"), points).subset, kept, own, None)

    measurements = plane = axes = None
    is_plain = encoder.metric == "euclidean" and len(encoder.places) == encoder.width
    if is_plain and view.name in ("raw", "standard") and has_columns(encoder):
        scale = 1 if view.scale is None else np.where(np.isinf(view.scale), 0, view.scale)
        values = points * scale + (0 if view.center is None else view.center)
        known, columns = name_columns(encoder, values[kept], view.ignored)
        measurements = Measurements(np.arange(len(kept)), known, columns) if columns else None
        if encoder.width <= 2 and len(rows) == len(labels) and not view.ignored:
            names = [name for part in encoder.parts for name in name_part(encoder, part)]
            plane, axes = make_plane(values, names, 0)
    return Excerpt(rows[kept], points[kept], anchors, None, measurements, None, plane, axes)
