"""Fitting an `Encoder` to any kind of input."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.backend.types import Array
from gpucvi.data.frames import Frame, as_table, on_host, read_frame
from gpucvi.data.preprocessing.cells import fit_cells, is_anndata
from gpucvi.data.preprocessing.encoder import (
    Encoded,
    Encoder,
    Gaps,
    find_level_rows,
    join,
    like,
    read_matrix,
)
from gpucvi.data.preprocessing.gaps import fit_imputer
from gpucvi.data.preprocessing.parts import CATEGORY, NUMBER, ORDERED, PLACE, VECTOR, Part
from gpucvi.data.preprocessing.reduction import WIDEST_KEPT, fit_reduction, sparse_rows
from gpucvi.data.preprocessing.table import choose_parts, find_columns, list_some
from gpucvi.data.validation import check_choice, is_sparse

METRICS = "euclidean", "cosine", "haversine", "correlation"
_EMBEDDING = 30  # rows with so many entries that are not 0 do not come near a row of zeros
_RARE = 0.05  # the share of zero rows up to which they are failures, and not a group
_USES = {
    CATEGORY: "Used as categories, each with the weight of one standardised column",
    ORDERED: "Used as ranks",
    PLACE: "Used as places on the globe, in degrees",
    VECTOR: "Used as vectors",
}


def fit_encoder(
    X: Any, columns: Any = None, metric: str | None = None, seed: int = 0
) -> tuple[Encoder, Encoded]:
    """Decide how `X` becomes a matrix, and return the encoder and that matrix.

    `columns` names those to use, whatever the rules say of them. Without a `metric` it is
    "euclidean", or "haversine" for a table with a latitude and a longitude.
    """
    if metric == "precomputed":
        raise ValueError(
            f"metric must be one of {', '.join(map(repr, METRICS))}, not 'precomputed'. "
            "Give the rows' features in place of their distances."
        )
    if metric is not None:
        check_choice("metric", metric, METRICS)
    if columns is not None:
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        columns = [
            c.item() if isinstance(c, np.generic) else c
            for c in (columns if several else [columns])
        ]
    if is_anndata(X):
        cells, values, note = fit_cells(X, columns, seed)
        encoder, values = _fit_array(values, None, metric)
        encoder = replace(encoder, cells=cells, notes=[note])
    elif is_sparse(X):
        encoder, values = _fit_sparse(X, columns, metric, seed)
    elif (frame := read_frame(X := as_table(X))) is not None and 0 not in frame.table.shape:
        encoder, values = _fit_table(frame, columns, metric)
        values = like(X, values)
    else:
        encoder, values = _fit_array(X, columns, metric)

    skips = encoder.encoded_metric == "cosine" or _zero_rows_are_missing(values)
    encoder = replace(encoder, skips_zero_rows=skips, chosen=columns)
    gaps = encoder.find_gaps(values, allowed=True)
    if gaps.usable is not None and not gaps.usable.any():
        raise ValueError(f"No row of X can be clustered: each {_describe_unusable(encoder)}.")
    n_incomplete = 0 if gaps.incomplete is None else int(gaps.incomplete.sum())
    encoder = replace(
        encoder,
        imputer=fit_imputer(values, encoder.is_category, gaps.usable, n_incomplete, seed),
        notes=[*encoder.notes, *_note_gaps(encoder, gaps)],
    )
    return encoder, encoder.finish(values, gaps)


def _fit_array(X: Any, columns: Any, metric: str | None) -> tuple[Encoder, Array]:
    values = read_matrix(X)
    width = values.shape[1]
    places = list(range(width))
    if columns is not None:
        places = find_columns(columns, [str(place) for place in places])
    part = Part(NUMBER, places, len(places))
    if metric == "haversine":
        if len(places) != 2:
            raise ValueError(
                "metric='haversine' needs two columns, latitude and longitude in radians, but X "
                f"has {len(places)}."
            )
        part = Part(PLACE, places, 3)
    encoder = Encoder(width, None, [part], metric or "euclidean")
    return encoder, encoder.read_array(values)


def _fit_sparse(X: Any, columns: Any, metric: str | None, seed: int) -> tuple[Encoder, Array]:
    rows = sparse_rows(X)
    if rows.shape[1] <= WIDEST_KEPT:
        return _fit_array(like(X, rows.toarray()), columns, metric)
    if columns is not None:
        raise ValueError("columns is not for sparse rows. Take their columns first: X[:, columns].")
    reduction, note = fit_reduction(rows, metric, seed)
    encoder, values = _fit_array(like(X, reduction.apply(rows)), None, metric)
    return replace(encoder, n_inputs=rows.shape[1], reduction=reduction, notes=[note]), values


def _fit_table(frame: Frame, columns: Any, metric: str | None) -> tuple[Encoder, Array]:
    parts, values, left_out = choose_parts(frame, columns, metric)
    names = [str(name) for name in frame.names]
    notes = [
        f"{use}: {list_some(used)}."
        for kind, use in _USES.items()
        if (used := [names[at] for part in parts if part.kind == kind for at in part.places])
    ]
    if left_out and columns is None:
        listed = list_some(f"{name} ({reason})" for name, reason in left_out.items())
        notes.append(f"Left out: {listed}. Name the columns to cluster to change that.")
    metric = metric or ("haversine" if any(p.kind == PLACE for p in parts) else "euclidean")
    return Encoder(len(names), names, parts, metric, None, left_out, notes), join(values)


def _zero_rows_are_missing(values: Array) -> bool:
    """Tell whether the rows are like embeddings, among which a row of zeros marks a failure."""
    if values.shape[1] < _EMBEDDING:
        return False
    some = on_host(values[:: -(-len(values) // 256)])
    if np.median((np.abs(some) > 0).sum(axis=1)) < max(_EMBEDDING, values.shape[1] / 2):
        return False
    return len(find_level_rows(values, False)) <= max(_RARE * len(values), 1)


def _describe_unusable(encoder: Encoder) -> str:
    if encoder.metric == "correlation":
        return "is empty, or has equal values and so no correlation"
    return "is empty or all zeros" if encoder.skips_zero_rows else "is empty"


def _note_gaps(encoder: Encoder, gaps: Gaps) -> Iterator[str]:
    if gaps.incomplete is not None:
        rows = count(int(gaps.incomplete.sum()), "row")
        yield f"Gaps in {rows} were filled with the values of similar rows."
    if gaps.usable is not None:
        rows = count(int((~gaps.usable).sum()), "row")
        yield (
            f"{rows} could not be clustered, the first being row {gaps.usable.argmin():,}: such a "
            f"row {_describe_unusable(encoder)}. It has the label -1, and counts as noise."
        )
