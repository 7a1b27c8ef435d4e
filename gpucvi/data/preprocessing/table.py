"""Deciding how each column of a table is used."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.backend import get_backend, on_device
from gpucvi.data import roles
from gpucvi.data.frames import (
    Frame,
    column_kind,
    column_levels,
    column_vectors,
    on_host,
    vector_lengths,
)
from gpucvi.data.preprocessing.parts import (
    CATEGORY,
    NUMBER,
    ORDERED,
    PLACE,
    VECTOR,
    Part,
    parse_column,
    parse_levels,
    read_numbers,
    some_columns,
    to_sphere,
)

_WIDEST = 32  # one-hot columns of one category
_RARE = 0.005  # a level with a smaller share of the rows is pooled
_FEW_LEVELS = 20  # numbers and words together, such as 1, 2 and "3+", are a category up to so many
_JUDGED_ROWS = 10_000
_LEAST_PRESENT = 0.1  # of a column's cells; the few values of an emptier one would become clusters
_REASONS = {"time": "dates or times", "nested": "lists or records", "empty": "empty"}


class Use(NamedTuple):
    """A part, and its values if judging it has already read them."""

    part: Part
    values: Any = None


@dataclass(frozen=True)
class _Table:
    """A dataframe, and its columns of numbers, which are read in one call."""

    frame: Frame
    numbers: Any
    numbered: dict[int, int]  # from a place in the frame to one in `numbers`
    head: np.ndarray

    def take(self, places: list[int]) -> Any:
        """Return columns of numbers, without a copy if they lie side by side."""
        if not all(place in self.numbered for place in places):
            return read_numbers(some_columns(self.frame, places))
        inner = [self.numbered[place] for place in places]
        if inner == list(range(inner[0], inner[-1] + 1)):
            return self.numbers[:, inner[0] : inner[-1] + 1]
        xp = get_backend("cuda" if on_device(self.numbers) else "cpu").xp
        return xp.stack([self.numbers[:, place] for place in inner], axis=1)


def find_columns(columns: list[Any], names: list[str]) -> list[int]:
    """Return the positions of the columns that the user named."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    if not (wanted := list(dict.fromkeys(map(str, columns)))):
        raise ValueError("columns is empty. Name at least one column, or leave the option out.")
    if unknown := [name for name in wanted if len(places.get(name, ())) != 1]:
        raise ValueError(
            f"X must have exactly one column of each name in columns, and does not for {unknown}. "
            f"Its columns are {list_some(names)}."
        )
    return [places[name][0] for name in wanted]


def list_some(items: Iterable[str], most: int = 8) -> str:
    """List the first few items, and count the rest."""
    items = list(items)
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def choose_parts(
    frame: Frame, columns: Any, metric: str | None
) -> tuple[list[Part], list[Any], dict[str, str]]:
    """Return the parts in use, the values of each, and the reason for each other column."""
    names = [str(name) for name in frame.names]
    chosen = None if columns is None else find_columns(columns, names)
    types = frame.table.schema.dtypes()
    kinds = {
        place: "number" if types[place].is_numeric() else column_kind(frame.table[:, place])
        for place in chosen or range(len(names))
    }
    verdicts: dict[int, Use | str] = {}
    if chosen is None and (vector := _choose_vector(frame, kinds)) is not None:
        chosen, other = [vector], f"beside the vectors of {names[vector]}"
    else:
        other = "not in columns"
    places = chosen or list(kinds)
    table = _read_table(frame, [place for place in sorted(places) if kinds[place] == "number"])
    for place in places:
        verdicts[place] = _judge(table, place, kinds[place], required=chosen is not None)

    # Constant entries of a vector bear on its angles, and equal rows are one cluster.
    is_matrix = frame.names == list(range(len(names))) or metric in ("cosine", "correlation")
    if is_matrix or all(isinstance(verdict, str) for verdict in verdicts.values()):
        for place in table.numbered:
            if isinstance(verdicts[place], str) and verdicts[place] == "constant":
                verdicts[place] = Use(Part(NUMBER, [place], 1))
    reasons = {place: verdicts.get(place, other) for place in range(len(names))}
    left_out = {names[place]: why for place, why in reasons.items() if isinstance(why, str)}
    uses = [verdict for verdict in verdicts.values() if isinstance(verdict, Use)]
    if not uses:
        listed = list_some(f"{name}: {reason}" for name, reason in left_out.items())
        raise ValueError(
            f"X has no column to cluster ({listed}). Name columns of numbers, categories or "
            "vectors with columns=."
        )
    if metric in (None, "haversine"):
        uses = _join_places(table, uses, required=metric is not None)
    parts, values = [], []
    for is_number, group in groupby(uses, lambda use: use.part.kind == NUMBER):
        run = list(group)
        if is_number:
            places = [use.part.places[0] for use in run]
            run = [Use(Part(NUMBER, places, len(places)), table.take(places))]
        parts += [use.part for use in run]
        values += [use.values for use in run]
    return parts, values, left_out


