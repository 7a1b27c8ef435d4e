"""The members of DCE-IVI's ensemble: the user's own, or five chosen without labels."""

from collections.abc import Iterable, Mapping
from typing import Any

from gpucvi.candidates.agreement import Jury
from gpucvi.candidates.pool import Setting, dbscan_settings, optics_settings, peak_settings
from gpucvi.candidates.sweep import configure, fit_partition
from gpucvi.geometry.dataset import Dataset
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


def chosen_members(jury: Jury, report: Report) -> tuple[Candidate, ...]:
    """Return the best-supported two DBSCAN, one density-peak and two OPTICS partitions.

    An algorithm that never finds two clusters gives no member. OPTICS is fitted to the jury's
    sample, and the others to all rows.
    """
    data, members = jury.data, []
    if data.n_rows >= 3:
        report("Sweeping density peaks")
        peaks = _best(jury, peak_settings(data), data)
        report("Sweeping DBSCAN")
        members += _best(jury, dbscan_settings(data), data) + peaks
        report("Sweeping OPTICS")
        members += _best(jury, optics_settings(jury.sample), jury.sample)
    return tuple(members) or (one_cluster(data),)


def _best(jury: Jury, settings: Iterable[Setting], data: Dataset) -> list[Candidate]:
    """Return the best-supported setting for each value of min_samples, as labels of all rows."""
    heard, _, filled = jury.hear(settings, data)
    if not heard:
        return []
    best: dict[int | None, Setting] = {}
    for number in (-jury.support(filled)).argsort(kind="stable"):
        best.setdefault(heard[number].params.get("min_samples"), heard[number])
    records = []
    for setting in best.values():
        found = setting.partition(data)
        records.append(setting.record(found if data is jury.data else jury.extend(found)))
    return records
