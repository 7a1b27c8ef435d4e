"""Choosing rows and laying them out on a plane: what Matplotlib and the HTML page both draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpucvi.report.colours import DISTINCT

if TYPE_CHECKING:
    from gpucvi.explain import Excerpt

_LEAST_SHOWN = 200  # rows of each cluster that has as many
_FIT_CELLS = 2_000_000
_EXACT_COLUMNS = 100
_MOST_TAGS = 40
_TAG_ROWS = 200
_LEAST_FRAMED = 5  # dots of a cluster that widens the frame, however far it lies
_MOST_STRETCH = 4  # columns whose spans differ by more are taken to be in different units


@dataclass(frozen=True)
class Plane:
    """The map from rows to the picture. `axes` is None where the columns are shown as they are."""

    titles: tuple[str, str]
    origin: np.ndarray | None = None
    axes: np.ndarray | None = None

    @property
    def is_strip(self) -> bool:
        """Whether there is one column, so that height means nothing."""
        return self.has_units and not self.titles[1]

    @property
    def has_units(self) -> bool:
        """Whether a position can be read off the axes, as it cannot on a map of neighbours."""
        return bool(self.titles[0])

    def place(self, X: np.ndarray) -> np.ndarray:
        """Return each row's two coordinates."""
        if self.axes is not None:
            return (X - self.origin) @ self.axes
        if self.is_strip:
            return np.c_[X, np.random.default_rng(1).random(len(X))]
        return X.astype(np.float64)


