"""The stages of a consensus: read the members, choose the number, merge, describe."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from gpucvi._runtime.errors import TooLargeError
from gpucvi.backend import on_device
from gpucvi.backend.types import Array
from gpucvi.data.dataset import METRICS, export, read_dataset, standard_metric
from gpucvi.data.labels import Partition
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.partitions import Candidates, read_partitions
from gpucvi.data.validation import check_choice, check_integer, make_random
from gpucvi.ensemble import cuts
from gpucvi.ensemble.agreement import measure_agreement
from gpucvi.ensemble.dendrogram import Dendrogram, link_votes
from gpucvi.ensemble.dsme import dsme
from gpucvi.ensemble.link_based import link_based
from gpucvi.ensemble.reading import read_groups
from gpucvi.ensemble.result import Consensus

METHODS = ("eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme", "dce_ivi")


class Merger:
    """One consensus: making it checks the input and finds the partition."""

    def __init__(
        self, members: Any, method: str, k: Any, X: Any, metric: Any, backend: str, seed: Any
    ) -> None:
        check_options(method, k, X, "euclidean" if metric is None else metric)
        if method == "dce_ivi":
            members = Candidates(read_partitions(members, "members"))
            metric = resolve_metric(metric, X, members.records, METRICS)
        self.method, self.random = method, make_random(seed)
        self.groups, given_on_device = read_groups(members, backend, stacklevel=3)
        self.backend, self.to_device = self.groups.backend, given_on_device or on_device(X)
        self.votes = self.groups.votes.of_groups(self.groups.votes.clustered)
        self.approximation: str | None = None
        self.lifetimes: np.ndarray | None = None
        self.reason = "as asked"
        if method == "dce_ivi":
            self.partition = self._merge_by_index(X, metric)
        elif self.votes.n_groups == 0:
            self.partition = self.groups.label_rows(np.empty(0, np.int32))
            self.reason = "every row is noise"
            _warn(
                "Every row is noise: none is in a cluster in over half of the members that hold "
                "it. Give members that call fewer rows noise."
            )
        else:
            wanted = self._choose_number() if k is None else int(k)
            self.partition = self.groups.label_rows(self._merge(wanted))
            if (found := self.partition.n_clusters) < wanted:
                few = self.votes.n_groups < wanted
                why = "the members tell no more rows apart" if few else "the rest came out empty"
                self.reason = f"{found} of the {wanted} ({self.reason}), because {why}"
                if k is not None:
                    _warn(f"{method!r} found {found} clusters for n_clusters={k}: {why}.")

    @cached_property
    def tree(self) -> Dendrogram:
        return link_votes(self.backend, self.votes)

    def export(self, array: Array) -> Array:
        return export(self.backend, array, self.to_device)

    def result(self) -> Consensus:
        import pandas as pd

        by_row, clusters = measure_agreement(self.groups, self.partition)
        lifetimes = None
        if self.lifetimes is not None:
            numbers = pd.RangeIndex(1, len(self.lifetimes) + 1, name="n_clusters")
            lifetimes = pd.Series(self.lifetimes, numbers, name="lifetime")
        return Consensus(
            self.export(self.partition.labels),
            self.partition.n_clusters,
            self.method,
            self.reason,
            self.export(by_row),
            clusters,
            lifetimes,
            self.approximation,
            self.groups.votes.n_groups,
            self.backend.name,
        )

    def _choose_number(self) -> int:
        self.lifetimes = self.tree.lifetimes(int(self.votes.n_clusters.max()))
        best = int(self.lifetimes.round(12).argmax())
        low = self.lifetimes[:best].sum()
        self.reason = (
            f"the number that lasts longest in average linkage, from a co-association of {low:.3f} "
            f"to {low + self.lifetimes[best]:.3f}"
        )
        return best + 1

    def _merge(self, k: int) -> np.ndarray:
        """Return a cluster for each group that is not noise."""
        method, votes = self.method, self.votes
        if k == 1 or k >= votes.n_groups:
            return np.arange(votes.n_groups) % k
        if method == "eac":
            return self.tree.cut(k)
        if method == "dsme":
            return dsme(self.backend, votes, self.tree.cut(k), k)
        if method not in cuts.PACKAGES:
            return link_based(votes, method, k, self.random)
        seed = int(self.random.integers(2**31 - 1))
        if method != "cspa":
            return (cuts.hgpa if method == "hgpa" else cuts.mcla)(votes, k, seed)
        if votes.n_groups > cuts.WHOLE_GRAPH:
            self.approximation = (
                f"'cspa' cut a graph of {cuts.NEIGHBORS} nearest neighbours, because the members "
                f"make {votes.n_groups:,} groups of like rows and the whole graph takes at most "
                f"{cuts.WHOLE_GRAPH:,}. 'eac' is exact at any size."
            )
        return cuts.cspa(self.backend, votes, k, seed)

    def _merge_by_index(self, X: Any, metric: str) -> Partition:
        from gpucvi.ensemble.ranking import N_NEIGHBORS, best_threshold, warn_if_all_noise
        from gpucvi.ensemble.thresholds import threshold_partitions

        data = read_dataset(X, metric, self.backend.name)
        if data.n_rows != (n_rows := len(self.groups.of_rows)):
            raise ValueError(f"X has {data.n_rows:,} rows, but the members label {n_rows:,}.")
        if self.votes.holds is not None:
            return self._merge_to_half("members leave rows out", N_NEIGHBORS)
        try:
            results = threshold_partitions(self.groups, N_NEIGHBORS)
        except TooLargeError:
            obstacle = f"{self.votes.n_groups:,} groups of like rows are too many for that"
            return self._merge_to_half(obstacle, N_NEIGHBORS)
        threshold = best_threshold(data, results)
        self.reason = f"the lowest index, at the threshold {threshold:.2f}"
        warn_if_all_noise(results[threshold], N_NEIGHBORS, stacklevel=4)
        return results[threshold]

    def _merge_to_half(self, obstacle: str, min_size: int) -> Partition:
        """Stand in for DCE-IVI, without its thresholds."""
        self.reason = "average linkage stops at a co-association of 0.5"
        self.approximation = (
            f"'dce_ivi' tried no thresholds, because {obstacle}. It kept every co-association, "
            "and merged while the similarity was above 0.5."
        )
        if self.votes.n_groups == 0:
            return self.groups.label_rows(np.empty(0, np.int32))
        clusters = self.tree.cut(1 + int((self.tree.similarities <= 0.5).sum()))
        return self.groups.label_rows(self.votes.without_small(clusters, min_size))


def check_options(method: str, n_clusters: Any, X: Any, metric: str) -> None:
    """Refuse wrong options, and a method whose library is missing, before any work."""
    check_choice("method", method, METHODS)
    check_choice("metric", standard_metric(metric), METRICS)
    if n_clusters is not None:
        check_integer("n_clusters", n_clusters)
    if method in cuts.PACKAGES:
        cuts.load_partitioner(method)
    if method == "dce_ivi" and X is None:
        raise ValueError("The method 'dce_ivi' scores its results on the data; pass that as X.")
    if method == "dce_ivi" and n_clusters is not None:
        raise ValueError(
            f"The method 'dce_ivi' finds its own number of clusters, and cannot make {n_clusters}. "
            "Leave that out, or use the method 'eac'."
        )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
