"""The columns of a table or an array that can describe a cluster, in their own units."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np

from gpucvi.data.preprocessing import Encoder
from gpucvi.data.preprocessing.parts import CATEGORY, NUMBER, PLACE, VECTOR, Part
from gpucvi.explain.excerpt import Column

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.DOTALL)
# The letters beside the number of a coordinate, which means nothing by itself.
_COORDINATE = re.compile(
    r"|.*(emb|embed|embedding|vec|vector|latent|component|pca|svd)s?|(pc|dim|dimension|col|column)s?"
)
_VECTOR_WIDTH = 30  # so many columns that are named by counting may be one vector
_MOST_QUESTIONS, _MOST_ANSWERS = 100, 11  # of a survey


def has_columns(encoder: Encoder) -> bool:
    """Tell whether any of the input could be a column that means something by itself."""
    if encoder.reduction or encoder.cells:
        return False
    if encoder.inputs is None:
        return encoder.width <= _MOST_QUESTIONS
    return any(part.kind != VECTOR for part in encoder.parts)


def name_columns(
    encoder: Encoder, values: np.ndarray, ignored: Collection[int] = (), has_text: bool = False
) -> tuple[np.ndarray, list[Column]]:
    """Return a copy of the columns of `encoder.read` that can describe a cluster, and their names.

    The entries of vectors are left out, and so are the encoded columns `ignored`.
    """
    blocks, columns, skipped = [values[:, :0]], list[Column](), set(ignored)
    for part, headings, start, encoded_start in _walk(encoder):
        block = values[:, start : start + part.n_values]
        used = [at for at in range(part.width) if encoded_start + at not in skipped]
        if part.kind == VECTOR or not used:
            continue
        if part.kind == NUMBER:
            block, found = block[:, used], [Column(headings[at], NUMBER) for at in used]
        elif part.kind == PLACE:
            block, found = to_degrees(block), [Column(name, NUMBER) for name in headings]
        else:
            levels = part.levels
            if part.kind == CATEGORY:
                levels = [name.removeprefix("=") for name in part.name([""])]
            found = [Column(headings[0], part.kind, tuple(levels))]
        blocks.append(block)
        columns += found
    values = np.hstack(blocks, dtype=np.result_type(values.dtype, np.float32))
    kept = np.flatnonzero(~_find_vectors(values, columns, has_text))
    return values[:, kept], [columns[at] for at in kept]


def list_ignored(encoder: Encoder, ignored: Collection[int]) -> list[str]:
    """Return the user's columns of which the encoded columns `ignored` are the whole."""
    names, skipped = list[str](), set(ignored)
    for part, headings, _, start in _walk(encoder):
        marks = [start + at in skipped for at in range(part.width)]
        if part.kind == NUMBER:
            names += compress(headings, marks)
        elif all(marks):
            names += headings
    return names


def _walk(encoder: Encoder) -> Iterator[tuple[Part, list[str], int, int]]:
    """Yield each part, its headings, and where it starts among the read and the encoded columns."""
    start = encoded_start = 0
    for part in encoder.parts:
        yield part, name_part(encoder, part), start, encoded_start
        start, encoded_start = start + part.n_values, encoded_start + part.width


def name_part(encoder: Encoder, part: Part) -> list[str]:
    """Return the headings of the user's columns that make up a part."""
    if encoder.inputs is not None:
        return [encoder.inputs[at] for at in part.places]
    if part.kind == PLACE:
        return ["latitude", "longitude"]
    return [f"{encoder.part or 'column'} {at}" for at in part.places]


def to_degrees(places: np.ndarray) -> np.ndarray:
    """Turn points on a sphere into latitudes and longitudes."""
    x, y, z = places.T
    return np.degrees(np.c_[np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def _find_vectors(values: np.ndarray, columns: list[Column], has_text: bool) -> np.ndarray:
    """Mark the columns that are the entries of a vector, such as emb_0 to emb_383.

    Many numbered columns are one if their name says so, if their rows have length 1, or if there
    is a text that they could embed. Others, such as gene1 to gene3000, are measurements, and so
    are the few answers to the questions of a survey.
    """
    families, marks = defaultdict(list), np.zeros(len(columns), bool)
    for at, column in enumerate(columns):
        if column.kind == NUMBER and (found := _NUMBERED.fullmatch(column.name)):
            families[found[1], found[3]].append((at, int(found[2])))
    for stem, family in families.items():
        places, numbers = np.array(family).T
        # Constant entries have been left out, so the count may have some holes.
        if len(family) < _VECTOR_WIDTH or np.ptp(numbers) >= 2 * len(family):
            continue
        block, letters = values[:, places], "".join(filter(str.isalpha, "".join(stem))).lower()
        if len(family) > _MOST_QUESTIONS or len(np.unique(block)) > _MOST_ANSWERS:
            is_unit = np.mean(abs(np.linalg.norm(block, axis=1) - 1) < 0.01) > 0.9
            marks[places] = has_text or is_unit or bool(_COORDINATE.fullmatch(letters))
    return marks
