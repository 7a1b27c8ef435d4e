"""A `Selection` as a summary, a picture and a page."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi._runtime.files import remove_partials, replace_file
from gpucvi._runtime.wording import count
from gpucvi.data.frames import on_host
from gpucvi.data.roles import find_coordinates
from gpucvi.explain import Excerpt, describe_clusters
from gpucvi.explain.gathering import measure_rows
from gpucvi.report.code import write_call
from gpucvi.report.explorer import make_dots
from gpucvi.report.levels import Level
from gpucvi.report.page import Page, write_page, write_summary
from gpucvi.report.scatter import draw_clusters
from gpucvi.report.scene import map_rows
from gpucvi.report.summary import Facts, Summary, list_clusters, run_facts
from gpucvi.report.verdict import (
    explain_terms,
    judge,
    list_levels,
    name_level,
    write_headline,
    write_lead,
)
from gpucvi.report.wording import UNDESCRIBED
from gpucvi.selection.choices import SCALE_WORDS
from gpucvi.selection.result import Alternative, Selection

_DEFAULTS = {"criterion": "agreement", "metric": "euclidean", "neighbors": "auto", "scale": "auto"}
_MARK = b'<main class="gpucvi whole">'
_READING = "# X is the data that was clustered, with its rows in the same order."
_TEXT = "\n# text holds one string for each row, or names a column of X."


def plot(best: Selection, X: Any, ax: Any) -> Any:
    """Do the work of `Selection.plot`."""
    _check_rows(best, X)
    scene = map_rows(best.excerpt, on_host(best.labels), on_host(best.noise))
    return draw_clusters(scene, ax, write_headline(best))


def to_html(best: Selection, X: Any) -> str:
    """Do the work of `Selection.to_html`."""
    return write_page(make_page(best, X))


def to_card(best: Selection) -> str:
    """Return the summary that a notebook shows."""
    return write_summary(make_page(best, with_levels=False), list_levels(best))


def report(best: Selection, path: str | os.PathLike[str], X: Any, force: bool) -> Path:
    """Do the work of `Selection.report`."""
    file = Path(path).expanduser()
    if file.is_dir():
        raise ValueError(f"{file} is a folder. Give a file's name, such as {file / 'report.html'}.")
    if file.exists() and not force:
        with file.open("rb") as earlier:
            if _MARK not in earlier.read(1 << 16):
                raise FileExistsError(
                    f"{file} exists, and is not a gpucvi report. Give another name, or force=True."
                )
    content = to_html(best, X).encode(errors="replace")
    file.parent.mkdir(parents=True, exist_ok=True)
    remove_partials(file.parent)
    replace_file(file, content)
    return file


def summarise(best: Selection) -> Summary:
    """Say what the page says first: the answer, how sure it is, and what the clusters are."""
    verdict = judge(best)
    facts = [("Answer", write_lead(best)), ("Verdict", f"{verdict.title}. {verdict.text}")]
    rows = list_clusters(best.clusters, best.confidence)
    facts += list_levels(best)
    if rows and best.excerpt.measurements is None and best.excerpt.texts is None:
        facts.append(("Descriptions", UNDESCRIBED))
    return Summary(write_headline(best), facts, rows)


def make_page(
    best: Selection,
    X: Any = None,
    reading: str | None = None,
    ids: Mapping[str, Any] | None = None,
    text_name: str = "text",
    *,
    with_levels: bool = True,
) -> Page:
    """Say all about a selection. `reading` is the Python that makes X; `ids` are Arrow arrays."""
    _check_rows(best, X)
    excerpt = best.excerpt if X is None else _with_columns(best, X)
    shown = [each for each in best.levels if with_levels or each.name == best.name]
    levels = [_describe(best, each, excerpt) for each in shown]
    answer = [each.name for each in shown].index(best.name)
    labelings = [levels[answer].labels, *(each.labels for each in levels)]
    certainty = on_host(best.certainty) if best.n_clusters > 1 else None
    lead = write_lead(best)
    if reading is None:
        reading = _READING + _TEXT * (excerpt.texts is not None)
    table, guide = _list_candidates(best)
    return Page(
        headline=write_headline(best),
        lead=lead,
        verdict=judge(best),
        levels=levels,
        answer=answer,
        dots=make_dots(excerpt, labelings, on_host(best.noise), certainty, ids, text_name),
        excerpt=excerpt,
        notes=[note for note in best.notes if note not in lead and not _is_outdated(best, note)],
        table=table,
        table_title=f"The {count(len(table), 'candidate')} behind the answer",
        table_guide=guide,
        chosen=0,
        code=f"import gpucvi\n\n{reading}\n{_write_choice(best)}",
        facts=_facts(best, int(levels[answer].sizes.sum())),
        terms=explain_terms(best),
    )


def _is_outdated(best: Selection, note: str) -> bool:
    """Tell whether a note says that categories were used, though the view left them out."""
    return bool(best.view.ignored) and note.startswith("Used as categories")


def _check_rows(best: Selection, X: Any) -> None:
    if X is not None and (n := X.shape[0] if hasattr(X, "shape") else len(X)) != len(best.labels):
        raise ValueError(
            f"X has {n:,} rows, but {len(best.labels):,} were clustered. Give the same data."
        )


def _with_columns(best: Selection, X: Any) -> Excerpt:
    """Return the excerpt, with the columns from X if it was saved without them."""
    if (excerpt := best.excerpt).measurements is not None:
        return excerpt
    labels = [on_host(level.labels, excerpt.rows) for level in best.levels]
    ignored, has_text = best.view.ignored, excerpt.texts is not None
    found = measure_rows(X, best.encoder, excerpt.rows, labels, ignored, excerpt.seed, has_text)
    return excerpt if found is None else replace(excerpt, measurements=found)


def _describe(best: Selection, level: Alternative, excerpt: Excerpt) -> Level:
    labels, is_answer = on_host(level.labels), level.name == best.name
    if excerpt is best.excerpt:
        found = best.describe(None if is_answer else labels)
    else:
        certainty = on_host(best.certainty) if is_answer else None
        found = describe_clusters(excerpt, labels, certainty, level.confidence)
    words = name_level(best, level)
    return Level(labels, found.clusters, found.profiles, found.terms, *words, level.confidence)


def _list_candidates(best: Selection) -> tuple[Any, str]:
    """Return the table with the answer first, and the words that explain its columns."""
    table = best.table.iloc[(best.table.index != best.name).argsort(kind="stable")].copy()
    table.loc[best.name, "confidence"] = best.confidence
    index = f"{best.criterion} index"
    meanings = {
        "n_clusters": "",
        "noise": "Noise is the share of the rows that the algorithm left out of every cluster.",
        "confidence": "",
        "merit": "Merit ranks the candidates: it is higher for one that agrees with the "
        "clusterings that are most likely to be right.",
        "score": f"The {index} chose among them.",
        "reason": "A reason says why a candidate could not win." * any(table.reason),
    }
    if np.isnan(table.merit.iloc[0]):  # one cluster is weighed by its confidence alone
        del meanings["merit"]
    if best.criterion == "agreement":
        del meanings["score"]  # it is the merit
    table = table[list(meanings)].rename(columns={"n_clusters": "clusters", "score": index})
    guide = " ".join(filter(None, ["The answer is always first.", *meanings.values()]))
    return table.rename_axis("name").reset_index(), guide


def _write_choice(best: Selection) -> str:
    """Write the call that makes this selection again."""
    given = not best.from_pool
    options = {key: value for key, value in best.options.items() if value != _DEFAULTS.get(key)}
    if find_coordinates(best.columns or []):  # for which the default is not "euclidean"
        options["metric"] = best.metric
    others = ["levels = [each.labels for each in best.levels]"] if best.alternatives else []
    lines = []
    if given:
        lines.append("# candidates holds the clusterings that were given to choose from.")
    if best.options["time_budget"] is not None:
        lines.append("# With a time budget, what is tried depends on the machine's speed.")
    named = ["text=text"] * (best.excerpt.texts is not None) + ["candidates=candidates"] * given
    lines.append(write_call("best = gpucvi.select", ["X", *named], options))
    return "\n".join(
        [
            *lines,
            "labels = best.labels  # one for each row of X; -1 for a row without usable values",
            *others,
        ]
    )


def _facts(best: Selection, n_rows: int) -> Facts:
    shape = f"{count(n_rows, 'row')} and {count(best.n_features, 'column')}"
    facts = [
        ("Data", shape),
        ("Winner", best.name),
        ("Distance", f"{best.metric}, with the columns {SCALE_WORDS[best.scale]}"),
    ]
    run = {key: getattr(best, key) for key in ("sample_size", "backend", "engine")}
    return facts + run_facts(run | {"seed": best.options["random_state"]})
