"""A `Selection` as a summary, a picture and a page."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi._runtime.files import remove_partials, replace_file
from gpucvi._runtime.wording import count
from gpucvi.data.frames import as_table, on_host, to_host
from gpucvi.data.partitions import GIVEN
from gpucvi.data.preprocessing.cells import is_anndata
from gpucvi.data.roles import find_coordinates
from gpucvi.data.validation import is_sparse
from gpucvi.report.code import write_call
from gpucvi.report.page import OtherAnswer, Page, picture_rows, write_page, write_summary
from gpucvi.report.scatter import PLOTTED_ROWS, draw_clusters
from gpucvi.report.scene import Scene, choose_rows, make_scene
from gpucvi.report.summary import Facts, Summary, format_number, run_facts
from gpucvi.report.traits import Sample, decode_rows
from gpucvi.selection.choices import SCALE_WORDS
from gpucvi.selection.result import Selection
from gpucvi.selection.unusable import labelled_only

_HIGH, _FAIR = 0.8, 0.55
_DEFAULTS = {"criterion": "agreement", "metric": "euclidean", "neighbors": "exact", "scale": "auto"}
_SPECS = ".0f", ".1%", ".1f", ".4g"  # of the clusters, noise, support and score in a summary
_MARK = b'<main class="gpucvi whole">'


def plot(best: Selection, X: Any, ax: Any) -> Any:
    """Do the work of `Selection.plot`."""
    title = f"{count(best.n_clusters, 'cluster')}{'' if best.supported else ', not supported'}"
    return draw_clusters(_lay_out(best, X, PLOTTED_ROWS)[0], ax, title)


def to_html(best: Selection, X: Any) -> str:
    """Do the work of `Selection.to_html`."""
    return write_page(make_page(best, X))


def to_card(best: Selection) -> str:
    """Return the summary that a notebook shows."""
    return write_summary(make_page(best))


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
    content = to_html(best, X).encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    remove_partials(file.parent)
    replace_file(file, content)
    return file


def summarise(best: Selection) -> Summary:
    """Name the answer, how sure it is, and the candidates that came closest."""
    table = best.table.rename_axis("name").reset_index()
    title, leaders = "Best candidates", table.head(10)
    # Many settings find the same clusters, so the best of each count says more than the top five.
    if best.from_pool:
        title = "Best for each number of clusters"
        leaders = table[(table.reason == "") | (table.name == best.name)]
        leaders = leaders.drop_duplicates("n_clusters").head(5)
    rows = [[title, "clusters", "noise", "support", best.criterion]]
    rows += [
        [row.name, *map(format_number, (row.n_clusters, row.noise, row.support, row.score), _SPECS)]
        for row in leaders.itertuples()
    ]
    meaning = "how well other algorithms and settings agree"
    facts = [
        ("Confidence", f"{format_number(best.confidence, '.2f')} of 1: {meaning}"),
        ("Supported", "yes" if best.supported else "no; do not rely on these clusters"),
        ("View", f"{best.scale}: the columns {SCALE_WORDS[best.scale]}"),
    ]
    facts += [
        (f"Alternative {number}", f"{count(each.n_clusters, 'cluster')}, by {each.name}")
        for number, each in enumerate(best.alternatives, 1)
    ]
    origin = f", found by {best.name}" * (best.name != "one cluster")
    return Summary(count(best.n_clusters, "cluster") + origin, facts, rows)


def make_page(
    best: Selection,
    X: Any = None,
    reading: str = "# X is the data that was clustered, with its rows in the same order.",
) -> Page:
    """Say all about a selection. `reading` is the Python that makes X."""
    scene, rows, sample = _lay_out(best, X, picture_rows(best.encoder.width))
    best = labelled_only(best)
    labels, table = on_host(best.labels), best.table.rename_axis("name").reset_index()
    guide = (
        "The answer is highlighted. Support is how often other settings find the same clusters; "
        "merit adds how cleanly they part."
    )
    if best.criterion == "agreement":
        table = table.drop(columns="score")  # it is the merit
    else:
        table = table.rename(columns={"score": f"{best.criterion} score"})
    return Page(
        headline=_headline(best),
        lead=_lead(best, len(labels)),
        confidence=best.confidence,
        verdict=_verdict(best),
        doubtful=not best.supported or best.confidence < _FAIR,
        notes=best.notes,
        sizes=np.bincount(labels),
        scene=scene,
        sample=sample,
        alternatives=[
            OtherAnswer(
                count(each.n_clusters, "cluster"),
                f"{each.name}. Support: {each.support:.1f}.",
                on_host(each.labels, rows),
            )
            for each in best.alternatives
        ],
        table=table.drop(columns="algorithm").rename(columns={"n_clusters": "clusters"}),
        table_title="The candidates",
        table_guide=guide,
        chosen=table.name.tolist().index(best.name),
        code=f"import gpucvi\n\n{reading}\n{_write_choice(best)}",
        facts=_facts(best, len(labels)),
    )


def _lay_out(best: Selection, X: Any, most: int) -> tuple[Scene, np.ndarray, Sample | None]:
    """Return a scene of X or else of the landmarks, its rows, and those in their own units.

    The rows are numbered among those that have a cluster.
    """
    encoder, is_labelled = best.encoder, on_host(best.labels) >= 0
    best = labelled_only(best)
    labels = on_host(best.labels)
    if X is None:
        kept = choose_rows(best.landmarks.labels, most)
        rows, seen = best.landmarks.rows[kept], best.landmarks.points[kept]
        own = _undo_view(best, seen)
    else:
        if (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)) != len(is_labelled):
            raise ValueError(
                f"X has {n_rows:,} rows, but {len(is_labelled):,} were clustered. "
                "Give the same data."
            )
        rows = choose_rows(labels, most)
        part = _take(as_table(X), np.flatnonzero(is_labelled)[rows])
        seen = on_host(best.transform(part, backend="cpu"))
        uncentred = (
            replace(encoder, metric="euclidean") if best.metric == "correlation" else encoder
        )
        own = on_host(uncentred.encode(part).X)
    sample = None if own is None else decode_rows(encoder, own, labels[rows])
    if sample is not None and len(sample.columns) <= 2 and not sample.levels:
        points, titles = sample.X, list(sample.columns)
    else:
        how = "{}, scaled" if best.view.components is None else "principal axis {1}"
        points, titles = seen, [how.format(name, j) for j, name in enumerate(encoder.names, 1)]
    marked = np.where(on_host(best.noise, rows), -1, labels[rows])
    return make_scene(points, marked, len(labels), titles[: points.shape[1]]), rows, sample


def _take(X: Any, rows: np.ndarray) -> Any:
    if is_anndata(X):
        return X[rows].to_memory() if X.isbacked else X[rows].copy()
    return X.tocsr()[rows] if is_sparse(X) else to_host(X, rows)


def _undo_view(best: Selection, seen: np.ndarray) -> np.ndarray | None:
    """Undo the view, unless it has lost something: the rows' lengths, axes or columns."""
    view = best.view
    if best.encoder.encoded_metric == "cosine" or view.components is not None or view.ignored:
        return None
    return seen if view.scale is None else seen * view.scale + view.center


