"""Telling which new rows lie far from every cluster."""

import numpy as np
import pandas as pd

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.sampling import nearest_rows

_FEWEST = 20  # distinct landmarks that tell a cluster's own spacing


def find_far_rows(known: Dataset, labels: np.ndarray, noise: np.ndarray, new: Dataset) -> Array:
    """Mark the new rows that are far from every cluster.

    Noise within a cluster's reach is its fringe, and counts as part of it. Otherwise the spacing
    would be that of the dense core alone, and ordinary rows at the edge would seem far.
    """
    if noise.any():
        noise = noise & known.backend.arrays.to_host(_find_unreached(known, labels, noise, known))
    return _find_unreached(known, labels, noise, new)


def _find_unreached(known: Dataset, labels: np.ndarray, noise: np.ndarray, new: Dataset) -> Array:
    """Mark the new rows that are beyond the reach of their nearest landmark that is not noise.

    A cluster's reach comes from the distances between its landmarks and their nearest ones: the
    99th percentile, and twice its lead over the median. So it also holds in many dimensions,
    where all such distances are nearly equal.
    """
    arrays = known.backend.arrays
    rows = np.flatnonzero(~noise | noise.all())
    points = pd.DataFrame(arrays.to_host(known.X)[rows])
    rows = rows[~pd.util.hash_pandas_object(points, index=False).duplicated().to_numpy()]
    members = known.subset(arrays.asarray(rows))
    reach: Array = np.zeros(len(rows))
    if len(rows) > 1:
        spacing = np.sqrt(arrays.to_host(members.by_row(members.neighbors(1).costs[0])))
        clusters = pd.Series(spacing).groupby(labels[rows])
        own = _reach(clusters.transform("median"), clusters.transform("quantile", 0.99))
        overall = _reach(*np.quantile(spacing, [0.5, 0.99]))
        reach = np.where(
            clusters.transform("size").to_numpy() >= _FEWEST, own, np.maximum(own, overall)
        )
    nearest, squared = nearest_rows(members, new)
    return squared > arrays.asarray(reach**2)[nearest]


def _reach(median: Array, top: Array) -> Array:
    return top + np.maximum(2 * (top - median), 0.1 * top)
