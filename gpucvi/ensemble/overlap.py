"""How the clusters of an ensemble overlap, and the products that methods on them share."""

from typing import NamedTuple

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.cpu.jit import kernel
from gpucvi.backend.cpu.lanes import WIDTH, item, load, splat, store
from gpucvi.backend.cpu.threads import run_each, run_ranges
from gpucvi.ensemble.votes import Votes
from gpucvi.geometry.memory import check_memory

_PAIR_BYTES = 48  # the most that any method keeps for a pair of clusters
_STEP = 4096  # groups


class Overlap(NamedTuple):
    """Counts of rows, as float64."""

    shared: np.ndarray  # (clusters, clusters): in both
    held: np.ndarray  # (clusters, members): in the cluster, and held by the member


def count_overlap(votes: Votes) -> Overlap:
    """Count the rows that each two clusters share."""
    n, n_members = int(votes.starts[-1]), len(votes.labels)
    check_memory(
        get_backend("cpu"),
        _PAIR_BYTES * n * n,
        f"Comparing the members' {n:,} clusters with each other",
        "Use members with fewer clusters, or the method 'eac'.",
    )
    shared = np.zeros((n, n))
    run_each(
        lambda member: _count_shared(votes.labels, votes.sizes, votes.starts, member, shared),
        range(n_members),
    )
    if votes.holds is None:
        return Overlap(shared, np.broadcast_to(shared.diagonal()[:, None], (n, n_members)))
    return Overlap(shared, votes.incidence.T @ (votes.holds * votes.sizes).T)


def jaccard(votes: Votes) -> np.ndarray:
    """Return each two clusters' overlap over their union, among the rows that both members hold.

    The diagonal is 0.
    """
    shared, held = count_overlap(votes)
    unions = held[:, votes.owners]
    unions += unions.T
    unions -= shared
    shared /= np.maximum(unions, 1, out=unions)
    np.fill_diagonal(shared, 0)
    return shared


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
    labels: np.ndarray, sizes: np.ndarray, starts: np.ndarray, first: int, shared: np.ndarray
) -> None:
    """Fill the blocks of one member with itself and each later one."""
    n_groups, height = len(sizes), starts[first + 1] - starts[first] + 1
    for second in range(first, len(labels)):
        width = starts[second + 1] - starts[second] + 1
        table = np.zeros(height * width, np.int64)
        for group in range(n_groups):
            cell = np.int64(item(labels, first * n_groups + group)) * width
            cell += np.int64(item(labels, second * n_groups + group))
            table[np.uint64(cell)] += item(sizes, group)
        for i in range(1, height):
            for j in range(1, width):
                a, b = starts[first] + i - 1, starts[second] + j - 1
                shared[a, b] = shared[b, a] = table[i * width + j]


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
