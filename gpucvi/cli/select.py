"""`gpucvi select`."""

import re
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import working
from gpucvi.selection.choices import ALGORITHMS, SCALE_WORDS, SCALES

if TYPE_CHECKING:
    from gpucvi.cli.job import Job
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
Text = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Describe the clusters by the keywords of this column of text."),
]


def select(
    file: options.File = None,
    example: options.Example = None,
    out: options.Out = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    ids: options.Id = None,
    text: Text = None,
    truth: options.Truth = None,
    candidates: Candidates = None,
    criterion: Criterion = "agreement",
    n_clusters: Clusters = None,
    algorithms: Algorithms = None,
    min_cluster_size: LeastSize = None,
    scale: Scale = ScaleName["auto"],
    time_budget: Budget = None,
    metric: options.Metric = None,
    neighbors: options.GraphNeighbors = options.GraphSearchName.auto,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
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
        "metric": arguments["metric"],
        "scale": scale.value,
        "time_budget": time_budget,
    }
    with working() as report:
        from gpucvi.cli.job import CLUSTERING_FILES, Job, check_batch_options
        from gpucvi.cli.source import read_source
        from gpucvi.data.preprocessing import encoded_metric
        from gpucvi.io.markers import add_markers
        from gpucvi.io.saving import SELECTION_FILES
        from gpucvi.selection.options import read_options

        check_batch_options(scheduler, resume, out)
        # Mistakes are refused before a large file is read.
        read_options(**choices | {"metric": encoded_metric(choices["metric"])})
        source = read_source(arguments, report, "--candidates", candidates)
        choices |= {"neighbors": neighbors.value, "backend": backend.value}
        files = *CLUSTERING_FILES, *SELECTION_FILES
        job = Job("select", arguments, source, {"seed": seed, **choices}, files)
        if job.was_finished():
            return
        with job.computing() as tasks:
            best = gpucvi.select(
                source.features.X,
                columns=source.features.columns,
                text=source.text,
                candidates=source.partitions or None,
                random_state=seed,
                progress=report,
                **choices,
                **tasks,
            )
            if out and file and source.features.X is source.table.cells:
                best = add_markers(best, file)
            usable = best.labels >= 0
            agreement = source.compare(best.labels[usable], usable)
    _deliver(job, best, agreement)


def _deliver(job: "Job", best: "Selection", truth: dict[str, Any] | None) -> None:
    import numpy as np

    from gpucvi.cli.source import write_reading
    from gpucvi.explain.columns import list_ignored
    from gpucvi.io import saving
    from gpucvi.io.folder import count_labels
    from gpucvi.io.new_rows import number_as_pandas
    from gpucvi.report.code import write_command
    from gpucvi.report.selection import make_page, summarise
    from gpucvi.report.summary import clustering_facts, other_notes, unsaid
    from gpucvi.report.verdict import write_lead

    source, arguments, usable = job.source, job.arguments, best.labels >= 0
    columns = {"cluster": best.labels[usable], "noise": best.noise[usable]}
    answer = count_labels(*columns.values()) | saving.describe(best) | {"truth": truth}
    ignored = list_ignored(best.encoder, best.view.ignored)
    record = job.record(answer, best.encoder, usable, ignored)
    summary = summarise(best)
    facts = unsaid(clustering_facts(record), write_lead(best))

    def encode() -> dict[str, bytes]:
        reading = write_reading(source, best.encoder, arguments)
        page = make_page(best, None, reading, source.named_ids, source.text_name)
        if source.partitions:
            page = replace(page, code=write_command("select", arguments))
        page = replace(page, notes=other_notes(page.notes)).with_facts(facts)
        files = job.encode_clustering(columns, usable, saving.list_candidates(best), page)
        saved = replace(best, encoder=number_as_pandas(best.encoder, source.table))
        return files | saving.encode_selection(saved, np.ones_like(usable))

    job.finish(record, summary._replace(facts=summary.facts + facts), encode)


def _read_counts(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", text):
        fewest, most = int(found[1]), int(found[2] or found[1])
        if 1 <= fewest <= most:
            return fewest, most
    raise BadParameter(f"--n-clusters must be a number from 1, or a range as 3-8, not {text!r}.")
