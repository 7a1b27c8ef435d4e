"""The work of `gpucvi select`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi._runtime.wording import count
from gpucvi.cli.job import Job
from gpucvi.cli.outcome import FILES, Outcome, compare, deliver
from gpucvi.cli.reproduce import write_command, write_reading
from gpucvi.cli.source import Arguments, Source, read_source
from gpucvi.cli.terminal import format_number
from gpucvi.io import saving
from gpucvi.report.page import Page
from gpucvi.report.selection import VIEWS, make_page
from gpucvi.selection.options import read_options

_SPECS = ".0f", ".1%", ".1f", ".4g"


def run(arguments: Arguments, choices: dict[str, Any], report: Report) -> Callable[[], None]:
    """Choose a clustering, and return the step that writes and prints it."""
    read_options(**choices)  # before a large file is read
    source = read_source(arguments, report, "--candidates", arguments["candidates"])
    X, given, seed = source.features.X, source.partitions or None, arguments["seed"]
    frame = pd.DataFrame(X, columns=source.features.names, copy=False)  # for the notes to name
    options = choices | {key: arguments[key].value for key in ("neighbors", "backend")}
    settings = {"command": "select", "seed": seed, **options}
    job = Job(arguments, source, settings, [*FILES, *saving.SELECTION_FILES])
    if job.was_finished():
        return lambda: None
    with job.computing() as tasks:
        options |= {"random_state": seed, "progress": report, **tasks}
        best = gpucvi.select(frame, candidates=given, **options)
        outcome = _present(best, source, _frame_names(source, arguments["header"]))

    def describe() -> Page:
        page = make_page(best, X, best.columns, write_reading(source, arguments))
        return replace(page, code=write_command("select", arguments)) if given else page

    return lambda: deliver(job, outcome, describe)


def _frame_names(source: Source, header: bool | None) -> list[str]:
    """Name the clustered columns as pandas does, which counts unnamed ones from 0 and not 1."""
    names, table = source.features.names, source.table
    has_names = header or Path(table.source).suffix.lower() in (".parquet", ".pq")
    places = {name: place for place, name in enumerate(table.columns)}
    if has_names or any(name != str(places.get(name, -1) + 1) for name in names):
        return names
    return [str(places[name]) for name in names]


def _present(best: Any, source: Source, columns: list[str]) -> Outcome:
    table = saving.list_candidates(best)
    # Many settings find the same clusters, so the best of each count says more than the top five.
    title, leaders = "Best candidates", table.head(10)
    if not source.partitions:
        title = "Best for each number of clusters"
        leaders = table[(table.reason == "") | (table.name == best.name)]
        leaders = leaders.drop_duplicates("n_clusters").head(5)
    rows = [[title, "clusters", "noise", "support", best.criterion]]
    rows += [
        [row.name, *map(format_number, (row.n_clusters, row.noise, row.support, row.score), _SPECS)]
        for row in leaders.itertuples()
    ]
    meaning = "how well other algorithms and settings agree"
    support = "yes" if best.supported else "no; do not rely on these clusters"
    facts = [
        ("Confidence", f"{format_number(best.confidence, '.2f')} of 1: {meaning}"),
        ("Supported", support),
        ("View", f"{best.scale}: the columns {VIEWS[best.scale]}"),
    ]
    facts += [
        (f"Alternative {number}", f"{count(each.n_clusters, 'cluster')}, by {each.name}")
        for number, each in enumerate(best.alternatives, 1)
    ]
    named = replace(best, columns=columns)
    return Outcome(
        best.labels,
        best.noise,
        saving.describe(best) | {"truth": compare(source.truth, best.labels)},
        table,
        count(best.n_clusters, "cluster")
        + f", found by {best.name}" * (best.name != "one cluster"),
        facts,
        rows,
        more_files=lambda: saving.encode_selection(named, source.features.complete),
    )
