"""What an internal index is, and how one is applied to partitions."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend.types import Array, BackendName, NeighborSearch
from gpucvi.backend.work import NEIGHBORS, Work
from gpucvi.data.dataset import CENTROID_METRICS, Dataset, Memo, read_dataset, standard_metric
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.noise import Noise, treat_noise
from gpucvi.data.sparse import sparse_distances_error
from gpucvi.data.validation import is_sparse

Score: TypeAlias = float | UndefinedScoreError


def as_numbers(scores: Sequence[Score]) -> np.ndarray:
    """Return scores as an array, with NaN for the undefined ones."""
    return np.array([np.nan if isinstance(score, Exception) else score for score in scores], float)


def contrast(outer: Array, inner: Array, xp: Any = np) -> Array:
    """Return (outer - inner) / max(outer, inner), and 0 where both are 0."""
    larger = xp.maximum(outer, inner)
    return (outer - inner) / xp.where(larger > 0, larger, 1.0)


def option_names(compute: Callable[..., Any]) -> tuple[str, ...]:
    """Name the options of an index's `compute`, which are all its parameters but the first."""
    return tuple(inspect.signature(compute).parameters)[1:]


class Batch(Memo):
    """Partitions of one dataset, scored together; `shared` keeps what indices have in common."""

    def __init__(self, data: Dataset, partitions: Sequence[Partition]) -> None:
        super().__init__()
        self.data, self.partitions = data, partitions

    def each(self, score: Callable[[int], float]) -> list[Score]:
        """Return `score(number)` for each partition's number, or why it is undefined."""

        def attempt(number: int) -> Score:
            try:
                return score(number)
            except UndefinedScoreError as error:
                return error.with_traceback(None)  # which would keep the data alive

        return self.data.run_tasks(attempt, range(len(self.partitions)))


@dataclass(frozen=True)
class InternalIndex:
    """An entry of the registry.

    Attributes
    ----------
    name
        As `evaluate`, `select` and the command line take it.
    compute
        `compute(batch, **options)` gives each partition's score. The partitions have no noise
        unless `own_noise`, and may have any number of clusters.
    better, range, cost, misleads
        The documentation's catalogue is made from these.
    metrics, sparse
        What input it serves.
    work
        Which kind it mostly does, and so from what size "auto" takes a GPU.
    own_noise
        It has a published rule for noise, and takes no `noise=` option.
    relative
        A partition's score depends on the others in the batch, so there is no single score.
    merit
        For an index that is not simply maximised or minimised: `merit(batch, scores)` rates each
        partition so that the highest rating is the one its rule chooses. NaN is undefined.
    anticipate
        `anticipate(batch, **options)` is called for every wanted index before any is computed, so
        that work which they share can be done once.
    matrix_needs_option
        It cannot score precomputed distances without an option of its own.
    """

    name: str
    compute: Callable[..., list[Score]]
    better: Literal["higher", "lower"]
    range: str
    cost: str
    misleads: str
    metrics: tuple[str, ...] = CENTROID_METRICS
    sparse: bool = False
    work: Work = NEIGHBORS
    own_noise: bool = False
    relative: bool = False
    merit: Callable[[Batch, np.ndarray], np.ndarray] | None = None
    anticipate: Callable[..., Any] | None = None
    matrix_needs_option: bool = False

    def serves(self, metric: str, sparse: bool = False) -> bool:
        """Tell whether the index takes this kind of input without further options."""
        if metric == "precomputed" and self.matrix_needs_option:
            return False
        return standard_metric(metric) in self.metrics and (self.sparse or not sparse)

    def check_input(self, metric: str, sparse: bool = False) -> None:
        """Require a kind of input that the index serves."""
        if isinstance(metric, str) and metric == "precomputed":
            if metric not in self.metrics:
                raise ValueError(
                    f"The {self.name} index cannot use metric='precomputed'. Give the rows' "
                    "features in place of their distances, or use an index that takes distances, "
                    "such as the silhouette."
                )
            if sparse:
                raise sparse_distances_error()
        if sparse and not self.sparse:
            raise TypeError(f"The {self.name} index needs dense data; use X.toarray().")
        if not isinstance(metric, str) or standard_metric(metric) not in self.metrics:
            served = ", ".join(map(repr, self.metrics))
            fix = " For any other, give its distances with metric='precomputed'."
            raise ValueError(
                f"The {self.name} index cannot use metric={metric!r}; it takes {served}."
                + fix * ("precomputed" in self.metrics)
            )

    def rate(self, batch: Batch, scores: np.ndarray) -> np.ndarray:
        """Rate a batch's scores so that the highest is the index's choice; NaN is undefined."""
        if self.merit is not None:
            return self.merit(batch, scores)
        return scores if self.better == "higher" else -scores

    def read(
        self,
        X: Any,
        labels: Any,
        metric: str,
        backend: BackendName,
        neighbors: NeighborSearch = "exact",
    ) -> tuple[Dataset, Partition]:
        """Check a user's data and labels."""
        self.check_input(metric, is_sparse(X))
        data = read_dataset(X, metric, backend, self.metrics, self.sparse, neighbors, self.work)
        return data, read_labels(data.backend, labels, data.n_rows)

    def score(
        self,
        X: Any,
        labels: Any,
        metric: str,
        noise: Noise,
        backend: BackendName,
        neighbors: NeighborSearch = "exact",
        /,
        **options: Any,
    ) -> float:
        """Do the work of the index's public function, ignoring `noise` under its own rule."""
        data, partition = self.read(X, labels, metric, backend, neighbors)
        if not self.own_noise:
            data, partition = treat_noise(data, partition, noise)
        (value,) = self.compute(Batch(data, [partition]), **options)
        if isinstance(value, UndefinedScoreError):
            raise value
        return value
