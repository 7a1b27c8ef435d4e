"""What the estimators have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, validate_data

from gpucvi._runtime.errors import TooFewRowsError
from gpucvi.backend import get_backend, in_gpu_memory, on_device
from gpucvi.backend.types import Array
from gpucvi.backend.work import NEIGHBORS, Work
from gpucvi.data.dataset import ALL_METRICS, Dataset, read_dataset
from gpucvi.data.frames import only_columns, read_frame
from gpucvi.data.labels import Partition
from gpucvi.data.validation import check_choice, is_sparse


class Clusterer(ClusterMixin, BaseEstimator, ABC):
    """A scikit-learn clusterer that can also work on a `Dataset` shared with other settings.

    A subclass takes `metric` and `backend`, and defines `_check_parameters` and `_partition`. It
    overrides `_fit` to record more than the labels.
    """

    metrics: ClassVar[tuple[str, ...]] = ALL_METRICS
    work: ClassVar[Work] = NEIGHBORS
    takes_graphs: ClassVar[bool] = False  # sparse matrices of precomputed distances
    takes_sparse: ClassVar[bool] = False  # sparse rows of features
    metric: str
    backend: str

    def partition(self, data: Dataset) -> Partition:
        """Cluster a dataset, under its own metric and on its own backend.

        This sets no attribute and may run on several threads. Whatever other settings can reuse
        is kept in `data`.
        """
        self._check_parameters()
        check_choice("metric", data.metric, self.metrics)
        return self._partition(data)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`, and return this estimator; `y` is ignored."""
        self._check_parameters()
        data = self._read(X)
        return self._record(data, self._fit(data))

    @abstractmethod
    def _check_parameters(self) -> None:
        """Raise a ValueError for any parameter that is wrong whatever the data."""

    @abstractmethod
    def _partition(self, data: Dataset) -> Partition:
        """Return the labels by row, numbered by `number_clusters`."""

    def _fit(self, data: Dataset) -> Partition:
        """Do as `_partition`, and set the algorithm's own fitted attributes."""
        return self._partition(data)

    def _record(self, data: Dataset, found: Partition, engine: str = "native") -> Self:
        self.labels_, self.n_clusters_ = data.export(found.labels), found.n_clusters
        self.backend_, self.engine_ = data.backend.name, engine
        if hasattr(self, "neighbors"):
            self.neighbors_ = data.search
        return self

    def _read(self, X: Any, reset: bool = True, in_place: bool = False) -> Dataset:
        """Check `X`, and record its columns or compare them with those recorded."""
        needs_gpu = self.backend == "auto" and getattr(self, "engine", None) == "cuml"
        backend, neighbors = "cuda" if needs_gpu else self.backend, wanted_search(self)
        try:
            data = read_dataset(
                X,
                self.metric_for(X),
                backend,
                self.metrics,
                self.takes_sparse,
                neighbors=neighbors,
                work=self.work,
                in_place=in_place,
                graph=self.takes_graphs,
            )
        except ValueError as error:
            raise with_standard_wording(error, X) from None
        shaped = data.X[:, :2] if data.metric == "haversine" else data.X
        if read_frame(X) is not None:
            shaped = only_columns(X)
        validate_data(self, shaped, reset=reset, skip_check_array=True)
        return data

    def metric_for(self, X: Any) -> str:
        """Return the metric under which to read `X`."""
        return self.metric

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = (
            self.takes_graphs if tags.input_tags.pairwise else self.takes_sparse
        )
        return tags


def wanted_search(model: Any) -> str:
    """Return a model's `neighbors` option; "exact" for one that has none."""
    return getattr(model, "neighbors", "exact") if isinstance(model, Clusterer) else "exact"


def with_standard_wording(error: ValueError, X: Any) -> Exception:
    """Add scikit-learn's own complaint, whose type and words its estimator protocol fixes."""
    if in_gpu_memory(X) or is_sparse(X) or hasattr(X, "detach") or read_frame(X) is not None:
        return error  # its complaint would be about the kind of table or tensor
    try:
        check_array(X, ensure_all_finite=False)
    except (TypeError, ValueError) as standard:
        kind = TypeError if isinstance(standard, TypeError) else ValueError
        return kind(f"{error}\n{standard}")
    return error


def number_clusters(data: Dataset, labels: Array) -> Partition:
    """Number integer labels, one a row, by first row; -1 stays."""
    return Partition(*data.backend.tables.renumber(labels))


def check_enough_rows(data: Dataset, name: str, value: int) -> None:
    """Require the data to have as many rows as an option counts."""
    if value > data.n_rows:
        raise TooFewRowsError(
            f"{name}={value} needs at least {value} rows, but X has n_samples={data.n_rows}. "
            f"Lower {name}."
        )


def read_weights(data: Dataset, sample_weight: Any, negative: bool = False) -> Array | None:
    """Return one finite float64 weight a row, or None; `negative` allows weights below zero."""
    if sample_weight is None:
        return None
    xp = data.xp
    if not on_device(sample_weight):
        sample_weight = get_backend("cpu").arrays.asarray(sample_weight).astype(np.float64)
    weights = data.backend.arrays.asarray(sample_weight).astype(xp.float64)
    if weights.ndim == 0:
        weights = xp.full(data.n_rows, float(weights))
    if weights.shape != (data.n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight a row, ({data.n_rows},)."
        )
    wrong = ~xp.isfinite(weights) if negative else ~xp.isfinite(weights) | (weights < 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"sample_weight holds {float(weights[row])} in row {row}; weights must be finite"
            f"{'' if negative else ' and not negative'}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; give at least one row some weight.")
    return weights
