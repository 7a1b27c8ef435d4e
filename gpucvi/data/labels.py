"""Turning the labels that users give into cluster numbers."""

import math
import numbers
from array import array as typed_array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array
from gpucvi.data.frames import column_labels, read_frame, read_series
from gpucvi.data.noise_labels import is_noise

_KNOWN_CLASSES = "labels_true", "truth"
_WHOLE = 2.0**53  # up to here float64 holds every integer


class Partition(NamedTuple):
    """Clusters numbered from 0 by first row, with -1 for noise."""

    labels: Array  # (n,) int32
    n_clusters: int


def read_labels(
    backend: Backend,
    labels: Any,
    n_rows: int | None = None,
    name: str = "labels",
    *,
    classes: bool = False,
) -> Partition:
    """Check and number any integers, strings or categoricals; negative ones are noise.

    With `classes`, as for external indices, negative labels stay apart, and only -1 stays -1.
    """
    codes = encode_labels(backend, labels, n_rows, name)
    if len(codes) == 0:
        raise ValueError(f"{name} is empty; give one label a row.")
    return Partition(*backend.tables.renumber(codes, clip=not classes))


def encode_labels(
    backend: Backend,
    labels: Any,
    n_rows: int | None = None,
    name: str = "labels",
    *,
    ranked: bool = False,
) -> Array:
    """Check labels, and return integers that are equal where they are, and negative for noise.

    Integer input comes back as it is, uncopied. With `ranked` the integers also sort as the
    labels do, noise being a label like any other.
    """
    column = _as_column(backend, labels, name)
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(
            f"{name} has {len(column):,} labels, but there are {n_rows:,} rows; "
            "give one label a row."
        )
    if len(column) == 0:
        return backend.xp.empty(0, np.int32)
    if not _is_numeric(column):
        return _encode_objects(backend, column, name, ranked)
    xp, values = backend.xp, backend.arrays.asarray(column)
    if values.dtype.kind == "f":
        codes = xp.empty(len(values), np.int32)

        def convert(block: slice) -> bool:
            with np.errstate(invalid="ignore"):
                codes[block] = values[block]
            return bool((codes[block] == values[block]).all())

        if all(backend.arrays.run_blocks(convert, len(values))):
            return codes
        wrong = ~xp.isfinite(values) | (xp.floor(values) != values)
        if wrong.any():
            row = int(xp.argmax(wrong))
            raise _bad_label(name, float(values[row]), row)
    if not np.can_cast(values.dtype, np.int64) and float(abs(values).max()) >= _WHOLE:
        ranks = xp.unique(values, return_inverse=True)[1]
        return ranks if ranked or values.dtype.kind == "u" else xp.where(values < 0, ~ranks, ranks)
    return values if values.dtype.kind == "i" else values.astype(np.int64)


def label_values(labels: Any) -> Array:
    """Return the labels themselves as an array, on the GPU only if they are numbers there.

    Gaps stay, as NaN, None or a mask. Nothing is checked.
    """
    if (series := read_series(labels)) is not None:
        labels = column_labels(series)
    if np.ma.isMaskedArray(labels):
        return labels
    if on_device(labels):
        if not hasattr(labels, "factorize") or _is_numeric(labels):
            return get_backend("cuda").arrays.asarray(labels)
        labels = labels.to_pandas()
    if hasattr(labels, "isna") and not _is_numeric(labels) and labels.isna().any():
        return np.asarray(labels.astype(object))  # floats would round large integers
    return _host_array(labels)


def group_like_rows(backend: Backend, partitions: Sequence[Partition]) -> tuple[Partition, Array]:
    """Group the rows that have the same label in every partition, noise being a label.

    Return the groups, and one row of each.
    """
    xp, n_rows = backend.xp, len(partitions[0].labels)
    keys, span = xp.zeros(n_rows, np.int64), 1
    for labels, n_clusters in partitions:
        if span * (n_clusters + 1) >= 2**63:
            codes, span = backend.tables.renumber(keys)
            keys = codes.astype(np.int64)
        # A key is a number with one digit a partition.
        keys *= n_clusters + 1
        keys += labels + 1
        span *= n_clusters + 1
    groups = Partition(*backend.tables.renumber(keys))
    rows = xp.empty(groups.n_clusters, np.int32)
    rows[groups.labels] = xp.arange(n_rows, dtype=np.int32)
    return groups, rows


