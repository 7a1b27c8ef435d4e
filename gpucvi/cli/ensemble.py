"""`gpucvi ensemble`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import BadParameter, Option

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi._runtime.wording import count
from gpucvi.cli import options
from gpucvi.cli.terminal import working

if TYPE_CHECKING:
    from gpucvi.cli.job import Job
    from gpucvi.cli.source import Matrix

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
    Option(help="How to merge. By default eac for --members, and otherwise dce_ivi."),
]
Clusters = Annotated[
    int | None,
    Option("--clusters", "--n-clusters", min=1, metavar="K", help="By default the method chooses."),
]
Fit = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The k-means members to fit, 50 by default; not for dce_ivi."),
]


class _Merged(NamedTuple):
    """A consensus, by whichever method."""

    columns: dict[str, Any]  # of labels.csv, starting with `cluster` and `noise`
    details: dict[str, Any]  # for result.json
    table: Any  # a DataFrame, for candidates.csv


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
    metric: options.Metric = None,
    neighbors: options.Neighbors = options.SearchName.exact,
    backend: options.Backend = options.BackendName.auto,
    seed: options.Seed = 0,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Merge several clusterings into one."""
    arguments = options.collect(locals())
    no_data = file is None and example is None
    name = method.value if method else "eac" if members else "dce_ivi"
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
        raise BadParameter(
            f"{name} reads only the --members; leave out --columns and --ignore, "
            "or add --method dce_ivi."
        )
    elif neighbors != "exact":
        raise BadParameter(f"{name} searches no neighbours; leave out --neighbors.")
    with working() as report:
        from gpucvi.cli.job import CLUSTERING_FILES, Job
        from gpucvi.cli.source import encode_source, read_members, read_source

        if members and name != "dce_ivi":
            source = read_members(arguments, report)
        else:
            source = read_source(arguments, report, "--members", members)
        settings = {key: arguments[key] for key in ("seed", "metric", "backend", "neighbors")}
        if name != "dce_ivi":
            settings |= {"method": name, "clusters": clusters, "n_members": n_members}
        job = Job("ensemble", arguments, source, settings, CLUSTERING_FILES)
        with job.computing():
            matrix = encode_source(source, arguments)
            merge = _by_index if name == "dce_ivi" else _by_labels
            merged = merge(matrix, settings | {"metric": matrix.metric}, report)
            merged.details["truth"] = source.compare(merged.columns["cluster"], matrix.usable)
    _deliver(job, matrix, merged)


def _by_index(matrix: "Matrix", settings: dict[str, Any], report: Report) -> _Merged:
    """Merge by DCE-IVI, and give every row a cluster if there is any."""
    import pandas as pd

    X, given, seed = matrix.X, matrix.partitions or None, settings["seed"]
    options = {key: settings[key] for key in ("metric", "backend", "neighbors")}
    merged = gpucvi.DCEIVI(given, random_state=seed, progress=report, **options).fit(X)
    labels, noise = merged.labels_, merged.labels_ < 0
    if merged.n_clusters_ and noise.any():
        labels = pd.factorize(gpucvi.assign_noise(X, labels, **options))[0]  # by first row again

    members = merged.members_.table.reset_index()
    details = {"method": "dce_ivi", "members": members.to_dict("records")}
    found = "threshold", "score", "log_score", "scale", "sample_size"
    for key in *found, "neighbors", "backend", "engine":
        details[key] = getattr(merged, f"{key}_")
    return _Merged({"cluster": labels, "noise": noise}, details, merged.table_)


