"""What `select` returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucvi.backend.types import Array, BackendName
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.frames import match_columns
from gpucvi.data.sampling import nearest_rows
from gpucvi.selection.views import View


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another well-supported partition: its row in the table, and its labels of all rows."""

    name: str
    n_clusters: int
    support: float
    labels: Array = field(repr=False)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The rows that new rows are labelled by: their numbers, places in the view and clusters."""

    rows: np.ndarray
    points: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen clustering, and the evidence for it.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        Every row's cluster, from 0, numbered by first row.
    noise : bool array of shape (n_rows,)
        The rows that the chosen algorithm calls noise.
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
        The clusters that are small, well-separated groups, added to the winner's own.
    confidence : float
        From 0 to 1: about the ARI that answers with this much evidence reach on labelled data.
    supported : bool
        False for a split of data without clusters, a winner that the default pool finds nothing
        like, or one cluster where the data has more.
    alternatives : list of Alternative
        Up to three other well-supported partitions, each clearly different.
    scale : {"raw", "standard", "pca"}
        The view that was scored; `view` holds its parts. Columns that were left out are 0 in it.
    table : DataFrame
        One row a candidate, best first: `algorithm`, `params`, `n_clusters`, `noise` (a share of
        the rows), `support`, `merit`, the criterion's `score`, and the `reason` if it has none.
    notes : list of str
        Whatever else a reader should know, in plain words.
    skipped : list of str
        The candidates that `time_budget` left no time for.
    sample_size : int or None
        The number of rows that the default pool was fitted to, if not all of them.
    columns : list of str or None
        The names of a DataFrame's columns.
    options : dict
        The options of `select` that were used, apart from the candidates.
    landmarks : Landmarks
        The rows that `predict` needs: those voted on, or all rows if the candidates were given.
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
    columns: list[str] | None = field(repr=False)
    n_features: int = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    metric: str = field(repr=False)
    engine: str = field(repr=False)
    from_pool: bool = field(repr=False)
    n_small_groups: int = field(repr=False)
    estimator: Any = field(default=None, repr=False)

    def transform(self, X: Any, *, backend: BackendName = "auto") -> Array:
        """Return rows in the view that was scored. A DataFrame's columns are matched by name."""
        seen = self._see(X, backend)
        return seen.export(seen.X.copy())

    def predict(self, X: Any, *, backend: BackendName = "auto") -> Array:
        """Give each row the cluster of the nearest landmark, in the view that was scored."""
        seen = self._see(X, backend)
        asarray = seen.backend.arrays.asarray
        dtype = np.result_type(seen.X.dtype, self.landmarks.points.dtype)
        known, new = (
            Dataset(seen.backend, points.astype(dtype, copy=False), self.metric)
            for points in (asarray(self.landmarks.points), seen.X)
        )
        return seen.export(asarray(self.landmarks.labels)[nearest_rows(known, new)[0]])

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a folder that `gpucvi.load` opens; only `force` overwrites another result.

        The folder holds the `landmarks`, which are rows of your data.
        """
        from gpucvi.io.saving import save

        save(self, folder, force)

    def plot(self, X: Any = None, *, ax: Any = None) -> Any:
        """Plot the clusters, of the `landmarks` or else of `X`, and return the Matplotlib axes."""
        from gpucvi.report.selection import plot

        return plot(self, X, ax)

    def to_html(self, X: Any = None) -> str:
        """Return the report. Given the data `X`, it can always describe clusters in its units."""
        from gpucvi.report.selection import to_html

        return to_html(self, X)

    def report(self, path: str | os.PathLike[str], X: Any = None, *, force: bool = False) -> Path:
        """Write `to_html(X)` to a file. Only `force` overwrites one that is not such a report."""
        from gpucvi.report.selection import report

        return report(self, path, X, force)

    def _repr_html_(self) -> str:
        from gpucvi.report.selection import to_card

        return to_card(self)

    def _see(self, X: Any, backend: BackendName) -> Dataset:
        return self.view.apply(read_rows(self, X, backend))


def read_rows(best: Selection, X: Any, backend: BackendName) -> Dataset:
    """Read rows that must have the columns that were clustered."""
    data = read_dataset(match_columns(X, best.columns), best.metric, backend)
    if data.n_features != best.n_features:
        raise ValueError(
            f"X has {data.n_features} columns, but the clustering was chosen on {best.n_features}."
        )
    return data
