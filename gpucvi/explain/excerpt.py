"""The copy of some rows from which clusters are described and the map is drawn."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucvi.data.preprocessing import Encoded
from gpucvi.explain.layout import lay_out, measure_spacing, scatter_around
from gpucvi.explain.terms import Vocabulary, count_words

GENE = "gene"


class Column(NamedTuple):
    """A column in the user's terms. The values of a category count its `levels` from 0."""

    name: str
    kind: str  # "number", "category", "ordered category" or "gene"
    levels: tuple[str, ...] = ()


class Measurements(NamedTuple):
    """The values of some rows of an excerpt, in their own units and with NaN for gaps."""

    places: np.ndarray  # the positions of those rows in the excerpt
    values: np.ndarray  # (places, columns)
    columns: list[Column]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A sample of the rows that covers every cluster. It shares no memory with the user's data.

    Attributes
    ----------
    rows : array of shape (n_sampled,)
        The numbers of the sampled rows, ascending.
    points : array of shape (n_sampled, n_features)
        Those rows in the view that was clustered.
    anchors : array of shape (n_rows,)
        For every row, the position in `rows` of a sampled row that lies near it. It is -1 for a
        row that was not clustered.
    near : array of shape (n_sampled, n_neighbors) or None
        The positions of each sampled row's nearest others, if they are already known.
    measurements : Measurements or None
        The columns or genes that can describe a cluster.
    texts : list of str or None
        The start of each sampled row's text, if the user named one.
    plane : array of shape (n_rows, 2) or None
        The positions of all rows, if the data has its own.
    axes : list of str or None
        The titles of the two axes of `plane`. The second is empty for data of one column, whose
        rows are spread out at random heights.
    seed : int
    """

    rows: np.ndarray = field(repr=False)
    points: np.ndarray = field(repr=False)
    anchors: np.ndarray = field(repr=False)
    near: np.ndarray | None = field(default=None, repr=False)
    measurements: Measurements | None = field(default=None, repr=False)
    texts: list[str] | None = field(default=None, repr=False)
    plane: np.ndarray | None = field(default=None, repr=False)
    axes: list[str] | None = None
    seed: int = 0

    def layout(self, rows: Any = None) -> np.ndarray:
        """Return the positions on the map of some rows, or of all; NaN for an unclustered row.

        A row has the same position whichever rows are asked for with it.
        """
        rows = np.arange(len(self.anchors))[slice(None) if rows is None else rows]
        anchors = self.anchors[rows]
        if self.plane is not None:
            positions = self.plane[rows].astype(np.float64, copy=False)
        else:
            positions = self._positions[anchors]
            if (others := (self.rows[anchors] != rows) & (anchors >= 0)).any():
                positions[others] += scatter_around(rows[others], self._spacing[anchors[others]])
        positions[anchors < 0] = np.nan
        return positions

    @cached_property
    def vocabulary(self) -> Vocabulary | None:
        """The words of the texts, which are counted once for all partitions."""
        return None if self.texts is None else count_words(self.texts)

    @cached_property
    def _positions(self) -> np.ndarray:
        return lay_out(self.points, self.near, self.seed)

    @cached_property
    def _spacing(self) -> np.ndarray:
        return measure_spacing(self._positions)

    def spread(self, encoded: Encoded) -> "Excerpt":
        """Turn an excerpt of the usable rows into one of all rows."""
        if encoded.usable is None:
            return self
        return replace(
            self,
            rows=np.flatnonzero(encoded.usable)[self.rows],
            anchors=encoded.spread(self.anchors, -1),
            plane=None if self.plane is None else encoded.spread(self.plane, np.nan),
        )

    def keep(self, rows: np.ndarray) -> "Excerpt":
        """Return the excerpt of some ascending rows, which must include the sampled ones."""
        return replace(
            self,
            rows=rows.searchsorted(self.rows),
            anchors=self.anchors[rows],
            plane=None if self.plane is None else self.plane[rows],
        )
