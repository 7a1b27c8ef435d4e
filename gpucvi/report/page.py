"""The report, one HTML file that needs nothing else, and the cards that a notebook shows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi import __version__
from gpucvi._runtime.wording import count
from gpucvi.explain.excerpt import GENE, Excerpt
from gpucvi.report.explorer import Dots, describe_map, encode
from gpucvi.report.flow import draw_flow
from gpucvi.report.levels import Level, Overlap, colour_levels
from gpucvi.report.profiles import tabulate_profiles
from gpucvi.report.scene import Scene, choose_rows
from gpucvi.report.summary import Facts, Verdict, unsaid
from gpucvi.report.svg import draw
from gpucvi.report.templating import render, tabulate, write
from gpucvi.report.wording import UNDESCRIBED, decimal, join_words, percent

_STILL_ROWS = 5000  # dots in a picture that needs no script
_ROWS_IN_CARD, _CLUSTERS_IN_CARD = 30, 12
_MOST_CANDIDATES = 2000
_MOST_LISTED, _MOST_LISTED_ELSEWHERE = 2000, 1000  # clusters of the answer, and of another level
_SHORT_QUOTE = 20  # characters, as of an id, which needs no line of its own
_QUOTES = 450  # typical rows of a level whose cells are shown


@dataclass(frozen=True)
class Page:
    """All that a report says. Parts that are empty are left out."""

    headline: str
    lead: str
    verdict: Verdict
    levels: Sequence[Level]  # from coarse to fine
    answer: int  # its place among the levels
    dots: Dots | None
    excerpt: Excerpt | None  # from which the clusters were described
    table: Any  # a DataFrame
    table_title: str
    table_guide: str
    code: str
    subject: str = ""  # what the data is called
    notes: Sequence[str] = ()
    chosen: int | None = None  # the answer's row in the table
    facts: Sequence[tuple[str, str]] = ()
    terms: Sequence[tuple[str, str]] = ()

    def with_facts(self, facts: Facts) -> "Page":
        """Put a summary's facts ahead of the page's own, without what the page says elsewhere."""
        told, new = {title for title, _ in facts}, unsaid(facts, " ".join([self.lead, *self.notes]))
        return replace(self, facts=new + [fact for fact in self.facts if fact[0] not in told])


class _Entry(NamedTuple):
    """A cluster in the list."""

    number: int
    figures: str
    is_doubtful: bool
    description: str
    origin: str
    typical: str
    examples: list[tuple[int, str]]


def write_page(page: Page) -> str:
    """Return the whole report."""
    colours, dots = colour_levels(page.levels, page.answer), page.dots
    measurements = page.excerpt.measurements if page.excerpt else None
    levels = [
        _present(
            page, at, colours[at], _MOST_LISTED if at == page.answer else _MOST_LISTED_ELSEWHERE
        )
        | {"profiles": tabulate_profiles(level, measurements)}
        for at, level in enumerate(page.levels)
    ]
    return render(
        "report.html",
        page=page,
        levels=levels,
        flow=draw_flow(page.levels, colours),
        map_data=dots and encode(describe_map(dots, page.levels, page.answer, colours)),
        still=dots and draw(_thinned(dots.scene)),
        titles=dots and dots.scene.plane.titles,
        caption=dots and _caption(dots.scene, page),
        privacy=dots and _disclose(dots),
        table=tabulate(_without_blanks(page.table), _MOST_CANDIDATES),
        facts=[*page.facts, ("Report by", f"gpucvi {__version__}")],
        terms=page.terms,
    )


def write_summary(page: Page, others: Facts) -> str:
    """Return the answer, the map and the clusters, as a fragment without scripts, ids or text."""
    scene = page.dots and _thinned(page.dots.scene)
    colours = colour_levels([page.levels[page.answer]], 0)[0]
    return render(
        "summary.html",
        page=page,
        picture=scene and draw(scene),
        caption=scene and _caption(scene, page),
        answer=_present(replace(page, dots=None), page.answer, colours, _CLUSTERS_IN_CARD),
        others=others,
    )


def write_card(result: Any, table_name: str) -> str:
    """Return the HTML of a result's short fields and one of its tables."""
    declared = fields(result) if is_dataclass(result) else ()
    values = {field.name: getattr(result, field.name) for field in declared if field.repr}
    facts = [
        (name, text)
        for name, value in values.items()
        if value is not None and not getattr(value, "ndim", 0) and (text := write(value))
    ]
    frame = getattr(result, table_name)
    frame = frame.reset_index() if frame.index.name else frame
    table = tabulate(_without_blanks(frame), _ROWS_IN_CARD)
    return render("card.html", title=type(result).__name__, facts=facts, table=table)


