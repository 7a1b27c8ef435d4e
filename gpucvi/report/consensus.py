"""A consensus as a summary and a page, from its record and its table."""

from typing import Any

import numpy as np

from gpucvi._runtime.wording import count
from gpucvi.data.preprocessing import Encoder
from gpucvi.report.page import Page, picture_rows
from gpucvi.report.scene import choose_rows, make_scene
from gpucvi.report.summary import Record, Summary, format_number
from gpucvi.report.traits import decode_rows
from gpucvi.selection.choices import SCALE_WORDS

_MOST_SHOWN = 10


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
    data: tuple[np.ndarray, np.ndarray, Encoder] | None,
    code: str,
) -> Page:
    """Describe a consensus. `data` is the rows as merged and as encoded, with their encoder."""
    scene = sample = None
    if data is not None:
        X, encoded, encoder = data
        rows = choose_rows(labels, picture_rows(X.shape[1]))
        sample = decode_rows(encoder, encoded[rows], labels[rows])
        points, titles = sample.X, sample.columns
        if len(titles) > 2 or sample.levels:  # they cannot be the axes, so draw what members saw
            points, titles = X[rows], encoder.names
            if record.get("scale") == "standard":
                spread = points.std(axis=0)
                points = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
        scene = make_scene(points, np.where(noise, -1, labels)[rows], len(X), titles)
    headline, origin = _headline(record)
    by_index = record["method"] == "dce_ivi"
    return Page(
        headline=headline,
        lead=f"A consensus of {count(len(labels), 'row')}, {origin}.",
        sizes=np.bincount(labels[labels >= 0]),
        scene=scene,
        sample=sample,
        verdict=_verdict(record),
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
    )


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
