"""Comparing distances with a radius, so that one which equals it is treated as equal."""

import math

import numpy as np

from gpucvi.data.dataset import Dataset

_FARTHEST = 1e308  # infinity marks what does not exist
_DOUBLE, _SINGLE = np.finfo(np.float64), np.finfo(np.float32)


def equal_distances(data: Dataset, radius: float) -> tuple[float, float]:
    """Return the least and the greatest computed distance that count as equal to `radius`.

    Distances are computed in float64. Those of float32 data are compared after rounding to
    float32, as they would be in a precomputed matrix. Cosine, correlation and haversine distances
    also carry the rounding of placing the rows on the unit sphere.
    """
    least = greatest = radius = float(radius)
    if data.X.dtype == np.float32 and float(_SINGLE.tiny) < radius < float(_SINGLE.max) / 2:
        least, greatest = (_last_to_round_to(np.float32(radius), side) for side in (0, math.inf))
    if data.is_cosine and 0 < radius < 4:
        # Scaling moves each row by up to half of `moved`, and 1 - cos(angle) is itself rounded.
        moved = 2 * float(np.finfo(data.X.dtype).eps) + (data.n_features + 8) * float(_DOUBLE.eps)
        error = (math.sqrt(2 * radius) + moved) * moved + 4 * float(_DOUBLE.eps)
        least, greatest = max(least - error, least / 2, math.ulp(0)), greatest + error
    elif data.metric == "haversine" and 0 < radius < 4:
        # Towards opposite points a chord hardly grows, so its rounding moves the arc further.
        error = 8 * float(_DOUBLE.eps) / max(math.cos(radius / 2), math.sqrt(_DOUBLE.eps))
        least, greatest = max(least - error, least / 2, math.ulp(0)), greatest + error
    return least, greatest


def _last_to_round_to(single: np.float32, side: float) -> float:
    """Return the farthest float64 in the direction of `side` that rounds to `single`."""
    middle = (float(single) + float(np.nextafter(single, np.float32(side)))) / 2
    return middle if np.float32(middle) == single else math.nextafter(middle, float(single))


def reduced_radius(data: Dataset, radius: float, inclusive: bool = True) -> float:
    """Return the greatest reduced distance that lies within `radius`; it is finite."""
    least, greatest = equal_distances(data, radius)
    limit = greatest if inclusive else math.nextafter(least, 0)
    reduced = min(data.reduce(limit), _FARTHEST)
    if data.metric == "euclidean" and reduced < _FARTHEST:
        # Several floats have the same root, and the rounded square need not be the last of them.
        while math.sqrt(reduced) <= limit:
            reduced = math.nextafter(reduced, math.inf)
        while math.sqrt(reduced) > limit:
            reduced = math.nextafter(reduced, 0)
    return reduced
