"""Curves, profiles and matrices."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi.report.axes import add_legend, prepare, ring, shorten
from gpucvi.report.colours import INK, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^Dv"
_MOST_IN_LEGEND, _MOST_NAMES = 12, 40
_BARS, _PROFILE_STEPS = 2000, 400


def draw_curves(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]],
    chosen: Sequence[tuple[float, float]],
    titles: tuple[str, str],
    ax: "Axes | None",
    legend: bool = True,
) -> "Axes":
    """Draw named curves of x and y, and ring the chosen points."""
    from matplotlib.ticker import MaxNLocator

    ax, entries = prepare(ax, *titles, size=(6.4, 4)), {}
    for number, (name, (x, y)) in enumerate(curves.items()):
        order, marker = np.argsort(x, kind="stable"), _MARKERS[number % len(_MARKERS)]
        entries[name] = ax.plot(x[order], y[order], marker=marker, ms=4, color=colour(number))[0]
    across = np.concatenate([x for x, _ in curves.values()])
    if 0 < 50 * across.min() <= across.max():
        ax.set_xscale("log")
    elif (across % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color="#e6e9ee")
    entries = entries if 1 < len(entries) <= _MOST_IN_LEGEND else {}
    if chosen:
        entries["chosen "] = ring(ax, *np.transpose(chosen))
    if legend and entries:
        add_legend(ax, entries, markerscale=0.8)
    return ax


def draw_silhouettes(
    widths: Sequence[np.ndarray],
    sizes: np.ndarray,
    names: Sequence[str],
    title: str,
    ax: "Axes | None",
) -> "Axes":
    """Draw each cluster's widths in order, in a band as tall as the cluster is large."""
    ax = prepare(ax, "silhouette", "cluster", title)
    heights = np.maximum(sizes / sizes.sum(), 0.02)  # a small cluster must still show
    gap = 0.15 / max(len(sizes), 8)
    tops = np.cumsum(heights + gap) - heights
    steps = np.linspace(0, 1, _PROFILE_STEPS)
    for cluster, own in enumerate(widths):
        if len(own):
            profile = np.quantile(own, 1 - steps, method="nearest")
            band = tops[cluster] + heights[cluster] * steps
            ax.fill_betweenx(band, profile, color=colour(cluster), lw=0)
    means, weights = np.transpose(
        [(own.mean(), n) for own, n in zip(widths, sizes, strict=True) if len(own)]
    )
    mean = np.average(means, weights=weights)
    ax.axvline(mean, color=INK, ls="--", lw=1)
    ax.set_xlabel(f"silhouette (the dashed line is the mean, {mean:.2f})")
    every = -(-len(names) // 20)
    shown = [shorten(name) for name in names[::every]]
    ax.set_yticks((tops + heights / 2)[::every], shown, parse_math=False)
    ax.set(xlim=(min(ax.get_xlim()[0], 0), 1), ylim=(tops[-1] + heights[-1] + gap, 0))
    return ax


def draw_reachability(reaches: np.ndarray, labels: np.ndarray, ax: "Axes | None") -> "Axes":
    """Draw a bar for each row in order. Where rows share a bar, the tallest stands for them."""
    from matplotlib.collections import PolyCollection

    ax = prepare(ax, "rows, in the order taken", "reachability distance", size=(6.4, 3.4))
    top = 1.05 * (reaches[np.isfinite(reaches)].max(initial=0) or 1)
    starts = np.arange(0, len(reaches), -(-len(reaches) // _BARS))
    ends = np.r_[starts[1:], len(reaches)]
    heights = np.maximum.reduceat(np.minimum(reaches, top), starts)
    corners = [(starts, 0 * heights), (starts, heights), (ends, heights), (ends, 0 * heights)]
    shades = [colour(cluster) for cluster in labels[(starts + ends) // 2].tolist()]
    # The edges keep a wall that is narrower than a pixel in sight.
    bars = list(np.transpose(corners, (2, 0, 1)))
    ax.add_collection(PolyCollection(bars, color=shades, lw=0.6, rasterized=len(starts) > 500))
    ax.set(xlim=(-0.01 * len(reaches), len(reaches)), ylim=(0, top))
    return ax


def draw_matrix(
    matrix: np.ndarray,
    meaning: str,
    ax: "Axes | None",
    *,
    names: Sequence[str] = (),
    labels: np.ndarray | None = None,
    across: str = "",
) -> "Axes":
    """Draw likenesses up to 1, with like rows side by side, and cluster by cluster if labelled."""
    order = _order(matrix)
    if labels is not None:
        last = np.where(labels < 0, labels.max() + 1, labels)
        order = order[np.argsort(last[order], kind="stable")]
    named = 0 < len(names) <= _MOST_NAMES
    ax = prepare(ax, across, "", size=(7.6, 4.8) if named else (5.8, 4.9))
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=meaning, shrink=0.8).outline.set_visible(False)
    ax.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[])
    if named:
        style: dict[str, Any] = {"parse_math": False, "size": 8 if len(names) <= 20 else 6}
        shown = [f"{shorten(names[at])}   {place}" for place, at in enumerate(order, 1)]
        ax.set_yticks(range(len(order)), shown, **style)
        ax.set_xticks(range(len(order)), [str(n + 1) for n in range(len(order))], **style)
        ax.tick_params(length=0)
    if labels is not None:
        edges = np.flatnonzero(np.diff(labels[order], prepend=-2, append=-2)) - 0.5
        shades = [colour(cluster) for cluster in labels[order][(edges[:-1] + 0.5).astype(int)]]
        left = edges[0] - 0.04 * len(order)
        ax.barh(edges[:-1], 0.03 * len(order), np.diff(edges), left, align="edge", color=shades)
        ax.set(xlim=(left, edges[-1]), ylim=(edges[-1], edges[0]))
    return ax


def _order(matrix: np.ndarray) -> np.ndarray:
    """Return the leaves of the average-linkage tree."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(matrix) < 3:
        return np.arange(len(matrix))
    distances = 1 - np.nan_to_num(matrix[np.triu_indices(len(matrix), 1)]).clip(max=1)
    return leaves_list(linkage(distances, "average", optimal_ordering=len(matrix) <= 300))
