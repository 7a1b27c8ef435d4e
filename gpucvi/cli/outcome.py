"""The answer of a command that clusters, and how it is saved and summarised."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import gpucvi
from gpucvi._runtime.wording import count
from gpucvi.cli.job import Job
from gpucvi.cli.terminal import Facts
from gpucvi.io.encoding import encode_frame, encode_rows
from gpucvi.io.folder import CANDIDATES, LABELS, count_labels
from gpucvi.io.labels import UNLABELLED
from gpucvi.report.page import Page, write_page

_REPORT = "report.html"
FILES = _REPORT, LABELS, CANDIDATES
_MOST_SIZES = 12


@dataclass(frozen=True)
class Outcome:
    """A command's answer for the complete rows, and how to present it."""

    labels: np.ndarray  # -1 only where there is no cluster at all
    noise: np.ndarray
    details: dict[str, Any]  # for result.json
    candidates: Any  # a DataFrame, for candidates.csv
    headline: str
    facts: Facts
    rows: list[list[str]]  # a short table for the terminal, header first
    more_columns: dict[str, np.ndarray] = field(default_factory=dict)  # for labels.csv
    more_files: Callable[[], dict[str, bytes]] = dict  # called only if there is a folder


def compare(truth: np.ndarray | None, labels: np.ndarray) -> dict[str, Any] | None:
    """Score labels against the truth, on the rows that have one."""
    if truth is None:
        return None
    known = truth != UNLABELLED
    pair = truth[known], labels[known]
    return {
        "n_rows": int(known.sum()),
        "ari": gpucvi.adjusted_rand_score(*pair, backend="cpu"),
        "nmi": gpucvi.normalized_mutual_info_score(*pair, backend="cpu"),
        "ca": gpucvi.purity_score(*pair, backend="cpu"),
    }


def deliver(job: Job, outcome: Outcome, make_page: Callable[[], Page]) -> None:
    """Finish a job with its outcome."""
    record = job.record(count_labels(outcome.labels, outcome.noise) | outcome.details)
    source, facts = job.source, _facts(job, record)

    def encode_files() -> dict[str, bytes]:
        columns = {"cluster": outcome.labels, "noise": outcome.noise, **outcome.more_columns}
        page = replace(_with_facts(make_page(), facts), subject=source.table.source)
        return {
            LABELS: encode_rows(columns, source.features.complete, source.ids),
            CANDIDATES: encode_frame(outcome.candidates),
            _REPORT: write_page(page).encode(),
            **outcome.more_files(),
        }

    job.finish(record, encode_files, outcome.headline, [*outcome.facts, *facts], outcome.rows)


def _facts(job: Job, record: dict[str, Any]) -> Facts:
    sizes, n_rows, facts = record["cluster_sizes"], len(job.source.features.X), []
    if sizes:
        more = " ..." if len(sizes) > _MOST_SIZES else ""
        facts.append(("Sizes", "  ".join(f"{n:,}" for n in sizes[:_MOST_SIZES]) + more))
    if sizes and (n_noise := record["n_noise"]):
        assigned = f" ({n_noise / n_rows:.1%}), put in the nearest cluster and marked"
        fate = assigned if sum(sizes) == n_rows else ", left without a cluster"
        facts.append(("Noise", count(n_noise, "row") + fate))
    if truth := record["truth"]:
        scores = ", ".join(f"{key.upper()} {truth[key]:.3f}" for key in ("ari", "nmi", "ca"))
        part = f", on {count(truth['n_rows'], 'labelled row')}" * (truth["n_rows"] < n_rows)
        facts.append(("Truth", scores + part))
    facts += job.data_facts("cluster")
    if record["sample_size"]:
        facts.append(("Sample", f"settings were judged on {record['sample_size']:,} rows"))
    return facts + job.run_facts(record)


def _with_facts(page: Page, facts: Facts) -> Page:
    """Put the summary's facts ahead of a page's own, without what the page says elsewhere."""
    told = {title for title, _ in facts}
    new = [(title, text) for title, text in facts if title != "Sizes" and text not in page.notes]
    return replace(page, facts=new + [fact for fact in page.facts if fact[0] not in told])
