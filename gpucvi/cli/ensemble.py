"""`gpucvi ensemble`."""

from enum import StrEnum
from typing import Annotated

from typer import BadParameter, Option

from gpucvi.cli import options
from gpucvi.cli.terminal import working

Members = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|FILE",
        help="Clusterings to merge: label columns, or files of them. By default they are fitted.",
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
    Option("--clusters", "--n-clusters", min=1, metavar="K", help="By default the method chooses."),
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
    # An option that would have no effect is refused.
    if name == "dce_ivi":
        if clusters or n_members:
            option = "--clusters" if clusters else "--n-members"
            raise BadParameter(f"{option} is not for dce_ivi; add another method, as --method eac.")
        if no_data and members:
            raise BadParameter("dce_ivi needs the data as FILE; without it, use --method eac.")
    elif members and n_members:
        raise BadParameter("--n-members is for fitted members; leave out it or --members.")
    elif members and (columns or ignore):
        raise BadParameter(f"{name} reads only the --members; leave out --columns and --ignore.")
    elif neighbors != "exact":
        raise BadParameter(f"{name} searches no neighbours; leave out --neighbors.")
    with working() as report:
        from gpucvi.cli import merging

        finish = merging.run(arguments, name, report)
    finish()
