"""DCE-IVI: an ensemble of density-based clusterings, merged under an internal index."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend.types import BackendName
from gpucvi.cluster.base import Clusterer
from gpucvi.data.dataset import CENTROID_METRICS, Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.metrics import resolve_metric
from gpucvi.data.partitions import Candidate, Candidates, read_candidate
from gpucvi.ensemble.dce_ivi_members import chosen_members, given_members
from gpucvi.ensemble.groups import group_members
from gpucvi.ensemble.ranking import lowest_score, score_result, warn_if_all_noise
from gpucvi.ensemble.thresholds import threshold_partitions
from gpucvi.indices.internal.dce_ivi import check_options, exponential


class DCEIVI(Clusterer):
    """Merge several clusterings into one, discarding as much weak evidence as the index favours.

    For each threshold from 0.01 to 0.50, co-associations up to it are set to zero, and rows are
    merged by average linkage while their similarity is above 0.5. The result with the lowest
    `dce_ivi_score` wins, then the lowest threshold; a result without two clusters ranks last.

    Parameters
    ----------
    members : list, dict, DataFrame or the result of `sweep`, optional
        Label arrays, or clusterers to fit. By default about ten from different algorithms,
        each tuned to the one that `select` chooses. Data without structure gives one cluster.
    scale : str, default="auto"
        The view that the default members are fitted to, as for `select`. The index sees `X` itself.
    n_neighbors : int, default=3
        For the index. Groups of at most this many rows are noise; with the default members, so
        are those up to half the size of the smallest cluster that these were tuned to.
    sigma : float, optional
        For the index.
    metric : {"euclidean", "cosine", "correlation"}, optional
        By default that of the estimators behind the members, or else "euclidean".
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns.
    backend : {"auto", "cpu", "cuda"}
    random_state : int, default=0
    progress : bool or callable
        Print each stage, or pass it to this function.

    Attributes
    ----------
    labels_, n_clusters_
        -1 is noise.
    threshold_, score_, log_score_ : float
        The chosen threshold, and the index with noise assigned; NaN where it is undefined.
    table_ : DataFrame
        One row for each distinct result, under its lowest threshold.
    members_ : Candidates
    scale_ : str
        The view that the members were fitted to, and that their parameters refer to.
    sample_size_ : int or None
        The rows that the default members were fitted to, if that was a sample.
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13], [40]]
    >>> members = [[0] * 4 + [1] * 4 + [-1], [0] * 4 + [1] * 4 + [2], [0] * 9]
    >>> DCEIVI(members).fit(X).labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, -1]
    """

    metrics = CENTROID_METRICS

    def __init__(
        self,
        members: Any = None,
        *,
        scale: str | bool = "auto",
        n_neighbors: int = 3,
        sigma: float | None = None,
        metric: str | None = None,
        neighbors: str = "exact",
        backend: BackendName = "auto",
        random_state: int | None = 0,
        progress: bool | Report = False,
    ) -> None:
        self.members = members
        self.scale = scale
        self.n_neighbors = n_neighbors
        self.sigma = sigma
        self.metric: Any = metric
        self.neighbors = neighbors
        self.backend = backend
        self.random_state = random_state
        self.progress = progress

    def _check_parameters(self) -> None:
        check_options(self.n_neighbors, self.sigma)
        if self.members is not None and self.scale not in ("auto", "raw", False):
            raise ValueError("scale is for the default members; with members, leave it out.")

    def metric_for(self, X: Any) -> str:
        return resolve_metric(self.metric, X, _sources(self.members), self.metrics)

    def _partition(self, data: Dataset) -> Partition:
        return self._solve(data)[0]

    def _fit(self, data: Dataset) -> Partition:
        found, attributes = self._solve(data)
        for name, value in attributes.items():
            setattr(self, name, value)
        warn_if_all_noise(found, self.n_neighbors, stacklevel=3)
        return found

    def _solve(self, data: Dataset) -> tuple[Partition, dict[str, Any]]:
        """Return the chosen partition, and the fitted attributes."""
        report, run_tasks = reporter(self.progress), data.run_tasks
        if self.members is None:
            seen = data
            if data.metric == "correlation":  # on the centred rows, that is the cosine metric
                seen = Dataset(data.backend, data.X, "cosine", approximate=data.approximate)
            chosen = chosen_members(seen, self.scale, self.backend, self.random_state, report)
        else:
            columns = list(getattr(self, "feature_names_in_", ()))
            chosen = given_members(data, self.members, columns)
        members = run_tasks(lambda record: read_candidate(data, record), chosen.records)

        report(f"Merging {len(members)} members")
        groups = group_members(data.backend, members)
        results = threshold_partitions(groups, max(self.n_neighbors, chosen.fragment))

        report(f"Scoring {len(results)} result{'s' * (len(results) > 1)}")
        table = pd.DataFrame(run_tasks(lambda pair: self._describe(data, *pair), results.items()))
        log_scores = dict(zip(results, table.log_score.tolist(), strict=True))
        threshold = lowest_score(log_scores)
        return results[threshold], {
            "threshold_": threshold,
            "score_": exponential(log_scores[threshold]),
            "log_score_": log_scores[threshold],
            "table_": table,
            "members_": Candidates(
                replace(record, labels=data.export(member.labels))
                for record, member in zip(chosen.records, members, strict=True)
            ),
            "scale_": chosen.scale,
            "sample_size_": chosen.sample_size,
        }

    def _describe(self, data: Dataset, threshold: float, result: Partition) -> dict[str, Any]:
        log_score, reason = score_result(data, result, self.n_neighbors, self.sigma)
        return {
            "threshold": threshold,
            "n_clusters": result.n_clusters,
            "noise": float((result.labels < 0).mean()),
            "score": exponential(log_score),
            "log_score": log_score,
            "reason": reason,
        }


def _sources(members: Any) -> Iterator[Candidate]:
    """List the members that come from an estimator, or are one, without fitting any."""
    if isinstance(members, Candidates):
        yield from members.records
    elif hasattr(members, "fit_predict"):
        yield Candidate(repr(members), (), estimator=members)
    elif isinstance(members, list | tuple | Mapping):
        for member in members.values() if isinstance(members, Mapping) else members:
            if isinstance(member, Candidates) or hasattr(member, "fit_predict"):
                yield from _sources(member)
