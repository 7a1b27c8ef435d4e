"""The summary of a result, which the terminal and the page both show.

Facts are worded from a record, which is what result.json holds, so all three say the same.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gpucvi._runtime.wording import count
from gpucvi.io.table import list_names, number_names
from gpucvi.report.wording import decimal, find_doubtful

Facts = list[tuple[str, str]]  # titles and texts
Record = Mapping[str, Any]

_MOST_SIZES = 12


class Summary(NamedTuple):
    """A result in a few lines."""

    headline: str
    facts: Facts
    rows: list[list[str]]  # a short table, header first


class Verdict(NamedTuple):
    """How far an answer can be trusted, in a few words and in a sentence."""

    title: str
    text: str
    is_warning: bool = False


def list_clusters(clusters: Any, confidence: float) -> list[list[str]]:
    """Return the table of the largest clusters, header first; nothing if there is only one."""
    if len(clusters) < 2:
        return []
    doubtful = find_doubtful(clusters, confidence)
    shown = clusters.nlargest(_MOST_SIZES, "size").sort_index()
    rows = [
        [
            str(own.Index),
            f"{own.size:,}",
            "doubtful " * bool(doubtful[own.Index]) + decimal(own.confidence),
            own.description,
        ]
        for own in shown.itertuples()
    ]
    more = len(clusters) - len(shown)
    rest = [["", "", "", f"and {count(more, 'smaller cluster')}"]] * bool(more)
    return [["Cluster", "rows", "confidence", "description"], *rows, *rest]


def clustering_facts(record: Record) -> Facts:
    """Say how large the clusters are, what data they are of, and how they were computed."""
    sizes, n_rows, facts = record["cluster_sizes"], record["n_rows"] - record["n_missing"], []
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
    return facts + data_facts(record, "cluster") + run_facts(record)


def data_facts(record: Record, result: str) -> Facts:
    """Say what was read and how it was used; rows without a usable value get no `result`."""
    rows, names = count(record["n_rows"] - record["n_missing"], "row"), record["columns"]
    part = f" ({record['part']})" if record["part"] else ""
    data = f"{rows} and {count(record['n_columns'], 'column')} of {record['source']}{part}"
    if not record["n_columns"]:
        members = list_names(member["name"] for member in record["members"])
        data = f"{rows} of {record['source']}, with the members {members}"
    has_names = names != number_names(len(names))
    facts = [("Data", data + f": {list_names(names)}" * has_names)]
    uses = {n: use for n, use in record["column_uses"].items() if n not in record["left_out"]}
    if set(uses.values()) - {"number"}:
        facts += [("Used as", f"{use}: {found}") for use, found in by_reason(uses)]
    facts += [("Left out", f"{found} ({why})") for why, found in by_reason(record["left_out"])]
    if record["n_missing"]:
        rows = count(record["n_missing"], "row")
        facts.append(("Missing", f"no {result} for {rows} without usable values"))
    return facts


def unsaid(facts: Facts, said: str) -> Facts:
    """Drop the sizes, which the list of clusters gives, and the notes that are part of `said`."""
    return [(a, b) for a, b in facts if a != "Sizes" and not (a == "Note" and b in said)]


def other_notes(notes: Iterable[str]) -> list[str]:
    """Drop the library's notes on the use of columns and rows, which `data_facts` tells."""
    told = re.compile(r"Used as |Left out: |[\d,]+ rows? could not be clustered")
    return [note for note in notes if not told.match(note)]


def run_facts(record: Record) -> Facts:
    """Say how the result was computed."""
    facts = []
    if record.get("sample_size"):
        facts.append(("Sample", f"settings were judged on {record['sample_size']:,} rows"))
    facts += [("Note", note) for note in record.get("notes", ())]
    if record.get("neighbors") == "approximate":
        facts.append(("Neighbours", "approximate"))
    how = f" ({record['engine']}), seed {record['seed']}" if "engine" in record else ""
    return [*facts, ("Ran on", record["backend"] + how)]


def by_reason(reasons: dict[str, str]) -> list[tuple[str, str]]:
    """Return each reason once, with a list of the names that have it."""
    return [
        (reason, list_names(name for name in reasons if reasons[name] == reason))
        for reason in dict.fromkeys(reasons.values())
        if reason
    ]


def format_number(value: float, spec: str) -> str:
    """Format a number for the terminal, with a dash for NaN."""
    return "-" if value != value else format(value, spec)
