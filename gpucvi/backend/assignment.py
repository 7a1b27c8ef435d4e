"""What the `centres` families of both backends agree on."""

from typing import NamedTuple

import numpy as np

from gpucvi.backend.types import Array

SEED_BLOCK = 256
WIDE = 128  # from this many columns, a cost is summed in 16 lanes


class Assignment(NamedTuple):
    """Each row's centre, and how far the centres may move before that can change (Hamerly, 2010).

    A row's lead, the distance to its second centre less that to its first, shrinks by no more than
    its own centre's move plus the longest move. `travel` adds those up for each cluster, and a
    margin is the lead plus the travel when it was measured: so a row that stays costs no write.
    """

    labels: Array  # (n,) int32; -1 at first
    margins: Array  # (n,) float64; 0 at first
    travel: Array  # (k,) float64
    slack: float  # a bound on the relative error of a distance


def cost_slack(X: Array) -> float:
    """Bound the relative error of a distance that is summed in the type of `X`."""
    return (X.shape[1] + 4) * float(np.finfo(X.dtype).eps) + 1e-12


def sum_block(n_clusters: int) -> int:
    """Return how many rows are summed at a time: enough that their sums are smaller than they."""
    return max(2048, 8 * n_clusters)
