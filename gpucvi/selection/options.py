"""The options of `select`, checked."""

import math
import time
from dataclasses import dataclass
from typing import Any

from gpucvi.data.validation import check_choice, check_integer, check_positive
from gpucvi.indices.registry import INTERNAL
from gpucvi.selection.choices import ALGORITHMS, SCALES

_MOST_EXTRA_COUNTS = 40
_LEAST_ROWS = 5  # the pool calls smaller clusters noise


@dataclass(frozen=True)
class Options:
    """The options of `select` that shape the answer, in one form each."""

    criterion: str
    fewest: int
    most: float
    algorithms: tuple[str, ...]
    min_cluster_size: int | None
    scale: str
    started: float
    time_budget: float
    neighbors: str

    def allows(self, n_clusters: int) -> bool:
        """Tell whether the answer may have this many clusters."""
        return self.fewest <= n_clusters <= self.most

    @property
    def counts(self) -> range:
        """Numbers of clusters that the pool must try, beside its own."""
        if math.isinf(self.most):
            return range(0)
        step = -(-(int(self.most) + 1 - self.fewest) // _MOST_EXTRA_COUNTS)
        return range(self.fewest, int(self.most) + 1, step)

    @property
    def as_given(self) -> dict[str, Any]:
        """The options as `select` takes them."""
        return {
            "criterion": self.criterion,
            "n_clusters": None if math.isinf(self.most) else (self.fewest, self.most),
            "algorithms": None if self.algorithms == ALGORITHMS else list(self.algorithms),
            "min_cluster_size": self.min_cluster_size,
            "scale": self.scale,
            "time_budget": None if math.isinf(self.time_budget) else self.time_budget,
            "neighbors": self.neighbors,
        }

    def deadline(self, share: float) -> float:
        """Return the clock's reading when this share of the time budget is spent."""
        return self.started + share * self.time_budget


def least_rows(n_sampled: int, n_rows: int, min_cluster_size: int | None, fewest: int) -> int:
    """Return the fewest sampled rows that make a cluster, when `fewest` clusters are wanted."""
    if min_cluster_size is not None:
        return -(-min_cluster_size * n_sampled // n_rows)
    if fewest > 1:  # leave room for the clusters that were asked for
        return min(_LEAST_ROWS, max(n_sampled // (8 * fewest), 1))
    return min(_LEAST_ROWS, max(n_sampled // 4, 2))


def read_options(
    criterion: Any,
    n_clusters: Any,
    algorithms: Any,
    min_cluster_size: Any,
    metric: str,
    scale: Any,
    time_budget: Any,
    neighbors: Any = "auto",
) -> Options:
    """Check the options, before any work is done."""
    check_choice("criterion", criterion, ["agreement", *INTERNAL])
    if criterion != "agreement":
        INTERNAL[criterion].check_input(metric)
    scale = "standard" if scale is True else "raw" if scale is False or scale is None else scale
    check_choice("scale", scale, ("auto", *SCALES))
    if scale in ("standard", "log", "whitened") and metric == "cosine":
        raise ValueError(
            "Standardising changes the angles that metric='cosine' compares; use scale='raw'."
        )
    check_choice("neighbors", neighbors, ("auto", "exact", "approximate"))
    if min_cluster_size is not None:
        check_integer("min_cluster_size", min_cluster_size)
    if time_budget is not None:
        check_positive("time_budget", time_budget)
    return Options(
        criterion,
        *_read_range(n_clusters),
        _read_algorithms(algorithms),
        min_cluster_size,
        scale,
        time.monotonic(),
        time_budget or math.inf,
        neighbors,
    )


def _read_range(n_clusters: Any) -> tuple[int, float]:
    if n_clusters is None:
        return 1, math.inf
    if isinstance(n_clusters, range) and n_clusters.step == 1:
        n_clusters = n_clusters.start, n_clusters.stop - 1
    ends = n_clusters if isinstance(n_clusters, tuple | list) else (n_clusters, n_clusters)
    if len(ends) != 2:
        raise ValueError(
            f"n_clusters must be a number, a range or (fewest, most), not {n_clusters!r}."
        )
    check_integer("n_clusters", ends[0])
    check_integer("The upper end of n_clusters", ends[1], ends[0])
    return int(ends[0]), int(ends[1])


def _read_algorithms(algorithms: Any) -> tuple[str, ...]:
    if algorithms is None:
        return ALGORITHMS
    known = {name.lower(): name for name in ALGORITHMS}
    names = []
    for given in [algorithms] if isinstance(algorithms, str | type) else algorithms:
        name = str(getattr(given, "__name__", given))
        names.append(known.get(name.lower().replace("_", "").replace("-", ""), name))
        check_choice("An entry of algorithms", names[-1], ALGORITHMS)
    if not names:
        raise ValueError(f"algorithms is empty; name some of {', '.join(ALGORITHMS)}.")
    return tuple(names)
