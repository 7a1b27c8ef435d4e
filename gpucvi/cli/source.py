"""From a command's input options to the rows that it works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import typer

from gpucvi.io.cells import read_text
from gpucvi.io.examples import TRUTH, make_example
from gpucvi.io.features import Features, choose_features
from gpucvi.io.formats import read_table
from gpucvi.io.labels import UNLABELLED, Labelings, read_labelings
from gpucvi.io.output import encode_csv, fingerprint
from gpucvi.io.table import Table, list_names
from gpucvi.progress import Report


@dataclass(frozen=True)
class Source:
    """The user's data. Labels cover the complete rows; `ids` cover all rows."""

    table: Table
    features: Features
    ids: dict[str, Any]
    truth: np.ndarray | None
    partitions: dict[str, np.ndarray]
    files: list[Path]

    def fingerprint(self, settings: dict[str, Any]) -> str:
        """Digest the data as it was read, with a command's settings."""
        arrays = [self.features.X, self.features.complete, *self.partitions.values()]
        arrays += [] if self.truth is None else [self.truth]
        arrays += [np.frombuffer(encode_csv(self.ids), np.uint8)] if self.ids else []
        return fingerprint([settings, self.features.names, list(self.partitions)], arrays)

    def check_metric(self, metric: str) -> None:
        """Name a row that has no direction by its place in the file, which the library cannot."""
        if metric == "cosine" and not (nonzero := self.features.X.any(axis=1)).all():
            row = np.flatnonzero(self.features.complete)[nonzero.argmin()]
            raise ValueError(
                f"{self.table.source}, {self.table.locate(int(row))} is all zeros, so it has no "
                "cosine distance. Delete such rows, or use --metric euclidean."
            )


def read_source(
    file: Path | None,
    example: str | None,
    report: Report,
    *,
    columns: Sequence[str] | None,
    ignore: Sequence[str] | None,
    ids: Sequence[str] | None,
    truth: str | None,
    part: str | None,
    header: bool | None,
    decimal: str | None,
    partitions: tuple[str, Sequence[str] | None] = ("", None),
) -> Source:
    """Read the file or the example. `partitions` is an option that gives labels, and its value."""
    layout = {"part": part, "header": header, "decimal": decimal}
    table, known = open_table(file, example, report, ids, truth, layout)
    named = table.find(ids or (), "--id")
    option, wanted = partitions
    given = read_labelings(table, wanted or (), option)
    uses = ("--id", named), (option, given.columns), ("--truth", known.columns)
    reserved = {name: f"named by {use}" for use, names in uses for name in names}
    if file is None:
        reserved[TRUTH] = "the true clusters"
    features = choose_features(table, columns=columns or (), ignore=ignore or (), reserved=reserved)

    classes = next((labels[features.complete] for labels in known.arrays.values()), None)
    if classes is not None and (classes == UNLABELLED).all():
        raise ValueError(f"--truth names {truth!r}, which has no label for any complete row.")
    return Source(
        table,
        features,
        {name: read_text(table, name) for name in named},
        classes,
        of_complete_rows(given.arrays, table, features, option),
        [path for path in (file, given.file, known.file) if path is not None],
    )


def open_table(
    file: Path | None,
    example: str | None,
    report: Report,
    ids: Sequence[str] | None,
    truth: str | None,
    layout: Mapping[str, Any],
) -> tuple[Table, Labelings]:
    """Return the table of the file or the example, and its one column of known classes, if any."""
    if (file is None) == (example is None):
        raise typer.BadParameter("give either a FILE or --example NAME, such as --example moons.")
    if layout["decimal"] not in (None, ".", ","):
        raise typer.BadParameter(f"--decimal must be '.' or ',', not {layout['decimal']!r}.")
    if file is None:
        table, truth = make_example(str(example)), truth or TRUTH
    else:
        if file.is_file():
            report(f"Reading {file}")
        table = read_table(file, as_text=[*(ids or ()), *([truth] if truth else [])], **layout)
    known = read_labelings(table, [truth] if truth else (), "--truth")
    if len(known.arrays) > 1:
        raise ValueError(
            f"--truth needs one column of labels, but {truth!r} gives {list_names(known.arrays)}."
        )
    return table, known


def of_complete_rows(
    arrays: dict[str, np.ndarray], table: Table, features: Features, option: str
) -> dict[str, np.ndarray]:
    """Keep the labels of the complete rows, each of which must have one."""
    for name, labels in arrays.items():
        if (gaps := (labels == UNLABELLED) & features.complete).any():
            raise ValueError(
                f"{option}: column {name!r} has no label for {table.source}, "
                f"{table.locate(int(gaps.argmax()))}. Give that row a label, or -1 for noise."
            )
    return {name: labels[features.complete] for name, labels in arrays.items()}
