"""From a command's input options to the rows that it works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typer import BadParameter

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi.cli.options import Arguments
from gpucvi.data.preprocessing import Encoder, fit_encoder
from gpucvi.data.validation import is_sparse
from gpucvi.io.cells import read_text
from gpucvi.io.encoding import encode_csv
from gpucvi.io.examples import TRUTH, make_example
from gpucvi.io.features import Features, check_last_label, choose_features
from gpucvi.io.folder import fingerprint
from gpucvi.io.formats import read_table
from gpucvi.io.labels import UNLABELLED, Labelings, find_labelings, read_labelings
from gpucvi.io.table import Table, list_names
from gpucvi.report.code import write_call

LAYOUT = "part", "header", "decimal", "encoding"
_MOST_LISTED = 24


@dataclass(frozen=True)
class Source:
    """The user's data, with labels for its rows."""

    table: Table
    features: Features
    ids: dict[str, Any]
    truth: np.ndarray | None
    partitions: dict[str, np.ndarray]
    files: list[Path]
    named_ids: dict[str, Any] = field(default_factory=dict)  # by --id; a report shows no others
    text: Any = None  # the column of --text
    text_name: str = "text"

    def fingerprint(self, settings: dict[str, Any]) -> str:
        """Digest the data, with a command's settings."""
        table, matrix = self.table, self.table.matrix
        if is_sparse(matrix):
            arrays = [matrix.data, matrix.indices, matrix.indptr]
        elif matrix is not None:
            arrays = [matrix]
        else:  # the bytes of a table, since its columns are of many types
            arrays = [np.memmap(file, mode="r") for file in table.files if file.stat().st_size]
        arrays += [*self.partitions.values(), *([] if self.truth is None else [self.truth])]
        arrays += [np.frombuffer(encode_csv(self.ids), np.uint8)] if self.ids else []
        arrays += (
            [] if self.text is None else [np.frombuffer(encode_csv({"": self.text}), np.uint8)]
        )
        names = [list(table.columns), self.features.columns, self.features.withheld]
        reading = [table.part, table.decimal, None if table.files else table.source]
        return fingerprint([settings, names, reading, list(self.partitions)], arrays)

    def compare(self, labels: np.ndarray, usable: np.ndarray) -> dict[str, Any] | None:
        """Score the labels of the `usable` rows against the truth, where there is one."""
        if self.truth is None or not (known := self.truth[usable] != UNLABELLED).any():
            return None
        pair = self.truth[usable][known], labels[known]
        return {
            "n_rows": int(known.sum()),
            "ari": gpucvi.adjusted_rand_score(*pair, backend="cpu"),
            "nmi": gpucvi.normalized_mutual_info_score(*pair, backend="cpu"),
            "ca": gpucvi.purity_score(*pair, backend="cpu"),
        }


class Matrix(NamedTuple):
    """The rows that have a usable value as numbers, for the commands that take no table."""

    X: np.ndarray
    metric: str  # on X
    usable: np.ndarray  # marks its rows among the table's
    partitions: dict[str, np.ndarray]  # of its rows
    encoder: Encoder | None  # None if only labels were read
    encoded: np.ndarray  # X as the encoder gave it, before any scaling


def encode_source(source: Source, arguments: Arguments) -> Matrix:
    """Prepare the rows as `select` does. Numbers beside categories or places are standardised.

    A row with a gap is left out if one of the user's clusterings has no label for it.
    """
    features, metric = source.features, arguments["metric"]
    usable = np.ones(source.table.n_rows, bool)
    if features.X is None:
        X = np.empty((len(usable), 0))
        return Matrix(X, metric or "euclidean", usable, source.partitions, None, X)
    fitted = "euclidean" if metric == "manhattan" else metric
    encoder, encoded = fit_encoder(features.X, features.columns, fitted, arguments["seed"])
    X, usable = encoded.X, usable if encoded.usable is None else encoded.usable
    if (skipped := _find_unlabelled(source.partitions, len(usable))).any():
        skipped &= np.isnan(encoder.read(features.X)).any(axis=1)  # as after a dropna()
        X, usable = X[~skipped[usable]], usable & ~skipped
    unscaled = X
    if (weighted := encoder.weighted).any() and not weighted.all():
        spreads = X.std(axis=0)
        X = (X - X.mean(axis=0) * ~weighted) / np.where(weighted | (spreads == 0), 1, spreads)
        source.table.notes.append("Numbers were standardised, to weigh as much as a category.")
    partitions = {name: labels[usable] for name, labels in source.partitions.items()}
    metric = metric if metric == "manhattan" else encoder.encoded_metric
    return Matrix(X, metric, usable, partitions, encoder, unscaled)


