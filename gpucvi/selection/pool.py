"""Stage 2 of `select`: fitting the candidates, and letting the user's own join them."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.errors import TooFewRowsError, UndefinedScoreError
from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.noise import fill_noise, require_clusters, require_company
from gpucvi.data.partitions import Candidate
from gpucvi.data.rows import Rows
from gpucvi.evaluation.sweep import shared_work
from gpucvi.parallel.runner import Runner
from gpucvi.selection.options import Options
from gpucvi.selection.prepare import Sample
from gpucvi.selection.row_graph import RowGraph
from gpucvi.selection.settings import Setting, default_settings, graph_neighbors
from gpucvi.selection.views import View

_ALWAYS_FITTED = 22  # settings that run even when time is up: each algorithm's first two
_POOL_SHARE = 0.6  # of the time budget; the later stages take the rest


class Entry(NamedTuple):
    """One candidate in one view. Its labels are on the host.

    A setting's labels cover the sample. A user's cover all rows, and are entered in every view.
    """

    record: Candidate
    view: int
    found: Partition
    filled: Partition  # with its noise assigned
    sampled: Partition  # the sample's part of `filled`
    setting: Setting | None = None  # None for a user's candidate, which does not vote
    bic_gain: float = math.nan  # of a Gaussian mixture over a single Gaussian, for each row
    prior: float = 0.0  # in the pool of all rows, the confidence that it had in the sample's
    origin: View | None = None  # and the view that it was fitted in


class Pool(NamedTuple):
    """The candidates of all views."""

    sample: Sample
    datasets: list[Dataset]  # the jittered sample in each view that there was time for
    entries: list[Entry]
    skipped: list[Candidate]  # the settings that there was no time for
    refused: Sequence[tuple[Candidate, Partition]] = ()  # the user's that cannot be judged
    graph: RowGraph | None = None  # for large data, whose "sample" is one row a micro-cluster
    sample_no_groups: float = 0.5  # for large data, the probability that a sample gave
    n_views_skipped: int = 0  # for lack of time

    def view_of(self, entry: Entry) -> View:
        """Return the view that an entry's parameters refer to."""
        return entry.origin or self.sample.views[entry.view]

    @property
    def weights(self) -> np.ndarray:
        """The number of rows that each row of the sample stands for."""
        return self.graph.shrunk.sizes if self.graph else np.ones(len(self.sample.rows), np.int64)

    def donors(self, data: Rows, view: View) -> Array:
        """Return the place in the sample of the row that each row takes its label from."""
        return self.graph.shrunk.groups if self.graph else self.sample.nearest(data, view)


def fit_pool(
    sample: Sample,
    options: Options,
    runner: Runner,
    report: Report,
    list_settings: Callable[[Dataset, int, Iterable[int]], list[Setting]] = default_settings,
) -> Pool:
    """Fit the settings in each view, and keep those that find two clusters or more."""
    pool, deadline = Pool(sample, [], [], []), options.deadline(_POOL_SHARE)

    def group(task: tuple[Setting, int]) -> Any:
        # Against the clock, the algorithms must keep taking turns.
        return shared_work(task[0].kind(**task[0].params)) if math.isinf(deadline) else None

    for number, view in enumerate(sample.views):
        if number and time.monotonic() > deadline:
            return pool._replace(n_views_skipped=len(sample.views) - number)
        pool.datasets.append(data := view.apply(sample.jittered))
        settings = list_settings(data, sample.seed, options.counts)
        report(f"Trying {len(settings)} settings on {data.n_rows:,} rows ({view.title})")
        outcomes = runner.run(
            _fit_setting,
            (data,),
            [(setting, sample.least) for setting in settings],
            group=group,
            admit=lambda at: at < _ALWAYS_FITTED or time.monotonic() <= deadline,
        )
        suffix = f", {view.title}" if number else ""
        for setting, outcome in zip(settings, outcomes, strict=True):
            if outcome is None:
                pool.skipped.append(setting.record(None, suffix))
            elif outcome:
                found, filled = (_on_host(data, each) for each in outcome[:2])
                record = setting.record(found, suffix)
                pool.entries.append(
                    Entry(record, number, found, filled, filled, setting, outcome[2])
                )
    return pool


def add_user_candidates(
    pool: Pool, data: Rows, given: Sequence[tuple[Candidate, Partition]]
) -> Pool:
    """Put the user's partitions of all rows ahead of the pool's own."""
    seen, entries, refused = data.mapped(pool.sample.views[0].apply), [], []
    for record, found in given:
        try:
            require_clusters(found)
            filled = found
            if pool.graph and filled.labels.min() < 0:
                filled = Partition(
                    *data.backend.tables.renumber(pool.graph.fill_rows(found.labels))
                )
            if filled.labels.min() < 0:
                filled = fill_noise(seen.whole(), filled)
            require_company(data, filled)
        except UndefinedScoreError as error:
            refused.append((replace(record, reason=record.reason or str(error)), found))
            continue
        found, filled = _on_host(data, found), _on_host(data, filled)
        sampled = Partition(*get_backend("cpu").tables.renumber(filled.labels[pool.sample.rows]))
        entries += [
            Entry(record, view, found, filled, sampled) for view in range(len(pool.datasets))
        ]
    return pool._replace(entries=entries + pool.entries, refused=refused)


def _on_host(data: Dataset | Rows, partition: Sequence[Any]) -> Partition:
    return Partition(data.backend.arrays.to_host(partition[0]), partition[1])


def _fit_setting(data: Dataset, task: tuple[Setting, int]) -> tuple[Any, ...]:
    """Return a partition as found, the same with its noise assigned, and its gain in BIC.

    The tuple is empty if the setting does not find two clusters.
    """
    setting, least = task
    data.neighbors(graph_neighbors(data))  # on a worker too, one search serves every setting
    try:
        found = _drop_tiny_clusters(data, setting.partition(data), least)
    except TooFewRowsError:
        return ()
    if not 2 <= found.n_clusters <= setting.params.get("n_clusters", data.n_rows):
        return ()
    return found, fill_noise(data, found), setting.bic_gain(data)


def _drop_tiny_clusters(data: Dataset, partition: Partition, least: int) -> Partition:
    """Make noise of the clusters under `least` rows."""
    sizes = data.xp.bincount(partition.labels + 1)
    if partition.n_clusters == 0 or sizes[1:].min() >= least:
        return partition
    labels = data.xp.where(sizes[partition.labels + 1] < least, -1, partition.labels)
    return Partition(*data.backend.tables.renumber(labels))
