"""What all Matplotlib plots share. pyplot is imported only to make a figure that was not given."""

import os
from typing import TYPE_CHECKING, Any

from gpucvi._runtime.caches import redirect_cache
from gpucvi.report.colours import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RASTERISED_ROWS = 5000  # more dots than this make vector files slow
_LONGEST_NAME = 48


def new_axes(n_axes: int, size: tuple[float, float]) -> Any:
    """Make a pyplot figure of stacked axes."""
    redirect_cache("MPLCONFIGDIR", os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/matplotlib")
    from matplotlib import pyplot

    return pyplot.subplots(n_axes, figsize=size, sharex=True, layout="constrained")[1]


def prepare(
    ax: "Axes | None", x: str, y: str, title: str = "", size: tuple[float, float] = (6.4, 4.4)
) -> "Axes":
    """Return the axes, or new ones, with their titles. A `$` in users' text stays a `$`."""
    if ax is not None and not hasattr(ax, "set_xlabel"):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    axes: Axes = new_axes(1, size) if ax is None else ax
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    if title:
        axes.set_title(title, parse_math=False, fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def add_legend(ax: "Axes", entries: dict[str, Any], **options: Any) -> None:
    """Add a legend of names and handles."""
    # Named afterwards, because Matplotlib hides a name that starts with an underscore.
    legend = ax.legend(
        entries.values(), ["-"] * len(entries), fontsize="small", borderpad=0.6, **options
    )
    legend.get_frame().set(linewidth=0.6, edgecolor="#c8cdd5", alpha=0.9)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set(text=shorten(name), parse_math=False)


def ring(ax: "Axes", x: Any, y: Any) -> Any:
    """Draw rings round chosen points."""
    return ax.plot(x, y, "o", ms=12, mfc="none", mec=INK, mew=1.4, zorder=4, clip_on=False)[0]


def shorten(name: str) -> str:
    """Cut a name that would crowd out the plot."""
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
