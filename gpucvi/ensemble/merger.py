"""The stages of a consensus: read the members, choose the number, merge, describe."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi.backend import on_device
from gpucvi.backend.types import Array
from gpucvi.ensemble import cuts
from gpucvi.ensemble.agreement import measure_agreement
from gpucvi.ensemble.dendrogram import Dendrogram, link_votes
from gpucvi.ensemble.dsme import dsme
from gpucvi.ensemble.groups import label_rows
from gpucvi.ensemble.link_based import link_based
from gpucvi.ensemble.result import Consensus
from gpucvi.ensemble.votes import Ensemble, read_ensemble
from gpucvi.errors import TooLargeError
from gpucvi.geometry.dataset import METRICS, export, read_dataset
from gpucvi.geometry.inputs import check_choice, check_integer, make_random
from gpucvi.geometry.labels import Partition

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme", "dce_ivi")


class Merger:
    """One consensus: making it checks the input and finds the partition."""

    def __init__(
        self, members: Any, method: str, k: Any, X: Any, metric: str, backend: str, seed: Any
    ) -> None:
        check_options(method, k, X, metric)
        self.method, self.random = method, make_random(seed)
        self.ensemble = ensemble = read_ensemble(members, backend)
        self.backend = ensemble.members.backend
        self.to_device = ensemble.members.on_device or on_device(X)
        self.clustered = ensemble.votes.clustered()
        self.votes = ensemble.votes.of_groups(self.clustered)
        self.approximation: str | None = None
        self.lifetimes: np.ndarray | None = None
        self.reason = "as asked"
        if ensemble.failed:
            _warn(f"Left out members without labels: {', '.join(ensemble.failed)}.")
        if method == "dce_ivi":
            self.partition = self._merge_by_index(X, metric)
        elif self.votes.n_groups == 0:
            self.partition, self.reason = self._label(np.empty(0, np.int32)), "every row is noise"
            _warn(
                "Every row is noise: none is in a cluster in over half of the members that hold "
                "it. Give members that call fewer rows noise."
            )
        else:
            wanted = self._choose_number() if k is None else int(k)
            self.partition = self._label(self._merge(wanted))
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

        by_row, clusters = _describe(self.ensemble, self.partition)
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
            self.ensemble.votes.n_groups,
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
        from gpucvi.ensemble.dce_ivi import DCEIVI

        data, members = read_dataset(X, metric, self.backend.name), self.ensemble.members.partitions
        if data.n_rows != (n_rows := len(members[0].labels)):
            raise ValueError(f"X has {data.n_rows:,} rows, but the members label {n_rows:,}.")
        model, obstacle = DCEIVI([member.labels for member in members]), "members leave rows out"
        if self.votes.holds is None:
            try:
                partition = model._fit(data)
            except TooLargeError:
                obstacle = f"{self.votes.n_groups:,} groups of like rows are too many for that"
            else:
                self.reason = f"the lowest index, at the threshold {model.threshold_:.2f}"
                return partition
        self.reason = "average linkage stops at a co-association of 0.5"
        self.approximation = (
            f"'dce_ivi' tried no thresholds, because {obstacle}. It kept every co-association, "
            "and merged while the similarity was above 0.5."
        )
        if self.votes.n_groups == 0:
            return self._label(np.empty(0, np.int32))
        clusters = self.tree.cut(1 + int((self.tree.similarities <= 0.5).sum()))
        large = np.bincount(clusters, self.votes.sizes) > model.n_neighbors
        return self._label(np.where(large[clusters], clusters, -1))

    def _label(self, clusters: np.ndarray) -> Partition:
        of_groups = np.full(len(self.clustered), -1, np.int32)
        of_groups[self.clustered] = clusters
        return label_rows(self.backend, self.ensemble.groups, of_groups)


def check_options(method: str, n_clusters: Any, X: Any, metric: str) -> None:
    """Refuse wrong options, and a method whose library is missing, before any work."""
    check_choice("method", method, METHODS)
    check_choice("metric", metric, METRICS)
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


def _describe(ensemble: Ensemble, partition: Partition) -> tuple[Array, "pd.DataFrame"]:
    """Return each row's agreement, on the backend, and the table of clusters."""
    import pandas as pd

    device, groups = ensemble.members.backend, ensemble.groups
    of_groups = device.xp.empty(len(groups.weights), np.int32)
    of_groups[groups.of_rows] = partition.labels
    clusters = device.arrays.to_host(of_groups)
    by_group, by_cluster = measure_agreement(ensemble.votes, clusters)
    sizes = np.bincount(clusters + 1, groups.weights)[1:].astype(np.int64)
    table = pd.DataFrame({"size": sizes, "agreement": by_cluster}).rename_axis("cluster")
    return device.arrays.take(device.arrays.asarray(by_group), groups.of_rows), table
