"""How far the members agree with a consensus, row by row and cluster by cluster."""

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.ensemble.votes import Votes


def measure_agreement(votes: Votes, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled co-association with the other rows of its cluster, by group and by cluster.

    `clusters` numbers the groups' clusters from 0. The result is NaN for noise (-1), and where no
    member holds two of the rows.
    """
    renumber, sizes = get_backend("cpu").tables.renumber, votes.sizes
    parts = clusters.astype(np.int64) + 1
    joined, held = np.zeros((2, votes.n_groups))
    for member, labels in enumerate(votes.labels):
        cells = renumber(parts * (votes.n_clusters[member] + 1) + labels)[0]
        joined += (np.bincount(cells, sizes)[cells] - 1) * (labels != 0)
        holds = True if votes.holds is None else votes.holds[member]
        held += (np.bincount(parts, sizes * holds)[parts] - 1) * holds
    held[clusters < 0] = np.nan
    with np.errstate(invalid="ignore"):
        by_cluster = np.bincount(parts, sizes * joined) / np.bincount(parts, sizes * held)
        return joined / held, by_cluster[1:]
