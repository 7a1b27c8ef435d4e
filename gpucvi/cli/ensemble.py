"""`gpucvi ensemble`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import computing, working

if TYPE_CHECKING:
    from gpucvi.cli.job import Outcome

Members = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|FILE",
        help="Clusterings to merge: label columns, or a file of them. By default five are fitted.",
    ),
]


def ensemble(
    file: options.File = None,
    example: options.Example = None,
    out: options.Out = None,
    members: Members = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    ids: options.Id = None,
    truth: options.Truth = None,
    metric: options.Metric = options.MetricName.euclidean,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Merge several clusterings into one, by DCE-IVI."""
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
            partitions=("--members", members),
        )
        X, settings = source.features.X, {"metric": metric.value, "backend": backend.value}
        job = Job(source, {"command": "ensemble", "seed": seed, **settings}, out, force)
        with computing() as warnings:
            given = source.partitions or None
            merged = gpucvi.DCEIVI(given, random_state=seed, progress=report, **settings).fit(X)
            labels = _fill_noise(X, merged, settings)
            scores = job.compare(labels)
    job.finish(_present(merged, labels), scores, warnings, as_json)


def _fill_noise(X: Any, merged: Any, settings: dict[str, str]) -> Any:
    """Give every row a cluster if there is any, and number the clusters by first row again."""
    import pandas as pd

    if merged.n_clusters_ == 0 or merged.labels_.min() >= 0:
        return merged.labels_
    return pd.factorize(gpucvi.assign_noise(X, merged.labels_, **settings))[0]


def _present(merged: Any, labels: Any) -> "Outcome":
    from gpucvi.cli.job import Outcome, format_number
    from gpucvi.io.table import count

    kept = "threshold", "score", "log_score", "sample_size", "backend", "engine"
    members = merged.members_.table.reset_index()
    rows = [["Member", "clusters", "noise"]]
    rows += [
        [row.name, format_number(row.n_clusters, ".0f"), format_number(row.noise, ".1%")]
        for row in members.head(10).itertuples()
    ]
    found = count(merged.n_clusters_, "cluster") if merged.n_clusters_ else "No cluster"
    score = format_number(merged.score_, ".4g")
    return Outcome(
        labels,
        merged.labels_ < 0,
        {key: getattr(merged, f"{key}_") for key in kept} | {"members": members.to_dict("records")},
        merged.table_,
        f"{found}, merged from {count(len(members), 'member')}",
        [("Index", f"{score} (lower is better) at the threshold {merged.threshold_:.2f}")],
        rows,
    )
