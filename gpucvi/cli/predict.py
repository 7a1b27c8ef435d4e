"""`gpucvi predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gpucvi
from gpucvi._runtime.wording import count
from gpucvi.cli import options
from gpucvi.cli.terminal import working

if TYPE_CHECKING:
    from gpucvi.report.summary import Summary

Result = Annotated[
    Path, Argument(metavar="DIR", help="A result of gpucvi select --out, or of Selection.save.")
]
NewRows = Annotated[
    Path, Argument(metavar="FILE", help="The new rows, in any format that select reads.")
]
Out = Annotated[Path | None, Option(metavar="DIR2", help="Write labels.csv and result.json here.")]

_MOST_SHOWN = 20


def predict(
    result: Result,
    file: NewRows,
    out: Out = None,
    ids: options.Id = None,
    backend: options.Backend = options.BackendName.auto,
    part: options.Part = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Give new rows the clusters of an earlier result."""
    arguments = options.collect(locals())
    with working() as report:
        import numpy as np

        from gpucvi.cli.job import Job
        from gpucvi.cli.source import LAYOUT, Source, read_ids
        from gpucvi.io.encoding import encode_rows
        from gpucvi.io.features import Features
        from gpucvi.io.folder import LABELS, RESULT, fingerprint
        from gpucvi.io.new_rows import read_new_table, take_new_rows

        best = gpucvi.load(result)
        report(f"Reading {file}")
        layout = {key: arguments[key] for key in LAYOUT}
        table = read_new_table(file, best.encoder, ids or [], **layout)
        named = table.find(ids or (), "--id")
        X = take_new_rows(table, best.encoder, named)
        inputs = [*table.files, result / RESULT]  # so that the result is never replaced
        source = Source(table, Features(X), read_ids(table, named), None, {}, inputs)
        model = fingerprint(best.name, [best.landmarks.points, best.landmarks.labels])
        job = Job("predict", arguments, source, {"model": model, "backend": backend}, [LABELS])
        with job.computing():
            report(f"Labelling {count(table.n_rows, 'row')}")
            usable = np.ones(table.n_rows, bool)
            if best.encoder.imputer is None:  # as in format 1, a row with a gap gets no cluster
                X = best.encoder.read(X)
                X = X[usable := ~np.isnan(X).any(axis=1)]
            found = best.predict(X, details=True, backend=arguments["backend"])
    usable[usable] = labelled = found.labels >= 0
    columns = {"cluster": found.labels, "certainty": found.certainty.round(3), "far": found.far}
    columns = {name: values[labelled] for name, values in columns.items()}
    answer = {
        "result": str(result),
        "n_clusters": best.n_clusters,
        "cluster_sizes": np.bincount(columns["cluster"], minlength=best.n_clusters).tolist(),
        "n_far": int(columns["far"].sum()),
    }
    record = job.record(answer, None, usable) | {"metric": best.metric}
    record |= {"columns": best.columns or [], "n_columns": best.n_features}
    job.finish(
        record, _summarise(record), lambda: {LABELS: encode_rows(columns, usable, source.ids)}
    )


def _summarise(record: dict[str, Any]) -> "Summary":
    from gpucvi.report.summary import Summary, data_facts

    sizes = record["cluster_sizes"]
    facts = [
        ("Far", f"{count(record['n_far'], 'row')} far from every cluster, marked in labels.csv")
    ]
    facts += data_facts(record, "cluster") + [("Note", note) for note in record["notes"]]
    rows = [[str(cluster), f"{size:,}"] for cluster, size in enumerate(sizes[:_MOST_SHOWN])]
    rows += [[f"and {len(sizes) - _MOST_SHOWN:,} more"]] * (len(sizes) > _MOST_SHOWN)
    clusters = count(record["n_clusters"], "cluster")
    headline = f"{count(sum(sizes), 'row')} labelled by the {clusters} of {record['result']}"
    return Summary(headline, facts, [["Cluster", "rows"], *rows])
