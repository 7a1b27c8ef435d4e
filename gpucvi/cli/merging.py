"""The work of `gpucvi ensemble`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi._runtime.wording import count
from gpucvi.cli.job import Job
from gpucvi.cli.outcome import FILES, Outcome, compare, deliver
from gpucvi.cli.reproduce import write_ensemble
from gpucvi.cli.source import Arguments, Source, read_members, read_source
from gpucvi.cli.terminal import format_number
from gpucvi.data.partitions import Candidate, Candidates
from gpucvi.ensemble.merger import check_options
from gpucvi.io.labels import UNLABELLED
from gpucvi.report.page import Page, Sample, picture_rows
from gpucvi.report.rows import choose_rows
from gpucvi.report.scene import make_scene
from gpucvi.report.selection import VIEWS

_MOST_SHOWN = 10


def run(arguments: Arguments, method: str, report: Report) -> Callable[[], None]:
    """Merge the members, and return the step that writes and prints the result."""
    by_index, members = method == "dce_ivi", arguments["members"]
    if members and not by_index:
        source = read_members(arguments, report)
    else:
        source = read_source(arguments, report, "--members", members)
    settings = {"command": "ensemble", "seed": arguments["seed"]}
    settings |= {key: arguments[key].value for key in ("metric", "backend", "neighbors")}
    if not by_index:
        settings |= {"method": method} | {key: arguments[key] for key in ("clusters", "n_members")}
    job = Job(arguments, source, settings, FILES)
    with job.computing():
        outcome = (_by_index if by_index else _by_labels)(source, settings, report)
        outcome.details["truth"] = compare(source.truth, outcome.labels)
    return lambda: deliver(job, outcome, lambda: _describe(outcome, source, arguments))


def _by_index(source: Source, settings: dict[str, Any], report: Report) -> Outcome:
    """Merge by DCE-IVI, and give every row a cluster if there is any."""
    X, given, seed = source.features.X, source.partitions or None, settings["seed"]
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
    rows = [
        [row.name, format_number(row.n_clusters, ".0f"), format_number(row.noise, ".1%")]
        for row in members.itertuples()
    ]
    score = format_number(merged.score_, ".4g")
    facts = [("Index", f"{score} (lower is better) at the threshold {merged.threshold_:.2f}")]
    if merged.scale_ != "raw":
        facts.append(("Members", f"fitted with the columns {VIEWS[merged.scale_]}"))
    return Outcome(
        labels,
        noise,
        details,
        merged.table_,
        _headline(merged.n_clusters_, len(members)),
        facts,
        _shorten(["Member", "clusters", "noise"], rows),
    )


def _by_labels(source: Source, settings: dict[str, Any], report: Report) -> Outcome:
    """Merge the source's members, or k-means members fitted to its data."""
    X, method, k = source.features.X, settings["method"], settings["clusters"]
    try:
        check_options(method, k, None, settings["metric"])
    except ImportError as error:  # the user's to mend, so it needs no traceback
        raise RuntimeError(str(error)) from None
    shared = {"backend": settings["backend"], "random_state": settings["seed"]}
    if source.partitions:
        members = Candidates(
            Candidate(name, np.ma.masked_equal(labels, UNLABELLED))
            for name, labels in source.partitions.items()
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
        "members": [{"name": name} | _summarise(members[name]) for name in members],
        "sample_size": None,
        "backend": found.backend,
        "engine": "native",
    }
    rows = [
        [str(number), f"{n_rows:,}", format_number(agreement, ".3f")]
        for number, n_rows, agreement in clusters.itertuples(index=False)
    ]
    facts = [("Method", method), ("Number", found.reason)]
    facts += [("Not exact", found.approximation)] if found.approximation else []
    return Outcome(
        found.labels,
        found.labels < 0,
        details,
        clusters,
        _headline(found.n_clusters, len(members)),
        facts,
        _shorten(["Cluster", "rows", "agreement"], rows),
        more_columns={"agreement": np.nan_to_num(found.row_agreement, nan=-1)},
    )


def _summarise(labels: Any) -> dict[str, Any]:
    held = np.ma.compressed(labels) if labels is not None else np.empty(0, np.int32)
    return {
        "n_clusters": int(held.max(initial=-1)) + 1,
        "n_rows": len(held),
        "n_noise": int((held < 0).sum()),
    }


def _headline(n_clusters: int, n_members: int) -> str:
    answer = count(n_clusters, "cluster") if n_clusters else "No cluster"
    return f"{answer}, merged from {count(n_members, 'member')}"


def _shorten(header: list[str], rows: list[list[str]]) -> list[list[str]]:
    rest = [[f"and {len(rows) - _MOST_SHOWN:,} more"]] * (len(rows) > _MOST_SHOWN)
    return [header, *rows[:_MOST_SHOWN], *rest]


def _describe(outcome: Outcome, source: Source, arguments: Arguments) -> Page:
    """Describe a consensus, with a picture if there are measurements."""
    X, names, labels = source.features.X, source.features.names, outcome.labels
    scene = sample = None
    if names:
        rows = choose_rows(labels, picture_rows(len(names)))
        sample = Sample(X[rows], labels[rows], names)
        points = sample.X  # drawn as the members saw them, unless the columns can be the axes
        if outcome.details.get("scale") == "standard" and len(names) > 2:
            spread = points.std(axis=0)
            points = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
        scene = make_scene(points, np.where(outcome.noise, -1, labels)[rows], len(X), names)
    headline, _, origin = outcome.headline.partition(", ")
    method, table = outcome.details["method"], outcome.candidates
    by_index, chosen = method == "dce_ivi", None
    if by_index:
        chosen = table.threshold.tolist().index(outcome.details["threshold"])
    return Page(
        headline=headline,
        lead=f"A consensus of {count(len(labels), 'row')}, {origin}.",
        sizes=np.bincount(labels[labels >= 0]),
        scene=scene,
        sample=sample,
        verdict=_verdict(outcome),
        table=table,
        table_title="The candidates" if by_index else "Agreement within each cluster",
        table_guide=(
            "Each distinct result, under its lowest threshold. The lowest score wins."
            if by_index
            else "How often the members join two rows of the cluster, from 0 to 1."
        ),
        chosen=chosen,
        code=write_ensemble(source, arguments, by_index),
        facts=outcome.facts,
    )


def _verdict(outcome: Outcome) -> tuple[str, str]:
    """Say how far the members agree, which is all that a consensus knows of its own worth."""
    caution = "A consensus shows what its members share, even in data without clusters."
    shares = np.array(outcome.details.get("cluster_agreement", []), float)
    if not (known := ~np.isnan(shares)).any():
        return "Not tested against chance", f"{caution} gpucvi select tests that."
    mean = np.average(shares[known], weights=outcome.candidates["size"][known])
    return f"The members join two rows of a cluster {mean:.0%} of the time", caution
