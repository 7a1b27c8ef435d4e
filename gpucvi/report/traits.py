"""What sets each cluster apart, in the data's own columns and units."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.data.preprocessing import Encoder
from gpucvi.data.preprocessing.parts import CATEGORY, ORDERED, PLACE

_MOST_TRAITS = 3
_TAIL = 0.1  # of a cluster's rows on each side of its usual range
_LEAST_CONTRAST = 0.3  # between the shares of its own and of other rows in that range
_CELLS = 3_000_000


class Trait(NamedTuple):
    """A column in which a cluster's usual range holds few other rows."""

    column: str
    side: str  # "high", "low" or "middle", among the other rows; "" for a category
    low: str
    high: str
    others: float  # the share of the other rows that lie in the range
    bar: tuple[float, float]  # the range's start and width, as shares of the column's


class Sample(NamedTuple):
    """Some rows in the data's own units, with their clusters."""

    X: np.ndarray
    labels: np.ndarray
    columns: Sequence[str]
    levels: Mapping[int, Sequence[str]]  # what 0, 1, ... stand for, in the columns of categories


def decode_rows(encoder: Encoder, encoded: np.ndarray, labels: np.ndarray) -> Sample:
    """Turn encoded rows back into the user's terms: levels of categories, and degrees."""
    blocks, columns, levels, start = [], list[str](), {}, 0
    encoded_names, headings = encoder.names, encoder.inputs or ["latitude", "longitude"]
    for part in encoder.parts:
        values = encoded[:, start : start + part.width]
        names, start = encoded_names[start : start + part.width], start + part.width
        if part.kind == PLACE:
            x, y, z = values.T
            values = np.degrees(np.c_[np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
            names = [headings[at] for at in (part.places if encoder.inputs else (0, 1))][::-1]
        elif part.kind == ORDERED:
            values, levels[len(columns)] = values.round().clip(0, len(part.levels) - 1), part.levels
        elif part.kind == CATEGORY:
            heading = headings[part.places[0]]
            shown = [name.removeprefix(f"{heading}=") for name in names]
            pairs = [shown[::-1]] if len(shown) == 2 else [[f"not {one}", one] for one in shown]
            values, names = values[:, : len(pairs)] > part.scale / 2, [heading] * len(pairs)
            levels |= dict(enumerate(pairs, len(columns)))
        blocks.append(values)
        columns += names
    X = np.hstack(blocks).astype(encoded.dtype if encoded.dtype.kind == "f" else float, copy=False)
    return Sample(X, labels, columns, levels)


def rows_for_traits(n_columns: int) -> int:
    """Return how many rows are worth describing clusters by."""
    return max(_CELLS // n_columns, 1000)


def find_traits(
    X: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    columns: Sequence[str],
    clusters: Sequence[int],
    levels: Mapping[int, Sequence[str]] | None = None,
) -> dict[int, list[Trait]]:
    """Return the most telling columns of some clusters, from a sample that may favour small ones.

    `sizes` counts each cluster's rows in the whole data. Rows labelled -1 take no part.
    """
    X, labels = X[labels >= 0], labels[labels >= 0]
    counts = np.bincount(labels, minlength=len(sizes))
    clusters = [cluster for cluster in clusters if 0 < counts[cluster] < len(labels)]
    if not clusters:
        return {}
    weights, size = (sizes / np.maximum(counts, 1))[labels], sizes[clusters, None]
    # Each of shape (clusters, columns).
    low, high, own_below, own_within = np.stack([_usual(X[labels == c]) for c in clusters], axis=1)
    below, through = np.empty((2, *low.shape))
    for j, column in enumerate(np.ascontiguousarray(X.T)):
        order = column.argsort()
        values, before = column[order], np.r_[0, weights[order].cumsum()]
        below[:, j] = before[values.searchsorted(low[:, j], "left")]
        through[:, j] = before[values.searchsorted(high[:, j], "right")]
    rest = weights.sum() - size
    within = ((through - below - own_within * size) / rest).clip(0, 1)
    under = (below - own_below * size) / rest
    over = 1 - within - under
    sides = np.where(over < 0.25 * under, "high", np.where(under < 0.25 * over, "low", "middle"))
    least, span = X.min(axis=0), np.ptp(X, axis=0).astype(np.float64)
    span[span == 0] = 1
    starts, widths = (low - least) / span, (high - low) / span

    def word(i: int, j: int) -> tuple[str, str, str]:
        if names := (levels or {}).get(j):
            return "", names[int(low[i, j])], names[int(high[i, j])]
        return str(sides[i, j]), *_round_range(low[i, j], high[i, j], span[j])

    def describe(i: int) -> list[Trait]:
        telling = np.flatnonzero(own_within[i] - within[i] >= _LEAST_CONTRAST)
        order = np.lexsort([widths[i, telling], within[i, telling].round(2)])
        return [
            Trait(
                columns[j],
                *word(i, j),
                within[i, j],
                (starts[i, j], widths[i, j]),
            )
            for j in telling[order[:_MOST_TRAITS]]
        ]

    return {cluster: describe(i) for i, cluster in enumerate(clusters)}


def _usual(own: np.ndarray) -> np.ndarray:
    """Return each column's usual range, and the shares of the rows below and within it."""
    ordered, tail = np.sort(own, axis=0), int(_TAIL * len(own))
    low, high = ordered[tail], ordered[-1 - tail]
    shares = (own < low).mean(axis=0), ((own >= low) & (own <= high)).mean(axis=0)
    return np.array([low, high, *shares], np.float64)


def _round_range(low: float, high: float, span: float) -> tuple[str, str]:
    """Write two values with the digits that tell them apart, however far from 0 they are."""
    step = high - low if high - low > 1e-9 * span else span / 10
    decimals = 1 - math.floor(math.log10(step))
    if decimals > 7 or max(abs(low), abs(high)) >= 1e15:
        return f"{low:.4g}", f"{high:.4g}"
    whole = all(abs(value - round(value)) < 1e-6 * step for value in (low, high))
    spec = f"z,.{0 if whole else max(decimals, 0)}f"
    return format(low, spec), format(high, spec)
