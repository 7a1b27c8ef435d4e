"""Stage 2 of `select`: fitting the candidates, and letting the user's own join them."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpucvi._runtime.errors import TooFewRowsError, UndefinedScoreError
from gpucvi._runtime.progress import Report
from gpucvi.backend import Backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import fill_noise, require_clusters, require_company
from gpucvi.data.partitions import Candidate
from gpucvi.data.sampling import nearest_rows, relabel
from gpucvi.evaluation.sweep import shared_work
from gpucvi.parallel.runner import Runner
from gpucvi.selection.options import Options
from gpucvi.selection.prepare import Sample
from gpucvi.selection.settings import Setting, default_settings, graph_neighbors
from gpucvi.selection.views import View

_ALWAYS_FITTED = 14  # settings that run even when time is up: each algorithm's first two
_POOL_SHARE = 0.6  # of the time budget; the later stages take the rest


class Entry(NamedTuple):
    """One candidate. A setting's labels cover the sample, and a user's cover all rows."""

    record: Candidate
    found: Partition
    filled: Partition | None  # with its noise assigned; None if it cannot be judged
    sampled: Partition | None  # the sample's part of `filled`
    setting: Setting | None = None  # None for a user's candidate, which does not vote


class Pool(NamedTuple):
    """The candidates of one view."""

    view: View
    rows: Array  # the sample's, among all rows
    points: Dataset  # those rows in the view
    jittered: Dataset  # the same with rounding undone, which the settings were fitted to
    entries: list[Entry]
    skipped: list[Setting]  # for lack of time

    @property
    def voters(self) -> list[Any]:
        """The entries that gpucvi fitted itself."""
        return [entry for entry in self.entries if entry.setting]

    def on(self, backend: Backend) -> "Pool":
        """Return this pool, which has no user candidates yet, with its arrays on a backend."""
        if backend is self.points.backend:
            return self

        def move(entry: Any) -> Entry:
            found, filled = (
                each._replace(labels=backend.arrays.asarray(each.labels))
                for each in (entry.found, entry.filled)
            )
            return _make_entry(entry.setting, found, filled)

        points = self.points.on(backend)
        return self._replace(
            rows=backend.arrays.asarray(self.rows),
            points=points,
            jittered=points if self.jittered is self.points else self.jittered.on(backend),
            entries=list(map(move, self.entries)),
        )

    def nearest(self, data: Dataset) -> tuple[Array, Array]:
        """Return each row's nearest in the sample, and the reduced distance to it."""
        if self.jittered is data:
            return self.rows, data.xp.zeros(data.n_rows)
        return data.shared("nearest sampled", lambda: nearest_rows(self.points, data))

    def see(self, data: Dataset) -> Dataset:
        """Return all rows in this pool's view."""
        return self.points if len(self.rows) == data.n_rows else self.view.apply(data)


def fit_pool(sample: Sample, view: View, options: Options, runner: Runner, report: Report) -> Pool:
    """Fit the default settings in a view, and keep those that find two clusters or more."""
    points = view.apply(sample.points)
    data = points if sample.jittered is sample.points else view.apply(sample.jittered)
    settings = default_settings(data, sample.seed, options.counts)
    report(f"Trying {len(settings)} settings on {data.n_rows:,} rows ({view.name} view)")
    deadline = options.deadline(_POOL_SHARE)

    def group(task: tuple[Setting, int]) -> Any:
        # Against the clock, the algorithms must keep taking turns.
        return shared_work(task[0].kind(**task[0].params)) if math.isinf(deadline) else None

    outcomes = runner.run(
        _fit_setting,
        (data,),
        [(setting, sample.least) for setting in settings],
        group=group,
        admit=lambda number: number < _ALWAYS_FITTED or time.monotonic() <= deadline,
    )
    pairs = list(zip(settings, outcomes, strict=True))
    entries = [
        _make_entry(each, Partition(*got[0]), Partition(*got[1])) for each, got in pairs if got
    ]
    skipped = [each for each, got in pairs if got is None]
    return Pool(view, sample.rows, points, data, entries, skipped)


def add_user_candidates(
    pool: Pool, data: Dataset, given: Sequence[tuple[Candidate, Partition]]
) -> Pool:
    """Put partitions of all rows, which `data` holds in the pool's view, ahead of the rest."""

    def admit(pair: tuple[Candidate, Partition]) -> Entry:
        record, found = pair
        try:
            require_clusters(found)
            filled = fill_noise(data, found)
            require_company(data, filled)
        except UndefinedScoreError as error:
            return Entry(replace(record, reason=record.reason or str(error)), found, None, None)
        return Entry(record, found, filled, relabel(data, filled, pool.rows))

    return pool._replace(entries=[*data.run_tasks(admit, given), *pool.entries])


def drop_tiny_clusters(data: Dataset, partition: Partition, least: int) -> Partition:
    """Make noise of the clusters under `least` rows."""
    sizes = data.xp.bincount(partition.labels + 1)
    if partition.n_clusters == 0 or sizes[1:].min() >= least:
        return partition
    labels = data.xp.where(sizes[partition.labels + 1] < least, -1, partition.labels)
    return Partition(*data.backend.tables.renumber(labels))


def _make_entry(setting: Setting, found: Partition, filled: Partition) -> Entry:
    return Entry(setting.record(found), found, filled, filled, setting)


def _fit_setting(data: Dataset, task: tuple[Setting, int]) -> tuple[Partition, ...]:
    """Return a setting's partition as found and with its noise assigned, or nothing."""
    setting, least = task
    data.neighbors(graph_neighbors(data))  # on a worker too, one search serves every setting
    try:
        found = drop_tiny_clusters(data, setting.partition(data), least)
    except TooFewRowsError:
        return ()
    if not 2 <= found.n_clusters <= setting.params.get("n_clusters", data.n_rows):
        return ()
    return found, fill_noise(data, found)
