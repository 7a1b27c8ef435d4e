"""The whole average-linkage tree of a co-association, exactly and in linear memory."""

from typing import NamedTuple

import numpy as np

from gpucvi._runtime.errors import TooLargeError
from gpucvi.backend import Backend
from gpucvi.backend.profiles import Profiles
from gpucvi.data.effort import announce_work
from gpucvi.ensemble._rounds import merge_round
from gpucvi.ensemble.votes import Votes

_NEIGHBORS = 24  # longer lists mean fewer rounds, and more work in each
_SLOW = 0.25  # a round that merges a smaller share of its clusters turns scanning on
_WEIGHT_STEPS = 1 << 20


class Dendrogram(NamedTuple):
    """Merges of groups, the most similar first. Each names one group from either side."""

    pairs: np.ndarray  # (groups - 1, 2)
    similarities: np.ndarray

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return a cluster for each group."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        n = len(self.pairs) + 1
        made = self.pairs[: max(n - n_clusters, 0)].astype(np.int32)
        graph = coo_array((np.ones(len(made)), tuple(made.T)), (n, n))
        return connected_components(graph, directed=False)[1]

    def lifetimes(self, most: int) -> np.ndarray:
        """Return the span of similarities over which there are 1, 2, ... `most` clusters."""
        return np.diff(np.concatenate([[0], self.similarities[::-1], [1]]))[:most]


def link_votes(backend: Backend, votes: Votes, weights: np.ndarray | None = None) -> Dendrogram:
    """Link the groups. `weights`, from 0 to 1, say how much each member's each cluster counts."""
    n_rows, n_members = int(votes.sizes.sum()), len(votes.labels)
    if (room := (2**63 - 1) // (n_members * n_rows**2)) == 0:
        raise TooLargeError(
            f"Sums over the pairs of {n_rows:,} rows in {n_members:,} members would overflow. "
            "Use fewer members, or a sample of the rows."
        )
    announce_comparisons(backend, votes)
    single = votes.profiles
    if weights is not None:
        steps = min(_WEIGHT_STEPS, room)
        whole = np.rint(weights * (steps / weights.max())).astype(np.int64)
        single = single._replace(weights=whole, scale=single.scale * steps)
    sets = _multiply(single, votes.sizes)
    pairs: list[np.ndarray] = []
    names, heights, scans = np.arange(votes.n_groups), [], False
    while len(names) > 1:
        # A group is as similar to others as one of its rows, whose smaller sums are faster.
        lists = backend.overlaps.strongest(sets if pairs else single, _NEIGHBORS)
        merged, similarities, left, sets = merge_round(sets, *lists, scans)
        if len(merged) == 0:
            break
        pairs.append(names[merged])
        heights.append(similarities)
        names, scans = names[left], scans or len(merged) < _SLOW * len(names)
    # No member joins what is left. The smallest merge first, so that a cut keeps the largest.
    names = names[np.argsort(sets.held.sum(axis=1), kind="stable")]
    similarities = np.concatenate([*heights, np.zeros(len(names) - 1)])
    order = np.argsort(-similarities, kind="stable")
    every = np.concatenate([*pairs, np.column_stack([names[:-1], names[1:]])])
    return Dendrogram(every[order], similarities[order])


def announce_comparisons(backend: Backend, votes: Votes) -> None:
    """Warn before comparing all pairs of groups, if that may take long."""
    announce_work(
        f"The members split the rows into {votes.n_groups:,} groups, and all pairs are compared",
        votes.n_groups**2 * (10 + len(votes.labels) / (5 if votes.holds is None else 2)),
        "Use fewer members, members with fewer clusters, or a sample of the rows.",
        backend,
    )


def _multiply(single: Profiles, sizes: np.ndarray) -> Profiles:
    counts = np.repeat(sizes, np.diff(single.offsets))
    return single._replace(counts=counts, held=single.held * sizes[:, None])
