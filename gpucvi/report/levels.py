"""The levels of an answer as a page shows them, and what splits, merges or moves between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpucvi.report.colours import colour
from gpucvi.report.wording import find_doubtful, join_words, percent

_MOST_TOLD = 3  # splits, and as many merges
_LEAST_PART = 0.1  # of a cluster's rows, for their origin to be named


@dataclass(frozen=True, eq=False)
class Level:
    """One clustering of all rows."""

    labels: np.ndarray  # -1 for a row without a cluster
    clusters: Any  # a DataFrame like `Selection.clusters`
    profiles: Any = None  # a DataFrame like `Selection.profiles`
    terms: Sequence[Sequence[str]] = ()  # each cluster's keywords or marker genes
    role: str = ""  # a few words, such as "the answer"
    text: str = ""  # what a reader should make of it
    confidence: float = np.nan

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster."""
        return self.clusters["size"].to_numpy()

    @cached_property
    def doubtful(self) -> np.ndarray:
        """The mask of the clusters not to rely on."""
        return find_doubtful(self.clusters, self.confidence)

    def largest(self, most: int) -> list[int]:
        """Return the numbers of the largest clusters, in the order of those numbers."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:most]).tolist()


class Overlap:
    """The pairs of an `old` and a `new` cluster that share rows, by falling `counts`."""

    def __init__(self, before: Level, after: Level) -> None:
        self.sizes, width = after.sizes, len(after.sizes)
        both = (before.labels >= 0) & (after.labels >= 0)
        keys = before.labels[both].astype(np.int64) * width + after.labels[both]
        pairs, counts = np.unique(keys, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        self.counts, (self.old, self.new) = counts[order], np.divmod(pairs[order], width)
        self.is_main_source, self.is_main_target = _is_first(self.new), _is_first(self.old)

    def matches(self) -> np.ndarray:
        """Return the old cluster that each new one continues, or -1 if it has split off."""
        main = np.flatnonzero(self.is_main_source)
        main = main[_is_first(self.old[main])]
        matches = np.full(len(self.sizes), -1)
        matches[self.new[main]] = self.old[main]
        return matches

    def origins(self) -> dict[int, str]:
        """Say which old clusters each new one takes its rows from."""
        shares, parts = self.counts / self.sizes[self.new], dict[int, list[str]]()
        for at in np.flatnonzero(self.is_main_source | (shares >= _LEAST_PART)).tolist():
            part = f"cluster {self.old[at]} ({percent(shares[at])})"
            parts.setdefault(int(self.new[at]), []).append(part)
        return {new: join_words(found) for new, found in parts.items()}

    def describe(self) -> str:
        """Say how the new clusters differ from the old ones, which are the answer's."""
        splits = _several(self.old[self.is_main_source], self.new[self.is_main_source])
        merges = _several(self.new[self.is_main_target], self.old[self.is_main_target])
        said = [f"Cluster {old} splits into {new}." for old, new in splits[:_MOST_TOLD]]
        said += [f"Clusters {old} merge into {new}." for new, old in merges[:_MOST_TOLD]]
        said += [
            f"There are {len(found):,} {name} in all."
            for name, found in (("splits", splits), ("merges", merges))
            if len(found) > _MOST_TOLD
        ]
        moved = self.counts[~(self.is_main_source | self.is_main_target)].sum() / self.counts.sum()
        said += [f"Rows that move otherwise: {percent(moved)}."] if moved else []
        return " ".join(["From the answer to this level:", *said]) if said else ""


def colour_levels(levels: Sequence[Level], answer: int) -> list[list[str]]:
    """Colour the clusters, so that one keeps its colour from level to level."""
    n_used = len(levels[answer].sizes)
    numbers = {answer: np.arange(n_used)}
    for at in [*range(answer + 1, len(levels)), *range(answer - 1, -1, -1)]:
        inner = at - 1 if at > answer else at + 1
        matches = Overlap(levels[inner], levels[at]).matches()
        is_new = matches < 0
        numbers[at] = np.where(is_new, n_used + is_new.cumsum() - 1, numbers[inner][matches])
        n_used += int(is_new.sum())
    return [[colour(number) for number in numbers[at].tolist()] for at in range(len(levels))]


def _is_first(values: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(values), bool)
    mask[np.unique(values, return_index=True)[1]] = True
    return mask


def _several(keys: Iterable[int], values: Iterable[int]) -> list[tuple[int, str]]:
    """Return the keys that have several values, with those in words."""
    groups: dict[int, list[int]] = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    return [(key, join_words(sorted(found))) for key, found in groups.items() if len(found) > 1]
