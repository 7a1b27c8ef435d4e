"""What `select` returns."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd

from gpucvi.backend.types import Array, BackendName
from gpucvi.data import rows as matrices
from gpucvi.data.dataset import Dataset
from gpucvi.data.frames import on_host
from gpucvi.data.preprocessing import Encoded, Encoder
from gpucvi.data.preprocessing.cells import write_labels
from gpucvi.data.preprocessing.encoder import like
from gpucvi.data.row_hashes import find_rows
from gpucvi.data.sampling import nearest_rows
from gpucvi.explain import Descriptions, Excerpt, describe_clusters, read_clusters
from gpucvi.explain.columns import list_ignored
from gpucvi.selection.landmark_excerpt import excerpt_of_landmarks
from gpucvi.selection.landmarks import Landmarks
from gpucvi.selection.novelty import find_far_rows
from gpucvi.selection.views import View


@dataclass(frozen=True, eq=False)
class Alternative:
    """One level of the answer: its row in the table, its labels of all rows, and its confidence.

    The confidence is NaN in results that were saved in format 1.
    """

    name: str
    n_clusters: int
    support: float
    labels: Array = field(repr=False)
    confidence: float = np.nan


class Prediction(NamedTuple):
    """What `Selection.predict` tells of each row with `details=True`.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        The cluster of the nearest landmark, or -1 for a row without a usable value.
    certainty : array of shape (n_rows,)
        From 0 to 1: that of the nearest landmark, and 0 for a row that is far or has no label.
    far : bool array of shape (n_rows,)
        The rows that lie much farther from every cluster than its own rows lie from each other.
    """

    labels: Array
    certainty: Array
    far: Array


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen clustering, and the evidence for it.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        Every row's cluster, from 0, numbered by first row; -1 for a row without a usable value.
    noise : bool array of shape (n_rows,)
        The rows that belong to no cluster, though `labels` gives them the nearest, and those
        without a label. If a candidate of your own wins and has noise, it is that noise.
    certainty : array of shape (n_rows,)
        From 0 to 1: how far the other algorithms keep each row with the rest of its cluster.
    n_clusters : int
    name, algorithm, params
        The winner's row in `table`, and how it was made.
    from_pool : bool
        False if the candidates were your own.
    estimator : clusterer or None
        For a winner from `sweep`, an unfitted copy of what made it. It is not saved.
    n_small_groups : int
        In a result of format 1, the small clusters that were added to the winner's own; else 0.
    recall : float or None
        If neighbours were approximate, the share of the true ones found for a sample of rows.
    confidence : float
        From 0 to 1: the ARI that this split is expected to have with the true groups. For one
        cluster, it is the probability that the data has no groups.
    imposed : bool
        Whether `n_clusters` fixed the number of clusters, or ruled out the one that would win.
    supported : bool
        False for a split of data without clusters, a winner that the default pool finds nothing
        like, or one cluster where the data has more.
    levels : list of Alternative
        Up to five answers from coarse to fine, the winner among them. Each has `labels`,
        `n_clusters` and `confidence`. One cluster always comes with the best split.
    alternatives : list of Alternative
        The levels other than the winner, the most useful first.
    scale : str
        The view that was scored; `view` holds its parts. Columns that were left out are 0 in it.
    table : DataFrame
        One row a candidate, best first: `algorithm`, `params`, `n_clusters`, `noise` (a share of
        the rows), `view`, `support`, `merit`, `confidence`, the criterion's `score`, and the
        `reason` if it has none.
    notes : list of str
        Whatever else a reader should know, in plain words.
    skipped : list of str
        The candidates that `time_budget` left no time for.
    sample_size : int or None
        The number of rows that the default pool was fitted to, if not all of them.
    columns : list of str or None
        The names of the columns of a table that were used, which `predict` needs.
    column_uses : dict
        Each column of a table, with how it was used or why it was left out.
    encoder : Encoder
        What turns rows into numbers, before the view. `encoder.names` names its columns.
    options : dict
        The options of `select` that were used, apart from the candidates.
    landmarks : Landmarks
        The rows that `predict` needs: all rows, or for large data a sample of every cluster.
    sampled : Excerpt or None
        The copy of some rows from which `clusters`, `profiles` and `layout` are computed, so
        that later changes to your data do not change them. It is None in format 1.
    criterion, metric, backend, engine : str
    """

    n_clusters: int
    name: str
    confidence: float
    supported: bool
    scale: str
    criterion: str
    sample_size: int | None
    backend: str
    labels: Array = field(repr=False)
    noise: Array = field(repr=False)
    certainty: Array = field(repr=False)
    algorithm: str = field(repr=False)
    params: dict[str, Any] = field(repr=False)
    alternatives: list[Alternative] = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    notes: list[str] = field(repr=False)
    skipped: list[str] = field(repr=False)
    view: View = field(repr=False)
    landmarks: Landmarks = field(repr=False)
    encoder: Encoder = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    engine: str = field(repr=False)
    from_pool: bool = field(repr=False)
    n_small_groups: int = field(default=0, repr=False)
    recall: float | None = field(default=None, repr=False)
    imposed: bool = field(default=False, repr=False)
    estimator: Any = field(default=None, repr=False)
    sampled: Excerpt | None = field(default=None, repr=False)

    @property
    def levels(self) -> list[Alternative]:
        """The winner and its alternatives, from the fewest clusters to the most."""
        support = float(self.table.support[self.name])
        own = Alternative(self.name, self.n_clusters, support, self.labels, self.confidence)
        return sorted([own, *self.alternatives], key=lambda level: level.n_clusters)

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns that were used, if they have names."""
        return self.encoder.columns

    @property
    def column_uses(self) -> dict[str, str]:
        """How each column of a table was used, or why it was left out."""
        ignored = list_ignored(self.encoder, self.view.ignored) if self.encoder.uses else []
        return self.encoder.uses | dict.fromkeys(
            ignored, "left out: the clusters are clearer without"
        )

    @property
    def n_features(self) -> int:
        """The number of columns that new rows need."""
        return self.encoder.n_features

    @property
    def metric(self) -> str:
        """The metric by which the rows were compared."""
        return self.encoder.metric

    @property
    def clusters(self) -> pd.DataFrame:
        """What each cluster is: a table with one row a cluster, computed when first read.

        `size` counts its rows. `confidence` is the answer's times the mean `certainty` of those
        rows, so a doubtful cluster has less than the others. `typical_rows` lists the positions,
        from 0, of up to three rows at its middle.

        `description` tells the cluster from its nearest clusters. For a table it gives up to three
        columns, each with the range of the cluster's middle 80% or with its usual value. It gives
        marker genes for AnnData, and keywords if `select` was given `text`. Where there is nothing
        else to say, as for vectors without text, it names the typical rows. Large or very wide
        data is described from a sample that covers every cluster.
        """
        return self._descriptions.clusters.copy()

    @property
    def profiles(self) -> pd.DataFrame:
        """Each cluster's median of every column that was used, and its share of every category.

        Values are in the columns' own units, and gaps do not count. A share has a heading such as
        "region=North". For AnnData the table holds the mean expression of the marker genes, and
        for vectors it has no columns. It comes from the same sample as `clusters`.
        """
        return self._descriptions.profiles.copy()

    @cached_property
    def layout(self) -> Array:
        """A position on a map for each row, of shape (n_rows, 2), computed when first read.

        Rows that are neighbours in the data lie together; areas and long distances mean nothing.
        An AnnData object's own `obsm["X_umap"]` is used if it has one. Data of two columns is its
        own map, a place is its longitude and latitude, and one column gets random heights. Above
        10,000 rows a sample is laid out, and each other row is put beside a sampled row near it.
        A row without a label has NaN. `excerpt.layout(rows)` gives the positions of some rows.
        """
        return like(self.labels, self.excerpt.layout())

    @cached_property
    def excerpt(self) -> Excerpt:
        """The rows that descriptions and the map come from: `sampled`, or else the landmarks."""
        if self.sampled is not None:
            return self.sampled
        return excerpt_of_landmarks(self.landmarks, on_host(self.labels), self.view, self.encoder)

    def describe(self, labels: Any = None) -> Descriptions:
        """Describe this clustering, or another of the same rows, such as one of the levels.

        `labels` numbers the clusters from 0, and has -1 for a row in none. The result has
        `clusters` and `profiles`, as a selection has. Only the winner's rows have a `certainty`,
        so the `confidence` of other clusters is NaN.
        """
        if labels is None or labels is self.labels:
            return self._descriptions
        return describe_clusters(self.excerpt, read_clusters(labels, len(self.labels)))

    @cached_property
    def _descriptions(self) -> Descriptions:
        labels, certainty = on_host(self.labels), on_host(self.certainty)
        return describe_clusters(self.excerpt, labels, certainty, self.confidence)

    def transform(self, X: Any, *, backend: BackendName = "auto") -> Array:
        """Return rows in the view that was scored; NaN for a row without a usable value.

        A table's columns are matched by name, and those that were left out are not needed.
        """
        seen, encoded = self._see(X, backend)
        return encoded.spread(seen.export(seen.X[: len(encoded.X)].copy()), np.nan)

    @overload
    def predict(
        self, X: Any, *, details: Literal[False] = False, backend: BackendName = "auto"
    ) -> Array: ...
    @overload
    def predict(
        self, X: Any, *, details: Literal[True], backend: BackendName = "auto"
    ) -> Prediction: ...
    def predict(self, X: Any, *, details: bool = False, backend: BackendName = "auto") -> Any:
        """Give each row the cluster of the nearest landmark, in the view that was scored.

        A row that was clustered keeps its label.
        Gaps and unseen categories are filled from similar rows, and a row without a usable value
        gets -1. With `details`, return a `Prediction`: `labels`, `certainty` and `far`.
        """
        seen, encoded = self._see(X, backend)
        marks, asarray = self.landmarks, seen.backend.arrays.asarray
        dtype = np.result_type(seen.X.dtype, marks.points.dtype)
        known, new = (
            Dataset(seen.backend, points.astype(dtype, copy=False), seen.metric)
            for points in (asarray(marks.points), seen.X)
        )

        def export(values: Array, fill: Any) -> Array:
            return encoded.spread(seen.export(values[: len(encoded.X)]), fill)

        rows = marks.rows[on_host(nearest_rows(known, new)[0])]
        if marks.hashes is not None and len(encoded.X):
            labelled = np.flatnonzero(on_host(self.labels) >= 0)
            same = find_rows(marks.hashes[labelled], encoded.X)
            rows = np.where(same < 0, rows, labelled[same])
        labels = export(asarray(on_host(self.labels, rows)), -1)
        if not details:
            return labels
        far = find_far_rows(known, marks.labels, on_host(self.noise, marks.rows), new)
        certainty = asarray(on_host(self.certainty, rows)) * ~far
        return Prediction(labels, export(certainty, 0), export(far, False))

    def annotate(self, adata: Any, key: str = "gpucvi") -> None:
        """Put the labels into `adata.obs[key]` as a categorical, in which -1 is a gap.

        `adata` must hold the cells that were clustered, in that order.
        """
        write_labels(adata, key, on_host(self.labels), self.n_clusters, self.encoder.cells)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a folder that `gpucvi.load` opens; only `force` overwrites another result.

        The folder holds rows of your data, the `landmarks` and `sampled`, and their `text`.
        """
        from gpucvi.io.saving import save

        save(self, folder, force)

    def plot(self, X: Any = None, *, ax: Any = None) -> Any:
        """Draw the report's map, and return the Matplotlib axes. `X` is not needed."""
        from gpucvi.report.selection import plot

        return plot(self, X, ax)

    def to_html(self, X: Any = None) -> str:
        """Return the report, which holds the `text` of the rows that it draws, if one was given.

        The data `X` is needed only to describe the clusters of a result saved in format 1.
        """
        from gpucvi.report.selection import to_html

        return to_html(self, X)

    def report(self, path: str | os.PathLike[str], X: Any = None, *, force: bool = False) -> Path:
        """Write `to_html(X)` to a file. Only `force` overwrites one that is not such a report."""
        from gpucvi.report.selection import report

        return report(self, path, X, force)

    def _repr_html_(self) -> str:
        from gpucvi.report.selection import to_card

        return to_card(self)

    def _see(self, X: Any, backend: BackendName) -> tuple[Dataset, Encoded]:
        data, encoded = read_rows(self, X, backend)
        return self.view.apply(data), encoded


def read_rows(
    best: Selection, X: Any, backend: BackendName, thin: bool = False
) -> tuple[Dataset, Encoded]:
    """Encode rows as the clustered ones were, and return the dataset of the usable ones.

    A dataset cannot be empty, so it holds one row of ones if none is usable.
    """
    encoded = best.encoder.encode(X)
    encoded = encoded.thinned() if thin else encoded
    rows = encoded.X
    if not len(rows):
        rows = like(rows, np.ones((1, rows.shape[1]), rows.dtype))
    return matrices.read_rows(rows, best.encoder.encoded_metric, backend).whole(), encoded