def _read_table(frame: Frame, places: list[int]) -> _Table:
    numbers = read_numbers(some_columns(frame, places)) if places else np.empty((0, 0))
    numbered = {place: inner for inner, place in enumerate(places)}
    return _Table(frame, numbers, numbered, on_host(numbers[: roles.GLANCE]))


def _choose_vector(frame: Frame, kinds: dict[int, str]) -> int | None:
    """Return the place of the longest vectors, if the table has any."""
    widths = {
        place: _vector_width(frame.table[:, place])
        for place, kind in kinds.items()
        if kind == "vector" and not roles.reason_by_name(str(frame.names[place]))
    }
    longest = max(widths, key=widths.__getitem__, default=None)
    return None if longest is None or widths[longest] < 2 else longest


def _vector_width(column: Any) -> int:
    """Return the length that nearly all lists have, or 0 if they are not vectors."""
    lengths = vector_lengths(column)
    counts = np.bincount(lengths[lengths > 0], minlength=1)
    return int(counts.argmax()) if counts.max() >= 0.9 * counts.sum() else 0


def _judge(table: _Table, place: int, kind: str, required: bool) -> Use | str:
    """Return how a column is used, or why it is not. A `required` column is used, or an error."""
    name = str(table.frame.names[place])
    if not required and (reason := roles.reason_by_name(name)):
        return reason
    if kind == "number":
        inner = table.numbered[place]
        if required or roles.starts_as_measurement(name, table.head[:, inner]):
            return Use(Part(NUMBER, [place], 1))
        return _judge_numbers(name, on_host(table.numbers[:, inner]), place)
    column = table.frame.table[:, place]
    if kind == "vector" and (width := _vector_width(column)) and required:
        return Use(Part(VECTOR, [place], width), column_vectors(column, name, width))
    if kind in ("text", "category"):
        return _judge_levels(name, column, place, kind == "text", required)
    reason = _REASONS.get(kind, "lists that are not vectors of one length")
    if required:
        holds = "is empty" if kind == "empty" else f"holds {reason}"
        raise ValueError(
            f"Column {name!r} {holds}, so it cannot be clustered. Leave it out of columns, or turn "
            "it into columns of numbers."
        )
    return reason


def _judge_numbers(name: str, values: np.ndarray, place: int) -> Use | str:
    if reason := roles.reason_by_values(name, values):
        return reason
    if np.isnan(values[:_JUDGED_ROWS]).any() and np.isnan(values).mean() > 1 - _LEAST_PRESENT:
        return "nearly empty"
    return Use(Part(NUMBER, [place], 1))


