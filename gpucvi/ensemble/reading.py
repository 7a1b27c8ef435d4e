"""Reading the user's members, which may leave rows out by NaN, None or a mask."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array
from gpucvi.data.labels import Partition, encode_labels, label_values
from gpucvi.data.members import read_members
from gpucvi.data.partitions import Candidate, Candidates, read_partitions
from gpucvi.ensemble.groups import Groups, group_members
from gpucvi.ensemble.votes import Votes


def read_groups(members: Any, backend: str, stacklevel: int) -> tuple[Groups, bool]:
    """Check and group the members, and tell whether the user gave any of them in GPU memory."""
    split = [_split_gaps(record) for record in read_partitions(members, "members")]
    found = read_members(Candidates(record for record, _ in split), backend)
    if failed := [record.name for record in found.records if record.labels is None]:
        message = f"Left out members without labels: {', '.join(failed)}."
        warnings.warn(message, stacklevel=stacklevel + 1)
    gaps = [mask for record, mask in split if record.labels is not None]
    marked = [
        partition if mask is None else _mark_gaps(found.backend, partition, mask)
        for partition, mask in zip(found.partitions, gaps, strict=True)
    ]
    groups = group_members(found.backend, marked)
    if any(mask is not None for mask in gaps):
        n_clusters = np.array([partition.n_clusters for partition in found.partitions], np.int64)
        holds = groups.votes.labels <= n_clusters[:, None]
        votes = Votes(groups.votes.labels * holds, holds, groups.votes.sizes, n_clusters)
        groups = groups._replace(votes=votes)
    return groups, found.on_device


def _mark_gaps(backend: Backend, partition: Partition, gaps: Any) -> Partition:
    """Make the rows left out one more cluster, so that grouping tells them from noise."""
    labels, last = partition
    mask = backend.arrays.asarray(gaps).reshape(-1)
    return Partition(backend.xp.where(mask, np.int32(last), labels), last + 1)


def _split_gaps(record: Candidate) -> tuple[Candidate, Any]:
    """Return the member with noise in its gaps, and the mask of those; None if it has none."""
    labels: Any = record.labels
    if labels is None or not (hasattr(labels, "__len__") or on_device(labels)):
        return record, None
    try:
        values = label_values(labels)
    except ValueError:  # they are refused by name when the members are read
        return record, None
    gaps = _find_gaps(values)
    if gaps is None or not gaps.any():
        return record, None
    if on_device(values):
        return replace(record, labels=get_backend("cuda").xp.where(gaps, -1, values)), gaps
    values = np.ma.getdata(values)
    filled = values.copy() if values.dtype.kind in "if" else values.astype(object)
    filled[gaps] = -1
    if on_device(labels):  # a cuDF column, whose gaps were found on the host
        codes = encode_labels(get_backend("cpu"), filled, name=f"members[{record.name}]")
        filled = get_backend("cuda").arrays.asarray(codes)
    return replace(record, labels=filled), gaps


def _find_gaps(values: Array) -> Array | None:
    import pandas as pd

    if np.ma.isMaskedArray(values):
        return np.ma.getmaskarray(values) | pd.isna(values.data)
    if values.ndim == 0 or values.dtype.kind in "biu":
        return None
    return values != values if on_device(values) else pd.isna(values)
