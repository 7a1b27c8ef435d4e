"""`gpucvi select`."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import working
from gpucvi.selection.choices import ALGORITHMS, SCALE_WORDS, SCALES

if TYPE_CHECKING:
    from gpucvi.cli.job import Job
    from gpucvi.cli.source import Source
    from gpucvi.selection.result import Selection

ScaleName = StrEnum("ScaleName", ["auto", *SCALES])  # type: ignore[misc]

Criterion = Annotated[
    str,
    Option(
        metavar="NAME",
        help="What judges the candidates: agreement, or an index such as cvibi or silhouette.",
    ),
]
Clusters = Annotated[
    str | None,
    Option(
        "--n-clusters", "--clusters", metavar="N|A-B", help="The number of clusters, or a range."
    ),
]
Algorithms = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help=f"Those that may win: {', '.join(ALGORITHMS)}.",
    ),
]
LeastSize = Annotated[int | None, Option(min=1, metavar="N", help="The fewest rows of a cluster.")]
Scale = Annotated[ScaleName, Option(help=f"Take the columns {', or '.join(SCALE_WORDS.values())}.")]
Budget = Annotated[
    float | None, Option(metavar="SECONDS", help="Start no further setting after this long.")
]
Candidates = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|FILE",
        help="Choose among your own clusterings: label columns, or files of them.",
    ),
]


def select(
    file: options.File = None,
    example: options.Example = None,
    out: options.Out = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    ids: options.Id = None,
    truth: options.Truth = None,
    candidates: Candidates = None,
    criterion: Criterion = "agreement",
    n_clusters: Clusters = None,
    algorithms: Algorithms = None,
    min_cluster_size: LeastSize = None,
    scale: Scale = ScaleName.auto,
    time_budget: Budget = None,
    metric: options.Metric = options.MetricName.euclidean,
    neighbors: options.Neighbors = options.SearchName.exact,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
    force: options.Force = False,
    scheduler: options.Scheduler = None,
    resume: options.Resume = False,
) -> None:
    """Choose the algorithm, settings and number of clusters."""
    arguments = options.collect(locals())
    if candidates and algorithms:
        raise BadParameter("--algorithms limits the default pool; leave out it or --candidates.")
    if time_budget is not None and not time_budget > 0:
        raise BadParameter(f"--time-budget must be above 0, not {time_budget:g}.")
    choices: dict[str, Any] = {
        "criterion": criterion.lower().replace("-", "_"),
        "n_clusters": _read_counts(n_clusters),
        "algorithms": algorithms and [name.strip() for name in ",".join(algorithms).split(",")],
        "min_cluster_size": min_cluster_size,
        "metric": metric.value,
        "scale": scale.value,
        "time_budget": time_budget,
    }
    with working() as report:
        import pandas as pd

        from gpucvi.cli.job import CLUSTERING_FILES, Job, check_batch_options
        from gpucvi.cli.source import read_source
        from gpucvi.io.saving import SELECTION_FILES
        from gpucvi.selection.options import read_options

        check_batch_options(scheduler, resume, out)
        read_options(**choices)  # before a large file is read
        source = read_source(arguments, report, "--candidates", candidates)
        choices |= {"neighbors": neighbors.value, "backend": backend.value}
        files = *CLUSTERING_FILES, *SELECTION_FILES
        job = Job("select", arguments, source, {"seed": seed, **choices}, files)
        if job.was_finished():
            return
        X = pd.DataFrame(source.features.X, columns=source.features.names, copy=False)
        with job.computing() as tasks:
            given = source.partitions or None
            best = gpucvi.select(
                X, candidates=given, random_state=seed, progress=report, **choices, **tasks
            )
            agreement = source.compare(best.labels)
    _deliver(job, best, agreement)


def _deliver(job: "Job", best: "Selection", truth: dict[str, Any] | None) -> None:
    from gpucvi.cli.source import write_reading
    from gpucvi.io import saving
    from gpucvi.io.folder import count_labels
    from gpucvi.report.code import write_command
    from gpucvi.report.selection import make_page, summarise
    from gpucvi.report.summary import clustering_facts

    source, arguments = job.source, job.arguments
    answer = count_labels(best.labels, best.noise) | saving.describe(best)
    record = job.record(answer | {"truth": truth})
    summary, facts = summarise(best), clustering_facts(record)

    def encode() -> dict[str, bytes]:
        page = make_page(best, source.features.X, best.columns, write_reading(source, arguments))
        if source.partitions:
            page = replace(page, code=write_command("select", arguments))
        columns = {"cluster": best.labels, "noise": best.noise}
        files = job.encode_clustering(columns, saving.list_candidates(best), page.with_facts(facts))
        named = replace(best, columns=_frame_names(source, arguments["header"]))
        return files | saving.encode_selection(named, source.features.complete)

    job.finish(record, summary._replace(facts=summary.facts + facts), encode)


def _frame_names(source: "Source", header: bool | None) -> list[str]:
    """Name the clustered columns as pandas does, which counts unnamed ones from 0 and not 1."""
    names, table = source.features.names, source.table
    has_names = header or Path(table.source).suffix.lower() in (".parquet", ".pq")
    places = {name: place for place, name in enumerate(table.columns)}
    if has_names or any(name != str(places.get(name, -1) + 1) for name in names):
        return names
    return [str(places[name]) for name in names]


def _read_counts(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", text):
        fewest, most = int(found[1]), int(found[2] or found[1])
        if 1 <= fewest <= most:
            return fewest, most
    raise BadParameter(f"--n-clusters must be a number from 1, or a range as 3-8, not {text!r}.")