def _judge_levels(name: str, column: Any, place: int, is_text: bool, required: bool) -> Use | str:
    """Judge text or categories by a sample first, which spares numbering a million identifiers."""
    n_rows = len(column)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, _JUDGED_ROWS), False))
    codes, levels, ordered = column_levels(column if len(rows) == n_rows else column[rows])
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    if is_text and _is_numbers(levels, counts):
        if not required and (roles.is_identifier_name(name) or roles.is_index_name(name)):
            return "identifier"
        values = parse_column(*column_levels(column)[:2], name)
        return Use(Part(NUMBER, [place], 1)) if required else _judge_numbers(name, values, place)
    if not required and (reason := roles.reason_by_levels(name, levels, counts, ordered)):
        return reason
    if len(rows) < n_rows:
        codes, levels, ordered = column_levels(column)
        counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    n_levels = np.count_nonzero(counts)
    if not required and n_levels < 2:
        return "constant" if n_levels else "empty"
    if not required and counts.sum() < _LEAST_PRESENT * n_rows:
        return "nearly empty"
    if not n_levels:
        raise ValueError(f"Column {name!r} is empty. Leave it out of columns.")
    part = Part(ORDERED, [place], 1, levels) if ordered else _fit_category(place, levels, counts)
    return Use(part, part.encode_levels(codes, levels))


def _is_numbers(levels: list[str], counts: np.ndarray) -> bool:
    """Tell whether text is numbers. A few words among many numbers are mistakes, found later."""
    numbers, is_word = parse_levels(levels)
    n_numbers, n_words = counts[~np.isnan(numbers)].sum(), counts[is_word].sum()
    few = np.count_nonzero(counts) <= min(_FEW_LEVELS, counts.sum() / 2)
    return bool(n_numbers > n_words and not (n_words and few))


def _fit_category(place: int, levels: list[str], counts: np.ndarray) -> Part:
    """Order the levels by frequency, pool the rare ones, and scale the block.

    The block's total variance becomes 1, as a standardised column's is. One that a single level
    dominates stays below that, or its few other rows would lie far from everything.
    """
    order = sorted(np.flatnonzero(counts).tolist(), key=lambda at: (-counts[at], levels[at]))
    shares = counts[order] / counts.sum()
    width = min(max(int((shares >= _RARE).sum()), 1) + 1, _WIDEST, len(order))
    shares = np.r_[shares[: width - 1], shares[width - 1 :].sum()]
    scale = float(max(1 - shares @ shares, 0.5) ** -0.5)
    return Part(CATEGORY, [place], width, [levels[at] for at in order], scale)


def _join_places(table: _Table, uses: list[Use], required: bool) -> list[Use]:
    """Make one part of each latitude and its longitude."""
    numbers = [use.part.places[0] for use in uses if use.part.kind == NUMBER]
    names = [str(table.frame.names[place]) for place in numbers]
    pairs = [[numbers[at] for at in pair] for pair in roles.find_coordinates(names)]
    if required and not pairs:
        if len(numbers) != 2:
            raise ValueError(
                f"metric='haversine' needs a latitude and a longitude in degrees, but X has "
                f"{count(len(numbers), 'column')} of numbers, and no two are so named. Name those "
                "two, in that order, with columns=."
            )
        pairs = [numbers]
    joined: dict[int, Use | None] = {}
    for pair in pairs:
        degrees = on_host(table.take(pair))
        # Numbers far outside the range are in other units. A few are mistakes, and an error.
        if required or np.mean(np.abs(degrees) > [90, 360], axis=0).max() < 0.5:
            points = to_sphere(degrees, [table.frame.names[at] for at in pair], in_degrees=True)
            joined |= {min(pair): Use(Part(PLACE, pair, 3), points), max(pair): None}
    kept = [use for each in uses if (use := joined.get(each.part.places[0], each)) is not None]
    return [_weigh_place(use) if use.part.kind == PLACE and len(kept) > 1 else use for use in kept]


def _weigh_place(use: Use) -> Use:
    """Give a place beside other columns the total variance of one standardised column."""
    known = use.values[~np.isnan(use.values[:, 0])]
    scale = float(known.var(axis=0).sum() ** -0.5) if (known != known[:1]).any() else 1.0
    return Use(replace(use.part, scale=scale), scale * use.values)