def fit_plane(X: np.ndarray, names: Sequence[str] | None) -> Plane:
    """Show one or two columns as they are, and more by their two main principal axes."""
    width = X.shape[1]
    if width <= 2:
        first, second = [*(name or " " for name in names or name_columns(width)), ""][:2]
        return Plane((first, second))
    sample = X[:: -(-X.size // _FIT_CELLS)].astype(np.float64)
    origin = sample.mean(axis=0)
    sample -= origin
    sample /= np.abs(sample).max() or 1.0
    basis = np.eye(width) if width <= _EXACT_COLUMNS else _main_subspace(sample)
    reduced = sample @ basis
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    axes = basis @ turns[:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # the solver's sign is arbitrary
    shares = np.abs(variances[:-3:-1]) / (np.vdot(sample, sample) or 1.0)
    first, second = (f"Principal axis {j} ({s:.0%} of variance)" for j, s in enumerate(shares, 1))
    return Plane((first, second), origin, axes)


def _main_subspace(centred: np.ndarray) -> np.ndarray:
    """Find a few directions that hold the main axes, by subspace iteration."""
    basis = np.random.default_rng(0).normal(size=(centred.shape[1], 16))
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis


def name_columns(width: int) -> list[str]:
    """Name the columns of an array that has no names."""
    return [f"column {j}" for j in range(width)]


@dataclass(frozen=True)
class Scene:
    """Some rows of a clustering, placed on a plane."""

    plane: Plane
    points: np.ndarray  # (shown, 2)
    labels: np.ndarray  # (shown,), with -1 for noise
    n_rows: int  # of the whole data
    names: Sequence[str] | None = None  # of the clusters, if not their numbers

    @cached_property
    def frame(self) -> np.ndarray:
        """The low and the high corner of a box that holds every cluster, but no far outlier."""
        import pandas as pd

        points, tail = self.points, (len(self.points) >= 20) * max(len(self.points) // 100, 1)
        groups = pd.DataFrame(points).groupby(self.labels)
        middles = groups.median()[groups.size() >= _LEAST_FRAMED].to_numpy()
        core = np.vstack([np.sort(points, axis=0)[[tail, -1 - tail]], middles])
        reach = np.where(np.ptp(core, axis=0) > 0, 2 * np.ptp(core, axis=0), np.inf)
        is_near = (points >= core.min(axis=0) - reach) & (points <= core.max(axis=0) + reach)
        near = points[is_near.all(axis=1)]
        low, high = near.min(axis=0), near.max(axis=0)
        room = np.where(high > low, 0, np.maximum(np.abs(high), 1) / 2)
        return np.array([low - room, high + room])

    @property
    def outside(self) -> np.ndarray:
        """The mask of the dots that the frame leaves out."""
        return ((self.points < self.frame[0]) | (self.points > self.frame[1])).any(axis=1)

    @property
    def keeps_shape(self) -> bool:
        """Whether both axes should have one scale."""
        low, high = np.sort(np.ptp(self.frame, axis=0))
        return not self.plane.is_strip and bool(high <= _MOST_STRETCH * low)

    @property
    def dot(self) -> float:
        """The width of a dot, in points."""
        return float(np.clip(26 / len(self.points) ** 0.27, 1.3, 6))

    def layers(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a cluster of each colour with that colour's rows: noise, then largest first."""
        shades = np.where(self.labels < 0, -1, self.labels % DISTINCT)
        found, sizes = np.unique(shades, return_counts=True)
        for shade in found[np.lexsort([-sizes, found >= 0])].tolist():
            yield shade, np.flatnonzero(shades == shade)

    def tags(self) -> Iterator[tuple[int, str, np.ndarray]]:
        """Yield each cluster, or of many the large ones, with its name and a place to write it.

        That is one of its own rows, for the middle of a ring belongs to another cluster.
        """
        sizes = np.bincount(self.labels[self.labels >= 0])
        span, taken = np.ptp(self.frame, axis=0), np.full((1, 2), np.inf)
        if np.count_nonzero(sizes) < 2:
            return
        least = 1 if np.count_nonzero(sizes) <= _MOST_TAGS else sizes.sum() / _MOST_TAGS
        for cluster in np.argsort(-sizes, kind="stable").tolist():
            if sizes[cluster] < least:
                return
            own = self.points[self.labels == cluster]
            own = own[:: -(-len(own) // _TAG_ROWS)]
            spots = own / span
            crowded = np.abs(spots[:, None] - taken).max(axis=2).min(axis=1) < 0.04
            off_centre = np.linalg.norm(spots - np.median(spots, axis=0), axis=1)
            best = np.lexsort([off_centre, crowded])[0]
            taken = np.vstack([taken, spots[best]])
            yield cluster, self.names[cluster] if self.names else str(cluster), own[best]


def make_scene(
    X: np.ndarray,
    labels: np.ndarray,
    n_rows: int,
    columns: Sequence[str] | None,
    names: Sequence[str] | None = None,
) -> Scene:
    """Place rows, which are all or some of `n_rows`, on the plane that shows them best."""
    plane = fit_plane(X, columns)
    return Scene(plane, plane.place(X), labels, n_rows, names)


def map_rows(
    excerpt: "Excerpt", labels: np.ndarray, noise: np.ndarray, places: np.ndarray | None = None
) -> Scene:
    """Place an excerpt's rows, or those at some `places` in it. The labels are of all rows."""
    kept = slice(None) if places is None else places
    rows, n_rows = excerpt.rows[kept], int((excerpt.anchors >= 0).sum())
    marked = np.where(noise[rows], -1, labels[rows])
    if excerpt.axes is None and labels.max() == 0 and excerpt.points.shape[1] > 2:
        # A map of neighbours has clumps even where the data has none.
        return make_scene(excerpt.points[kept], marked, n_rows, None)
    first, second = excerpt.axes or ("", "")
    return Scene(Plane((first, second)), excerpt.layout(rows), marked, n_rows)


def choose_rows(labels: np.ndarray, most: int) -> np.ndarray:
    """Draw about `most` rows, the same each time, and extra rows of clusters that would vanish."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes = np.bincount(labels + 1)
    least = min(_LEAST_SHOWN, most / (2 * np.count_nonzero(sizes)))
    chances = np.maximum(most / len(labels), least / np.maximum(sizes, 1))
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances[labels + 1])


def describe_share(n_shown: int, n_rows: int) -> str:
    """Say that only some rows are shown, if so."""
    return f"{n_shown:,} of {n_rows:,} rows" if n_shown < n_rows else ""
