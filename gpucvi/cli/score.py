"""`gpucvi score`."""

import math
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpucvi._runtime.wording import count
from gpucvi.cli import options
from gpucvi.cli.terminal import working

if TYPE_CHECKING:
    import pandas as pd

    from gpucvi.cli.job import Job
    from gpucvi.cli.source import Matrix

_SCORES = "scores.csv"
_ROOM = 54  # characters that the candidates' columns share
_NOISE = {
    "assign": "went to the nearest cluster",
    "exclude": "were left out, so candidates are scored on different rows",
    "cluster": "were scored as one more cluster",
}

MetricName = StrEnum("MetricName", ["euclidean", "cosine", "correlation", "haversine", "manhattan"])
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
Metric = Annotated[MetricName | None, Option(help=options.METRIC_HELP)]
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
    metric: Metric = None,
    noise: Noise = NoiseName.assign,
    neighbors: options.Neighbors = options.SearchName.exact,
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
    """Score clusterings that you already have, by any of the indices."""
    arguments = options.collect(locals())
    with working() as report:
        from gpucvi.cli.job import Job, check_batch_options
        from gpucvi.cli.source import encode_source, read_source

        check_batch_options(scheduler, resume, out)
        names = _read_names(indices, arguments["metric"] or "euclidean", bool(truth or example))
        source = read_source(arguments, report, "--labels", labels, by_path=True)
        settings = {
            key: arguments[key] for key in ("metric", "noise", "seed", "neighbors", "backend")
        }
        settings = {"indices": names, **settings}
        job = Job("score", arguments, source, settings, [_SCORES])
        if job.was_finished():
            return
        with job.computing() as tasks:
            matrix = encode_source(source, arguments)
            known = None if source.truth is None else source.truth[matrix.usable]
            table = _score(matrix, known, settings, progress=report, **tasks)
    _deliver(job, matrix, known, table)


def _read_names(given: Sequence[str] | None, metric: str, has_truth: bool) -> list[str]:
    """Return the indices that --indices asks for."""
    from gpucvi.evaluation.evaluate import read_indices
    from gpucvi.indices.registry import EXTERNAL
    from gpucvi.io.table import split_names

    names = [name.lower().replace("-", "_") for name in split_names(given or (), ())]
    if "all" in names or not names:
        wanted = read_indices("all" if names else None, metric, False, has_truth)
    else:
        wanted = read_indices(names, metric, False, True)
    for index, _ in wanted:
        if index.name in EXTERNAL and not has_truth:
            raise ValueError(f"The {index.name} index compares with known classes; give --truth.")
    return [index.name for index, _ in wanted]


def _score(
    matrix: "Matrix", truth: Any, settings: dict[str, Any], **options: Any
) -> "pd.DataFrame":
    """Do as `evaluate` does, with the external indices on the rows that have a class."""
    import numpy as np
    import pandas as pd

    from gpucvi.backend import get_backend
    from gpucvi.evaluation.evaluate import evaluate
    from gpucvi.indices.registry import EXTERNAL, INTERNAL
    from gpucvi.io.labels import UNLABELLED

    X, metric, names, parts = matrix.X, matrix.metric, settings["indices"], []
    if settings["metric"] == "haversine" and X.shape[1] == 3:  # places alone, on the unit sphere
        x, y, z = X.T
        X, metric = np.c_[np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], "haversine"
    backend = get_backend(settings["backend"], X).name
    options |= {key: settings[key] for key in ("noise", "neighbors")} | {"metric": metric}
    options |= {"random_state": settings["seed"], "backend": backend}
    if inner := [name for name in names if name in INTERNAL]:
        parts.append(evaluate(X, matrix.partitions, indices=inner, **options))
    if truth is not None and (outer := [name for name in names if name in EXTERNAL]):
        known = truth != UNLABELLED
        given = {name: labels[known] for name, labels in matrix.partitions.items()}
        parts.append(evaluate(X[known, :1], given, indices=outer, truth=truth[known]))
    table = pd.DataFrame(index=parts[0].index)
    table["n_clusters"] = [len(pd.unique(a[a >= 0])) for a in matrix.partitions.values()]
    table["n_noise"] = [int((labels < 0).sum()) for labels in matrix.partitions.values()]
    for name in names:
        table[name] = parts[0 if name in INTERNAL else -1][name]
    reasons = zip(*(part.reason for part in parts), strict=True)
    table["reason"] = [" ".join(filter(None, both)) for both in reasons]
    best = parts[0].attrs["best"] | parts[-1].attrs["best"]
    table.attrs = {"best": best, "neighbors": parts[0].attrs["neighbors"], "backend": backend}
    table.attrs["indices"] = names
    return table


def _deliver(job: "Job", matrix: "Matrix", truth: Any, table: "pd.DataFrame") -> None:
    from gpucvi.indices.registry import find_index
    from gpucvi.io.encoding import encode_frame
    from gpucvi.io.labels import UNLABELLED
    from gpucvi.report.summary import Summary, by_reason, data_facts, run_facts

    flat, noise = table.reset_index(), job.arguments["noise"]
    n_known = None if truth is None else int((truth != UNLABELLED).sum())
    indices = {
        name: {"better": find_index(name).better, "best": table.attrs["best"][name]}
        for name in table.attrs["indices"]
    }
    answer = {"candidates": flat.to_dict("records"), "indices": indices, "noise": noise}
    answer |= {key: table.attrs[key] for key in ("neighbors", "backend")}
    record = job.record(
        answer | {"truth": n_known and {"n_rows": n_known}}, matrix.encoder, matrix.usable
    )

    facts = data_facts(record, "score")
    if table.n_noise.any():
        facts.append(("Noise", f"rows labelled -1 {_NOISE[noise]}"))
    if n_known and n_known < len(matrix.X):
        facts.append(("Truth", f"known for {count(n_known, 'row')}"))
    facts += [("Undefined", f"{names}: {why}") for why, names in by_reason(dict(table.reason))]
    facts += run_facts(record)
    legend = "; * marks each index's choice" * (len(table) > 1)
    headline = f"Scores of {count(len(table), 'clustering')}{legend}"
    summary = Summary(headline, facts, _lay_out(table, indices))
    job.finish(record, summary, lambda: {_SCORES: encode_frame(flat)})


def _lay_out(table: "pd.DataFrame", indices: dict[str, Any]) -> list[list[str]]:
    """Put the indices down and the candidates across, in as many blocks as the width takes."""
    from gpucvi.report.summary import format_number

    across = max(_ROOM // max(13, *(len(name) + 4 for name in table.index)), 1)
    across = math.ceil(len(table) / math.ceil(len(table) / across))
    rows: list[list[str]] = []
    for start in range(0, len(table), across):
        block = table.iloc[start : start + across]
        rows += [[]] * bool(start)
        rows.append(["", "better", *block.index])
        rows.append(["clusters", "", *(f"{n:,}" for n in block.n_clusters)])
        if table.n_noise.any():
            rows.append(["noise rows", "", *(f"{n:,}" for n in block.n_noise)])
        for name, entry in indices.items():
            best = entry["best"] if len(table) > 1 else ()
            cells = [
                "* " * (key in best) + format_number(v, ".5g") for key, v in block[name].items()
            ]
            rows.append([name, entry["better"], *cells])
    return rows
