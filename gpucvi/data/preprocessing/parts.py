"""The ways in which a table's columns are used, and reading each as numbers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpucvi.backend import get_backend, on_device
from gpucvi.data import roles
from gpucvi.data.frames import (
    Frame,
    column_kind,
    column_levels,
    column_vectors,
    frame_numbers,
    name_cell,
)

NUMBER, CATEGORY, ORDERED, PLACE, VECTOR = KINDS = (
    "number",
    "category",
    "ordered category",
    "place",
    "vector",
)


@dataclass(frozen=True, eq=False)
class Part:
    """Columns that are encoded together: a run of numbers, a category, a place or a vector.

    `places` are their positions in the fitted input, and `width` counts the columns that they
    become. Of a category's `levels`, those from `width - 1` on share the last column.
    `scale` multiplies one-hot columns, and the coordinates of a place.
    """

    kind: str
    places: list[int]
    width: int
    levels: list[str] = field(default_factory=list)
    scale: float = 1.0

    @property
    def n_values(self) -> int:
        """The number of columns that `read` gives."""
        return 1 if self.kind == CATEGORY else self.width

    def name(self, headings: list[str]) -> list[str]:
        """Name the encoded columns, given the headings of this part's own."""
        if self.kind == CATEGORY:
            shown = self.levels[: self.width]
            if len(self.levels) > self.width:
                shown[-1] = "(other)"
            return [f"{headings[0]}={level}" for level in shown]
        if self.kind == PLACE:
            return [f"{', '.join(headings)} ({axis})" for axis in "xyz"]
        if self.kind == VECTOR:
            return [f"{headings[0]}[{entry}]" for entry in range(self.width)]
        return headings

    def read(self, frame: Frame) -> Any:
        """Return this part's own columns as numbers with NaN for gaps, and a category as codes."""
        if self.kind == NUMBER:
            return read_numbers(frame)
        if self.kind == PLACE:
            degrees = get_backend("cpu").arrays.asarray(read_numbers(frame))
            return self.scale * to_sphere(degrees, frame.names, in_degrees=True)
        column = frame.table[:, 0]
        if self.kind == VECTOR:
            return column_vectors(column, frame.names[0], self.width)
        return self.encode_levels(*column_levels(column)[:2])

    def encode_levels(self, codes: np.ndarray, levels: list[str]) -> np.ndarray:
        """Translate a column's own codes. A level that was not fitted is a gap."""
        last = self.width - 1 if self.kind == CATEGORY else len(self.levels)
        known = {level: min(rank, last) for rank, level in enumerate(self.levels)}
        return np.array([*(known.get(level, np.nan) for level in levels), np.nan])[codes, None]


def some_columns(frame: Frame, places: list[int]) -> Frame:
    """Return the columns at these positions."""
    if places == list(range(len(frame.names))):
        return frame
    return Frame([frame.names[place] for place in places], frame.table[:, places])


def read_numbers(frame: Frame) -> Any:
    """Return columns of numbers, or of numbers written as text, as one array where they live."""
    texts = [
        place
        for place, kind in enumerate(frame.table.schema.dtypes())
        if not kind.is_numeric() and column_kind(frame.table[:, place]) in ("text", "empty")
    ]
    if not texts:
        values = frame_numbers(frame, "X")
        return get_backend("cuda" if on_device(values) else "cpu").arrays.asarray(values)
    values = np.empty(frame.table.shape, order="F")
    for place, heading in enumerate(frame.names):
        if place in texts:
            values[:, place] = parse_column(*column_levels(frame.table[:, place])[:2], heading)
        else:
            column = read_numbers(some_columns(frame, [place]))
            values[:, place] = get_backend("cpu").arrays.asarray(column)[:, 0]
    return values


def parse_levels(levels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the number that each text stands for, or NaN, and a mask of those that are words."""
    numbers, is_word = np.full(len(levels), np.nan), np.zeros(len(levels), bool)
    for place, level in enumerate(levels):
        try:
            numbers[place] = float(level)
        except ValueError:
            is_word[place] = level.lower() not in roles.MISSING
        if "_" in level:  # Python would read 2024_01 as a number
            numbers[place], is_word[place] = np.nan, True
    return numbers, is_word


def parse_column(codes: np.ndarray, levels: list[str], heading: Any) -> np.ndarray:
    """Return a column of text as numbers, naming the first cell that is not one."""
    truths = {"False": "0", "True": "1"}
    numbers, is_word = parse_levels([truths.get(level, level) for level in levels])
    if (wrong := np.r_[is_word, False][codes]).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"X holds {levels[codes[row]][:60]!r} in {name_cell(row, 0, [heading])}, which is not "
            "a number. Correct the cell or make it a gap, or leave that column out."
        )
    return np.r_[numbers, np.nan][codes]


def to_sphere(angles: np.ndarray, headings: list[Any] | None, in_degrees: bool) -> np.ndarray:
    """Return latitudes and longitudes as points on the unit sphere; NaN if either is a gap.

    Straight lines between those order pairs as the great-circle distance does.
    """
    right_angle = 90 if in_degrees else np.pi / 2
    if (outside := np.abs(angles) > np.array([1, 4]) * right_angle * (1 + 1e-6)).any():
        row, column = np.argwhere(outside)[0].tolist()
        fix = (
            "in degrees. Correct the cell or make it a gap, or give metric='euclidean'."
            if in_degrees
            else "in radians. Give np.radians of the latitudes and longitudes, in that order."
        )
        raise ValueError(
            f"X holds {angles[row, column]:g} in {name_cell(row, column, headings)}, which is no "
            f"{('latitude', 'longitude')[column]} {fix}"
        )
    north, east = (np.radians if in_degrees else np.asarray)(angles.astype(np.float64)).T
    points = np.stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1
    )
    points[np.isnan(east)] = np.nan
    return points
