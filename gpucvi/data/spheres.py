"""Placing rows on a unit sphere, where Euclidean searches serve other metrics.

The straight line between two such rows is their *chord*. Its square is twice their cosine or
correlation distance, and it grows with their great-circle distance.
"""

import math
from typing import Any

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.validation import zero_row_error

_ROUNDING = 1 + 1e-6  # a pole in float32 lies a little beyond pi / 2


def unit_rows(backend: Backend, X: Array) -> Array:
    """Scale each row to length 1, with the same rounding on every backend."""
    scaled, largest = backend.norms.unit_rows(X)
    if not largest.all():
        raise zero_row_error(int(largest.argmin()))
    return scaled


def centred_unit_rows(backend: Backend, X: Array) -> Array:
    """Subtract each row's mean and scale it to length 1, with the same rounding everywhere."""
    centred, width = backend.xp.empty_like(X), X.shape[1]

    def centre(block: slice) -> None:
        values = X[block].astype(np.float64)
        values -= X[block, :1]  # so that a constant row becomes exactly 0
        sums, left = values.copy(), width
        while half := left // 2:  # the backends' own sums add in different orders
            left -= half
            sums[:, :half] += sums[:, left : left + half]
        centred[block] = values - sums[:, :1] / width

    backend.arrays.run_blocks(centre, len(X), width)
    scaled, largest = backend.norms.unit_rows(centred)
    if not largest.all():
        raise ValueError(
            f"Row {int(largest.argmin())} of X has the same value in every column, so it has no "
            "correlation distance. Drop such rows, or use metric='euclidean'."
        )
    return scaled


def globe_points(backend: Backend, X: Array) -> Array:
    """Turn latitudes and longitudes in radians into (n, 3) points on the unit sphere.

    They are float64, because float32 would blur places a metre apart. The sines are taken on the
    host, so that every backend gets the same bits.
    """
    if X.shape[1] != 2:
        raise ValueError(
            "metric='haversine' needs 2 columns, latitude and then longitude in radians, but X "
            f"has {X.shape[1]}."
        )
    latitudes, longitudes = np.ascontiguousarray(backend.arrays.to_host(X).T, np.float64)
    _check_radians("latitude", latitudes, math.pi / 2)
    _check_radians("longitude", longitudes, 2 * math.pi)
    radii = np.cos(latitudes)
    columns = radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)
    return backend.arrays.asarray(np.stack(columns, axis=1))


def _check_radians(name: str, angles: np.ndarray, limit: float) -> None:
    row = int(np.abs(angles).argmax())
    if abs(angles[row]) > limit * _ROUNDING:
        raise ValueError(
            f"Row {row} of X has the {name} {angles[row]:g}, but metric='haversine' takes radians, "
            f"in which a {name} lies from {-limit:.4g} to {limit:.4g}. If X is in degrees, use "
            "np.radians(X). The first column must be the latitude, and the second the longitude."
        )


def arcs(xp: Any, chords: Array) -> Array:
    """Turn chords into great-circle distances. Infinity, which marks no match, stays."""
    return xp.where(chords == xp.inf, chords, 2 * xp.arcsin(xp.minimum(chords / 2, 1.0)))


def squared_chords(distances: Any) -> Any:
    """Undo `arcs` on the host, and square. Past half a turn, the result exceeds every pair's."""
    inside = 4 * np.sin(np.minimum(distances, math.pi) / 2) ** 2
    return np.where(distances > math.pi, distances + 1, inside)
