"""`gpucvi ensemble`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import gpucvi
from gpucvi.cli import options
from gpucvi.cli.terminal import computing, working

if TYPE_CHECKING:
    from gpucvi.cli.job import Outcome

Members = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|FILE",
        help="Clusterings to merge: label columns, or a file of them. By default they are fitted.",
    ),
]
MethodName = StrEnum(
    "MethodName", ["eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme", "dce_ivi"]
)
Method = Annotated[
    MethodName | None,
    Option(help="How to merge. By default dce_ivi, or eac when there is no data."),
]
Clusters = Annotated[
    int | None,
    Option(min=1, metavar="K", help="The number of clusters, if the method is not to choose it."),
]
Fit = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The k-means members to fit, 50 by default; not for dce_ivi."),
]


def ensemble(
    file: options.File = None,
    example: options.Example = None,
    out: options.Out = None,
    members: Members = None,
    method: Method = None,
    clusters: Clusters = None,
    n_members: Fit = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    ids: options.Id = None,
    truth: options.Truth = None,
    metric: options.Metric = options.MetricName.euclidean,
    neighbors: options.Neighbors = options.SearchName.exact,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Merge several clusterings into one."""
    arguments = dict(locals())
    no_data = file is None and example is None
    name = method.value if method else "eac" if no_data and members else "dce_ivi"
    _check_options(name, members, clusters, n_members, no_data, columns or ignore)
    if name != "dce_ivi" and neighbors != "exact":
        raise BadParameter(f"{name} searches no neighbours; leave out --neighbors.")
    with working() as report:
        from gpucvi.cli.consensus import ConsensusJob, merge, read_label_source
        from gpucvi.cli.job import Job
        from gpucvi.cli.pages import ensemble_page
        from gpucvi.cli.source import read_source

        reading: dict[str, Any] = {"ids": ids, "truth": truth, "part": part, "header": header}
        if members and name != "dce_ivi":
            source = read_label_source(file, example, members, report, decimal=decimal, **reading)
        else:
            reading |= {"columns": columns, "ignore": ignore, "partitions": ("--members", members)}
            source = read_source(file, example, report, decimal=decimal, **reading)
        X = source.features.X
        settings: dict[str, Any] = {"metric": metric.value, "backend": backend.value}
        settings["neighbors"] = neighbors.value
        run = {"command": "ensemble", "seed": seed, **settings}
        if name != "dce_ivi":
            run |= {"method": name, "clusters": clusters, "n_members": n_members}
        job = (Job if name == "dce_ivi" else ConsensusJob)(source, run, out, force)
        with computing() as warnings:
            if isinstance(job, ConsensusJob):
                outcome = merge(job, report)
            else:
                given = source.partitions or None
                merged = gpucvi.DCEIVI(given, random_state=seed, progress=report, **settings).fit(X)
                outcome = _present(merged, _fill_noise(X, merged, settings))
            scores = job.compare(outcome.labels)
    job.finish(
        outcome, scores, warnings, as_json, lambda: ensemble_page(outcome, source, arguments)
    )


def _check_options(
    method: str, members: Any, clusters: Any, n_members: Any, no_data: bool, columns: Any
) -> None:
    """Refuse an option that would have no effect."""
    if method == "dce_ivi":
        if clusters or n_members:
            option = "--clusters" if clusters else "--n-members"
            raise BadParameter(f"{option} is not for dce_ivi; add another method, as --method eac.")
        if no_data and members:
            raise BadParameter("dce_ivi needs the data as FILE; without it, use --method eac.")
    elif members and n_members:
        raise BadParameter("--n-members is for fitted members; leave out it or --members.")
    elif members and columns:
        raise BadParameter(f"{method} reads only the --members; leave out --columns and --ignore.")


def _fill_noise(X: Any, merged: Any, settings: dict[str, Any]) -> Any:
    """Give every row a cluster if there is any, and number the clusters by first row again."""
    import pandas as pd

    if merged.n_clusters_ == 0 or merged.labels_.min() >= 0:
        return merged.labels_
    return pd.factorize(gpucvi.assign_noise(X, merged.labels_, **settings))[0]


def _present(merged: Any, labels: Any) -> "Outcome":
    from gpucvi.cli.job import Outcome, format_number
    from gpucvi.io.table import count

    kept = (
        "threshold",
        "score",
        "log_score",
        "scale",
        "sample_size",
        "neighbors",
        "backend",
        "engine",
    )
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
        {"method": "dce_ivi", "members": members.to_dict("records")}
        | {key: getattr(merged, f"{key}_") for key in kept},
        merged.table_,
        f"{found}, merged from {count(len(members), 'member')}",
        [("Index", f"{score} (lower is better) at the threshold {merged.threshold_:.2f}")],
        rows,
    )
