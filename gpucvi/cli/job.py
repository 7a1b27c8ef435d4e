"""What the commands that cluster have in common: the checks before, and the output after."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.cli.batch import ResumableFolder
from gpucvi.cli.pages import encode_page
from gpucvi.cli.source import Source
from gpucvi.cli.terminal import show
from gpucvi.io.labels import UNLABELLED
from gpucvi.io.output import FORMAT_VERSION, ResultFolder, encode_json
from gpucvi.io.records import CANDIDATES, LABELS, count_labels, encode_frame, encode_rows, versions
from gpucvi.io.table import count, list_names
from gpucvi.report.page import Page

_REPORT = "report.html"
_MOST_SIZES = 12


@dataclass(frozen=True)
class Outcome:
    """A command's answer for the complete rows, and how to present it."""

    labels: np.ndarray  # -1 only where there is no cluster at all
    noise: np.ndarray
    details: dict[str, Any]  # for result.json
    candidates: Any  # a DataFrame, for candidates.csv
    headline: str
    facts: list[tuple[str, str]]
    rows: list[list[str]]  # a short table for the terminal, header first
    more_files: Callable[[], dict[str, bytes]] = dict  # called only if there is a folder


class Job:
    """One run of a command. Making it vets the settings and the output folder."""

    def __init__(
        self,
        source: Source,
        settings: dict[str, Any],
        out: Path | None,
        force: bool,
        more_files: Sequence[str] = (),
        resume: bool = False,
    ) -> None:
        self.source, self.settings, self.folder = source, settings, None
        get_backend(settings["backend"])
        source.check_metric(settings["metric"])
        if out is not None:
            run = source.fingerprint(settings)
            names = [_REPORT, LABELS, CANDIDATES, *more_files]
            kind = ResumableFolder if resume else ResultFolder
            self.folder = kind(out, names, run, force, source.files)

    def compare(self, labels: np.ndarray) -> dict[str, Any] | None:
        """Score labels against the truth, on the rows that have one."""
        if self.source.truth is None:
            return None
        known = self.source.truth != UNLABELLED
        pair = self.source.truth[known], labels[known]
        return {
            "n_rows": int(known.sum()),
            "ari": gpucvi.adjusted_rand_score(*pair, backend="cpu"),
            "nmi": gpucvi.normalized_mutual_info_score(*pair, backend="cpu"),
            "ca": gpucvi.purity_score(*pair, backend="cpu"),
        }

    def finish(
        self,
        outcome: Outcome,
        truth: dict[str, Any] | None,
        warnings: list[str],
        as_json: bool,
        page: Callable[[], Page],
    ) -> None:
        """Write the folder, and print the summary or the JSON."""
        record = {
            "format_version": FORMAT_VERSION,
            "command": self.settings["command"],
            **count_labels(outcome.labels, outcome.noise),
            **outcome.details,
            "truth": truth,
            **describe_source(self.source, [*outcome.details.get("notes", ()), *warnings]),
            "metric": self.settings["metric"],
            "seed": self.settings["seed"],
            "versions": versions(),
        }
        if self.folder is not None:
            columns = {"cluster": outcome.labels, "noise": outcome.noise}
            files = {
                LABELS: encode_rows(columns, self.source.features.complete, self.source.ids),
                CANDIDATES: encode_frame(outcome.candidates),
                _REPORT: encode_page(page(), self.source, self._facts(record)),
                **outcome.more_files(),
            }
            record = self.folder.write(files, record)
        if as_json:
            print(encode_json(record))
        else:
            show(outcome.headline, [*outcome.facts, *self._facts(record)], outcome.rows)

    def _facts(self, record: dict[str, Any]) -> list[tuple[str, str]]:
        sizes, facts = record["cluster_sizes"], []
        n_rows = record["n_rows"] - record["n_missing"]
        if sizes:
            more = " ..." if len(sizes) > _MOST_SIZES else ""
            facts.append(("Sizes", "  ".join(f"{n:,}" for n in sizes[:_MOST_SIZES]) + more))
        if sizes and record["n_noise"]:
            noise = f"{count(record['n_noise'], 'row')} ({record['n_noise'] / n_rows:.1%})"
            facts.append(("Noise", f"{noise}, put in the nearest cluster and marked"))
        if truth := record["truth"]:
            scores = ", ".join(f"{key.upper()} {truth[key]:.3f}" for key in ("ari", "nmi", "ca"))
            part = f", on {count(truth['n_rows'], 'labelled row')}" * (truth["n_rows"] < n_rows)
            facts.append(("Truth", scores + part))
        facts += source_facts(record, "no cluster for")
        if record["sample_size"]:
            facts.append(("Sample", f"settings were judged on {record['sample_size']:,} rows"))
        facts += [("Note", note) for note in record["notes"]]
        if record.get("neighbors") == "approximate":
            facts.append(("Neighbours", "approximate"))
        facts.append(("Ran on", f"{record['backend']} ({record['engine']}), seed {record['seed']}"))
        if self.folder is None:
            return [*facts, ("Saved", "nothing; add --out DIR to write the labels")]
        return [*facts, ("Saved", f"{', '.join(self.folder.names)} in {self.folder.path}")]


def describe_source(source: Source, warnings: list[str]) -> dict[str, Any]:
    """Return what a result records of the data: what was read, used and left out."""
    features = source.features
    return {
        "source": source.table.source,
        "n_rows": len(features.complete),
        "n_missing": len(features.complete) - len(features.X),
        "missing": features.gaps,
        "columns": features.names,
        "left_out": features.left_out,
        "notes": [*source.table.notes, *dict.fromkeys(warnings)],
    }


def source_facts(record: dict[str, Any], fate: str) -> list[tuple[str, str]]:
    """Put that record in words; `fate` says what became of the rows with gaps."""
    names, n_rows = record["columns"], record["n_rows"] - record["n_missing"]
    shape = f"{count(n_rows, 'row')} and {count(len(names), 'column')}"
    facts = [("Data", f"{shape} of {record['source']}: {list_names(names)}")]
    reasons: dict[str, list[str]] = {}
    for name, reason in record["left_out"].items():
        reasons.setdefault(reason, []).append(name)
    facts += [("Left out", f"{list_names(found)} ({why})") for why, found in reasons.items()]
    if record["n_missing"]:
        rows = count(record["n_missing"], "row")
        facts.append(("Missing", f"{fate} {rows} with gaps in {list_names(record['missing'])}"))
    return facts


def format_number(value: float, spec: str) -> str:
    """Format a number for the terminal, with a dash for NaN."""
    return "-" if value != value else format(value, spec)
