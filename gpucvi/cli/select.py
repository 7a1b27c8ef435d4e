"""`gpucvi select`."""

import re
from enum import StrEnum
from typing import Annotated, Any

from typer import BadParameter, Option

from gpucvi.cli import options
from gpucvi.cli.terminal import working

ScaleName = StrEnum("ScaleName", ["auto", "raw", "standard", "pca"])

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
    arguments = dict(locals())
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
        from gpucvi.cli import batch, selecting

        batch.check_options(scheduler, resume, out)
        finish = selecting.run(arguments, choices, report)
    finish()


def _read_counts(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", text):
        fewest, most = int(found[1]), int(found[2] or found[1])
        if 1 <= fewest <= most:
            return fewest, most
    raise BadParameter(f"--n-clusters must be a number from 1, or a range as 3-8, not {text!r}.")
