"""Stage 3 of `select`: measuring the candidates. Nothing here says which figures are good."""

from typing import NamedTuple

import numpy as np

from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.indices.internal.separation import DAVIES_BOULDIN
from gpucvi.selection.conductance import measure_cuts
from gpucvi.selection.pool import Pool


class Figures(NamedTuple):
    """A table with one entry for each candidate that can be judged, and facts about the voters."""

    numbers: np.ndarray  # their places among the pool's entries
    votes: np.ndarray  # marks those that gpucvi fitted itself
    n_clusters: np.ndarray
    smallest: np.ndarray  # the rows of the smallest cluster
    conductance: np.ndarray
    modularity: np.ndarray
    davies_bouldin: np.ndarray
    agreement: np.ndarray  # (candidates, voters): the ARI with each voter
    voter_algorithms: np.ndarray
    voter_counts: np.ndarray  # the number of clusters that each voter was told, or 1
    n_rows: int


def describe(pool: Pool) -> Figures:
    """Measure every candidate on the sample."""
    data, voters = pool.jittered, pool.voters
    numbers = np.array([at for at, entry in enumerate(pool.entries) if entry.sampled], int)
    partitions = [entry.sampled for entry in pool.entries if entry.sampled]
    agreement = np.zeros((len(partitions), 0))
    if voters:
        others = None if len(voters) == len(partitions) else [each.sampled for each in voters]
        agreement = adjusted_rand_matrix(data.backend, partitions, others)
    cuts = measure_cuts(data, partitions) if partitions else np.empty((3, 0))
    return Figures(
        numbers,
        np.array([pool.entries[at].setting is not None for at in numbers], bool),
        np.array([each.n_clusters for each in partitions], int),
        cuts[2],
        cuts[0],
        cuts[1],
        as_numbers(DAVIES_BOULDIN.compute(Batch(data, partitions)) if partitions else []),
        agreement,
        np.array([each.setting.kind.__name__ for each in voters]),
        np.array([each.setting.params.get("n_clusters", 1) for each in voters]),
        data.n_rows,
    )
