"""DCE-IVI: an ensemble of density-based clusterings, merged under an internal index."""

import math
import warnings
from dataclasses import replace
from typing import Any

import pandas as pd

from gpucvi.backend.types import BackendName
from gpucvi.cluster.base import Clusterer
from gpucvi.ensemble.linkage import threshold_partitions
from gpucvi.ensemble.members import chosen_members, given_members
from gpucvi.errors import UndefinedScoreError
from gpucvi.geometry.dataset import METRICS, Dataset
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.noise import fill_noise, require_clusters
from gpucvi.geometry.partitions import Candidates, read_candidate
from gpucvi.indices.dce_ivi import check_options, exponential, log_dce_ivi
from gpucvi.progress import Report, reporter

THRESHOLDS = [step / 100 for step in range(1, 51)]


class DCEIVI(Clusterer):
    """Merge several clusterings into one, discarding as much weak evidence as the index favours.

    For each threshold from 0.01 to 0.50, co-associations up to it are set to zero, and rows are
    merged by average linkage while their similarity is above 0.5. The result with the lowest
    `dce_ivi_score` wins, then the lowest threshold; a result without two clusters ranks last.

    Parameters
    ----------
    members : list, dict, DataFrame or the result of `sweep`, optional
        Label arrays, or clusterers to fit. By default two DBSCAN, one density-peak and two OPTICS
        clusterings, each tuned to the partition among them that `select` rates highest.
    n_neighbors : int, default=3
        For the index. Groups of at most this many rows are noise.
    sigma : float, optional
        For the index.
    metric : {"euclidean", "cosine"}
    neighbors : {"exact", "approximate"}
        "approximate" is much faster on large data of many columns, and needs FAISS.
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
    sample_size_ : int or None
        On large data, the rows on which the default members were judged and OPTICS was fitted.
    neighbors_ : {"exact", "approximate"}
        The search that was used.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13], [40]]
    >>> members = [[0] * 4 + [1] * 4 + [-1], [0] * 4 + [1] * 4 + [2], [0] * 9]
    >>> DCEIVI(members).fit(X).labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, -1]
    """

    metrics = METRICS

    def __init__(
        self,
        members: Any = None,
        *,
        n_neighbors: int = 3,
        sigma: float | None = None,
        metric: str = "euclidean",
        neighbors: str = "exact",
        backend: BackendName = "auto",
        random_state: int | None = 0,
        progress: bool | Report = False,
    ) -> None:
        self.members = members
        self.n_neighbors = n_neighbors
        self.sigma = sigma
        self.metric = metric
        self.neighbors = neighbors
        self.backend = backend
        self.random_state = random_state
        self.progress = progress

    def _check_parameters(self) -> None:
        check_options(self.n_neighbors, self.sigma)

    def _partition(self, data: Dataset) -> Partition:
        return self._solve(data)[0]

    def _fit(self, data: Dataset) -> Partition:
        found, attributes = self._solve(data)
        for name, value in attributes.items():
            setattr(self, name, value)
        if found.n_clusters == 0:
            warnings.warn(
                f"Every row is noise: no more than {self.n_neighbors} rows share a cluster in "
                "over half of the members. Give members that agree more, or call fewer rows noise.",
                stacklevel=3,
            )
        return found

    def _solve(self, data: Dataset) -> tuple[Partition, dict[str, Any]]:
        """Return the chosen partition, and the fitted attributes."""
        report, run_tasks = reporter(self.progress), data.backend.arrays.run_tasks
        if self.members is None:
            records, sample_size = chosen_members(data, self.random_state, report)
        else:
            columns = list(getattr(self, "feature_names_in_", ()))
            records, sample_size = given_members(data, self.members, columns), None
        members = run_tasks(lambda record: read_candidate(data, record), records)

        report(f"Merging {len(members)} members")
        results = threshold_partitions(data.backend, members, THRESHOLDS, self.n_neighbors)
        distinct: dict[int, tuple[float, Partition]] = {}
        for threshold, result in zip(THRESHOLDS, results, strict=True):
            distinct.setdefault(id(result), (threshold, result))

        report(f"Scoring {len(distinct)} result{'s' * (len(distinct) > 1)}")
        table = pd.DataFrame(run_tasks(lambda pair: self._score(data, *pair), distinct.values()))
        best = table.iloc[table.log_score.round(9).sort_values(kind="stable").index[0]]
        return results[THRESHOLDS.index(best.threshold)], {
            "threshold_": float(best.threshold),
            "score_": float(best.score),
            "log_score_": float(best.log_score),
            "table_": table,
            "members_": Candidates(
                replace(record, labels=data.export(member.labels))
                for record, member in zip(records, members, strict=True)
            ),
            "sample_size_": sample_size,
        }

    def _score(self, data: Dataset, threshold: float, result: Partition) -> dict[str, Any]:
        log_score, reason = math.nan, ""
        try:
            require_clusters(result)
            log_score = log_dce_ivi(data, fill_noise(data, result), self.n_neighbors, self.sigma)
        except UndefinedScoreError as error:
            reason = str(error)
        return {
            "threshold": threshold,
            "n_clusters": result.n_clusters,
            "noise": float((result.labels < 0).mean()),
            "score": exponential(log_score),
            "log_score": log_score,
            "reason": reason,
        }
