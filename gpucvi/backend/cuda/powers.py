"""Sums of inverse powers of distances, from each row to the rest of its cluster."""

import cupy

from gpucvi.backend.cuda.launch import REALS, Kernel
from gpucvi.backend.types import Array, Norm

_NORMS = ("euclidean", "manhattan", "precomputed")

_inverse_sums = Kernel("powers.cu", "inverse_sums", REAL=REALS, NORM=range(len(_NORMS)))


def inverse_sums(
    X: Array,
    norm: Norm,
    members: Array,
    starts: Array,
    stops: Array,
    power: int,
    counts: Array | None = None,
) -> tuple[Array, Array]:
    """Return each member's least positive reduced distance r, and its sum of (r / d) ** power."""
    n = len(members)
    nearest, sums = cupy.empty(n), cupy.empty(n)
    values = X if norm == "precomputed" else cupy.ascontiguousarray(X[members].T)
    cluster = X.shape[1], values, members, starts, stops, counts
    _inverse_sums(n, n, *cluster, power, nearest, sums, NORM=_NORMS.index(norm))
    return nearest, sums
