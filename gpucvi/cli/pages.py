"""The report.html of the commands that cluster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import gpucvi
from gpucvi.cli.source import Source
from gpucvi.io.table import count
from gpucvi.report.page import Page, Sample, picture_rows, write_call, write_page, write_value
from gpucvi.report.rows import choose_rows
from gpucvi.report.scene import make_scene

if TYPE_CHECKING:
    from gpucvi.cli.job import Outcome

_NOT_REPEATED = "Sizes", "Saved"
_MOST_LISTED = 24
_LAYOUT = "part", "header", "decimal"
_OF_OUTPUT = "file", "out", "as_json", "force", "backend", "scheduler", "resume"
_FLAGS = {"ids": "id", "part": "sheet"}


def encode_page(page: Page, source: Source, facts: list[tuple[str, str]]) -> bytes:
    """Write a page, with the facts of the summary in the terminal ahead of its own."""
    told = {title for title, _ in facts}
    facts = [fact for fact in facts if fact[0] not in _NOT_REPEATED and fact[1] not in page.notes]
    facts += [fact for fact in page.facts if fact[0] not in told]
    return write_page(replace(page, subject=source.table.source, facts=facts)).encode()


def select_page(best: Any, source: Source, given: Mapping[str, Any]) -> Page:
    """Describe a selection. `given` holds the command's arguments."""
    from gpucvi.selection.showing import make_page

    page = make_page(best, source.features.X, source.features.names, _write_reading(source, given))
    return replace(page, code=_write_command("select", given)) if source.partitions else page


def ensemble_page(outcome: "Outcome", source: Source, given: Mapping[str, Any]) -> Page:
    """Describe a consensus, with a picture if there are measurements."""
    X, names, labels = source.features.X, source.features.names, outcome.labels
    scene = sample = None
    if names:
        rows = choose_rows(labels, picture_rows(len(names)))
        sample = Sample(X[rows], labels[rows], names)
        scene = make_scene(sample.X, np.where(outcome.noise, -1, labels)[rows], len(X), names)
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
        code=_write_ensemble(source, given, by_index),
        facts=[*outcome.facts, ("Report by", f"gpucvi {gpucvi.__version__}")],
    )


def _verdict(outcome: "Outcome") -> tuple[str, str]:
    """Say how far the members agree, which is all that a consensus knows of its own worth."""
    caution = "A consensus shows what its members share, even in data without clusters."
    shares = np.array(outcome.details.get("cluster_agreement", []), float)
    if not (known := ~np.isnan(shares)).any():
        return "Not tested against chance", f"{caution} gpucvi select tests that."
    mean = np.average(shares[known], weights=outcome.candidates["size"][known])
    return f"The members join two rows of a cluster {mean:.0%} of the time", caution


def _write_reading(source: Source, given: Mapping[str, Any]) -> str:
    """Write the Python that reads the same rows and columns."""
    features, file = source.features, given["file"]
    options = {"example": given["example"] and str(given["example"])}
    options |= {name: given[name] for name in _LAYOUT}
    if given["columns"] or len(features.names) <= max(_MOST_LISTED, len(features.left_out)):
        options["columns"] = features.names
    elif features.left_out:
        options["ignore"] = list(features.left_out)
    return write_call("X = gpucvi.read_features", [repr(str(file))] if file else [], options)


def _write_ensemble(source: Source, given: Mapping[str, Any], by_index: bool) -> str:
    if by_index and not given["members"]:
        options = {"metric": str(given["metric"]), "random_state": given["seed"]}
        if given["neighbors"] != "exact":
            options["neighbors"] = str(given["neighbors"])
        merging = write_call("merged = gpucvi.DCEIVI", [], options)
        return (
            f"import gpucvi\n\n{_write_reading(source, given)}\n{merging}.fit(X)\n"
            "labels = merged.labels_  # -1 is noise"
        )
    return _write_command("ensemble", given)


def _write_command(command: str, given: Mapping[str, Any]) -> str:
    """Write the command as Python, where it does more than one call of the library."""
    words = [command, *([str(given["file"])] if given["file"] else [])]
    for name, value in given.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if name in _OF_OUTPUT or value is None:
            continue
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        else:
            words += [
                f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])
            ]
    words.append("--out=again")
    return f"from gpucvi.cli import main\n\nmain({write_value(words)})"
