"""The members of DCE-IVI's ensemble: the user's own, or five chosen without labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpucvi.candidates.agreement import fit_settings, rate
from gpucvi.candidates.pool import (
    Setting,
    cluster_counts,
    dbscan_settings,
    default_settings,
    optics_settings,
    peak_settings,
)
from gpucvi.candidates.sample import draw_sample, make_seed, nearest_rows, relabel
from gpucvi.candidates.sweep import configure, fit_partition
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.partitions import Candidate, Candidates, one_cluster, read_partitions
from gpucvi.progress import Report


def given_members(data: Dataset, members: Any) -> tuple[Candidate, ...]:
    """Read the user's members, fitting those that are estimators."""

    def fit(member: Any) -> Any:
        if not hasattr(member, "fit_predict"):
            return member
        model = configure(member, {})
        labels = fit_partition(data, model).labels
        return Candidates(
            [Candidate(repr(member), labels, type(model).__name__, model.get_params())]
        )

    if isinstance(members, list | tuple):
        members = [fit(member) for member in members]
    elif isinstance(members, Mapping) and not isinstance(members, Candidates):
        members = {name: fit(member) for name, member in members.items()}
    return tuple(r for r in read_partitions(members, "members") if r.labels is not None)


def chosen_members(
    data: Dataset, random_state: Any, report: Report
) -> tuple[tuple[Candidate, ...], int | None]:
    """Return the best-rated two DBSCAN, one density-peak and two OPTICS partitions.

    An algorithm that never finds two clusters gives no member. On large data the rating is done on
    a sample, whose size is returned too; OPTICS is fitted to it, and the others to all rows.
    """
    if data.n_rows < 3:
        return (one_cluster(data),), None
    seed = make_seed(random_state)
    rows = draw_sample(data, np.random.default_rng(seed))
    sample = data if len(rows) == data.n_rows else data.subset(rows)
    report(f"Fitting the default pool to {sample.n_rows:,} rows")
    pool, _ = fit_settings(sample, default_settings(sample, seed), lambda s: s.partition(sample))

    def best(settings: Iterable[Setting], fitted: Dataset) -> list[Candidate]:
        """Return the best setting for each value of min_samples."""

        def fit(setting: Setting) -> Partition:
            found = setting.partition(fitted)
            return found if fitted is sample else relabel(data, found, rows)

        entries, _ = fit_settings(sample, settings, fit)
        merit = rate(sample, pool, [entry.filled for entry in entries]).merit
        chosen: dict[int | None, Setting] = {}
        for number in np.argsort(-merit, kind="stable"):
            chosen.setdefault(
                entries[number].setting.params.get("min_samples"), entries[number].setting
            )
        return [
            setting.record(finish(setting.partition(fitted), fitted)) for setting in chosen.values()
        ]

    def finish(found: Partition, fitted: Dataset) -> Partition:
        if fitted is data:
            return found
        return relabel(data, found, sample.shared("donors", lambda: nearest_rows(sample, data)[0]))

    report("Sweeping density peaks, DBSCAN and OPTICS")
    data.neighbors(13)  # one search serves the peaks and both trees
    peaks = best(peak_settings(cluster_counts(sample)), data)
    members = [*best(dbscan_settings(data), data), *peaks, *best(optics_settings(sample), sample)]
    return tuple(members) or (one_cluster(data),), None if sample is data else sample.n_rows
