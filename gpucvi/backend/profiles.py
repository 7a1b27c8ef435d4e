"""Sets of rows, described by how an ensemble's members vote on them."""

from typing import NamedTuple

import numpy as np

RANK_BLOCK = 128  # sets that break ties between neighbours in the same order


class Profiles(NamedTuple):
    """Each set's count of rows in each cluster of each member. All arrays are on the host.

    For two sets, *joined* is the sum over clusters of weight * count * count, and *held* is
    `scale` times the product of their rows of `held`. Their similarity is joined / held, which is
    at most 1, and 0 where held is 0. Both sums are integers, so no order of adding changes them.
    """

    offsets: np.ndarray  # (sets + 1,) int64, into the next two
    clusters: np.ndarray  # int32
    counts: np.ndarray  # int64, or empty when all are 1
    held: np.ndarray  # (sets, members) int64 rows that each holds; one column if all hold all
    weights: np.ndarray  # (clusters,) int64
    scale: int

    def largest_sum(self) -> int:
        """Return a bound on both sums, for any two sets."""
        return self.scale * int(np.einsum("ij,ij->i", self.held, self.held).max())
