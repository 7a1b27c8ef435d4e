"""Plots in which each dot is a row."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.report.axes import RASTERISED_ROWS, add_legend, prepare, ring, shorten
from gpucvi.report.colours import INK, colour
from gpucvi.report.scene import Scene, describe_share

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 50_000  # more would only cover each other


def draw_clusters(scene: Scene, ax: "Axes | None", title: str = "") -> "Axes":
    """Draw the rows in their clusters' colours, and name the clusters in place.

    A few far outliers would flatten the rest, so they are left out and the title counts them.
    """
    if n_far := int(scene.outside.sum()):
        near, n_rows = ~scene.outside, scene.n_rows - n_far
        scene = replace(scene, points=scene.points[near], labels=scene.labels[near], n_rows=n_rows)
        title = "; ".join(filter(None, [title, f"{count(n_far, 'far row')} not shown"]))
    ax = _frame(scene, ax, title)
    _dots(ax, scene)
    tags = list(scene.tags())
    for cluster, name, at in tags:
        box = {"boxstyle": "round,pad=0.3,rounding_size=0.6", "fc": "white"}
        ax.text(
            at[0],
            at[1],
            shorten(name),
            bbox=box | {"ec": colour(cluster)},
            color=INK,
            fontsize=9 if len(tags) <= 12 else 6.5,
            fontweight="bold",
            ha="center",
            va="center",
            parse_math=False,
            clip_on=True,
        )
    return ax


def draw_boundary(scene: Scene, boundary: np.ndarray, ax: "Axes | None") -> "Axes":
    """Draw inner rows in their colours, and boundary rows as hollow dots behind them."""
    ax = _frame(scene, ax, "Boundary points are hollow")
    _plot_dots(ax, scene, scene.points[boundary], mfc="none", mec=INK, mew=scene.dot / 7)
    for cluster, rows in scene.layers():
        _plot_dots(ax, scene, scene.points[rows[~boundary[rows]]], color=colour(cluster))
    return ax


def draw_chains(
    scene: Scene, targets: np.ndarray, longest: np.ndarray, ax: "Axes | None"
) -> "Axes":
    """Join each row to its place in `targets`, and stress the `longest` steps, (steps, 2, 2)."""
    ax = _frame(scene, ax, "Chains to denser rows")
    steps, many = np.stack([scene.points, targets], axis=1), len(targets) > RASTERISED_ROWS
    for cluster, rows in scene.layers():
        ax.plot(*_broken_line(steps[rows]), color=colour(cluster), lw=0.6, rasterized=many)
    _dots(ax, scene, ms=0.6 * scene.dot)
    if len(longest):
        line = ax.plot(*_broken_line(longest), color=INK, lw=2)[0]
        add_legend(ax, {"a cluster's longest step": line})
    return ax


def draw_decision_graph(scene: Scene, centres: np.ndarray, ax: "Axes | None") -> "Axes":
    """Draw rows by density and distance, and ring the `centres`, which are places in the scene."""
    ax = prepare(ax, *scene.plane.titles, _title("Decision graph", scene))
    _dots(ax, scene)
    for row in centres.tolist():
        ax.plot(*scene.points[row], "o", ms=7, mew=0, color=colour(int(scene.labels[row])))
    add_legend(ax, {"centre of a cluster": ring(ax, *scene.points[centres].T)}, loc="upper left")
    return ax


def _frame(scene: Scene, ax: "Axes | None", title: str) -> "Axes":
    size = 6.4, 2.6 if scene.plane.is_strip else 4.8
    ax = prepare(ax, *scene.plane.titles, _title(title, scene), size)
    if not scene.plane.has_units:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
    if scene.plane.is_strip:
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    elif scene.keeps_shape:
        shared = ax.get_shared_x_axes().get_siblings(ax) + ax.get_shared_y_axes().get_siblings(ax)
        ax.set_aspect("equal", "box" if len(shared) > 2 else "datalim")
    return ax


def _title(title: str, scene: Scene) -> str:
    share = describe_share(len(scene.points), scene.n_rows)
    return f"{title} ({share})" if title and share else title or share


def _dots(ax: "Axes", scene: Scene, **style: Any) -> None:
    for cluster, rows in scene.layers():
        _plot_dots(ax, scene, scene.points[rows], color=colour(cluster), **style)


def _plot_dots(ax: "Axes", scene: Scene, points: np.ndarray, **style: Any) -> None:
    many = len(scene.points) > RASTERISED_ROWS
    ax.plot(*points.T, "o", **{"ms": scene.dot, "mew": 0, "rasterized": many, **style})


def _broken_line(steps: np.ndarray) -> np.ndarray:
    """Return x and y of one line that lifts the pen between steps, which is quick to draw."""
    return np.concatenate([steps, np.full((len(steps), 1, 2), np.nan)], axis=1).reshape(-1, 2).T