def _find_unlabelled(partitions: dict[str, np.ndarray], n_rows: int) -> np.ndarray:
    return np.any([np.zeros(n_rows, bool), *(a == UNLABELLED for a in partitions.values())], axis=0)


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
    texts = table.find([text], "--text") if (text := arguments.get("text")) is not None else []
    if text is not None and len(texts) != 1:
        raise ValueError(f"--text needs one column, but {text!r} gives {list_names(texts)}.")
    uses = ("--text", texts), ("--id", ids), (option, given.columns), ("--truth", known.columns)
    reserved = {name: f"named by {use}" for use, names in uses for name in names}
    if arguments["file"] is None:
        reserved[TRUTH] = "the true clusters"
    chosen = {key: arguments[key] or () for key in ("columns", "ignore")}
    features = choose_features(table, **chosen, reserved=reserved)
    source = _gather(arguments, table, features, ids, known, given)
    if texts:
        source = replace(source, text=read_text(table, texts[0]), text_name=texts[0])
    if _find_unlabelled(given.arrays, table.n_rows).any():
        trial = replace(source, table=replace(table, notes=[]))  # whose notes are not kept
        usable = encode_source(trial, arguments).usable
        for name, labels in given.arrays.items():
            if (gaps := (labels == UNLABELLED) & usable).any():
                raise ValueError(
                    f"{option}: {name!r} has no label for {table.source}, "
                    f"{table.locate(int(gaps.argmax()))}. Give that row a label, or -1 for noise."
                )
    return source


def write_reading(source: Source, encoder: Encoder, given: Arguments) -> str:
    """Write the Python that reads the same rows and columns as `X`, and any --text as `text`."""
    features, table, file = source.features, source.table, given["file"]
    files = [repr(str(file))] if file else []
    options = {"example": given["example"]} | {name: given[name] for name in LAYOUT}
    options["part"], names, text = table.part, encoder.columns, ""
    if source.text is not None:
        column = {"columns": [source.text_name]}
        text = "\n" + write_call("text = gpucvi.read_features", files, options | column)
    if features.X is table.cells:
        if file is None:
            return f"X = gpucvi.load_example({given['example']!r}){text}"
        return f"import anndata\n\nX = anndata.read_h5ad({str(file)!r}){text}"
    if features.X is table.matrix:
        as_array = ".to_numpy()" * bool(table.entries)
        return write_call("X = gpucvi.read_features", files, options) + as_array + text
    if features.columns or len(names or ()) <= max(_MOST_LISTED, len(features.withheld)):
        options["columns"] = features.columns or names
    else:
        options |= {"ignore": list(features.withheld) or None, "metric": given["metric"]}
    return write_call("X = gpucvi.read_features", files, options) + text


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
    features = Features(None, None, left_out)
    return _gather(arguments, table, features, ids, known, given)


def _open(
    arguments: Arguments, report: Report, labels: Sequence[str]
) -> tuple[Table, list[str], Labelings]:
    """Return the table, its --id columns, and its one column of known classes, if any."""
    file, example, truth = map(arguments.get, ("file", "example", "truth"))
    if (file is None) == (example is None):
        raise BadParameter("give either a FILE or --example NAME, such as --example moons.")
    ids, truths = arguments.get("ids") or (), [truth] if truth else []
    if file is None:
        table, truths = make_example(str(example)), truths or [TRUTH]
    else:
        if file.exists():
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
    truth = next(iter(known.arrays.values()), None)
    if truth is not None and (truth == UNLABELLED).all():
        raise ValueError(f"--truth names {arguments['truth']!r}, which has no label for any row.")
    files = [*table.files, *given.files, *known.files]
    carried = read_ids(table, ids)
    named = {name: carried[name] for name in ids}
    return Source(table, features, carried, truth, given.arrays, files, named)


def read_ids(table: Table, names: list[str]) -> dict[str, Any]:
    """Return the columns that labels.csv carries: the cells' barcodes, and those of --id."""
    barcodes = [table.row_names] if table.row_names and table.row_names not in names else []
    found = {"barcode" if n == "_index" else n: read_text(table, n) for n in barcodes}
    return found | {name: read_text(table, name) for name in names}
