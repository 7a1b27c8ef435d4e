"""What `select` returns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gpucvi.backend.types import Array


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen clustering, and the evidence for it.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        Every row's cluster, from 0, numbered by first row.
    noise : bool array of shape (n_rows,)
        The rows that the chosen algorithm calls noise.
    n_clusters : int
    name, algorithm, params
        The winner's row in `table`, and how it was made.
    confidence : float
        From 0 to 1: how often other algorithms and settings found the same clusters.
    criterion : str
    table : DataFrame
        One row a candidate, best first: `algorithm`, `params`, `n_clusters`, `noise` (a share of
        the rows), `support`, the criterion's `score`, and the `reason` where that is undefined.
    sample_size : int or None
        The number of rows that the default pool was fitted to, if not all of them.
    backend, engine : str
        What computed it.
    """

    labels: Array = field(repr=False)
    noise: Array = field(repr=False)
    n_clusters: int
    name: str
    algorithm: str = field(repr=False)
    params: dict[str, Any] = field(repr=False)
    confidence: float
    criterion: str
    table: pd.DataFrame = field(repr=False)
    sample_size: int | None
    backend: str
    engine: str
