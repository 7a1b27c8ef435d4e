"""How the clusters of an ensemble overlap, and the products that methods on them share."""

import numpy as np
from scipy.sparse import csr_array, vstack

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, item, load, splat, store
from gpucvi._runtime.threads import run_each, run_ranges
from gpucvi.backend import get_backend
from gpucvi.data.memory import check_memory
from gpucvi.ensemble.votes import Votes

_PAIR_BYTES = 48  # the most that any method keeps for a pair of clusters that overlap
_STEP = 4096  # groups


class Overlaps:
    """The rows that clusters share, in sparse lines that are counted one member at a time."""

    def __init__(self, votes: Votes) -> None:
        self.votes, self._by_cluster = votes, votes.incidence.tocsc()
        holding = votes.profiles.held * votes.sizes[:, None]
        # Each cluster's rows that each member holds.
        shape = votes.starts[-1], len(votes.labels)
        self.held = np.broadcast_to(self._by_cluster.T @ holding.astype(np.float64), shape)

    def count(self, member: int) -> csr_array:
        """Count the rows that each of a member's clusters shares with each cluster."""
        votes, (first, stop) = self.votes, self.votes.starts[member : member + 2]
        totals, ends = np.zeros(votes.starts[-1]), np.zeros(stop - first + 1, np.int64)
        room = min((stop - first) * len(totals), votes.incidence.nnz) + 1
        others, counts = np.empty(room, np.int32), np.empty(room)
        groups = self._by_cluster.indptr[first : stop + 1], self._by_cluster.indices
        scratch = np.arange(len(totals), dtype=np.int32), totals
        _count_shared(*groups, *votes.profiles[:2], votes.sizes, *scratch, ends, others, counts)
        lines = counts[: ends[-1]].copy(), others[: ends[-1]].copy(), ends
        return csr_array(lines, (stop - first, len(totals)))

    def jaccard(self, member: int) -> csr_array:
        """Divide those counts by the unions, among the rows that both members hold.

        A cluster's overlap with itself is left out.
        """
        lines, owners = self.count(member), self.votes.owners
        own = np.repeat(np.arange(*self.votes.starts[member : member + 2]), np.diff(lines.indptr))
        unions = self.held[own, owners[lines.indices]] + self.held[:, member][lines.indices]
        lines.data *= (own != lines.indices) / (unions - lines.data)
        lines.eliminate_zeros()
        return lines


def jaccard_lines(votes: Votes) -> list[csr_array]:
    """Return `Overlaps.jaccard` of every member, if the finest one's promises that they fit."""
    overlaps, members = Overlaps(votes), range(len(votes.labels))
    check_memory(
        get_backend("cpu"),
        _PAIR_BYTES * len(members) * overlaps.count(int(votes.n_clusters.argmax())).nnz,
        f"Comparing the members' {votes.starts[-1]:,} clusters with each other",
        "Use members with fewer clusters, or the method 'eac'.",
    )
    return run_each(overlaps.jaccard, members)


def jaccard(votes: Votes) -> csr_array:
    """Return the Jaccard overlap of each two clusters, with sorted columns."""
    return vstack(jaccard_lines(votes), "csr").T.tocsr()


def sum_over_votes(votes: Votes, table: np.ndarray) -> np.ndarray:
    """For each group, add up the lines of `table`, one a cluster, of the clusters that it is in."""
    width = table.shape[1]
    padded = np.zeros((len(table), -(-width // WIDTH) * WIDTH))
    padded[:, :width] = table
    sums = np.empty((votes.n_groups, padded.shape[1]))
    run_ranges(_sum_lines, votes.n_groups, _STEP, *votes.profiles[:2], padded, sums)
    return sums[:, :width]


def move_groups(votes: Votes, old: np.ndarray, new: np.ndarray, shared: np.ndarray) -> None:
    """Update the rows that parts share with clusters, as groups move from `old` (-1 for none)."""
    _move(*votes.profiles[:2], votes.sizes, old, new, shared)


@kernel
def _count_shared(
    starts: np.ndarray,
    groups: np.ndarray,
    offsets: np.ndarray,
    clusters: np.ndarray,
    sizes: np.ndarray,
    every: np.ndarray,
    totals: np.ndarray,
    ends: np.ndarray,
    others: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill a sparse line for each run of groups, from `totals` of 0, with a place to spare."""
    end = np.uint64(0)
    for line in range(len(starts) - 1):
        run, n_votes = groups[starts[line] : starts[line + 1]], 0
        for group in run:
            size, own = sizes[group], clusters[offsets[group] : offsets[group + 1]]
            for entry in range(len(own)):
                totals[np.uint32(own[entry])] += size
            n_votes += len(own)
        # Collect the totals from all clusters or from the votes again, whichever are fewer.
        for group in run[: 1 if n_votes > len(totals) else len(run)]:
            found = (
                every if n_votes > len(totals) else clusters[offsets[group] : offsets[group + 1]]
            )
            for other in found:
                others[end], counts[end], totals[other] = other, totals[other], 0
                end += np.uint64(counts[end] > 0)
        ends[line + 1] = end


@kernel
def _sum_lines(
    start: int,
    stop: int,
    offsets: np.ndarray,
    clusters: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    width = table.shape[1]
    for lane in range(0, width, WIDTH):
        for group in range(start, stop):
            total = splat(0.0)
            for entry in range(offsets[group], offsets[group + 1]):
                total += load(table, item(clusters, entry) * width + lane)
            store(sums, group * width + lane, total)


@kernel
def _move(
    offsets: np.ndarray,
    clusters: np.ndarray,
    sizes: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    shared: np.ndarray,
) -> None:
    for group in range(len(sizes)):
        if old[group] != new[group]:
            for entry in range(offsets[group], offsets[group + 1]):
                shared[new[group], clusters[entry]] += sizes[group]
                if old[group] >= 0:
                    shared[old[group], clusters[entry]] -= sizes[group]
