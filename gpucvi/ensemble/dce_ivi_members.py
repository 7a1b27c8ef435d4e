"""The members of DCE-IVI's ensemble: the user's own, or five chosen without labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpucvi.candidates.agreement import Entry, fit_settings, rate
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
from gpucvi.cluster.optics import OPTICS
from gpucvi.geometry.dataset import Dataset
from gpucvi.geometry.labels import Partition
from gpucvi.geometry.partitions import Candidate, Candidates, one_cluster, read_partitions
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.progress import Report


def given_members(data: Dataset, members: Any, columns: list[str]) -> tuple[Candidate, ...]:
    """Read the user's members, fitting those that are estimators."""

    def fit(member: Any) -> Any:
        if not hasattr(member, "fit_predict"):
            return member
        model = configure(member, {})
        labels = fit_partition(data, model, columns).labels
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
    """Return two DBSCAN, one density-peak and two OPTICS partitions, tuned without labels.

    The paper tunes each member to the true labels. In their place stands the partition that
    `select`'s judge rates highest among all three sweeps, so that the members describe one
    structure, and lose few rows to noise. An algorithm that never finds two clusters gives no
    member. On large data the tuning is done on a sample, whose size is returned too; OPTICS is
    fitted to it, and the others to all rows.
    """
    if data.n_rows < 3:
        return (one_cluster(data),), None
    seed = make_seed(random_state)
    rows = draw_sample(data, np.random.default_rng(seed))
    sample = data if len(rows) == data.n_rows else data.subset(rows)
    report(f"Fitting the default pool to {sample.n_rows:,} rows")
    pool = fit_settings(sample, default_settings(sample, seed), lambda s: s.partition(sample))

    def run(settings: Iterable[Setting], fitted: Dataset) -> list[Entry]:
        """Return the settings' partitions of the sample."""

        def fit(setting: Setting) -> Partition:
            found = setting.partition(fitted)
            return found if fitted is sample else relabel(data, found, rows)

        return fit_settings(sample, settings, fit)

    def finish(setting: Setting) -> Candidate:
        if setting.kind is not OPTICS or sample is data:
            return setting.record(setting.partition(data))
        donors = sample.shared("donors", lambda: nearest_rows(sample, data)[0])
        return setting.record(relabel(data, setting.partition(sample), donors))

    report("Sweeping density peaks, DBSCAN and OPTICS")
    data.neighbors(14)  # one search serves the peaks and both trees
    peaks = run(peak_settings(cluster_counts(sample)), data)
    entries = [*run(dbscan_settings(data), data), *peaks, *run(optics_settings(sample), sample)]
    members = tuple(finish(setting) for setting in _tune(sample, pool, entries))
    return members or (one_cluster(data),), None if sample is data else sample.n_rows


def _tune(sample: Dataset, pool: list[Entry], entries: list[Entry]) -> list[Setting]:
    """Return, for each algorithm and min_samples, the setting most like the best-rated entry."""
    if not entries:
        return []
    leader = entries[rate(sample, pool, [entry.filled for entry in entries]).merit.argmax()]
    # The leader has no noise, so a member pays for the rows that it discards.
    likeness = adjusted_rand_matrix(sample.backend, [e.found for e in entries], [leader.filled])
    rivals: dict[tuple[type, int | None], list[int]] = {}
    for number, (setting, _, _) in enumerate(entries):
        rivals.setdefault((setting.kind, setting.params.get("min_samples")), []).append(number)
    return [entries[each[likeness[each, 0].round(9).argmax()]].setting for each in rivals.values()]
