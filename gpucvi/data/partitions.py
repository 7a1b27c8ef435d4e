"""Named partitions of one dataset, however the user holds them."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi._runtime.notebook import Shown
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.frames import read_frame, read_series
from gpucvi.data.labels import Partition, label_values, read_labels
from gpucvi.data.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

GIVEN = "given"  # the algorithm of labels that come without one


@dataclass(frozen=True)
class Candidate:
    """One partition and how it was made. If that failed, `labels` is None and `reason` says why."""

    name: str
    labels: Array | None
    algorithm: str = GIVEN
    params: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    estimator: Any = field(default=None, repr=False, compare=False)  # a sweep's, unfitted


class Candidates(Mapping[str, Array], Shown):
    """Label arrays by name (or by number), with the algorithm and parameters behind each.

    `first + second` joins two sweeps. `records` holds each `Candidate`.
    """

    def __init__(self, records: Iterable[Candidate]) -> None:
        self._by_name: dict[str, Candidate] = {}
        for record in records:
            name, copy = record.name, 1
            while name in self._by_name:
                copy += 1
                name = f"{record.name} #{copy}"
            self._by_name[name] = replace(record, name=name)
        self.records = tuple(self._by_name.values())

    def __getitem__(self, key: str | int) -> Array:
        return (self._by_name[key] if isinstance(key, str) else self.records[key]).labels

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, other: "Candidates") -> "Candidates":
        return Candidates(self.records + other.records)

    def __repr__(self) -> str:
        return f"<{len(self)} candidates>\n{self.table}"

    @property
    def table(self) -> "pd.DataFrame":
        """One row a candidate: algorithm, params, n_clusters, noise (a share) and reason."""
        import pandas as pd

        rows = [
            (record.algorithm, record.params, *_summarise(record.labels), record.reason)
            for record in self.records
        ]
        columns = ["algorithm", "params", "n_clusters", "noise", "reason"]
        return pd.DataFrame(rows, index=pd.Index(list(self), name="name"), columns=columns)


def _summarise(labels: Array | None) -> tuple[float, float]:
    if labels is None:
        return float("nan"), float("nan")
    return int(labels.max()) + 1, float((labels < 0).mean())


def name_setting(algorithm: str, params: Mapping[str, Any]) -> str:
    """Name a candidate as the call that makes it, such as "DBSCAN(eps=0.25)"."""
    shown = (
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in params.items()
    )
    return f"{algorithm}({' '.join(', '.join(shown).split())})"  # on one line


def one_cluster(data: Dataset) -> Candidate:
    """Return the candidate that puts every row in one cluster."""
    return Candidate("one cluster", data.xp.zeros(data.n_rows, data.xp.int32), "none")


def reads_distances(estimator: Any) -> bool:
    """Tell whether an estimator takes a matrix of distances for its data."""
    return getattr(estimator, "metric", None) == "precomputed"


def read_candidate(data: Dataset | Rows, record: Candidate) -> Partition:
    """Check and number a candidate's labels; one that failed is all noise."""
    if record.labels is None:
        return Partition(data.xp.full(data.n_rows, -1, data.xp.int32), 0)
    if reads_distances(record.estimator) and data.metric != "precomputed" and _is_hollow(data.X):
        raise ValueError(
            f"{record.name} read X as distances, and this call would read it as features. "
            "Give the rows' features, or metric='precomputed' where the call takes it."
        )
    return read_labels(data.backend, record.labels, data.n_rows, f"partition {record.name!r}")


def _is_hollow(X: Array) -> bool:
    return X.shape[0] == X.shape[1] and bool(abs(X.diagonal()).max() <= 1e-5 * X.max())


def read_partitions(partitions: Any, name: str = "partitions") -> tuple[Candidate, ...]:
    """List what a sweep, list, dict or DataFrame holds. The labels are not yet checked.

    A dict's value is one label array, or several from the algorithm that its key names.
    """
    records = Candidates(_flatten(partitions, name)).records
    if not records:
        raise ValueError(f"{name} is empty; give at least one array of labels.")
    return records


def _flatten(partitions: Any, name: str) -> Iterator[Candidate]:
    if isinstance(partitions, Candidates):
        yield from partitions.records
    elif (frame := read_frame(partitions)) is not None:
        for heading, column in zip(frame.names, frame.table.iter_columns(), strict=True):
            yield _given(heading, column.to_native())
    elif read_series(partitions) is not None:
        yield from _flatten(label_values(partitions), name)
    elif isinstance(partitions, Mapping):
        for key, value in partitions.items():
            if not _holds_several(value):
                yield _given(key, value)
                continue
            for record in _flatten(value, name):
                title = f"{key}[{record.name}]" if record.algorithm == GIVEN else record.name
                yield replace(record, name=title, algorithm=str(key))
    elif isinstance(partitions, Iterable) and not isinstance(partitions, str):
        shape: Any = getattr(partitions, "shape", ())
        if len(shape) == 2 and shape[0] > 10 * shape[1]:
            warnings.warn(
                f"{name} is read as {shape[0]:,} labelings of {shape[1]:,} rows. If each column "
                "is a labeling, transpose it; if each row is, give them in a list.",
                stacklevel=2,
            )
        for number, value in enumerate(partitions):
            if isinstance(value, Candidates):
                yield from value.records
            elif not np.isscalar(value) and getattr(value, "shape", None) != ():
                yield _given(number, value)
            else:
                raise ValueError(
                    f"{name} must be a list of label arrays, but its item {number} is {value!r}. "
                    "Put a single array in a list."
                )
    else:
        raise ValueError(
            f"{name} must be a list, dict or DataFrame of label arrays, or the result of sweep(), "
            f"not {type(partitions).__name__}."
        )


def _given(name: Any, labels: Any) -> Candidate:
    return Candidate(str(name), labels, reason="Its labels are None." if labels is None else "")


def _is_array(value: Any) -> bool:
    if hasattr(value, "shape"):
        return len(value.shape) > 0
    protocols = "__len__", "__dlpack__", "__cuda_array_interface__"
    return not isinstance(value, str | bytes) and any(hasattr(value, name) for name in protocols)


def _holds_several(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == 0 or _is_array(value[0])
    if (frame := read_frame(value)) is not None:
        return len(frame.names) > 1
    return isinstance(value, Mapping) or (getattr(value, "ndim", 1) == 2 and value.shape[1] > 1)
