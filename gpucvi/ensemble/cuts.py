"""Consensus as a balanced minimum cut (Strehl and Ghosh, 2002): CSPA, HGPA and MCLA."""

from collections import Counter
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpucvi._runtime.forks import process_lock
from gpucvi._runtime.threads import thread_count
from gpucvi.backend import Backend
from gpucvi.ensemble.dendrogram import announce_comparisons
from gpucvi.ensemble.overlap import jaccard, sum_over_votes
from gpucvi.ensemble.votes import Votes

PACKAGES = {"cspa": "pymetis", "mcla": "pymetis", "hgpa": "mtkahypar"}
WHOLE_GRAPH = 2048  # groups; past this each keeps only its nearest neighbours
NEIGHBORS = 32
_IMBALANCE = 0.05
_TRIES = 2  # METIS's cuts, of which it keeps the best
_partitioner = process_lock()  # both libraries keep their random state in globals


def load_partitioner(method: str) -> Any:
    """Import the library that makes a method's cut."""
    try:
        return import_module(PACKAGES[method])
    except ImportError as error:
        elsewhere = (
            " The extra has no pymetis on Windows or Linux on Arm; there, build it yourself."
        )
        raise ImportError(
            f"The method {method!r} needs {PACKAGES[method]}, which does not load ({error}). "
            "Install gpucvi with its graph extra, or use the method 'eac'."
            + (elsewhere if PACKAGES[method] == "pymetis" else "")
        ) from None


def cspa(backend: Backend, votes: Votes, k: int, seed: int) -> np.ndarray:
    """Cut the graph of co-associations between rows."""
    return _cut_graph(association_graph(backend, votes), votes.sizes, k, seed)


def association_graph(backend: Backend, votes: Votes) -> Any:
    """Return the sum of co-associations between each two groups, or between near ones."""
    n = votes.n_groups
    if n <= WHOLE_GRAPH:
        shares = (votes.incidence @ votes.incidence.T).toarray()
        held = votes.profiles.held.astype(np.float64)
        shares /= np.maximum(votes.profiles.scale * (held @ held.T), 1)
        np.fill_diagonal(shares, 0)
        return csr_array(shares * np.outer(votes.sizes, votes.sizes))
    announce_comparisons(backend, votes)
    neighbors, shares = backend.overlaps.strongest(votes.profiles, NEIGHBORS)
    own, other = np.nonzero(neighbors >= 0)[0], neighbors[neighbors >= 0]
    sums = shares[neighbors >= 0] * (votes.sizes[own] * votes.sizes[other])
    graph = csr_array((sums, (own, other)), (n, n))
    return graph.maximum(graph.T)


def mcla(votes: Votes, k: int, seed: int) -> np.ndarray:
    """Cut the graph of the members' clusters, and give each group to the part that has it most."""
    sizes = (votes.incidence.T @ votes.sizes).astype(np.int64)
    filled = np.flatnonzero(sizes)
    graph = csr_array(jaccard(votes))[filled][:, filled]
    parts = _cut_graph(graph, sizes[filled], k, seed)
    table = np.zeros((len(sizes), parts.max() + 1))
    table[filled, parts] = 1
    if votes.holds is None:
        chances = table.sum(axis=0)
    else:
        by_member = np.zeros((len(votes.labels), table.shape[1]))
        np.add.at(by_member, votes.owners, table)
        chances = votes.holds.T @ by_member
    return (sum_over_votes(votes, table) / np.maximum(chances, 1)).argmax(axis=1)


def hgpa(votes: Votes, k: int, seed: int) -> np.ndarray:
    """Cut as few of the members' clusters as a balanced partition of the rows can."""
    library, by_cluster = load_partitioner("hgpa"), votes.incidence.tocsc()
    sizes = _cap(votes.sizes, k)
    # A cluster that fits in no part is cut whatever happens, and one of a single group never is.
    room = (1 + _IMBALANCE) * -(-sizes.sum() // k)
    clusters = [by_cluster.indices[a:b] for a, b in pairwise(by_cluster.indptr) if b - a > 1]
    # One that several members have is a single edge, of that weight.
    counts = Counter(edge.tobytes() for edge in clusters if sizes[edge].sum() <= room)
    edges = [np.frombuffer(edge, by_cluster.indices.dtype) for edge in counts]
    # Its deterministic mode has no seed, so the seed shuffles the groups.
    places = np.random.default_rng(seed).permutation(len(sizes))
    with _partitioner:
        session = _start(library)
        context = session.context_from_preset(library.PresetType.DETERMINISTIC)
        context.set_partitioning_parameters(k, _IMBALANCE, library.Objective.CUT)
        context.logging = False
        pins, weights = [places[edge].tolist() for edge in edges], sizes[places.argsort()].tolist()
        graph = session.create_hypergraph(
            context, len(sizes), len(pins), pins, weights, list(counts.values())
        )
        del pins
        return np.array(graph.partition(context).get_partition())[places]


@cache
def _start(library: Any) -> Any:
    return library.initialize(thread_count(), False)


def _cut_graph(graph: Any, sizes: np.ndarray, k: int, seed: int) -> np.ndarray:
    if k >= len(sizes):
        return np.arange(len(sizes))
    metis = load_partitioner("cspa")
    dtype = metis.zero_copy_dtype()
    graph.sort_indices()
    # Edge weights are positive integers, whose total must leave METIS room to add.
    total = min(np.iinfo(dtype).max // 4, 2**40)
    weights = np.maximum(np.rint(graph.data * (total / (graph.data.sum() or 1))), 1).astype(dtype)
    adjacency = metis.CSRAdjacency(graph.indptr.astype(dtype), graph.indices.astype(dtype))
    options = metis.Options(seed=seed, ufactor=round(1000 * _IMBALANCE), ncuts=_TRIES)
    with _partitioner:
        cut = metis.part_graph(
            k, adjacency, vweights=_cap(sizes, k).astype(dtype), eweights=weights, options=options
        )
    return np.array(cut.vertex_part, np.int64)


def _cap(sizes: np.ndarray, k: int) -> np.ndarray:
    """Count what is larger than a part as one part, so that the rest can be balanced."""
    largest = np.sort(sizes)[::-1][:k]
    shares = (sizes.sum() - np.cumsum(largest) + largest) // np.arange(k, 0, -1)
    return np.minimum(sizes, shares.min())
