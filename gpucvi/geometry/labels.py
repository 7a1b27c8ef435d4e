"""Turning the labels that users give into cluster numbers."""

from typing import Any, NamedTuple

from gpucvi.backend import Backend
from gpucvi.backend.types import Array


class Partition(NamedTuple):
    """Clusters numbered from 0 by first row, with -1 for noise."""

    labels: Array  # (n,) int32
    n_clusters: int


def read_labels(
    backend: Backend, labels: Any, n_rows: int | None = None, name: str = "labels"
) -> Partition:
    """Check and number any integers, strings or categoricals; -1 and "-1" are noise."""
    return Partition(*backend.tables.renumber(backend.arrays.asarray(labels)))
