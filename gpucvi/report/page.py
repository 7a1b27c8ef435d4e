"""The report, one HTML file that needs nothing else, and the cards that a notebook shows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpucvi import __version__
from gpucvi.report.colours import colour
from gpucvi.report.scene import Scene, choose_rows, describe_share
from gpucvi.report.summary import Facts
from gpucvi.report.svg import draw
from gpucvi.report.templating import render, tabulate, write
from gpucvi.report.traits import Sample, find_traits, rows_for_traits

_PICTURE_ROWS = 20_000
_THUMBNAIL_ROWS = 3000
_ROWS_IN_CARD = 30
_MOST_CLUSTERS, _CLUSTERS_IN_NOTEBOOK, _MOST_CANDIDATES = 100, 12, 2000


def picture_rows(n_columns: int) -> int:
    """Return how many rows a page should be made from."""
    return min(_PICTURE_ROWS, 2 * rows_for_traits(n_columns))


class OtherAnswer(NamedTuple):
    """Another answer, with its labels of the rows in the scene."""

    headline: str
    text: str
    labels: np.ndarray


@dataclass(frozen=True)
class Page:
    """All that a report says. Parts that are empty are left out."""

    headline: str
    lead: str
    sizes: np.ndarray  # of the clusters
    scene: Scene | None
    sample: Sample | None
    table: Any  # a DataFrame
    table_title: str
    table_guide: str
    code: str
    subject: str = ""  # what the data is called
    confidence: float | None = None
    verdict: tuple[str, str] | None = None  # a few words on how sure the answer is, and more
    doubtful: bool = False
    notes: Sequence[str] = ()
    alternatives: Sequence[OtherAnswer] | None = None  # None if none were sought
    chosen: int | None = None  # the answer's row in the table
    facts: Sequence[tuple[str, str]] = ()

    def with_facts(self, facts: Facts) -> "Page":
        """Put a summary's facts ahead of the page's own, without what the page says elsewhere."""
        told = {title for title, _ in facts}
        new = [fact for fact in facts if fact[0] != "Sizes" and fact[1] not in self.notes]
        return replace(self, facts=new + [fact for fact in self.facts if fact[0] not in told])


def write_page(page: Page) -> str:
    """Return the whole report."""
    others = [(each, _thumbnail(page.scene, each.labels)) for each in page.alternatives or ()]
    facts = [*page.facts, ("Report by", f"gpucvi {__version__}")]
    table = tabulate(_without_blanks(page.table), _MOST_CANDIDATES)
    return render(
        "report.html", **_essentials(page, _MOST_CLUSTERS), others=others, table=table, facts=facts
    )


def write_summary(page: Page) -> str:
    """Return the answer, the picture and the clusters, as a fragment without scripts."""
    return render("summary.html", **_essentials(page, _CLUSTERS_IN_NOTEBOOK))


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


def _essentials(page: Page, most: int) -> dict[str, Any]:
    sizes, sample, traits = page.sizes, page.sample, {}
    shown = np.sort(np.argsort(-sizes, kind="stable")[:most]).tolist()
    if sample is not None:
        traits = find_traits(sample.X, sample.labels, sizes, sample.columns, shown, sample.levels)
    return {
        "page": page,
        "picture": page.scene and draw(page.scene),
        "caption": page.scene and _caption(page.scene),
        "clusters": [
            (c, colour(c), f"{sizes[c]:,}", _percent(sizes[c] / sizes.sum()), traits.get(c))
            for c in shown
        ],
        "sampled": sample and describe_share(len(sample.X), int(sizes.sum())),
        "percent": _percent,
    }


def _caption(scene: Scene) -> str:
    share = describe_share(len(scene.points), scene.n_rows)
    parts = {
        f"Each dot is a row{f'; {share} are shown' if share else ''}.": True,
        "Grey dots are noise.": (scene.labels < 0).any(),
        "Height means nothing: it only spreads the dots out.": scene.plane.is_strip,
        "The columns are flattened to two axes, so clusters that overlap here may be apart in "
        "the data.": scene.plane.axes is not None,
    }
    return " ".join(text for text, applies in parts.items() if applies)


def _thumbnail(scene: Scene | None, labels: np.ndarray) -> dict[str, Any] | None:
    if scene is None:
        return None
    rows = choose_rows(labels, _THUMBNAIL_ROWS)
    return draw(replace(scene, points=scene.points[rows], labels=labels[rows]), boldness=2)


def _percent(share: float) -> str:
    if 1e-9 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"
