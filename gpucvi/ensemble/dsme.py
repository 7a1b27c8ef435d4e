"""DSME: evidence accumulation over the more diverse half of the members, cluster by cluster."""

import numpy as np

from gpucvi.backend import Backend
from gpucvi.ensemble.dendrogram import link_votes
from gpucvi.ensemble.overlap import count_overlap, sum_over_votes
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
    parts = (clusters[:, None] == np.arange(clusters.max() + 1)) * votes.sizes[:, None]
    shares = sum_over_votes(votes.of_groups(wanted), votes.incidence.T @ parts)
    held = votes.profiles.held
    shares /= np.maximum(held[wanted] @ (held.T @ parts), 1)
    return np.where(shares.any(axis=1), shares.argmax(axis=1), -1)


def diverse_half(votes: Votes, reference: np.ndarray) -> np.ndarray:
    """Return the members whose clusters match the reference least, the first of equals."""
    n_parts, means = reference.max() + 1, {}
    for member, labels in enumerate(votes.labels):
        cells = labels.astype(np.int64) * n_parts + reference
        table = np.bincount(cells, votes.sizes, (votes.n_clusters[member] + 1) * n_parts)
        shared = table.reshape(-1, n_parts)[1:]
        if (filled := shared.any(axis=1)).any():
            held = votes.sizes if votes.holds is None else votes.sizes * votes.holds[member]
            matches = _match(shared, shared.sum(axis=1), np.bincount(reference, held))
            means[member] = round(matches[filled].mean(), 12)
    return np.sort(sorted(means, key=means.__getitem__)[: (len(means) + 1) // 2])


def cluster_weights(votes: Votes) -> np.ndarray:
    """Return each cluster's mean match with the members, its own among them."""
    shared, held = count_overlap(votes)
    total = np.zeros(len(shared))
    for member in range(len(votes.labels)):
        own = slice(votes.starts[member], votes.starts[member + 1])
        total += _match(shared[:, own], held[:, member], held[own][:, votes.owners].T)
    return total / len(votes.labels)


def _match(shared: np.ndarray, sizes: np.ndarray, part_sizes: np.ndarray) -> np.ndarray:
    """Return the SME of each cluster with a partition, from the rows it shares with each part."""
    spread = (shared * shared / np.maximum(part_sizes, 1)).sum(axis=1)
    return shared.max(axis=1) * spread / np.maximum(sizes, 1) ** 2
