"""`gpucvi select`."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import computing, working

if TYPE_CHECKING:
    from gpucvi.cli.job import Outcome
    from gpucvi.cli.source import Source

ScaleName = StrEnum("ScaleName", ["auto", "raw", "standard", "pca"])

Criterion = Annotated[
    str,
    Option(
        metavar="NAME",
        help="What judges the candidates: agreement, or an index such as cvibi or silhouette.",
    ),
]
Clusters = Annotated[
    str | None, Option(metavar="N|A-B", help="The number of clusters, or the range allowed.")
]
Algorithms = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Those that may win: KMeans, GraphLinkage, HDBSCAN, TreeCut, DensityPeaks, DBSCAN.",
    ),
]
LeastSize = Annotated[int | None, Option(min=1, metavar="N", help="The fewest rows of a cluster.")]
Scale = Annotated[
    ScaleName, Option(help="Take the columns as given, standardised, or on 10 principal axes.")
]
Budget = Annotated[
    float | None, Option(metavar="SECONDS", help="Start no further setting after this long.")
]
Candidates = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|FILE",
        help="Choose among your own clusterings: label columns, or a file of them.",
    ),
]

_SPECS = ".0f", ".1%", ".1f", ".4g"
_VIEWS = {
    "raw": "the columns as given",
    "standard": "standardised columns",
    "pca": "the main principal axes",
}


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
    arguments = dict(locals())
    if candidates and algorithms:
        raise BadParameter("--algorithms limits the default pool; leave out it or --candidates.")
    if time_budget is not None and not time_budget > 0:
        raise BadParameter(f"--time-budget must be above 0, not {time_budget:g}.")
    wishes: dict[str, Any] = {
        "criterion": criterion.lower().replace("-", "_"),
        "n_clusters": _read_counts(n_clusters),
        "algorithms": algorithms and [name.strip() for name in ",".join(algorithms).split(",")],
        "min_cluster_size": min_cluster_size,
        "metric": metric.value,
        "scale": scale.value,
        "time_budget": time_budget,
    }
    with working() as report:
        from gpucvi.cli import batch
        from gpucvi.cli.job import Job
        from gpucvi.cli.pages import select_page
        from gpucvi.cli.source import read_source
        from gpucvi.selection.saving import SELECTION_FILES
        from gpucvi.selection.wishes import read_wishes

        read_wishes(**wishes)  # before a large file is read
        batch.check_options(scheduler, resume, out)
        source = read_source(
            file,
            example,
            report,
            columns=columns,
            ignore=ignore,
            ids=ids,
            truth=truth,
            part=part,
            header=header,
            decimal=decimal,
            partitions=("--candidates", candidates),
        )
        settings = {**wishes, "neighbors": neighbors.value, "backend": backend.value}
        run = {"command": "select", "seed": seed, **settings}
        job = Job(source, run, out, force, SELECTION_FILES, resume)
        if batch.is_finished(job.folder, as_json):
            return
        with batch.task_options(scheduler, job.folder) as tasks, computing() as warnings:
            X, given = source.features.X, source.partitions or None
            best = gpucvi.select(
                X, candidates=given, random_state=seed, progress=report, **settings, **tasks
            )
            scores = job.compare(best.labels)
    outcome = _present(best, source, _frame_names(source, header))
    job.finish(outcome, scores, warnings, as_json, lambda: select_page(best, source, arguments))


def _read_counts(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", text):
        fewest, most = int(found[1]), int(found[2] or found[1])
        if 1 <= fewest <= most:
            return fewest, most
    raise BadParameter(f"--n-clusters must be a number from 1, or a range as 3-8, not {text!r}.")


def _frame_names(source: "Source", header: bool | None) -> list[str]:
    """Name the clustered columns as pandas does, which counts unnamed ones from 0 and not 1."""
    names, table = source.features.names, source.table
    has_names = header or Path(table.source).suffix.lower() in (".parquet", ".pq")
    places = {name: place for place, name in enumerate(table.columns)}
    if has_names or any(name != str(places.get(name, -1) + 1) for name in names):
        return names
    return [str(places[name]) for name in names]


def _present(best: Any, source: "Source", columns: list[str]) -> "Outcome":
    from gpucvi.cli.job import Outcome, format_number
    from gpucvi.io.table import count
    from gpucvi.selection import saving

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
        ("View", f"{best.scale}: {_VIEWS[best.scale]}"),
    ]
    facts += [
        (f"Alternative {number}", f"{count(each.n_clusters, 'cluster')}, by {each.name}")
        for number, each in enumerate(best.alternatives, 1)
    ]
    return Outcome(
        best.labels,
        best.noise,
        saving.describe(best),
        table,
        count(best.n_clusters, "cluster")
        + f", found by {best.name}" * (best.name != "one cluster"),
        facts,
        rows,
        lambda: saving.encode_selection(replace(best, columns=columns), source.features.complete),
    )
