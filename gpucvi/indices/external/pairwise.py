"""An external index for every pair among many partitions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi.backend import Backend
from gpucvi.backend.types import Array, BackendName
from gpucvi.data.labels import Partition, group_like_rows
from gpucvi.data.members import read_members
from gpucvi.data.validation import check_choice
from gpucvi.indices.external import pairs
from gpucvi.indices.external.contingency import count_table
from gpucvi.indices.external.entries import EXTERNAL, ExternalIndex

if TYPE_CHECKING:
    import pandas as pd


def pairwise_scores(
    partitions: Any, *, index: str = "adjusted_rand", backend: BackendName = "auto"
) -> "pd.DataFrame":
    """Compare each partition with each other one.

    Parameters
    ----------
    partitions : list, dict or DataFrame of label arrays, or the result of `sweep`
        Labelings of the same rows. A negative label is a label like any other.
    index : str, default="adjusted_rand"
        The name of an external index's function, less "_score", such as "adjusted_mutual_info".
    backend : {"auto", "cpu", "cuda"}, default="auto"
        Where to count.

    Returns
    -------
    DataFrame of shape (n_partitions, n_partitions)
        A row's partition is the reference for each column's. NaN marks a score that is undefined,
        or a candidate of a sweep that has no labels.

    Examples
    --------
    >>> pairwise_scores({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
         a    b
    a  1.0 -0.5
    b -0.5  1.0
    """
    import pandas as pd

    check_choice("index", index, EXTERNAL)
    members = read_members(partitions, backend, "partitions", classes=True)
    if index == "adjusted_rand":
        scores = adjusted_rand_matrix(members.backend, members.partitions)
    else:
        scores = _score_pairs(members.backend, members.partitions, EXTERNAL[index])
    names = [record.name for record in members.records]
    present = [record.name for record in members.records if record.labels is not None]
    return pd.DataFrame(scores, index=present, columns=present).reindex(index=names, columns=names)


def adjusted_rand_matrix(
    backend: Backend, first: Sequence[Partition], second: Sequence[Partition] | None = None
) -> np.ndarray:
    """Return the ARI of each of `first` with each of `second` (by default `first`), on the host."""
    if second is not None and len(second) < len(first):
        return adjusted_rand_matrix(backend, second, first).T
    if len(first) == 0:
        return np.empty((0, len(second or ())))
    xp, partitions = backend.xp, [*first, *(second or ())]
    groups, rows = group_like_rows(backend, partitions)
    weights = xp.bincount(groups.labels).astype(np.int32)
    distinct, places = _drop_repeats(backend, partitions, rows)
    labels = xp.stack([partition.labels + 1 for partition in distinct])
    n_labels = np.array([partition.n_clusters + 1 for partition in distinct])

    down = places[: len(first), None]
    across = places if second is None else places[len(first) :]
    n_first = int(down.max()) + 1
    cells = backend.arrays.to_host(
        backend.tables.overlap_squares(labels, n_labels, weights, n_first)
    )
    sizes = [xp.bincount(row, weights).astype(np.int64) for row in labels[n_first:]]
    own = np.array([*cells.diagonal(), *(int((size * size).sum()) for size in sizes)])
    shared = cells[np.minimum(down, across), np.maximum(down, across)]
    counts = pairs.pairs_from_squares(len(groups.labels), shared, own[down], own[across])
    return pairs.adjust_rand(pairs.Pairs(*(count.astype(np.float64) for count in counts)))


def _drop_repeats(
    backend: Backend, partitions: Sequence[Partition], rows: Array
) -> tuple[list[Partition], np.ndarray]:
    """Return the distinct partitions, cut down to `rows`, and each partition's place among them."""
    distinct: list[Partition] = []
    seen: dict[bytes, int] = {}
    places = []
    for partition in partitions:
        labels = partition.labels.take(rows)
        places.append(seen.setdefault(backend.arrays.to_host(labels).tobytes(), len(seen)))
        if len(seen) > len(distinct):
            distinct.append(Partition(labels, partition.n_clusters))
    return distinct, np.array(places)


def _score_pairs(
    backend: Backend, partitions: Sequence[Partition], index: ExternalIndex
) -> np.ndarray:
    scores = np.full((len(partitions),) * 2, np.nan)
    for i, first in enumerate(partitions):
        for j, second in enumerate(partitions[: i + 1] if index.symmetric else partitions):
            with suppress(UndefinedScoreError):
                scores[i, j] = index.compute(count_table(backend, first.labels, second.labels))
            if index.symmetric:
                scores[j, i] = scores[i, j]
    return scores
