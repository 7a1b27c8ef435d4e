"""From a command's input options to the rows that it works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typer import BadParameter

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi.cli.options import Arguments
from gpucvi.io.cells import read_text
from gpucvi.io.encoding import encode_csv
from gpucvi.io.examples import TRUTH, make_example
from gpucvi.io.features import Features, check_last_label, choose_features
from gpucvi.io.folder import fingerprint
from gpucvi.io.formats import read_table
from gpucvi.io.labels import UNLABELLED, Labelings, find_labelings, read_labelings
from gpucvi.io.table import Table, list_names
from gpucvi.report.code import write_call

LAYOUT = "part", "header", "decimal"
_MOST_LISTED = 24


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

    def compare(self, labels: np.ndarray) -> dict[str, Any] | None:
        """Score labels against the truth, on the rows that have one."""
        if self.truth is None:
            return None
        known = self.truth != UNLABELLED
        pair = self.truth[known], labels[known]
        return {
            "n_rows": int(known.sum()),
            "ari": gpucvi.adjusted_rand_score(*pair, backend="cpu"),
            "nmi": gpucvi.normalized_mutual_info_score(*pair, backend="cpu"),
            "ca": gpucvi.purity_score(*pair, backend="cpu"),
        }

    def check_metric(self, metric: str) -> None:
        """Name a row that has no direction by its place in the file, which the library cannot."""
        if metric == "cosine" and not (nonzero := self.features.X.any(axis=1)).all():
            row = np.flatnonzero(self.features.complete)[nonzero.argmin()]
            raise ValueError(
                f"{self.table.source}, {self.table.locate(int(row))} is all zeros, so it has no "
                "cosine distance. Delete such rows, or use --metric euclidean."
            )


def read_source(
    arguments: Arguments,
    report: Report,
    option: str,
    wanted: Sequence[str] | None,
    *,
    by_path: bool = False,
) -> Source:
    """Read the file or the example, with labels as `read_labelings` takes them."""
    table, ids, known = _open(arguments, report, wanted or ())
    given = read_labelings(table, wanted or (), option, by_path=by_path)
    uses = ("--id", ids), (option, given.columns), ("--truth", known.columns)
    reserved = {name: f"named by {use}" for use, names in uses for name in names}
    if arguments["file"] is None:
        reserved[TRUTH] = "the true clusters"
    chosen = {key: arguments[key] or () for key in ("columns", "ignore")}
    features = choose_features(table, **chosen, reserved=reserved)
    for name, labels in given.arrays.items():
        if (gaps := (labels == UNLABELLED) & features.complete).any():
            raise ValueError(
                f"{option}: {name!r} has no label for {table.source}, "
                f"{table.locate(int(gaps.argmax()))}. Give that row a label, or -1 for noise."
            )
    return _gather(arguments, table, features, ids, known, given)


def write_reading(source: Source, given: Arguments) -> str:
    """Write the Python that reads the same rows and columns."""
    features, file = source.features, given["file"]
    options = {"example": given["example"] and str(given["example"])}
    options |= {name: given[name] for name in LAYOUT} | {"part": source.table.part}
    if given["columns"] or len(features.names) <= max(_MOST_LISTED, len(features.left_out)):
        options["columns"] = features.names
    elif features.left_out:
        options["ignore"] = list(features.left_out)
    return write_call("X = gpucvi.read_features", [repr(str(file))] if file else [], options)


def read_members(arguments: Arguments, report: Report) -> Source:
    """Read --members, in which an empty cell leaves a row out, and no measurements."""
    members, left_out = arguments["members"], dict[str, str]()
    if arguments["file"] is None and arguments["example"] is None:
        if len(members) > 1 or not Path(members[0]).is_file():
            raise BadParameter(f"without a FILE, --members must name a file, not {members[0]!r}.")
        arguments = {**arguments, "file": Path(members[0])}
        table, ids, known = _open(arguments, report, ["*"])
        check_last_label(table)
        arrays, left_out = find_labelings(table, [*ids, *known.columns])
        given = Labelings(arrays, [], [])
        if len(table.columns) > table.n_rows:
            table.notes.append("Each column was taken for a member. If each row is, transpose it.")
    else:
        table, ids, known = _open(arguments, report, members)
        given = read_labelings(table, members, "--members")
    features = Features(np.empty((table.n_rows, 0)), [], left_out, np.ones(table.n_rows, bool), {})
    return _gather(arguments, table, features, ids, known, given)


def _open(
    arguments: Arguments, report: Report, labels: Sequence[str]
) -> tuple[Table, list[str], Labelings]:
    """Return the table, its --id columns, and its one column of known classes, if any."""
    file, example, truth, decimal = map(arguments.get, ("file", "example", "truth", "decimal"))
    if (file is None) == (example is None):
        raise BadParameter("give either a FILE or --example NAME, such as --example moons.")
    if decimal not in (None, ".", ","):
        raise BadParameter(f"--decimal must be '.' or ',', not {decimal!r}.")
    ids, truths = arguments.get("ids") or (), [truth] if truth else []
    if file is None:
        table, truths = make_example(str(example)), truths or [TRUTH]
    else:
        if file.is_file():
            report(f"Reading {file}")
        layout = {key: arguments[key] for key in LAYOUT}
        table = read_table(file, as_text=[*ids, *truths, *labels], **layout)
    known = read_labelings(table, truths, "--truth")
    if len(known.arrays) > 1:
        raise ValueError(
            f"--truth needs one column of labels, but {truth!r} gives {list_names(known.arrays)}."
        )
    return table, table.find(ids, "--id"), known


def _gather(
    arguments: Arguments,
    table: Table,
    features: Features,
    ids: list[str],
    known: Labelings,
    given: Labelings,
) -> Source:
    truth = next((labels[features.complete] for labels in known.arrays.values()), None)
    if truth is not None and (truth == UNLABELLED).all():
        rows = "complete row" if features.names else "row"
        raise ValueError(
            f"--truth names {arguments['truth']!r}, which has no label for any {rows}."
        )
    files = [*filter(None, [arguments["file"]]), *given.files, *known.files]
    texts = {name: read_text(table, name) for name in ids}
    partitions = {name: labels[features.complete] for name, labels in given.arrays.items()}
    return Source(table, features, texts, truth, partitions, files)