def _headline(best: Selection) -> str:
    if best.n_clusters == 1:
        return "One cluster"
    return count(best.n_clusters, "cluster") + ("" if best.supported else ", without support")


def _lead(best: Selection, n_rows: int) -> str:
    rows = count(n_rows, "row")
    if best.n_clusters == 1:
        return f"The {rows} {'is' if n_rows == 1 else 'are'} best left as one group."
    judge = (
        "agreement among algorithms"
        if best.criterion == "agreement"
        else f"the {best.criterion} index"
    )
    origin = f"is “{best.name}”" if best.algorithm == GIVEN else f"comes from {best.algorithm}"
    text = (
        f"The {rows} {'fall' if best.supported else 'were split'} into {best.n_clusters:,} groups. "
        f"Judged by {judge}, the best of {count(len(best.table), 'candidate')} {origin}."
    )
    if n_noise := int(best.noise.sum()):
        text += f" It calls {count(n_noise, 'row')} noise; each is put in its nearest cluster."
    return text


def _verdict(best: Selection) -> tuple[str, str]:
    if not best.supported:
        return "Do not rely on this", (
            "It is the best of the candidates that were allowed, but the data does not bear it out."
        )
    level = 0 if best.confidence >= _HIGH else 1 if best.confidence >= _FAIR else 2
    splits = (
        "Different algorithms and settings find these clusters again, and they part cleanly.",
        "The main structure is likely real, but borders and the exact number are open to doubt.",
        "The evidence is weak. Treat these clusters as one possible reading of the data.",
    )
    whole = (
        "No split that was tried stands out from what data without clusters gives.",
        "Some splits look plausible, but so do those of data without clusters.",
        "Clusters cannot be ruled out: the best splits are listed among the candidates.",
    )
    words = f"{('High', 'Moderate', 'Low')[level]} confidence"
    return words, (whole if best.n_clusters == 1 else splits)[level]


def _write_choice(best: Selection) -> str:
    """Write the call that makes this selection again."""
    given = not best.from_pool
    options = {key: value for key, value in best.options.items() if value != _DEFAULTS.get(key)}
    if find_coordinates(best.columns or []):  # for which the default is not "euclidean"
        options["metric"] = best.metric
    others = ["others = [each.labels for each in best.alternatives]"] if best.alternatives else []
    lines = []
    if given:
        lines.append("# candidates holds the clusterings that were given to choose from.")
    if best.options["time_budget"] is not None:
        lines.append("# With a time budget, what is tried depends on the machine's speed.")
    lines.append(
        write_call("best = gpucvi.select", ["X", *["candidates=candidates"] * given], options)
    )
    return "\n".join([*lines, "labels = best.labels", *others])


def _facts(best: Selection, n_rows: int) -> Facts:
    shape = f"{count(n_rows, 'row')} and {count(best.n_features, 'column')}"
    facts = [
        ("Data", shape),
        ("Winner", best.name),
        ("Distance", f"{best.metric}, with the columns {SCALE_WORDS[best.scale]}"),
    ]
    run = {key: getattr(best, key) for key in ("sample_size", "backend", "engine")}
    return facts + run_facts(run | {"seed": best.options["random_state"]})
