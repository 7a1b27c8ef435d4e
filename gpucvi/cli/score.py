"""`gpucvi score`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from gpucvi.cli import options
from gpucvi.cli.terminal import working

MetricName = StrEnum("MetricName", ["euclidean", "cosine", "manhattan"])
NoiseName = StrEnum("NoiseName", ["assign", "exclude", "cluster"])

Labels = Annotated[
    list[str],
    Option(
        metavar="A,B|FILE",
        help="The clusterings to score: columns of FILE, or files of labels.",
    ),
]
Indices = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|all",
        help="By default silhouette, calinski_harabasz, davies_bouldin and disco; with --truth "
        "also adjusted_rand, normalized_mutual_info and purity.",
    ),
]
Metric = Annotated[MetricName, Option(help="How rows are compared.")]
Noise = Annotated[
    NoiseName,
    Option(help="Give rows labelled -1 to the nearest cluster, drop them, or make them a cluster."),
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write scores.csv and result.json here.")]


def score(
    labels: Labels,
    file: options.File = None,
    example: options.Example = None,
    indices: Indices = None,
    truth: options.Truth = None,
    out: Out = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    metric: Metric = MetricName.euclidean,
    noise: Noise = NoiseName.assign,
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
    """Score clusterings that you already have, by any of the indices."""
    arguments = dict(locals())
    with working() as report:
        from gpucvi.cli import batch, scoring

        batch.check_options(scheduler, resume, out)
        finish = scoring.run(arguments, report)
    finish()
