"""`gpucvi ensemble` by the methods that need only labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from typer import BadParameter

from gpucvi.cli.job import Job, Outcome, format_number
from gpucvi.cli.source import Source, open_table
from gpucvi.io.cells import read_classes, read_text
from gpucvi.io.features import Features
from gpucvi.io.labels import UNLABELLED, Labelings, read_labelings
from gpucvi.io.table import Table, count, list_names, unique_names
from gpucvi.progress import Report

_MOST_SHOWN = 10


class ConsensusJob(Job):
    """A run that also writes each row's agreement, and that may have no measurements."""

    def add_agreement(self, values: np.ndarray) -> None:
        """Make the complete rows' agreement a column of labels.csv, before the --id columns."""
        source = self.source
        column = np.full(len(source.features.complete), np.nan)
        column[source.features.complete] = values
        columns = [pa.array(column, mask=np.isnan(column)), *source.ids.values()]
        names = unique_names(["agreement", *source.ids])
        self.source = replace(source, ids=dict(zip(names, columns, strict=True)))

    def _facts(self, record: dict[str, Any]) -> list[tuple[str, str]]:
        if record["columns"]:
            return super()._facts(record)
        own = {
            "Noise": f"{count(record['n_noise'], 'row')}, left without a cluster",
            "Data": f"{count(record['n_rows'], 'row')} of {record['source']}, "
            f"with the members {list_names(self.source.partitions)}",
        }
        return [(title, own.get(title, text)) for title, text in super()._facts(record)]


def read_label_source(
    file: Path | None,
    example: str | None,
    members: Sequence[str],
    report: Report,
    *,
    ids: Sequence[str] | None,
    truth: str | None,
    **layout: Any,
) -> Source:
    """Read members, in which an empty cell leaves a row out, and no measurements."""
    alone = file is None and example is None
    if alone and not (len(members) == 1 and Path(members[0]).is_file()):
        raise BadParameter(f"without a FILE, --members must name a file, not {members[0]!r}.")
    path = Path(members[0]) if alone else file
    table, known = open_table(path, example, report, ids, truth, layout)
    named = table.find(ids or (), "--id")
    classes = next(iter(known.arrays.values()), None)
    if classes is not None and (classes == UNLABELLED).all():
        raise ValueError(f"--truth names {truth!r}, which has no label for any row.")
    left_out: dict[str, str] = {}
    if alone:
        given, left_out = _all_labelings(table, [*named, *known.columns])
    else:
        given = read_labelings(table, members, "--members")
    return Source(
        table,
        Features(np.empty((table.n_rows, 0)), [], left_out, np.ones(table.n_rows, bool), {}),
        {name: read_text(table, name) for name in named},
        classes,
        given.arrays,
        [found for found in (path, given.file, known.file) if found is not None],
    )


def _all_labelings(table: Table, taken: list[str]) -> tuple[Labelings, dict[str, str]]:
    """Take every column that has no other use; return the reasons for leaving out any more."""
    arrays, left_out = {}, {}
    for name in table.columns:
        if name not in taken:
            labels = read_classes(table, name)
            if labels.max() + 1 == (labels != UNLABELLED).sum() or (labels == UNLABELLED).all():
                left_out[name] = "no value repeats"
            else:
                arrays[name] = labels
    if not arrays:
        raise ValueError(
            f"{table.source} has no column of labels in which a value repeats. "
            "Give one column for each clustering, and one line for each row."
        )
    return Labelings(arrays, list(arrays)), left_out


def merge(job: ConsensusJob, report: Report) -> Outcome:
    """Merge the source's members, or k-means members fitted to its data."""
    from gpucvi.cluster.kmeans import KMeans
    from gpucvi.ensemble.consensus import fit_consensus
    from gpucvi.ensemble.generation import default_numbers, make_members
    from gpucvi.ensemble.merger import check_options
    from gpucvi.geometry.partitions import Candidate, Candidates

    settings, X = job.settings, job.source.features.X
    method, k = settings["method"], settings["clusters"]
    try:
        check_options(method, k, None, settings["metric"])
    except ImportError as error:  # the user's to mend, so it needs no traceback
        raise RuntimeError(str(error)) from None
    shared = {"backend": settings["backend"], "random_state": settings["seed"]}
    if job.source.partitions:
        members = Candidates(
            Candidate(name, np.ma.masked_equal(labels, UNLABELLED))
            for name, labels in job.source.partitions.items()
        )
    else:
        report("Fitting k-means members")
        size = {"n_members": settings["n_members"]} if settings["n_members"] else {}
        model, numbers = KMeans(metric=settings["metric"]), default_numbers(len(X), k)
        members = make_members(X, model, n_clusters=numbers, **size, **shared)
    report(f"Merging {count(len(members), 'member')}")
    found = fit_consensus(members, method=method, n_clusters=k, **shared)
    job.add_agreement(found.row_agreement)

    clusters = found.clusters.reset_index()
    details = {
        "method": method,
        "reason": found.reason,
        "exact": found.exact,
        "approximation": found.approximation,
        "cluster_agreement": clusters.agreement.tolist(),
        "members": [{"name": name} | _summarise(members[name]) for name in members],
        "sample_size": None,
        "backend": found.backend,
        "engine": "native",
    }
    rows = [["Cluster", "rows", "agreement"]]
    rows += [
        [str(number), f"{n_rows:,}", format_number(agreement, ".3f")]
        for number, n_rows, agreement in clusters.head(_MOST_SHOWN).itertuples(index=False)
    ]
    facts = [("Method", method), ("Number", found.reason)]
    facts += [("Not exact", found.approximation)] if found.approximation else []
    answer = count(found.n_clusters, "cluster") if found.n_clusters else "No cluster"
    headline = f"{answer}, merged from {count(len(members), 'member')}"
    return Outcome(found.labels, found.labels < 0, details, clusters, headline, facts, rows)


def _summarise(labels: Any) -> dict[str, Any]:
    held = np.ma.compressed(labels) if labels is not None else np.empty(0, np.int32)
    return {
        "n_clusters": int(held.max(initial=-1)) + 1,
        "n_rows": len(held),
        "n_noise": int((held < 0).sum()),
    }
