"""The nearest of many centres in many columns, from the bounds that a float32 product gives.

A product takes half the operations of coordinate differences. Only where its bounds leave several
centres in the running are those measured, so the answer is exactly that of measuring every centre.
"""

import numpy as np

from gpucvi._runtime.threads import run_ranges
from gpucvi.backend import get_backend
from gpucvi.backend.assignment import WIDE, Assignment
from gpucvi.backend.cpu import _centres
from gpucvi.backend.tile_sources import Products
from gpucvi.backend.tile_types import WIDEST
from gpucvi.backend.types import Array, Tree

_LEAST_WORK = 1 << 25  # multiplications that repay preparing the centres
_BLOCK = 1 << 19  # values of the factors and the bounds of one task
_LEAST_ROWS = 192  # that repay reading the centres


def is_worthwhile(X: Array, n_rows: int, centres: Array) -> bool:
    """Tell whether the products would outweigh packing each row and reading its bounds."""
    k, d = centres.shape
    if n_rows * k * d < _LEAST_WORK or d > WIDEST:
        return False
    fewest = 12 + 1200 // d
    if X.dtype == np.float32 and _centres.fills_registers(X):  # differences are twice as fast
        fewest = 28 if d >= WIDE else 8 * fewest
    return k >= fewest


def settle(X: Array, centres: Array, state: Assignment, least_lead: float) -> int:
    """Give the open rows their labels and margins, and return how many are left as they were.

    Where only the labels matter, a positive `least_lead` settles the rows with ties too.
    """

    def is_open(rows: Array) -> Array:
        return state.margins[rows] <= state.travel[np.maximum(state.labels[rows], 0)]

    rows = np.flatnonzero(is_open(slice(None)))
    if not is_worthwhile(X, len(rows), centres):
        return len(rows)
    rounded, (k, d) = centres.astype(X.dtype), centres.shape
    tile_source = Products(
        get_backend("cpu"), Tree(rounded, None, None, None, None, "euclidean"), [0]
    )
    vanishing = d * float(np.finfo(X.dtype).tiny)

    def settle_block(start: int, stop: int) -> None:
        tile = tile_source.bound(X, rows[start:stop], 0)
        _centres.settle(X, rounded, vanishing, least_lead, tile.members, *tile[3:], *state)

    run_ranges(settle_block, len(rows), max(_BLOCK // (k + d), _LEAST_ROWS))
    return int(is_open(rows).sum())
