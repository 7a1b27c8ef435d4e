"""Reading new rows for a saved result: only the columns that it uses, in the types that it has."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi.data.frames import column_kind, column_vectors, read_series, vector_lengths
from gpucvi.data.preprocessing import Encoder
from gpucvi.data.preprocessing.cells import Cells, fit_cells
from gpucvi.data.preprocessing.parts import CATEGORY, ORDERED, VECTOR
from gpucvi.io.cells import mark_gaps, read_numbers
from gpucvi.io.features import check_last_label, choose_features, make_frame
from gpucvi.io.formats import read_table
from gpucvi.io.table import Column, Table, list_names, unique_names


def number_as_pandas(encoder: Encoder, table: Table) -> Encoder:
    """Rename the columns of a table without a header as pandas does: from 0, and not from 1."""
    if table.has_header or encoder.inputs is None:
        return encoder
    new = {name: str(int(name) - 1) if name.isdecimal() else name for name in encoder.inputs}
    left_out = {new[name]: reason for name, reason in encoder.left_out.items()}
    return replace(encoder, inputs=list(new.values()), left_out=left_out)


def read_new_table(path: Path, encoder: Encoder, as_text: list[str], **layout: Any) -> Table:
    """Read a file as the fitted one was read, where `layout` does not say otherwise."""
    headings = _headings(encoder)
    if layout.get("header") is None and not all(map(str.isdecimal, headings.values())):
        layout["header"] = True
    if layout.get("part") is None and path.suffix.lower() == ".h5ad" and encoder.part != "X_pca":
        layout["part"] = encoder.part
    # In a few new rows, the levels "007" and "1.10" could pass for the numbers 7 and 1.1.
    spelled = [
        headings[part.places[0]]
        for part in encoder.parts
        if not all(level.isdecimal() and level == str(int(level)) for level in part.levels)
    ]
    table = read_table(path, as_text=[*as_text, *spelled], **layout)
    if layout.get("part") is None and _needs_genes(table, encoder.cells):
        layout["part"] = "X"
        return read_table(path, as_text=as_text, **layout)
    return table


def _needs_genes(table: Table, known: Cells | None) -> bool:
    """Tell whether new cells have components of their own, so that loadings must place them."""
    if table.cells is None or table.part == "X" or known is None or known.loadings is None:
        return False
    own = fit_cells(table.cells, [table.part], 0)[0]
    return (own.key, own.origin) != (known.key, known.origin)


def take_new_rows(table: Table, encoder: Encoder, ids: list[str]) -> Any:
    """Return what `Selection.predict` takes. The columns `ids` only name the rows."""
    if table.cells is not None and encoder.cells is not None:
        return table.cells
    if table.matrix is not None and (encoder.inputs is None or not table.entries):
        return table.matrix
    if encoder.inputs is None:  # an array was fitted, so columns go by position
        frame = choose_features(table, reserved=dict.fromkeys(ids, "named by --id")).X
        vectors = [name for name in frame if column_kind(read_series(frame[name])) == "vector"]
        return _stack(frame[vectors]) if len(vectors) == 1 else frame
    check_last_label(table)
    headings = _headings(encoder)
    if not table.has_header:
        if not all(map(str.isdecimal, headings.values())) and table.matrix is not None:
            return table.matrix
        headings = {at: str(int(h) + 1) if h.isdecimal() else h for at, h in headings.items()}
    _split_vectors(table, set(headings.values()))
    if absent := [heading for heading in headings.values() if heading not in table.columns]:
        raise ValueError(
            f"{table.source} lacks {list_names(absent)}, which the clustering uses. Its columns "
            f"are {list_names(table.columns)}."
        )
    values = {
        encoder.inputs[place]: _read(table, headings[place], part.kind)
        for part in encoder.parts
        for place in part.places
    }
    return make_frame(values)[0]


def _headings(encoder: Encoder) -> dict[int, str]:
    """Return the names of the columns in use, by their places, as a reader spells them."""
    names = unique_names(encoder.inputs or ())
    return {place: names[place] for place in encoder.places} if names else {}


def _read(table: Table, name: str, kind: str) -> Column:
    if kind in (CATEGORY, ORDERED, VECTOR):
        return mark_gaps(table, name)
    numbers: Any = read_numbers(table, name, required=True)
    return numbers.astype(float) if numbers.dtype == bool else numbers


def _split_vectors(table: Table, wanted: set[str]) -> None:
    """Add the columns "name 1", "name 2" and so on, under which format 1 saved a vector."""
    for name in [n for n in table.columns if f"{n} 1" in wanted and f"{n} 1" not in table.columns]:
        matrix = _stack(make_frame({name: mark_gaps(table, name)})[0])
        table.columns.update({f"{name} {j}": entry for j, entry in enumerate(matrix.T, 1)})


def _stack(frame: Any) -> np.ndarray:
    """Return the only column of a DataFrame, which holds vectors, as a matrix."""
    column = read_series(frame)
    return column_vectors(column, frame.columns[0], int(vector_lengths(column).max()))
