"""The diagram of the levels side by side, with ribbons for the rows that their clusters share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpucvi.report.levels import Level, Overlap

_MOST_CLUSTERS = 100
_THINNEST = 0.4  # pixels of a ribbon that is drawn
_LEAST_NAMED = 11  # pixels of a bar that has room for its number
_BAR = 7  # percent of the width


def draw_flow(levels: Sequence[Level], colours: Sequence[Sequence[str]]) -> dict[str, Any] | None:
    """Return bars and ribbons, with x in percent and y in pixels; None if there is too little.

    Levels of very many clusters are left out.
    """
    kept = [at for at, level in enumerate(levels) if 1 < len(level.sizes) <= _MOST_CLUSTERS]
    if len(kept) < 2:
        return None
    most = max(len(levels[at].sizes) for at in kept)
    height = int(np.clip(16 * most, 240, 720))
    gap = min(6, 0.2 * height / most)
    unit = (height - gap * (most - 1)) / max(levels[at].sizes.sum() for at in kept)
    lefts = dict(zip(kept, np.linspace(0, 100 - _BAR, len(kept)).round(2).tolist(), strict=True))

    def stack(sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        order, tops = np.argsort(keys, kind="stable"), np.empty(len(sizes))
        steps = unit * sizes[order] + (height - unit * sizes.sum()) / (len(sizes) - 1)
        tops[order] = steps.cumsum() - steps
        return tops

    first = levels[kept[0]].sizes
    tops, ribbons = {kept[0]: stack(first, np.arange(len(first)))}, []
    for left, right in pairwise(kept):
        shared, sizes = Overlap(levels[left], levels[right]), levels[right].sizes
        # A cluster goes to the mean height of its rows on the left, so that few ribbons cross.
        pull = np.bincount(shared.new, tops[left][shared.old] * shared.counts, len(sizes))
        tops[right] = stack(sizes, pull / sizes)
        starts, ends = tops[left].copy(), tops[right].copy()
        x0, x1 = lefts[left] + _BAR, lefts[right]
        for at in np.lexsort([tops[right][shared.new], tops[left][shared.old]]).tolist():
            old, new, thickness = shared.old[at], shared.new[at], unit * shared.counts[at]
            if thickness >= _THINNEST:
                path = _ribbon(x0, x1, starts[old], ends[new], thickness)
                ribbons.append((colours[right][new], path))
            starts[old] += thickness
            ends[new] += thickness
    bars = [
        (lefts[at], round(top, 1), round(max(tall, 1), 1), shade, number, tall >= _LEAST_NAMED)
        for at in kept
        for number, (top, tall, shade) in enumerate(
            zip(tops[at].tolist(), (unit * levels[at].sizes).tolist(), colours[at], strict=True)
        )
    ]
    return {"height": height, "width": _BAR, "bars": bars, "ribbons": ribbons, "lefts": lefts}


def _ribbon(x0: float, x1: float, y0: float, y1: float, thickness: float) -> str:
    middle, z0, z1 = f"{(x0 + x1) / 2:.1f}", y0 + thickness, y1 + thickness
    return (
        f"M{x0:.2f} {y0:.1f}C{middle} {y0:.1f} {middle} {y1:.1f} {x1:.2f} {y1:.1f}v{thickness:.1f}"
        f"C{middle} {z1:.1f} {middle} {z0:.1f} {x0:.2f} {z0:.1f}z"
    )
