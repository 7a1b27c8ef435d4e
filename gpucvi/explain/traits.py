"""The columns that set each cluster of a table apart, and the table of medians and shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucvi.data.preprocessing.parts import CATEGORY
from gpucvi.explain.excerpt import Column

_MOST_TRAITS = 3
_TAIL = 0.1  # of a cluster's rows on each side of its usual range
_LEAST_CONTRAST = 0.25  # between the shares of its own rows and of others that have a trait
_COMPARED_ROWS = 200  # of each rival, and of all other clusters together
_TOLD_APART = 0.1  # what is left of a row's weight once a trait has told it from the cluster
_NEGATION = 0.7  # the worth of saying that a cluster lacks a category, and not which it has
_HIGH = 0.7  # a range is high if its middle exceeds that of this share of the other rows


class Trait(NamedTuple):
    """A range of one column, or a category, that most of a cluster's rows have and few others."""

    column: str
    side: str  # "high" or "low" among all other rows; "" if it is neither, or a category
    low: str
    high: str  # equal to `low` for a single value or a category
    share: float  # of the cluster's rows that have the trait
    others: float  # the share of the other clusters' rows that have it

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.column} is {self.low}{f' ({self.share:.0%})' * (self.share < 0.995)}"
        span = f"{self.low} to {self.high}"
        return f"{self.side} {self.column} ({span})" if self.side else f"{self.column} from {span}"


class Feature(NamedTuple):
    """A column, or whether a category has one `level`."""

    column: Column
    level: int | None = None

    @property
    def name(self) -> str:
        """The feature's heading in the table of profiles."""
        name, _, levels = self.column
        return name if self.level is None else f"{name}={levels[self.level]}"


def expand_categories(
    values: np.ndarray, columns: Sequence[Column]
) -> tuple[np.ndarray, list[Feature]]:
    """Replace each category by one column of 0 and 1 for each level. Gaps stay NaN."""
    blocks, features = [], []
    for column, cells in zip(columns, values.T[:, :, None], strict=True):
        if column.kind == CATEGORY:
            levels = range(len(column.levels))
            cells = np.where(np.isnan(cells), np.nan, cells == np.array(levels))
            features += [Feature(column, level) for level in levels]
        else:
            features.append(Feature(column))
        blocks.append(cells)
    return np.hstack(blocks, dtype=np.float64), features


def quantiles(values: np.ndarray, shares: Sequence[float], upward: bool = False) -> np.ndarray:
    """Return values of each column that have these shares below them; gaps do not count."""
    if not len(values):
        return np.full((len(shares), values.shape[1]), np.nan)
    ranks = np.outer(shares, np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0))
    ranks = (np.ceil if upward else np.floor)(ranks).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)


def share_within(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the share of each column's known values that lie in a range, or NaN."""
    known = (~np.isnan(values)).sum(axis=0)
    return ((values >= low) & (values <= high)).sum(axis=0) / np.where(known, known, np.nan)


def find_traits(
    values: np.ndarray,
    features: Sequence[Feature],
    members: Sequence[np.ndarray],
    rivals: Sequence[np.ndarray],
) -> list[list[Trait]]:
    """Return up to three traits of each cluster, given its rows and its nearest clusters.

    Traits are chosen one at a time. Each is the one that best tells the cluster from the rows
    that the earlier ones have not, among which those of the nearest clusters weigh most.
    """
    random = np.random.default_rng(0)
    few = [random.permutation(rows)[:_COMPARED_ROWS] for rows in members]
    owners = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
    drawn = random.permutation(len(owners))[: 10 * _COMPARED_ROWS]
    anyone, owners = np.concatenate(members)[drawn], owners[drawn]
    sources = np.cumsum([not feature.level for feature in features])
    is_level = np.array([feature.level is not None for feature in features])
    has_many = np.array([len(feature.column.levels) > 2 for feature in features]) & is_level
    found: list[list[Trait]] = []
    for cluster, rows in enumerate(members):
        found.append([])
        groups = [few[rival] for rival in rivals[cluster] if len(few[rival])]
        if not len(rows) or not groups:
            continue
        rest = np.r_[anyone[owners != cluster], groups[0][:1]]
        groups.append(rest[:_COMPARED_ROWS])
        ranks = [*range(1, len(groups)), 1]
        weights = np.repeat(
            [1 / rank / len(group) for rank, group in zip(ranks, groups, strict=True)],
            [len(group) for group in groups],
        )
        own, others = values[rows], values[np.concatenate(groups)]
        # Each column has two candidates: the usual range, and the median as the only value.
        low = quantiles(own, [_TAIL, 0.5])
        high = np.stack([quantiles(own, [1 - _TAIL], upward=True)[0], low[1]])
        shares = np.stack([share_within(own, *ends) for ends in zip(low, high, strict=True)])
        # A gap tells nothing apart, so it counts as having the trait.
        alike = ~((others < low[:, None]) | (others > high[:, None]))
        worth = np.where(has_many & (high == 0), _NEGATION, 1.0) * (shares >= 0.5)
        worth *= (~np.isnan(own)).mean(axis=0) >= 0.5
        while len(found[-1]) < _MOST_TRAITS:
            contrast = shares - np.einsum("i,kij->kj", weights / weights.sum(), alike)
            gains = np.nan_to_num(worth * contrast * (contrast >= _LEAST_CONTRAST))
            kind, at = divmod(int(gains.round(9).argmax()), len(features))
            if gains[kind, at] <= 0:
                break
            ends = low[kind, at], high[kind, at], low[1, at]
            found[-1].append(_word(features[at], *ends, shares[kind, at], values[rest, at]))
            weights = weights * np.where(alike[kind, :, at], 1, _TOLD_APART)
            worth[:, sources == sources[at]] = 0
    return found


def _word(
    feature: Feature, low: float, high: float, middle: float, share: float, rest: np.ndarray
) -> Trait:
    """Put a range into the column's own terms. `rest` holds the values of other clusters."""
    (name, _, levels), level = feature
    rest, side = rest[~np.isnan(rest)], ""
    n_rest = max(len(rest), 1)
    if level is not None:
        lacking = levels[1 - level] if len(levels) == 2 else f"not {levels[level]}"
        ends = (levels[level] if low else lacking,) * 2
    elif levels:
        ends = levels[int(low)], levels[int(high)]
    else:
        ends = _round_range(low, high)
        below, above = (rest < middle).sum() / n_rest, (rest > middle).sum() / n_rest
        side = "high" if below >= _HIGH else "low" if above >= _HIGH else ""
    others = ((rest >= low) & (rest <= high)).sum() / n_rest
    return Trait(name, side, *ends, float(share), float(others))


def _round_range(low: float, high: float) -> tuple[str, str]:
    """Write two values with the digits that tell them apart, however far from 0 they are."""
    step = high - low or abs(low) / 100 or 1.0
    decimals = 1 - math.floor(math.log10(step))
    if decimals > 7 or max(abs(low), abs(high)) >= 1e15:
        digits = 2 + max(math.ceil(math.log10(max(abs(low), abs(high)) / step)), 0)
        return f"{low:.{digits}g}", f"{high:.{digits}g}"
    whole = all(abs(value - round(value)) < 1e-6 * step for value in (low, high))
    commas = "," * bool(max(abs(low), abs(high)) >= 10_000)  # so that years look like years
    spec = f"z{commas}.{0 if whole else max(decimals, 0)}f"
    if low == high and not whole:
        return (format(low, spec).rstrip("0").rstrip(".") if decimals > 0 else f"{low:,.0f}",) * 2
    return format(low, spec), format(high, spec)