def _by_labels(matrix: "Matrix", settings: dict[str, Any], report: Report) -> _Merged:
    """Merge the source's members, or k-means members fitted to its data."""
    import numpy as np

    from gpucvi.data.partitions import Candidate, Candidates
    from gpucvi.ensemble.merger import check_options
    from gpucvi.io.labels import UNLABELLED

    X, method, k = matrix.X, settings["method"], settings["clusters"]
    try:
        check_options(method, k, None, settings["metric"])
    except ImportError as error:  # the user's to mend, so it needs no traceback
        raise RuntimeError(str(error)) from None
    shared = {"backend": settings["backend"], "random_state": settings["seed"]}
    if matrix.partitions:
        members = Candidates(
            Candidate(name, np.ma.masked_equal(labels, UNLABELLED))
            for name, labels in matrix.partitions.items()
        )
    else:
        from gpucvi.ensemble.generation import default_numbers  # it imports scikit-learn

        report("Fitting k-means members")
        size = {"n_members": settings["n_members"]} if settings["n_members"] else {}
        model, numbers = gpucvi.KMeans(metric=settings["metric"]), default_numbers(len(X), k)
        members = gpucvi.make_members(X, model, n_clusters=numbers, **size, **shared)
    report(f"Merging {count(len(members), 'member')}")
    found = gpucvi.fit_consensus(members, method=method, n_clusters=k, **shared)

    clusters = found.clusters.reset_index()
    details = {
        "method": method,
        "reason": found.reason,
        "exact": found.exact,
        "approximation": found.approximation,
        "cluster_agreement": clusters.agreement.tolist(),
        "members": [{"name": name} | _count_member(members[name]) for name in members],
        "sample_size": None,
        "backend": found.backend,
        "engine": "native",
    }
    columns = {"cluster": found.labels, "noise": found.labels < 0}
    columns["agreement"] = np.nan_to_num(found.row_agreement, nan=-1)
    return _Merged(columns, details, clusters)


def _count_member(labels: Any) -> dict[str, Any]:
    import numpy as np

    held = np.ma.compressed(labels) if labels is not None else np.empty(0, np.int32)
    return {
        "n_clusters": int(held.max(initial=-1)) + 1,
        "n_rows": len(held),
        "n_noise": int((held < 0).sum()),
    }


def _deliver(job: "Job", matrix: "Matrix", merged: _Merged) -> None:
    from gpucvi.data.preprocessing import Encoded
    from gpucvi.io.folder import count_labels
    from gpucvi.report.consensus import make_page, summarise
    from gpucvi.report.summary import clustering_facts

    labels, noise = merged.columns["cluster"], merged.columns["noise"]
    record = job.record(count_labels(labels, noise) | merged.details, matrix.encoder, matrix.usable)
    summary, facts = summarise(record), clustering_facts(record)

    def encode() -> dict[str, bytes]:
        code, encoded = _write_code(job, matrix, record), Encoded(matrix.encoded, matrix.usable)
        excerpt = _take_excerpt(job, matrix, labels, record.get("scale") == "standard")
        whole = encoded.spread(labels, -1), encoded.spread(noise, True)
        page = make_page(record, merged.table, *whole, excerpt, job.source.named_ids, code)
        return job.encode_clustering(
            merged.columns, matrix.usable, merged.table, page.with_facts(facts)
        )

    job.finish(record, summary._replace(facts=summary.facts + facts), encode)


def _take_excerpt(job: "Job", matrix: "Matrix", labels: Any, standardise: bool) -> Any:
    """Copy the rows that the page describes and draws, as the members saw them."""
    import numpy as np

    from gpucvi.data.preprocessing import Encoded
    from gpucvi.data.rows import read_rows
    from gpucvi.explain import take_excerpt

    if matrix.encoder is None:
        return None
    X = matrix.X
    if standardise:
        X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    seen = read_rows(X, "cosine" if matrix.metric == "cosine" else "euclidean", "cpu")
    encoded = Encoded(matrix.encoded, matrix.usable)
    return take_excerpt(job.source.features.X, matrix.encoder, encoded, seen, [labels])


def _write_code(job: "Job", matrix: "Matrix", record: dict[str, Any]) -> str:
    """Write DCE-IVI of plain numbers as the library's call, and the rest as the command."""
    from gpucvi.cli.source import write_reading
    from gpucvi.report.code import write_call, write_command
    from gpucvi.report.summary import other_notes

    given, encoder = job.arguments, matrix.encoder
    is_plain = (
        encoder is not None
        and not encoder.weighted.any()
        and {record["column_uses"][name] for name in record["columns"]} == {"number"}
        and not other_notes(encoder.notes)  # such as on gaps that were filled
        and not record["n_missing"]
    )
    if record["method"] != "dce_ivi" or given["members"] or encoder is None or not is_plain:
        return write_command("ensemble", given)
    settings = {"metric": matrix.metric, "random_state": given["seed"]}
    if given["neighbors"] != "exact":
        settings["neighbors"] = given["neighbors"]
    merging = write_call("merged = gpucvi.DCEIVI", [], settings)
    return (
        f"import gpucvi\n\n{write_reading(job.source, encoder, given)}\n{merging}.fit(X)\n"
        "labels = merged.labels_  # -1 is noise"
    )