def _without_blanks(frame: Any) -> Any:
    """Drop the parameters, which names repeat, and the reasons if there are none."""
    blank = "reason" in frame and not frame["reason"].astype(bool).any()
    return frame.drop(columns=["params", *["reason"] * blank], errors="ignore")


def _present(page: Page, at: int, colours: list[str], most: int) -> dict[str, Any]:
    """Return what the templates show of one level."""
    level, answer = page.levels[at], page.levels[page.answer]
    k = len(level.sizes)
    overlap = Overlap(answer, level) if level is not answer and len(answer.sizes) > 1 else None
    entries = _list_clusters(level, most, overlap.origins() if overlap else {}, page.dots)
    n_doubtful = int(level.doubtful.sum())
    guide = {
        f"These are the {len(entries):,} largest.": len(entries) < k,
        _explain_descriptions(page.excerpt): page.excerpt is not None,
        f"Doubtful, and not to be relied on: {n_doubtful:,} of {k:,}.": n_doubtful,
    }
    return {
        "number": at,
        "level": level,
        "is_answer": level is answer,
        "title": count(k, "cluster"),
        "confidence": decimal(level.confidence),
        "colours": colours,
        "changes": overlap.describe() if overlap else "",
        "entries": entries,
        "guide": " ".join(text for text, applies in guide.items() if applies),
    }


def _explain_descriptions(excerpt: Excerpt | None) -> str:
    said = []
    if excerpt and excerpt.measurements:
        of_genes = excerpt.measurements.columns[0].kind == GENE
        said.append(
            "Each is named by the genes that it expresses more than the others do."
            if of_genes
            else "A range holds the middle 80% of a cluster's rows."
        )
    if excerpt and excerpt.texts:
        said.append("Keywords are words that many of a cluster's texts have, and few others.")
    return " ".join(said) or (UNDESCRIBED if excerpt else "")


def _list_clusters(
    level: Level, most: int, origins: dict[int, str], dots: Dots | None
) -> list[_Entry]:
    if len(level.sizes) < 2:
        return []
    entries, shown, total = [], level.largest(most), level.sizes.sum()
    n_quotes = _QUOTES // len(shown) if dots and dots.cells else 0
    for number, own in zip(shown, level.clusters.iloc[shown].itertuples(), strict=True):
        figures = f"{count(own.size, 'row')}, {percent(own.size / total)}"
        figures += f" · confidence {decimal(own.confidence)}" * (own.confidence == own.confidence)
        rows = list(own.typical_rows)
        quotes = [(row, dots.quote(row)) for row in rows[:n_quotes] if dots]
        quotes = [(row, text) for row, text in quotes if text]
        # A description ends with the typical rows where nothing else tells the cluster apart.
        typical = ", ".join(map(str, rows))
        typical *= not own.description.endswith(typical)
        if quotes and max(len(text) for _, text in quotes) <= _SHORT_QUOTE:
            typical, quotes = ", ".join(f"{row} ({text})" for row, text in quotes), []
        origin, is_doubtful = origins.get(number, ""), bool(level.doubtful[number])
        entries.append(
            _Entry(number, figures, is_doubtful, own.description, origin, typical, quotes)
        )
    return entries


def _thinned(scene: Scene) -> Scene:
    firsts = np.unique(scene.labels, return_index=True)[1]
    rows = np.union1d(choose_rows(scene.labels, _STILL_ROWS), firsts)
    return replace(scene, points=scene.points[rows], labels=scene.labels[rows])


def _caption(scene: Scene, page: Page) -> str:
    plane, has_split = scene.plane, len(page.levels[page.answer].sizes) > 1
    n_outside = int(scene.outside.sum())
    parts = {
        "Each dot is a row.": True,
        f"The map shows a sample of {len(scene.points):,} of the {scene.n_rows:,} rows"
        f"{', with some of every cluster' * has_split}.": len(scene.points) < scene.n_rows,
        "Similar rows lie together; long distances and areas mean nothing.": not plane.has_units,
        "Height means nothing: it only spreads the dots out.": plane.is_strip,
        "The axes are the two directions in which the rows vary most.": plane.axes is not None,
        "Grey dots are noise: rows that belong to no cluster.": (scene.labels < 0).any(),
        f"Far outside the frame: {count(n_outside, 'dot')}.": n_outside,
    }
    return " ".join(text for text, applies in parts.items() if applies)


def _disclose(dots: Dots) -> str:
    """Say which of the user's ids and texts the file holds."""
    if not dots.cells:
        return ""
    names = join_words([f"“{name}”" for name in dots.cells])
    return (
        f"This file holds the values of {names} for {count(len(dots.rows), 'row')}. "
        "Share it as you would share that data."
    )
