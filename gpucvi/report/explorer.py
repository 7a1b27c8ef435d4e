"""What the page's script needs to draw the map: the dots, and the cells that tell of their rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucvi.explain import Excerpt
from gpucvi.report.levels import Level, Overlap
from gpucvi.report.scene import Scene, choose_rows, map_rows
from gpucvi.report.wording import shorten

_STEPS = 1_000_000  # across the frame, to which places are rounded
_MOST_DOTS = 30_000
_LONGEST_CELL, _QUOTED = 400, 140  # characters on the map, and in the list of clusters
_ID_BYTES, _TEXT_BYTES = 1_500_000, 3_000_000
_MOST_TAGS, _LONGEST_TAG = 2000, 16


@dataclass(frozen=True)
class Dots:
    """The rows that are drawn. The scene's labels are the answer's, with -1 for noise."""

    scene: Scene
    rows: np.ndarray  # their numbers among all rows, ascending
    certainty: np.ndarray | None
    cells: Mapping[str, list[str]]  # their ids and text, from the columns that the user named

    def quote(self, row: int) -> str:
        """Return the start of a row's cells, if it is drawn."""
        at = int(self.rows.searchsorted(row))
        if at == len(self.rows) or self.rows[at] != row:
            return ""
        return " · ".join(filter(None, (shorten(c[at], _QUOTED) for c in self.cells.values())))


def make_dots(
    excerpt: Excerpt,
    levels: Sequence[np.ndarray],
    noise: np.ndarray,
    certainty: np.ndarray | None = None,
    ids: Mapping[str, Any] | None = None,
    text_name: str = "text",
) -> Dots:
    """Draw the excerpt's rows. `levels` are label arrays, the answer first; `ids` Arrow arrays."""
    places = _thin([labels[excerpt.rows] for labels in levels])
    rows = excerpt.rows[places]
    named = {name: values.take(rows).to_pylist() for name, values in (ids or {}).items()}
    cells = _fit(named, _ID_BYTES)
    if excerpt.texts is not None:
        cells |= _fit({text_name: [excerpt.texts[at] for at in places.tolist()]}, _TEXT_BYTES)
    scene = map_rows(excerpt, levels[0], noise, places)
    return Dots(scene, rows, None if certainty is None else certainty[rows], cells)


def _thin(levels: Sequence[np.ndarray]) -> np.ndarray:
    """Return the places of about `_MOST_DOTS` rows, with one at least of every cluster."""
    firsts = [np.unique(labels, return_index=True)[1] for labels in levels]
    return np.unique(np.concatenate([choose_rows(levels[0], _MOST_DOTS), *firsts]))


def _fit(cells: Mapping[str, Sequence[str | None]], n_bytes: int) -> dict[str, list[str]]:
    """Cut the cells short enough to take no more than `n_bytes` of the page."""
    longest = _LONGEST_CELL
    while True:
        cut = {name: [shorten(c or "", longest) for c in found] for name, found in cells.items()}
        if (size := len(encode(cut).encode(errors="replace"))) <= n_bytes or longest == 1:
            return cut
        longest = max(int(0.95 * longest * n_bytes / size), 1)


def encode(data: Any) -> str:
    """Write JSON that cannot end the script element that holds it."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def describe_map(
    dots: Dots,
    levels: Sequence[Level],
    answer: int,
    colours: Sequence[Sequence[str]],
) -> dict[str, Any]:
    """Return the data of map.js and explore.js."""
    scene, rows = dots.scene, dots.rows
    low, high = scene.frame
    step = (high - low) / _STEPS
    x, y = ((scene.points - low) / step).round().clip(-1e15, 1e15).astype(np.int64).T
    farthest = max(np.abs(np.r_[x, y] / _STEPS - 0.5).max(), 0.5)
    has_units = scene.plane.has_units
    return {
        "x": x.tolist(),
        "y": y.tolist(),
        "origin": low.tolist(),
        "step": step.tolist(),
        "frame": np.c_[low, high].tolist(),
        "leastZoom": 1 if farthest < 0.55 else 0.45 / farthest,
        "keepsShape": scene.keeps_shape,
        "axes": [has_units, has_units and not scene.plane.is_strip],
        "tickLength": len(f"{max(abs(low[1]), abs(high[1])):,.0f}")
        + max(2 - int(np.floor(np.log10(high[1] - low[1]))), 1),
        "dot": scene.dot,
        "rows": rows.tolist(),
        "noise": np.flatnonzero(scene.labels < 0).tolist(),
        "certainty": None
        if dots.certainty is None
        else (100 * dots.certainty).round().astype(int).tolist(),
        "columns": list(dots.cells.items()),
        "answer": answer,
        "levels": [
            {
                "labels": level.labels[rows].tolist(),
                "colours": shades,
                "words": [
                    shorten(terms[0], _LONGEST_TAG) if terms else "" for terms in level.terms
                ],
                "doubtful": np.flatnonzero(level.doubtful).tolist(),
                "matches": Overlap(levels[answer], level).matches().tolist(),
                "tags": _place_tags(replace(scene, labels=level.labels[rows]), level),
            }
            for level, shades in zip(levels, colours, strict=True)
        ],
    }


def _place_tags(scene: Scene, level: Level) -> list[list[int]]:
    """Return the clusters, largest first, each with the dot that bears its number.

    That is the dot nearest to its median, for the middle of a ring belongs to another cluster.
    """
    import pandas as pd

    if len(level.sizes) < 2:
        return []
    spots = pd.DataFrame(scene.points / np.subtract(*scene.frame))
    offsets = np.square(spots - spots.groupby(scene.labels).transform("median")).sum(axis=1)
    middles = offsets.groupby(scene.labels).idxmin().drop(-1, errors="ignore")
    order = np.argsort(-level.sizes[middles.index], kind="stable")[:_MOST_TAGS]
    return np.c_[middles.index, middles.to_numpy()][order].tolist()
