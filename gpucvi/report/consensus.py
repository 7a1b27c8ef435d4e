"""A consensus as a summary and a page, from its record and its table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.explain import Excerpt, describe_clusters
from gpucvi.report.explorer import make_dots
from gpucvi.report.levels import Level
from gpucvi.report.page import Page
from gpucvi.report.summary import Record, Summary, Verdict, format_number
from gpucvi.selection.choices import SCALE_WORDS

_MOST_SHOWN = 10
_TERMS = [
    ("Consensus", "One clustering that keeps together the rows that most members keep together."),
    ("Member", "One of the clusterings that were merged."),
    ("Row", "Rows are numbered from 0, in the order of the data, as in labels.csv."),
]
_TERMS_OF_INDEX = [
    ("Score", "The DCE-IVI index, which is lower for dense clusters that lie well apart."),
    ("Threshold", "The share of the members that must join two rows for them to be linked."),
]


def summarise(record: Record) -> Summary:
    """Name the answer and how it was chosen, and list the members or the clusters."""
    if record["method"] == "dce_ivi":
        score = format_number(record["score"], ".4g")
        facts = [("Index", f"{score} (lower is better) at the threshold {record['threshold']:.2f}")]
        if record["scale"] != "raw":
            facts.append(("Members", f"fitted with the columns {SCALE_WORDS[record['scale']]}"))
        header = ["Member", "clusters", "noise"]
        rows = [
            [m["name"], format_number(m["n_clusters"], ".0f"), format_number(m["noise"], ".1%")]
            for m in record["members"]
        ]
    else:
        facts = [("Method", record["method"]), ("Number", record["reason"])]
        facts += [("Not exact", record["approximation"])] if record["approximation"] else []
        header = ["Cluster", "rows", "agreement"]
        clusters = zip(record["cluster_sizes"], record["cluster_agreement"], strict=True)
        rows = [
            [str(number), f"{n_rows:,}", format_number(agreement, ".3f")]
            for number, (n_rows, agreement) in enumerate(clusters)
        ]
    rest = [[f"and {len(rows) - _MOST_SHOWN:,} more"]] * (len(rows) > _MOST_SHOWN)
    return Summary(", ".join(_headline(record)), facts, [header, *rows[:_MOST_SHOWN], *rest])


def make_page(
    record: Record,
    table: Any,
    labels: np.ndarray,
    noise: np.ndarray,
    excerpt: Excerpt | None,
    ids: Mapping[str, Any],
    code: str,
) -> Page:
    """Describe a consensus of all rows. There is no `excerpt` if only labels were read."""
    if excerpt is None:
        level, dots = Level(labels, _count_clusters(labels)), None
    else:
        level = Level(labels, *describe_clusters(excerpt, labels)[:2])
        dots = make_dots(excerpt, [labels], noise, None, ids)
    headline, origin = _headline(record)
    by_index = record["method"] == "dce_ivi"
    return Page(
        headline=headline,
        lead=f"A consensus of {count(record['n_rows'] - record['n_missing'], 'row')}, {origin}.",
        verdict=Verdict(*_verdict(record)),
        levels=[level],
        answer=0,
        dots=dots,
        excerpt=excerpt,
        table=table,
        table_title="The candidates" if by_index else "Agreement within each cluster",
        table_guide=(
            "Each distinct result, under its lowest threshold. The lowest score wins."
            if by_index
            else "How often the members join two rows of the cluster, from 0 to 1."
        ),
        chosen=table.threshold.tolist().index(record["threshold"]) if by_index else None,
        code=code,
        facts=summarise(record).facts,
        terms=_TERMS + _TERMS_OF_INDEX * by_index,
    )


def _count_clusters(labels: np.ndarray) -> Any:
    import pandas as pd

    sizes = np.bincount(labels[labels >= 0])
    blank = {"confidence": np.nan, "typical_rows": [()] * len(sizes), "description": ""}
    return pd.DataFrame({"size": sizes} | blank)


def _headline(record: Record) -> tuple[str, str]:
    answer = count(record["n_clusters"], "cluster") if record["n_clusters"] else "No cluster"
    return answer, f"merged from {count(len(record['members']), 'member')}"


def _verdict(record: Record) -> tuple[str, str]:
    """Say how far the members agree, which is all that a consensus knows of its own worth."""
    caution = "A consensus shows what its members share, even in data without clusters."
    shares = np.array(record.get("cluster_agreement", []), float)
    if not (known := ~np.isnan(shares)).any():
        return "Not tested against chance", f"{caution} gpucvi select tests that."
    mean = np.average(shares[known], weights=np.array(record["cluster_sizes"])[known])
    return f"The members join two rows of a cluster {mean:.0%} of the time", caution
