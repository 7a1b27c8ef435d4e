"""Small generated tables with known clusters, for a first run without a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucvi.io.arrays import annotate, view_sparse
from gpucvi.io.simulated import make_counts, make_customers, make_messages
from gpucvi.io.table import Table, require

TRUTH = "truth"

Groups = list[np.ndarray]


def _blobs(random: np.random.Generator) -> Groups:
    """Five round clusters of different sizes and spreads."""
    shapes = [
        (0, 0, 1, 600),
        (9, 1, 0.7, 400),
        (4, 8, 1.1, 500),
        (-6, 7, 0.6, 200),
        (13, 9, 0.8, 300),
    ]
    return [random.normal((x, y), spread, (size, 2)) for x, y, spread, size in shapes]


def _arc(random: np.random.Generator, size: int, radius: float, turn: float) -> np.ndarray:
    angles = random.uniform(0, 2 * np.pi * turn, size)
    return radius * np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 0.06, (size, 2))


def _moons(random: np.random.Generator) -> Groups:
    """Two interlocking half circles, which no straight border parts."""
    return [_arc(random, 750, 1, 0.5), (1, 0.4) - _arc(random, 750, 1, 0.5)]


def _rings(random: np.random.Generator) -> Groups:
    """Three rings around one centre."""
    return [_arc(random, 400 * radius, radius, 1) for radius in (1, 2, 3)]


def _embedding(random: np.random.Generator) -> Groups:
    """Eight clusters in 32 dimensions."""
    return [random.normal(centre, 1, (250, 32)) for centre in random.normal(0, 2, (8, 32))]


_POINTS: dict[str, Callable[[np.random.Generator], Groups]] = {
    "blobs": _blobs,
    "moons": _moons,
    "rings": _rings,
    "embedding": _embedding,
}
_TABLES = {"customers": make_customers, "messages": make_messages}
EXAMPLES = *_POINTS, *_TABLES, "cells"


def make_example(name: str) -> Table:
    """Generate an example, with the true cluster in `TRUTH`. Points have the columns x1, x2..."""
    random, source = np.random.default_rng(0), f"the {name} example"
    if name == "cells":
        return _make_cells(random, source)
    if name in _TABLES:
        columns, truth = _TABLES[name](random)
        return Table(source, columns | {TRUTH: truth})
    groups = _POINTS[name](random)
    truth = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = random.permutation(len(truth))
    columns = {f"x{j}": values for j, values in enumerate(np.concatenate(groups)[order].T, 1)}
    return Table(source, columns | {TRUTH: truth[order]})


def _make_cells(random: np.random.Generator, source: str) -> Table:
    """Return the table that an .h5ad file of raw counts would give."""
    from scipy.sparse import csr_matrix

    anndata = require("anndata", "anndata", Path(source))
    counts, genes, truth = make_counts(random)
    barcodes = [f"cell{number}" for number in range(len(truth))]
    table = view_sparse(csr_matrix(counts), source)
    table.cells = anndata.AnnData(table.matrix, {"obs_names": barcodes}, {"var_names": genes})
    table.part, table.row_names = "X", "barcode"
    annotate(table, {"barcode": pa.array(barcodes), TRUTH: truth})
    return table
