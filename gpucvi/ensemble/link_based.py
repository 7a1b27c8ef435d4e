"""Link-based consensus (Iam-On, Boongoen, Garrett and Price, 2011): WCT, WTQ and CSM.

A row's refined profile holds, for each member, the similarity of its own cluster to each of that
member's clusters. K-means on these profiles needs only a table of each cluster's cost to each
centre, so the profiles are never built.
"""

import numpy as np
from scipy.sparse import block_diag, csr_array

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import item
from gpucvi._runtime.threads import run_each
from gpucvi.backend import get_backend
from gpucvi.data.memory import check_memory
from gpucvi.ensemble.overlap import jaccard_lines, move_groups, sum_over_votes
from gpucvi.ensemble.votes import Votes

DECAY = 0.9
_STARTS, _MOST_ITERATIONS = 4, 100
_ENTRY_BYTES = 48  # for a similarity, or for a cost to a centre, with their copies
_TRIALS = 8  # candidates for each seed, of which the best is taken


def cluster_similarities(votes: Votes, measure: str) -> list[np.ndarray]:
    """Return, for each member, the similarities among its own clusters."""
    overlaps = jaccard_lines(votes)
    volumes = np.concatenate([lines.sum(axis=1) for lines in overlaps])

    def sum_triples(lines: csr_array) -> np.ndarray:
        worth = np.ones(lines.nnz) if measure == "wtq" else lines.data
        lines.data = worth if measure == "wct" else worth / volumes[lines.indices]
        links, sums = lines.tocsc(), np.zeros((lines.shape[0],) * 2)
        _add_triples(links.indptr, links.indices, links.data, sums)
        return sums + sums.T

    blocks = run_each(sum_triples, overlaps)
    largest = max(block.max(initial=0) for block in blocks) or 1
    return [DECAY * block / largest + np.eye(len(block)) for block in blocks]


@kernel
def _add_triples(
    starts: np.ndarray, clusters: np.ndarray, strengths: np.ndarray, sums: np.ndarray
) -> None:
    """Credit each two clusters of a run, which overlap the same third, with the weaker link."""
    for third in range(len(starts) - 1):
        for one in range(starts[third], starts[third + 1]):
            line, strength = sums[clusters[one]], strengths[one]
            for other in range(starts[third], one):
                line[np.uint64(item(clusters, other))] += min(strength, item(strengths, other))


def link_based(votes: Votes, measure: str, k: int, random: np.random.Generator) -> np.ndarray:
    """Return each group's cluster, from the best of several starts of k-means."""
    check_memory(
        get_backend("cpu"),
        _ENTRY_BYTES * int((votes.n_clusters**2).sum() + k * (votes.n_groups + votes.starts[-1])),
        f"Linking members of up to {votes.n_clusters.max():,} clusters into {k:,}",
        "Use fewer clusters, or the method 'eac'.",
    )
    profiles = _Refined(votes, cluster_similarities(votes, measure))
    solutions = run_each(lambda own: profiles.solve(k, own), random.spawn(_STARTS))
    return min(solutions, key=lambda solution: solution[0])[1]


class _Refined:
    """K-means on refined profiles. A member that puts a row in no cluster has no say on it."""

    def __init__(self, votes: Votes, blocks: list[np.ndarray]) -> None:
        self.votes = votes
        self.similar = block_diag([csr_array(block) for block in blocks if len(block)], "csr")
        self.norms = np.concatenate([(block * block).sum(axis=1) for block in blocks])[:, None]
        counts = votes.n_clusters[votes.n_clusters > 0]
        self.counts, self.firsts = counts, np.cumsum(counts) - counts
        self.totals = np.zeros((1, len(self.norms)))
        move_groups(votes, self._unplaced(), self._unplaced() + 1, self.totals)

    def solve(self, k: int, random: np.random.Generator) -> tuple[float, np.ndarray]:
        """Return the sum of squares, and the labels."""
        votes, costs = self.votes, self._seed(k, random)
        labels, shared = self._unplaced(), np.zeros((costs.shape[1], len(self.norms)))
        for _ in range(_MOST_ITERATIONS):
            nearest = costs.argmin(axis=1)
            if np.array_equal(nearest, labels):
                break
            move_groups(votes, labels, nearest, shared)
            labels, costs = nearest, self._costs(shared)
        return float((costs[np.arange(len(labels)), labels] * votes.sizes).sum()), labels

    def _seed(self, k: int, random: np.random.Generator) -> np.ndarray:
        """Return the costs to seeds chosen by greedy k-means++."""
        sizes = self.votes.sizes
        columns: list[np.ndarray] = []
        closest = np.full(len(sizes), np.inf)
        odds = sizes.astype(np.float64)
        while len(columns) < k and odds.any():
            trials = random.choice(len(odds), _TRIALS if columns else 1, p=odds / odds.sum())
            costs = self._costs(self.votes.incidence[trials].toarray())
            remaining = np.einsum("ij,i->j", np.minimum(costs, closest[:, None]), sizes)
            columns.append(costs[:, remaining.argmin()].copy())
            closest = np.minimum(closest, columns[-1])
            odds = np.where(closest > 1e-9, closest, 0) * sizes  # below that, it is rounding
        return np.column_stack(columns)

    def _costs(self, shared: np.ndarray) -> np.ndarray:
        """Return each group's squared distance to the mean of each part, from its counts."""
        # Where a member has no say on a whole part, the part takes the mean of all rows.
        counts = np.where(self._by_member(shared.T) > 0, shared.T, self.totals.T)
        centres = self.similar @ (counts / np.maximum(self._by_member(counts), 1))
        table = self.norms - 2 * (self.similar @ centres) + self._by_member(centres * centres)
        return sum_over_votes(self.votes, table)

    def _by_member(self, table: np.ndarray) -> np.ndarray:
        """Replace each cluster's line by the sum of those of its member."""
        return np.repeat(np.add.reduceat(table, self.firsts), self.counts, axis=0)

    def _unplaced(self) -> np.ndarray:
        return np.full(self.votes.n_groups, -1, np.int64)