def _is_numeric(column: Any) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def _as_column(backend: Backend, labels: Any, name: str) -> Any:
    """Return a one-dimensional array, or a pandas or cuDF column that needs encoding."""
    for attribute in "labels", "labels_":
        if hasattr(labels, attribute) and not hasattr(labels, "shape"):
            raise ValueError(f"{name} is a {type(labels).__name__}; give its .{attribute}.")
    if (series := read_series(labels)) is not None:
        labels = column_labels(series)
    elif (frame := read_frame(labels)) is not None:
        raise ValueError(
            f"{name} must have shape (rows,), one label a row, not {frame.table.shape}. "
            "Give one of its columns."
        )
    if np.ma.isMaskedArray(labels) and np.ma.is_masked(labels):
        labels = np.where(labels.mask, np.array(None), labels.data)
    if hasattr(labels, "factorize") and not _is_numeric(labels):
        plain = getattr(labels.dtype, "numpy_dtype", None)  # of pandas' nullable and Arrow types
        if plain is None or plain.kind != "i" or labels.isna().any():
            return labels
        labels = labels.to_numpy(plain)
    try:
        array = backend.arrays.asarray(labels) if on_device(labels) else _host_array(labels)
    except ValueError as error:
        raise ValueError(f"{name} must hold one label a row: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array of labels, not {type(labels).__name__}.")
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have shape (rows,), one label a row, not {array.shape}.")
    return array.reshape(-1)


def _host_array(labels: Any) -> np.ndarray:
    if not isinstance(labels, list | tuple):
        return get_backend("cpu").arrays.asarray(labels)
    for code in "Lq" if labels and type(labels[0]) is int else "":  # each is faster than NumPy
        with suppress(TypeError, OverflowError):
            if (whole := np.asarray(typed_array(code, labels))).max() < 2**63:
                return whole.astype(np.int64, copy=False)
    # NumPy would turn a NaN among strings into "nan", and round huge integers.
    if (labels and isinstance(labels[0], str)) or (array := np.asarray(labels)).dtype.kind in "fUS":
        return np.asarray(labels, dtype=object)
    return array


def _encode_objects(backend: Backend, column: Any, name: str, ranked: bool) -> Array:
    import pandas as pd

    try:
        codes, distinct = (
            column.factorize() if hasattr(column, "factorize") else pd.factorize(column)
        )
    except TypeError as error:
        raise ValueError(f"{name} must hold integers or strings, one a row ({error}).") from None
    xp, codes = backend.xp, backend.arrays.asarray(codes)
    if codes.min() < 0:
        raise _bad_label(name, np.nan, int(xp.argmin(codes)))
    values = (distinct.to_pandas() if hasattr(distinct, "to_pandas") else distinct).tolist()
    numbering = np.arange(len(values))
    are_times = getattr(column.dtype, "kind", "O") in "mM"  # which NumPy may list as integers
    for code, value in enumerate(values):
        if isinstance(value, numbers.Number) and not _is_whole(value):
            raise _bad_label(name, value, int(xp.argmax(codes == code)))
        if is_noise(value) and not are_times:
            numbering[code] = -1 if value == _minus_one(value) else -2 - code
    if ranked:
        order = sorted(range(len(values)), key=lambda i: (isinstance(values[i], str), values[i]))
        numbering[order] = np.arange(len(values))
    return backend.arrays.asarray(numbering)[codes]


def _minus_one(like: Any) -> Any:
    return "-1" if isinstance(like, str) else b"-1" if isinstance(like, bytes) else -1


def _is_whole(value: Any) -> bool:
    return not value.imag and abs(value) != math.inf and value.real % 1 == 0


def _bad_label(name: str, value: Any, row: int) -> ValueError:
    if value != value:
        # Among known classes -1 would be one more class, made of all the unknown rows.
        other = "leave the row out of all inputs" if name in _KNOWN_CLASSES else "-1 for noise"
        return ValueError(
            f"{name} has a missing value (NaN or None) in row {row}. "
            f"Give that row a label, or {other}."
        )
    return ValueError(
        f"{name} holds {value!r} in row {row}, which is not a whole number. "
        "Labels are integers, strings or categories."
    )
