"""`gpucvi select`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import computing, working

if TYPE_CHECKING:
    from gpucvi.cli.job import Outcome

Criterion = Annotated[
    str, Option(metavar="NAME", help="What judges the candidates: agreement, cvibi or dce_ivi.")
]


def select(
    file: options.File = None,
    example: options.Example = None,
    out: options.Out = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    ids: options.Id = None,
    truth: options.Truth = None,
    criterion: Criterion = "agreement",
    metric: options.Metric = options.MetricName.euclidean,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Choose the algorithm, settings and number of clusters."""
    with working() as report:
        from gpucvi.cli.job import Job
        from gpucvi.cli.source import read_source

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
        )
        settings = {"criterion": criterion, "metric": metric.value, "backend": backend.value}
        job = Job(source, {"command": "select", "seed": seed, **settings}, out, force)
        with computing() as warnings:
            best = gpucvi.select(source.features.X, random_state=seed, progress=report, **settings)
            scores = job.compare(best.labels)
    job.finish(_present(best), scores, warnings, as_json)


def _present(best: Any) -> "Outcome":
    from gpucvi.cli.job import Outcome, format_number
    from gpucvi.io.table import count

    kept = (
        "name",
        "algorithm",
        "params",
        "confidence",
        "criterion",
        "sample_size",
        "backend",
        "engine",
    )
    table = best.table.rename_axis("name").reset_index()
    # Many settings find the same clusters, so the best of each count says more than the top five.
    leaders = table.dropna(subset="n_clusters").drop_duplicates("n_clusters").head(5)
    rows = [["Best for each number of clusters", "clusters", "noise", best.criterion]]
    rows += [
        [row.name, f"{row.n_clusters:.0f}", f"{row.noise:.1%}", format_number(row.score, ".4g")]
        for row in leaders.itertuples()
    ]
    meaning = "how well other algorithms and settings agree"
    return Outcome(
        best.labels,
        best.noise,
        {key: getattr(best, key) for key in kept},
        table,
        f"{count(best.n_clusters, 'cluster')}, found by {best.name}",
        [("Confidence", f"{format_number(best.confidence, '.2f')} of 1: {meaning}")],
        rows,
    )
