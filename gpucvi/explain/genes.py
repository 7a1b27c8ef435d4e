"""The expression of the genes that could mark a cluster of cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucvi.data.frames import on_host
from gpucvi.data.preprocessing.reduction import is_counts, sparse_rows
from gpucvi.data.validation import is_sparse
from gpucvi.explain.excerpt import GENE, Column
from gpucvi.explain.terms import average_by_cluster

MOST_GENES = 1000
_DEPTH = 10_000  # the total to which a cell's raw counts are scaled


def read_genes(
    expression: Any, names: Any, cells: np.ndarray, levels: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[Column]]:
    """Return the expression in some ascending `cells` of the genes that differ most by cluster.

    `levels` are label arrays of those cells. Raw counts become log1p of the counts per 10,000.
    Without a finite `expression` there are no genes.
    """
    nothing = np.empty((len(cells), 0), np.float32), list[Column]()
    if not len(names) or expression is None:
        return nothing
    rows = expression[cells]
    try:
        rows = sparse_rows(rows if is_sparse(rows) else on_host(rows)).astype(np.float32)
    except ValueError:  # X has gaps, which is allowed where it is not what was clustered
        return nothing
    if is_counts(rows.data):
        factors = _DEPTH / np.maximum(rows.sum(axis=1), 1)
        rows.data = np.log1p(rows.data * np.repeat(factors, np.diff(rows.indptr)))
    contrast = np.zeros(rows.shape[1])
    for labels in levels:
        means = average_by_cluster(rows, labels + 1, labels.max() + 2)
        contrast = np.maximum(contrast, means.max(axis=0).toarray().ravel() - rows.mean(axis=0))
    genes = np.sort(np.argsort(-contrast, kind="stable")[:MOST_GENES])
    return rows[:, genes].toarray(), [Column(str(names[at]), GENE) for at in genes]
