"""DSME: evidence accumulation over the more diverse half of the members, cluster by cluster."""

import numpy as np
from scipy.sparse import csr_array

from gpucvi.backend import Backend
from gpucvi.ensemble.dendrogram import link_votes
from gpucvi.ensemble.overlap import Overlaps
from gpucvi.ensemble.votes import Votes


def dsme(backend: Backend, votes: Votes, reference: np.ndarray, k: int) -> np.ndarray:
    """Return each group's cluster, or -1 if no member links it to a row that kept ones cluster."""
    kept = votes.of_members(diverse_half(votes, reference))
    voted = kept.labels.max(axis=0) > 0
    kept = kept.of_groups(voted)
    clusters = np.full(votes.n_groups, -1)
    clusters[voted] = link_votes(backend, kept, cluster_weights(kept)).cut(k)
    if not voted.all():
        clusters[~voted] = _closest(votes, clusters, ~voted)
    return clusters


def _closest(votes: Votes, clusters: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the cluster with the highest co-association, in all members, to each wanted group."""
    parts, held = _sizes_by_part(votes, clusters), votes.profiles.held
    shares = (votes.incidence[wanted] @ (votes.incidence.T @ parts)).tocoo()
    shares.data /= (held[wanted][shares.row] * (parts.T @ held)[shares.col]).sum(axis=1)
    return np.where(shares.sum(axis=1) > 0, shares.argmax(axis=1), -1)


def diverse_half(votes: Votes, reference: np.ndarray) -> np.ndarray:
    """Return the members whose clusters match the reference least, the first of equals."""
    parts = _sizes_by_part(votes, reference)
    shared = (votes.incidence.T @ parts).tocoo()
    held = np.broadcast_to(parts.T @ votes.profiles.held, (parts.shape[1], len(votes.labels)))
    part_sizes = held[shared.col, votes.owners[shared.row]]
    matches = _match(shared.row, shared.data, shared.sum(axis=1), part_sizes)
    n_filled = np.bincount(votes.owners, matches > 0)
    members = np.flatnonzero(n_filled)
    means = np.bincount(votes.owners, matches)[members] / n_filled[members]
    return np.sort(members[means.round(12).argsort(kind="stable")[: (len(members) + 1) // 2]])


def cluster_weights(votes: Votes) -> np.ndarray:
    """Return each cluster's mean match with the members, its own among them."""
    overlaps, total = Overlaps(votes), np.zeros(len(votes.owners))
    for member, first in enumerate(votes.starts[:-1]):
        shared = overlaps.count(member).tocoo()
        part_sizes = overlaps.held[first + shared.row, votes.owners[shared.col]]
        total += _match(shared.col, shared.data, overlaps.held[:, member], part_sizes)
    return total / len(votes.labels)


def _sizes_by_part(votes: Votes, parts: np.ndarray) -> csr_array:
    """Return the matrix of groups against parts that holds the groups' sizes; -1 is no part."""
    placed = np.flatnonzero(parts >= 0)
    shape = votes.n_groups, parts.max() + 1
    return csr_array((votes.sizes[placed], (placed, parts[placed])), shape, np.float64)


def _match(
    clusters: np.ndarray, shared: np.ndarray, sizes: np.ndarray, part_sizes: np.ndarray
) -> np.ndarray:
    """Return each cluster's SME with a partition, from the cells of their table that are not 0."""
    largest = np.zeros(len(sizes))
    np.maximum.at(largest, clusters, shared)
    spread = np.bincount(clusters, shared * shared / part_sizes, len(sizes))
    return largest * spread / np.maximum(sizes, 1) ** 2
